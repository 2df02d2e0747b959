"""Layers made of signed distances to learned hyperplanes: the MLRs, and the ball's linear layer."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from .._core.checks import check_count, check_positive
from .._core.dtypes import result_dtype
from .._core.scalars import over, times
from ..manifolds import Lorentz, Manifold, PoincareBall
from ..manifolds._checks import check_manifold
from ..manifolds._watching import watchable
from ._features import check_features
from ._plane_distances import plane_distances, point_at_distances
from ._sharing import Sharing, shared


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
    logits = function(x.movedim(dim, -1), weight, bias, manifold).movedim(-1, dim)
    return logits.contiguous() if x.is_contiguous() else logits


@watchable()
@shared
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
@shared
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


@watchable(gives=-1)
@shared
def poincare_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, manifold: PoincareBall
) -> Tensor:
    """:class:`~hypermath.nn.PoincareLinear`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> ball = hm.PoincareBall()
    >>> x = ball.random_normal(8, 4)
    >>> hm.nn.functional.poincare_linear(x, torch.randn(10, 4), manifold=ball).shape
    torch.Size([8, 10])
    """
    check_manifold("PoincareLinear", "manifold", manifold, PoincareBall)
    check_features("PoincareLinear", x, manifold, -1, weight.shape[-1])
    distances = plane_distances(x, weight, bias, manifold, as_logits=False)
    return point_at_distances(distances, manifold, result_dtype(x))


class _Hyperplanes(Sharing):
    """Hyperplanes with the normals ``weight``, at distances from the origin set by ``bias``."""

    _model: type

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Manifold,
    ) -> None:
        super().__init__()
        layer = type(self).__name__
        check_manifold(layer, "manifold", manifold, self._model)
        self.manifold = manifold
        self.in_features = check_count(layer, "in_features", in_features)
        self.out_features = check_count(layer, "out_features", out_features)
        weight = torch.empty(out_features, in_features, device=device, dtype=dtype)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(weight.new_empty(out_features)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        # Near the origin the layer then acts as nn.Linear does on from_euclidean's input.
        bound = 1 / (math.sqrt(self.in_features) * self._slope())
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def _slope(self) -> float:
        """That of the result near the origin, by the distance along a unit row of ``weight``."""
        return self.manifold._chart.origin_scale

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"


class _MLR(_Hyperplanes):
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


class LorentzMLR(_MLR):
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


class PoincareMLR(_MLR):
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


class PoincareLinear(_Hyperplanes):
    r"""The point whose distances to the axes' hyperplanes are the logits v of :class:`PoincareMLR`.

    .. math:: y = \frac{w}{1 + \sqrt{1 + c \|w\|^2}}, \qquad w = \frac{\sinh(\sqrt c\,v)}{\sqrt c}

    It is the fully connected layer of Shimizu et al. (2021), from points ``(..., in_features)`` to
    points ``(..., out_features)``.

    >>> ball = hm.PoincareBall()
    >>> hm.nn.PoincareLinear(4, 2, manifold=ball)(ball.origin(8, 4)).shape
    torch.Size([8, 2])
    """

    _model = PoincareBall
    manifold: PoincareBall

    def forward(self, x: Tensor) -> Tensor:
        return poincare_linear(x, self.weight, self.bias, manifold=self.manifold)
