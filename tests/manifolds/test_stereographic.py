"""Curvature of either sign: its laws, the antipode, learning through 0, and torch's tools."""

import copy
import math
import pickle
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import hypermath as hm
from hypermath._engine.op import NUMBER, REGISTRY
from hypermath.manifolds._stereographic import FORMULAS

from ..support import F64, close, tensor
from .test_laws import features

ROW_WISE = [name for name in FORMULAS if REGISTRY[name].row_wise and hasattr(hm.Manifold, name)]
SIGNS = tensor([-1.3, 0, 0.8])
DTYPES = pytest.mark.parametrize("dtype", [F64, torch.float32, torch.float16, torch.bfloat16])


def inputs_of(name, *shape, dtype=F64):
    kinds = REGISTRY[name].arguments.items()
    return {
        key: (torch.rand(*shape, 1 if kind == NUMBER else 3, dtype=F64) * 0.8 - 0.4).to(dtype)
        for key, kind in kinds
    }


def everything(k, given):
    m = hm.Stereographic(k)
    return torch.cat([getattr(m, name)(**own).flatten() for name, own in given.items()])


@given(k=st.floats(-10, 10) | st.sampled_from([0, 1e-12, -1e-12]), rows=features)
def test_the_laws(k, rows):
    m = hm.Stereographic(k)
    x, y, z = m.from_euclidean(torch.tensor(rows, dtype=F64) / max(1, abs(k)) ** 0.5)
    u, v, distance = m.logmap(x, y), m.logmap(x, z), m.dist(x, y)
    assert m.dist(x, x) == 0 and m.logmap(x, x).equal(0 * x)
    assert m.dist(x, z) <= distance + m.dist(y, z) + 1e-12
    close(m.dist(y, x), distance)
    close(m.norm(x, u), distance)
    close(m.dist(m.expmap(x, u), y), 0, 1e-9)
    close(m.inner(y, m.transp(x, y, u), m.transp(x, y, v)), m.inner(x, u, v))
    close(m.norm(y, m.transp(x, y, u) + m.logmap(y, x)), 0, 1e-9)
    close(m.dist(m.mobius_add(z, x), m.mobius_add(z, y)), distance)
    turned = m.mobius_add(m.mobius_add(x, y), m.gyration(x, y, z))
    close(m.dist(m.mobius_add(x, m.mobius_add(y, z)), turned), 0, 1e-9)
    close(m.dist(m.centroid(torch.stack([x, y])), m.geodesic(0.5, x, y)), 0, 1e-9)


@pytest.mark.quick_for("dist", "expmap", "transp", "mobius_add", "geodesic")
@pytest.mark.parametrize("name", ROW_WISE)
def test_a_negative_k_is_the_ball_and_each_row_may_have_its_own(name):
    given = inputs_of(name, 3)
    found = getattr(hm.Stereographic(SIGNS), name)(**given)
    close(found[0], getattr(hm.PoincareBall(1.3), name)(**given)[0])
    for row, k in enumerate(SIGNS):
        assert found[row].equal(getattr(hm.Stereographic(k), name)(**given)[row])
    first = next(iter(given))
    for bad in (math.nan, math.inf):
        spoiled = getattr(hm.Stereographic(SIGNS), name)(**given | {first: given[first] * bad})
        assert not spoiled.isfinite().any()
        assert not getattr(hm.Stereographic(SIGNS + bad), name)(**given).isfinite().any()


def test_sets_of_points_have_one_k_each():
    x = torch.rand(3, 4, 2, dtype=F64) / 2
    with hm.validate():
        found = hm.Stereographic(SIGNS).cdist(x), hm.Stereographic(SIGNS).centroid(x)
    for row, m in enumerate(map(hm.Stereographic, SIGNS)):
        close(found[0][row], m.dist(x[row, :, None], x[row]))
        close(found[1][row], m.centroid(x[row]))


@pytest.mark.quick_for("dtype0", "dtype1")
@DTYPES
@pytest.mark.parametrize("start", [[1.0, 0.0], [0.25, 0.25], [0.0, -8.0]])
def test_the_geodesic_to_an_antipode_passes_the_origin(start, dtype):
    m, x = hm.Stereographic(4, learnable=True), torch.tensor(start, dtype=dtype).requires_grad_()
    y, near = -x.detach() / (4 * x.detach().square().sum()), 8 * torch.finfo(dtype).eps
    v = m.logmap(x, y)
    close(m.dist(x, y), math.pi / 2, near)
    close(v / m.norm(x, v) * m.norm(x, x), -x, near * 8)
    close(m.dist(m.expmap(x, v), y), 0, near)
    close(m.norm(y, m.transp(x, y, v)), math.pi / 2, near)
    assert m.centroid(torch.stack([x, -x])).isfinite().all()
    pole = m.mobius_add(-x, y)
    close(m.dist0(pole), math.pi / 2, near)
    total = m.dist(x, y) + m.dist2(x, y) + m.dist0(pole) * (dtype == F64)
    assert all(g.isfinite().all() for g in torch.autograd.grad(total, [x, m.raw_k]))


@DTYPES
def test_every_result_is_a_point(dtype):
    v = (torch.randn(300, 3) * torch.logspace(-2, 3, 300)[:, None]).to(dtype)
    v[0] = torch.tensor([math.pi, 0, 0])
    for m in map(hm.Stereographic, (-2, 1, 10)):
        x = m.from_euclidean(v)
        y, step = x.flip(0), m.transp0(x, v.sin())
        found = x, m.mobius_add(x, y), m.geodesic(0.3, x, y), m.projx(v)
        for own in (*found, m.expmap(x, step)[step.isfinite().all(-1)]):
            assert own.dtype == dtype and m.check_point(own).all()
        assert m.dist0(x).max() <= m.max_radius(dtype) + 0.5


@pytest.mark.quick_for("dist", "expmap", "centroid")
@pytest.mark.parametrize("name", [*ROW_WISE, "centroid"])
def test_derivatives_of_two_orders_pass_through_zero(name):
    given = {"x": torch.rand(3, 2, 3, dtype=F64) / 3} if name == "centroid" else inputs_of(name, 3)

    def function(k, *values):
        return getattr(hm.Stereographic(k), name)(**dict(zip(given, values, strict=True)))

    leaves = [x.clone().requires_grad_() for x in (SIGNS, *given.values())]
    assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)
    slope = torch.func.grad(lambda *own: function(*own).sum())(*leaves)
    close(slope, torch.autograd.grad(function(*leaves).sum(), leaves[0])[0])


@pytest.mark.slow
def test_it_compiles():
    k = SIGNS.clone().requires_grad_()
    given = {name: inputs_of(name, 3) for name in ("dist", "expmap", "mobius_scalar_mul")}
    expected = everything(k, given)
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")(k, given)
    close(compiled, expected)
    close(*(torch.autograd.grad(own.sum(), k)[0] for own in (compiled, expected)))


def test_it_fuses_and_takes_empty_batches():
    k = SIGNS.clone().requires_grad_()
    assert everything(0.5, {name: inputs_of(name, 0) for name in ROW_WISE}).shape == (0,)

    def score(k, u, v):
        m = hm.Stereographic(k)
        return m.dist2(m.mobius_add(m.from_euclidean(u), m.expmap0(v)), m.from_euclidean(v))

    u, v = torch.randn(2, 3, 5, dtype=F64)
    fused, expected = hm.fuse(score)(k, u, v), score(k, u, v)
    close(fused, expected)
    close(*(torch.autograd.grad(own.sum(), k)[0] for own in (fused, expected)))


def graph_distances(edges, count):
    lengths = torch.full((count, count), math.inf).fill_diagonal_(0)
    for a, b in edges:
        lengths[a, b] = lengths[b, a] = 1
    for via in range(count):
        lengths = lengths.minimum(lengths[:, via, None] + lengths[via])
    return lengths


@pytest.mark.quick_for("0")
@pytest.mark.parametrize("start", [0, 0.05, -0.05])
@pytest.mark.parametrize(
    ("edges", "sign"),
    [([(i, (i + 1) % 15) for i in range(15)], 1), ([(i, (i - 1) // 2) for i in range(1, 15)], -1)],
    ids=["cycle", "tree"],
)
def test_it_learns_the_sign_of_a_graphs_curvature(edges, sign, start):
    m, wanted = hm.Stereographic(start, learnable=True), graph_distances(edges, 15) / 2
    table = hm.nn.Embedding(15, 8, manifold=m, std=0.1)
    optimizer = hm.optim.RiemannianAdam(table.parameters(), lr=0.03)
    for _ in range(250):
        optimizer.zero_grad()
        x = table(torch.arange(15))
        assert m.check_point(x).all()
        (loss := (m.cdist(x) - wanted).square().mean()).backward()
        optimizer.step()
    assert m.k * sign > 0.3 and loss < 0.02


@pytest.mark.parametrize("make", [hm.optim.RiemannianSGD, hm.optim.RiemannianAdam])
@pytest.mark.parametrize("k", [-1, 0, 1])
def test_free_points_reach_their_targets_also_round_the_pole(make, k):
    m = hm.Stereographic(k)
    x = hm.ManifoldParameter(m.from_euclidean(torch.tensor([[2.8, 0.0]])), m)
    target, optimizer = m.from_euclidean(torch.tensor([[3.5, 0.0]])), make([x], lr=0.05)
    for _ in range(150):
        optimizer.zero_grad()
        m.dist2(x, target).sum().backward()
        optimizer.step()
    assert m.dist(x, target) < 1e-3


def test_points_in_half_precision_stay_inside_and_a_cast_that_loses_them_is_refused():
    m = hm.Stereographic(-1)
    x = hm.ManifoldParameter(m.random_normal(4, 2, dtype=torch.bfloat16), m)
    x.grad, optimizer = -x.detach(), hm.optim.RiemannianAdam([x], lr=2)
    for _ in range(10):
        optimizer.step()
    assert m.check_point(x).all()
    far = nn.ParameterList([hm.ManifoldParameter(m.from_euclidean(torch.tensor([12.0, 0])), m)])
    with pytest.raises(ValueError, match="too far out for Stereographic"):
        far.half()


def test_k_survives_casts_copies_and_state_dicts():
    m = hm.Stereographic(-0.1, learnable=True)
    m.raw_k.data.fill_(0.25)
    loaded = hm.Stereographic(3, learnable=True)
    loaded.load_state_dict(m.state_dict())
    for other in (loaded, copy.deepcopy(m).half(), pickle.loads(pickle.dumps(m))):
        assert other.k == 0.25 - 0.1 and repr(other) == "Stereographic(k=0.15, learnable=True)"
    own = hm.Stereographic(nn.Parameter(SIGNS.clone()))
    assert [name for name, _ in own.named_parameters()] == ["k"] and own.learnable
    own.k = 2
    assert own.k == 2 and not list(own.parameters())


def outside():
    with hm.validate():
        hm.Stereographic(-1).dist0(torch.ones(2))


X = torch.zeros(4, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (partial(hm.Stereographic, math.inf), ValueError, "finite"),
        (partial(hm.Stereographic, "1"), TypeError, "k must be a number"),
        (partial(hm.Stereographic(SIGNS).dist, X, X), ValueError, r"k of shape \(3,\)"),
        (partial(hm.Stereographic().dist, X, X.T), ValueError, "one n"),
        (partial(hm.ManifoldParameter, X, hm.Stereographic(0, True)), ValueError, "Embedding"),
        (partial(hm.nn.Embedding, 3, 2, manifold=hm.Stereographic(SIGNS)), ValueError, "single"),
        (outside, ValueError, "outside the ball"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
