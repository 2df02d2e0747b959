import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import hypermath as hm
from hypermath._engine import weighted

from ..support import F64, close

EDGES = {
    "none": [[], []],
    "directed, with an isolated node": [[0, 1, 3], [1, 2, 2]],
    "repeated": [[0, 0, 0, 2], [1, 1, 1, 1]],
    "a loop": [[0, 1, 1], [1, 1, 2]],
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("weighed", [False, True])
@pytest.mark.parametrize("edges", EDGES)
def test_each_node_gets_the_centroid_of_its_sources(manifold, edges, weighed, large, monkeypatch):
    if large:
        monkeypatch.setattr(weighted, "_BLOCK", 1)
    layer, edges = hm.nn.GraphConv(3, 2, dtype=F64, manifold=manifold), EDGES[edges]
    torch.nn.init.normal_(layer.bias)
    x = manifold.random_normal(5, 3, std=0.5, dtype=F64).requires_grad_()
    given = torch.rand(len(edges[0]), dtype=F64, requires_grad=True) if weighed else None
    matrix = torch.zeros(5, 5, dtype=F64)
    for edge, (source, target) in enumerate(zip(*edges, strict=True)):
        matrix[target, source] += given[edge] if weighed else 1
    matrix = matrix + torch.diag(matrix.diagonal() == 0)
    mapped = manifold.from_euclidean(manifold.to_euclidean(x) @ layer.weight.T + layer.bias)
    expected = torch.stack([manifold.centroid(mapped, row) for row in matrix])
    found = layer(x, torch.tensor(edges, dtype=torch.int32), given)
    close(found, expected)
    leaves = [x, *layer.parameters(), *[given] * weighed]
    direction = torch.randn_like(found)
    gradients = [
        torch.autograd.grad(y, leaves, direction, materialize_grads=True) for y in (found, expected)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-9, atol=1e-9)


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.overloadpacket.__name__)
        return func(*args, **kwargs or {})


def test_off_the_cpu_large_sums_check_their_places_and_sort_nothing(monkeypatch):
    monkeypatch.setattr(weighted, "_BLOCK", 1)
    places, leaves = torch.randint(9, (2, 70)), [torch.rand(70), torch.randn(9, 4)]
    leaves = [x.double().requires_grad_() for x in leaves]

    def both_passes():
        sums, _ = weighted.sparse_sums(places, *leaves, 9)
        return sums, torch.autograd.grad(sums.sin().sum(), leaves)

    with Calls() as on_cpu:
        expected = both_passes()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    with Calls() as elsewhere:
        torch.testing.assert_close(both_passes(), expected)
    assert ["sparse" in str(calls.names) for calls in (on_cpu, elsewhere)] == [True, False]
    for stray in (9, -1):
        places[1, -1] = stray
        with pytest.raises(IndexError):
            both_passes()


@pytest.mark.parametrize(
    ("edges", "weights", "error", "message"),
    [
        ([[0, 1], [1, 5]], None, ValueError, r"edge_index\[1, 1\] is 5, .* the 5 nodes"),
        ([[0, -1], [1, 2]], None, ValueError, r"edge_index\[0, 1\] is -1"),
        ([[0, 1], [1, 2], [2, 3]], None, ValueError, r"shape \(2, edges\)"),
        ([[0.0], [1.0]], None, TypeError, "int64 or int32"),
        ([[0], [1]], torch.ones(2), ValueError, "a number for each edge"),
    ],
)
def test_bad_edges_are_named(edges, weights, error, message):
    ball = hm.PoincareBall()
    with pytest.raises(error, match=message):
        hm.nn.GraphConv(3, 2, manifold=ball)(ball.random_normal(5, 3), torch.tensor(edges), weights)


def test_a_negative_weight_spoils_its_target_alone(manifold):
    layer = hm.nn.GraphConv(3, 2, manifold=manifold)
    inputs = manifold.random_normal(3, 3), torch.tensor([[0], [1]]), torch.tensor([-0.1])
    assert layer(*inputs).isnan().any(1).tolist() == [False, True, False]
    with hm.validate(), pytest.raises(ValueError, match=r"edge_weight.*negative"):
        layer(*inputs)


def test_a_large_graph_keeps_no_row_for_each_edge():
    ball, sizes = hm.PoincareBall(), []
    layer, edges = hm.nn.GraphConv(16, 16, manifold=ball), torch.randint(100, (2, 20_000))
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), lambda t: t):
        layer(ball.random_normal(100, 16), edges)
    assert 0 < max(sizes) < 2 * edges.numel()
