"""Torch's functions that sum, cut, join or fill the last axis, and those that change no value."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from ..._core.checks import broadcast
from ..program.nodes import Node, make, sqrt, where
from ..program.rows import Row, columns, filled, single, summed, width_of
from .elementwise import apply
from .traced import CALLS, NotRowWiseError, Traced, current_trace

Dims = int | Sequence[int] | None


def _last_axis(x: Tensor, dim: Dims) -> Row:
    """The coordinates of x, which ``dim`` must name."""
    row = current_trace().of(x).row
    axes = range(x.dim()) if dim is None else [dim] if isinstance(dim, int) else dim
    if row is None or list(axes) not in ([-1], [x.dim() - 1]):
        raise NotRowWiseError("works across rows; only the coordinates, on the last axis, can be")
    return row


def _view(x: Tensor, shape: Sequence[int], row: Row | None, number: Node | None = None) -> Traced:
    trace = current_trace()
    view = trace.new(shape, x.dtype, row, number)
    view.is_aliased = trace.of(x).is_aliased = True
    return view


# Sums.


def _sum(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Traced:
    x = x if dtype in (None, x.dtype) else _relabelled(x, dtype)
    total, trace = summed(_last_axis(x, dim)), current_trace()
    dtype = dtype or (x.dtype if x.is_floating_point() else torch.int64)
    if keepdim:
        return trace.new([*x.shape[:-1], 1], dtype, single(total))
    return trace.new(x.shape[:-1], dtype, None, total)


def _mean(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return apply(lambda total: total / x.shape[-1], _sum(x, dim, keepdim, dtype=dtype))


def _vector_norm(
    x: Tensor, ord: Any = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    if ord == 1:
        return _sum(x.abs(), dim, keepdim, dtype=dtype)
    if ord not in (2, None, "fro"):
        raise TypeError("the order must be 1 or 2")
    square = _sum(x * x, dim, keepdim, dtype=dtype)
    return apply(lambda q: where(q <= 0, 0, sqrt(where(q <= 0, 1, q))), square)


def _norm(x: Tensor, p: Any = 2, *args: Any, **options: Any) -> Tensor:
    return _vector_norm(x, p, *args, **options)


def _normalize(x: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12) -> Tensor:
    return x / _vector_norm(x, p, dim, True).clamp_min(eps)


def _cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    a, b = (_normalize(x, 2, dim, eps) for x in _broadcast_tensors(x1, x2))
    return _sum(a * b, dim)


# Cutting and joining.


def _narrow(x: Tensor, dim: int, start: int, length: int) -> Traced:
    row, start = _last_axis(x, dim), start + x.shape[-1] * (start < 0)
    if not 0 <= start <= start + length <= x.shape[-1]:
        raise IndexError(f"{length} coordinates from {start} on do not fit in {x.shape[-1]}")
    return _view(x, [*x.shape[:-1], length], columns(row, start, start + length))


def _select(x: Tensor, dim: int, index: int) -> Traced:
    return _squeeze(_narrow(x, dim, index, 1), -1)


def _split(x: Tensor, split_sizes: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    sizes, width = split_sizes, width_of(_last_axis(x, dim))
    if isinstance(sizes, int):
        sizes = [min(sizes, width - start) for start in range(0, width, sizes)]
    if sum(sizes) != width:
        raise RuntimeError(f"the sizes {list(sizes)} do not add up to {width}")
    return tuple(_narrow(x, dim, *span) for span in zip(accumulate(sizes, initial=0), sizes))


def _index(x: Tensor, key: Any) -> Tensor:
    *before, last = key if isinstance(key, tuple) else (key,)
    whole = all(k is ... or (isinstance(k, slice) and k == slice(None)) for k in before)
    reaches_last = any(k is ... for k in before) or len(before) == x.dim() - (last is not None)
    if whole and reaches_last:
        if last is None:
            return _unsqueeze(x, -1)
        if type(last) is int:
            return _select(x, -1, last)
        if isinstance(last, slice) and last.step in (None, 1):
            kept = range(x.shape[-1])[last]
            return _narrow(x, -1, kept.start, len(kept))
    raise NotRowWiseError("can be fused only as x[..., i], x[..., i:j] or x[..., None]")


def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Traced:
    row = sum((_last_axis(x, dim) for x in tensors), ())
    if len({x.shape[:-1] for x in tensors}) > 1 and not current_trace().in_formula:
        raise RuntimeError(f"cat: the shapes {[tuple(x.shape) for x in tensors]} do not match")
    shape = [*tensors[0].shape[:-1], sum(x.shape[-1] for x in tensors)]
    return current_trace().new(shape, reduce(torch.promote_types, {x.dtype for x in tensors}), row)


def _unsqueeze(x: Tensor, dim: int) -> Traced:
    number = current_trace().of(x).number
    if number is None or dim not in (-1, x.dim()):
        raise NotRowWiseError("can be fused only to give one number a row a last axis")
    return _view(x, [*x.shape, 1], single(number))


def _squeeze(x: Tensor, dim: int | None = None) -> Traced:
    if dim is None:
        if 1 in x.shape[:-1] and x.numel() > 1:
            raise NotRowWiseError("would drop an axis of rows; name the last axis, by squeeze(-1)")
        if x.numel() == 1:
            return _view(x, (), None, current_trace().of(x).number)
        dim = -1
    if x.shape[dim] != 1:
        return _relabelled(x)
    return _view(x, x.shape[:-1], None, _last_axis(x, dim)[0].node)


def _expand(x: Tensor, *sizes: Any, size: Sequence[int] = ()) -> Traced:
    traced, wanted = current_trace().of(x), size or _sizes(sizes)
    shape = broadcast(x.shape, [1 if n == -1 else n for n in wanted])
    fills = traced.row is not None and x.shape[-1:] in ((), (1,)) and shape
    row = filled(traced.row[0].node, shape[-1]) if traced.row and fills else traced.row
    return _view(x, shape, row, traced.number)


def _broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(_expand(x, broadcast(*(x.shape for x in tensors))) for x in tensors)


def _pad(x: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Traced:
    if mode != "constant" or len(pad) != 2 or min(pad) < 0:
        raise TypeError("it must add constants to the last axis")
    left, right = (_full(x, [*x.shape[:-1], width], value or 0) for width in pad)
    return _cat([left, x, right], -1)


# Constants, and calls that change no value. Inside a kernel, every dtype is float64.


def _sizes(sizes: Sequence[Any]) -> Sequence[int]:
    return sizes[0] if len(sizes) == 1 and not isinstance(sizes[0], int) else sizes


def _full(
    x: Tensor, size: Sequence[int], fill_value: float, *, dtype: Any = None, device: Any = None
) -> Traced:
    trace, width = current_trace(), size[-1] if size else 1
    dtype = dtype or x.dtype
    if not dtype.is_floating_point:
        fill_value = bool(fill_value) if dtype == torch.bool else int(fill_value)
    node = trace.scalar(fill_value)
    return trace.new(size, dtype, filled(node, width), node)


def _relabelled(x: Tensor, *targets: Any, **options: Any) -> Traced:
    """``to`` and its kin. A tensor among the targets gives its dtype."""
    given = [t.dtype if isinstance(t, Tensor) else t for t in (*targets, *options.values())]
    dtype = next((target for target in given if isinstance(target, torch.dtype)), x.dtype)
    devices = [torch.device(target) for target in given if isinstance(target, str | torch.device)]
    if any(device.type != x.device.type for device in devices):
        raise TypeError("it leaves the device")
    traced = current_trace().of(x)
    if dtype == x.dtype and not options.get("copy"):
        return traced
    if dtype == torch.bool:
        return CALLS["bool"](x)
    if x.is_floating_point() and not dtype.is_floating_point:
        traced = CALLS["trunc"](_detach(x))
    return traced.trace.new(x.shape, dtype, traced.row, traced.number)


def _type(x: Tensor, dtype: torch.dtype, non_blocking: bool = False) -> Traced:
    if not isinstance(dtype, torch.dtype):
        raise TypeError("it must get a torch.dtype")
    return _relabelled(x, dtype)


def _copy(function: Callable[[Node], Node], x: Tensor, *, memory_format: Any = None) -> Traced:
    traced = apply(function, x)
    return current_trace().new(x.shape, x.dtype, traced.row, traced.number)


def _detach(x: Tensor) -> Traced:
    traced = _copy(partial(make, "detach"), x) if x.is_floating_point() else current_trace().of(x)
    return _view(x, x.shape, traced.row, traced.number)


_CASTS = "float", "double", "half", "bfloat16", "int", "long"
CALLS.update({name: partial(_relabelled, dtype=getattr(torch, name)) for name in _CASTS})
CALLS.update(dict.fromkeys(["to", "type_as", "contiguous"], _relabelled))
CALLS.update(dict.fromkeys(["cat", "concat", "concatenate"], _cat))
CALLS.update(dict.fromkeys(["split", "split_with_sizes"], _split))
CALLS.update(dict.fromkeys(["linalg_vector_norm", "linalg_norm"], _vector_norm))
CALLS.update(
    type=_type,
    cpu=lambda x: _relabelled(x, "cpu"),
    sum=_sum,
    cosine_similarity=_cosine_similarity,
    mean=_mean,
    norm=_norm,
    normalize=_normalize,
    linalg_vecdot=lambda x, y, dim=-1: _sum(x * y, dim),
    any=lambda x, dim=None, keepdim=False: _sum(x != 0, dim, keepdim) > 0,
    all=lambda x, dim=None, keepdim=False: _sum(x == 0, dim, keepdim) <= 0,
    narrow=_narrow,
    select=_select,
    chunk=lambda x, chunks, dim=0: _split(x, -(-x.shape[dim] // chunks), dim),
    unbind=lambda x, dim=0: tuple(_select(x, dim, k) for k in range(x.shape[dim])),
    __getitem__=_index,
    stack=lambda tensors, dim=0: _cat([_unsqueeze(x, dim) for x in tensors], -1),
    unsqueeze=_unsqueeze,
    squeeze=_squeeze,
    expand=_expand,
    broadcast_to=_expand,
    expand_as=lambda x, other: _expand(x, other.shape),
    broadcast_tensors=_broadcast_tensors,
    pad=_pad,
    new_full=_full,
    new_zeros=lambda x, *size, **options: _full(x, _sizes(size), 0, **options),
    new_ones=lambda x, *size, **options: _full(x, _sizes(size), 1, **options),
    full_like=lambda x, fill_value, **options: _full(x, x.shape, fill_value, **options),
    zeros_like=lambda x, **options: _full(x, x.shape, 0, **options),
    ones_like=lambda x, **options: _full(x, x.shape, 1, **options),
    clone=partial(_copy, lambda x: x),
    detach=_detach,
    size=lambda x, dim=None: x.shape if dim is None else x.shape[dim],
    is_complex=lambda x: False,
    is_floating_point=lambda x: x.is_floating_point(),
    numel=lambda x: math.prod(x.shape),
    __len__=lambda x: x.shape[0],
)
