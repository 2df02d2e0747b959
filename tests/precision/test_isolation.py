"""The audit runs all kinds of code alike in both dtypes, and leaves no trace."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import hypermath as hm
from hypermath.precision import audit
from hypermath.precision._convolution import float64_conv2d

from ..support import F64

LORENTZ = hm.Lorentz()


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        lorentz = hm.Lorentz(0.5, learnable=True)
        self.layers = nn.Sequential(
            *(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), hm.nn.ExpMap(lorentz)),
            hm.nn.LorentzBatchNorm1d(4, manifold=lorentz),
        )
        self.register_buffer("total", torch.zeros(4))
        self.calls, self.seen = 0, []

    def forward(self, x):
        self.calls, self.total = self.calls + 1, self.total + x.detach().sum(0)
        self.seen.append(len(x))
        return self.layers(x.mul_(self.calls) + self.total / 100)


def random_states():
    return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1:3]


@pytest.mark.parametrize("closure", [False, True])
def test_the_model_its_gradients_and_the_random_states_stay(closure):
    model, x = Stateful(), torch.randn(16, 4)
    model(x).sum().backward()
    before, gradients = copy.deepcopy((model.state_dict(), x)), [p.grad for p in model.parameters()]
    copies, states = copy.deepcopy(gradients), random_states()

    def function(x):
        return model(x + random.random() + np.random.rand())

    report = audit(function if closure else model, x)
    assert 0 < report.error < 1e-4 and len(report.steps) == 2
    torch.testing.assert_close((model.state_dict(), x), before, rtol=0, atol=0)
    assert all(p.grad is old for p, old in zip(model.parameters(), gradients, strict=True))
    torch.testing.assert_close(gradients, copies, rtol=0, atol=0)
    assert (model.calls, model.seen, model.training) == (1, [16], True)
    np.testing.assert_equal(random_states(), states)


GENERATOR = torch.Generator()
RANDOM = {
    "randn": lambda x: x + torch.randn(x.shape),
    "randn of its dtype": lambda x: x + torch.randn(x.shape, dtype=x.dtype) + torch.rand_like(x),
    "in place": lambda x: x + torch.empty_like(x).normal_(),
    "a generator": lambda x: x + torch.randn(x.shape, generator=GENERATOR),
    "dropout": lambda x: functional.dropout1d(functional.dropout(x, 0.2, inplace=True), 0.2),
    "attention": lambda x: functional.scaled_dot_product_attention(x, x, x, dropout_p=0.3),
    "gumbel": functional.gumbel_softmax,
    "normal": lambda x: torch.distributions.Normal(x, 0.1).rsample(),
    "wrapped normal": lambda x: hm.distributions.WrappedNormal(
        LORENTZ.from_euclidean(x), 0.5, LORENTZ
    ).rsample(),
    "random_normal": lambda x: LORENTZ.random_normal(8, 5, dtype=x.dtype)[:, 1:] + x,
    "choice": lambda x: x[torch.multinomial(x[:, 0].exp(), 4)][torch.randperm(4)],
}


@pytest.mark.parametrize("name", RANDOM)
def test_both_runs_draw_the_same_numbers(name):
    state = GENERATOR.get_state()
    assert 0 < audit(lambda x: RANDOM[name](x * 0.7), torch.randn(8, 5)).error < 1e-5
    assert GENERATOR.get_state().equal(state)


def lossy(x):
    return (x + 1e6) - 1e6


WEIGHT, WIDE = torch.randn(5), torch.randn(5, dtype=F64)


@pytest.mark.parametrize(
    ("code", "inputs"),
    [
        (lambda x: lossy(x.float()), [WEIGHT]),
        (lambda x: lossy(x.to(dtype=torch.float32)), [WEIGHT]),
        (lambda x: lossy(torch.zeros(5).add_(x)), [WEIGHT]),
        (lambda x: torch.from_numpy(lossy(x.numpy())), [WEIGHT]),
        (lambda: lossy(WEIGHT), []),
        (lambda: lossy(WIDE), []),
        (lossy, [WIDE]),
        (lossy, [WEIGHT.half()]),
        (lambda batch: lossy(batch["x"][0]), [{"x": [WEIGHT]}]),
        (torch.vmap(lambda x: lossy(x * WEIGHT)), [WEIGHT]),
    ],
)
def test_the_reference_is_float64_and_the_trial_float32_however_the_code_is_written(code, inputs):
    with torch.inference_mode(), torch.autocast("cpu"), hm.validate():
        assert 1e-3 < audit(code, *inputs).value_error < 1


def test_a_model_of_any_dtype_is_tried_in_float32_and_a_mixed_one_as_written():
    model, x = nn.Sequential(nn.Linear(4, 4), hm.nn.ExpMap(LORENTZ)), torch.randn(8, 4)
    assert audit(copy.deepcopy(model).double(), x).error == audit(model, x).error
    head = nn.Linear(4, 2).double()
    assert 0 < audit(lambda x: head(lossy(model[0](x).double())), x).error < 1e-5


def test_what_cannot_be_audited_is_named():
    def only_float32(x):
        assert x.dtype == torch.float32, "no such kernel"
        return x

    x = torch.randn(8, 5)
    for code, error, message in (
        (only_float32, RuntimeError, "cannot be run in float64: no such kernel"),
        (lambda x: x + torch.randn(x.element_size())[0], RuntimeError, "same random numbers"),
        (lambda x: x.sum().item(), TypeError, "must return tensors to compare, got float"),
        (lambda x: hm.PoincareBall().dist0(9 * x), ValueError, "NaN in float64 too"),
        (lambda x: x[9], IndexError, "out of bounds"),
        (nn.LazyLinear(2), ValueError, "lazy parameters"),
        (x, TypeError, "a module or a function, got Tensor"),
    ):
        with pytest.raises(error, match=message):
            audit(code, x)
    with pytest.raises(ValueError, match="tolerance"):
        audit(torch.sin, x, tolerance=0)
    assert LORENTZ.from_euclidean(x).dtype == torch.float32  # nothing is left switched on


@pytest.mark.parametrize("window", [(3,), (3, 2, 1), ((2, 3), (1, 2), (0, 2), 2), (3, 1, "same")])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_the_quicker_float64_convolution_is_torchs(window, memory_format):
    layer = nn.Conv2d(3, 4, *window, dtype=F64)
    x = torch.randn(2, 3, 7, 6, dtype=F64).contiguous(memory_format=memory_format)
    result = float64_conv2d(
        x, layer.weight, layer.bias, layer.stride, layer.padding, layer.dilation
    )
    torch.testing.assert_close(result, layer(x), check_stride=True)
