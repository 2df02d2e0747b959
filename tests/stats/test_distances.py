"""Statistics of distance matrices."""

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array, csgraph

import hypermath as hm
from hypermath.stats import _distances, delta_hyperbolicity, distortion

from ..support import F64


def test_a_four_cycle_and_a_tree():
    cycle = torch.tensor([[0, 1, 2, 1], [1, 0, 1, 2], [2, 1, 0, 1], [1, 2, 1, 0]])
    assert delta_hyperbolicity(cycle) == delta_hyperbolicity(3 * cycle, relative=True) == 1
    children = np.arange(1, 40)
    tree = csgraph.shortest_path(
        coo_array((children % 5 + 1.0, (children, children // 3)), (40, 40)), directed=False
    )
    assert delta_hyperbolicity(tree, base=7) == 0


@pytest.mark.parametrize("count", [1, 2, 3, 4, 9, 70])
@pytest.mark.parametrize("kind", ["plane", "flat", "ties", "no metric"])
def test_skipping_pairs_keeps_the_definition(kind, count, monkeypatch):
    monkeypatch.setattr(_distances, "_BLOCK", 200)
    for _ in range(5):
        x = torch.randn(count, 2 if kind == "plane" else 9, dtype=F64)
        noise = torch.rand(count, count, dtype=F64).triu(1)
        d = {
            "plane": hm.Lorentz(store_time=False).cdist(9 * x),
            "flat": hm.Euclidean().cdist(x),
            "ties": torch.cdist(x.round(), x.round(), 1),
            "no metric": noise + noise.T,
        }[kind]
        g = (d[0] + d[0, :, None] - d) / 2
        exact = (torch.minimum(g[:, :, None], g).amax(1) - g).max().item()
        assert delta_hyperbolicity(d) == pytest.approx(exact, rel=1e-12)


def test_any_base_gives_the_definition_and_samples_a_lower_bound():
    x = torch.randn(30, 3, dtype=F64)
    d = (x[:, None] - x).norm(dim=-1)
    g = (d[4] + d[4, :, None] - d) / 2
    exact = (torch.minimum(g[:, :, None], g).amax(1) - g).max().item()
    assert delta_hyperbolicity(d, base=4) == pytest.approx(exact, rel=1e-12)
    sampled = delta_hyperbolicity(d, base=4, sample_size=10, random_state=0)
    assert 0 < sampled < exact


def test_no_sample_is_drawn_unasked(monkeypatch):
    monkeypatch.setattr(_distances, "_largest_defect", len)
    assert delta_hyperbolicity(torch.zeros(1).expand(5001, 5001)) == 5001


@pytest.mark.parametrize("dtype", [torch.float32, F64])
def test_a_distance_that_rounding_took_under_zero_is_zero(dtype):
    d = torch.cdist(*[torch.randn(5, 3, dtype=dtype).repeat(2, 1)] * 2)
    rounded = d.where(d > 0, -torch.finfo(dtype).eps)
    assert delta_hyperbolicity(rounded) == delta_hyperbolicity(d)
    assert distortion(rounded, 2 * d) == 1


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((2, 3)), "square"),
        (np.eye(2), "zero diagonal"),
        ([[0, np.inf], [np.inf, 0]], "finite"),
        ([[0, 1], [2, 0]], "symmetric"),
    ],
)
def test_bad_matrices(matrix, message):
    with pytest.raises(ValueError, match=message):
        delta_hyperbolicity(matrix)


def test_distortion_leaves_out_the_diagonal_and_coincident_pairs():
    before = np.array([[0, 0, 2], [0, 0, 2], [2, 2, 0]])
    assert distortion(before, 0.75 * before + np.eye(3)) == 0.25
    assert distortion(before, before + 1).isinf()
    with pytest.raises(ValueError, match="one shape"):
        distortion(before, before[0])
