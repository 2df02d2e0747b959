"""The doors between Euclidean features and a manifold."""

import torch
from torch import Tensor, nn

from .._core.checks import check_floating, check_positive
from .._core.dtypes import result_dtype
from .._engine.formula import Formula
from ..manifolds import Manifold
from ..manifolds._checks import check_manifold
from ._features import along_axis, check_features


@Formula
def _shortened(dtype: torch.dtype, max_norm: float, v: Tensor) -> Tensor:
    ratio = (v * v).sum(-1, True) / max_norm**2
    if v.dtype == torch.float64 != dtype:  # which holds every square
        return v / ratio.clamp_min(1).sqrt()
    overflows = ratio.isinf()
    v = v * torch.ones_like(ratio).masked_fill(overflows, torch.finfo(v.dtype).tiny ** 0.6)
    return v / ((v * v).sum(-1, True) / max_norm**2).masked_fill(ratio < 1, 1).sqrt()


class ExpMap(nn.Module):
    """Map Euclidean features to the point at distance ‖v‖ from the origin, in their direction.

    Args:
        max_norm: if given, longer features are shortened to this length first.
        dim: the axis of the n features; 1 for a feature map.

    >>> ball = hm.PoincareBall()
    >>> ball.dist0(hm.nn.ExpMap(manifold=ball, max_norm=2.5)(torch.tensor([30.0, 40.0])))
    tensor(2.5000)
    """

    def __init__(self, manifold: Manifold, max_norm: float | None = None, dim: int = -1) -> None:
        super().__init__()
        check_manifold("ExpMap", "manifold", manifold, many_c=True)
        self.manifold, self.dim = manifold, dim
        self.max_norm = None if max_norm is None else check_positive("ExpMap", "max_norm", max_norm)

    def forward(self, x: Tensor) -> Tensor:
        check_floating("ExpMap", "x", x)
        return along_axis(self.dim, self._map, x)

    def _map(self, v: Tensor) -> Tensor:
        if self.max_norm is not None:
            v = _shortened((float(self.max_norm),), result_dtype(v), (v,))
        return self.manifold.from_euclidean(v)

    def extra_repr(self) -> str:
        return f"max_norm={self.max_norm}, dim={self.dim}"


class LogMap(nn.Module):
    """Map points back to n Euclidean features along ``dim``: the inverse of :class:`ExpMap`.

    >>> hm.nn.LogMap(manifold=hm.PoincareBall())(torch.tensor([0.5, 0.0]))
    tensor([1.0986, 0.0000])
    """

    def __init__(self, manifold: Manifold, dim: int = -1) -> None:
        super().__init__()
        check_manifold("LogMap", "manifold", manifold, many_c=True)
        self.manifold, self.dim = manifold, dim

    def forward(self, x: Tensor) -> Tensor:
        check_features("LogMap", x, self.manifold, self.dim)
        return along_axis(self.dim, self.manifold.to_euclidean, x)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"
