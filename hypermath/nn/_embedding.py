"""A table of free points."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._core.checks import check_count, check_positive
from .._core.loading import Loadable
from ..manifolds import RiemannianManifold
from ..manifolds._casts import require_within_reach
from ..manifolds._checks import as_table, check_manifold
from ..manifolds._unit_curvature import from_unit_manifold, to_unit_manifold, unit_manifold
from ..optim import ManifoldParameter
from ..optim._parameter import guard_points, make_points
from ._base import refuse_argument


# DistributedDataParallel expects sparse gradients only of an nn.Embedding.
class Embedding(nn.Embedding, Loadable):
    """A table of ``num_embeddings`` points of dimension ``embedding_dim``, looked up by index.

    ``weight`` is a :class:`~hypermath.ManifoldParameter`, so it needs an optimizer from
    :mod:`hypermath.optim`. ``manifold`` may be any :class:`~hypermath.RiemannianManifold`. Points
    of hyperbolic space are held at c = 1 and scaled by the lookup, which keeps them valid as c
    changes. A cast or a load that cannot keep the points raises a ``ValueError``.

    Args:
        padding_idx: a row that starts at the origin and gets no gradient.
        sparse: whether gradients are sparse, so that a step costs only the rows that were used.
        std: the deviation a coordinate of the initial points, at c = 1.

    >>> table = hm.nn.Embedding(100, 5, manifold=hm.Lorentz())
    >>> table(torch.tensor([3, 7])).shape
    torch.Size([2, 6])
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        manifold: RiemannianManifold,
        sparse: bool = False,
        std: float = 1e-3,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        nn.Module.__init__(self)  # the twin would draw a table of the wrong width
        check_manifold("Embedding", "manifold", manifold, RiemannianManifold)
        reason = "rescaling rows would take them off the manifold; use weight_decay"
        refuse_argument("Embedding", "max_norm", max_norm, None, reason)
        refuse_argument("Embedding", "norm_type", norm_type, 2.0, reason)
        self.num_embeddings = check_count("Embedding", "num_embeddings", num_embeddings)
        self.embedding_dim = check_count("Embedding", "embedding_dim", embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(
                f"Embedding: padding_idx must index the {num_embeddings} rows, got {padding_idx}"
            )
        self.std = check_positive("Embedding", "std", std, zero=True)
        self.manifold = manifold
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm, self.norm_type = None, 2.0
        self.sparse, self.scale_grad_by_freq = sparse, scale_grad_by_freq
        unit = unit_manifold(manifold)
        origins = unit.origin(num_embeddings, embedding_dim, device=device, dtype=dtype)
        self.weight = nn.Parameter(origins)
        self.reset_parameters()

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        *,
        manifold: RiemannianManifold,
        **options: Any,
    ) -> Self:
        """A table that gives these points of ``manifold``. ``options`` are the constructor's."""
        points = as_table(
            "Embedding.from_pretrained", "embeddings", embeddings, manifold, RiemannianManifold
        )
        require_within_reach("Embedding.from_pretrained", manifold, points)
        size = len(points), manifold._dimension(points.shape[-1])
        table = cls(*size, manifold=manifold, device=points.device, dtype=points.dtype, **options)
        with torch.no_grad():
            table.weight.copy_(to_unit_manifold(manifold, points))
        table.weight.requires_grad_(not freeze)
        return table

    def reset_parameters(self) -> None:
        unit, weight = unit_manifold(self.manifold), self.weight
        like: dict[str, Any] = {"dtype": weight.dtype, "device": weight.device}
        with torch.no_grad():
            size = self.num_embeddings, self.embedding_dim
            weight.copy_(unit.random_normal(*size, std=self.std, **like))
            if self.padding_idx is not None:
                weight[self.padding_idx] = unit.origin(self.embedding_dim, **like)

    def forward(self, input: Tensor) -> Tensor:
        return from_unit_manifold(self.manifold, super().forward(input))

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, sparse={self.sparse}"

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            self._make_points(value)
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        guard_points(self)  # a pickle of format 1 has no guard

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before = self.weight.data
        dtype = fn(torch.empty(0, dtype=before.dtype, device=before.device)).dtype
        if dtype != before.dtype and isinstance(self.weight, ManifoldParameter):
            self.weight.data = before.to(dtype)  # first, so that a refusal leaves c as it is too
        # Where torch swaps tensors, it cannot wrap a subclass that fn has returned as it is.
        super()._apply(lambda x: fn(x.detach() if x is self.weight else x), recurse)
        self._make_points(self.weight)
        if before.is_meta:  # raw memory could pass for far points, and stop a later cast
            self.weight.data.zero_()
        return self

    def _load_from_state_dict(self, *args: Any) -> None:
        super()._load_from_state_dict(*args)
        self._make_points(self.weight)

    def _make_points(self, weight: object) -> None:
        """Whatever parameter becomes the weight is points, also if torch has swapped its class."""
        if isinstance(weight, nn.Parameter):
            make_points(weight, unit_manifold(self.manifold))
