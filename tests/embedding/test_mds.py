import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.utils import estimator_checks

import hypermath as hm
from hypermath._core import memory
from hypermath.embedding import MDS
from hypermath.embedding._mds import estimator
from hypermath.embedding._mds.stress import Layout, log_stress

from ..support import F64

SPACE = hm.Lorentz(store_time=False)


def tree_distances(count=20):
    rows = np.random.default_rng(0).normal(size=(count, 4))
    return hierarchy.cophenet(hierarchy.linkage(rows, "ward"))


def stress(fitted, distances):
    found = fitted.manifold_.cdist(torch.as_tensor(fitted.embedding_).double()).detach().numpy()
    return np.linalg.norm(found / fitted.scale_ - distances) / np.linalg.norm(distances)


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(estimator, "_STEPS", 10)
    monkeypatch.setattr(estimator, "_ROUNDS", 2)


def test_hyperbolic_points_and_their_scale_are_recovered(manifold):
    distances = 50 * manifold.cdist(manifold.random_normal(25, 3, std=1.5, dtype=F64)).numpy()
    fitted = MDS(3, manifold, random_state=0).fit(distances)
    assert fitted.manifold_ is manifold and stress(fitted, distances) < 2e-5
    assert fitted.scale_ == pytest.approx(1 / 50, 1e-3)


def test_flat_points_end_near_the_origin_and_copies_together():
    points = np.random.default_rng(0).normal(size=(20, 2))[[*range(20), 0, 0, 7]]
    fitted = MDS(random_state=0).fit(pdist(points))
    assert fitted.stress_ < 1e-4 and np.abs(fitted.embedding_).max() < 0.05
    np.testing.assert_allclose(fitted.embedding_[20:], fitted.embedding_[[0, 0, 7]], atol=1e-6)


def test_distances_on_a_circle_do_not_shrink_the_points_to_nothing():
    distances = squareform(np.array([1, 2, 2, 1, 1, 2, 2, 1, 2, 1], np.float32))
    pentagon = np.exp(2j * np.pi * np.arange(5) / 5)
    chords = np.abs(pentagon[:, None] - pentagon)
    flat = (1 - np.vdot(chords, distances) ** 2 / (chords**2).sum() / (distances**2).sum()) ** 0.5
    fits = [MDS(2, hm.HalfSpace(), seed).fit(distances) for seed in range(3)]
    for fitted in fits:
        assert stress(fitted, distances) == pytest.approx(flat, 1e-3)
        assert fitted.scale_ > 1e-3


def test_a_tree_fits_from_the_starts_of_a_sample(monkeypatch):
    monkeypatch.setattr(estimator, "_TRIED_ITEMS", 15)
    assert MDS(4, random_state=0).fit(tree_distances(40)).stress_ < 0.02


def test_neither_the_unit_nor_the_form_matters(brief):
    condensed = tree_distances()
    fitted, square = MDS(3, random_state=0).fit(condensed), squareform(condensed)
    names = [f"item {i}" for i in range(20)]
    for given, factor in (
        (1000 * square, 1000),
        (1e-250 * condensed, 1e-250),
        (condensed.tolist(), 1),
        (pd.Series(condensed), 1),
        (pd.DataFrame(square, names, names), 1),
        (torch.tensor(square, requires_grad=True), 1),
    ):
        other = MDS(3, random_state=0)
        points = other.fit_transform(given)
        assert isinstance(points, torch.Tensor) == isinstance(given, torch.Tensor)
        assert np.array_equal(points, fitted.embedding_)
        assert other.scale_ * factor == pytest.approx(fitted.scale_, 1e-12)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).embedding_, fitted.embedding_)


def test_float32_points_stay_where_their_model_holds_them(manifold, brief):
    distances = 1 - np.eye(12, dtype=np.float32)  # a star, which fits the better the further out
    fitted = MDS(2, manifold, random_state=0).fit(distances)
    points = torch.tensor(fitted.embedding_)
    assert points.dtype == torch.float32 and manifold.check_point(points).all()
    assert 5 < manifold.dist0(points).max() < manifold.max_radius() - 2
    assert fitted.stress_ == pytest.approx(stress(fitted, distances), 1e-6)


def test_the_search_follows_the_gradient_of_the_stress():
    distances = torch.tensor(squareform(tree_distances(9)))
    radii, directions = (3 * torch.randn(9, n, dtype=F64, requires_grad=True) for n in (1, 3))
    found = SPACE.cdist(radii.sinh() * torch.nn.functional.normalize(directions))
    scale = found.square().sum() / (found * distances).sum()
    expected = ((found / scale - distances).norm() / distances.norm()).log()
    layout = Layout(radii.detach().numpy(), directions.detach().numpy())
    value, gradients = log_stress(layout, distances.numpy())
    assert value == pytest.approx(expected.item(), 1e-9)
    for ours, theirs in zip(gradients, torch.autograd.grad(expected, [radii, directions])):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-12)


def test_few_items_and_zero_distances():
    for distances in ([3], [0, 2, 2], [1, 3, 2]):
        for dimension in (1, 5):
            fitted = MDS(dimension, random_state=0).fit(distances)
            assert stress(fitted, squareform(distances)) < 1e-4
    fitted = MDS().fit(np.zeros((3, 3)))
    assert not fitted.embedding_.any() and (fitted.scale_, fitted.stress_) == (1, 0)


def test_the_rounding_of_a_float32_product_is_no_fault(brief, capsys):
    x = torch.randn(30, 2)
    distances = (torch.cdist(x, x).square() + 3e-6 * torch.rand(30, 30)).sqrt()
    with torch.inference_mode():
        assert MDS(random_state=0, verbose=True).fit(distances).stress_ < 0.01
    assert "MDS" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({(3, 1): np.nan}, r"distances\[3, 1\] is nan"),
        ({(1, 2): np.inf, (2, 1): np.inf}, r"distances\[1, 2\] is inf"),
        ({(2, 0): -1, (3, 3): np.nan}, r"distances\[2, 0\] is -1.0. Negative"),
        (
            {(3, 0): 1.001, (1, 2): -1},
            r"\[0, 3\] is 1.0, but distances\[3, 0\] is 1.001.*symmetric",
        ),
        ({(2, 2): 0.5}, r"distances\[2, 2\] is 0.5, but the diagonal must be 0"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_first_bad_entry_is_named(entries, message, dtype):
    distances = 1 - np.eye(4, dtype=dtype)
    for place, value in entries.items():
        distances[place] = value
    with pytest.raises(ValueError, match=message):
        MDS().fit(distances)


def test_bad_input(monkeypatch):
    for bad, message in (
        ([1, 1, 1, 1, -2, 1], r"distances\[4\], of the pair \(1, 3\), is -2.0"),
        (np.ones(5), r"n \(n - 1\) / 2 entries"),
        (np.ones((4, 3)), r"got shape \(4, 3\).*pdist"),
        (np.zeros((1, 1)), "at least 2 items"),
        ([], "at least 2 items"),
        (np.ma.masked_equal([1, 9, 1], 9), r"distances\[1\], of the pair \(0, 2\), is nan"),
        (np.zeros((0, 3)), "square matrix"),
    ):
        with pytest.raises(ValueError, match=message):
            MDS().fit(bad)
    for call, message in (
        (lambda: MDS().fit(sparse.eye_array(3)), "must be dense"),
        (lambda: MDS().fit(torch.eye(3).to_sparse()), "must be dense"),
        (lambda: MDS().fit([["a", "b"], ["c", "d"]]), "must hold numbers"),
        (lambda: MDS(2, hm.Euclidean()).fit([1]), "hyperbolic"),
        (lambda: MDS(2.5).fit([1]), "n_components must be an integer"),
    ):
        with pytest.raises(TypeError, match=message):
            call()
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e4)
    with pytest.raises(MemoryError, match="MDS of 100 items needs"):
        MDS().fit(np.ones(4950))


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")
def test_check_estimator(brief, monkeypatch):
    monkeypatch.setattr(estimator, "_DIAMETERS", [1.0])
    results = estimator_checks.check_estimator(MDS(), on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 35


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_distance_that_rounding_took_under_zero_is_zero(dtype):
    distances = pdist(np.random.default_rng(0).normal(size=(6, 3)).repeat(2, 0), "cosine")
    distances = np.where(distances < 1e-9, 0, distances).astype(dtype)
    rounded = np.where(distances > 0, distances, -2 * np.finfo(dtype).eps)
    found, expected = (MDS(random_state=0).fit_transform(d) for d in (rounded, distances))
    assert rounded.min() < 0 and np.array_equal(found, expected)
