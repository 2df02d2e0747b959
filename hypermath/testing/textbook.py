"""Each operation's textbook twin, in mpmath, with digits enough to outlast any cancellation.

Points and vectors are NumPy arrays of mpmath numbers, without time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import mpmath
import numpy as np
from numpy.typing import NDArray

from ..decomposition import horospherical_projection

Real = Any  # an mpmath number
Array = NDArray[Real]
_F = TypeVar("_F", bound=Callable[..., Any])

mp = mpmath.MPContext()
mp.dps = 150
NEGLIGIBLE = mp.mpf(10) ** -60  # what is left of an exact zero after a square root


def exact(values: Any) -> Array:
    return np.array([mp.mpf(v) for v in np.ravel(values).tolist()]).reshape(np.shape(values))


def dot(u: Array, v: Array) -> Real:
    return mp.fdot(u, v)


def length(v: Array) -> Real:
    return mp.sqrt(dot(v, v))


def minkowski(u: Array, v: Array) -> Real:
    return dot(u[1:], v[1:]) - u[0] * v[0]


class Operation(NamedTuple):
    arguments: str
    result: str
    call: Callable[..., Any] | None


OPERATIONS: dict[str, Operation] = {}
"""The twins of the registry's operations."""

FUNCTIONS = {
    "horospherical_projection": Operation(
        "y frame", "point", lambda m, x, frame: horospherical_projection(x, frame, m)
    )
}
"""The twins of functions that take a manifold."""


def twin(arguments: str, result: str, call: Callable[..., Any] | None = None) -> Callable[[_F], _F]:
    """Put the operation of this name under the accuracy contract.

    ``arguments`` name entries of ``contract.make_case``, in the order that the library's method
    takes them. ``result`` is "number", "point", "features", or the entry that a vector is at.
    ``call(manifold, *arguments)`` stands in where the method has another name or needs an option.
    """

    def enter(function: _F) -> _F:
        OPERATIONS[function.__name__] = Operation(arguments, result, call)
        return function

    return enter


def _one_pair(method: str) -> Callable[..., Any]:
    return lambda m, *given: getattr(m, method)(*(x.unsqueeze(-2) for x in given))[..., 0, 0]


def _derivative(function: Callable[..., Any], x: Array, v: Array) -> Array:
    step = mp.mpf(10) ** -50 / (length(v) or 1)
    return (function(x + v * step) - function(x - v * step)) / (2 * step)


def _orthonormal(rows: Array) -> Array:
    """The nearest orthonormal rows to rounded ones, by Newton's method."""
    identity = np.eye(len(rows))
    while abs(defect := rows @ rows.T - identity).max() > mp.eps * 1e5:
        rows = rows - defect @ rows / 2
    return rows


class Geometry:
    """Hyperbolic space, for a model that gives ``ambient`` and ``from_ambient``."""

    origin_scale = 1
    reach = 1.0  # the share of the contract's radii that the model's coordinates hold

    def __init__(self, c: float) -> None:
        self.c = mp.mpf(c)
        self.k = mp.sqrt(self.c)

    def ambient(self, x: Array) -> Array:
        """The point of the hyperboloid, with its time first."""
        raise NotImplementedError

    def from_ambient(self, x: Array) -> Array:
        raise NotImplementedError

    def inverse_metric(self, x: Array, g: Array) -> Array:
        raise NotImplementedError

    def origin(self, like: Array) -> Array:
        return like * 0

    def negative(self, x: Array) -> Array:
        return -x

    def bearing(self, x: Array) -> Array:
        """A vector in the direction in which x lies."""
        return x

    def contains(self, x: Array) -> bool:
        return True

    def tangent(self, x: Array, v: Array) -> Array:
        """The ambient vector of v at x."""
        return _derivative(self.ambient, x, v)

    def from_tangent(self, x: Array, v: Array) -> Array:
        return _derivative(self.from_ambient, self.ambient(x), v)

    def normalized(self, z: Array) -> Array:
        return self.from_ambient(z / mp.sqrt(-self.c * minkowski(z, z)))

    def cosh(self, x: Array, y: Array) -> Real:
        return max(mp.one, -self.c * minkowski(self.ambient(x), self.ambient(y)))

    @twin("x y", "number")
    def dist(self, x: Array, y: Array) -> Real:
        t = mp.acosh(self.cosh(x, y))
        return t / self.k if t > NEGLIGIBLE else mp.zero

    @twin("x y", "number")
    def dist2(self, x: Array, y: Array) -> Real:
        return self.dist(x, y) ** 2

    @twin("y", "number")
    def dist0(self, x: Array) -> Real:
        return self.dist(self.origin(x), x)

    @twin("x y", "number", _one_pair("cdist"))
    def cdist(self, x: Array, y: Array) -> Real:
        return self.dist(x, y)

    @twin("x step", "point")
    def expmap(self, x: Array, v: Array) -> Array:
        if not (t := self.k * self.norm(x, v)):
            return x
        return self.from_ambient(
            self.ambient(x) * mp.cosh(t) + self.tangent(x, v) * (mp.sinh(t) / t)
        )

    @twin("ray", "point")
    def expmap0(self, v: Array) -> Array:
        return self.expmap(self.origin(v), v)

    @twin("x y", "x")
    def logmap(self, x: Array, y: Array) -> Array:
        if not (t := self.k * self.dist(x, y)):
            return x * 0
        way = self.ambient(y) - self.ambient(x) * self.cosh(x, y)
        return self.from_tangent(x, way * (t / mp.sinh(t)))

    @twin("y", "origin")
    def logmap0(self, x: Array) -> Array:
        return self.logmap(self.origin(x), x)

    @twin("features", "point")
    def from_euclidean(self, v: Array) -> Array:
        return self.expmap0(v / self.origin_scale)

    @twin("y", "features")
    def to_euclidean(self, x: Array) -> Array:
        return self.logmap0(x) * self.origin_scale

    @twin("x y", "features")
    def log_at_origin(self, x: Array, y: Array) -> Array:
        return self.transp0back(x, self.logmap(x, y)) * self.origin_scale

    @twin("x y v", "y")
    def transp(self, x: Array, y: Array, v: Array) -> Array:
        v, ends = self.tangent(x, v), self.ambient(x) + self.ambient(y)
        share = self.c * minkowski(self.ambient(y), v) / (1 + self.cosh(x, y))
        return self.from_tangent(y, v + ends * share)

    @twin("y w", "y")
    def transp0(self, y: Array, v: Array) -> Array:
        return self.transp(self.origin(y), y, v)

    @twin("x v", "origin")
    def transp0back(self, x: Array, v: Array) -> Array:
        return self.transp(x, self.origin(x), v)

    @twin("x v step", "number")
    def inner(self, x: Array, u: Array, v: Array) -> Real:
        return minkowski(self.tangent(x, u), self.tangent(x, v))

    @twin("x step", "number", lambda m, x, u: m.inner(x, u))
    def norm2(self, x: Array, u: Array) -> Real:
        return self.inner(x, u, u)

    @twin("x step", "number")
    def norm(self, x: Array, v: Array) -> Real:
        return mp.sqrt(self.inner(x, v, v))

    @twin("x g", "x")
    def egrad2rgrad(self, x: Array, g: Array) -> Array:
        return self.inverse_metric(x, g)

    @twin("y", "point")
    def projx(self, x: Array) -> Array:
        return x

    @twin("x g", "x")
    def proju(self, x: Array, v: Array) -> Array:
        return v

    @twin("t x y", "point")
    def geodesic(self, t: Array, x: Array, y: Array) -> Array:
        return self.expmap(x, self.logmap(x, y) * t[0])

    @twin("p x y", "point")
    def project_to_geodesic(self, p: Array, x: Array, y: Array) -> Array:
        if (x == y).all():
            return x
        p, x, y = map(self.ambient, (p, x, y))
        xx, xy, px, py = minkowski(x, x), minkowski(x, y), minkowski(p, x), minkowski(p, y)
        return self.normalized(
            (x * (xx * px - xy * py) + y * (xx * py - xy * px)) / (xx**2 - xy**2)
        )

    @twin("p x y", "point", lambda m, *points: m.project_to_geodesic(*points, segment=True))
    def project_to_segment(self, p: Array, x: Array, y: Array) -> Array:
        foot = self.project_to_geodesic(p, x, y)
        if max(self.dist(x, foot), self.dist(y, foot)) <= self.dist(x, y):
            return foot
        return min(x, y, key=lambda end: self.dist(p, end))

    @twin("x y", "point")
    def lca(self, x: Array, y: Array) -> Array:
        return self.project_to_segment(self.origin(x), x, y)

    @twin("x y", "number")
    def lca_depth(self, x: Array, y: Array) -> Real:
        return self.dist0(self.lca(x, y))

    @twin("x y", "number", _one_pair("pairwise_lca_depth"))
    def pairwise_lca_depth(self, x: Array, y: Array) -> Real:
        return self.lca_depth(x, y)

    @twin("points weights", "point")
    def centroid(self, points: Array, weights: Array) -> Array:
        return self.normalized(weights @ np.array([self.ambient(x) for x in points]))

    @twin("x k", "number")
    def cone_half_aperture(self, x: Array, k: Array) -> Real:
        sinh = mp.sinh(self.k * self.dist0(x))
        return mp.asin(2 * k[0] / sinh) if sinh > 2 * k[0] else mp.pi / 2

    @twin("x y", "number")
    def exterior_angle(self, x: Array, y: Array) -> Real:
        """By the law of cosines."""
        if not self.dist0(x) or not self.dist(x, y):
            return mp.zero
        origin = self.origin(x)
        out, way = self.cosh(origin, x), self.cosh(x, y)
        cos = (self.cosh(origin, y) - out * way) / mp.sqrt((out**2 - 1) * (way**2 - 1))
        angle = mp.acos(max(-1, min(1, cos)))
        return angle if angle > NEGLIGIBLE**0.5 else mp.zero

    @twin("x y k", "number")
    def cone_energy(self, x: Array, y: Array, k: Array) -> Real:
        return max(mp.zero, self.exterior_angle(x, y) - self.cone_half_aperture(x, k))

    @twin("x y k", "number", _one_pair("pairwise_cone_energy"))
    def pairwise_cone_energy(self, x: Array, y: Array, k: Array) -> Real:
        return self.cone_energy(x, y, k)

    @twin("y x v", "number", lambda m, *arguments: m.dist2plane(*arguments, signed=True))
    def dist2plane(self, x: Array, p: Array, a: Array) -> Real:
        sinh = self.k * minkowski(self.ambient(x), self.tangent(p, a)) / self.norm(p, a)
        return mp.asinh(sinh) / self.k

    @twin("direction y", "number")
    def busemann(self, direction: Array, x: Array) -> Real:
        x = self.ambient(x)
        return mp.log(self.k * (x[0] - dot(x[1:], direction) / length(direction))) / self.k

    @twin("direction y", "number", _one_pair("pairwise_busemann"))
    def pairwise_busemann(self, direction: Array, x: Array) -> Real:
        return self.busemann(direction, x)

    @twin("opposite y", "point")
    def mobius_add(self, x: Array, y: Array) -> Array:
        x, y = self.ambient(x), self.ambient(y)
        product = self.c * dot(x[1:], y[1:])
        space = y[1:] + x[1:] * (self.k * y[0] + product / (1 + self.k * x[0]))
        return self.from_ambient(np.array([self.k * x[0] * y[0] + product / self.k, *space]))

    @twin("t y", "point")
    def mobius_scalar_mul(self, r: Array, x: Array) -> Array:
        return self.expmap0(self.logmap0(x) * r[0])

    @twin("y angles", "point")
    def givens(self, x: Array, angles: Array) -> Array:
        point = self.ambient(x).copy()
        for i, angle in enumerate(angles):
            a, b = point[2 * i + 1 : 2 * i + 3]
            cos, sin = mp.cos(angle), mp.sin(angle)
            point[2 * i + 1 : 2 * i + 3] = a * cos - b * sin, a * sin + b * cos
        return self.from_ambient(point)

    @twin("matrix y", "point")
    def mobius_matvec(self, m: Array, x: Array) -> Array:
        return self.expmap0(m @ self.logmap0(x))

    @twin("y opposite p", "point")
    def gyration(self, a: Array, b: Array, v: Array) -> Array:
        add = self.mobius_add
        return add(self.negative(add(a, b)), add(a, add(b, v)))

    @twin("x g", "features")
    def frame_gradient(self, x: Array, g: Array) -> Array:
        return self.transp0back(x, self.egrad2rgrad(x, g)) * self.origin_scale

    @twin("x short", "point")
    def frame_advance(self, x: Array, step: Array) -> Array:
        return self.expmap(x, self.transp0(x, step / self.origin_scale))

    @twin("x y short", "features")
    def frame_transport(self, x: Array, y: Array, v: Array) -> Array:
        return self.transp0back(y, self.transp(x, y, self.transp0(x, v)))

    @twin("y", "number")
    def time(self, x: Array) -> Real:
        return self.ambient(x)[0]

    @twin("features", "point")
    def from_space(self, space: Array) -> Array:
        return space

    @twin("ambient_x ambient_y", "number")
    def minkowski_inner(self, x: Array, y: Array) -> Real:
        return minkowski(x, y)

    @twin("x y", "number")
    def minkowski_of_points(self, x: Array, y: Array) -> Real:
        return minkowski(self.ambient(x), self.ambient(y))

    @twin("x y", "number")
    def lorentzian_dist2(self, x: Array, y: Array) -> Real:
        difference = self.ambient(x) - self.ambient(y)
        return minkowski(difference, difference)

    @twin("opposite y", "point")
    def boost(self, x: Array, y: Array) -> Array:
        return self.mobius_add(x, y)

    @twin("rotation y", "point")
    def rotate(self, rotation: Array, x: Array) -> Array:
        return rotation @ x

    def horospherical_projection(self, x: Array, directions: Array) -> Array:
        """The foot on the ideal points' spine, and from there as far as x towards the origin."""
        frame, point = _orthonormal(directions), self.ambient(x) * self.k
        count, along = len(frame), frame @ point[1:]
        if count == len(x):
            inside = np.array([point[0], *along])
        elif count == 1:
            level = point[0] - along[0]
            inside = np.array([1 / level + level, 1 / level - level]) / 2
        else:
            ideal = np.hstack([exact(np.ones((count, 1))), exact(np.eye(count))])
            inverse = np.eye(count) + exact(np.ones((count, count))) / (1 - count)  # of their Gram
            foot = inverse @ (along - point[0]) @ ideal
            normal = np.eye(count + 1)[0] + inverse.sum(1) @ ideal
            height = max(mp.zero, -1 - minkowski(foot, foot))
            inside = foot + normal * mp.sqrt(height / minkowski(normal, normal))
        return self.from_ambient(inside / self.k)
