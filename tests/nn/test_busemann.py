"""The Busemann head, above all where its product cancels."""

import contextlib

import pytest
import torch
from torch.nn.functional import normalize

import hypermath as hm

from ..support import F64, HYPERBOLIC, close, layer_and_input
from . import literal

EPS = torch.finfo(torch.float32).eps
ROUTES = {
    "kernels": contextlib.nullcontext,
    "plain": hm.reference_mode,
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
}


def exact_logits(head, x):
    """From the row-wise operation, which does not cancel."""
    weight = head.weight.double()
    return head.bias - weight.norm(dim=1) * head.manifold.busemann(weight, x.double()[:, None])


def head_and_points(manifold, radius, angles, rows=12):
    """Classes in close pairs, and points at about these angles from them."""
    head = hm.nn.BusemannMLR(24, 6, manifold=manifold)
    head.weight.data[3:] = 2 * head.weight.data[:3] + 1e-4 * torch.randn(3, 24)
    axes = normalize(head.weight.data)[torch.arange(rows) % 6]
    aside = torch.tensor(angles)[torch.randint(len(angles), (rows, 1))] * torch.randn(rows, 24) / 5
    return head, manifold.from_euclidean(radius * normalize(axes + aside)).detach()


@pytest.mark.parametrize("model", HYPERBOLIC)
def test_it_is_the_papers_head(model):
    manifold = HYPERBOLIC[model](0.7, learnable=True)
    head, x = layer_and_input("BusemannMLR", manifold)
    x = manifold.from_euclidean(torch.randn(4, 3, dtype=F64) * torch.tensor([[0], [0.1], [1], [2]]))
    x, c = x.detach().requires_grad_(), manifold.c
    space = hm.convert(x, manifold, hm.Lorentz(c, store_time=False))
    found, expected = head(x), literal.busemann_logits(literal.point(space, c), head, c)
    close(found, expected)
    weights, leaves = torch.randn_like(found), [x, *head.parameters()]
    for pair in zip(*(torch.autograd.grad(y, leaves, weights) for y in (found, expected))):
        close(*pair, 1e-9)


def test_near_the_origin_it_is_a_linear_layer(manifold):
    head = hm.nn.BusemannMLR(5, 3, manifold=manifold, scale=4, dtype=F64)
    head.bias.data.normal_()
    v = 1e-6 * torch.randn(9, 5, dtype=F64)
    close(head(manifold.from_euclidean(v)), 4 * v @ head.weight.T + head.bias, 1e-9)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("model", HYPERBOLIC)
@pytest.mark.parametrize("radius", [0.5, 3, 7, 11])
def test_float32_logits_are_right_at_any_angle(model, radius, route):
    angles = [0, 1e-6, 1e-4, 1e-2, 0.3, 0.8, 10]
    head, x = head_and_points(HYPERBOLIC[model](0.7), radius, angles, 1200)
    with ROUTES[route]():
        found = head(x)
    assert found.dtype == torch.float32
    errors = (found - exact_logits(head, x)) / head.weight.norm(dim=1)
    assert errors.abs().max() < 8 * EPS * radius


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("model", "dtype", "radius"),
    [("lorentz", torch.float32, 19), ("space", F64, 30), *((name, F64, 14) for name in HYPERBOLIC)],
    ids=str,
)
def test_far_logits_are_right_beside_a_class_ray(model, dtype, radius, route):
    manifold = HYPERBOLIC[model](0.7, learnable=True).to(dtype)
    head = hm.nn.BusemannMLR(24, 6, manifold=manifold, dtype=dtype)
    head.bias.data.normal_()
    aside = torch.logspace(0, -10, 11, dtype=F64)[:, None, None] * torch.randn(11, 6, 24)
    v = radius / 0.7**0.5 * normalize(normalize(head.weight.data) + aside, dim=-1)
    x = manifold.from_euclidean(v).detach().to(dtype).requires_grad_()
    limit = 1e-12 if dtype == F64 else 4 * EPS
    with ROUTES[route]():
        found, expected = head(x), exact_logits(head, x.flatten(0, 1)).view(11, 6, 6)
        with torch.no_grad():
            close(head(x[-1, 0]), expected[-1, 0], limit)
    close(found, expected, limit)
    weights, leaves = torch.randn_like(found), [x, *head.parameters()]
    ours, exact = (torch.autograd.grad(y, leaves, weights.to(y)) for y in (found, expected))
    for own, right in zip(ours, exact, strict=True):
        assert (own - right).norm() <= 100 * limit * right.norm()


@pytest.mark.parametrize("model", HYPERBOLIC)
@pytest.mark.parametrize("angle", [1e-4, 1e-2, 1])
def test_float32_gradients_lose_only_what_the_rounding_of_x_costs(model, angle):
    head, x = head_and_points(HYPERBOLIC[model](learnable=True), 7, [angle])
    weights, leaves = torch.randn(12, 6), [x.requires_grad_(), *head.parameters()]
    found = torch.autograd.grad(head(x), leaves, weights)
    expected = torch.autograd.grad(exact_logits(head, x), leaves, weights.double())
    for ours, exact in zip(found, expected, strict=True):
        assert (ours - exact).norm() <= 16 * EPS / angle * exact.norm()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, F64], ids=str)
def test_on_a_class_ray_it_reaches_the_last_radius(dtype, route):
    lorentz = hm.Lorentz(store_time=False)
    head = hm.nn.BusemannMLR(3, 2, manifold=lorentz, dtype=dtype)
    head.weight.data = torch.tensor([[1, 2, 2], [-1, -2, -2]], dtype=dtype)
    x = (head.weight.data[:1] * 2.0 ** torch.arange(26, 60, 3)[:, None].to(dtype)).requires_grad_()
    with ROUTES[route]():
        logits = head(x)
    radii = (2 * x.double().norm(dim=1, keepdim=True)).log()
    close(logits, radii * torch.tensor([3, -3]), 2 * torch.finfo(dtype).eps)
    gradient, by_weight = torch.autograd.grad(logits[:, 0].sum(), [x, head.weight])
    close(gradient * x[:, :1], torch.tensor([1, 2, 2]).double().expand_as(x) / 3, 0.01)
    assert by_weight.isfinite().all()


def test_a_lost_row_spoils_no_other(manifold):
    head, x = head_and_points(manifold, 5, [1e-3])
    expected, x[0] = head(x), torch.nan
    assert head(x)[0].isnan().all()
    close(head(x)[1:], expected[1:], 1e-6)


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="BusemannMLR: manifold must be a hyperbolic"):
        hm.nn.BusemannMLR(3, 2, manifold=hm.Euclidean())
    with pytest.raises(ValueError, match="num_classes"):
        hm.nn.BusemannMLR(3, 0, manifold=hm.Klein())
