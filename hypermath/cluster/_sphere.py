"""HypHC's descent: leaves on a sphere, where the loss's gradient has a short closed form.

It is NumPy in float32, since a step is a few dozen passes over small arrays.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Integers

Singles = NDArray[np.float32]

RADIUS = 6.0  # of every leaf, at c = 1
_TANH, _SECH2 = math.tanh(RADIUS), math.cosh(RADIUS) ** -2
_SHARPENING = 10  # the first temperature, over the last
_BETAS, _EPS = (0.9, 0.999), 1e-8  # Adam's
_DENSE = 12  # with at most so many entries for each sampled pair, a full matrix is quicker
_NEXT = [1, 2, 0]


class Triplets:
    """Draws triplets in proportion to their summed similarity, and weights that undo that bias."""

    def __init__(self, pairs: Any, generator: np.random.Generator) -> None:
        """``pairs`` is an upper triangle, dense or CSR."""
        self.generator, self.leaves, self.keys = generator, pairs.shape[0], None
        if isinstance(pairs, np.ndarray):
            self.values = pairs.ravel()
        else:
            entries = pairs.tocoo()
            entries.sum_duplicates()  # which also sorts them
            self.values = entries.data
            self.keys = entries.row.astype(np.int64) * self.leaves + entries.col
        self.cumulative = np.cumsum(self.values, dtype=np.float64)
        self.informative = self.leaves > 2 and bool(self.values.any())

    def draw(self, count: int) -> tuple[Integers, Singles]:
        """Leaves ``(3, count)``, and the weight of the pair that each forms with the next."""
        shares = np.sort(self.generator.random(count))  # in order, they are found far sooner
        drawn = self.cumulative.searchsorted(shares * self.cumulative[-1], "right")
        keys = drawn if self.keys is None else self.keys[drawn]
        i = keys // self.leaves
        j, k = keys - i * self.leaves, self.generator.integers(self.leaves - 2, size=count)
        k += k >= i
        k += k >= j
        three = [self.values[drawn], self._between(j, k), self._between(k, i)]
        weights = np.stack(three, dtype=np.float64)
        return np.stack([i, j, k]), (weights / weights.sum(0)).astype(np.float32)

    def _between(self, i: Integers, j: Integers) -> Any:
        keys = np.minimum(i, j) * self.leaves + np.maximum(i, j)
        if self.keys is None:
            return self.values[keys]
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], 0)


def descend(
    x: Singles,
    batches: Iterable[tuple[Integers, Singles]],
    steps: int,
    lr: float,
    temperature: float,
) -> Iterator[int]:
    """Turn the directions ``(starts, leaves, dim)`` in place, and yield how many steps are left.

    All starts share each batch.
    """
    from threadpoolctl import threadpool_limits

    mean, square = np.zeros_like(x), np.zeros_like(x)
    with threadpool_limits(1, user_api="blas"):  # the products are too small to share
        for step, batch in enumerate(batches):
            left = 1 - step / steps
            gradient = regret_gradient(x, *batch, temperature * _SHARPENING**left)
            mean += (1 - _BETAS[0]) * (gradient - mean)
            square += (1 - _BETAS[1]) * (gradient * gradient - square)
            first, second = (1 - beta ** (step + 1) for beta in _BETAS)
            x -= lr * min(1, 3 * left) / first * mean / (np.sqrt(square / second) + _EPS)
            yield steps - step - 1


def regret_gradient(
    x: Singles, triplets: Integers, weights: Singles, temperature: float
) -> Singles:
    """The gradient of the normalised :func:`dasgupta_loss` by the leaves' directions."""
    from scipy import sparse

    best, count = weights.max(0), x.shape[1]
    regrets = (best - weights) / ((best - weights.min(0)).sum() or 1)
    norms = np.sqrt(np.einsum("sij,sij->si", x, x))[..., None]
    units, by_units = x / norms, np.empty_like(x)
    ends = triplets.ravel(), triplets[_NEXT].ravel()
    keys = triplets * count + triplets[_NEXT]
    for u, out in zip(units, by_units, strict=True):
        if count * count <= _DENSE * keys.size:
            slopes = _by_cosines((u @ u.T.copy()).take(keys), regrets, temperature)
            matrix = np.zeros((count, count), x.dtype)
            np.add.at(matrix.ravel(), keys.ravel(), slopes.ravel())
        else:
            corners = u.take(triplets, 0)
            cosines = np.einsum("tij,tij->ti", corners, corners[_NEXT])
            slopes = _by_cosines(cosines, regrets, temperature)
            matrix = sparse.coo_array((slopes.ravel(), ends), (count, count))
        out[:] = matrix @ u + matrix.T @ u
    return (by_units - units * np.einsum("sij,sij->si", by_units, units)[..., None]) / norms


def _by_cosines(cosines: Singles, regrets: Singles, temperature: float) -> Singles:
    """Leaves at the angle θ have their LCA at the depth h with tanh h = tanh R cos(θ/2)."""
    # Rounding may leave the range, and opposite leaves are at a kink.
    sin2 = ((1 - cosines) / 2).clip(0, 1 - np.finfo(cosines.dtype).eps)
    cos, sech2 = np.sqrt(1 - sin2), _SECH2 + _TANH**2 * sin2
    depths = np.log((1 + _TANH * cos) / np.sqrt(sech2))
    shares = np.exp((depths - depths.max(0)) / temperature)
    shares /= shares.sum(0)
    by_depths = shares * (regrets - (shares * regrets).sum(0))
    return by_depths * (_TANH / (4 * temperature)) / (cos * sech2)
