"""The Lorentz fully connected layer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._core.checks import check_count
from .._core.dtypes import result_dtype
from .._core.elementary import sigmoid
from .._core.torch_private import is_hooked
from .._engine.algebra import Algebra
from .._engine.formula import Formula, Unchanged, Wide
from .._geometry.hyperboloid import as_point, stored, time_of
from ..manifolds import Lorentz
from ..manifolds._checks import check_manifold
from ..manifolds._watching import is_watched, watchable
from ._compile_once import CompilesOnce, compiled_once
from ._features import check_features

_INITIAL_SCALE = 10.0


@watchable(gives=-1)
@compiled_once
def lorentz_linear(
    x: Tensor,
    weight: Tensor,
    time_weight: Tensor,
    bias: Tensor | None = None,
    *,
    manifold: Lorentz,
    scale: Tensor | None = None,
    stop: bool = True,
) -> Tensor:
    """:class:`~hypermath.nn.LorentzLinear`, with ``weight`` ``(out, in)``.

    ``time_weight`` and ``bias`` have the shape ``(out,)``. With ``scale``, which is λ, each has one
    more row, the first, for the gate. Unless ``stop`` is false, results stop at the last radius.

    >>> lorentz = hm.Lorentz()
    >>> x, weight = lorentz.random_normal(8, 4), torch.randn(2, 4)
    >>> hm.nn.functional.lorentz_linear(x, weight, torch.zeros(2), manifold=lorentz).shape
    torch.Size([8, 3])
    """
    check_manifold("LorentzLinear", "manifold", manifold, Lorentz)
    check_features("LorentzLinear", x, manifold, -1, weight.shape[-1])
    space, squares = space_and_squares(x, manifold.store_time)
    tensors = [nn.functional.linear(space, weight, bias), squares, time_weight, manifold.c]
    tensors += [] if scale is None else [scale]
    return with_time_term((manifold.store_time, stop), result_dtype(x), tensors)


def space_and_squares(x: Tensor, timed: bool) -> Sequence[Tensor]:
    """The space coordinates, for a product with the weights, and their squared norm."""
    if timed or not torch.compiler.is_compiling():
        return _with_squares.results((timed,), x.dtype, [x])
    return x, _squares((), x.dtype, [x])  # a custom operator could hand x on only as a copy


@Formula
def _with_squares(dtype: torch.dtype, timed: bool, x: Tensor) -> tuple[Tensor | Unchanged, Wide]:
    space = x[..., 1:] if timed else x
    return space if timed else Unchanged(0), Wide((space * space).sum(-1, True))


@Formula
def _squares(dtype: torch.dtype, x: Tensor) -> Wide:
    return _with_squares.function(dtype, False, x)[1]


@Formula
def with_time_term(
    dtype: torch.dtype,
    timed: bool,
    stop: bool,
    product: Tensor,
    squares: Tensor,
    weight: Tensor,
    c: Tensor,
    scale: Tensor | None = None,
) -> Tensor:
    """The layer's points, from that product and the squares that the input's time follows from."""
    space = torch.addcmul(product, time_of(squares, c), weight)
    if scale is not None:
        gate, direction = space[..., :1], space[..., 1:]
        square = (direction * direction).sum(-1, True)
        space = direction * (scale * sigmoid(gate) / square.masked_fill(square == 0, 1).sqrt())
    return (as_point if stop else stored)(Algebra(c, dtype, timed), space)


class LorentzLinear(nn.Linear, CompilesOnce):
    r"""An affine map of the whole ambient point gives the new space coordinates.

    .. math:: y_s = W x_s + w_t x_0 + b

    This is Equation 31 of Bdeir et al. (2024). ``time_weight``, :math:`w_t`, starts at zero. With
    ``normalize``, an extra first row :math:`\alpha_0` of the affine map gates the length
    (Chen et al., 2021), and :math:`\lambda`, ``exp(log_scale)``, is learned from 10:

    .. math:: y_s = \lambda \, \sigma(\alpha_0) \, \alpha_{1:} / \|\alpha_{1:}\|

    Points of dimension ``in_features`` on the last axis become points of ``out_features``.

    >>> lorentz = hm.Lorentz()
    >>> hm.nn.LorentzLinear(4, 2, manifold=lorentz)(lorentz.origin(8, 4)).shape
    torch.Size([8, 3])
    """

    stops = True  # false in a copy that must keep its original's outputs

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Lorentz,
        normalize: bool = False,
    ) -> None:
        check_manifold("LorentzLinear", "manifold", manifold, Lorentz)
        check_count("LorentzLinear", "in_features", in_features)
        rows = check_count("LorentzLinear", "out_features", out_features) + bool(normalize)
        super().__init__(in_features, rows, bias, device, dtype)
        self.manifold, self.out_features, self.normalize = manifold, out_features, normalize
        self.time_weight = nn.Parameter(self.weight.new_zeros(rows))
        start = self.weight.new_full((1,), math.log(_INITIAL_SCALE))
        self.log_scale = nn.Parameter(start) if normalize else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if hasattr(self, "time_weight"):  # not yet, when nn.Linear's constructor calls
            nn.init.zeros_(self.time_weight)
            if self.log_scale is not None:
                nn.init.constant_(self.log_scale, math.log(_INITIAL_SCALE))

    def forward(self, input: Tensor) -> Tensor:
        scale = None if self.log_scale is None else self.log_scale.exp()
        weights = self.weight, self.time_weight, self.bias
        return lorentz_linear(input, *weights, manifold=self.manifold, scale=scale, stop=self.stops)

    def extra_repr(self) -> str:
        return super().extra_repr() + (", normalize=True" if self.normalize else "")


def can_inline(*layers: nn.Module) -> bool:
    """Whether these are plain linear layers, whose calls nothing would miss.

    A larger layer may then take their steps itself, and make no time that it would only drop.
    """
    plain = [type(x) is LorentzLinear and not (x.normalize or is_hooked(x)) for x in layers]
    return all(plain) and not is_watched()


def linear_terms(layer: LorentzLinear, space: Tensor, squares: Tensor) -> list[Tensor]:
    """The tensors for :func:`with_time_term`."""
    product = nn.functional.linear(space, layer.weight, layer.bias)
    return [product, squares, layer.time_weight, layer.manifold.c]


def inlined(layer: LorentzLinear, space: Tensor, squares: Tensor, timed: bool) -> Tensor:
    """The result of a layer that passes :func:`can_inline`, with a time or without."""
    terms = linear_terms(layer, space, squares)
    return with_time_term((timed, layer.stops), result_dtype(space), terms)
