"""Dot products of the rows of large tensors, with no full-size temporary."""

import torch
from torch import Tensor

_LEAST_BLOCK, _GREATEST_BLOCK = 1 << 17, 1 << 19  # a temporary of the latter stays in the cache


def blocking(x: Tensor) -> tuple[int, int]:
    """The longest leading axis, and the length of a block along it.

    A block is a small share of x, since touching its fresh memory costs as much as several passes.
    """
    axis = max(range(x.dim() - 1), key=x.size)
    elements = min(max(x.numel() // 8, _LEAST_BLOCK), _GREATEST_BLOCK)
    return axis, max(1, elements * x.shape[axis] // x.numel())


def row_product(u: Tensor, v: Tensor, dtype: torch.dtype) -> Tensor:
    """All blocks share one buffer: the allocator may hand each freed one back to the system."""
    axis, step = blocking(u)
    result = u.new_empty((*u.shape[:-1], 1), dtype=dtype)
    blocks = [x.split(step, axis) for x in (u, v, result)]
    buffer = u.new_empty(blocks[0][0].shape, dtype=dtype)
    for left, right, out in zip(*blocks, strict=True):
        products = buffer.narrow(axis, 0, left.shape[axis])
        if dtype == u.dtype:
            torch.mul(left, right, out=products)
        else:
            products.copy_(left).mul_(products if u is v else right)
        torch.sum(products, -1, keepdim=True, out=out)
    return result


class RowProducts:
    """Computes each product once. Tensors are known by their identity, so they must stay alive."""

    def __init__(self) -> None:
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
            known = self._known[key] = row_product(u, v, dtype or u.dtype)
        return known if dtype is None else known.to(dtype)
