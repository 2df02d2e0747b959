"""Multinomial logistic regression: class logits from signed distances to hyperplanes."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._core.checks import check_positive
from .._core.scalars import over, times
from ..manifolds import Lorentz, Manifold, PoincareBall
from ..manifolds._checks import check_manifold
from ..manifolds._watching import watchable
from ._compile_once import compiled_once
from ._features import along_axis, check_features
from ._planes import HyperplaneLayer, plane_distances


def logits_along(
    layer: str,
    function: Callable[[Tensor, Tensor, Tensor | None, Manifold], Tensor],
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    manifold: Manifold,
    dim: int,
) -> Tensor:
    """From a ``function`` that takes the coordinates last."""
    check_features(layer, x, manifold, dim, weight.shape[-1])
    if dim == -1:
        return function(x, weight, bias, manifold)
    return along_axis(dim, lambda rows: function(rows, weight, bias, manifold), x)


@watchable()
@compiled_once
def lorentz_mlr(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, manifold: Lorentz, dim: int = -1
) -> Tensor:
    """:class:`~hypermath.nn.LorentzMLR`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> lorentz = hm.Lorentz()
    >>> x = lorentz.random_normal(8, 4)
    >>> hm.nn.functional.lorentz_mlr(x, torch.randn(10, 4), manifold=lorentz).shape
    torch.Size([8, 10])
    """
    check_manifold("LorentzMLR", "manifold", manifold, Lorentz)
    return logits_along("LorentzMLR", plane_distances, x, weight, bias, manifold, dim)


@watchable()
@compiled_once
def poincare_mlr(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, manifold: PoincareBall, dim: int = -1
) -> Tensor:
    """:class:`~hypermath.nn.PoincareMLR`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> ball = hm.PoincareBall()
    >>> x = ball.random_normal(8, 4)
    >>> hm.nn.functional.poincare_mlr(x, torch.randn(10, 4), manifold=ball).shape
    torch.Size([8, 10])
    """
    check_manifold("PoincareMLR", "manifold", manifold, PoincareBall)
    return logits_along("PoincareMLR", plane_distances, x, weight, bias, manifold, dim)


class MLR(HyperplaneLayer):
    """A head, whose logits have a constant ``scale`` and lie on the axis ``dim``."""

    dim = -1  # also for pickles that have none

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Manifold,
        scale: float = 1.0,
        dim: int = -1,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype, manifold=manifold)
        self.scale, self.dim = check_positive(type(self).__name__, "scale", scale), dim

    def _offsets(self) -> Tensor | None:
        # Undivided, a step of the bias would move the logits scale² times as far, and oscillate.
        return None if self.bias is None else over(self.bias, self.scale)

    def extra_repr(self) -> str:
        axis = "" if self.dim == -1 else f", dim={self.dim}"
        return f"{super().extra_repr()}, scale={self.scale:g}{axis}"


class LorentzMLR(MLR):
    r"""Class logits: each is ‖z‖ times the signed distance to that class's hyperplane.

    .. math:: \frac{\|z\|}{\sqrt c} \operatorname{asinh} \sqrt c \left(\cosh(\sqrt c\,a)\,
        \hat z \cdot x_s - \sinh(\sqrt c\,a)\,x_0\right)

    This is Theorem 2 of Bdeir et al. (2024), with z a row of ``weight`` and a its ``bias``. The
    constant ``scale`` multiplies the logits and divides the bias. Points ``(..., in_features)``,
    with their time if it is stored, give ``(..., out_features)``. With ``dim=1`` the coordinates
    and the logits lie on the channels of a feature map instead, as segmentation needs.

    >>> lorentz = hm.Lorentz()
    >>> hm.nn.LorentzMLR(4, 10, manifold=lorentz)(lorentz.origin(8, 4)).shape
    torch.Size([8, 10])
    """

    _model = Lorentz
    manifold: Lorentz

    def forward(self, x: Tensor) -> Tensor:
        logits = lorentz_mlr(x, self.weight, self._offsets(), manifold=self.manifold, dim=self.dim)
        return times(logits, self.scale)


class PoincareMLR(MLR):
    """The ball's MLR (Shimizu et al., 2021): twice :class:`LorentzMLR`, with a = 2 ``bias``.

    >>> ball = hm.PoincareBall()
    >>> hm.nn.PoincareMLR(4, 10, manifold=ball)(ball.origin(8, 4)).shape
    torch.Size([8, 10])
    """

    _model = PoincareBall
    manifold: PoincareBall

    def forward(self, x: Tensor) -> Tensor:
        logits = poincare_mlr(x, self.weight, self._offsets(), manifold=self.manifold, dim=self.dim)
        return times(logits, self.scale)
