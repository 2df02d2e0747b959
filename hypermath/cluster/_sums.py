"""Clusters as the sums of their points, and the costs of Ward's merges among them."""

from collections.abc import Iterator

import numpy as np
import torch

from .._core.arrays import Floats, Integers
from ..manifolds._unit_curvature import UNIT

BATCH = 32  # clusters that share a pass over all the others
_REMEMBERED = 24  # merges from one look
_FOLDS = 509  # whose minima bound those merges' costs; a prime, as rows often come in cycles
_GATHERED = 1 << 18  # coordinates at a time


class Sums:
    """A column a cluster: the ambient sum Σ of its points, ‖Σ‖², 1, and the Minkowski norm ‖Σ‖.

    Beyond the clusters lie ``BATCH`` spare columns.
    """

    def __init__(self, x: Floats, copies: Integers) -> None:
        times = np.hypot(1, np.linalg.norm(x, axis=1))
        rows = [x.T * copies, times * copies, copies**2, np.ones(len(x)), copies]
        self.table = np.ascontiguousarray(np.pad(np.vstack(rows), ((0, 0), (0, BATCH))))
        self.dimension, self.points = x.shape[1], copies.sum()
        self.rounding = (self.dimension + 4) * np.finfo(np.float64).eps
        self.farthest = times.max()  # no centroid lies further out
        self.scratch = np.empty(BATCH * self.table.shape[1])

    def write_union(self, slots: Integers, a: Integers, b: Integers, costs: Floats) -> None:
        """Of the clusters a and b. Their cost gives its norm, which would cancel in the sum."""
        union = self.table[:, a] + self.table[:, b]
        union[-1] += costs / 2
        union[-3], union[-2] = union[-1] ** 2, 1
        self.table[:, slots] = union

    def cheapest(self, slots: Integers, among: int) -> Iterator[tuple[Floats, Integers]]:
        """Each slot's cheapest few merges with the first ``among``: rising costs, and partners."""
        few = min(_REMEMBERED, among - 1)
        rows, partners = self._rivals(slots, among, few)
        own, step = slots[rows], max(1, _GATHERED // self.dimension)
        cuts = [slice(start, start + step) for start in range(0, len(rows), step)]
        costs = np.concatenate([self._costs(own[cut], partners[cut]) for cut in cuts])
        # Among ties, neighbouring slots pair up, and not all with the first.
        order = np.lexsort([np.abs(partners - own), costs, rows])
        for start in rows.searchsorted(range(len(slots))).tolist():
            yield costs[order[start : start + few]], partners[order[start : start + few]]

    def _rivals(self, slots: Integers, among: int, few: int) -> tuple[Integers, Integers]:
        """A merge costs 2 (‖Σa + Σb‖ - ‖Σa‖ - ‖Σb‖), and one matrix product gives that for all.

        It cancels far out, so it only rules out what lies beyond its rounding.
        """
        n, own, norms = self.dimension, self.table[:, slots], self.table[-1, :among]
        weights = np.vstack([-2 * own[:n], 2 * own[n], own[-2], own[-3]]).T
        rises = self.scratch[: len(slots) * among].reshape(-1, among)
        np.matmul(weights, self.table[:-1, :among], out=rises)
        margins = self.rounding * (2 * own[n] * self.farthest + self.points / 8)
        found = []
        for row, slot, margin in zip(rises, slots.tolist(), margins.tolist(), strict=True):
            np.sqrt(np.abs(row, out=row), out=row)
            row -= norms
            row[slot] = np.inf
            folded = row[: among - among % _FOLDS].reshape(-1, _FOLDS)
            enough = np.partition(folded.min(0) if len(folded) else row, few - 1)[few - 1]
            found.append((row <= enough + 4 * margin).nonzero()[0])
        return np.arange(len(slots)).repeat([*map(len, found)]), np.concatenate(found)

    def _costs(self, first: Integers, second: Integers) -> Floats:
        """From the distance between the centroids, in a conjugate form that does not cancel."""
        sums = self.table.take(np.stack([first, second]), 1)
        centroids, (a, b) = torch.from_numpy(sums[: self.dimension] / sums[-1]), sums[-1]
        excess = a * b * UNIT.lorentzian_dist2(*centroids.permute(1, 2, 0)).numpy()
        return 2 * excess / (np.sqrt((a + b) ** 2 + excess) + a + b)
