"""Known answers, shapes and dtypes, among them inputs that have broken other libraries."""

import copy
import io
import pickle

import pytest
import torch

import hypermath as hm
from hypermath._engine.op import REGISTRY

from ..support import F64, MODELS, ON_MODELS, arguments, close, every, operation, tensor

BALL = hm.PoincareBall()
ROW_WISE = [name for name, op in REGISTRY.items() if op.row_wise or op.vectors[0].name == "matrix"]


def test_distance_to_itself_is_zero_with_a_finite_gradient():
    x = torch.tensor([0.3, 0.4], requires_grad=True)
    distance = BALL.dist(x, x)
    assert distance == 0
    assert torch.autograd.grad(distance, x)[0].tolist() == [0, 0]


def test_no_margin_flattens_points_near_the_rim():
    close(BALL.dist0(tensor([[1 - 1e-6], [1 - 1e-7]])), [14.50866, 16.81124], 1e-6)


def test_a_far_projected_point_is_accepted():
    lorentz = hm.Lorentz(0.2)
    x = lorentz.projx(tensor([0, 6e6, 8e6]))
    assert lorentz.check_point(x)
    assert x[1:].tolist() == [6e6, 8e6]


@pytest.mark.parametrize("dtype", [torch.float32, F64], ids=str)
@ON_MODELS
def test_a_zero_vector_gives_the_base_point(manifold, dtype):
    x, v = arguments(manifold, "expmap", dtype=dtype)
    result = manifold.expmap(x[0], v[0] * torch.arange(3)[:, None])
    assert result.shape == x.shape
    assert result[0, manifold.store_time :].equal(x[0, manifold.store_time :])


def test_conversion_at_c_4():
    lorentz, ball, x = hm.Lorentz(4), hm.PoincareBall(4), tensor([0.77154, 0.58760])
    with hm.validate():
        y = hm.convert(x, lorentz, ball)
    close(torch.stack([y[0], lorentz.dist0(x), ball.dist0(y)]), [0.23106, 0.5, 0.5], 1e-5)


@pytest.mark.parametrize(("c", "depth", "to_plane"), [(1, 0.87360, 1.09861), (4, 0.43680, 0.54931)])
def test_depths_and_plane_distances(c, depth, to_plane):
    ball, axes = hm.PoincareBall(c), torch.eye(2, dtype=F64) / c**0.5
    close(ball.lca_depth(*0.9 * axes), depth, 1e-5)
    close(ball.dist2plane(0.5 * axes[0], 0 * axes[0], -axes[0]), to_plane, 1e-5)
    close(ball.dist2plane(0.5 * axes[0], 0 * axes[0], -axes[0], signed=True), -to_plane, 1e-5)


def test_midpoint():
    ends = tensor([[0, 0], [0.5, 0]])
    close(BALL.geodesic(0.5, *ends), [0.26795, 0], 1e-5)
    close(BALL.centroid(ends), [0.26795, 0], 1e-5)


def test_an_ancestor_is_its_own_lca():
    parent, child = tensor([[0.2, 0.0], [0.9, 0.05]])
    close(BALL.lca(child, parent), parent)
    assert BALL.dist0(BALL.project_to_geodesic(0 * parent, child, parent)) < 0.1 * BALL.dist0(
        parent
    )


@pytest.mark.parametrize("learnable", [False, True])
def test_c_keeps_full_precision_through_casts_and_copies(learnable):
    original = torch.nn.Sequential(hm.nn.ExpMap(hm.PoincareBall(0.1, learnable))).half()
    loaded, buffer = torch.nn.Sequential(hm.nn.ExpMap(hm.PoincareBall(2, learnable))), io.BytesIO()
    torch.save(original.state_dict(), buffer)
    loaded.load_state_dict(torch.load(io.BytesIO(buffer.getvalue()), weights_only=True))
    for model in (original, loaded, copy.deepcopy(original), pickle.loads(pickle.dumps(original))):
        c = model[0].manifold.c
        assert (c.item(), c.dtype, c.shape) == (0.1, F64, ())


@pytest.mark.quick_for("ball-1000.0-3", "lorentz-1e+30-3")
@pytest.mark.quick_for("3")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, F64], ids=str)
@pytest.mark.parametrize("n", [1, 3, 4096])
@pytest.mark.parametrize("length", [1e3, 1e30])
def test_results_stop_at_the_last_radius_and_stay_valid(manifold, dtype, n, length):
    unit = torch.nn.functional.normalize(torch.randn(50, n, dtype=F64))
    v = (unit * min(length, torch.finfo(dtype).max / 4)).to(dtype).requires_grad_()
    x = manifold.from_euclidean(v)
    further = (
        manifold.mobius_add(x, x),
        manifold.expmap(x, manifold.logmap0(x)),
        manifold.mobius_scalar_mul(9.0, x),
    )
    assert all(manifold.check_point(z).all() for z in (x, *further))
    # At the ball's last radius, neighbouring floats are a good part of a unit apart.
    assert (manifold.dist0(x).double() - manifold.max_radius(dtype)).abs().max() < 1
    if n > 1 and length == 1e3:
        assert torch.autograd.grad(x[:, -2].double().mean(), v)[0].abs().max() > 0


@pytest.mark.parametrize("model", MODELS)
def test_the_last_radius_covers_the_contract(model):
    assert MODELS[model]().max_radius(torch.float32) > 15
    assert MODELS[model](4).max_radius(F64) > 35 / 2


@every(ROW_WISE)
def test_leading_axes_broadcast_and_may_be_empty(name, manifold):
    first, *rest = arguments(manifold, name)
    run = operation(manifold, name)
    expected = run(first, *rest)
    close(run(first.expand(2, -1, -1)[:, None], *rest)[1].view_as(expected), expected)
    assert len(run(*arguments(manifold, name, rows=0))) == 0


@every()
def test_dtypes_are_kept_and_autocast_gives_float32(name, manifold, device):
    run = operation(manifold, name)
    inputs = [x.to(device) for x in arguments(manifold, name, dtype=torch.bfloat16)]
    expected = run(*(x.float() for x in inputs))
    assert (expected.dtype, expected.device.type) == (torch.float32, device)
    assert run(*inputs).equal(expected.bfloat16())
    with torch.autocast(device, torch.bfloat16):
        result = run(*inputs)
    assert result.dtype == torch.float32 and result.equal(expected)


@every()
def test_no_value_is_read_on_the_host(name, manifold):
    inputs = arguments(manifold, name)
    on_meta = [x.to("meta").requires_grad_() for x in inputs]
    result = operation(manifold, name)(*on_meta)
    result.sum().backward()
    assert result.is_meta and result.shape == operation(manifold, name)(*inputs).shape


@pytest.mark.parametrize("name", ["cdist", "pairwise_lca_depth"])
@pytest.mark.parametrize("dtype", [torch.float32, F64], ids=str)
def test_all_pairs_are_symmetric_batched_and_equal_the_row_wise_form(
    name, dtype, manifold, fast_paths
):
    x = manifold.random_normal(2, 7, 4, dtype=dtype)
    x[:, 0], x[:, 1] = manifold.origin(4, dtype=dtype), x[:, 2]
    result = getattr(manifold, name)(x)
    row_wise = manifold.dist if name == "cdist" else manifold.lca_depth
    expected = row_wise(x[:, :, None], x[:, None])
    assert result.equal(result.mT)
    assert (result[expected == 0] == 0).all()
    close(result, expected, 100 * torch.finfo(dtype).eps)
    close(getattr(manifold, name)(x[0, :3], x)[0], result[0, :3], 100 * torch.finfo(dtype).eps)
    assert getattr(manifold, name)(x[:, :0], x).shape == (2, 0, 7)


def test_sizes_count_the_dimension(manifold):
    x = manifold.random_normal((4000, 3), std=0.5, generator=torch.Generator().manual_seed(0))
    assert x.shape == manifold.origin(4000, 3).shape == (4000, 3 + manifold.store_time)
    close(manifold.to_euclidean(x).std(), 0.5, 0.01)
    rounded = isinstance(manifold, hm.HalfSpace)  # its origin has the height 1/√c
    assert manifold.dist0(manifold.origin(3)) <= (1e-7 if rounded else 0)


def test_centroid_along_any_axis(manifold):
    x, weights = manifold.random_normal(4, 3, 2, dtype=F64), tensor([1, 0, 2, 1])
    repeated = manifold.centroid(x[[0, 2, 2, 3]].movedim(0, 1))
    close(manifold.centroid(x, weights, dim=0, keepdim=True), repeated[None])


def test_lorentz_helpers(lorentz):
    x, y = arguments(lorentz, "dist")
    cosh = (0.7**0.5 * lorentz.dist(x, y)).cosh()
    close(lorentz.minkowski_inner(x, y), -cosh / 0.7)
    close(lorentz.lorentzian_dist2(x, y), 2 * (cosh - 1) / 0.7)
    close(lorentz.time(x) ** 2 - lorentz.space(x).square().sum(-1), [1 / 0.7] * 3)
    close(lorentz.from_space(lorentz.space(x)), x)
    close(lorentz.boost(x, lorentz.origin(5, dtype=F64)), x)
    rotation = torch.linalg.qr(torch.randn(5, 5, dtype=F64)).Q
    close(lorentz.space(lorentz.rotate(rotation, x)), lorentz.space(x) @ rotation.T)


def test_stored_time_is_read_only_where_it_carries_information():
    lorentz = hm.Lorentz(0.7)
    x, v = arguments(lorentz, "expmap")
    spoil = tensor([9, 1, 1, 1, 1, 1])
    assert lorentz.expmap(x * spoil, v * spoil).equal(lorentz.expmap(x, v))
    close(lorentz.proju(x, v + 3 * x), v)
    close(lorentz.inner(x, lorentz.egrad2rgrad(x, spoil), v), v @ spoil)
    assert not lorentz.check_vector(x, v * spoil).any()


@pytest.mark.parametrize("sizes", [(3, 1), (1, 3), (2, 2), (9, 5)])
@pytest.mark.parametrize("batch", [1, 2, 3, 9])
def test_tiles_cover_every_pair_of_every_batch(sizes, batch, fast_paths):
    ball = hm.PoincareBall()
    x, y = (ball.random_normal(batch, size, 2, dtype=F64) for size in sizes)
    close(ball.cdist(x, y), ball.dist(x[:, :, None], y[:, None]))
