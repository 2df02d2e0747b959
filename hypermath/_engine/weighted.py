"""Weighted sums of rows, in the rows' dtype, with no copy of all the weights in it.

Each also says which sums have a negative weight, while the weights are in the cache.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._core import modes
from .._core.products import wide_product
from . import recompute

_BLOCK = 1 << 18
_DEVICE_BLOCKS = 64  # at once, where launches cost more than memory


def dense_sums(weights: Tensor, rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """``(..., Q, K)`` times ``(..., K, n)`` for ``dtype``, and ``(..., Q, 1)`` truths."""
    negative = (weights.detach().amin(-1, True) if weights.shape[-1] else weights.sum(-1, True)) < 0
    narrow = weights.is_cpu and weights.dtype != rows.dtype and weights.numel() > _BLOCK
    if not (narrow and modes.allows_custom_backward(weights, rows)):
        return wide_product(weights.to(rows.dtype), rows, dtype), negative
    if rows.dim() == 2:
        sums = _DenseInBlocks.apply(weights.flatten(0, -2)[None], rows[None])
        return sums.view(*weights.shape[:-1], -1), negative
    leading = torch.broadcast_shapes(weights.shape[:-2], rows.shape[:-2])
    flat = (x.expand(*leading, -1, -1).flatten(0, -3) for x in (weights, rows))
    return _DenseInBlocks.apply(*flat).unflatten(0, leading), negative


def _dense(weights: Tensor, rows: Tensor) -> Tensor:
    return weights.to(rows.dtype) @ rows


def _blocks(weights: Tensor) -> Iterator[tuple[slice, slice]]:
    """Whole matrices if they are small, and else some rows of one."""
    count, height, width = weights.shape
    matrices, lines = max(1, _BLOCK // (height * width)), max(64, _BLOCK // width)
    for first in range(0, count, matrices):
        for top in range(0, height, lines):
            yield slice(first, first + matrices), slice(top, top + lines)


class _DenseInBlocks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, rows: Tensor) -> Tensor:
        ctx.save_for_backward(weights, rows)
        sums = rows.new_empty(*weights.shape[:2], rows.shape[-1])
        for block in _blocks(weights):
            sums[block] = _dense(weights[block], rows[block[0]])
        return sums

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (weights, rows), needed = ctx.saved_tensors, ctx.needs_input_grad
        if modes.needs_plain_backward(grad):
            return tuple(recompute.gradients(_dense, (weights, rows), needed, grad))
        by_weights = weights.new_empty(weights.shape) if needed[0] else None
        by_rows = rows.new_zeros(rows.shape) if needed[1] else None
        for block in _blocks(weights):
            if by_weights is not None:
                by_weights[block] = grad[block] @ rows[block[0]].mT
            if by_rows is not None:
                by_rows[block[0]].baddbmm_(weights[block].to(rows.dtype).mT, grad[block])
        return by_weights, by_rows


def sparse_sums(places: Tensor, weights: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The same for E weights, at the ``(2, E)`` places of a ``(count, K)`` matrix. Repeats add."""
    weights = weights.to(rows.dtype)
    marks = (weights < 0).to(rows.dtype)
    negative = marks.new_zeros(count).index_add(0, places[0], marks).unsqueeze(-1) > 0
    large = len(weights) * rows.shape[-1] > _BLOCK
    route = _Sparse.apply if large and modes.allows_custom_backward(weights, rows) else _gathered
    return route(places, count, weights, rows), negative


def _gathered(places: Tensor, count: int, weights: Tensor, rows: Tensor) -> Tensor:
    terms = rows.index_select(0, places[1]) * weights.unsqueeze(-1)
    return terms.new_zeros(count, rows.shape[-1]).index_add(0, places[0], terms)


def _sparse(places: Tensor, count: int, weights: Tensor, rows: Tensor) -> Tensor:
    if rows.is_cpu:
        shape = count, len(rows)
        matrix = torch.sparse_coo_tensor(places, weights, shape, check_invariants=False)
        return torch.sparse.mm(matrix, rows.contiguous())
    # CUDA's sparse product sorts the places at each call, and checks none of them.
    sums, size = rows.new_zeros(count, rows.shape[-1]), _part_size(rows)
    for (to, source), part in zip(places.split(size, 1), weights.split(size), strict=True):
        sums.index_add_(0, to, rows.index_select(0, source).mul_(part.unsqueeze(-1)))
    return sums


def _part_size(rows: Tensor) -> int:
    """How many weights may have a row each at one time."""
    return max(1, _BLOCK * (1 if rows.is_cpu else _DEVICE_BLOCKS) // rows.shape[-1])


class _Sparse(torch.autograd.Function):
    """:func:`_gathered` without a row for each weight. Torch's own gradient would be dense."""

    @staticmethod
    def forward(ctx: Any, places: Tensor, count: int, weights: Tensor, rows: Tensor) -> Tensor:
        ctx.count = count
        ctx.save_for_backward(places, weights, rows)
        return _sparse(places, count, weights, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (places, weights, rows), needed = ctx.saved_tensors, ctx.needs_input_grad[2:]
        if modes.needs_plain_backward(grad):
            plain = partial(_gathered, places, ctx.count)
            return None, None, *recompute.gradients(plain, (weights, rows), needed, grad)
        by_weights = by_rows = None
        if needed[0]:
            parts = places.split(_part_size(rows), 1)
            by_weights = torch.cat([(grad[to] * rows[source]).sum(-1) for to, source in parts])
        if needed[1]:
            by_rows = _sparse(places.flip(0), len(rows), weights, grad)
        return None, None, by_weights, by_rows
