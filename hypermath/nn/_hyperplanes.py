"""Layers made of signed distances to learned hyperplanes: the MLRs, and the ball's linear layer."""

import math

import torch
from torch import Tensor, nn

from .._core.checks import check_count, check_positive
from .._core.dtypes import cast, result_dtype, wide_dtype
from .._core.elementary import asinh, cosh, sinh
from .._core.loading import Loadable
from .._core.modes import is_autocast
from .._core.scalars import root
from .._geometry.hyperboloid import time_of
from ..manifolds import Lorentz, Manifold, PoincareBall
from ..manifolds.internal import check_manifold, from_unit_space, origin_scale, step, to_unit_space
from ._features import check_features

_PAST_THE_RIM = 40.0  # a distance at c = 1 beyond the ball's last radius in every dtype


def unit_normals(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The directions and the lengths of the rows."""
    lengths = root((weight * weight).sum(-1))
    return weight / lengths.masked_fill(lengths == 0, 1).unsqueeze(-1), lengths


def space_at_distances(distances: Tensor) -> Tensor:
    """The space coordinates of the point at these distances from the axes' hyperplanes.

    A row that lies past the rim needs only its direction, so it may shrink to stay finite.
    """
    stopped = distances.detach().clamp(-_PAST_THE_RIM, _PAST_THE_RIM)
    near = torch.where(stopped == distances, distances, stopped)  # keeps the slope at the bounds
    excess = (distances - near).abs()
    return sinh(near) * (excess - excess.detach().amax(-1, keepdim=True)).exp()


def _plane_distances(
    layer: str, x: Tensor, weight: Tensor, bias: Tensor | None, manifold: Manifold, model: type
) -> Tensor:
    """‖z‖ asinh(cosh(a) ẑ·x - sinh(a) x0) at c = 1, with z and a scaled as the model has them.

    The two terms cancel near a far hyperplane, so they are taken in the widest dtype.
    """
    check_manifold(layer, "manifold", manifold, model)
    check_features(layer, x, manifold, -1, weight.shape[-1])
    space = to_unit_space(manifold, x)
    normals, lengths = unit_normals(weight.to(space.dtype))
    product = torch.float32 if is_autocast(x.device) else wide_dtype(x.device)
    height = nn.functional.linear(space.to(product), normals.to(product)).to(space.dtype)
    if bias is not None:
        offsets = bias.to(space.dtype) * (origin_scale(manifold) * manifold.c.sqrt())
        time = time_of((space * space).sum(-1, keepdim=True))
        height = cosh(offsets) * height - sinh(offsets) * time
    return asinh(height) * (origin_scale(manifold) * lengths)


@step()
def lorentz_mlr(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, manifold: Lorentz
) -> Tensor:
    """:class:`~hypermath.nn.LorentzMLR`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> lorentz = hm.Lorentz()
    >>> x = lorentz.random_normal(8, 4)
    >>> hm.nn.functional.lorentz_mlr(x, torch.randn(10, 4), manifold=lorentz).shape
    torch.Size([8, 10])
    """
    distances = _plane_distances("LorentzMLR", x, weight, bias, manifold, Lorentz)
    return cast(distances / manifold.c.sqrt(), result_dtype(x))


@step()
def poincare_mlr(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, manifold: PoincareBall
) -> Tensor:
    """:class:`~hypermath.nn.PoincareMLR`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> ball = hm.PoincareBall()
    >>> x = ball.random_normal(8, 4)
    >>> hm.nn.functional.poincare_mlr(x, torch.randn(10, 4), manifold=ball).shape
    torch.Size([8, 10])
    """
    distances = _plane_distances("PoincareMLR", x, weight, bias, manifold, PoincareBall)
    return cast(distances / manifold.c.sqrt(), result_dtype(x))


@step(gives=-1)
def poincare_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, manifold: PoincareBall
) -> Tensor:
    """:class:`~hypermath.nn.PoincareLinear`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> ball = hm.PoincareBall()
    >>> x = ball.random_normal(8, 4)
    >>> hm.nn.functional.poincare_linear(x, torch.randn(10, 4), manifold=ball).shape
    torch.Size([8, 10])
    """
    distances = _plane_distances("PoincareLinear", x, weight, bias, manifold, PoincareBall)
    return from_unit_space(manifold, space_at_distances(distances), result_dtype(x))


class _Hyperplanes(Loadable):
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
        return None if self.bias is None else self.bias / self.scale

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
        return self.scale * lorentz_mlr(x, self.weight, self._offsets(), manifold=self.manifold)


class PoincareMLR(_MLR):
    """The ball's MLR (Shimizu et al., 2021): twice :class:`LorentzMLR`, with a = 2 ``bias``.

    >>> ball = hm.PoincareBall()
    >>> hm.nn.PoincareMLR(4, 10, manifold=ball)(ball.origin(8, 4)).shape
    torch.Size([8, 10])
    """

    _model = PoincareBall
    manifold: PoincareBall

    def forward(self, x: Tensor) -> Tensor:
        return self.scale * poincare_mlr(x, self.weight, self._offsets(), manifold=self.manifold)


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
