"""Signed distances of points to hyperplanes, and the point that lies at given distances.

With a unit normal ẑ and an offset a, the distance at c = 1 is asinh(cosh(a) ẑ·x - sinh(a) x0). The
two terms cancel near a far hyperplane, so the forward pass takes them in the widest dtype. The
gradient's products lose no more than the rounding of x does, and stay in its dtype.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, wide_dtype, widen
from .._core.elementary import asinh, cosh, sinh
from .._core.memory import empty
from .._core.scalars import root
from .._engine import recompute
from . import _passes as passes
from ._channels import without_autocast

_PAST_THE_RIM = 40.0  # a distance at c = 1 beyond the ball's last radius in every dtype


def unit_normals(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The directions and the lengths of the rows."""
    lengths = root((weight * weight).sum(-1))
    return weight / lengths.masked_fill(lengths == 0, 1).unsqueeze(-1), lengths


def plane_distances(
    x: Tensor,
    factor: Tensor,
    time: Tensor,
    normals: Tensor,
    offsets: Tensor,
    gains: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    """``gains`` times the distances of the points ``(time, factor * x)``, which are rows."""
    inputs = x, factor, time, normals, offsets, gains
    if modes.allows_custom_backward(*inputs) and not modes.is_autocast(x.device):
        return _PlaneDistances.apply(dtype, *inputs)
    return _plane_distances(dtype, *inputs)


def _plane_distances(dtype: torch.dtype, *inputs: Tensor) -> Tensor:
    x, factor, time, normals, offsets, gains = inputs
    product = torch.float32 if modes.is_autocast(x.device) else wide_dtype(x.device)
    height = widen(cast(x, product) @ cast(normals, product).mT) * factor
    return cast(asinh(cosh(offsets) * height - sinh(offsets) * time) * gains, dtype)


class _PlaneDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, *inputs: Tensor) -> Tensor:
        x, factor, time, normals, offsets, gains = inputs
        shape, one = (len(x), len(normals)), time.new_ones(())
        result, distances, slopes = empty(shape, x, dtype), empty(shape, x), empty(shape, x)
        far, shift = offsets.cosh(), offsets.sinh()
        steepness = far * gains
        for rows, k, t, out, distance, slope in passes.blocks(
            x, factor, time, result, distances, slopes
        ):
            height = (widen(rows) @ normals.mT).mul_(k).mul_(far).addcmul_(t, shift, value=-1)
            size, slant = height.abs(), height.hypot(one)
            slope.copy_((k / slant).mul_(steepness))
            # torch.asinh takes ten times as long.
            found = torch.addcmul(size, size, size / slant.add_(one)).log1p_().copysign_(height)
            distance.copy_(found)
            out.copy_(found.mul_(gains))
        ctx.dtype = dtype
        ctx.save_for_backward(*inputs, distances, slopes)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (*inputs, distances, slopes), needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        with without_autocast(grad.device):
            if modes.needs_plain_backward(grad):
                plain = partial(_plane_distances, ctx.dtype)
                return None, *recompute.gradients(plain, inputs, needed, grad)
            x, factor, time, normals, offsets, gains = inputs
            grad, lean = cast(grad, x.dtype), offsets.tanh()
            by_products, outward = grad * slopes, distances.tanh().mul_(grad)
            by_x = by_products @ cast(normals, x.dtype) if needed[0] else None
            by_normals = by_products.mT @ x if needed[3] else None
            # The slopes by the factor and the offsets cancel, unless written with the height.
            by_time = widen(by_products @ cast(-lean, x.dtype)).unsqueeze(-1) / factor
            by_size = widen(outward @ cast(gains, x.dtype)).unsqueeze(-1)
            by_factor = by_size.addcmul_(time, by_time, value=-1) / factor
            reach = cast(time / factor, x.dtype).squeeze(-1) @ by_products
            by_offsets = outward.sum(0) * (lean * gains) - reach / offsets.cosh().square()
            by_gains = torch.mul(grad, distances, out=outward).sum(0)
        return None, by_x, by_factor, by_time, by_normals, by_offsets, by_gains


def space_at_distances(distances: Tensor, dtype: torch.dtype) -> Tensor:
    """The space coordinates of the point at these distances from the axes' hyperplanes.

    A row that lies past the rim needs only its direction, so it may shrink to stay finite.
    """
    if modes.allows_custom_backward(distances):
        return _SpaceAtDistances.apply(distances, dtype)
    return _space_at_distances(distances, dtype)


def _space_at_distances(distances: Tensor, dtype: torch.dtype) -> Tensor:
    stopped = distances.detach().clamp(-_PAST_THE_RIM, _PAST_THE_RIM)
    near = torch.where(stopped == distances, distances, stopped)  # keeps the slope at the bounds
    excess = (distances - near).abs()
    return cast(sinh(near) * (excess - excess.detach().amax(-1, keepdim=True)).exp(), dtype)


class _SpaceAtDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, distances: Tensor, dtype: torch.dtype) -> Tensor:
        result, parts = torch.empty_like(distances, dtype=dtype), []
        for rows, out in passes.blocks(distances, result):
            near = rows.clamp(-_PAST_THE_RIM, _PAST_THE_RIM)
            excess = (rows - near).abs_()
            most = excess.amax(-1, keepdim=True)
            out.copy_(near.sinh_().mul_(excess.sub_(most).exp_()))
            parts.append((most,))
        ctx.save_for_backward(distances, result, *passes.joined(parts))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None]:
        distances, result, most = ctx.saved_tensors
        if modes.needs_plain_backward(grad):
            plain = partial(_space_at_distances, dtype=result.dtype)
            return recompute.gradients(plain, [distances], [True], grad)[0], None
        shrink = cast(most.neg().exp_(), result.dtype)
        return result.hypot(shrink).mul_(grad), None
