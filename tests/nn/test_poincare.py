"""The ball's convolution and batch norm, against the formulas of their papers."""

import pytest
import torch
from scipy.special import beta
from torch.nn import functional

import hypermath as hm

from ..support import F64, close, layer_and_input

C = 0.7
BALL = hm.PoincareBall(C)


def norm(x):
    return x.norm(dim=-1, keepdim=True)


def factor(x):
    return 2 / (1 - C * norm(x) ** 2)


def exp0(v):
    return (C**0.5 * norm(v)).tanh() * v / (C**0.5 * norm(v))


def log0(x):
    return (C**0.5 * norm(x)).atanh() * x / (C**0.5 * norm(x))


def add(x, y):
    xy, xx, yy = C * (x * y).sum(-1, keepdim=True), C * norm(x) ** 2, C * norm(y) ** 2
    return ((1 + 2 * xy + yy) * x + (1 - xx) * y) / (1 + 2 * xy + xx * yy)


def literal_convolution(x, layer):
    """Unfold, β-concatenate, and apply Equation 7 of Shimizu et al."""
    tangents = log0(x.movedim(1, -1)).movedim(-1, 1)
    window = layer.kernel_size, layer.dilation, layer.padding, layer.stride
    windows = functional.unfold(tangents, *window).mT
    joined = exp0(windows * beta(windows.shape[-1] / 2, 0.5) / beta(x.shape[1] / 2, 0.5))
    z, offset = layer.weight.flatten(1), 0 * x.sum() if layer.bias is None else layer.bias
    along = factor(joined) * C**0.5 * joined @ (z / norm(z)).T
    angle = 2 * C**0.5 * offset
    sinh = along * angle.cosh() - (factor(joined) - 1) * angle.sinh()
    w = (2 * norm(z).T * sinh.asinh()).sinh() / C**0.5
    return (w / (1 + (1 + C * norm(w) ** 2).sqrt())).mT


def literal_batch_norm(x, layer, mean=None, variance=None):
    """Algorithm 1 of van Spengler et al., on rows, with Ungar's midpoint."""
    if mean is None:
        twice = (factor(x) * x).sum(0) / (factor(x) - 1).sum(0)
        mean = exp0(log0(twice) / 2)
    at_origin = log0(add(-mean, x))  # the logarithm at the mean, carried to the origin
    variance = (2 * norm(at_origin)).square().mean() if variance is None else variance
    target = exp0(layer.bias / 2 / len(layer.bias) ** 0.5)
    return add(target, exp0(layer.weight * at_origin / (variance + 1e-5).sqrt())), mean, variance


def assert_same(fast, slow, inputs):
    close(fast, slow, 1e-9)
    weights = torch.randn_like(fast)
    ours, theirs = (torch.autograd.grad(y, inputs, weights) for y in (fast, slow))
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    "window",
    [(1,), (3, 1, 1), (3, 2, 1), ((2, 3), (1, 2), (1, 2)), (3, 1, 2, 2), (2, 3, 0, (1, 2))],
)
def test_the_convolution_is_the_papers(window, bias):
    layer = hm.nn.PoincareConv2d(3, 4, *window, bias=bias, dtype=F64, manifold=BALL)
    if bias:
        torch.nn.init.normal_(layer.bias, std=0.3)
    x = hm.nn.ExpMap(BALL, dim=1)(torch.randn(2, 3, 6, 7, dtype=F64)).requires_grad_()
    assert_same(layer(x).flatten(2), literal_convolution(x, layer), [x, *layer.parameters()])
    close(layer(x[0]), layer(x)[0])


def test_large_maps_take_the_fast_routes_to_the_same_result():
    layer = hm.nn.PoincareConv2d(8, 8, 3, 2, 1, dtype=F64, manifold=BALL)
    x = hm.nn.ExpMap(BALL, dim=1)(torch.randn(16, 8, 32, 32, dtype=F64)).requires_grad_()
    assert_same(layer(x).flatten(2), literal_convolution(x, layer), [x, *layer.parameters()])


def test_a_new_convolution_has_its_twins_scale_near_the_origin():
    layer, twin = hm.nn.PoincareConv2d(32, 32, 3, manifold=BALL), torch.nn.Conv2d(32, 32, 3)
    v = 1e-3 * torch.randn(4, 32, 6, 6)
    result = hm.nn.LogMap(BALL, 1)(layer(hm.nn.ExpMap(BALL, dim=1)(v)))
    close(result.std() / torch.conv2d(v, twin.weight).std(), 1, 0.05)


@pytest.mark.parametrize("length", [0.0, 1e-20, 5.0, 1e4])
@pytest.mark.parametrize("gain", [1.0, 100.0])
def test_float32_stays_finite_and_in_the_ball(length, gain):
    conv = hm.nn.PoincareConv2d(8, 8, 3, padding=1, manifold=BALL)
    torch.nn.init.normal_(conv.weight, std=0.1 * gain)
    torch.nn.init.normal_(conv.bias)
    normalise = hm.nn.PoincareBatchNorm2d(8, manifold=BALL)
    torch.nn.init.constant_(normalise.weight, gain)
    x = hm.nn.ExpMap(BALL, dim=1)(length * torch.randn(2, 8, 4, 4)).requires_grad_()
    for layer in (conv, normalise):
        y = layer(x)
        assert BALL.check_point(y.movedim(1, -1)).all()
        gradients = torch.autograd.grad(y, [x, *layer.parameters()], torch.randn_like(y))
        assert all(gradient.isfinite().all() for gradient in gradients)


def test_float32_is_within_a_few_roundings_of_float64():
    x = hm.nn.ExpMap(BALL, dim=1)(2 * torch.randn(4, 8, 6, 6))  # radii of about 6
    conv = hm.nn.PoincareConv2d(8, 8, 3, padding=1, manifold=BALL)
    for layer in (conv, hm.nn.PoincareBatchNorm2d(8, manifold=BALL)):
        close(layer(x).double(), layer.double()(x.double()), 2e-5)


def test_the_batch_norm_is_the_papers_in_training_and_evaluation():
    layer, x = layer_and_input("PoincareBatchNorm2d", BALL)
    layer.momentum, statistics = 1.0, ()
    inputs = [x.requires_grad_(), *layer.parameters()]
    for training in (True, False):
        slow, *found = literal_batch_norm(x.movedim(1, -1).flatten(0, 2), layer, *statistics)
        assert_same(layer.train(training)(x).movedim(1, -1).flatten(0, 2), slow, inputs)
        statistics = [value.detach() for value in found]
