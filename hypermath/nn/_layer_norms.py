"""Layer and RMS norm, on the space coordinates of points that lie on the last axis."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._core.loading import Loadable
from .._core.modes import is_transformed
from ..manifolds import Lorentz
from ..manifolds.internal import check_manifold
from ._features import check_features
from ._space import lorentz_activation

Shape = int | Sequence[int]


def _sizes(shape: Shape) -> list[int]:
    return [shape] if isinstance(shape, int) else list(shape)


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
        check_features("LorentzLayerNorm", input, self.manifold, -1, self.normalized_shape[-1])
        return lorentz_activation(input, self._normalized, manifold=self.manifold, dim=-1)

    def _normalized(self, x: Tensor) -> Tensor:
        # Forward mode gets the second derivatives of torch's kernel wrong.
        if torch.compiler.is_compiling() or not is_transformed(x):
            return super().forward(x)
        axes = list(range(-len(self.normalized_shape), 0))
        centred = x - x.mean(axes, keepdim=True)
        y = nn.functional.rms_norm(centred, self.normalized_shape, self.weight, self.eps)
        return y if self.bias is None else y + self.bias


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
        check_features("LorentzRMSNorm", x, self.manifold, -1, self.normalized_shape[-1])
        return lorentz_activation(x, super().forward, manifold=self.manifold, dim=-1)
