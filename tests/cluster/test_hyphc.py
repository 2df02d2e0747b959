import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.base import clone

import hypermath as hm
from hypermath.cluster import HypHC, _hyphc_descent, _interchange, dasgupta_cost
from hypermath.cluster._interchange import _MutableTree, improve


def test_500_disjoint_pairs_decode_as_siblings():
    pairs = np.sort(np.random.default_rng(0).permutation(1000).reshape(500, 2))
    similarities = sparse.coo_array((np.ones(500), tuple(pairs.T)), (1000, 1000))
    fitted = HypHC(random_state=0, n_init=1).fit(similarities)
    assert set(map(tuple, pairs)) <= set(map(tuple, fitted.linkage_[:, :2]))
    assert fitted.cost_ == 1000


def test_the_embedding_alone_finds_nested_blocks_in_either_model(manifold):
    labels = np.arange(24) % 4
    similarities = 1.0 * (labels[:, None] == labels) + (labels[:, None] // 2 == labels // 2)
    estimator = HypHC(0, manifold=manifold, steps=60, batch_size=256, n_init=1, refine=False)
    tree = estimator.fit(similarities).linkage_
    assert (
        hm.cluster.dendrogram_purity(tree, labels)
        == hm.cluster.dendrogram_purity(tree, labels // 2)
        == 1
    )
    decoded = hm.cluster.linkage(estimator.embedding_, estimator.manifold_, "lca")
    assert dasgupta_cost(decoded, similarities) == estimator.cost_
    for other in (
        clone(estimator).fit(sparse.csr_array(similarities)),
        pickle.loads(pickle.dumps(estimator)),
    ):
        assert np.array_equal(other.linkage_, tree)


@pytest.mark.parametrize("dense", [0, 1000])
def test_the_search_follows_the_gradient_of_dasguptas_loss(dense, monkeypatch):
    monkeypatch.setattr(_hyphc_descent, "_DENSE", dense)
    rng = np.random.default_rng(0)
    pairs, x = np.triu(rng.random((12, 12)), 1), rng.normal(size=(2, 12, 3))
    x[:, 6:] = x[:, :6] + 0.01 * rng.normal(size=(2, 6, 3))
    triplets, _ = _hyphc_descent.TripletSampler(pairs, rng).draw(200)
    weights = (pairs + pairs.T)[triplets, np.roll(triplets, -1, 0)]
    found = _hyphc_descent.regret_gradient(x, triplets, weights, 0.7)
    for start, gradient in zip(torch.tensor(x), found, strict=True):
        leaves = torch.nn.functional.normalize(start.requires_grad_()) * np.sinh(
            _hyphc_descent.RADIUS
        )
        given = hm.Lorentz(store_time=False), torch.tensor(pairs)
        hm.cluster.dasgupta_loss(
            leaves, *given, triplets=torch.tensor(triplets.T), temperature=0.7
        ).backward()
        np.testing.assert_allclose(gradient, start.grad, rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_weighted_triplets_are_an_unbiased_sample(form):
    pairs = np.triu(np.random.default_rng(0).random((5, 5)) - 0.3, 1).clip(0)
    sampler = _hyphc_descent.TripletSampler(form(pairs), np.random.default_rng(1))
    triplets, weights = sampler.draw(200_000)
    totals = np.zeros((5, 5))
    np.add.at(totals, (triplets, np.roll(triplets, -1, 0)), weights / 200_000)
    np.testing.assert_allclose(np.triu(totals + totals.T), pairs / pairs.sum(), rtol=0.02)


def test_neither_units_nor_a_progress_bar_change_the_tree(capsys):
    similarities = np.triu(np.random.default_rng(0).random((20, 20)), 1)
    fitted = HypHC(0, steps=24, batch_size=64).fit(similarities)
    assert fitted.cost_ == dasgupta_cost(fitted.linkage_, similarities)
    assert not capsys.readouterr().err
    other = clone(fitted).set_params(verbose=True).fit(similarities * 2.0**-200)
    assert np.array_equal(other.linkage_, fitted.linkage_)
    assert "24/24" in capsys.readouterr().err


def test_a_pickle_from_before_verbose_fits_again():
    path = Path(__file__).parents[1] / "compatibility" / "format-1" / "objects.pickle"
    old = pickle.loads(path.read_bytes())["hyphc"]
    assert clone(old).verbose is False
    assert old.fit(np.ones((4, 4))).cost_ == 20


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_exchanges_lower_the_cost_until_none_can(form, monkeypatch):
    monkeypatch.setattr(_interchange, "_DENSIFIED", 0)
    rng = np.random.default_rng(0)
    pairs, tree = (
        form(np.triu(rng.random((30, 30)) ** 4, 1)),
        hierarchy.linkage(rng.random((30, 2))),
    )
    better = improve(tree, pairs)
    assert hierarchy.is_valid_linkage(better) and hierarchy.is_monotonic(better)
    assert dasgupta_cost(better, pairs) < 0.9 * dasgupta_cost(tree, pairs)
    assert dasgupta_cost(improve(better, pairs), pairs) == dasgupta_cost(better, pairs)


def test_exchanges_end_where_many_similarities_are_zero(monkeypatch):
    exchange, budget = _MutableTree.exchange, iter(range(5000))
    monkeypatch.setattr(
        _MutableTree, "exchange", lambda *given: (next(budget), exchange(*given))[1]
    )
    for seed in (5, 8, 20):
        rng = np.random.default_rng(seed)
        x = rng.random((20, 3))
        x[x < 0.6] = 0
        pairs, tree = np.triu(x @ x.T, 1), hierarchy.linkage(rng.random((20, 2)))
        assert dasgupta_cost(improve(tree, pairs), pairs) < dasgupta_cost(tree, pairs)


def test_degenerate_and_bad_similarities():
    assert HypHC(0).fit(np.ones((2, 2))).cost_ == 2
    apart = HypHC(0).fit(np.eye(5))
    assert hierarchy.is_valid_linkage(apart.linkage_) and apart.cost_ == 0
    for bad, message in (
        (-np.ones((3, 3)), "at least 0"),
        (np.full((3, 3), np.nan), "NaN"),
        (np.ones((2, 3)), "square"),
    ):
        with pytest.raises(ValueError, match=message):
            HypHC().fit(bad)


@pytest.mark.parametrize("sizes", [(12, 3, 3), (2, 9, 4, 2)])
def test_a_cut_gives_the_groups_whatever_their_sizes(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    similarities = np.where(groups[:, None] == groups, 1, 0.05)
    tree = HypHC(0, steps=60, batch_size=256, n_init=1).fit(similarities).linkage_
    found = hierarchy.fcluster(tree, len(sizes), "maxclust")
    assert np.array_equal(found[:, None] == found, groups[:, None] == groups)
    assert hierarchy.fcluster(tree, 2, "maxclust").max() == 2
    np.testing.assert_allclose(tree[-1, 2], 0.95)
