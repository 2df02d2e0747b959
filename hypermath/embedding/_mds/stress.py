"""Lower the stress of points at c = 1, against distances whose greatest is 1.

The search takes distances from one float64 product, which is exact enough within radius 12. In
float64, ``cdist`` takes differences of all pairs, which costs several times as much.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..._core.arrays import Floats
from ..._engine.formula import Formula
from ..._geometry.distance import distance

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
    polar, dtype = [torch.from_numpy(x) for x in layout], torch.float64
    left, right = _FACTORS.results((), dtype, polar)
    products = (left @ right.T).fill_diagonal_(0).unsqueeze(-1)
    errors, scale = residuals(_DISTANCE((), dtype, [products]).numpy()[..., 0], distances)
    total = np.vdot(distances, distances)
    square = np.vdot(errors, errors) + _ROUNDING**2 * total
    # The scale is the best one, and so has no share in the gradient. Each pair stands twice.
    (slopes,) = _DISTANCE.gradients((), dtype, [products], [torch.from_numpy(errors[..., None])])
    by_left = slopes.squeeze(-1) @ right * (2 / (scale * square))
    gradient = _FACTORS.gradients((), dtype, polar, [by_left, torch.zeros_like(right)], count=2)
    return math.log(square / total) / 2, Layout(*(x.numpy() for x in gradient))


def _factors(dtype: torch.dtype, radii: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """Their product is sinh²(d/2). With cosh r - 1 as a factor, it keeps its digits near 0."""
    rise, space = 2 * (radii / 2).sinh().square(), radii.sinh() * normalize(directions, dim=-1)
    left = torch.cat([rise, 1 + rise, -space], -1)
    return left / 2, torch.cat([torch.ones_like(rise), rise, space], -1)


def _distance(dtype: torch.dtype, sinh2_half: Tensor) -> Tensor:
    return distance(sinh2_half)


_FACTORS, _DISTANCE = Formula(_factors), Formula(_distance)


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
