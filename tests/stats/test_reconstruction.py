"""The mean average precision."""

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

import hypermath as hm
from hypermath.stats import _reconstruction, mean_average_precision

from ..support import F64

BALL = hm.PoincareBall()


def literal(x, edges, manifold):
    distances, scores = manifold.dist(x[:, None].double(), x.double()).numpy(), []
    for node in np.unique(edges[:, 0]):
        others = np.delete(np.arange(len(x)), node)
        wanted = np.isin(others, edges[edges[:, 0] == node, 1])
        scores.append(average_precision_score(wanted, -distances[node, others]))
    return np.mean(scores)


def random_edges(count):
    nodes, steps = np.random.default_rng(0).integers(1, count, (2, 3 * count))
    return np.stack([nodes, (nodes + steps) % count], 1)


@pytest.mark.parametrize("manifold", [BALL, hm.Lorentz(0.3), hm.Euclidean()], ids=repr)
def test_it_agrees_with_scikit_learn_in_any_blocks(manifold, monkeypatch):
    monkeypatch.setattr(_reconstruction, "_BLOCK", 200)
    x, edges = manifold.projx(0.3 * torch.randn(30, 4)), random_edges(30)
    assert mean_average_precision(x, edges, manifold) == pytest.approx(literal(x, edges, manifold))


def test_near_points_far_out_are_ranked_where_products_cancel():
    lorentz, edges = hm.Lorentz(store_time=False), random_edges(30)
    x = torch.randn(30, 3, dtype=F64) + torch.tensor([1e9, 0, 0])
    assert mean_average_precision(x, edges, lorentz) == pytest.approx(literal(x, edges, lorentz))


def test_ranks_ties_loops_and_repeats_by_hand():
    x = np.array([[0.0], [0.1], [0.2], [0.3]])
    score, ranks = mean_average_precision(
        x, [[0, 3], [0, 1], [0, 1], [2, 2]], BALL, return_ranks=True
    )
    assert score == (1 + 2 / 3) / 2 and ranks.tolist() == [1, 2]
    assert mean_average_precision(0 * x + 0.9, [[0, 1]], BALL) == 1 / 3


@pytest.mark.parametrize(
    ("x", "edges", "message"),
    [
        ([[0.0], [2.0]], [[0, 1]], r"x\[1\] lies outside"),
        ([[0.0], [0.5]], [[0, -1]], "must index the 2 points"),
        ([[0.0], [0.5]], [["a", "b"]], "must be integers"),
        ([[0.0], [0.5]], [], "two different nodes"),
    ],
)
def test_bad_input(x, edges, message):
    with pytest.raises(ValueError, match=message):
        mean_average_precision(x, edges, BALL)
