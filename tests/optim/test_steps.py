"""A step is one kernel, in place, and gives that of the plain formulas in float64."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.functional import normalize

import hypermath as hm
from hypermath._engine.program.program import Program
from hypermath.manifolds._steps import stepper_on
from hypermath.optim import RiemannianAdam, RiemannianSGD
from hypermath.optim._step import rounds_to

from ..support import ON_MODELS, close
from .test_half_precision import HALVES
from .test_optimizers import BOTH

EPS = torch.finfo(torch.float32).eps

EVERY_OPTION = pytest.mark.parametrize(
    "make",
    [
        partial(RiemannianSGD, momentum=0.9, nesterov=True),
        partial(RiemannianAdam, amsgrad=True, decoupled_weight_decay=True),
    ],
    ids=["sgd", "adam"],
)


def coasted(manifold, x, v, lr):
    """The points and the momentum, after a step along that momentum alone."""
    x = hm.ManifoldParameter(x.clone(), manifold)
    optimizer, x.grad = RiemannianSGD([x], lr, momentum=1), torch.zeros_like(x)
    optimizer.state[x]["momentum_buffer"] = v = v.clone()
    optimizer.step()
    return x.detach(), v


def with_every_option(make, manifold, dtype):
    x = hm.ManifoldParameter(manifold.random_normal(9, 11, std=0.2).to(dtype), manifold)
    x.grad = torch.randn_like(x)
    return x, make([x], 0.1, weight_decay=0.1, maximize=True, max_radius=0.7)


@ON_MODELS
@pytest.mark.parametrize("radius", [0, 1e-20, 1, 8, 14])
@pytest.mark.parametrize("length", [0, 1e-30, 1e-4, 1, 6])
def test_the_point_and_the_momentum_are_rounded_once(manifold, radius, length):
    unit = float(manifold.c.detach()) ** -0.5
    outward, v = normalize(torch.randn(2, 9, 4), dim=-1)
    v[:2], v[2] = outward[:2], outward[2] + 1e-3 * v[2]  # straight back, and nearly so
    x = manifold.from_euclidean(outward * radius * unit).detach()
    rate = -length * unit
    steps = stepper_on(manifold)
    with torch.no_grad():
        found, momentum = coasted(manifold, x, v, -rate)
        expected = steps.advance(x.double(), rate * v.double())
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
        found, momentum = coasted(manifold, x, v, 1e30)
        radii = manifold.dist0(found[1:]).double()
    assert found[0].isnan().all() and momentum[0].isnan().all()
    torch.testing.assert_close(momentum[1:].norm(dim=-1), v[1:].norm(dim=-1))
    assert ((radii - manifold.max_radius()).abs() < 0.5).all()


@EVERY_OPTION
def test_the_kernel_agrees_with_the_operations_one_by_one(make, manifold):
    results = []
    for space in (manifold, hm.Product((manifold, 11))):
        torch.manual_seed(0)
        x, optimizer = with_every_option(make, space, torch.float32)
        for _ in range(3):
            optimizer.step()
        results.append([x.detach(), *optimizer.state[x].values()])
    for fused, apart in zip(*results, strict=True):
        close(fused, apart, 2e-5)


@EVERY_OPTION
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
def test_a_dense_step_calls_torch_on_no_table(make, dtype, manifold):
    x, optimizer = with_every_option(make, manifold, dtype)
    optimizer.step()
    before, version = x.detach().clone(), x._version
    with torch.profiler.profile(record_shapes=True) as profile:
        optimizer.step()
    events = [event for event in profile.events() if event.name.startswith("aten::")]
    assert events and not [event.name for event in events if any(event.input_shapes)]
    assert not x.equal(before) and x._version > version


@EVERY_OPTION
def test_a_schedule_builds_no_kernel(make, monkeypatch):
    x, optimizer = with_every_option(make, hm.PoincareBall(), torch.float32)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 10)  # of the momentum too
    optimizer.step()
    monkeypatch.delattr(Program, "__init__")
    for _ in range(5):
        scheduler.step()
        optimizer.param_groups[0]["weight_decay"] *= 0.9
        optimizer.param_groups[0]["max_radius"] *= 0.9
        optimizer.step()
    monkeypatch.undo()
    close(x.manifold.dist0(x.data).max(), 0.7 * 0.9**5, 1e-6)


@HALVES
@pytest.mark.parametrize("wide", [torch.float32, torch.float64], ids=["f32", "f64"])
def test_a_master_rounds_to_one_number_and_to_neither_neighbour(dtype, wide):
    master = torch.randn(5000) * torch.logspace(-9, 3, 5000)
    stored = master.to(dtype)
    assert rounds_to(master.to(wide), stored.to(wide), dtype).all()
    for end in (-torch.inf, torch.inf):
        other = stored.nextafter(torch.full_like(stored, end)).to(wide)
        tied = (master - other).abs() == (master - stored).abs()
        assert rounds_to(master.to(wide), other, dtype).equal(tied)


@pytest.mark.parametrize("route", [{"foreach": True}, {"foreach": False}, {"fused": True}], ids=str)
@pytest.mark.parametrize(
    ("ours", "twin"), [(RiemannianAdam, torch.optim.Adam), (RiemannianSGD, torch.optim.SGD)]
)
def test_ordinary_parameters_take_the_route_of_torch_that_is_asked_for(ours, twin, route):
    ball, start, found = hm.PoincareBall(), torch.randn(40), []
    x = hm.ManifoldParameter(ball.origin(2), ball)
    for make, points in ((ours, [x]), (twin, [])):
        plain = nn.Parameter(start.clone())
        optimizer = make([plain, *points], 0.1, weight_decay=0.1, **route)
        plain.grad, x.grad = start.sin(), torch.ones(2)
        with torch.profiler.profile() as profile:
            optimizer.step()
        names = {event.name for event in profile.events()}
        found.append((plain.tolist(), {own for own in names if own.startswith("aten::_f")}))
    assert found[0] == found[1] and (x < 0).all()


@BOTH
def test_two_routes_at_once_are_refused(make):
    with pytest.raises(RuntimeError, match="foreach and fused"):
        make([nn.Parameter(torch.ones(1))], foreach=True, fused=True)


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
