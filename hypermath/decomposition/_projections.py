"""Projections onto the subspace of K orthonormal directions, on space coordinates at c = 1."""

import torch
from torch import Tensor

from .._core.checks import check_floating
from .._core.dtypes import result_dtype, wide_dtype
from .._core.validation import is_validating, require
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._engine.tracing import use_doubled_digits
from .._geometry.hyperboloid import time_of
from .._geometry.planes import exp_busemann
from ..manifolds import Manifold
from ..manifolds._chart import CHARTS, OPERATION
from ..manifolds._checks import check_manifold
from ..manifolds._operations import BUSEMANN, FROM_EUCLIDEAN
from ..manifolds._unit_curvature import UNIT
from ..manifolds._watching import watchable


def _split(x: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """The coordinates along the directions, and the squared rest, taken without cancellation."""
    along = x @ directions.mT
    return along, (x - along @ directions).square().sum(-1, keepdim=True)


def _time_less_sum(along: Tensor, rest: Tensor, h2: Tensor | float = 1.0) -> Tensor:
    """x0 - Σp. Time less the largest coordinate cancels near that direction's ideal point."""
    time = (h2 + rest + along.square().sum(-1, keepdim=True)).sqrt()
    largest, place = along.max(-1, keepdim=True)
    others = along.masked_fill(place == torch.arange(along.shape[-1], device=along.device), 0)
    behind = exp_busemann(time, largest, rest + others.square().sum(-1, keepdim=True), h2)
    return behind - others.sum(-1, keepdim=True)


def along_geodesics(x: Tensor, directions: Tensor) -> Tensor:
    """The nearest point of the subspace."""
    along, rest = _split(x, directions)
    return along / time_of(rest)


def along_tangents(x: Tensor, directions: Tensor) -> Tensor:
    """The Euclidean projection in the origin's tangent space."""
    return UNIT.from_euclidean(UNIT.to_euclidean(x) @ directions.mT)


def along_horospheres(x: Tensor, directions: Tensor) -> Tensor:
    """The point of the subspace that has the same Busemann coordinates."""
    if len(directions) == 1 < x.shape[-1]:
        return _onto_axis(("hyperboloid", False), x.dtype, (x, directions[0], x.new_ones(())))
    return _along_several(x, directions)


def _along_several(x: Tensor, directions: Tensor, h: Tensor | float = 1.0) -> Tensor:
    """That point is p + t·1. Both x and the result are still to be divided by h.

    The directions' ideal points have the Gram matrix I - 11ᵀ. Solving it by Sherman-Morrison leaves
    (K - 1) t² - 2 m t - ρ² = 0, with m = x0 - Σp and ρ² the squared rest. Each of the root's two
    forms is used where it does not cancel.
    """
    count = len(directions)
    if count == x.shape[-1]:  # a rotation; the root would fold the points with m < 0
        return x @ directions.mT
    along, rest = _split(x, directions)
    m = _time_less_sum(along, rest, h * h)
    square = m * m + (count - 1) * rest
    total = m.abs() + square.masked_fill(square == 0, 1).sqrt()
    return along - torch.where(m >= 0, rest / total, total / (count - 1))


def sinh2_to_hull(x: Tensor, directions: Tensor) -> Tensor:
    """sinh² of the distance to the subspace that K > 1 ideal points span, without the origin.

    Within the directions' span, its unit normal is (1, 1, …, 1) / √(K - 1).
    """
    along, rest = _split(x, directions)
    return rest + _time_less_sum(along, rest).square() / (directions.shape[-2] - 1)


def onto_hull(x: Tensor, directions: Tensor) -> Tensor:
    """The nearest point of that subspace. Its first i axes span the first i + 1 ideal points."""
    count = directions.shape[-2]
    sizes = torch.arange(1, count, dtype=x.dtype, device=x.device).unsqueeze(-1)
    places = torch.arange(count, device=x.device)
    contrasts = (places < sizes).to(x.dtype) - sizes * (places == sizes)
    helmert = contrasts / (sizes * (sizes + 1)).sqrt()
    return x @ (helmert @ directions).mT / time_of(sinh2_to_hull(x, directions))


@watchable(gives=-1)
def horospherical_projection(x: Tensor, directions: Tensor, manifold: Manifold) -> Tensor:
    """Project points along horospheres onto the subspace of K ideal points (Chami et al., 2021).

    It keeps every Busemann coordinate ``manifold.busemann(direction, x)``, and lengthens no
    distance. It is differentiable in the points, the directions and c.

    Args:
        x: points of dimension n, with any leading axes.
        directions: ``(K, n)``, with orthonormal rows. Any others give NaN.

    Returns:
        Points of the same model with dimension K, whose axes are the directions.

    >>> ball = hm.PoincareBall()
    >>> x, direction = torch.tensor([0.0, 0.5]), torch.tensor([[1.0, 0.0]])
    >>> y = hm.decomposition.horospherical_projection(x, direction, ball)
    >>> ball.busemann(direction[0], x), ball.busemann(torch.ones(1), y)
    (tensor(0.5108), tensor(0.5108))
    """
    name = "horospherical_projection"
    check_manifold(name, "manifold", manifold)
    manifold._check(name, {"x": x})
    check_floating(name, "directions", directions)
    n = x.shape[-1] - int(manifold.store_time)
    if directions.dim() != 2 or directions.shape[1] != n or not 1 <= len(directions) <= n:
        raise ValueError(
            f"{name}: directions must have the shape (K, {n}) with 1 <= K <= {n}, got "
            f"{tuple(directions.shape)}"
        )
    frame = directions.to(wide_dtype(x.device))
    identity = torch.eye(len(frame), dtype=frame.dtype, device=frame.device)
    defect = frame @ frame.mT - identity
    orthonormal = defect.abs().amax() < max(1e-4, 4 * torch.finfo(directions.dtype).eps)
    if is_validating():
        require(name, "directions", orthonormal, "must have orthonormal rows; see torch.linalg.qr")
    # A far point would magnify the directions' own rounding, so polish it away.
    frame = (identity - defect / 2).masked_fill(~orthonormal, torch.nan) @ frame
    frame = frame - (frame @ frame.mT - identity) @ frame / 2  # and from the gradient
    model, dtype = (manifold._chart.name, manifold.store_time), result_dtype(x)
    c = manifold._c_beside(x)
    if len(frame) == 1 < n:
        return _onto_axis(model, dtype, (x, frame[0], c))
    z, h = _lifted.results(model, frame.dtype, (x, c))
    return _lowered(model, dtype, (_along_several(z, frame, h), h, c))


@Formula
def _lifted(
    dtype: torch.dtype, chart: str, timed: bool, x: Tensor, c: Tensor
) -> tuple[Tensor, Tensor]:
    """The point as z / h at c = 1. Far out, the quotient's radial slope would be all noise."""
    z, h = CHARTS[chart].lift_as_ratio(Algebra(c, dtype, timed), x)
    return z[..., int(timed) :] * c.sqrt(), torch.ones_like(x[..., :1]) * h


@Formula
def _lowered(
    dtype: torch.dtype, chart: str, timed: bool, z: Tensor, h: Tensor, c: Tensor
) -> Tensor:
    use_doubled_digits()  # a chart's radial slope is a difference
    return CHARTS[chart].lower(Algebra(c, dtype, timed), z / (h * c.sqrt()))


@Formula
def _onto_axis(
    dtype: torch.dtype, chart: str, timed: bool, x: Tensor, direction: Tensor, c: Tensor
) -> Tensor:
    """For one ideal point, the Busemann coordinate is the signed distance from the origin."""
    use_doubled_digits()
    level = OPERATION.function(dtype, BUSEMANN.name, chart, timed, direction, x, c)
    return OPERATION.function(dtype, FROM_EUCLIDEAN.name, chart, timed, -level, c)
