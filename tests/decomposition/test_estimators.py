import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import hypermath as hm
from hypermath.decomposition import PGA, HoroPCA, TangentPCA, _search

from ..support import F64, close

EVERY = pytest.mark.parametrize("kind", [HoroPCA, PGA, TangentPCA])
BALL = hm.PoincareBall()


@pytest.fixture
def few_starts(monkeypatch):
    monkeypatch.setattr(_search, "_STARTS", 2)


@EVERY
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


def test_table_1_on_the_phylogenetic_tree(data):
    x = torch.from_numpy(np.load(data / "tree-embeddings" / "phylo-tree_10_poincare.npy"))
    # The table gives means of five seeds: single ones end in different local optima.
    fits = [HoroPCA(2, BALL, random_state=seed).fit_transform(x) for seed in range(5)]
    assert np.mean([hm.stats.distortion(BALL.cdist(x), BALL.cdist(y)) for y in fits]) < 0.125
    assert np.mean([hm.stats.frechet_variance(y, BALL) for y in fits]) > 70
