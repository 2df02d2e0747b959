"""The numbers of Lorentz batch norm, for each pixel.

Log, transport, scale, transport and exp amount to a boost from the centroid μ to the origin, a
radial scaling, and a boost to β. So each output is ``a * rest + b * axis + e * β`` with three
numbers a pixel, where the axis points at μ and the pixel is ``along * axis + rest``. Taking dot
products of that rest, and not of the pixel, keeps a tight batch far from the origin exact.
"""

from collections.abc import Callable

from torch import Tensor

from .._core.scalars import sinhc
from . import hyperboloid
from .distance import over_sinh
from .hyperboloid import time2_of, time_of
from .means import mean_norm

Average = Callable[[Tensor], Tensor]
"""The mean over the batch and the pixels, keeping both axes."""


def coefficients(
    variance: Tensor | None,
    eps: float,
    average: Average,
    along: Tensor,
    rest_square: Tensor,
    overlap: Tensor,
    rest_target: Tensor,
    gram: Tensor,
    gain: Tensor,
    c: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The weights of the rest, the axis and β, the divisor of the centroid, and the variance.

    ``overlap`` and ``rest_target`` are the rest's products with the axis and β. ``gram`` has
    those of the two with each other.
    """
    axis_square, axis_target, target_square = gram[0, 0], gram[0, 1], gram[1, 1]
    overlap, rest_target, rest_square = overlap * c, rest_target * c, rest_square * c
    square = rest_square + along * (2 * overlap + along * axis_square)

    def pair_with(h: "Tensor | float") -> hyperboloid.Pair:  # quoted for torch 2.9's compiler
        """Each pixel and the point ``axis / h``. Only numbers are needed, and no vectors."""
        centre_square, steps, unused = axis_square / (h * h), along * h, gram
        centre = hyperboloid.Point(unused, centre_square, time2_of(centre_square))
        return hyperboloid.pair_from_split(
            centre, square, steps, steps - 1, unused, overlap / h, rest_square
        )

    p, h = pair_with(1.0), gram.new_ones(())
    if variance is None:
        h = mean_norm(p.base, average(p.sinh2_half).squeeze())
        p = pair_with(h)
    shrink = over_sinh(p.sinh2_half)  # d / sinh d
    distances = 4 * p.sinh2_half * shrink * ((1 + p.sinh2_half) * shrink)
    variance = average(distances).squeeze() if variance is None else variance.squeeze()

    # At the origin the pixel is rest + from_axis * axis, of length sinh d. Move it to stretch * d.
    from_axis = hyperboloid.along_at_origin(p.base, hyperboloid.heading(p)) / h
    stretch = gain / (variance / c + eps).sqrt().to(gain.dtype)
    ratio = stretch * sinhc(stretch * stretch * distances, stop=hyperboloid.last_radius(gain.dtype))
    from_rest, time = ratio * shrink, time_of(ratio * distances * ratio)
    overlap_target = from_rest * (rest_target + from_axis * axis_target)
    from_target = time + overlap_target / (1 + time_of(target_square))
    return from_rest, from_rest * from_axis, from_target, h.detach(), variance.detach()
