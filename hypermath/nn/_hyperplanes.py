"""Layers made of signed distances to learned hyperplanes: the MLRs, and the ball's linear layer."""

import math

import torch
from torch import Tensor, nn

from .._core.checks import check_count, check_positive
from .._core.dtypes import cast, result_dtype, wide_dtype, widen, working_dtype
from .._core.scalars import over, times
from .._engine.algebra import Algebra
from .._geometry import ball
from .._geometry.hyperboloid import time_of
from ..manifolds import Lorentz, Manifold, PoincareBall
from ..manifolds.internal import check_manifold, curvature, from_unit_space, origin_scale, step
from ._features import check_features
from ._plane_distances import plane_distances, space_at_distances, unit_normals
from ._sharing import Sharing, shared
from ._time_term import with_squares


def _distances(
    layer: str,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    manifold: Manifold,
    model: type,
    as_logits: bool = True,
) -> Tensor:
    """‖z‖ times the distances, with z and a scaled as the model has them: at c, or else at 1."""
    check_manifold(layer, "manifold", manifold, model)
    check_features(layer, x, manifold, -1, weight.shape[-1])
    rows = cast(x, working_dtype(x.dtype)).reshape(-1, x.shape[-1])
    rows = rows[:, 1:] if manifold.store_time else rows
    given, square = with_squares(rows, -1, wide_dtype(x.device))
    c, scale = curvature(manifold), origin_scale(manifold)
    root_c, square = c**0.5, times(square, c)
    if model is Lorentz:
        factor, time = times(torch.ones_like(square), root_c), time_of(square)
    else:
        gap = ball.gap(Algebra(manifold.c, x.dtype), rows, square)
        factor, time = 2 * root_c / gap, (1 + square) / gap
    normals, lengths = unit_normals(widen(weight))
    offsets = torch.zeros_like(lengths) if bias is None else times(widen(bias), scale * root_c)
    gains = times(lengths, scale / root_c if as_logits else scale)
    dtype = result_dtype(x) if as_logits else square.dtype
    distances = plane_distances(given, factor, time, normals, offsets, gains, dtype)
    return distances.view(*x.shape[:-1], len(weight))


@step()
@shared
def lorentz_mlr(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, manifold: Lorentz
) -> Tensor:
    """:class:`~hypermath.nn.LorentzMLR`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> lorentz = hm.Lorentz()
    >>> x = lorentz.random_normal(8, 4)
    >>> hm.nn.functional.lorentz_mlr(x, torch.randn(10, 4), manifold=lorentz).shape
    torch.Size([8, 10])
    """
    return _distances("LorentzMLR", x, weight, bias, manifold, Lorentz)


@step()
@shared
def poincare_mlr(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, manifold: PoincareBall
) -> Tensor:
    """:class:`~hypermath.nn.PoincareMLR`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> ball = hm.PoincareBall()
    >>> x = ball.random_normal(8, 4)
    >>> hm.nn.functional.poincare_mlr(x, torch.randn(10, 4), manifold=ball).shape
    torch.Size([8, 10])
    """
    return _distances("PoincareMLR", x, weight, bias, manifold, PoincareBall)


@step(gives=-1)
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
    distances = _distances("PoincareLinear", x, weight, bias, manifold, PoincareBall, False)
    space = space_at_distances(distances, working_dtype(x.dtype))
    return from_unit_space(manifold, space, result_dtype(x))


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
        bound = 1 / (math.sqrt(self.in_features) * origin_scale(self.manifold))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"


class _MLR(_Hyperplanes):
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
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype, manifold=manifold)
        self.scale = check_positive(type(self).__name__, "scale", scale)

    def _offsets(self) -> Tensor | None:
        # Undivided, a step of the bias would move the logits scale² times as far, and oscillate.
        return None if self.bias is None else over(self.bias, self.scale)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, scale={self.scale:g}"


class LorentzMLR(_MLR):
    r"""Class logits: each is ‖z‖ times the signed distance to that class's hyperplane.

    .. math:: \frac{\|z\|}{\sqrt c} \operatorname{asinh} \sqrt c \left(\cosh(\sqrt c\,a)\,
        \hat z \cdot x_s - \sinh(\sqrt c\,a)\,x_0\right)

    This is Theorem 2 of Bdeir et al. (2024), with z a row of ``weight`` and a its ``bias``. The
    constant ``scale`` multiplies the logits and divides the bias. Points ``(..., in_features)``,
    with their time if it is stored, give ``(..., out_features)``.

    >>> lorentz = hm.Lorentz()
    >>> hm.nn.LorentzMLR(4, 10, manifold=lorentz)(lorentz.origin(8, 4)).shape
    torch.Size([8, 10])
    """

    _model = Lorentz
    manifold: Lorentz

    def forward(self, x: Tensor) -> Tensor:
        logits = lorentz_mlr(x, self.weight, self._offsets(), manifold=self.manifold)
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
        logits = poincare_mlr(x, self.weight, self._offsets(), manifold=self.manifold)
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
