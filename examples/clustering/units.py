"""Whether a table's columns share a unit, as pixels or gene counts do."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .columns import Array, Rows, moments, power_of_two
from .graph import nearest_neighbours

_ALIKE = 3.0  # how far the widest column's range may exceed the lower quartile's
_RARE = 0.05  # the variance of a flag that is set in a twentieth of the rows
_ROUND = 0.99  # the least length of a row over the greatest, where all lie on a sphere
_VOCABULARY, _FILLED = 100, 0.1
_ROWS, _SPLITS, _NEIGHBOURS = 1000, 8, 10


def are_rare_counts(rows: Rows) -> bool:
    """Whether the table is like the counts of words in texts: wide, whole, and mostly 0."""
    if rows.shape[1] < _VOCABULARY or (rows != 0).sum() > _FILLED * rows.shape[0] * rows.shape[1]:
        return False
    values = rows.data if sparse.issparse(rows) else rows[rows != 0]
    return bool(((values >= 0) & (values % 1 == 0)).all())


def share_a_unit(table: Array) -> bool:
    """Whether the columns are better left in proportion than each brought to deviation 1.

    Standardising turns a nearly constant column into loud noise. But where units differ, leaving
    the columns alone lets the one with the largest numbers decide everything.
    """
    rows = torch.from_numpy(table)
    if rows.shape[1] < 2:
        return False
    is_flag = ((rows == 0) | (rows == 1)).all(0) & (rows.var(0) > _RARE)
    rows = rows / float(power_of_two(np.abs(table).max()))
    lengths = rows.norm(dim=1)
    if lengths.min() > _ROUND * lengths.max() and rows.mean(0).norm() < _ROUND * lengths.min():
        return True  # rows that were brought to one length, and not by one column's offset
    ranges = rows.amax(0) - rows.amin(0)
    rows, flags, ranges = rows[:, ranges > 0], is_flag[ranges > 0], ranges[ranges > 0]
    if len(ranges) < 2:
        return False
    if ranges.max() <= _ALIKE * ranges.quantile(0.25):
        return True
    if 2 * flags.sum() > len(flags):  # they have no unit to share with the wider columns
        return False
    # Some columns are much narrower: noise, or in another unit. The better neighbours tell which.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # the answer is the table's, whatever the seed
        sample = rows[torch.randperm(len(rows), device="cpu")[:_ROWS]] - rows.mean(0)
        deviations = torch.from_numpy(moments(rows.numpy())[1])
        shared, standard = sample / sample.std(), (sample / deviations).asinh()
        halves = [torch.randperm(len(ranges), device="cpu").chunk(2) for _ in range(_SPLITS)]
        halves += [pair[::-1] for pair in halves]
        return _agreement(shared, standard, halves) > _agreement(standard, standard, halves)


def _agreement(rows: Tensor, targets: Tensor, halves: list[tuple[Tensor, ...]]) -> float:
    """The share of one half's variance that a row's neighbours in the other half explain."""
    count, explained = min(_NEIGHBOURS, len(rows) // 4), 0.0
    for known, hidden in halves:
        neighbours = nearest_neighbours(rows[:, known].float(), count, by_angle=False)
        truth = targets[:, hidden]
        errors = (truth - sum(truth[column] for column in neighbours.mT) / count).square().mean(0)
        explained += float((1 - errors / truth.var(0)).nan_to_num(0, 0, 0).clamp_min(0).mean())
    return explained / len(halves)
