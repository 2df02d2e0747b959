"""Rescale points whose squared distances would overflow or underflow.

Flat space is the same at every scale, and so is hyperbolic space right by the origin, up to
rounding. The factor is a power of two, which rounds nothing.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._core.dtypes import cast, result_dtype, working_dtype
from .._core.modes import is_traced
from ._euclidean import Euclidean
from ._klein import Klein
from ._lorentz import Lorentz
from ._poincare import PoincareBall
from ._product import Product
from ._riemannian import RiemannianManifold


def zoom_for(manifold: RiemannianManifold, *sets: Tensor) -> float:
    """The factor for :func:`zoomed`, which multiplies all distances too. It is usually 1."""
    sets = tuple(x.detach() for x in sets if x.numel())
    if not sets or is_traced() or sets[0].is_meta:
        return 1.0
    info = torch.finfo(working_dtype(result_dtype(*sets)))
    least, most = _safe_lengths(result_dtype(*sets))
    if _is_flat(manifold):
        rows = [x.reshape(-1, x.shape[-1]) for x in sets]
        ends = torch.stack([end for x in rows for end in (x.amin(0), x.amax(0))]) / 2
        size = float((ends.amax(0) - ends.amin(0)).max())
        if not size or least <= size <= most:
            return 1.0
        # No further down than need be, or the points beside an outlier would underflow.
        factor = most / size if size > most else min(1 / size, info.max / 4 / _largest(ends))
    elif isinstance(manifold, (PoincareBall, Klein, Lorentz)):
        size = 0.0
        for x in sets:
            if (size := max(size, _largest(x[..., manifold.store_time :]))) >= least:
                return 1.0
        flat_within = info.eps ** (2 / 3) / math.sqrt(manifold.c.item())
        factor = max(1.0, flat_within / size) if size else 1.0
    else:
        return 1.0
    return 2.0 ** math.floor(math.log2(min(factor, info.max / 4)))


def zoomed(manifold: RiemannianManifold, x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    if isinstance(manifold, Lorentz) and manifold.store_time:
        return torch.cat([x[..., :1], x[..., 1:] * factor], -1)
    return x * factor


def at_any_scale(
    measure: Callable[[Tensor, Tensor], Tensor], manifold: RiemannianManifold, x: Tensor, y: Tensor
) -> Tensor:
    """``measure(x, y)``, for the manifold's ``dist`` or ``cdist``."""
    found = measure(x, y)
    if is_traced() or found.is_meta or not found.numel():
        return found
    is_sound = _safe_lengths(found.dtype)[0] <= found.detach().max().item() < math.inf
    if is_sound or (factor := zoom_for(manifold, x, y)) == 1:
        return found
    dtype = result_dtype(x, y)
    return measure(*(zoomed(manifold, cast(z, dtype), factor) for z in (x, y))) / factor


def _safe_lengths(dtype: torch.dtype) -> tuple[float, float]:
    """Between these, there is room for sums of squares, and for the squares of far shorter ones."""
    info = torch.finfo(working_dtype(dtype))
    return info.tiny**0.25, info.max**0.375


def _is_flat(manifold: RiemannianManifold) -> bool:
    if isinstance(manifold, Product):
        return all(map(_is_flat, manifold.factors))
    return isinstance(manifold, Euclidean)


def _largest(x: Tensor) -> float:
    return float(x.abs().max()) if x.numel() else 0.0
