"""HypHC's descent: leaves on a sphere, where the loss depends on their cosines alone.

Around the loss's kernel it is NumPy in float32, whose calls cost less on small arrays.
"""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import Integers
from .._core.elementary import asinh
from .._core.scalars import with_value
from .._engine.formula import Formula

Float32s = NDArray[np.float32]

RADIUS = 6.0  # of every leaf, at c = 1
_SHARPENING = 10  # the first temperature, over the last
_BETAS, _EPS = (0.9, 0.999), 1e-8  # Adam's
_DENSE = 12  # with at most so many entries for each sampled pair, a full matrix is quicker
_NEXT = [1, 2, 0]  # of a triplet's leaves


class TripletSampler:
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

    def draw(self, count: int) -> tuple[Integers, Float32s]:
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
    x: Float32s,
    batches: Iterable[tuple[Integers, Float32s]],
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
    x: Float32s, triplets: Integers, weights: Float32s, temperature: float
) -> Float32s:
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


def _by_cosines(cosines: Float32s, regrets: Float32s, temperature: float) -> Float32s:
    """The gradient of the summed :func:`_regret` by the cosines."""
    given = [torch.from_numpy(x) for x in (cosines.T, regrets.T, np.array(temperature))]
    ones = torch.from_numpy(np.ones((cosines.shape[1], 1), cosines.dtype))
    return _regret.gradients((), ones.dtype, given, [ones])[0].numpy().T


@Formula
def _regret(dtype: torch.dtype, cosines: Tensor, regrets: Tensor, temperature: Tensor) -> Tensor:
    """Of a triplet. Two leaves' LCA is their midpoint, where cosh h = cosh R / cosh(d/2)."""
    # Rounding may leave the range, and opposite leaves are at a kink.
    cosines = with_value(cosines, cosines.clamp(2 * torch.finfo(dtype).eps - 1, 1))
    depths = asinh(((1 + cosines) / (2 / math.sinh(RADIUS) ** 2 + (1 - cosines))).sqrt())
    deepest = reduce(torch.maximum, depths.detach().split(1, -1))
    shares = ((depths - deepest) * temperature.reciprocal()).exp()
    return (shares * regrets).sum(-1, keepdim=True) / shares.sum(-1, keepdim=True)
