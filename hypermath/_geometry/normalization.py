"""The numbers of Lorentz batch norm for each pixel, and of its gradient, at c = 1.

Log, transport, scale, transport and exp amount to a boost that takes the centroid μ to the origin
and the pixel x to z, a radial scaling, and a boost to β. The axis is the mean of the pixels' space
coordinates, and x comes as ``along * axis + rest``. Taking dot products of that rest, and not of
the pixel, keeps a tight batch far from the origin exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, addcdiv, addcmul

from .._core.dtypes import cast_all, wide_dtype, widen
from .._core.scalars import asinhc, nonnegative, sinhc
from .hyperboloid import last_radius, time_of

Mean = Callable[[Tensor], Tensor]
"""The mean of one number a pixel over the whole batch."""


class Centred(NamedTuple):
    """The pixels z = ``rest + from_axis * axis``, at the distance d from the origin."""

    from_axis: Tensor
    time: Tensor  # of x
    chord2: Tensor  # 4 sinh²(d/2)
    lead: Tensor  # z·axis / axis_time
    h: Tensor  # μ is axis / h
    axis_time: Tensor  # h μ0
    reach: Tensor  # h (1 + μ0)

    def sinh2(self) -> Tensor:
        return addcmul(self.chord2, self.chord2, self.chord2, value=0.25)


def centre(
    along: Tensor,
    square: Tensor,
    overlap: Tensor,
    axis_square: Tensor,
    axis_time2: Tensor,
    mean: Mean | None,
    dtype: torch.dtype,
) -> Centred:
    """From the rest's products with itself and the axis, in the widest dtype.

    With the share a = x0 / μ0, the vector x - a μ has no time, so its Minkowski square is its
    Euclidean one. That gives 4 sinh²(d/2) = (‖x - a μ‖² + (a - 1)²) / a, and as the mean of cosh d
    is h, it also gives h. Neither has a negative term. Without a ``mean``, the axis is μ itself.
    """
    to_axis = addcmul(overlap, along, axis_square)
    both = overlap + to_axis
    time = time_of(addcmul(square, along, both))
    if mean is None:
        axis_time = axis_time2.sqrt()
    else:  # the ratio is 1, but for the axis's rounding, which far out would move μ a long way
        axis_time = mean(time) * (axis_time2 / (1 + mean(to_axis))).detach()
    share = time / axis_time
    extra = along - share
    square = addcmul(square, extra, addcmul(both, share, axis_square, value=-1))
    h = torch.ones_like(axis_time) if mean is None else mean((square + 1) / share).sqrt()
    share = share * h
    step = share - 1
    chord2 = addcmul(square, step, step) / share
    lead, reach = step.sub(chord2, alpha=0.5), h + axis_time
    wide = addcdiv(extra, lead, reach), time, chord2, lead
    from_axis, time, chord2, lead = cast_all(wide, dtype)
    return Centred(from_axis, time, chord2, lead, h, axis_time, reach)


class Spread(NamedTuple):
    """What sets the factor of all distances. A known variance replaces the batch's."""

    gain: Tensor
    eps: Tensor | float
    variance: Tensor | None
    mean: Mean | None

    def factor(self, distance2: Tensor) -> tuple[Tensor, ...]:
        """The factor, its divisor, the square of that, and the variance."""
        variance = self.variance if self.mean is None else self.mean(distance2)
        assert variance is not None
        divisor2 = variance + self.eps
        deviation = divisor2.sqrt()
        return self.gain / deviation, deviation, divisor2, variance


class Scaled(NamedTuple):
    """The pixels ``ratio * z``, at ``factor`` times the distance, or else at the last radius."""

    ratio: Tensor
    time: Tensor
    variance: Tensor
    length: Tensor  # with the sign of the ratio
    moving: Tensor
    sinh: Tensor
    distance: Tensor
    factor: Tensor
    deviation: Tensor
    divisor2: Tensor


def scale(centred: Centred, square: Tensor, spread: Spread) -> Scaled:
    """``square`` is the rest's. Its rounding bounds ‖z‖² below, as the gradient divides by that."""
    stop, limits = last_radius(square.dtype), torch.finfo(square.dtype)
    sinh = centred.sinh2().maximum(torch.rsub(square, limits.tiny, alpha=-limits.eps)).sqrt_()
    distance = sinh.asinh()
    factor, *divisors, variance = spread.factor(distance * distance)
    wanted = distance * factor
    radius = wanted.clamp(-stop, stop)
    length, time, moving = radius.sinh(), radius.cosh(), radius == wanted
    return Scaled(length / sinh, time, variance, length, moving, sinh, distance, factor, *divisors)


def scale_smoothly(centred: Centred, spread: Spread) -> tuple[Tensor, Tensor, Tensor]:
    """The ratio, the time and the variance of :func:`scale`, with all derivatives even at z = 0."""
    sinh2 = nonnegative(centred.sinh2())
    shrink = asinhc(sinh2)
    distance2 = sinh2 * shrink * shrink
    factor, *_, variance = spread.factor(distance2)
    ratio = factor * shrink * sinhc(factor * factor * distance2, last_radius(sinh2.dtype))
    return ratio, time_of(ratio * sinh2 * ratio), variance


class Moved(NamedTuple):
    """The pixels ``ratio * z + from_target * β``."""

    from_target: Tensor
    z_target: Tensor  # z·β
    axis_target: Tensor
    time: Tensor  # β0
    reach: Tensor  # 1 + β0


def move(
    centred: Centred,
    ratio: Tensor,
    time: Tensor,
    rest_target: Tensor,
    axis_target: Tensor,
    target_time: Tensor,
) -> Moved:
    """The boost to β, from its products with the rest and the axis."""
    z_target, reach = addcmul(rest_target, centred.from_axis, axis_target), 1 + target_time
    return Moved(addcdiv(time, ratio * z_target, reach), z_target, axis_target, target_time, reach)


class Slopes(NamedTuple):
    """Gradients, as weights of z, the axis and β. The upstream gradient g has the ratio's.

    In training, the gradient by each pixel also has the batch's mean of ``shared``, through μ.
    """

    z: Tensor
    axis: Tensor
    target: Tensor
    shared: tuple[Tensor, Tensor, Tensor] | None  # the weights of g, z and β
    # Minus the weight of β in Σ (from_target g + target z), the gradient by β.
    target_by_target: Tensor
    by_factor: Tensor
    by_log_c: Tensor | None


def slopes(
    centred: Centred,
    scaled: Scaled,
    moved: Moved,
    products: tuple[Tensor, ...],
    mean: Mean | None,
    with_c: bool,
) -> Slopes:
    """Undo the three steps. ``products`` are those of g with z, the axis and β."""
    g_z, g_axis, g_target = products
    ratio, sinh, distance, factor = scaled.ratio, scaled.sinh, scaled.distance, scaled.factor
    # Before the boost to β, the gradient is g + shift β.
    shift = g_target / moved.reach
    target = shift * ratio
    outward = addcmul(g_z, shift, moved.z_target).div_(sinh)
    by_radius = (outward * scaled.time).addcmul_(g_target, scaled.length).mul_(scaled.moving)
    by_factor = by_radius * distance
    if mean is not None:
        by_radius = by_radius.addcmul_(distance, mean(by_factor) / scaled.divisor2, value=-1)
    # Before the scaling, it is ratio g + target β + radial z.
    cosh = torch.rsub(centred.chord2, 1, alpha=-0.5)
    radial = by_radius.mul_(factor).div_(cosh).addcmul_(ratio, outward, value=-1).div_(sinh)
    on_axis = (ratio * g_axis).addcmul_(target, moved.axis_target)
    on_axis = on_axis.addcmul_(radial, centred.lead * centred.axis_time).div_(centred.h)
    shared, inward = None, -centred.reach
    if mean is None:
        back = on_axis / centred.time
    else:
        back = addcdiv(on_axis, mean(on_axis * cosh), centred.h, value=-1).div_(centred.time)
        pull = (centred.time + cosh).div_(inward)
        shared = pull * ratio, (pull * radial).addcdiv_(on_axis, centred.reach), pull * target

    by_factor, bend = by_factor.sum(), (target * moved.z_target).sum() / moved.time
    by_log_c = None
    if with_c:
        by_log_c = (radial * sinh * sinh + back).sum() + bend * moved.reach
        by_log_c = (by_log_c + by_factor * factor * scaled.variance / scaled.divisor2) / 2
    axis = cosh.mul_(back).div_(inward)
    return Slopes(radial - back, axis, target, shared, bend / moved.reach, by_factor, by_log_c)


class Target(NamedTuple):
    """β = ``ratio * bias``, at the distance ``rate`` ‖bias‖ or else at the last radius."""

    ratio: Tensor
    length: Tensor  # of the bias
    wanted: Tensor
    radius: Tensor

    def bend(self, rate: Tensor | float, time: Tensor) -> Tensor:
        """Minus the derivative of the ratio by log ‖bias‖, from β's time."""
        moving = self.radius == self.wanted
        if isinstance(rate, Tensor):
            time, rate = time * rate, 1.0
        return addcmul(self.ratio, time, moving, value=-rate)


def target(bias: Tensor, rate: Tensor | float) -> Target:
    wide = wide_dtype(bias.device)
    length = torch.linalg.vector_norm(bias, dtype=wide).clamp_min_(torch.finfo(wide).tiny ** 0.5)
    wanted = length * rate
    radius = wanted.clamp_max(last_radius(bias.dtype))
    return Target(radius.sinh().div_(length), length, wanted, radius)


def smooth_target_ratio(bias: Tensor, rate: Tensor | float) -> Tensor:
    return sinhc(widen(bias).square().sum() * rate**2, last_radius(bias.dtype)) * rate


def between(x: Tensor, y: Tensor, share: Tensor | float) -> Tensor:
    """The centroid of two points, of which y weighs ``share``, by the identity of ``centre``."""
    both = torch.constant_pad_nd(torch.stack([x, y]), (1, 0), 1.0)  # a row's norm is its time
    times = torch.linalg.vector_norm(both, dim=1)
    ratio = times[1] / times[0]
    across = addcmul(both[1], ratio, both[0], value=-1)
    spread, mixing = across.dot(across), share * (1 - share)
    if isinstance(mixing, Tensor):
        spread, mixing = spread * mixing, 1.0
    norm = ratio.add(spread, alpha=mixing).div_(ratio).sqrt_()
    return both[0, 1:].lerp(both[1, 1:], share).div_(norm)
