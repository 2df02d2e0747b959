"""Signed distances from hyperplanes and from horospheres."""

import torch
from torch import Tensor

from .._core.elementary import asinh, cosh, log1p, sinh
from .._core.scalars import finite_root, root, sinhc, tanh
from .._engine.algebra import Algebra
from . import ball, hyperboloid
from .translation import ball_view

PAST_THE_RIM = 40.0  # a distance beyond the ball's last radius in every dtype


def dist2plane(alg: Algebra, x: Tensor, p: Tensor, a: Tensor) -> Tensor:
    pair = hyperboloid.pair(alg, p, x)
    normal = hyperboloid.tangent(alg, pair.base, a)
    size = finite_root(hyperboloid.norm_square(alg, pair.base, normal)[0])
    height = hyperboloid.inner(alg, pair.base, hyperboloid.heading(pair), normal) / size
    return alg.length(asinh(height))


def ball_dist2plane(alg: Algebra, x: Tensor, p: Tensor, a: Tensor) -> Tensor:
    seen, square = ball_view(alg, p, x), alg.square(a)
    normal, scale = alg.rescaled(a, square)
    size = finite_root(square) * scale * seen.scale * seen.x_divisor * seen.y_divisor
    return alg.length(asinh(alg.dot(seen.vector, normal) / size))


def unit_normal(z: Tensor) -> tuple[Tensor, Tensor]:
    """The direction and the length of z."""
    length = root((z * z).sum(-1, True))
    return z * length.masked_fill(length == 0, 1).reciprocal(), length


def ambient_normal(u: Tensor, a: Tensor, stop: float) -> tuple[Tensor, Tensor]:
    """The factors on x and on x0 in ‖u‖ sinh d, for the plane at the distance a / ‖u‖ along u.

    The plane lies no farther out than the radius ``stop``.
    """
    square = (u * u).sum(-1, True)
    length = square.masked_fill(square == 0, 1).sqrt()
    theta = (a / length).clamp(-stop, stop)
    return u * cosh(theta), -length * sinh(theta)


def klein_plane(normal: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """The plane ẑ·k = tanh a of Klein's model, at the distance a from the origin, and cosh a."""
    return torch.cat([normal, -tanh(offset)], -1), cosh(offset)


def klein_point(alg: Algebra, z: Tensor, h: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
    """The point z / h as (k, 1) in Klein's unit ball, and its time."""
    size = (alg.dot(z, z) + h * h).sqrt()
    return torch.cat([z * (alg.c.sqrt() / size), torch.ones_like(size)], -1), size / h


def klein_distance(product: Tensor, time: Tensor, cosh_offset: Tensor | float) -> Tensor:
    """From the product of :func:`klein_point` and :func:`klein_plane`.

    The textbook sinh d = cosh(a) ẑ·x - sinh(a) x0 cancels near a far plane, and so do its slopes by
    a and by the radius. With x0 cosh(a) taken out, only the product itself does.
    """
    return asinh(product * cosh_offset * time)


def tangent_distance(
    product: Tensor, square: Tensor, tanh_offset: Tensor | float, cosh_offset: Tensor | float
) -> Tensor:
    """:func:`klein_distance` of the point exp(v), from ẑ·v and ‖v‖² for a v at the origin."""
    ratio = sinhc(square, hyperboloid.last_radius(square.dtype))  # takes v to its point
    time = hyperboloid.time_of(square * ratio * ratio)
    return klein_distance(product * (ratio / time) - tanh_offset, time, cosh_offset)


def ball_at_distances(alg: Algebra, distances: Tensor, longest: Tensor) -> Tensor:
    """The point at these distances, for c = 1, from the planes of the axes.

    Past the rim only its direction counts, which stays if all the distances shorten alike.
    """
    cut = (longest - PAST_THE_RIM).relu()
    shortened = distances - torch.where(distances < 0, -cut, cut)
    return ball.as_point(alg, sinh(shortened.masked_fill(distances.abs() < cut, 0)), alg.c.sqrt())


def exp_busemann(
    time: Tensor, along: Tensor, across_square: Tensor, h2: Tensor | float = 1.0
) -> Tensor:
    """x0 - x·q for a unit q. It cancels as x nears the ray of q, where its conjugate does not.

    If all is scaled by h, so is the result.
    """
    return torch.where(along > 0, (h2 + across_square) / (time + along.clamp_min(0)), time - along)


def busemann(alg: Algebra, direction: Tensor, x: Tensor) -> Tensor:
    """log(x0 - x·q), through log1p near the origin, where the argument is almost 1."""
    q = alg.rescaled(direction, alg.square(direction))[0]
    at, q_square = hyperboloid.point(alg, x), alg.dot(q, q)
    time, along = at.time(), alg.dot(q, x) / q_square.sqrt()
    near = at.square < 1
    far = exp_busemann(time, along, hyperboloid.across_square(alg, q, q_square, x)).log()
    excess = (at.square / (1 + time) - along).masked_fill(~near, 0)
    return alg.length(torch.where(near, log1p(excess), far))


def busemann_of_product(along: Tensor, square: Tensor) -> Tensor:
    """log(x0 - x·q) from x·q and ‖x‖².

    Far out x0 rounds to ‖x‖, so their difference exp(-r) is taken out as a factor. What is left
    is 1 + exp(r) (‖x‖ - x·q). If rounding outweighs that 1, x counts as on the ray of q.
    """
    time, near = hyperboloid.time_of(square), square < 0.25
    length = square.masked_fill(near, 1).sqrt()  # which has no slope at the origin
    growth = (time + length).masked_fill(near, 1)
    excess = growth * (torch.where(near, square / (1 + time), length) - along)
    blur = 4 * torch.finfo(along.dtype).eps * growth * length
    lost = excess < blur.masked_fill(blur < 0.5, -0.5)
    return log1p(excess.masked_fill(lost, 0)) - growth.log()


def ball_busemann(alg: Algebra, direction: Tensor, x: Tensor) -> Tensor:
    return busemann(alg, direction, ball.lift(alg, x))
