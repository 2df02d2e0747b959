"""Lorentz features whose coordinates lie on any axis, such as the channels of a feature map."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor

from .._core.checks import check_floating
from .._core.dtypes import cast, result_dtype
from .._core.validation import is_validating
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._geometry.hyperboloid import stored
from ..manifolds import Lorentz, Manifold
from ..manifolds._checks import check_manifold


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
        manifold._require_points(layer, "x", x.movedim(dim, -1))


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


def to_rows(x: Tensor, dim: int) -> Tensor:
    """A view with the axis ``dim`` last. Formulas read it as it lies, and keep its layout."""
    return x if dim in (-1, x.dim() - 1) else x.movedim(dim, -1)


def from_rows(x: Tensor, dim: int) -> Tensor:
    return x if dim in (-1, x.dim() - 1) else x.movedim(-1, dim)


def along_axis(dim: int, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a function that takes the coordinates last. A contiguous x has such a result."""
    result = function(x.movedim(dim, -1)).movedim(-1, dim)
    return result.contiguous() if x.is_contiguous() else result


def points_of(space: Tensor, manifold: Lorentz, dim: int) -> Tensor:
    """The points with these space coordinates, as the manifold stores them."""
    dtype = result_dtype(space)
    if not manifold.store_time:
        return cast(space, dtype)
    return from_rows(_with_time((), dtype, [to_rows(space, dim), manifold.c]), dim)


@Formula
def _with_time(dtype: torch.dtype, space: Tensor, c: Tensor) -> Tensor:
    return stored(Algebra(c, dtype, True), space)
