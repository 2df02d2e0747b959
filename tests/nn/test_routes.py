"""The layers' kernels give the plain formulas' values and gradients."""

import copy

import pytest
import torch
from torch.nn.functional import normalize

import hypermath as hm

from ..support import HYPERBOLIC, LAYER_CASES, layer_and_input


def outcome(layer, x, dtype):
    layer, x = copy.deepcopy(layer).to(dtype), x.to(dtype, copy=True).requires_grad_()
    y = layer(x)
    weights = torch.arange(y.numel()).view(y.shape).sin().to(y)
    gradients = torch.autograd.grad(y, [x, *layer.parameters()], weights, materialize_grads=True)
    return [y, *gradients, *layer.buffers()]


def assert_as_reference(layer, x, tolerance, nudges=0):
    """With ``nudges``, a sum that cancels may also move as far as one rounding of x moves it."""
    with hm.reference_mode():
        expected = outcome(layer, x, torch.float64)
        roundings = torch.randn(nudges, *x.shape).sign().double() * torch.finfo(x.dtype).eps / 2
        moved = [outcome(layer, x * (1 + own), torch.float64) for own in roundings]
    for ours, exact, *others in zip(outcome(layer, x, x.dtype), expected, *moved, strict=True):
        floor = max(((other - exact).norm() for other in others), default=0)
        limit = max(tolerance * (exact.double().norm() + 0.01), floor)
        assert (ours.double() - exact).norm() <= limit


@pytest.mark.parametrize(("name", "model"), LAYER_CASES)
@pytest.mark.parametrize("learnable", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_every_layer(name, model, learnable, training):
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.7, learnable=learnable))
    assert_as_reference(layer.train(training), x, 1e-11)


@pytest.mark.parametrize("size", [0.0, 1e-30, 3.0, 100.0])
def test_batch_norm_with_any_bias(size):
    norm = hm.nn.LorentzBatchNorm2d(4, manifold=hm.Lorentz(0.7, True, store_time=False))
    norm.bias.data = size * normalize(torch.randn(4), dim=0)
    x = torch.randn(3, 4, 2, 2)
    with hm.reference_mode():
        expected = outcome(norm, x, torch.float32)
    for ours, plain in zip(outcome(norm, x, torch.float32), expected, strict=True):
        assert (ours - plain).double().norm() <= 1e-4 * plain.double().norm()


@pytest.mark.parametrize("radius", [0.1, 4.0, 8.0])
def test_batch_norms_float32_gradient_on_a_tight_batch(radius):
    lorentz = hm.Lorentz(store_time=False)
    centre = lorentz.from_euclidean(radius * normalize(torch.randn(6), dim=0))
    x = lorentz.mobius_add(centre, lorentz.random_normal(4, 3, 3, 6, std=0.1)).movedim(-1, 1)
    # The rounding of x alone is eps cosh r, against a spread of 0.1.
    floor = torch.finfo(x.dtype).eps * torch.tensor(radius).cosh() / 0.1
    assert_as_reference(hm.nn.LorentzBatchNorm2d(6, manifold=lorentz), x, 16 * floor)


@pytest.mark.parametrize("radius", [1.0, 6.0])
def test_the_mlrs_float32_gradient_near_a_far_hyperplane(radius):
    lorentz, axis = hm.Lorentz(), normalize(torch.randn(5), dim=0)
    head = hm.nn.LorentzMLR(5, 1, manifold=lorentz)
    head.weight.data[0], head.bias.data[0] = axis, radius
    x = lorentz.mobius_add(lorentz.from_euclidean(radius * axis), lorentz.random_normal(20, 5) / 2)
    assert_as_reference(head, x, 16 * torch.finfo(x.dtype).eps * torch.tensor(radius).cosh(), 8)
