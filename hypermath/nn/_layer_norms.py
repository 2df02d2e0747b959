"""Layer and RMS norm, on the space coordinates of points that lie on the last axis."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._core.checks import check_floating
from .._core.dtypes import cast, result_dtype, working_dtype
from .._core.loading import Loadable
from .._core.modes import is_transformed
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._geometry.hyperboloid import stored
from .._geometry.normalization import layer_norm
from ..manifolds import Lorentz
from ..manifolds._checks import check_manifold
from ..manifolds._watching import watchable
from ._features import check_features, points_of, space_of

Shape = int | Sequence[int]


def _sizes(shape: Shape) -> list[int]:
    return [shape] if isinstance(shape, int) else list(shape)


@watchable(gives=-1)
def lorentz_layer_norm(
    x: Tensor,
    shape: Sequence[int],
    centred: bool,
    eps: float,
    weight: Tensor | None,
    bias: Tensor | None,
    manifold: Lorentz,
) -> Tensor:
    """RMS norm, unless it is ``centred``."""
    layer, axes = "LorentzLayerNorm" if centred else "LorentzRMSNorm", len(shape)
    check_features(layer, x, manifold, -1, shape[-1])
    dtype, affine = result_dtype(x), [part for part in (weight, bias) if part is not None]
    # Torch's kernel is faster, but forward mode gets its second derivatives wrong.
    if centred and not (manifold.store_time or is_transformed(x, *affine)):
        return cast(nn.functional.layer_norm(x, shape, weight, bias, eps), dtype)
    if axes == 1:
        return _normalized((manifold.store_time, centred, eps), dtype, [x, manifold.c, *affine])
    space = space_of(layer, x, manifold, -1)
    if space.shape[-axes:] != tuple(shape):
        raise ValueError(
            f"{layer}: x must end in space coordinates of the shape {tuple(shape)}, got shape "
            f"{tuple(x.shape)}"
        )
    joined = [space.flatten(-axes), manifold.c, *(part.flatten() for part in affine)]
    space = _normalized((False, centred, eps), dtype, joined).unflatten(-1, shape)
    return points_of(space, manifold, -1)


@Formula
def _normalized(
    dtype: torch.dtype,
    timed: bool,
    centred: bool,
    eps: float,
    x: Tensor,
    c: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    space = layer_norm(x[..., 1:] if timed else x, centred, eps, weight, bias)
    return stored(Algebra(c, dtype, timed), space)


class LorentzLayerNorm(nn.LayerNorm, Loadable):
    """``nn.LayerNorm`` of the space coordinates (Yang et al., 2024), with its arguments.

    The last of ``normalized_shape`` is the dimension n. New points come out with a norm of √n,
    which at c = 1 is a radius near log(2√n).

    >>> lorentz = hm.Lorentz()
    >>> y = hm.nn.LorentzLayerNorm(64, manifold=lorentz)(lorentz.random_normal(64))
    >>> round(lorentz.dist0(y).item(), 2)
    2.78
    """

    def __init__(
        self,
        normalized_shape: Shape,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Lorentz,
    ) -> None:
        check_manifold("LorentzLayerNorm", "manifold", manifold, Lorentz)
        super().__init__(_sizes(normalized_shape), eps, elementwise_affine, bias, device, dtype)
        self.manifold = manifold

    def forward(self, input: Tensor) -> Tensor:
        shape, affine = self.normalized_shape, (self.weight, self.bias)
        return lorentz_layer_norm(input, shape, True, self.eps, *affine, self.manifold)


class LorentzRMSNorm(nn.RMSNorm, Loadable):
    """``nn.RMSNorm`` of the space coordinates, with its arguments. It keeps a point's direction.

    >>> lorentz = hm.Lorentz()
    >>> hm.nn.LorentzRMSNorm(4, manifold=lorentz)(lorentz.from_space(torch.full((4,), 9.0)))
    tensor([2.2361, 1.0000, 1.0000, 1.0000, 1.0000], grad_fn=...)
    """

    def __init__(
        self,
        normalized_shape: Shape,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Lorentz,
    ) -> None:
        check_manifold("LorentzRMSNorm", "manifold", manifold, Lorentz)
        super().__init__(_sizes(normalized_shape), eps, elementwise_affine, device, dtype)
        self.manifold = manifold

    def forward(self, x: Tensor) -> Tensor:
        check_floating("LorentzRMSNorm", "x", x)
        eps = torch.finfo(working_dtype(x.dtype)).eps if self.eps is None else self.eps
        shape = self.normalized_shape
        return lorentz_layer_norm(x, shape, False, eps, self.weight, None, self.manifold)
