"""``max_radius``, and clipping by the Riemannian norm."""

import copy
import math

import pytest
import torch
from torch import nn

import hypermath as hm
from hypermath.optim import RiemannianAdam, RiemannianSGD, clip_grad_norm_

from ..sphere import Sphere
from ..support import F64, close
from .test_optimizers import BOTH, run


def check_the_wall(make, space, n):
    start = space.random_normal(32, n, std=0.3, dtype=F64)
    free, held = (hm.ManifoldParameter(start.clone(), space) for _ in range(2))
    free.grad = held.grad = torch.randn_like(start)
    make([free], 0.3).step()
    make([held], 0.3, max_radius=0.6).step()
    radius = space.dist0(free.data)
    inside = radius <= 0.6
    assert 0 < inside.sum() < 32 and held[inside].equal(free[inside])
    on_the_ray = space.geodesic(0.6 / radius, space.origin(n, dtype=F64), free.data)
    close(held.data[~inside], on_the_ray[~inside])


@BOTH
def test_far_points_go_back_along_their_ray_and_others_are_untouched(make, manifold):
    check_the_wall(make, manifold, 3)


@BOTH
@pytest.mark.parametrize(
    "space", [hm.Euclidean(), Sphere(), hm.Product((hm.Lorentz(2), 2), (hm.Euclidean(), 1))]
)
def test_the_radius_is_dist0_on_any_manifold(make, space):
    check_the_wall(make, space, 3)


def test_momentum_is_carried_to_where_the_point_stops(manifold):
    x = manifold.random_normal(4, 3, dtype=F64)
    parameter, velocity = hm.ManifoldParameter(x.clone(), manifold), 0
    run(RiemannianSGD([parameter], 0.5, 0.9, max_radius=0.5), parameter.sum, 4)
    for _ in range(4):
        velocity = 0.9 * velocity + manifold.egrad2rgrad(x, torch.ones_like(x))
        reached = manifold.to_euclidean(manifold.expmap(x, -0.5 * velocity))
        moved = manifold.from_euclidean(
            reached * (0.5 / reached.norm(dim=1, keepdim=True)).clamp_max(1)
        )
        x, velocity = moved, manifold.transp(x, moved, velocity)
    close(parameter.data, x)


@BOTH
def test_limited_steps_with_momentum_are_the_same_on_every_route(make, manifold):
    start, target = manifold.random_normal(2, 200, 4, std=0.4)

    def train(dtype):
        x = hm.ManifoldParameter(start.to(dtype, copy=True), manifold)
        run(make([x], 0.1, max_radius=0.7), lambda: manifold.dist2(x, target.to(dtype)).sum(), 5)
        return x.detach().double()

    with hm.reference_mode():
        plain = train(torch.float32)
    for other in (plain, train(F64)):
        assert manifold.dist(train(torch.float32), other).max() < 1e-5


@BOTH
def test_the_radius_holds_for_the_rows_of_a_sparse_step_at_unit_curvature(make):
    table = hm.nn.Embedding(4, 2, manifold=hm.Lorentz(4), sparse=True, std=0.1)
    plain, start = nn.Parameter(torch.full((2,), 9.0)), table.weight.detach().clone()
    optimizer, rows = make([table.weight, plain], 1.0, max_radius=3), torch.tensor([1, 3])
    run(optimizer, lambda: -table.manifold.dist0(table(rows)).sum() - plain.sum(), 8)
    close(table.manifold.dist0(table(rows)), [1.5, 1.5], 1e-6)
    assert table.weight[::2].equal(start[::2]) and (plain > 9).all()


def test_the_radius_is_saved_and_a_state_without_one_keeps_the_given_one():
    x = hm.ManifoldParameter(torch.zeros(2), hm.PoincareBall())
    saved = RiemannianAdam([{"params": [x], "max_radius": 2}]).state_dict()
    optimizer = RiemannianAdam([x], max_radius=5)
    optimizer.load_state_dict(saved)
    assert optimizer.param_groups[0]["max_radius"] == 2
    del saved["param_groups"][0]["max_radius"]
    optimizer = RiemannianAdam([x], max_radius=5)
    optimizer.load_state_dict(saved)
    assert optimizer.param_groups[0]["max_radius"] == 5


@BOTH
@pytest.mark.parametrize("radius", [0, -1.0, math.nan, "5"])
def test_a_bad_radius_is_refused(make, radius):
    x = hm.ManifoldParameter(torch.zeros(2), hm.PoincareBall())
    with pytest.raises((TypeError, ValueError), match="max_radius"):
        make([x], max_radius=radius)
    with pytest.raises((TypeError, ValueError), match="max_radius"):
        make([{"params": [x], "max_radius": radius}])


def test_clipping_measures_points_by_the_metric_in_every_model(manifold):
    x = hm.ManifoldParameter(manifold.random_normal(4, 3, dtype=F64), manifold)
    plain, unused = nn.Parameter(torch.ones(1, dtype=F64)), nn.Parameter(torch.ones(1))
    (2 * manifold.dist0(x).sum() + 3 * plain).backward()  # four lengths of 2, and one of 3
    before = x.grad.clone()
    close(clip_grad_norm_([x, plain, unused, x], 6), 5)
    assert x.grad.equal(before)
    close(clip_grad_norm_(iter([x, plain]), 1), 5)
    close(x.grad, before / 5)
    close(plain.grad, [0.6])
    close(clip_grad_norm_([x, plain], math.inf), 1)


@pytest.mark.parametrize("dtype", [F64, torch.float16], ids=["f64", "f16"])
@pytest.mark.parametrize(
    "space", [None, hm.Lorentz(), hm.Product((hm.PoincareBall(), 2), (hm.Euclidean(), 1))]
)
def test_sparse_gradients_clip_as_dense_ones_and_stay_sparse(space, dtype):
    dense = nn.Embedding(6, 3) if space is None else hm.nn.Embedding(6, 3, manifold=space, std=0.5)
    sparse = copy.deepcopy(dense.to(dtype))
    sparse.sparse, norms = True, []
    for table in (dense, sparse):
        table(torch.tensor([1, 4, 4, 4])).sum().backward()
        norms.append(clip_grad_norm_(table.parameters(), 0.5))
    assert sparse.weight.grad.is_sparse and norms[0] > 1
    close(norms[1], norms[0], 1e-6)
    close(sparse.weight.grad.to_dense(), dense.weight.grad, 2 * torch.finfo(dtype).eps)
    close(clip_grad_norm_(sparse.weight, 1), 0.5, 4 * torch.finfo(dtype).eps)


def test_half_precision_is_clipped_in_float32():
    x = hm.ManifoldParameter(torch.zeros(1, 4, dtype=torch.float16), hm.Euclidean())
    x.grad = torch.full_like(x, 2.0**15)
    assert clip_grad_norm_(x, 2.0**-11) == 2.0**16
    assert (x.grad == 2.0**-12).all()


def test_clipping_an_optimizer_uses_the_manifolds_of_its_groups():
    ball, x = hm.PoincareBall(), nn.Parameter(torch.tensor([0.99, 0.0], dtype=F64))
    optimizer = RiemannianSGD([{"params": [x], "manifold": ball}], 1.0, maximize=True)
    start = ball.dist0(x)
    (3 * start).backward()
    close(clip_grad_norm_(optimizer, 0.25), 3)
    optimizer.step()
    close(ball.dist0(x), start + 0.25)


def test_clipping_spreads_no_nan_and_makes_none():
    x = hm.ManifoldParameter(torch.zeros(2, 2), hm.PoincareBall())
    assert clip_grad_norm_(x, 1) == 0
    x.grad = torch.zeros(2, 2)
    assert clip_grad_norm_(x, 1) == 0 and not x.grad.any()
    x.grad = torch.tensor([[math.nan, 0.0], [8.0, 0.0]])
    assert clip_grad_norm_(x, 1).isnan() and x.grad[1].tolist() == [8, 0]


def test_bad_arguments_of_clipping_are_refused():
    layer = nn.Linear(1, 1)
    with pytest.raises(ValueError, match="max_norm"):
        clip_grad_norm_(layer.parameters(), -1)
    with pytest.raises(TypeError, match=r"model\.parameters\(\).*got Linear"):
        clip_grad_norm_(layer, 1)
    with pytest.raises(ValueError, match="empty"):
        clip_grad_norm_(iter([]), 1)


@BOTH
def test_no_option_reads_a_value_on_the_host(make, manifold):
    x = hm.ManifoldParameter(manifold.origin(4, 3, device="meta", dtype=torch.float16), manifold)
    optimizer = make([x], torch.tensor(0.1, device="meta"), max_radius=2)
    x.grad = torch.ones_like(x)
    assert clip_grad_norm_(optimizer, 1).is_meta
    optimizer.step()
    assert any(value.is_meta for value in optimizer.state[x].values())
