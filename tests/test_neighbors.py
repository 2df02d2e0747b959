import pytest
import torch

import hypermath as hm

from .support import F64, close


def test_blocks_give_the_exact_neighbours(manifold, monkeypatch):
    monkeypatch.setattr(hm.neighbors, "_QUERY_BLOCK", 4)
    monkeypatch.setattr(hm.neighbors, "_POINT_BLOCK", 3)
    queries, points = (
        manifold.random_normal(2, 5, 3, dtype=F64),
        manifold.random_normal(20, 3, dtype=F64),
    )
    expected = manifold.dist(queries.requires_grad_()[..., None, :], points).topk(7, largest=False)
    distances, indices = hm.neighbors.knn(queries, points.numpy(), manifold, 7)
    assert indices.equal(expected.indices)
    close(distances, expected.values)
    close(*(torch.autograd.grad(d.sum(), queries)[0] for d in (distances, expected.values)))
    assert hm.neighbors.knn(points[:0], points, manifold, 2)[1].shape == (0, 2)


def test_bad_input():
    ball, points = hm.PoincareBall(), torch.zeros(3, 2)
    with pytest.raises(ValueError, match="at most the number of points, 3"):
        hm.neighbors.knn(points, points, ball, 4)
    with pytest.raises(ValueError, match=r"points\[0\] lies outside"):
        hm.neighbors.knn(points, points + 1, ball, 1)
