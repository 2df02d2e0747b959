"""A table of free points."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._core.checks import check_count, check_positive
from .._core.loading import Loadable, is_loaded
from ..manifolds import RiemannianManifold
from ..manifolds.internal import (
    after_rounding,
    as_table,
    check_manifold,
    dimension_of,
    from_unit_manifold,
    to_unit_manifold,
    unit_manifold,
)
from ..optim import ManifoldParameter
from ._arguments import refuse


# DistributedDataParallel expects sparse gradients only of an nn.Embedding.
class Embedding(nn.Embedding, Loadable):
    """A table of ``num_embeddings`` points of dimension ``embedding_dim``, looked up by index.

    ``weight`` is a :class:`~hypermath.ManifoldParameter`, so it needs an optimizer from
    :mod:`hypermath.optim`. ``manifold`` may be any :class:`~hypermath.RiemannianManifold`. Points
    of hyperbolic space are held at c = 1 and scaled by the lookup, which keeps them valid as c
    changes.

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
        refuse("Embedding", "max_norm", max_norm, None, reason)
        refuse("Embedding", "norm_type", norm_type, 2.0, reason)
        self.num_embeddings = check_count("Embedding", "num_embeddings", num_embeddings)
        self.embedding_dim = check_count("Embedding", "embedding_dim", embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(
                f"Embedding: padding_idx must index the {num_embeddings} rows, got {padding_idx}"
            )
        self.std = check_positive("Embedding", "std", std, zero=True)
        self.manifold, self.padding_idx = manifold, padding_idx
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
        size = len(points), dimension_of(manifold, points)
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

    # Torch and other tools replace the weight by a plain Parameter, which would take Euclidean
    # steps, and their casts can round a point off the manifold.

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and isinstance(value, nn.Parameter):
            self._adopt(value)
            if is_loaded(value):  # from_pretrained may have cast it
                self._mend(value, value.detach())
        super().__setattr__(name, value)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before = self.weight.data
        super()._apply(fn, recurse)
        self._restore_weight(before)
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        super()._load_from_state_dict(state_dict, prefix, *args)
        self._restore_weight(state_dict.get(prefix + "weight", self.weight))

    def _restore_weight(self, source: Tensor) -> None:
        weight = self.weight
        if isinstance(weight, nn.Parameter):
            self._adopt(weight)
        if weight.dtype != source.dtype and weight.shape == source.shape:
            self._mend(weight, source)

    def _adopt(self, weight: Any) -> None:
        """In place, so that a tied layer or an optimizer that holds it still does."""
        if getattr(weight, "manifold", None) is None:
            weight.manifold = unit_manifold(self.manifold)
        if type(weight) is nn.Parameter:
            weight.__class__ = ManifoldParameter

    def _mend(self, weight: Tensor, source: Tensor) -> None:
        if not (weight.is_meta or source.is_meta):
            with torch.no_grad():
                unit = unit_manifold(self.manifold)
                weight.copy_(after_rounding(unit, weight.detach(), source.to(weight.device)))
