"""HierarchyEmbedding: what the given pairs settle, and the memory that it takes to know."""

import contextlib
import tracemalloc

import numpy as np
import pytest

from hypermath.embedding import HierarchyEmbedding
from hypermath.embedding._hierarchy import dag

from .hierarchies import answers, truth

CHAIN = [(i + 1, i) for i in range(199)]
DAG = [(0, 0), *np.argwhere(np.tril(np.random.default_rng(0).random((90, 90)) < 0.1)).tolist()]
DAG = [*map(tuple, DAG), *((i, i) for i in range(90))]


def fit(pairs, **options):
    return HierarchyEmbedding(**{"random_state": 0, "epochs": 2} | options).fit(pairs)


@pytest.mark.parametrize("pairs", [CHAIN, DAG], ids=["chain", "dag"])
@pytest.mark.parametrize("closure", [True, False])
@pytest.mark.parametrize(("objective", "n"), [("distance", 3), ("cones", 3), ("cones", 2)])
def test_the_pairs_answer_where_they_can_and_the_points_elsewhere(
    pairs, closure, objective, n, monkeypatch
):
    monkeypatch.setattr(dag, "_BITS", 1)
    model, new = fit(pairs, n_components=n, objective=objective, closure=closure), np.max(pairs) + 1
    for more in ([], [(new, 40), (new, 7), (new + 1, new)]):
        names, implied = model.add(more).nodes_, truth(pairs + more)
        found, points = model.is_ancestor(names[:, None], names), answers(model)
        assert found[implied].all() and not (found & found.T).any()
        unsettled = ~implied & ~implied.T & ~(points & points.T)
        assert np.array_equal(found[unsettled], points[unsettled])
    assert model.is_ancestor(new + 1, 7) is np.True_ and model.is_ancestor(7, new) is np.False_
    assert model.is_ancestor([], 7).shape == (0,)


def test_the_edges_are_the_same_without_the_closure(monkeypatch):
    monkeypatch.setattr(dag, "_BLOCK", 1)
    assert np.array_equal(fit(DAG, closure=False).edges_, fit(DAG, closure=True).edges_)
    closure = np.argwhere(truth(DAG))
    assert fit(closure, objective="cones").closure_
    assert not fit(np.delete(closure, -30, 0), objective="cones").closure_


@contextlib.contextmanager
def at_most(megabytes):
    fit([(1, 0)]).add([(2, 1)])  # so that no import counts
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_hub_takes_memory_in_proportion_to_its_pairs():
    below, above = np.arange(1, 5001), -np.arange(1, 5001)
    pairs = [(i, 0) for i in below.tolist()] + [(0, i) for i in above.tolist()]
    with at_most(60):  # the closure has 25 million pairs
        assert fit(pairs, closure=False).is_ancestor(below, above).all()
        assert not fit(pairs + [(i, -i) for i in below.tolist()], objective="cones").closure_
        with pytest.raises(ValueError, match="pass closure=False"):
            fit(pairs)
        apart = fit([(i, -i) for i in below.tolist()], closure=False)
        with pytest.raises(ValueError, match="a new pair of two old nodes"):
            apart.add(pairs)
