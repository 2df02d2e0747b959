"""A tensor as c: one for each row or set, computed, or a parameter."""

import copy
import io

import pytest
import torch
from torch import nn

import hypermath as hm
from hypermath._engine.op import MATRIX, POINTS, REGISTRY

from ..routes import kernels_run, small_is_large
from ..support import ALL_PAIRS, F64, HYPERBOLIC, arguments, cases, close, operation, tensor

F32 = torch.float32
C = [0.3, 1.0, 2.5]
ON_MODELS = pytest.mark.parametrize("model", HYPERBOLIC.values(), ids=HYPERBOLIC)


def outcome(model, c, name, inputs):
    c, *inputs = (x.detach().requires_grad_() for x in (c, *inputs))
    result = operation(model(c), name)(*inputs)
    return result, *torch.autograd.grad(result.square().sum(), [*inputs, c], materialize_grads=True)


def stacked_case(model, name, dtype):
    """Each c's own inputs, and all of them on a new first axis, with the c that suits it."""
    each = [arguments(model(c), name, dtype=dtype) for c in C]
    kinds = list(REGISTRY[name].arguments.values())
    inputs = [torch.stack(own) for own in zip(*each)]
    inputs = [x[:, None] if kind == MATRIX else x for x, kind in zip(inputs, kinds)]
    return each, inputs, tensor(C) if POINTS in kinds else tensor(C)[:, None]


@pytest.mark.quick_for(
    "dist",
    "expmap",
    "transp",
    "geodesic",
    "centroid",
    "cdist",
    "givens",
    "mobius_matvec",
    "pairwise_cone_energy",
    "egrad2rgrad",
)
@pytest.mark.parametrize(("name", "model"), cases())
def test_each_row_is_as_at_its_own_c(name, model):
    model = HYPERBOLIC[model]
    dtype = F32 if name in ALL_PAIRS else F64
    each, inputs, c = stacked_case(model, name, dtype)
    with hm.reference_mode():
        expected = [outcome(model, tensor(own), name, given) for own, given in zip(C, each)]
    for plain, large in [(True, False), (False, False), *[(False, True)] * (name in ALL_PAIRS)]:
        with hm.reference_mode(plain), small_is_large(large):
            found = outcome(model, c, name, inputs)
            bad = c.clone().index_fill(0, torch.tensor(1), -1.0 if plain else 0.0)
            spoilt = operation(model(bad), name)(*inputs)
        for ours, *rows in zip(found, *expected, strict=True):
            close(ours, torch.stack(rows).view_as(ours), 1e-5 if dtype == F32 else 1e-10)
        assert spoilt[1].isnan().all()
        close(spoilt[::2], found[0][::2], 1e-6)


@ON_MODELS
@pytest.mark.parametrize("plain", [False, True])
def test_c_may_add_axes(model, plain):
    v = torch.randn(4, 3, dtype=F64) / 9
    x = model(1.0).from_euclidean(v)
    many = model(tensor(C)[:, None])
    for name, inputs in (("from_euclidean", [v]), ("projx", [x]), ("givens", [x, v[:, :1]])):
        with hm.reference_mode(plain):
            expected = torch.stack([getattr(model(c), name)(*inputs) for c in C])
            close(getattr(many, name)(*inputs), expected)
    close(model(tensor(C)).cdist(x), torch.stack([model(c).cdist(x) for c in C]))
    assert model(tensor(C)).origin(2).shape[0] == 3
    close(many.max_radius()[:, 0], torch.stack([model(c).max_radius() for c in C]))


@pytest.mark.quick_for("ball")
@ON_MODELS
def test_sets_conversions_and_checks(model):
    many, weights = model(tensor(C)), torch.rand(2, 4, dtype=F64)
    x = model(tensor(C)[:, None]).random_normal(3, 4, 5, dtype=F64)
    x[:, 1] = x[:, 0]  # a near pair
    with hm.validate():
        for call in (
            lambda m, x: m.aggregate(weights, x),
            lambda m, x: m.aggregate(weights.to_sparse(), x),
            lambda m, x: m.centroid(x, weights[0]),
            lambda m, x: m.cdist(x.float()),
            lambda m, x: m.cdist(x, exact=False),
            lambda m, x: hm.convert(x[..., 0, :], m, hm.Klein(m.c)),
            lambda m, x: hm.nn.LogMap(m)(x[..., 0, :]),
        ):
            with small_is_large():
                close(call(many, x), torch.stack([call(model(c), z) for c, z in zip(C, x)]), 1e-6)
    assert many.check_point(x[:, 0]).all() and many.check_vector(x[:, 0], 0 * x[:, 0]).all()


def score(c, v):
    ball = hm.PoincareBall(nn.functional.softplus(c))
    return ball.dist2(ball.givens(ball.expmap0(v), v[..., :3]), ball.expmap0(v))


def test_it_is_one_kernel_each_way_and_fuses():
    c, v = torch.rand(7, 1).add(0.5).requires_grad_(), torch.randn(7, 9, 6) / 9
    with kernels_run() as run:
        hm.PoincareBall(c).dist0(v).sum().backward()
        found = torch.autograd.grad(hm.fuse(score)(c, v).sum(), c)
    assert len(run) == 4
    expected = torch.autograd.grad(score(c, v).sum(), c)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(hm.fuse(score)(c[:1], v[:1]), score(c[:1], v[:1]))
    torch.testing.assert_close(torch.func.grad(lambda c: score(c, v).sum())(c), expected[0])
    torch.testing.assert_close(torch.func.vmap(score)(c, v), score(c, v))


@pytest.mark.slow
def test_it_compiles():
    c, v = torch.rand(7, 1).add(0.5).requires_grad_(), torch.randn(7, 9, 6) / 9
    compiled = torch.compile(score, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(f(c, v).sum(), c) for f in (compiled, score)))


def test_bad_shapes_dtypes_and_values_are_named():
    x = torch.zeros(4, 2)
    ball = hm.PoincareBall(tensor([1, -1, 1]))
    with pytest.raises(ValueError, match=r"dist: c of shape \(3,\) must broadcast .* \(4, 2\)"):
        ball.dist(x, x)
    with pytest.raises(ValueError, match=r"cdist: c of shape \(3,\) .* the last two axes"):
        ball.cdist(x.expand(2, 4, 2))
    with hm.validate(), pytest.raises(ValueError, match=r"dist0: c\[1\] must be positive"):
        ball.dist0(x[:3])
    assert ball.check_point(x[:3]).tolist() == [True, False, True]
    with pytest.raises(TypeError, match="c must have a floating dtype"):
        hm.Lorentz(torch.tensor([1, 2]))
    with pytest.raises(TypeError, match="leave out learnable"):
        hm.Lorentz(nn.Parameter(torch.ones(2)), learnable=True)
    with pytest.raises(ValueError, match="keeps its shape"):
        hm.Lorentz(torch.ones(2), learnable=True).c = 1.0
    assert hm.Lorentz(nn.Parameter(-torch.ones(1))).origin(2).isnan().any()


@pytest.mark.parametrize(
    "use",
    [
        lambda m, x: hm.plot.disk(x, m),
        lambda m, x: hm.plot.interactive(x, m),
        lambda m, x: hm.stats.frechet_mean(x, m),
        lambda m, x: hm.cluster.KMeans(2, m).fit(x),
        lambda m, x: hm.cluster.linkage(x, m),
        lambda m, x: hm.neighbors.knn(x, x, m, 1),
        lambda m, x: hm.embedding.MDS(manifold=m).fit(1 - torch.eye(3)),
        lambda m, x: hm.nn.Embedding(3, 2, manifold=hm.Product((m, 2))),
        lambda m, x: hm.nn.PoincareLinear(2, 2, manifold=m),
        lambda m, x: hm.precision.audit(hm.nn.LogMap(m), x),
        lambda m, x: hm.optim.ManifoldParameter(x, manifold=m),
    ],
)
def test_what_needs_a_single_c_says_so(use):
    with pytest.raises(ValueError, match="must have a single c"):
        use(hm.PoincareBall(tensor(C)), torch.rand(3, 2) / 9)


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_a_parameter_is_registered_trained_and_saved(shape):
    c, x = nn.Parameter(torch.full(shape, 0.5)), torch.full((3, 2), 0.3)
    model = nn.Sequential(hm.nn.LogMap(ball := hm.PoincareBall(c)), hm.nn.ExpMap(ball))[:1]
    assert dict(model.named_parameters()) == {"0.manifold.c": c} and ball.learnable
    model(x).sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    assert (c < 0.5).all()
    torch.save(model, file := io.BytesIO())
    fresh = nn.Sequential(hm.nn.LogMap(hm.PoincareBall(nn.Parameter(torch.ones(shape)))))
    fresh.load_state_dict(model.state_dict(), assign=True)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert all(own(x).equal(model(x)) for own in (fresh, loaded, copy.deepcopy(model)))
    swapped = torch.func.functional_call(model, {"0.manifold.c": torch.ones(shape)}, x)
    assert swapped.equal(hm.PoincareBall().to_euclidean(x)) and ball._tensor() is c


def test_one_computed_c_serves_a_layer():
    raw, x = torch.zeros((), dtype=F64, requires_grad=True), torch.rand(5, 2, dtype=F64) / 2
    layer = hm.nn.PoincareLinear(2, 3, dtype=F64, manifold=hm.PoincareBall(raw.exp()))
    layer(x).sum().backward()
    above, below = (
        hm.nn.functional.poincare_linear(x, layer.weight, layer.bias, manifold=hm.PoincareBall(c))
        for c in (1 + 1e-5, 1 - 1e-5)
    )
    close(raw.grad, (above - below).sum() / 2e-5, 1e-8)
    assert copy.deepcopy(layer)(x).equal(layer(x))


def test_many_can_be_learned_cast_and_replaced():
    ball = hm.PoincareBall(tensor(C), learnable=True, bounds=(0.2, 3)).half()
    assert ball.c.tolist() == C and "shape (3,)" in repr(ball)
    (ball.c * tensor([1, 0, -1])).sum().backward()
    torch.optim.SGD(ball.parameters(), 100).step()
    close(ball.c, [0.2, 1, 3])
    fixed = hm.PoincareBall(tensor(C))
    fixed.load_state_dict(hm.PoincareBall(tensor(C) * 2).state_dict())
    close(fixed.c, [2 * c for c in C])
    fixed.c = 2.0
    assert fixed.c == 2 and list(fixed.state_dict()) == ["_extra_state"]


@ON_MODELS
def test_givens_turns_pairs_and_keeps_an_odd_coordinate(model):
    manifold, v = model(0.7), tensor([1.0, 0, 0, 2, 3]) / 4
    turned = manifold.givens(manifold.from_euclidean(v), tensor([[torch.pi / 2] * 2, [0, 0]]))
    close(manifold.to_euclidean(turned), torch.stack([tensor([0, 1.0, -2, 0, 3]) / 4, v]))
    with pytest.raises(ValueError, match="angles must end in an axis of 2"):
        manifold.givens(turned, v)
