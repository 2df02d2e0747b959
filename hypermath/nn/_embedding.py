"""A table of free points."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._checks import cast, check_count, check_positive, result_dtype
from .._data import as_table
from .._scalars import wide_dtype
from ..manifolds import Lorentz, Manifold, PoincareBall
from ..manifolds._convert import check_manifold
from ..optim import ManifoldParameter
from ._features import refuse


class Embedding(nn.Embedding):  # DistributedDataParallel expects sparse gradients only of these
    """A table of ``num_embeddings`` points of dimension ``embedding_dim``, looked up by index.

    ``weight`` is a :class:`~hypermath.ManifoldParameter`, so it needs an optimizer from
    :mod:`hypermath.optim`. It holds the points at c = 1 and the lookup scales them, which keeps
    them valid as c changes.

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
        manifold: Manifold,
        sparse: bool = False,
        std: float = 1e-3,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        nn.Module.__init__(self)  # the twin would draw a table of the wrong width
        check_manifold("Embedding", "manifold", manifold)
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
        self.manifold, self.padding_idx, self.max_norm, self.norm_type = (
            manifold,
            padding_idx,
            None,
            2.0,
        )
        self.sparse, self.scale_grad_by_freq = sparse, scale_grad_by_freq
        unit = self._unit_manifold()
        origins = unit.origin(num_embeddings, embedding_dim, device=device, dtype=dtype)
        self.weight: nn.Parameter = ManifoldParameter(origins, unit)
        self.reset_parameters()

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls, embeddings: Tensor, freeze: bool = True, *, manifold: Manifold, **options: Any
    ) -> Self:
        """A table that gives these points of ``manifold``. ``options`` are the constructor's."""
        points = as_table("Embedding.from_pretrained", "embeddings", embeddings, manifold)
        size = len(points), points.shape[1] - manifold.store_time
        table = cls(*size, manifold=manifold, device=points.device, dtype=points.dtype, **options)
        with torch.no_grad():
            unit = table._unit_manifold()
            table.weight.copy_(unit._from_unit_space(manifold._unit_space(points), points.dtype))
        table.weight.requires_grad_(not freeze)
        return table

    def _unit_manifold(self) -> Manifold:
        if isinstance(self.manifold, Lorentz):
            return Lorentz(store_time=self.manifold.store_time)
        return PoincareBall()

    def reset_parameters(self) -> None:
        features = self.weight.new_empty(self.num_embeddings, self.embedding_dim)
        features = features.normal_() * self.std
        if self.padding_idx is not None:
            features[self.padding_idx] = 0
        with torch.no_grad():
            self.weight.copy_(self._unit_manifold().from_euclidean(features))

    def forward(self, input: Tensor) -> Tensor:
        rows = super().forward(input)
        scaled = rows.to(wide_dtype(rows.device)) / self.manifold.c.sqrt()  # one rounding only
        return cast(scaled, result_dtype(rows))

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, sparse={self.sparse}"

    # Torch replaces the weight by a plain Parameter in to("meta"), to_empty and
    # load_state_dict(assign=True). It would then take Euclidean steps.

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before = self.weight.dtype
        super()._apply(fn, recurse)
        self._restore_weight(before)
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        super()._load_from_state_dict(state_dict, prefix, *args)
        self._restore_weight(state_dict.get(prefix + "weight", self.weight).dtype)

    def _restore_weight(self, source_dtype: torch.dtype) -> None:
        weight, unit = self.weight, self._unit_manifold()
        if weight.dtype != source_dtype:  # a cast can round a point off the manifold
            with torch.no_grad():
                weight.copy_(unit.projx(weight))
        if type(weight) is nn.Parameter:
            self.weight = ManifoldParameter._wrap(weight.data, unit, weight.requires_grad)
