"""Signed distances of points to many hyperplanes, and the point that lies at given distances.

In Klein's model a hyperplane is flat, so all the distances follow from one matrix product. It
cancels near a far hyperplane, and is taken in the widest dtype unless autocast asks for speed.
"""

import math

import torch
from torch import Tensor, nn

from .._core import modes
from .._core.checks import check_count
from .._core.dtypes import result_dtype
from .._core.products import wide_linear
from .._engine import kernels
from .._engine.algebra import Algebra
from .._engine.formula import Formula, Wide
from .._geometry import ball, planes
from ..manifolds import Manifold, PoincareBall
from ..manifolds._checks import check_manifold
from ._compile_once import CompilesOnce

_FEW = 8  # up to so many points, reading the weights once for each beats making a wide copy


def are_few_points(x: Tensor, *others: Tensor) -> bool:
    """Whether one kernel should take these points, with no matrix product."""
    is_direct = kernels.are_used(x, *others) and not modes.needs_grad(x, *others)
    return is_direct and math.prod(x.shape[:-1]) <= _FEW


def plane_distances(
    x: Tensor, weight: Tensor, bias: Tensor | None, manifold: Manifold, as_logits: bool = True
) -> Tensor:
    """‖z‖ times the distances: as logits at c, or else at c = 1 and in the widest dtype."""
    dtype, c = result_dtype(x), manifold.c
    model = isinstance(manifold, PoincareBall), manifold.store_time
    plane = manifold._chart.origin_scale, as_logits
    bias = weight.new_zeros(()) if bias is None else bias.unsqueeze(-1)
    if are_few_points(x, weight, bias, c):
        points, times = _klein_points.results((*model, True), dtype, (x.unsqueeze(-2), c))
        return _distances_without_product(plane, dtype, (points, times, weight, bias, c), False)
    wide = not modes.is_autocast(x.device)
    rows = x if x.dim() == 2 else x.reshape(-1, x.shape[-1])
    points, times = _klein_points.results((*model, wide), dtype, (rows, c))
    normals, coshes, gains = _klein_planes.results((*plane, wide), dtype, (weight, bias, c))
    products = wide_linear(points, normals, dtype)
    distances = _distances((as_logits,), dtype, (products, times, coshes.mT, gains.mT))
    return distances if x.dim() == 2 else distances.view(*x.shape[:-1], len(weight))


def point_at_distances(distances: Tensor, manifold: PoincareBall, dtype: torch.dtype) -> Tensor:
    """The point whose distances to the axes' hyperplanes, at c = 1, lie on the last axis."""
    fixed = distances.detach()
    ends = fixed.amin(-1, True), fixed.amax(-1, True)
    return _point_at((), dtype, (distances, *ends, manifold.c))


@Formula
def _klein_points(
    dtype: torch.dtype, in_ball: bool, timed: bool, wide: bool, x: Tensor, c: Tensor
) -> tuple[Tensor | Wide, Wide]:
    alg = Algebra(c, dtype)
    divisor = ball.divisor(alg, x) if in_ball else 1.0
    point, time = planes.klein_point(alg, x[..., 1:] if timed else x, divisor)
    return Wide(point) if wide else point, Wide(time)


def _klein_plane(
    scale: float, as_logits: bool, z: Tensor, bias: Tensor, c: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """z and the bias count in the model's coordinates at the origin, which have this ``scale``."""
    normal, length = planes.unit_normal(z)
    offset = (bias * (scale * c.sqrt())).expand_as(length)
    return *planes.klein_plane(normal, offset), length * (scale / c.sqrt() if as_logits else scale)


@Formula
def _klein_planes(
    dtype: torch.dtype, scale: float, as_logits: bool, wide: bool, *tensors: Tensor
) -> tuple[Tensor | Wide, Wide, Wide]:
    plane, cosh, gain = _klein_plane(scale, as_logits, *tensors)
    return Wide(plane) if wide else plane, Wide(cosh), Wide(gain)


@Formula
def _distances(
    dtype: torch.dtype, as_logits: bool, product: Tensor, time: Tensor, cosh: Tensor, gain: Tensor
) -> Tensor | Wide:
    distances = planes.klein_distance(product, time, cosh) * gain
    return distances if as_logits else Wide(distances)


@Formula
def _distances_without_product(
    dtype: torch.dtype, scale: float, as_logits: bool, point: Tensor, time: Tensor, *rest: Tensor
) -> Tensor | Wide:
    plane, cosh, gain = _klein_plane(scale, as_logits, *rest)
    return _distances.function(dtype, as_logits, (point * plane).sum(-1, True), time, cosh, gain)


@Formula
def _point_at(
    dtype: torch.dtype, distances: Tensor, low: Tensor, high: Tensor, c: Tensor
) -> Tensor:
    return planes.ball_at_distances(Algebra(c, dtype), distances, torch.maximum(-low, high))


class HyperplaneLayer(CompilesOnce):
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
