"""Lorentz features whose coordinates lie on any axis, such as the channels of a feature map."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from .._core import modes
from .._core.checks import check_floating
from .._core.dtypes import cast, result_dtype
from .._core.validation import is_validating
from .._geometry.hyperboloid import time_of
from ..manifolds import Lorentz, Manifold
from ..manifolds.internal import check_manifold, require_points
from ._channels import is_channels_last, square_norm


def check_features(
    layer: str,
    x: Tensor,
    manifold: Manifold,
    dim: int,
    size: int | None = None,
    axes: Collection[int] | None = None,
) -> None:
    """Check that x has one of ``axes`` axes, and points of dimension ``size`` along ``dim``."""
    check_floating(layer, "x", x)
    if axes is not None and x.dim() not in axes:
        counts = " or ".join(str(count) for count in axes)
        raise ValueError(f"{layer}: x must have {counts} axes, got shape {tuple(x.shape)}")
    if not -x.dim() <= dim < x.dim():
        raise ValueError(f"{layer}: x has no axis dim={dim}; it has the shape {tuple(x.shape)}")
    dimension = x.shape[dim] - int(manifold.store_time)
    if dimension < 1 or (size is not None and dimension != size):
        least = 1 if size is None else size
        wanted = f"{'at least ' * (size is None)}{least} space coordinates"
        if manifold.store_time:
            wanted += f" and a time coordinate, {least + 1} numbers,"
        channels = "" if dim in (-1, x.dim() - 1) else " (the channels)"
        hint = ""
        if manifold.store_time and x.shape[dim] == size:
            hint = "; send features through ExpMap first, and count no time in a layer's sizes"
        raise ValueError(
            f"{layer}: x must have {wanted} on axis {dim}{channels}, got shape "
            f"{tuple(x.shape)}{hint}"
        )
    if is_validating():
        require_points(layer, "x", x.movedim(dim, -1), manifold)


def space_of(
    layer: str,
    x: Tensor,
    manifold: Lorentz,
    dim: int,
    size: int | None = None,
    axes: Collection[int] | None = None,
) -> Tensor:
    """The checked space coordinates of x, as a view."""
    check_manifold(layer, "manifold", manifold, Lorentz)
    check_features(layer, x, manifold, dim, size, axes)
    return x.narrow(dim, 1, x.shape[dim] - 1) if manifold.store_time else x


def points_of(space: Tensor, manifold: Lorentz, dim: int) -> Tensor:
    """The points with these space coordinates, as the manifold stores them."""
    space = cast(space, result_dtype(space))
    if not manifold.store_time:
        return space
    c = manifold.c
    if modes.allows_custom_backward(space, c) and not c.requires_grad:
        return _WithTime.apply(space, c, dim)
    return _with_time(space, c, dim)


def _with_time(space: Tensor, c: Tensor, dim: int) -> Tensor:
    time = cast(time_of(square_norm(space, dim), c), space.dtype)
    if space.dim() == 4 and dim % 4 == 1 and is_channels_last(space):
        # torch.cat drops channels-last when one of its parts has a single channel.
        return torch.cat([time.movedim(1, -1), space.movedim(1, -1)], -1).movedim(-1, 1)
    return torch.cat([time, space], dim)


class _WithTime(torch.autograd.Function):
    """Its backward pass is one fused product, where autograd's takes two passes more."""

    @staticmethod
    def forward(ctx: Any, space: Tensor, c: Tensor, dim: int) -> Tensor:
        points = _with_time(space, c, dim)
        ctx.c, ctx.dim, ctx.time = c, dim, points.narrow(dim, 0, 1).clone()
        ctx.save_for_backward(space)
        return points.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (space,), dim = ctx.saved_tensors, ctx.dim
        time = (
            _with_time(space, ctx.c, dim).narrow(dim, 0, 1) if torch.is_grad_enabled() else ctx.time
        )
        by_time, by_space = grad.split([1, space.shape[dim]], dim)
        return torch.addcmul(by_space, by_time / time, space), None, None
