"""How far a float32 result lies from its float64 twin. What is not finite is infinitely far."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..manifolds import Manifold

_ZERO = 1e-4  # a float64 result so far below its float32 error is a rounded zero
_MINOR = 1e-2  # of the longest gradient; shorter ones may be rounded zeros too


def worst(values: Tensor) -> float:
    return float(values.nan_to_num(math.inf, math.inf).max()) if values.numel() else 0.0


def between_points(manifold: Manifold, x: Tensor, exact: Tensor) -> float:
    """The geodesic distance, in units of 1/√c."""
    return worst(manifold.dist(x, exact) * manifold.c.sqrt())


def between_vectors(manifold: Manifold, base: Tensor, v: Tensor, exact: Tensor) -> float:
    return _relative(manifold.norm(base, v - exact), manifold.norm(base, exact))


def between_numbers(x: Tensor, exact: Tensor) -> float:
    """Each relative to its size or to the typical size. For integers, the share that differ."""
    x, exact = x.to_dense(), exact.to_dense()
    if x.shape != exact.shape:
        return math.inf
    if not (exact.is_floating_point() or exact.is_complex()):
        return int((x != exact).sum()) / max(1, x.numel())
    same = (x == exact) | (x.isnan() & exact.isnan())  # such as logits that a mask made infinite
    sizes = exact.abs().double().nan_to_num(0, 0)
    return _relative((x - exact).abs().masked_fill(same, 0), sizes)


def _relative(errors: Tensor, sizes: Tensor) -> float:
    typical = sizes.square().mean().sqrt()
    if not typical > _ZERO * errors.double().square().mean().sqrt():
        typical = torch.ones_like(typical)
    return worst(errors / sizes.maximum(typical))


class Deviation(NamedTuple):
    """The length of a gradient's error, and its own."""

    error: float
    length: float


def deviation(grad: Tensor, exact: Tensor) -> Deviation:
    """Over the entries that float64 finds finite."""
    grad, exact = grad.to_dense(), exact.to_dense()
    difference = grad.to(exact.dtype, copy=True).sub_(exact)  # mixed dtypes would allocate twice
    error, length = float(difference.norm()), float(exact.norm())
    if not math.isfinite(length):
        known = exact.isfinite()
        error, length = float(difference[known].norm()), float(exact[known].norm())
    return Deviation(math.inf if math.isnan(error) else error, length)


def between_gradients(deviations: Sequence[Deviation]) -> float:
    """The worst of each gradient's error over its length."""
    if not deviations:
        return 0.0
    least = _MINOR * max(one.length for one in deviations)
    if not least > _MINOR * _ZERO * max(one.error for one in deviations):
        least = 1.0
    return max(one.error / max(one.length, least) for one in deviations)
