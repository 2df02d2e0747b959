import pickle

import numpy as np
import pytest
import torch

import hypermath as hm
from hypermath.neighbors import (
    ApproximateIndex,
    Index,
    _arguments,
    _index,
    _ranking,
    _screen,
    inner_product_keys,
    inner_product_queries,
    knn,
    rescore,
)

from .flat_index import ExactFlatIndex
from .precision.test_settings import CutProducts
from .support import F64, HYPERBOLIC, close


@pytest.fixture
def narrow(monkeypatch):
    """Give small indexes the float32 keys that large ones get."""
    monkeypatch.setattr(_screen, "_NARROW_KEYS", 0)


def groups(manifold, radius, spread, dtype, count=600, n=5):
    """Three groups at one radius, each with its own spread, in units of 1 / √c."""
    unit = float(manifold.c) ** -0.5
    directions = torch.nn.functional.normalize(torch.randn(3, n, dtype=F64))
    centres = manifold.from_euclidean(radius * unit * directions)[torch.arange(count) % 3]
    offsets = manifold.random_normal(count, n, std=spread * unit, dtype=F64)
    return manifold.projx(manifold.mobius_add(centres, offsets).to(dtype))


def assert_as_cdist(found, queries, points, manifold):
    expected = manifold.cdist(queries.double(), points.double()).sort(stable=True)
    k = found[1].shape[-1]
    assert found[1].equal(expected.indices[:, :k])
    torch.testing.assert_close(
        found[0], expected.values[:, :k].to(queries.dtype), rtol=2e-7, atol=0
    )


def test_blocks_give_the_exact_neighbours(manifold, monkeypatch):
    monkeypatch.setattr(_ranking, "QUERY_BLOCK", 4)
    monkeypatch.setattr(_ranking, "POINT_BLOCK", 3)
    queries, points = (
        manifold.random_normal(2, 5, 3, dtype=F64),
        manifold.random_normal(20, 3, dtype=F64),
    )
    expected = manifold.dist(queries.requires_grad_()[..., None, :], points).topk(7, largest=False)
    (gradient,) = torch.autograd.grad(expected.values.sum(), queries)
    for search in (
        lambda x, k: knn(x, points.numpy(), manifold, k),
        Index(points.numpy(), manifold).query,
    ):
        distances, indices = search(queries, 7)
        assert indices.equal(expected.indices)
        close(distances, expected.values)
        close(torch.autograd.grad(distances.sum(), queries)[0], gradient)
        assert search(points[:0], 2)[1].shape == (0, 2)
        assert sorted(search(points[3], 20)[1].tolist()) == [*range(20)]


@pytest.mark.parametrize("dtype", [torch.float32, F64])
@pytest.mark.parametrize("c", [1e-4, 0.7, 300])
@pytest.mark.parametrize("model", HYPERBOLIC)
def test_an_index_returns_what_float64_cdist_does(model, c, dtype, narrow, monkeypatch):
    monkeypatch.setattr(_arguments, "refuse_stopped", lambda *_: None)  # the rim is hardest
    manifold = HYPERBOLIC[model](c)
    for radius, spread in (0, 1e-9), (0, 3), (10, 0.1), (10, 1e-4), (15, 0.03), (30, 1):
        x = groups(manifold, radius, spread, dtype)
        queries, points = x[:20], x[10:]
        assert_as_cdist(Index(points, manifold).query(queries, 4), queries, points, manifold)


@pytest.mark.parametrize("radius", [1e-25, 0.1, 6, 33, 60])
def test_float32_keys_never_decide_what_they_cannot(radius, narrow):
    space = hm.Lorentz(store_time=False)
    x = torch.cat([space.random_normal(5000, 5, dtype=F64), groups(space, 6, 0.02, F64, 90)])
    index = Index(x, space)
    assert index._screen.narrow_keys is not None
    for query in (*groups(space, radius, 0.1 * min(radius, 1), F64, 3), *x[-3:]):
        assert_as_cdist(index.query(query[None], 4), query[None], x, space)
    assert Index(groups(space, 10, 0.1, F64), space)._screen.narrow_keys is None


@pytest.mark.parametrize("spread", [0.01, 0], ids=["tight groups", "copies"])
def test_float64_keys_are_read_only_where_float32_ones_cannot_decide(spread, narrow, monkeypatch):
    ball, shortlist, read = hm.PoincareBall(), _screen._shortlist, []
    x = torch.cat([groups(ball, 8, spread, F64, 150) for _ in range(10)])[torch.randperm(1500)]
    index = Index(x, ball)
    monkeypatch.setattr(_screen, "_shortlist", lambda *a: read.append(a[2]) or shortlist(*a))
    for count, expected in (1, [(4, 1500), (8, 50)]), (40, [(8, 1500)]):
        assert_as_cdist(index.query(x[-count:], 4), x[-count:], x, ball)
        assert [(keys.itemsize, keys.shape[1]) for keys in read] == expected
        read.clear()
    assert_as_cdist(index.query(x[:3], 4), x[:3], x, ball)


def test_the_last_points_are_found_whatever_their_number():
    ball = hm.PoincareBall()
    x = ball.random_normal(3001, 3)
    assert Index(x, ball).query(x[-40:], 1)[1].flatten().tolist() == [*range(2961, 3001)]


def test_without_the_bound_the_product_would_miss_neighbours(monkeypatch):
    lorentz = hm.Lorentz()
    x = groups(lorentz, 15, 0.03, F64)
    index = Index(x, lorentz)
    monkeypatch.setattr(_screen, "_ROUNDINGS", 0)
    with pytest.raises(AssertionError):
        assert_as_cdist(index.query(x[:20], 4), x[:20], x, lorentz)


@pytest.mark.parametrize(("radius", "spread"), [(0, 1e-9), (0, 1), (10, 0.1)])
def test_few_points_are_measured(radius, spread, monkeypatch):
    ball, pairs = hm.PoincareBall(), []
    x, cdist = groups(ball, radius, spread, torch.float32, 5001), ball.cdist
    monkeypatch.setattr(_screen, "_SCORES", 1)
    with monkeypatch.context() as patch:
        patch.setattr(ball, "cdist", lambda *two: pairs.append(cdist(*two)) or pairs[-1])
        found = Index(x, ball).query(x[:30], 3)
    assert_as_cdist(found, x[:30], x, ball)
    assert sum(block.numel() for block in pairs) <= 30 * 4


@pytest.mark.parametrize("space", [hm.PoincareBall(), hm.Euclidean()], ids=repr)
def test_the_first_of_equal_points_win(space, monkeypatch):
    monkeypatch.setattr(_ranking, "POINT_BLOCK", 64)
    distinct = space.random_normal(30, 3)
    x = distinct[(30 * torch.rand(400) ** 4).long()]  # from hundreds of copies to none
    for k in (1, 5, 200):
        assert_as_cdist(Index(x, space).query(distinct, k), distinct, x, space)
        assert knn(distinct, x, space, k)[1].equal(Index(x, space).query(distinct, k)[1])


@pytest.mark.filterwarnings("ignore:Please use the new API settings")  # torch 2.9 alone says so
@pytest.mark.parametrize("precision", ["high", "medium"])
def test_no_setting_changes_the_result(precision, narrow):
    ball = hm.PoincareBall()
    x, before = groups(ball, 3, 0.1, torch.float32, n=32), torch.get_float32_matmul_precision()
    with torch.autocast("cpu"), torch.inference_mode(), hm.validate():
        index = Index(x, ball)
        assert index._screen.narrow_keys is not None
        assert_as_cdist(index.query(x[:20], 4), x[:20], x, ball)
    torch.set_float32_matmul_precision(precision)
    try:
        with CutProducts():  # as a processor does that follows the setting
            found = index.query(x[:20], 4)
    finally:
        torch.set_float32_matmul_precision(before)
    assert_as_cdist(found, x[:20], x, ball)
    assert index.query(x[:2].requires_grad_(), 2)[0].requires_grad


def test_half_precision_and_products():
    product = hm.Product((hm.Lorentz(0.7), 2), (hm.Euclidean(), 2))
    for space, x in (
        (product, product.random_normal(50, 4)),
        (hm.Lorentz(), hm.Lorentz().random_normal(50, 4, dtype=torch.bfloat16)),
    ):
        with hm.validate():
            found = Index(x, space).query(x[:9], 3)
        assert_as_cdist(found, x[:9], x, space)


def test_knn_screens_a_large_search_and_keeps_its_gradients(monkeypatch):
    ball = hm.PoincareBall(0.7, learnable=True)
    x = ball.random_normal(1000, 3).detach().requires_grad_()

    def search():
        distances, indices = knn(x[:40], x, ball, 2)
        return distances, indices, torch.autograd.grad(distances.sum(), [x, ball.raw_c])

    with hm.reference_mode():
        expected = search()
    monkeypatch.delattr(_index, "among_all")
    torch.testing.assert_close(search(), expected)


def test_an_index_keeps_its_points_follows_c_and_pickles():
    space = hm.Lorentz(0.7, learnable=True, store_time=False)
    x = 5 * torch.randn(200, 3)
    given = x.clone()
    index = Index(given, space)
    given.zero_()
    with torch.no_grad():
        space.raw_c -= 4
        for same in (index, pickle.loads(pickle.dumps(index))):
            assert len(same) == 200
            assert_as_cdist(same.query(x[:20], 5), x[:20], x, space)


def test_points_that_a_learned_c_leaves_outside_are_refused():
    ball = hm.PoincareBall(learnable=True)
    index = Index(torch.tensor([[0.0, 0.0], [0.9, 0.0]]), ball)
    ball.raw_c.data += 3
    with pytest.raises(ValueError, match=r"c has changed, and points\[1\] lies outside"):
        index.query(torch.zeros(2), 1)


def test_bad_input():
    ball, points = hm.PoincareBall(), torch.zeros(3, 2)
    index, spoilt = Index(points, ball), torch.zeros(9000, 2)
    spoilt[8500] = torch.nan
    for call, message in (
        (lambda: knn(points, points, ball, 4), "at most the number of points, 3"),
        (lambda: knn(points, points + 1, ball, 1), r"points\[0\] lies outside"),
        (lambda: Index(spoilt, ball), r"points\[8500\] holds NaN"),
        (lambda: Index([[1e200]], hm.Lorentz(store_time=False)), "beyond the last radius"),
        (lambda: Index(points[:0], ball), "at least 1 point"),
        (lambda: index.query(spoilt, 1), r"queries\[8500\] holds NaN"),
        (lambda: index.query(points, 0), "k must be at least 1"),
        (lambda: index.query(points, 4), "at most the number of points, 3"),
        (lambda: index.query(points.T, 1), "queries must have 2 coordinates"),
        (lambda: inner_product_keys(points + 1, ball), r"x\[0\] lies outside"),
        (lambda: rescore(points[0], points, ball, 1, [3]), "indices of the 3 points, got 3"),
        (lambda: rescore(points[0], points, ball, 2, [1]), "at least k = 2 indices"),
        (lambda: rescore(points, points, ball, 1, [1]), "for each of the queries"),
        (lambda: rescore(points[0], spoilt, ball, 1, [8500]), r"points\[8500\] holds NaN"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="must be a hyperbolic Manifold"):
        inner_product_queries(points, hm.Euclidean())
    with pytest.raises(TypeError, match="integer indices"):
        rescore(points[0], points, ball, 1, [0.5])


def test_the_product_of_a_query_and_a_key_falls_with_their_distance(manifold):
    x, y = manifold.random_normal(2, 4, 3, dtype=F64), manifold.random_normal(7, 3, dtype=F64)
    products = inner_product_queries(x, manifold) @ inner_product_keys(y.numpy(), manifold).T
    close(products, -(0.7**0.5 * manifold.cdist(x, y)).cosh() / 0.7)
    assert inner_product_keys(manifold.origin(0, 3, dtype=torch.float16), manifold).shape == (0, 4)
    assert inner_product_keys(manifold.origin(3, dtype=torch.float16), manifold).itemsize == 4


def test_rescoring_skips_missing_and_repeated_candidates():
    line, x = hm.Euclidean(), torch.arange(5.0)[:, None]
    distances, indices = rescore(x[[4, 0]], x, line, 3, np.array([[1, -1, 1, 2], [3, 1, 4, 2]]))
    assert indices.tolist() == [[2, 1, -1], [1, 2, 3]]
    assert distances.tolist() == [[2, 3, torch.inf], [1, 2, 3]]


@pytest.mark.slow
def test_faiss_with_rescoring_is_exact_until_float32_gives_out():
    faiss, ball = pytest.importorskip("faiss"), hm.PoincareBall()

    def recalls(radius):
        x = groups(ball, radius, 0.1, torch.float32, 3000)
        flat = faiss.IndexFlatIP(6)
        flat.add(inner_product_keys(x, ball).numpy())
        _, candidates = flat.search(inner_product_queries(x[:100], ball).numpy(), 50)
        true = Index(x, ball).query(x[:100], 5)[1]
        found = torch.tensor(candidates[:, :5]), rescore(x[:100], x, ball, 5, candidates)[1]
        return [(rows[..., None] == true[:, None]).sum() / 500 for rows in found]

    alone, rescored = recalls(6)
    assert alone < 0.9 and rescored == 1
    assert recalls(10)[1] < 0.5


def test_half_precision_is_ranked_before_it_is_rounded():
    ball = hm.PoincareBall()
    x = ball.random_normal(300, 8, dtype=torch.bfloat16)
    distances, rows = knn(x[:20], x, ball, 10)
    assert distances.dtype == x.dtype and rows.equal(knn(x[:20].double(), x.double(), ball, 10)[1])


@pytest.mark.parametrize("offset", [0, 1e4, 1e9])
@pytest.mark.parametrize("levels", [2, 6, 10**6])
def test_a_flat_search_is_exact_among_ties_and_far_from_zero(levels, offset):
    x, flat = torch.randint(levels, (500, 4)).double() + offset, hm.Euclidean()
    distances, rows = hm.neighbors.knn(x[:50], x, flat, 7)
    expected = flat.cdist(x[:50], x).sort(stable=True)
    assert rows.equal(expected.indices[:, :7]) and distances.equal(expected.values[:, :7])


def test_shells_of_exact_indexes_find_the_neighbours_among_mixed_radii(manifold):
    """In many dimensions they lie far inside the query, and are not its Euclidean neighbours."""
    directions = torch.nn.functional.normalize(torch.randn(1500, 24, dtype=torch.float64))
    x = manifold.from_euclidean(directions * 6 * torch.rand(1500, 1))
    index = pickle.loads(pickle.dumps(ApproximateIndex(x[40:], manifold, ExactFlatIndex)))
    distances, rows = index.query(x[:40].view(4, 10, -1), 5)
    expected = knn(x[:40].view(4, 10, -1), x[40:], manifold, 5)
    assert rows.equal(expected[1]) and distances.allclose(expected[0], 1e-12)
    assert index.query(x[:0], 5)[1].shape == (0, 5)
    assert index.query(x[0].numpy(), len(index))[1].sort().values.equal(torch.arange(1460))


@pytest.mark.slow
def test_shells_of_faiss_graphs_part_tight_groups_far_out():
    faiss, ball = pytest.importorskip("faiss"), hm.PoincareBall()
    x = groups(ball, 10, 0.1, torch.float32, 3000)
    index = ApproximateIndex(x, ball, lambda n: faiss.IndexHNSWFlat(n, 32))
    assert (index.query(x[:100], 5)[1] == knn(x[:100], x, ball, 5)[1]).double().mean() > 0.95


def test_an_approximate_index_names_what_is_wrong():
    ball, x, one = hm.PoincareBall(), torch.tensor([[0.0, 0], [0.9, 0]]), ExactFlatIndex(2)
    for arguments, message in [
        ((x, hm.Euclidean(), ExactFlatIndex), "manifold"),
        ((x[0], ball, ExactFlatIndex), "at least 1 point"),
        ((x, ball, one), "must be a function"),
        ((x, ball, lambda _: one), "a new index at each call"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"ApproximateIndex: .*{message}"):
            ApproximateIndex(*arguments)
    with pytest.raises(ValueError, match="k must be at most"):
        ApproximateIndex(x, ball, ExactFlatIndex).query(x, 3)
