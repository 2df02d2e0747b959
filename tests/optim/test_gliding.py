"""The fused float32 step gives that of the plain formulas in float64."""

import pytest
import torch
from torch.nn.functional import normalize

import hypermath as hm
from hypermath._geometry import glide
from hypermath.manifolds.internal import steps_on

from ..support import ON_MODELS

EPS = torch.finfo(torch.float32).eps


def glided(manifold, x, v, rate):
    x, v = x.clone(), v.clone()
    assert steps_on(manifold).try_glide_(x, v, rate, True)
    return x, v


@ON_MODELS
@pytest.mark.parametrize("radius", [0, 1e-20, 1, 8, 14])
@pytest.mark.parametrize("length", [0, 1e-30, 1e-4, 1, 6])
@pytest.mark.parametrize("block", [12, 1 << 19])
def test_the_point_and_the_momentum_are_rounded_once(manifold, radius, length, block, monkeypatch):
    monkeypatch.setattr(glide, "_BLOCK", block)
    unit = float(manifold.c.detach()) ** -0.5
    outward, v = normalize(torch.randn(2, 9, 4), dim=-1)
    v[:2], v[2] = outward[:2], outward[2] + 1e-3 * v[2]  # straight back, and nearly so
    x = manifold.from_euclidean(outward * radius * unit).detach()
    rate = torch.full((9, 1), -length * unit)
    steps = steps_on(manifold)
    with torch.no_grad():
        found, momentum = glided(manifold, x, v, rate)
        expected = steps.advance(x.double(), rate.double() * v.double())
        carried = steps.transport(x.double(), expected, v.double())
        kept = manifold.dist0(expected) < manifold.max_radius()
    assert kept.any() and manifold.check_point(found).all()
    for ours, exact in ((found, expected), (momentum, carried)):
        error = (ours - exact).norm(dim=-1)
        assert (error <= EPS * exact.norm(dim=-1))[kept].all()


@ON_MODELS
def test_an_endless_step_stops_at_the_last_radius_and_a_nan_keeps_to_its_row(manifold):
    x, v = manifold.random_normal(3, 4).detach(), torch.randn(3, 4)
    v[0, 0] = torch.nan
    with torch.no_grad():
        found, momentum = glided(manifold, x, v, 1e30)
        radii = manifold.dist0(found[1:]).double()
    assert found[0].isnan().all() and momentum[0].isnan().all()
    torch.testing.assert_close(momentum[1:].norm(dim=-1), v[1:].norm(dim=-1))
    assert ((radii - manifold.max_radius()).abs() < 0.5).all()


def test_a_capturable_adam_takes_the_same_steps():
    ball, results = hm.PoincareBall(), []
    start, gradients = ball.random_normal(5, 3), torch.randn(4, 5, 3)
    for capturable in (False, True):
        x = hm.ManifoldParameter(start.clone(), ball)
        optimizer = hm.optim.RiemannianAdam([x], lr=0.1, capturable=capturable)
        for x.grad in gradients:
            optimizer.step()
        results.append(x.detach())
    torch.testing.assert_close(*results)


def test_adam_refuses_a_graph_that_would_freeze_its_count(monkeypatch):
    x = hm.ManifoldParameter(torch.zeros(2), hm.PoincareBall())
    optimizer = hm.optim.RiemannianAdam([x])
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(RuntimeError, match="capturable=True"):
        optimizer.step()
