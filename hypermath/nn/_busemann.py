"""Class logits from Busemann functions: row programs around one matrix product.

The product cancels for a far point near a class's direction, so it is taken in the widest dtype.
Where values can be read, only the rows that hold such a pair need that.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core import modes, torch_private
from .._core.checks import check_count
from .._core.dtypes import cast, result_dtype, wide_dtype, widen, working_dtype
from .._core.products import wide_linear
from .._core.scalars import times
from .._engine import kernels
from .._engine.algebra import Algebra
from .._engine.formula import Formula, Unchanged, Wide
from .._geometry import planes
from .._geometry.hyperboloid import time_of
from ..manifolds import Manifold
from ..manifolds._chart import CHARTS
from ..manifolds._checks import check_manifold
from ..manifolds._operations import BUSEMANN
from ..manifolds._watching import watchable
from ._compile_once import compiled_once
from ._mlr import MLR, logits_along
from ._planes import are_few_points

_NEAR = 0.75  # up to this v·x / x0, the difference x0 - v·x magnifies a rounding at most 3 times
_MAGNIFICATION = 2.0**27, 2.0**10  # of a float64 rounding, for narrower logits and for float64
_BLOCK = 512  # rows, whose wide copy stays in the cache

_Model = tuple[str, bool, bool]
"""The chart, whether a time is stored, and whether the result is float64."""


@watchable()
@compiled_once
def busemann_mlr(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, manifold: Manifold, dim: int = -1
) -> Tensor:
    """:class:`~hypermath.nn.BusemannMLR`, with ``weight`` ``(out, in)`` and ``bias`` ``(out,)``.

    >>> ball, x = hm.PoincareBall(), torch.tensor([0.5, 0.0])
    >>> hm.nn.functional.busemann_mlr(x, torch.eye(2), manifold=ball)
    tensor([ 1.0986, -0.5108])
    """
    check_manifold("BusemannMLR", "manifold", manifold)
    return logits_along("BusemannMLR", _logits, x, weight, bias, manifold, dim)


class BusemannMLR(MLR):
    r"""Class logits from how far a point has come towards each class's point at infinity.

    .. math:: -\alpha \, B_v(x) + b, \qquad
        B_v(x) = \frac{1}{\sqrt c} \log \sqrt c \, (x_0 - v \cdot x_s)

    This is the head of Chen et al. (2026). A row of ``weight`` is α times the unit vector v, and
    :math:`B_v` is :meth:`~hypermath.Manifold.busemann`. It takes any hyperbolic model, and the same
    weights give the same logits in each. Near the origin it acts as ``nn.Linear`` does on the input
    of :class:`ExpMap`. ``scale`` and ``dim`` are those of :class:`LorentzMLR`. Autocast leaves its
    product alone, as half precision could not tell nearby directions apart.

    >>> klein = hm.Klein()
    >>> hm.nn.BusemannMLR(4, 10, manifold=klein)(klein.origin(8, 4)).shape
    torch.Size([8, 10])
    """

    _model = Manifold

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Manifold,
        scale: float = 1.0,
        dim: int = -1,
    ) -> None:
        sizes = in_features, check_count("BusemannMLR", "num_classes", num_classes)
        super().__init__(*sizes, bias, device, dtype, manifold=manifold, scale=scale, dim=dim)

    def _slope(self) -> float:
        return 1.0

    def forward(self, x: Tensor) -> Tensor:
        logits = busemann_mlr(x, self.weight, self._offsets(), manifold=self.manifold, dim=self.dim)
        return times(logits, self.scale)


def _logits(x: Tensor, weight: Tensor, bias: Tensor | None, manifold: Manifold) -> Tensor:
    dtype, wide, c = result_dtype(x), wide_dtype(x.device), manifold.c
    model = manifold._chart.name, manifold.store_time, dtype == torch.float64
    bias = weight.new_zeros(()) if bias is None else bias
    if are_few_points(x, weight, bias, c):
        given = *_lifted(x.unsqueeze(-2), c, model, wide)[:3], weight, bias.unsqueeze(-1), c
        logits = _logits_without_product((manifold.store_time,), dtype, given, False)
        return _with_exact_far_pairs(logits, given[2], x, weight, bias, manifold)
    rows = x if x.dim() == 2 else x.reshape(-1, x.shape[-1])
    work = working_dtype(dtype) if x.is_cpu and kernels.are_used(x, weight, c) else wide
    vectors, factors, squares, limits = _lifted(rows, c, model, work)
    units, gains = _directions_and_gains.results((manifold.store_time,), work, (weight, c))
    with modes.without_autocast(x.device):
        products = wide_linear(vectors, units, dtype)
    offsets = [] if work == wide else _redo_near_rows_(products, limits, rows, weight, c, model)
    logits = _logits_of_products((), dtype, (products, factors, squares, gains.mT, bias, *offsets))
    logits = _with_exact_far_pairs(logits, squares, rows, weight, bias, manifold)
    return logits if x.dim() == 2 else logits.view(*x.shape[:-1], len(weight))


def _lifted(x: Tensor, c: Tensor, model: _Model, dtype: torch.dtype) -> Sequence[Tensor]:
    return _points.results((*model, x.dtype == dtype), dtype, (x, c))


@torch.no_grad()
def _redo_near_rows_(
    products: Tensor, limits: Tensor, x: Tensor, weight: Tensor, c: Tensor, model: _Model
) -> list[Tensor]:
    """Take the rows with a near pair again. Each is then held less an offset, which is returned.

    The offset is the row's norm, so that float32 holds the small differences from it. Gradients
    keep the narrow product, and lose no more by it than by the rounding of x.
    """
    near = (products.amax(-1, True) > limits).nonzero()[:, 0]
    if not len(near):
        return []
    units = _directions_and_gains((model[1],), torch.float64, (weight, c))
    offsets = torch.zeros_like(limits, dtype=torch.float64)
    for block in near.split(_BLOCK):
        vectors, factors, squares, _ = _lifted(x.index_select(0, block), c, model, torch.float64)
        norms = squares.sqrt() / factors
        offsets.index_copy_(0, block, norms)
        products.index_copy_(0, block, (vectors @ units.mT).sub_(norms).float())
    return [offsets]


def _with_exact_far_pairs(
    logits: Tensor, squares: Tensor, x: Tensor, weight: Tensor, bias: Tensor, manifold: Manifold
) -> Tensor:
    """Take the operation itself where even a float64 product cancels, if values can be read.

    The product's rounding is magnified by x0 / exp B, which is at most 2 x0².
    """
    limit = _MAGNIFICATION[logits.dtype == torch.float64]
    if not x.is_cpu or not x.numel() or modes.is_transformed(x, weight, bias, manifold.c):
        return logits
    if torch_private.is_symbolic() or squares.detach().max().item() < limit / 2:
        return logits
    with torch.no_grad():
        logs = (time_of(squares).view(*x.shape[:-1], 1) / limit).log()
        lengths = torch.linalg.vector_norm(widen(weight), dim=-1) / manifold.c.sqrt()
        least = torch.addcmul(widen(bias), logs, lengths, value=-1)
        *rows, classes = places = ((logits > least) & (lengths > 0)).nonzero().unbind(-1)
    if not len(classes):
        return logits
    own = widen(weight[classes])
    levels = manifold._compute(BUSEMANN, [own, widen(x[tuple(rows)])], False)
    exact = bias.expand(len(weight))[classes] - torch.linalg.vector_norm(own, dim=-1) * levels
    return logits.index_put(places, cast(exact, logits.dtype))


@Formula
def _points(
    dtype: torch.dtype, chart: str, timed: bool, exact: bool, uncast: bool, x: Tensor, c: Tensor
) -> tuple[Tensor | Unchanged, Wide, Wide, Tensor]:
    """Vectors for the product, and their factor and squared norm on the hyperboloid of c = 1.

    The last result is the product from which a pair is near.
    """
    alg = Algebra(c, torch.float64 if exact else torch.float32, timed)
    vector, divisor = CHARTS[chart].lift_as_ratio(alg, x)
    space = vector[..., 1:] if timed else vector
    square = alg.dot(space, space) / (divisor * divisor)
    factor = torch.ones_like(square) * c.sqrt() / divisor
    if vector is not x:  # so the radius takes no slope from the narrow product, for x may be finer
        size = time_of(square) * divisor
        vector, factor = vector / size, factor * size
    limit = (_NEAR * time_of(square) / factor).detach()
    return Unchanged(0) if uncast and vector is x else vector, Wide(factor), Wide(square), limit


def _direction_and_gain(timed: bool, weight: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """v, with a zero to meet a stored time, and the factor on the Busemann function of c = 1."""
    unit, length = planes.unit_normal(weight)
    return torch.cat([torch.zeros_like(length), unit], -1) if timed else unit, -length / c.sqrt()


@Formula
def _directions_and_gains(
    dtype: torch.dtype, timed: bool, weight: Tensor, c: Tensor
) -> tuple[Tensor, Wide]:
    unit, gain = _direction_and_gain(timed, weight, c)
    return unit, Wide(gain)


@Formula
def _logits_of_products(
    dtype: torch.dtype,
    product: Tensor,
    factor: Tensor,
    square: Tensor,
    gain: Tensor,
    bias: Tensor,
    offset: Tensor | None = None,
) -> Tensor:
    along = (product if offset is None else product + offset) * factor
    return torch.addcmul(bias, gain, planes.busemann_of_product(along, square))


@Formula
def _logits_without_product(dtype: torch.dtype, timed: bool, *tensors: Tensor) -> Tensor:
    vector, factor, square, weight, bias, c = tensors
    unit, gain = _direction_and_gain(timed, weight, c)
    product = (vector * unit).sum(-1, True)
    return _logits_of_products.function(dtype, product, factor, square, gain, bias)
