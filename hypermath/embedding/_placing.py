"""From a hierarchy to its points, in space coordinates at c = 1 and in the hierarchy's order."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from .._core.trees import Floats, Integers
from ..manifolds.internal import UNIT
from ..neighbors import knn
from ._branches import Branches, Places
from ._dag import Hierarchy
from ._negatives import Negatives
from ._objectives import Cones, Objective
from ._planar import Sectors, on_chords
from ._training import Plan, train

_HIGHEST = 14.5  # the level at which float32 still places a point to a tenth of a unit
_SPARE = 1.5  # between the highest level and a model's last radius
_LAST_SEARCHES = 6
_NEAREST, _ANY = 16, 1000  # old nodes that new ones are trained among


class Placed(NamedTuple):
    space: Tensor
    negatives: Integers | None = None
    arcs: Floats | None = None  # in the plane


def place_in_plane(
    hierarchy: Hierarchy, objective: Objective, plan: Plan, last_radius: float
) -> Placed:
    layout = Sectors(hierarchy, min(_HIGHEST, last_radius) - _SPARE)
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
    highest, rng = min(_HIGHEST, last_radius - _SPARE), np.random.default_rng(plan.seed)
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
    source, farness = (
        Negatives(hierarchy),
        partial(objective.farness, normalize(placed.space), level),
    )
    negatives = source.none() if placed.negatives is None else placed.negatives
    for _ in range(_LAST_SEARCHES):
        negatives = source.nearer(negatives, farness, rng)
    return negatives


def surroundings(
    hierarchy: Hierarchy, changed: NDArray[np.bool_], space: Tensor, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """The nodes that those with new links could be mistaken for, with all their ancestors."""
    children, parents = hierarchy.edges.T
    is_old = ~space[:, 0].isnan().numpy()

    def with_ancestors(chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        chosen = chosen.copy()
        while (missing := parents[chosen[children] & ~chosen[parents]]).size:
            chosen[missing] = True
        return chosen

    chosen = with_ancestors(changed)
    landmarks = space[torch.from_numpy(chosen & is_old)]
    inner = np.flatnonzero(is_old & ~hierarchy.is_leaf())
    _, nearest = knn(landmarks, space[torch.from_numpy(inner)], UNIT, min(_NEAREST, len(inner)))
    chosen[inner[nearest.numpy()]] = True
    chosen[children[np.isin(parents, parents[changed[children]])]] = True  # siblings
    chosen[rng.permutation(len(chosen))[:_ANY]] = True
    return with_ancestors(chosen | (hierarchy.depth == 0))
