"""The graph convolution."""

from functools import partial

import torch
from torch import Tensor, nn

from .._core.checks import check_count, check_floating
from .._core.dtypes import cast, result_dtype, working_dtype
from .._core.loading import Loadable
from .._core.modes import is_traced
from .._core.validation import is_validating
from .._engine.weighted import sparse_sums
from ..manifolds import Manifold
from ..manifolds._aggregation import centroids, edge_spreads
from ..manifolds._arguments import require_weights
from ..manifolds._checks import check_manifold
from ..manifolds._watching import watchable
from ._features import check_features

_LAYER = "GraphConv"


@watchable(gives=-1)
def graph_conv(
    x: Tensor,
    edge_index: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    edge_weight: Tensor | None = None,
    *,
    manifold: Manifold,
) -> Tensor:
    """:class:`~hypermath.nn.GraphConv`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> ball = hm.PoincareBall()
    >>> x, edges = ball.random_normal(3, 4), torch.tensor([[0, 1], [1, 2]])
    >>> hm.nn.functional.graph_conv(x, edges, torch.randn(2, 4), manifold=ball).shape
    torch.Size([3, 2])
    """
    check_manifold(_LAYER, "manifold", manifold)
    check_features(_LAYER, x, manifold, -1, weight.shape[-1], axes=(2,))
    count, dtype = x.shape[0], result_dtype(x)
    _check_edges(edge_index, edge_weight, count)
    features = nn.functional.linear(manifold.to_euclidean(x), weight, bias)
    points = manifold.from_euclidean(cast(features, working_dtype(dtype)))

    sources, targets = edge_index.long()
    weights = points.new_ones(sources.shape) if edge_weight is None else edge_weight
    # A node that has a loop keeps it. The added one then weighs nothing, which keeps shapes fixed.
    loops = sources.new_zeros(count).index_add(0, targets, (sources == targets).long())
    nodes = torch.arange(count, device=x.device)
    places = torch.stack([torch.cat([targets, nodes]), torch.cat([sources, nodes])])
    weights = torch.cat([weights, (loops == 0).to(weights.dtype)])
    sums = partial(sparse_sums, places, weights, count=count)
    return cast(centroids(manifold, points, sums, partial(edge_spreads, places, weights)), dtype)


def _check_edges(edge_index: Tensor, edge_weight: Tensor | None, count: int) -> None:
    if not isinstance(edge_index, Tensor) or edge_index.dtype not in (torch.int32, torch.int64):
        came = getattr(edge_index, "dtype", type(edge_index).__name__)
        raise TypeError(f"{_LAYER}: edge_index must be a tensor of int64 or int32, got {came}")
    if edge_index.dim() != 2 or edge_index.shape[0] != 2:
        raise ValueError(
            f"{_LAYER}: edge_index must have the shape (2, edges), with the sources above the "
            f"targets; got {tuple(edge_index.shape)}"
        )
    if edge_weight is not None:
        check_floating(_LAYER, "edge_weight", edge_weight)
        if edge_weight.shape != edge_index.shape[1:]:
            raise ValueError(
                f"{_LAYER}: edge_weight must have the shape ({edge_index.shape[1]},), a number for "
                f"each edge; got {tuple(edge_weight.shape)}"
            )
        require_weights(_LAYER, "edge_weight", edge_weight)
    # On another device that would wait, so there it is left to the device's own bounds check.
    readable = (edge_index.is_cpu or is_validating()) and not (is_traced() or edge_index.is_meta)
    if readable and (strays := ((edge_index < 0) | (edge_index >= count)).nonzero()).numel():
        row, edge = strays[0].tolist()
        raise ValueError(
            f"{_LAYER}: edge_index[{row}, {edge}] is {int(edge_index[row, edge])}, which is out of "
            f"range for the {count} nodes of x; number them from 0"
        )


class GraphConv(Loadable):
    r"""A linear map at the origin, then the centroid of each node and those that point to it.

    .. math:: y_i = \operatorname{centroid}_{j} \left(w_{ji};\
        \operatorname{from\_euclidean}(W \operatorname{to\_euclidean}(x_j) + b)\right)

    It works on any hyperbolic model, and is called as ``layer(x, edge_index, edge_weight=None)``.
    x is ``(nodes, n_in)``, with a time if that is stored. ``edge_index`` is ``(2, edges)``, as in
    PyTorch Geometric: messages go from its first row to its second, so an undirected edge stands
    twice. Each node without a loop gets one of weight 1, and repeated edges add their weights.

    >>> ball = hm.PoincareBall()
    >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    >>> hm.nn.GraphConv(4, 2, manifold=ball)(ball.random_normal(5, 4), edge_index).shape
    torch.Size([5, 2])
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Manifold,
    ) -> None:
        super().__init__()
        check_manifold(_LAYER, "manifold", manifold)
        self.manifold = manifold
        self.n_in = check_count(_LAYER, "n_in", n_in)
        self.n_out = check_count(_LAYER, "n_out", n_out)
        self.weight = nn.Parameter(torch.empty(n_out, n_in, device=device, dtype=dtype))
        self.bias = nn.Parameter(self.weight.new_empty(n_out)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        return graph_conv(
            x, edge_index, self.weight, self.bias, edge_weight, manifold=self.manifold
        )

    def extra_repr(self) -> str:
        return f"{self.n_in}, {self.n_out}, bias={self.bias is not None}"
