"""From a hierarchy to its points, in its own order."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from ..._core.arrays import Floats, Integers, as_array
from ...manifolds import Manifold
from ...manifolds._unit_curvature import UNIT, from_unit_space, to_unit_space
from .branches import Branches, Places
from .dag import Hierarchy
from .negatives import Negatives
from .objectives import Cones, Objective
from .planar import Sectors, on_chords
from .training import Plan, train

_HIGHEST = 14.5  # the level at which float32 still places a point to a tenth of a unit
_SPARE = 1.5  # between the highest level and a model's last radius
_LAST_SEARCHES = 6


class Placed(NamedTuple):
    space: Tensor  # coordinates at c = 1
    negatives: Integers | None = None
    arcs: Floats | None = None  # in the plane


class Points(NamedTuple):
    """What an estimator keeps of each node."""

    points: NDArray[Any]
    bounds: Floats | None  # under the objective of distance
    arcs: Floats | None  # in the plane


class Storage(NamedTuple):
    """Between space coordinates at c = 1 and the points that the user gets."""

    manifold: Manifold
    dtype: torch.dtype

    def last_radius(self) -> float:
        return float(self.manifold.max_radius(self.dtype) * self.manifold.c.detach().sqrt())

    def space(self, points: NDArray[Any]) -> Tensor:
        return to_unit_space(self.manifold, torch.tensor(points, device="cpu")).detach()

    def store(self, placed: Placed) -> tuple[NDArray[Any], Placed]:
        """The points, and where they lie after rounding."""
        if beyond := int((UNIT.dist0(placed.space) > self.last_radius()).sum()):
            raise ValueError(
                f"HierarchyEmbedding: {beyond:,} points would stop at the last radius of "
                f"{self.manifold!r}, where edges cross; pass manifold=hm.Lorentz(), or "
                "dtype=torch.float64"
            )
        points = as_array(from_unit_space(self.manifold, placed.space, self.dtype))
        return points, placed._replace(space=self.space(points))


def highest_level(last_radius: float) -> float:
    return min(_HIGHEST, last_radius - _SPARE)


def place_in_plane(
    hierarchy: Hierarchy, objective: Objective, plan: Plan, last_radius: float
) -> Placed:
    layout = Sectors(hierarchy, last_radius, wide=not isinstance(objective, Cones))
    if isinstance(objective, Cones):  # as half-planes they are exact already
        arcs = layout.arcs().detach().numpy()
        return Placed(on_chords(arcs), arcs=arcs)
    return _trained(layout, hierarchy, objective, plan)._replace(
        arcs=layout.arcs().detach().numpy()
    )


def place(
    hierarchy: Hierarchy, objective: Objective, plan: Plan, last_radius: float, space: Tensor
) -> Placed:
    """Find the rows of ``space`` that are NaN."""
    level = objective.level(space.norm(dim=1)).numpy()
    places = Places(normalize(space).numpy(), level, np.isnan(level))
    highest, rng = highest_level(last_radius), np.random.default_rng(plan.seed)
    return _trained(
        Branches(hierarchy, objective, places, highest, rng), hierarchy, objective, plan
    )


def _trained(
    layout: Branches | Sectors, hierarchy: Hierarchy, objective: Objective, plan: Plan
) -> Placed:
    negatives = train(layout, hierarchy, objective, plan)
    direction, level = (x.detach() for x in layout())
    return Placed(direction * objective.sinh_radius(level)[:, None], negatives)


def nearest_negatives(
    hierarchy: Hierarchy, objective: Objective, placed: Placed, rng: np.random.Generator
) -> Integers:
    """Go on searching among points that no longer move."""
    level = objective.level(placed.space.norm(dim=1))
    direction, source = normalize(placed.space), Negatives(hierarchy, objective)
    negatives = source.none() if placed.negatives is None else placed.negatives
    for _ in range(_LAST_SEARCHES):
        negatives = source.nearer(negatives, direction, level, rng)
    return negatives
