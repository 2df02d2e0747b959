"""A hierarchy in three or more dimensions: where it starts, and how it may move."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..._core.arrays import Floats
from .dag import Hierarchy
from .objectives import Objective

_NARROWING = 0.22  # e-folds from a parent to its only child
_WIDEST_TURN = 1.2  # radians from a parent to its child
_INNER, _LEAVES = 10 / 14.5, 12 / 14.5  # shares of the highest level; the rest is kept for add
_LEVEL_PACE = 1 / 3


class Places(NamedTuple):
    """Directions and levels. Those of the ``free`` nodes are yet to be found."""

    direction: Floats
    level: Floats
    free: NDArray[np.bool_]


class Branches(nn.Module):
    """A direction is the parent's plus an offset, so that a step turns a whole subtree.

    Moved one by one, points far out would need e^r steps to follow their ancestors. Leaves stay on
    one sphere beyond all other nodes, where they come between no node and its ancestors.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        objective: Objective,
        places: Places,
        highest: float,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        limit = _limits(hierarchy, places, highest)
        direction, level = _construct(hierarchy, objective, places, limit, rng)
        pinned = ~places.free | hierarchy.is_leaf()
        level = np.where(places.free & pinned, limit, level)
        above = level[hierarchy.parent]  # a former leaf lies farther out than its cap is narrow
        above = np.where(above > _INNER * highest + 0.1, above / objective.stretch, above)
        pace = np.where(hierarchy.depth > 0, 1 / np.hypot(1, np.exp(above)), 1)
        self.direction, self.level = torch.from_numpy(direction), torch.from_numpy(level)
        self.free = torch.from_numpy(places.free)[:, None]
        self.pace = torch.from_numpy(pace / np.sqrt(direction.shape[1]))[:, None] * self.free
        self.ends = torch.from_numpy(np.arange(len(level)) + hierarchy.size)
        self.least, self.most = (
            torch.from_numpy(np.where(pinned, 0, bound - level) / _LEVEL_PACE)
            for bound in (objective.lowest, limit)
        )
        self.turn = nn.Parameter(torch.zeros_like(self.direction))
        self.rise = nn.Parameter(torch.zeros_like(self.level))

    def forward(self) -> tuple[Tensor, Tensor]:
        # In depth-first order, an offset counts from its node to the end of that node's subtree.
        offsets = self.turn * self.pace
        changes = nn.functional.pad(offsets, (0, 0, 0, 1)).index_add(0, self.ends, -offsets)
        direction = normalize(self.direction + changes.cumsum(0)[:-1] * self.free)
        return direction, self.level + _LEVEL_PACE * self.rise

    def keep_in_bounds(self) -> None:
        self.rise.detach().clamp_(self.least, self.most)


def _limits(hierarchy: Hierarchy, places: Places, highest: float) -> Floats:
    """The last level for each node. Under a former leaf, half of the room that is left is used."""
    base = np.where(places.free, -np.inf, places.level)  # of the nearest fixed ancestor
    for nodes in hierarchy.generations()[1:]:
        base[nodes] = np.where(places.free[nodes], base[hierarchy.parent[nodes]], base[nodes])
    leaves = np.maximum(_LEAVES * highest, (base + highest) / 2)
    inner = np.maximum(_INNER * highest, (base + leaves) / 2)
    return np.where(hierarchy.is_leaf(), leaves, inner)


def _construct(
    hierarchy: Hierarchy,
    objective: Objective,
    places: Places,
    limit: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Nested caps of the sphere: each subtree gets its share of the parent's, on a random side."""
    parent, size, generations = hierarchy.parent, hierarchy.size, hierarchy.generations()
    direction, level, waiting = places.direction.copy(), places.level.copy(), places.free.copy()
    whole = np.where(hierarchy.depth > 0, size[parent], len(size))
    narrowing = np.log(whole / size) / (direction.shape[1] - 1) + _NARROWING
    wanted, below = objective.stretch * narrowing, np.zeros(len(size))
    for nodes in reversed(generations[1:]):
        np.maximum.at(below, parent[nodes], (wanted + below)[nodes] * (size[nodes] > 1))
        placed = nodes[~waiting[nodes] & waiting[parent[nodes]]]  # old nodes under a new one
        above = parent[placed]
        direction[above], level[above], waiting[above] = 0, np.inf, False
        np.add.at(direction, above, direction[placed])
        np.minimum.at(level, above, np.maximum(level[placed] - wanted[placed], objective.lowest))
        direction[above] = _unit(direction[above])
    for depth, generation in enumerate(generations):
        nodes = generation[waiting[generation]]
        side = rng.standard_normal((len(nodes), direction.shape[1]))
        start = level[parent[nodes]] if depth else max(objective.lowest, -1.0)
        room = (limit[nodes] - start) / (wanted + below)[nodes]  # a deep branch takes short steps
        level[nodes] = start + wanted[nodes] * np.minimum(1, room)
        if depth:
            ahead = direction[parent[nodes]]
            caps = np.exp(-np.stack([start, level[nodes]]) / objective.stretch)
            turn = np.minimum(caps[0] - caps[1], _WIDEST_TURN)[:, None]
            side = _unit(side - ahead * (side * ahead).sum(1, keepdims=True))
            side = np.cos(turn) * ahead + np.sin(turn) * side
        direction[nodes] = _unit(side)
    return direction, level


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit
