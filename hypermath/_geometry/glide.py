"""An optimizer's step along its own momentum, in place, for float32 points.

The point and the momentum then stay in their common plane, so three dot products give both. Those
cancel far out, and are taken in float64. Vectors are in the frame of ``frames``.
"""

import math

import torch
from torch import Tensor, addcmul

from .._core.scalars import times
from . import ball, hyperboloid

_BLOCK = 1 << 19  # numbers whose float64 copies stay in a processor's cache
TINY = 1e-100


def norm(v: Tensor) -> Tensor:
    return torch.linalg.vector_norm(v, 2, -1, True)


def glide_(
    x: Tensor, v: Tensor, rate: Tensor | float, c: Tensor | float, in_ball: bool, carry: bool
) -> None:
    """Move each point x by ``rate * v``, and if ``carry``, transport v with it."""
    if not isinstance(rate, Tensor) or rate.dim() == 0:
        rate = x.new_ones((), dtype=torch.float64).mul_(rate).expand(*x.shape[:-1], 1)
    if not x.is_cpu or x.dim() == 1 or x.numel() <= _BLOCK:
        _glide_(x, v, rate, c**0.5, in_ball, carry)
        return
    rows = max(1, _BLOCK * len(x) // x.numel())
    for block in zip(x.split(rows), v.split(rows), rate.split(rows), strict=True):
        _glide_(*block, c**0.5, in_ball, carry)


def _glide_(
    point: Tensor, vector: Tensor, rate: Tensor, root_c: Tensor | float, in_ball: bool, carry: bool
) -> None:
    """The step has the length t, and the new point is z cosh t on the hyperboloid."""
    space = point[..., -vector.shape[-1] :]
    x, v = space.double(), vector.double()
    one, x_norm, v_norm = x.new_ones(()), times(norm(x), root_c), norm(v).clamp_min_(TINY)
    lift = root_c
    if in_ball:  # the hyperboloid's point is lift * x, and its time is lift - 1
        gap = torch.threshold_(addcmul(one, x_norm, x_norm, value=-1), 0.0, torch.nan)
        rise = gap.reciprocal_().mul_(2.0)
        time, lift = rise - one, times(rise, root_c)
    else:
        time = x_norm.hypot_(one)
        rise = time + one
    t = times(rate * v_norm, root_c)  # with the sign of the rate
    tanh, sech = t.tanh(), t.cosh_().reciprocal_()
    product = x * v
    ahead = times(product.sum(-1, True), lift).div_(rise.mul(v_norm))
    z = torch.mul(x, times(addcmul(one, tanh, ahead), lift), out=product).addcmul_(tanh / v_norm, v)
    if carry:  # only the direction is found, as the length stays
        from_x = times(tanh.add_(ahead).addcmul_(sech, ahead, value=-1).mul_(v_norm), lift)
        v = v.mul_(addcmul(one, sech, time)).addcmul_(from_x, x)
        vector.copy_(v.mul_(v_norm.div_(norm(v).clamp_min_(TINY))))
    z_norm, last = norm(z), (ball if in_ball else hyperboloid).last_radius(point.dtype)
    h = sech.clamp_min_(z_norm / math.sinh(last))
    z_time = z_norm.hypot_(h)
    divisor = times(z_time.add_(h) if in_ball else h, root_c)
    space.copy_(z.mul_(divisor.reciprocal()))
    if point.shape[-1] > vector.shape[-1]:
        point[..., :1] = z_time.div_(divisor)
