"""Lower the stress of points at c = 1, against distances whose greatest is 1.

The search takes distances from one float64 product, which is exact enough within radius 12. With
its gradient in NumPy, a step on a few hundred items takes a fraction of the time of ``cdist``'s.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core.arrays import Floats

_JITTER = 0.01  # of a start's directions: items that it cannot tell apart would never part
_ROUNDING = 1e-7  # no stress is lower, as the distances are rounded to float32


class Layout(NamedTuple):
    """Polar coordinates, in which a group far out turns as a whole along a straight line."""

    radii: Floats  # (count, 1), of either sign
    directions: Floats  # (count, n), of any length

    def space(self) -> Floats:
        return np.sinh(self.radii) * _normalized(self.directions)


def residuals(found: Floats, distances: Floats) -> tuple[Floats, float]:
    """Turn ``found`` into found / scale - distances at the best scale, and give that scale too."""
    agreement = np.vdot(found, distances)
    scale = float(np.vdot(found, found) / agreement) if agreement else 1.0
    found /= scale
    found -= distances
    return found, scale


def log_stress(layout: Layout, distances: Floats) -> tuple[float, Layout]:
    """The logarithm of the relative stress, which has no scale of its own, and its gradient."""
    lengths = np.linalg.norm(layout.directions, axis=1, keepdims=True)
    units, sinh = layout.directions / lengths, np.sinh(layout.radii)
    rise, space = 2 * np.sinh(layout.radii / 2) ** 2, sinh * units  # cosh r - 1
    left, right = np.hstack([rise, 1 + rise, -space]), np.hstack([np.ones_like(rise), rise, space])
    found = left @ right.T  # cosh d - 1
    np.fill_diagonal(np.maximum(found, 0, out=found), 0)
    slopes = found + 2
    np.sqrt(np.multiply(slopes, found, out=slopes), out=slopes)  # sinh d
    errors, scale = residuals(np.log1p(np.add(found, slopes, out=found), out=found), distances)
    total = np.vdot(distances, distances)
    square = np.vdot(errors, errors) + _ROUNDING**2 * total
    np.divide(errors, slopes, out=slopes, where=slopes > 0)
    pulls = slopes @ np.hstack([1 + rise, -space]) * (2 / (scale * square))
    by_time, by_space = pulls[:, :1], pulls[:, 1:]
    along = (by_space * units).sum(1, keepdims=True)
    gradient = by_time * sinh + along * (1 + rise), (by_space - along * units) * sinh / lengths
    return math.log(square / total) / 2, Layout(*gradient)


def spectral_start(
    distances: Floats, diameter: float, dimension: int, generator: np.random.Generator
) -> Layout:
    """cosh d is x0 y0 - x·y, so its eigenvectors hold the points, if any fit at this diameter.

    Otherwise the time and the space part disagree on the radii, and the better of the two stands.
    """
    values, vectors = np.linalg.eigh(np.cosh(diameter * distances))
    kept = min(dimension, len(distances) - 1)
    space = vectors[:, :kept] * np.sqrt(np.maximum(-values[:kept], 0))
    time = np.abs(vectors[:, -1:]) * np.sqrt(values[-1])
    norms = np.linalg.norm(space, axis=1, keepdims=True)
    directions = np.pad(space / norms.max(), ((0, 0), (0, dimension - kept)))
    jitter = _JITTER * generator.standard_normal(directions.shape)
    directions = _normalized(directions + _JITTER * jitter) + jitter
    radii = np.arcsinh(norms), np.arccosh(time / min(time.min(), 1))
    return min(
        (Layout(r, directions) for r in radii), key=lambda one: log_stress(one, distances)[0]
    )


def refine(layout: Layout, distances: Floats, reach: float, steps: int) -> tuple[float, Layout]:
    """The stress and the layout after some steps of L-BFGS, within the radius ``reach``."""
    from scipy.optimize import Bounds, minimize

    radii, count = layout.radii.clip(-reach, reach), len(distances)
    unit = min(math.sqrt(np.square(radii).mean()), 1.0)
    # A point moves sinh r times as far as its direction turns. The power 1 would even that out for
    # single points, but all but freeze whole groups.
    lengths = (np.sinh(np.abs(radii) + unit / 10) / unit) ** 0.75
    start = np.hstack([radii / unit, lengths * _normalized(layout.directions)])

    def unpack(flat: Floats) -> Layout:
        rows = flat.reshape(start.shape)
        return Layout(unit * rows[:, :1], rows[:, 1:])

    def loss(flat: Floats) -> tuple[float, Floats]:
        value, (by_radii, by_directions) = log_stress(unpack(flat), distances)
        return count * value, count * np.hstack([unit * by_radii, by_directions]).ravel()

    limits = np.full(start.shape, np.inf)
    limits[:, 0] = reach / unit
    found = minimize(
        loss,
        start.ravel(),
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds(-limits.ravel(), limits.ravel()),
        options={"maxiter": steps, "ftol": 0, "gtol": 0},
    )
    return math.exp(found.fun / count), unpack(found.x)


def _normalized(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
