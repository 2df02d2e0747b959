"""Whatever takes a set of points: at extreme scales, and at the last radius."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import hypermath as hm
from hypermath.embedding._map import layout

GROUPS = np.arange(30) % 3
ROWS = 2 * np.eye(3)[GROUPS] + 0.15 * np.random.default_rng(0).normal(size=(30, 3))
EDGES = np.c_[np.arange(27), np.arange(3, 30)]
FLAT = hm.Euclidean()
EXTREMES = [(2.0**530, "f8"), (2.0**-565, "f8"), (2.0**67, "f4"), (2.0**-90, "f4")]
SCALES = pytest.mark.parametrize(("scale", "dtype"), EXTREMES)


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(layout, "_STEPS", 30)


def answers(x, manifold):
    """What no scale changes, and lengths."""
    means = hm.cluster.KMeans(3, manifold, 0, n_init=2).fit(x)
    near, nearest = hm.neighbors.knn(x.clone().requires_grad_(), x, manifold, 4)
    indexed = hm.neighbors.Index(x, manifold).query(x, 4)
    rescored = hm.neighbors.rescore(x, x, manifold, 2, nearest)
    trees = np.concatenate([hm.cluster.linkage(x, manifold, m) for m in ("ward", "single")])
    precision = hm.stats.mean_average_precision(x, EDGES, manifold)
    kept = (
        means.labels_,
        means.predict(x),
        nearest,
        indexed[1],
        rescored[1],
        trees[:, :2],
        precision,
    )
    lengths = means.transform(x), near.detach(), indexed[0], rescored[0], trees[:, 2]
    return kept, [np.asarray(part, float) for part in (*lengths, means.cluster_centers_[:, -3:])]


def assert_scaled(found, expected, factor):
    np.testing.assert_equal(*([np.asarray(part) for part in one[0]] for one in (found, expected)))
    for ours, theirs in zip(found[1], expected[1], strict=True):
        np.testing.assert_allclose(ours / factor, theirs, 1e-5)


@SCALES
def test_flat_points_give_the_same_at_any_scale(scale, dtype):
    x = torch.tensor(ROWS.astype(dtype))
    assert_scaled(answers(x * scale, FLAT), answers(x, FLAT), scale)


@pytest.mark.parametrize("model", [hm.PoincareBall(0.5), hm.Lorentz(2.0), hm.Klein()], ids=repr)
@pytest.mark.parametrize(("scale", "dtype"), EXTREMES[1::2])
def test_hyperbolic_points_by_the_origin_give_the_same_at_any_scale(scale, dtype, model):
    x, small = torch.tensor(ROWS.astype(dtype)), 2.0**-20
    found, expected = (answers(model.from_euclidean(x * s), model) for s in (scale, small))
    assert_scaled(found, expected, scale / small)


@pytest.mark.parametrize("kind", ["HoroPCA", "PGA", "TangentPCA"])
def test_reducers_find_the_same_axes_by_the_origin(kind):
    reducer = getattr(hm.decomposition, kind)(1, hm.PoincareBall(), 0)
    found, expected = (reducer.fit_transform(ROWS * s) / s for s in (1e-170, 1e-12))
    np.testing.assert_allclose(abs(found), abs(expected), atol=1e-3)


@SCALES
@pytest.mark.parametrize(("width", "source"), [(3, None), (120, None), (3, FLAT)])
def test_a_map_is_the_same_at_any_scale(scale, dtype, width, source):
    x = np.tile(ROWS, width // 3).astype(dtype)
    found, expected = (hm.embedding.DiskMap(5, None, source, 0).fit(x * s) for s in (scale, 1))
    np.testing.assert_allclose(found.embedding_, expected.embedding_, atol=1e-3)
    np.testing.assert_allclose(
        found.transform(x * 0.9 * scale), expected.transform(x * 0.9), atol=1e-3
    )


@SCALES
def test_matrices_give_the_same_at_any_scale(scale, dtype):
    d = cdist(ROWS[:12], ROWS[:12]).astype(dtype)
    found, expected = (hm.embedding.MDS(random_state=0).fit(d * s) for s in (scale, 1))
    assert np.array_equal(found.embedding_, expected.embedding_)
    found, expected = (hm.cluster.HypHC(0, steps=5).fit(s / (1 + d)) for s in (scale, 1))
    np.testing.assert_allclose(found.linkage_, expected.linkage_)


def test_an_outlier_at_an_extreme_scale_leaves_the_rest_apart():
    x = np.r_[ROWS, [[1e160] * 3]]
    labels = hm.cluster.KMeans(4, FLAT, 0).fit_predict(x)
    assert len(set(labels)) == 4 and np.array_equal(labels[:27], labels[3:30])


def fitted_to_short_rows(estimator, x, manifold):
    return estimator.fit(manifold.from_euclidean(torch.tensor(ROWS, dtype=x.dtype)))


TAKERS = {
    "KMeans": lambda x, m: hm.cluster.KMeans(3, m).fit(x),
    "predict": lambda x, m: fitted_to_short_rows(hm.cluster.KMeans(1, m, n_init=1), x, m).predict(
        x
    ),
    "linkage": hm.cluster.linkage,
    "DiskMap": lambda x, m: hm.embedding.DiskMap(input_manifold=m).fit(x),
    "HoroPCA": lambda x, m: hm.decomposition.HoroPCA(2, m).fit(x),
    "transform": lambda x, m: fitted_to_short_rows(
        hm.decomposition.TangentPCA(2, m), x, m
    ).transform(x),
    "frechet_mean": hm.stats.frechet_mean,
    "frechet_variance": hm.stats.frechet_variance,
    "mean_average_precision": lambda x, m: hm.stats.mean_average_precision(x, EDGES, m),
    "knn": lambda x, m: hm.neighbors.knn(x[0], x, m, 2),
    "Index": hm.neighbors.Index,
    "inner_product_keys": hm.neighbors.inner_product_keys,
    "rescore": lambda x, m: hm.neighbors.rescore(x[0], x, m, 1, [1, 2]),
    "disk": hm.plot.disk,
    "interactive": hm.plot.interactive,
}


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_raw_rows_that_stopped_at_the_last_radius_are_refused(taker, dtype, manifold):
    x = manifold.from_euclidean(torch.tensor(300 * ROWS, dtype=dtype))
    with pytest.raises(ValueError, match=r"30 of the 30 points in .* lie at the last radius"):
        TAKERS[taker](x, manifold)


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize(("scale", "dtype"), EXTREMES[::2])
def test_coordinates_whose_distances_overflow_are_refused(taker, scale, dtype):
    with pytest.raises(ValueError, match="so far beyond the last radius"):
        TAKERS[taker](torch.tensor(ROWS.astype(dtype)) * scale, hm.Lorentz(store_time=False))


def test_stopped_points_are_found_after_a_cast_and_in_a_product():
    ball, rows = hm.PoincareBall(), torch.tensor(300 * ROWS, dtype=torch.float32)
    with pytest.raises(ValueError, match=r"last radius of torch\.float32"):
        hm.cluster.KMeans(3).fit(ball.from_euclidean(rows).tolist())
    product = hm.Product((FLAT, 1), (ball, 2))
    with pytest.raises(ValueError, match="last radius"):
        hm.cluster.KMeans(3, product).fit(product.from_euclidean(rows + 300))


def test_far_points_and_a_group_of_stopped_outliers_are_taken(manifold):
    rows = torch.tensor(ROWS, dtype=torch.float32)
    far = rows / rows.norm(dim=1, keepdim=True) * (float(manifold.max_radius()) - 1)
    tree = hm.cluster.linkage(manifold.from_euclidean(far), manifold)
    assert hm.cluster.dendrogram_purity(tree, GROUPS) == 1
    x = manifold.from_euclidean(torch.cat([rows, 300 * rows[:1], 400 * rows[:1]]))
    labels = hm.cluster.KMeans(5, manifold, 0, n_init=1).fit_predict(x)
    assert not torch.isin(labels[30:], labels[:30]).any()


@pytest.mark.parametrize("size", [1e-10, 1e-15, 1e-30])
def test_by_the_origin_horospheres_are_flat(size):
    x, direction = torch.tensor(ROWS) * size, torch.eye(3, dtype=torch.float64)[:1]
    found = hm.decomposition.horospherical_projection(x, direction, hm.PoincareBall())
    np.testing.assert_allclose(found / size, ROWS[:, :1], atol=1e-7)
