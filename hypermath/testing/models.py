"""The models, by their textbook coordinates."""

from typing import Any

import numpy as np

from .. import manifolds
from .textbook import NEGLIGIBLE, Array, Geometry, Real, dot, length, mp


class Hyperboloid(Geometry):
    def ambient(self, x: Array) -> Array:
        return np.array([mp.sqrt(1 / self.c + dot(x, x)), *x])

    def from_ambient(self, x: Array) -> Array:
        return x[1:]

    def tangent(self, x: Array, v: Array) -> Array:
        return np.array([dot(x, v) / self.ambient(x)[0], *v])

    def from_tangent(self, x: Array, v: Array) -> Array:
        return v[1:]

    def inverse_metric(self, x: Array, g: Array) -> Array:
        return g + x * (self.c * dot(x, g))


class TimedHyperboloid(Hyperboloid):
    def proju(self, x: Array, v: Array) -> Array:
        """Of an ambient vector whose time is 0."""
        return self.inverse_metric(x, v)


class Klein(Geometry):
    reach = 0.5  # its coordinates at a radius are the ball's at twice that

    def contains(self, x: Array) -> bool:
        return self.c * dot(x, x) < 1

    def ambient(self, x: Array) -> Array:
        return np.array([1 / self.k, *x]) / mp.sqrt(1 - self.c * dot(x, x))

    def from_ambient(self, x: Array) -> Array:
        return x[1:] / (self.k * x[0])

    def inverse_metric(self, x: Array, g: Array) -> Array:
        return (g - x * (self.c * dot(x, g))) * (1 - self.c * dot(x, x))


class HalfSpace(Geometry):
    def contains(self, x: Array) -> bool:
        return x[-1] > 0

    def origin(self, like: Array) -> Array:
        return np.array([*like[:-1] * 0, 1 / self.k])

    def negative(self, x: Array) -> Array:
        """The inversion in the sphere through the origin, and a half turn."""
        return np.array([*-x[:-1], x[-1]]) / (self.c * dot(x, x))

    def bearing(self, x: Array) -> Array:
        return self.ambient(x)[1:]

    def ambient(self, x: Array) -> Array:
        square = self.c * dot(x, x)
        return np.array([square + 1, *x[:-1] * (2 * self.k), square - 1]) / (2 * self.c * x[-1])

    def from_ambient(self, x: Array) -> Array:
        return np.array([*x[1:-1], 1 / self.k]) / (self.k * (x[0] - x[-1]))

    def inverse_metric(self, x: Array, g: Array) -> Array:
        return g * (self.c * x[-1] ** 2)


class Ball(Geometry):
    """With the formulas of Möbius arithmetic, which never visit the hyperboloid."""

    origin_scale = 2

    def contains(self, x: Array) -> bool:
        return self.c * dot(x, x) < 1

    def factor(self, x: Array) -> Real:
        return 2 / (1 - self.c * dot(x, x))

    def ambient(self, x: Array) -> Array:
        return np.array([(self.factor(x) - 1) / self.k, *(x * self.factor(x))])

    def from_ambient(self, x: Array) -> Array:
        return x[1:] / (1 + self.k * x[0])

    def mobius_add(self, x: Array, y: Array) -> Array:
        xx, xy, yy = self.c * dot(x, x), self.c * dot(x, y), self.c * dot(y, y)
        return (x * (1 + 2 * xy + yy) + y * (1 - xx)) / (1 + 2 * xy + xx * yy)

    def dist(self, x: Array, y: Array) -> Real:
        d = 2 / self.k * mp.atanh(self.k * length(self.mobius_add(-x, y)))
        return d if d > NEGLIGIBLE else mp.zero

    def inner(self, x: Array, u: Array, v: Array) -> Real:
        return self.factor(x) ** 2 * dot(u, v)

    def expmap(self, x: Array, v: Array) -> Array:
        size = self.k * length(v)
        return self.mobius_add(x, v * (mp.tanh(self.factor(x) * size / 2) / size)) if size else x

    def logmap(self, x: Array, y: Array) -> Array:
        if (x == y).all():
            return x * 0
        w = self.mobius_add(-x, y)
        size = self.k * length(w)
        return w * (2 / self.factor(x) * mp.atanh(size) / size)

    def transp(self, x: Array, y: Array, v: Array) -> Array:
        # A gyration is linear, so shrinking v into the ball and back changes nothing.
        size = 2 * self.k * length(v)
        turned = self.gyration(y, -x, v / size) * size if size else v
        return turned * (self.factor(x) / self.factor(y))

    def inverse_metric(self, x: Array, g: Array) -> Array:
        return g / self.factor(x) ** 2

    def dist2plane(self, x: Array, p: Array, a: Array) -> Real:
        w = self.mobius_add(-p, x)
        return mp.asinh(self.k * self.factor(w) * dot(w, a) / length(a)) / self.k


class EitherSign(Ball):
    """Möbius arithmetic at a c of any sign. ``k`` is only the unit that cases are drawn in."""

    def __init__(self, c: float) -> None:
        self.c = mp.mpf(c)
        self.k = mp.sqrt(abs(self.c)) if abs(c) > 1e-6 else mp.one

    def curved(self, function: Any, size: Real) -> Real:
        """function(√c size) / √c, which for c < 0 is the circular twin."""
        root = mp.sqrt(self.c)
        return (function(root * size) / root).real if self.c else size

    def dist(self, x: Array, y: Array) -> Real:
        d = 2 * self.curved(mp.atanh, length(self.mobius_add(-x, y)))
        return d if d > NEGLIGIBLE else mp.zero

    def expmap(self, x: Array, v: Array) -> Array:
        if not (size := length(v)):
            return x
        return self.mobius_add(x, v * (self.curved(mp.tanh, self.factor(x) * size / 2) / size))

    def logmap(self, x: Array, y: Array) -> Array:
        if (x == y).all():
            return x * 0
        w = self.mobius_add(-x, y)
        return w * (self.dist(x, y) / self.factor(x) / length(w))

    def dist2plane(self, x: Array, p: Array, a: Array) -> Real:
        w = self.mobius_add(-p, x)
        return self.curved(mp.asinh, self.factor(w) * dot(w, a) / length(a))

    def centroid(self, points: Array, weights: Array) -> Array:
        factors = np.array([self.factor(x) for x in points])
        space, time = (weights * factors) @ points, dot(weights, factors - 1)
        return space / (time + mp.sqrt(time**2 - self.c * dot(space, space)))


GEOMETRIES: dict[type[manifolds.Manifold], type[Geometry]] = {
    manifolds.PoincareBall: Ball,
    manifolds.Lorentz: Hyperboloid,
    manifolds.Klein: Klein,
    manifolds.HalfSpace: HalfSpace,
}
"""By the library's class. Each gives ``ambient``, ``from_ambient``, ``inverse_metric``
and, where the defaults of :class:`Geometry` do not fit, ``contains``, ``origin``, ``negative``,
``bearing``, ``origin_scale`` and ``reach``."""
