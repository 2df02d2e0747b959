"""The map of the disk: what it keeps of its data, and where it puts new rows."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer

import hypermath as hm
from hypermath.embedding import DiskMap
from hypermath.embedding._map import features, layout
from hypermath.embedding._map.neighborhoods import Links, Paths

from ..sphere import Sphere
from ..support import F64, close

BALL = hm.PoincareBall()
GIVEN, LINE = {"metric": "precomputed"}, abs(np.arange(4.0) - np.arange(4.0)[:, None])


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(layout, "_STEPS", 30)


def blobs(count=60, width=5):
    labels = np.arange(count) % 3
    return np.random.default_rng(0).normal(size=(count, width)) + 30 * np.eye(width)[labels], labels


def agreement(points, labels):
    return cross_val_score(KNeighborsClassifier(5), np.asarray(points), labels).mean()


def test_the_pull_and_the_push_are_those_of_the_kernel():
    x, heads = BALL.random_normal(9, 2, dtype=F64), torch.arange(9)
    links = Links(heads, heads.roll(1), *torch.rand(2, 9, dtype=F64))
    forces = layout._Forces(links, Paths(heads, BALL.cdist(x)), torch.Generator())
    found = [force(x, x.new_tensor(0.3)) for force in (forces._pull, forces._push)]
    d = BALL.dist(x.requires_grad_()[:, None], x.detach())
    kernel = 1 / (0.3 + d * (d + layout._CUSP)) * (1 - torch.eye(9))
    strains = d[links[:2]] - links.lengths / 3
    energies = (0.3 + strains**2).log() @ links.weights, 9 * kernel.mean().log()
    for force, energy in zip(found, energies, strict=True):
        close(force, torch.autograd.grad(energy, x, retain_graph=True)[0])


def test_digits_part_and_fill_the_disk_and_new_ones_join_their_kind():
    x, labels = load_digits(return_X_y=True)
    fitted = DiskMap(random_state=0).fit(x[:1200])
    radii = np.linalg.norm(fitted.embedding_, axis=1)
    assert np.median(radii) > 0.5 and radii.max() < 0.905
    judge = KNeighborsClassifier(5).fit(fitted.embedding_, labels[:1200])
    assert judge.score(fitted.embedding_, labels[:1200]) > 0.98
    assert judge.score(fitted.transform(x[1200:]), labels[1200:]) > 0.94
    assert np.array_equal(fitted.transform(x[1200:])[7], fitted.transform(x[1207:1208])[0])
    np.testing.assert_allclose(fitted.transform(x[:1200]), fitted.embedding_, atol=1e-12)


def test_branches_keep_their_lengths():
    """Three arms along three axes, where the way from one to another leads through the centre."""
    arms, reach = np.arange(150) % 3, np.linspace(0.01, 1, 150)
    reach = reach * np.array([1, 0.6, 0.3])[arms]
    along = np.where(arms[:, None] == arms, abs(reach[:, None] - reach), reach[:, None] + reach)
    points = DiskMap(5, random_state=0).fit_transform(
        torch.tensor(reach[:, None] * np.eye(3)[arms])
    )
    assert stats.spearmanr(BALL.cdist(points).flatten(), along.flatten())[0] > 0.97


def test_an_outlier_does_not_shrink_the_rest():
    x, labels = blobs()
    x[0] = 1e12
    points = DiskMap(random_state=0).fit_transform(x)[1:]
    assert agreement(points, labels[1:]) == 1 and pdist(points).max() > 1


def test_the_model_and_the_curvature_change_nothing(manifold, brief):
    x = torch.tensor(blobs()[0])
    fitted = DiskMap(manifold=manifold, random_state=0).fit(x)
    assert fitted.manifold_ is manifold and manifold.check_point(fitted.embedding_).all()
    expected = BALL.cdist(DiskMap(random_state=0).fit_transform(x))
    close(manifold.cdist(fitted.embedding_) * 0.7**0.5, expected, 1e-10)
    close(fitted.transform(x), fitted.embedding_, 1e-10)


def test_points_are_neighbours_by_their_own_distance(brief):
    """At the rim these groups are nearer each other than their points are, in coordinates."""
    labels, turns = torch.arange(90) % 3, 1e-5 * torch.randn(90, dtype=F64)
    radii = 9 + 3 * labels + 0.1 * torch.randn(90, dtype=F64)
    x = BALL.from_euclidean(radii[:, None] * torch.stack([turns.cos(), turns.sin()], 1))
    source = hm.PoincareBall(learnable=True)
    fitted = DiskMap(input_manifold=source, random_state=0).fit(x)
    assert agreement(fitted.embedding_, labels) == 1
    source.raw_c.data += 1
    close(pickle.loads(pickle.dumps(fitted)).transform(x), fitted.embedding_)


def test_points_of_a_users_manifold(brief):
    x, labels = blobs()
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    assert agreement(DiskMap(input_manifold=Sphere(), random_state=0).fit_transform(x), labels) == 1


@pytest.mark.parametrize("width", [5, 300])
def test_every_container_gives_one_map(width, brief, monkeypatch):
    monkeypatch.setattr(features, "_BLOCK_ELEMENTS", 7 * width)
    x, labels = blobs(width=width)
    x, state = x.round(), torch.get_rng_state()
    expected = DiskMap(random_state=0).fit_transform(x)
    assert agreement(expected, labels) == 1 and state.equal(torch.get_rng_state())
    for given in (x.astype(int), pd.DataFrame(x), sparse.coo_array(x), x.tolist(), torch.tensor(x)):
        with torch.inference_mode():
            assert np.array_equal(DiskMap(random_state=0).fit_transform(given), expected)
    for dtype in (torch.float32, torch.bfloat16):
        assert DiskMap().fit_transform(torch.tensor(x, dtype=dtype)).dtype == torch.float32


def test_wide_rows_keep_their_distances_far_from_zero():
    rng = np.random.default_rng(0)
    x = 1e6 + rng.normal(size=(80, 40)) @ rng.normal(size=(40, 500))
    rows = features.reduced(x, features.fit_reduction(x, torch.Generator().manual_seed(0)))
    distances, indices = hm.neighbors.knn(rows, rows, hm.Euclidean(), 4)
    assert rows.shape == (80, 50) and np.array_equal(indices, cdist(x, x).argsort(1)[:, :4])
    np.testing.assert_allclose(distances, np.sort(cdist(x, x), 1)[:, :4], 1e-9)


@pytest.mark.parametrize("width", [5, 120])
@pytest.mark.parametrize("offset", [1.7e9, 1.7e15])
def test_a_column_of_zeros_and_timestamps_hides_no_neighbour(offset, width, brief):
    x, labels = blobs(90, width)
    x = np.c_[x, offset * (np.arange(90) % 2)][np.arange(120) % 90]
    fitted = DiskMap(random_state=0).fit(x)
    assert np.array_equal(fitted.embedding_[90:], fitted.embedding_[:30])
    np.testing.assert_allclose(fitted.transform(x[::-1])[::-1], fitted.embedding_, atol=1e-12)
    np.testing.assert_allclose(fitted.transform(x[7:8]), fitted.embedding_[7:8], atol=1e-12)
    rows = features.reduced(x[:90], features.fit_reduction(x, torch.Generator().manual_seed(0)))
    distances, nearest = hm.neighbors.knn(rows, rows, hm.Euclidean(), 5)
    np.testing.assert_allclose(distances, np.sort(cdist(rows, rows), 1)[:, :5], 1e-9)
    assert (labels[nearest] == labels[:, None]).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_sparse_matrix_stays_sparse(metric, brief):
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    words = np.c_[
        rng.integers(20, size=(300, 10)) + 20 * labels[:, None], rng.integers(2**18, size=(300, 5))
    ]
    x = sparse.coo_array((np.ones(4500), (np.arange(300).repeat(15), words.ravel())), (300, 2**18))
    DiskMap().fit(np.eye(3))  # so that no import counts
    tracemalloc.start()
    fitted = DiskMap(random_state=0, metric=metric).fit(x)
    places, peak = fitted.transform(x), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6 and len(pickle.dumps(fitted)) < 2e6  # dense, it has 630 MB
    np.testing.assert_allclose(places, fitted.embedding_, atol=1e-12)
    assert agreement(places, labels) > 0.95


@pytest.mark.parametrize("distinct", [1, 2, 3, 12])
def test_equal_rows_share_a_place(distinct, brief):
    x = np.eye(distinct)[np.arange(48) % distinct]
    fitted = DiskMap(random_state=0).fit(x)
    assert np.array_equal(fitted.embedding_[distinct:], fitted.embedding_[:-distinct])
    assert (pdist(fitted.embedding_[:distinct]) > 0.01).all()
    assert np.isfinite(fitted.transform(x + 0.3)).all()
    assert fitted.transform(x[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    "x",
    [np.eye(7), np.eye(60), np.c_[np.tile(np.eye(12), (3, 1)), 9 * np.eye(3).repeat(12, 0)]],
    ids=["few", "more than the neighbours", "in groups"],
)
def test_rows_that_are_equally_far_apart_get_a_place_each(x):
    gaps = pdist(DiskMap(random_state=0).fit_transform(x))
    assert gaps.min() > 0.04 * gaps.max() / len(x) ** 0.5


@pytest.mark.parametrize("width", [5, 300])
def test_the_cosine_takes_only_directions(width, brief):
    x, labels = blobs(width=width)
    x[:2] = 0
    lengths = 2.0 ** np.random.default_rng(0).integers(-600, 600, (60, 1))
    fitted = DiskMap(random_state=0, metric="cosine").fit(x)
    assert agreement(fitted.embedding_[2:], labels[2:]) == 1
    assert np.array_equal(*fitted.embedding_[:2])
    for given in (x * lengths, sparse.csr_array(x * lengths)):
        other = DiskMap(random_state=0, metric="cosine").fit_transform(given)
        assert np.array_equal(other, fitted.embedding_)
        np.testing.assert_allclose(fitted.transform(given), fitted.embedding_, atol=1e-12)


def test_wide_rows_keep_their_angles():
    rng = np.random.default_rng(0)
    x = (1 + rng.normal(size=(80, 40))) @ rng.normal(size=(40, 500))
    rows = features.reduced(x, features.fit_reduction(x, torch.Generator(), cosine=True))
    np.testing.assert_allclose(pdist(rows) ** 2 / 2, pdist(x, "cosine"), 1e-9)


@pytest.mark.parametrize("scale", [1, 1e-170, 1e160])
@pytest.mark.parametrize("graph", [None, 4, 25])
def test_given_distances_make_a_map_and_place_new_items(graph, scale, brief):
    x, labels = blobs(90)
    old, new = x[np.arange(66) % 60], x[60:]
    if graph is None:
        given, asked = cdist(old, old), cdist(new, old)
    else:
        search = KNeighborsTransformer(n_neighbors=graph, algorithm="kd_tree")
        given, asked = search.fit_transform(old), search.transform(new)
    fitted = DiskMap(random_state=0, metric="precomputed").fit(given * scale)
    assert np.array_equal(fitted.embedding_[60:], fitted.embedding_[:6])
    np.testing.assert_allclose(fitted.transform(given * scale), fitted.embedding_, atol=1e-12)
    judge = KNeighborsClassifier(3).fit(fitted.embedding_[:60], labels[:60])
    assert judge.score(fitted.transform(asked * scale), labels[60:]) == 1
    assert fitted.transform(asked[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match=r"distances\[0, \d+\] is -"):
        fitted.transform(-asked)


@pytest.mark.parametrize("distinct", [1, 2, 5])
def test_a_graph_whose_only_neighbours_are_repeats(distinct, brief):
    graph = KNeighborsTransformer(n_neighbors=3).fit_transform(np.eye(distinct).repeat(6, 0))
    fitted = DiskMap(random_state=0, metric="precomputed").fit(graph)
    assert len(np.unique(fitted.embedding_, axis=0)) == distinct
    assert (pdist(fitted.embedding_[::6]) > 0.1).all()
    with pytest.raises(ValueError, match=r"x\[0\] holds no distance"):
        fitted.transform(sparse.csr_array((1, 6 * distinct)))


def test_a_progress_bar_is_shown_on_request(brief, capsys):
    DiskMap().fit(np.eye(3))
    assert capsys.readouterr() == ("", "")
    DiskMap(verbose=True).fit(np.eye(3))
    assert "30/30" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({}, [[0, 1], [np.nan, 2]], r"x\[1\] holds NaN"),
        ({}, np.zeros((0, 3)), "no rows"),
        ({}, np.zeros((4, 3, 3)), "two axes"),
        ({"n_neighbors": 0}, np.eye(3), "n_neighbors must be at least 1"),
        ({"manifold": hm.Euclidean()}, np.eye(3), "manifold"),
        ({"input_manifold": "ball"}, np.eye(3), "input_manifold"),
        ({"input_manifold": BALL}, 2 * np.eye(3), "outside the ball"),
        ({"input_manifold": BALL}, sparse.eye_array(3), "must be dense"),
        ({"metric": "manhattan"}, np.eye(3), "metric"),
        (
            {"metric": "cosine", "input_manifold": BALL},
            np.eye(3) / 2,
            "clashes with input_manifold",
        ),
        ({}, LINE, "Pass metric='precomputed'"),
        ({"metric": "cosine"}, sparse.csr_array(LINE), "Pass metric='precomputed'"),
        (GIVEN, LINE[:3], "must be a square matrix"),
        (GIVEN, np.triu(LINE), "must be symmetric"),
        (GIVEN, sparse.csr_array(LINE[:3]), "must be square"),
        (GIVEN, sparse.csr_array(1 / (1 + LINE)), "diagonal must be 0"),
        (GIVEN, sparse.csr_array(np.where(LINE == 3, np.nan, LINE)), r"distances\[0, 3\] is nan"),
    ],
)
def test_bad_input_is_named(settings, x, message):
    with pytest.raises((ValueError, TypeError), match=f"DiskMap: .*{message}"):
        DiskMap(**settings).fit(x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_points_in_half_precision(dtype, brief):
    lorentz = hm.Lorentz()
    points = lorentz.random_normal(40, 3, dtype=dtype)
    disk = DiskMap(input_manifold=lorentz, random_state=0).fit(points)
    close(disk.transform(points), disk.embedding_, 1e-5)


@pytest.mark.parametrize("kind", [DiskMap, hm.embedding.MDS, hm.cluster.HypHC])
def test_fitted_points_keep_their_c_when_a_learnable_one_moves_on(kind, brief):
    ball, x = hm.PoincareBall(learnable=True), blobs(12)[0]
    matrix = cdist(x, x) if kind is hm.embedding.MDS else 1 / (1 + cdist(x, x))
    fitted = kind(manifold=ball, random_state=0).fit(matrix)
    ball.raw_c.detach().add_(1)
    assert fitted.manifold_.c == 1
