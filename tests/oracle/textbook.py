"""The textbook formulas of both models, in mpmath, with digits enough to outlast any cancellation.

Points and vectors are NumPy arrays of mpmath numbers, without time.
"""

import mpmath
import numpy as np

mp = mpmath.MPContext()
mp.dps = 150
NEGLIGIBLE = mp.mpf(10) ** -60  # what is left of an exact zero after a square root


def exact(values):
    return np.array([mp.mpf(v) for v in np.ravel(values).tolist()]).reshape(np.shape(values))


def dot(u, v):
    return mp.fdot(u, v)


def length(v):
    return mp.sqrt(dot(v, v))


def minkowski(u, v):
    return dot(u[1:], v[1:]) - u[0] * v[0]


class Geometry:
    """What both models define through the hyperboloid, or through their own primitives."""

    def __init__(self, c):
        self.c = mp.mpf(c)
        self.k = mp.sqrt(self.c)

    def normalized(self, z):
        return self.from_ambient(z / mp.sqrt(-self.c * minkowski(z, z)))

    def dist2(self, x, y):
        return self.dist(x, y) ** 2

    def dist0(self, x):
        return self.dist(x * 0, x)

    def norm(self, x, v):
        return mp.sqrt(self.inner(x, v, v))

    def expmap0(self, v):
        return self.expmap(v * 0, v)

    def logmap0(self, x):
        return self.logmap(x * 0, x)

    def from_euclidean(self, v):
        return self.expmap0(v / self.origin_scale)

    def to_euclidean(self, x):
        return self.logmap0(x) * self.origin_scale

    def transp0(self, y, v):
        return self.transp(y * 0, y, v)

    def transp0back(self, x, v):
        return self.transp(x, x * 0, v)

    def geodesic(self, t, x, y):
        return self.expmap(x, self.logmap(x, y) * t[0])

    def mobius_scalar_mul(self, r, x):
        return self.expmap0(self.logmap0(x) * r[0])

    def mobius_matvec(self, m, x):
        return self.expmap0(m @ self.logmap0(x))

    def gyration(self, a, b, v):
        add = self.mobius_add
        return add(-add(a, b), add(a, add(b, v)))

    def project_to_geodesic(self, p, x, y):
        if (x == y).all():
            return x
        p, x, y = map(self.ambient, (p, x, y))
        xx, xy, px, py = minkowski(x, x), minkowski(x, y), minkowski(p, x), minkowski(p, y)
        return self.normalized(
            (x * (xx * px - xy * py) + y * (xx * py - xy * px)) / (xx**2 - xy**2)
        )

    def project_to_segment(self, p, x, y):
        foot = self.project_to_geodesic(p, x, y)
        if max(self.dist(x, foot), self.dist(y, foot)) <= self.dist(x, y):
            return foot
        return min(x, y, key=lambda end: self.dist(p, end))

    def lca(self, x, y):
        return self.project_to_segment(x * 0, x, y)

    def lca_depth(self, x, y):
        return self.dist0(self.lca(x, y))

    def centroid(self, points, weights):
        return self.normalized(
            sum(self.ambient(x) * w for x, w in zip(points, weights, strict=True))
        )

    def busemann(self, direction, x):
        x = self.ambient(x)
        return mp.log(self.k * (x[0] - dot(x[1:], direction) / length(direction))) / self.k


class Hyperboloid(Geometry):
    origin_scale = 1

    def ambient(self, x):
        return np.array([mp.sqrt(1 / self.c + dot(x, x)), *x])

    def from_ambient(self, x):
        return x[1:]

    def tangent(self, x, v):
        return np.array([dot(x, v) / self.ambient(x)[0], *v])

    def cosh(self, x, y):
        return max(mp.one, -self.c * minkowski(self.ambient(x), self.ambient(y)))

    def dist(self, x, y):
        t = mp.acosh(self.cosh(x, y))
        return t / self.k if t > NEGLIGIBLE else mp.zero

    def inner(self, x, u, v):
        return minkowski(self.tangent(x, u), self.tangent(x, v))

    def expmap(self, x, v):
        t = self.k * self.norm(x, v)
        return x * mp.cosh(t) + v * (mp.sinh(t) / t) if t else x

    def logmap(self, x, y):
        t = self.k * self.dist(x, y)
        return (y - x * self.cosh(x, y)) * (t / mp.sinh(t)) if t else x * 0

    def transp(self, x, y, v):
        lean = minkowski(self.ambient(y), self.tangent(x, v))
        return v + (x + y) * (self.c * lean / (1 + self.cosh(x, y)))

    def egrad2rgrad(self, x, g):
        return g + x * (self.c * dot(x, g))

    def mobius_add(self, x, y):
        x_time, y_time = self.k * self.ambient(x)[0], self.k * self.ambient(y)[0]
        return y + x * (y_time + self.c * dot(x, y) / (1 + x_time))

    def dist2plane(self, x, p, a):
        sinh = self.k * minkowski(self.ambient(x), self.tangent(p, a)) / self.norm(p, a)
        return mp.asinh(sinh) / self.k


class Ball(Geometry):
    origin_scale = 2

    def factor(self, x):
        return 2 / (1 - self.c * dot(x, x))

    def ambient(self, x):
        return np.array([(self.factor(x) - 1) / self.k, *(x * self.factor(x))])

    def from_ambient(self, x):
        return x[1:] / (1 + self.k * x[0])

    def mobius_add(self, x, y):
        xx, xy, yy = self.c * dot(x, x), self.c * dot(x, y), self.c * dot(y, y)
        return (x * (1 + 2 * xy + yy) + y * (1 - xx)) / (1 + 2 * xy + xx * yy)

    def dist(self, x, y):
        d = 2 / self.k * mp.atanh(self.k * length(self.mobius_add(-x, y)))
        return d if d > NEGLIGIBLE else mp.zero

    def inner(self, x, u, v):
        return self.factor(x) ** 2 * dot(u, v)

    def expmap(self, x, v):
        size = self.k * length(v)
        return self.mobius_add(x, v * (mp.tanh(self.factor(x) * size / 2) / size)) if size else x

    def logmap(self, x, y):
        if (x == y).all():
            return x * 0
        w = self.mobius_add(-x, y)
        size = self.k * length(w)
        return w * (2 / self.factor(x) * mp.atanh(size) / size)

    def transp(self, x, y, v):
        # A gyration is linear, so shrinking v into the ball and back changes nothing.
        size = 2 * self.k * length(v)
        turned = self.gyration(y, -x, v / size) * size if size else v
        return turned * (self.factor(x) / self.factor(y))

    def egrad2rgrad(self, x, g):
        return g / self.factor(x) ** 2

    def dist2plane(self, x, p, a):
        w = self.mobius_add(-p, x)
        return mp.asinh(self.k * self.factor(w) * dot(w, a) / length(a)) / self.k
