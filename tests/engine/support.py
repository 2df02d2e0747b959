"""Compare a fused function with the same function as torch runs it."""

import torch
from torch import Tensor

import hypermath as hm
from hypermath._core.torch_private import tree_flatten

F16, BF16, F32, F64 = FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64


def with_gradients(function, inputs, parameters=()):
    """The results, and the gradients of a weighted sum of them by the floating inputs."""
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    results = [x for x in tree_flatten(function(*inputs))[0] if isinstance(x, Tensor)]
    live = [x for x in results if x.requires_grad]
    leaves = [x for x in (*inputs, *parameters) if x.requires_grad]
    # Every dtype holds these weights.
    weights = [(torch.arange(x.numel()) % 7 - 2.5).view(x.shape).to(x) for x in live]
    found = torch.autograd.grad(live, leaves, weights, materialize_grads=True) if live else ()
    return [*results, *(x.detach() for x in found)]


def agrees(function, *inputs, parameters=(), tolerance=1e-11):
    actual = with_gradients(hm.fuse(function), inputs, parameters)
    with hm.reference_mode():
        expected = with_gradients(function, inputs, parameters)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    assert [x.requires_grad for x in actual] == [x.requires_grad for x in expected]


def normal(*shape, dtype=F64):
    return torch.randn(shape, dtype=F64).to(dtype)


def same_bits(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
