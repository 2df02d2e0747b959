"""Dot products of the rows of large tensors, with no full-size temporary."""

import torch
from torch import Tensor

_BLOCK_ELEMENTS = 1 << 19  # temporaries of this size stay in the cache


def blocking(x: Tensor) -> tuple[int, int]:
    """The longest leading axis, and the length of a block along it."""
    axis = max(range(x.dim() - 1), key=x.size)
    return axis, max(1, _BLOCK_ELEMENTS * x.shape[axis] // x.numel())


class RowProducts:
    """Computes each product once. Tensors are known by their identity, so they must stay alive."""

    def __init__(self) -> None:
        self.buffer: Tensor | None = None  # shared, as touching fresh memory is dear
        self._known: dict[frozenset[int], Tensor] = {}
        self._names: dict[int, int] = {}

    def alias(self, new: Tensor, old: Tensor) -> None:
        """Note that two tensors hold the same values."""
        self._names[id(new)] = self._names.get(id(old), id(old))

    def of(self, u: Tensor, v: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """The product in ``dtype``, or in any that is at least as wide as the tensors'."""
        key = frozenset(self._names.get(id(x), id(x)) for x in (u, v))
        known = self._known.get(key)
        if known is None or known.dtype.itemsize < (dtype or u.dtype).itemsize:
            known = self._known[key] = self.compute(u, v, dtype or u.dtype)
        return known if dtype is None else known.to(dtype)

    def compute(self, u: Tensor, v: Tensor, dtype: torch.dtype) -> Tensor:
        axis, step = blocking(u)
        result = u.new_empty((*u.shape[:-1], 1), dtype=dtype)
        blocks = [x.split(step, axis) for x in (u, v, result)]
        scratch = self._scratch(blocks[0][0], dtype)
        for left, right, out in zip(*blocks, strict=True):
            part = scratch if left.shape == scratch.shape else self._scratch(left, dtype)
            if dtype == u.dtype:
                torch.mul(left, right, out=part)
            else:
                part.copy_(left).mul_(part if u is v else right)
            torch.sum(part, -1, keepdim=True, out=out)
        return result

    def _scratch(self, like: Tensor, dtype: torch.dtype) -> Tensor:
        size = like.numel() * dtype.itemsize
        if self.buffer is None or len(self.buffer) < size:
            self.buffer = like.new_empty(size, dtype=torch.uint8)
        return self.buffer[:size].view(dtype).view(like.shape)
