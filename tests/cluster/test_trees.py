"""Scores of trees, and Newick."""

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.cluster import hierarchy

from hypermath.cluster import dasgupta_cost, dendrogram_purity, to_newick

SMALL = [[0, 1, 1.0, 2], [2, 3, 3.0, 3]]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["single", "ward"])
def test_scores_equal_higras(method):
    higra, rng = pytest.importorskip("higra"), np.random.default_rng(0)
    tree, labels = hierarchy.linkage(rng.normal(size=(70, 2)), method), rng.integers(5, size=70)
    upper = np.triu(rng.random((70, 70)) * (rng.random((70, 70)) < 0.3), 1)
    theirs, graph = (
        higra.scipy_linkage_matrix_to_binary_hierarchy(tree)[0],
        higra.UndirectedGraph(70),
    )
    graph.add_edges(*upper.nonzero())
    expected = higra.dasgupta_cost(theirs, 1 / upper[upper.nonzero()], graph)
    full = upper + upper.T + np.eye(70)
    for form in (
        full,
        upper.T,
        torch.tensor(full),
        torch.tensor(full).to_sparse(),
        sparse.coo_matrix(upper),
        sparse.csr_array(full),
    ):
        assert dasgupta_cost(tree, form) == pytest.approx(expected, rel=1e-12)
    assert dendrogram_purity(tree, labels.astype(str)) == pytest.approx(
        higra.dendrogram_purity(theirs, labels), rel=1e-12
    )


def test_a_deep_tree_meets_no_recursion_limit():
    n = 20_000
    chain = np.stack(
        [np.r_[0, n : 2 * n - 2], np.arange(1, n), np.arange(n - 1), np.arange(2, n + 1)], 1
    )
    assert dasgupta_cost(chain, sparse.eye_array(n, k=1)) == n * (n + 1) / 2 - 1
    assert dendrogram_purity(chain, np.zeros(n)) == 1
    assert to_newick(chain).count("(") == n - 1


def test_newick_is_one_line():
    names = ["a\nb", "c\r\nd", "e\u2028f\n"]
    assert to_newick(SMALL, names) == "('e f':3.0,('a b':1.0,'c d':1.0):2.0);"


def test_newick_quotes_what_the_format_reserves():
    assert to_newick(SMALL) == "(2:3.0,(0:1.0,1:1.0):2.0);"
    assert (
        to_newick(SMALL, ["it's", "a_b", "(x:y);"]) == "('(x:y);':3.0,('it''s':1.0,'a_b':1.0):2.0);"
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dendrogram_purity(SMALL, [1, 2, 3]), "no two leaves"),
        (lambda: dendrogram_purity(SMALL, [1, 1]), "one for each leaf"),
        (lambda: dendrogram_purity(SMALL, [1, 1, np.nan]), r"labels\[2\] is NaN"),
        (lambda: dasgupta_cost(SMALL, np.arange(9).reshape(3, 3)), "symmetric"),
        (lambda: dasgupta_cost(SMALL, np.ones((2, 2))), "3 leaves"),
        (lambda: to_newick([[0, 1, 1, 2], [1, 3, 2, 3]]), "exactly once"),
        (lambda: to_newick(SMALL, "ab"), "2 names"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
