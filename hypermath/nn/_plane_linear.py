"""Linear layers whose new coordinates follow from signed distances to hyperplanes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .._core.dtypes import result_dtype
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._geometry import planes
from .._geometry.hyperboloid import as_point, last_radius
from ..manifolds import Lorentz, PoincareBall
from ..manifolds._checks import check_manifold
from ..manifolds._watching import watchable
from ._base import check_callable
from ._compile_once import compiled_once
from ._features import check_features
from ._linear import space_and_squares, with_time_term
from ._planes import HyperplaneLayer, plane_distances, point_at_distances


@watchable(gives=-1)
@compiled_once
def lorentz_plane_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: Callable[[Tensor], Tensor] | None = None,
    *,
    manifold: Lorentz,
) -> Tensor:
    """:class:`~hypermath.nn.LorentzPlaneLinear`, with ``weight`` ``(out, in)``.

    >>> lorentz = hm.Lorentz()
    >>> x, weight = lorentz.random_normal(8, 4), torch.randn(2, 4)
    >>> hm.nn.functional.lorentz_plane_linear(x, weight, torch.ones(2), manifold=lorentz).shape
    torch.Size([8, 3])
    """
    check_manifold("LorentzPlaneLinear", "manifold", manifold, Lorentz)
    check_features("LorentzPlaneLinear", x, manifold, -1, weight.shape[-1])
    dtype, timed, c = result_dtype(x), manifold.store_time, manifold.c
    bias = weight.new_zeros(()) if bias is None else bias.unsqueeze(-1)
    normals, time_weight = _tied_weights.results((), weight.dtype, (weight, bias, c))
    space, squares = space_and_squares(x, timed)
    terms = nn.functional.linear(space, normals), squares, time_weight.squeeze(-1), c
    if activation is None:
        return with_time_term((timed, True), dtype, terms)
    return _stopped((timed,), dtype, (activation(with_time_term((False, False), dtype, terms)), c))


@watchable(gives=-1)
@compiled_once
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


@Formula
def _tied_weights(dtype: torch.dtype, u: Tensor, a: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """The weights and time weights of ``LorentzLinear``."""
    return planes.ambient_normal(u, a * c.sqrt(), last_radius(dtype))


@Formula
def _stopped(dtype: torch.dtype, timed: bool, space: Tensor, c: Tensor) -> Tensor:
    return as_point(Algebra(c, dtype, timed), space)


class LorentzPlaneLinear(HyperplaneLayer):
    r"""Each new space coordinate is ‖u‖ times the sinh of the signed distance to a hyperplane.

    .. math:: y_k = h\left(\cosh\theta \; u \cdot x_s - \|u\| \sinh\theta \; x_0\right), \qquad
        \theta = \sqrt c \, a / \|u\|

    This is the layer of FGG-LNN (2026), with u row k of ``weight``, a its ``bias``, and h the
    ``activation``, if there is one. The plane lies at the distance a / ‖u‖ from the origin, near
    which the layer gives u·x - a. It is :class:`LorentzLinear` with its weights so tied, and its
    results can grow exponentially with the bias, where those of that layer grow in proportion.

    >>> lorentz = hm.Lorentz()
    >>> hm.nn.LorentzPlaneLinear(4, 2, torch.relu, manifold=lorentz)(lorentz.origin(8, 4)).shape
    torch.Size([8, 3])
    """

    _model = Lorentz
    manifold: Lorentz

    def __init__(
        self,
        in_features: int,
        out_features: int,
        activation: Callable[[Tensor], Tensor] | None = None,
        *,
        manifold: Lorentz,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype, manifold=manifold)
        check_callable("LorentzPlaneLinear", "activation", activation)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        weights = self.weight, self.bias
        return lorentz_plane_linear(x, *weights, self.activation, manifold=self.manifold)


class PoincareLinear(HyperplaneLayer):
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
