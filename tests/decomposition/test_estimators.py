import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import hypermath as hm
from hypermath.decomposition import BSA, PGA, HoroPCA, TangentPCA, _search

from ..support import F64, close

EVERY = pytest.mark.parametrize("kind", [HoroPCA, PGA, TangentPCA, BSA])
BALL = hm.PoincareBall()


@pytest.fixture
def few_starts(monkeypatch):
    monkeypatch.setattr(_search, "_STARTS", 2)


@pytest.mark.parametrize("kind", [HoroPCA, PGA, TangentPCA])
@pytest.mark.parametrize("count", [1, 4])
def test_a_subspace_off_the_origin_is_recovered(kind, count, manifold, few_starts):
    features = torch.randn(20, count, dtype=F64) @ torch.randn(count, 4, dtype=F64) / 2
    x = manifold.mobius_add(manifold.random_normal(4, dtype=F64), manifold.from_euclidean(features))
    estimator = kind(count, manifold, random_state=0)
    y = estimator.fit_transform(x)
    close(manifold.cdist(y), manifold.cdist(x), 1e-6)
    close(estimator.mean_, hm.stats.frechet_mean(x, manifold))
    close(estimator.components_ @ estimator.components_.T, torch.eye(count))
    assert (estimator.explained_variance_.diff() <= 0).all()
    if count == 1:
        close(estimator.explained_variance_[0], hm.stats.frechet_variance(x, manifold), 1e-6)


@EVERY
def test_scikit_learn_conventions(kind, few_starts):
    x, seed = BALL.random_normal(30, 4).numpy(), torch.get_rng_state()
    estimator = kind(3, manifold=BALL, random_state=1).set_params(n_components=2)
    with pytest.raises(NotFittedError):
        estimator.transform(x)
    y = estimator.fit(x[:20]).transform(x[20:])
    assert (type(y), y.dtype, y.shape) == (np.ndarray, np.float32, (10, 2))
    pipeline = make_pipeline(FunctionTransformer(), clone(estimator)).fit(x[:20])
    for other in (pipeline, pickle.loads(pickle.dumps(estimator))):
        assert np.array_equal(other.transform(x[20:]), y)
    assert torch.get_rng_state().equal(seed)


def test_the_model_and_c_change_nothing(few_starts):
    x, lorentz = BALL.random_normal(30, 5, dtype=F64), hm.Lorentz(0.1)
    with torch.inference_mode():
        expected = BALL.cdist(HoroPCA(2, BALL, random_state=0).fit_transform(x))
    moved = hm.convert(x, BALL, hm.Lorentz()) / 0.1**0.5
    close(
        lorentz.cdist(HoroPCA(2, lorentz, random_state=0).fit_transform(moved)) * 0.1**0.5,
        expected,
        1e-4,
    )


@EVERY
def test_degenerate_and_bad_data(kind, few_starts):
    estimator, x = kind(2, BALL, random_state=0), torch.full((5, 3), 0.25)
    assert estimator.fit_transform(x).abs().max() < 1e-12
    for bad, message in (
        (x[:1], "number of points, 1"),
        (x * torch.nan, "NaN"),
        (4 * x, "outside"),
        (x[0], "shape"),
    ):
        with pytest.raises(ValueError, match=message):
            estimator.fit(bad)
    with pytest.raises(ValueError, match="3 columns"):
        estimator.transform(x[:, :2])


def test_pga_finds_the_plane_of_a_few_far_branches():
    """From a random start, or from the principal axes, their feet stay near the origin."""
    unit, ways = hm.Lorentz(store_time=False), torch.eye(10, dtype=F64)
    tips = torch.stack([ways[0] + 0.3 * ways[2], -ways[0] - 0.3 * ways[2], ways[1], -ways[1]])
    tips = torch.nn.functional.normalize(tips + 0.2 * torch.randn(4, 10, dtype=F64))
    others = 9 * torch.nn.functional.normalize(torch.randn(60, 10, dtype=F64))
    x = unit.from_euclidean(torch.cat([12 * tips.repeat(6, 1), others]))
    radii = unit.dist0(PGA(2, unit, random_state=0).fit_transform(x))
    assert (radii > 10).sum() >= 12


def literal_feet(x, directions):
    """Lᵀ (L J Lᵀ)⁻¹ L J x, scaled back to the hyperboloid."""
    ideal = torch.nn.functional.pad(directions, (1, 0), value=1.0)
    signs = torch.tensor([-1.0] + [1.0] * directions.shape[1], dtype=F64)
    feet = torch.linalg.solve(ideal * signs @ ideal.T, ideal * signs @ x.T).T @ ideal
    return feet / (-(feet * feet * signs).sum(-1, keepdim=True)).sqrt()


@pytest.mark.parametrize("count", [1, 3])
def test_bsa_gives_the_feet_on_the_nested_subspaces_nearest_the_points(count, few_starts):
    lorentz = hm.Lorentz()
    x = lorentz.random_normal(40, 4, dtype=F64)
    estimator = BSA(count, lorentz, random_state=0).fit(x)
    frame, centred = (
        estimator.components_,
        lorentz.mobius_add(estimator.mean_ * torch.tensor([1, -1, -1, -1, -1]), x),
    )
    close(frame @ frame.T, torch.eye(count + 1))
    close(lorentz.cdist(estimator.transform(x)), lorentz.cdist(literal_feet(centred, frame)), 1e-8)

    def residual(frame):
        feet = [literal_feet(centred, frame[:size]) for size in range(2, count + 2)]
        return lorentz.dist2(centred, torch.stack(feet)).sum()

    turns = 0.05 * torch.randn(20, 4, 4, dtype=F64)
    assert all(residual(frame @ (t - t.T).matrix_exp()) > residual(frame) for t in turns)
    with pytest.raises(ValueError, match="less than the dimension, 4"):
        BSA(4, lorentz).fit(x)


def test_table_1_on_the_phylogenetic_tree(data):
    x = torch.from_numpy(np.load(data / "tree-embeddings" / "phylo-tree_10_poincare.npy"))
    # The table gives means of five seeds: single ones end in different local optima.
    fits = [HoroPCA(2, BALL, random_state=seed).fit_transform(x) for seed in range(5)]
    assert np.mean([hm.stats.distortion(BALL.cdist(x), BALL.cdist(y)) for y in fits]) < 0.125
    assert np.mean([hm.stats.frechet_variance(y, BALL) for y in fits]) > 70
