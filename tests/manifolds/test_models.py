"""What is particular to Klein, the half-space, flat space, products and a bounded c."""

import copy
import math
import pickle

import pytest
import torch

import hypermath as hm

from ..sphere import Sphere
from ..support import F64, HYPERBOLIC, close, tensor


def test_kleins_geodesics_are_chords_and_its_centroid_is_einsteins():
    klein, x = hm.Klein(4), tensor([[0.4, 0.0], [0.0, 0.3]])
    on_chord = klein.geodesic(torch.linspace(0, 1, 5, dtype=F64), *x) @ tensor([1 / 0.4, 1 / 0.3])
    close(on_chord, [1.0] * 5)
    gamma = (1 - 4 * x.square().sum(-1, keepdim=True)).rsqrt()
    close(klein.centroid(x), (gamma * x).sum(0) / gamma.sum())
    close(klein.dist0(x[0]), math.atanh(0.8) / 2)


def test_the_half_space_has_its_textbook_metric():
    half, (x, y) = hm.HalfSpace(4), tensor([[1.0, 2.0, 0.5], [-1.0, 0.0, 3.0]])
    close(half.origin(3, dtype=F64), [0, 0, 0.5])
    close(half.dist(x, y), math.acosh(1 + (x - y).square().sum() / (2 * 0.5 * 3)) / 2)
    close(half.norm(x, y), y.norm() / (2 * 0.5))
    close(half.expmap(x, tensor([0, 0, 0.5])), [1, 2, 0.5 * math.e])
    close(half.dist(*tensor([[0, 1e-60], [0, 1e60]])), 60 * math.log(10))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, F64], ids=str)
def test_projx_brings_strays_into_the_new_models_and_leaves_points_alone(dtype):
    strays = torch.tensor([[3.0, 0.0], [1.0, -2.0], [0.25, 0.5]], dtype=dtype)
    for manifold in (hm.Klein(), hm.HalfSpace()):
        assert manifold.check_point(strays).tolist() == [False, False, True]
        with hm.validate(), pytest.raises(ValueError, match=r"x\[0\] lies outside the"):
            manifold.dist0(strays)
        projected = manifold.projx(strays)
        assert manifold.check_point(projected).all() and projected[2].equal(strays[2])


def product():
    return hm.Product((hm.Lorentz(2), 2), (hm.Euclidean(), 1), (hm.PoincareBall(), 2))


def test_a_product_splits_joins_and_adds_squared_distances():
    m, v = product(), torch.randn(2, 4, 5, dtype=F64)
    x, y = m.from_euclidean(v)
    assert (m.widths, x.shape) == ((3, 1, 2), (4, 6))
    assert m.join(*m.split(x)).equal(x)
    assert m.join(m.split(x)[0][0], *m.split(x)[1:]).shape == (4, 6)
    close(m.to_euclidean(x), v[0])
    close(m.dist0(x), v[0].norm(dim=-1))
    close(
        m.dist2(x, y),
        sum(f.dist(a, b) ** 2 for f, a, b in zip(m.factors, *map(m.split, (x, y)), strict=True)),
    )
    for distances in (m.dist(x.requires_grad_(), x.detach()), m.cdist(x).diagonal()):
        assert torch.autograd.grad(distances.sum(), x)[0].eq(0).all()


@pytest.mark.parametrize("width", [5, 7])
@pytest.mark.parametrize(
    "call",
    [
        *(
            lambda m, x, name=name: getattr(m, name)(x)
            for name in ("split", "dist0", "projx", "check_point", "cdist", "to_euclidean")
        ),
        *(
            lambda m, x, name=name: getattr(m, name)(x, x)
            for name in ("dist", "expmap", "logmap", "inner", "norm", "proju", "egrad2rgrad")
        ),
        lambda m, x: m.transp(m.origin(5), m.origin(5), x),
        lambda m, x: hm.ManifoldParameter(x, m),
        lambda m, x: hm.stats.frechet_mean(x, m),
    ],
)
def test_a_product_refuses_the_wrong_width(call, width):
    with pytest.raises(ValueError, match=r"the width 6 .* widths \(3, 1, 2\)"):
        call(product(), torch.zeros(3, width))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: hm.Product(), ValueError, "at least one"),
        (lambda: hm.Product(hm.Lorentz(), 2), TypeError, r"pair \(manifold, dimension\)"),
        (lambda: hm.Product((hm.Lorentz(), 0)), ValueError, "at least 1"),
        (lambda: product().origin(6), ValueError, "must be 5, the sum"),
        (lambda: hm.nn.Embedding(3, 6, manifold=product()), ValueError, "must be 5, the sum"),
        (lambda: product().join(torch.ones(3), torch.ones(3)), ValueError, r"\(3, 1, 2\)"),
        (lambda: product().from_euclidean(torch.ones(6)), ValueError, "width 5"),
        (lambda: hm.Product((Sphere(), 2)).from_euclidean(torch.ones(2)), TypeError, "Sphere"),
        (lambda: hm.stats.frechet_mean(torch.ones(2, 6), product()), ValueError, "hyperboloid"),
        (lambda: hm.Euclidean().dist(torch.ones(1), torch.ones(3)), ValueError, "one n"),
        (lambda: hm.Klein(bounds=(0.1, 10)), ValueError, "learnable=True"),
        (lambda: hm.Klein(20, True, bounds=(0.1, 10)), ValueError, "within bounds"),
        (lambda: hm.Klein(1, True, bounds=(10, 0.1)), ValueError, "rise"),
        (lambda: hm.Klein(1, True, bounds=(0, 10)), ValueError, "positive"),
        (lambda: hm.Klein(1, True, bounds=10), TypeError, "a pair"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("m", [hm.Euclidean(), hm.Product((hm.Euclidean(), 2), (hm.Klein(), 1))])
def test_half_precision_is_computed_in_float32(m):
    x = torch.tensor([[300.0, 400.0, 0.0], [0.0, 0.0, 0.0]], dtype=torch.float16)
    for distance in (m.dist(*x), m.cdist(x)[0, 1], m.norm(x[1], x[0]), m.dist0(x[0])):
        assert (distance.dtype, distance.item()) == (torch.float16, 500)


def test_a_products_embedding_stays_valid_while_each_c_is_learned():
    m = hm.Product((hm.PoincareBall(learnable=True), 2), (hm.Lorentz(learnable=True), 2))
    table, rows = hm.nn.Embedding(5, 4, manifold=m, std=2), torch.arange(5)
    optimizer = hm.optim.RiemannianAdam(table.parameters(), 0.3)
    for _ in range(10):
        optimizer.zero_grad()
        m.cdist(table(rows)).sum().backward()
        optimizer.step()
    assert all(factor.c > 2 for factor in m.factors) and m.check_point(table(rows)).all()
    with pytest.raises(ValueError, match="as c moves"):
        hm.ManifoldParameter(m.origin(4).detach(), m)


@pytest.mark.parametrize("model", HYPERBOLIC)
@pytest.mark.parametrize("make", [torch.optim.SGD, torch.optim.Adam])
def test_a_bounded_c_reaches_its_bounds_keeps_a_gradient_and_leaves_at_once(model, make):
    manifold = HYPERBOLIC[model](0.1, learnable=True, bounds=(0.1, 10))
    assert manifold.c == 0.1
    for sign, bound in ((-1, 10), (1, 0.1)):
        optimizer = make(manifold.parameters(), 5.0)
        for step in range(100):
            optimizer.zero_grad()
            (sign * manifold.c).backward()
            optimizer.step()
            assert 0.1 <= manifold.c <= 10 and (step or manifold.c != 1 / bound)
        assert manifold.c == bound and sign * manifold.raw_c.grad > 0


def test_bounds_change_nothing_inside_them_and_survive_copies():
    free, bounded = hm.Lorentz(learnable=True), hm.Lorentz(learnable=True, bounds=(0.5, 2))
    for raw, c in ((0.3, None), (5.0, 2.0)):
        free.raw_c.data.fill_(raw)
        bounded.load_state_dict(free.state_dict())
        for other in (bounded, copy.deepcopy(bounded), pickle.loads(pickle.dumps(bounded))):
            assert other.c == (c or free.c) and other.bounds == (0.5, 2)
    assert repr(bounded) == "Lorentz(c=2, learnable=True, bounds=(0.5, 2))"
    with pytest.raises(ValueError, match="within bounds"):
        bounded.c = 3


@pytest.mark.slow
def test_a_bounded_c_exports():
    layer, v = hm.nn.ExpMap(hm.Lorentz(learnable=True, bounds=(0.1, 10))), torch.randn(2, 3)
    close(torch.export.export(layer, (v,)).module()(v), layer(v), 1e-6)


def test_a_bounded_c_leaves_a_callers_tensors_alone():
    layer = hm.nn.ExpMap(hm.Lorentz(learnable=True, bounds=(0.1, 10)))
    v, raw = torch.randn(2, 3), torch.tensor([50.0])
    points = torch.func.functional_call(layer, {"manifold.raw_c": raw}, v)
    assert raw == 50 and hm.Lorentz(10).check_point(points).all()
    with pytest.raises(ValueError, match="within bounds"):
        layer.manifold.load_state_dict(hm.Lorentz(50, learnable=True).state_dict())


def test_the_half_space_keeps_its_vectors_exact_near_the_boundary():
    half, height = hm.HalfSpace(), math.exp(-100)
    x, y, v = tensor([[0.7, height], [0.7, 3 * height], [0.6 * height, 0.8 * height]])
    close(half.norm(x, v), 1)
    close(half.dist(x, y), math.log(3))
    close(half.logmap(x, y) / height, [0, math.log(3)])
    close(half.transp(x, y, v) / height, [1.8, 2.4])


def test_the_base_of_the_models_is_abstract():
    with pytest.raises(TypeError, match="abstract"):
        hm.Manifold(1.0, False)
