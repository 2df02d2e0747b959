"""Points for new nodes among old ones that stay. Rows are in the order of the names."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..._core.arrays import Floats, Integers
from ...manifolds._unit_curvature import UNIT
from ...neighbors import knn
from .dag import Hierarchy, as_matrix, lies_below
from .entailment import fit_bounds
from .objectives import Distance, Objective
from .placing import Placed, Points, Storage, highest_level, nearest_negatives, place
from .planar import fit_into_gaps, on_chords, with_far_leaves
from .training import Plan

_NEAREST, _ANY = 16, 1000  # old nodes that new ones are trained among
_LAST_STEP = 0.1  # the least room in levels that keeps a child apart from its parent
_BLOCK = 1 << 20  # pairs of old nodes that are held at once
_NARROWEST = 8  # eps, for an arc


def check_additions(
    pairs: Integers, edges: Integers, whole: Hierarchy, names: Sequence[Hashable], old: Points
) -> None:
    known = len(old.points)
    for among_old in _among_old(pairs, known, len(names)):
        if len(unknown := among_old[~lies_below(edges, known, among_old[:, 0], among_old[:, 1])]):
            raise ValueError(
                f"add: {tuple(names[node] for node in unknown[0])!r} is a new pair of two old "
                "nodes, which may not move; call fit with all the pairs"
            )
    not_below = np.append(pairs[pairs[:, 0] < known, 1], whole.order[whole.depth == 0]).max()
    if old.arcs is not None and not_below >= known:
        raise ValueError(
            "add: in two dimensions a new node must lie below an old one and above none, unlike "
            f"{names[not_below]!r}; call fit with all the pairs"
        )


def _among_old(pairs: Integers, known: int, count: int) -> Iterator[Integers]:
    """Blocks of the pairs of two old nodes that these give, directly or by way of new nodes."""
    from_old, to_old = (pairs < known).T
    yield pairs[from_old & to_old]
    upwards, starts = as_matrix(pairs, count), np.unique(pairs[from_old & ~to_old, 0])
    step = max(1, _BLOCK // max(1, len(pairs)))
    for nodes in np.split(starts, range(step, len(starts), step)):
        reached = upwards[nodes]
        while (wider := reached + reached[:, known:] @ upwards[known:]).nnz > reached.nnz:
            reached = wider
        rows, ancestors = reached[:, :known].nonzero()
        yield np.stack([nodes[rows], ancestors], 1)


def extend(
    old: Points, whole: Hierarchy, objective: Objective, plan: Plan, storage: Storage
) -> Points:
    """Only the new nodes' surroundings are trained on, so that a few take little time."""
    known, count, rng = len(old.points), len(whole.order), np.random.default_rng(plan.seed)

    def padded(rows: Floats) -> Floats:
        return np.pad(rows, ((0, count - known), (0, 0)), constant_values=np.nan)

    changed = whole.order >= known
    changed[whole.links[changed[whole.links[:, 1]], 0]] = True
    space = torch.from_numpy(padded(storage.space(old.points).numpy()))
    part = whole.part(whole.order[_surroundings(whole, changed, space[whole.order], rng)])
    space, arcs, bounds = space[part.order], None, None
    if old.arcs is None:
        hosts = space[part.parent[part.order >= known]].norm(dim=1)
        crowded = (objective.level(hosts) > highest_level(storage.last_radius()) - _LAST_STEP).any()
        placed = place(part, objective, plan, storage.last_radius(), space)
    else:
        arcs = fit_into_gaps(whole, padded(old.arcs)[whole.order])[np.argsort(whole.order)]
        crowded = np.diff(arcs[known:]).min() < _NARROWEST * torch.finfo(storage.dtype).eps
        is_new = space.isnan()
        space = torch.where(is_new, on_chords(arcs[part.order]), space)
        if isinstance(objective, Distance):
            far = with_far_leaves(part, arcs[part.order], space, count, storage.last_radius())
            space = torch.where(is_new, far, space)
        placed = Placed(space)
    if crowded:
        raise ValueError(
            "add: earlier additions have used up the room below a node, so the new points would "
            "be out of order; call fit with all the pairs"
        )
    points, placed = storage.store(placed)
    if old.bounds is not None:
        found = fit_bounds(part, placed.space, nearest_negatives(part, objective, placed, rng))
        bounds, renewed = padded(old.bounds), np.isin(part.order, whole.order[changed])
        bounds[part.order[renewed]] = found[renewed]
    new = np.argsort(part.order)[known - count :]
    return Points(np.concatenate([old.points, points[new]]), bounds, arcs)


def _surroundings(
    hierarchy: Hierarchy, changed: NDArray[np.bool_], space: Tensor, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """The nodes that those with new links could be mistaken for, with all their ancestors."""
    children, parents = hierarchy.edges.T
    is_old = ~space[:, 0].isnan().numpy()
    chosen = hierarchy.with_ancestors(changed)
    landmarks = space[torch.from_numpy(chosen & is_old)]
    inner = np.flatnonzero(is_old & ~hierarchy.is_leaf())
    _, nearest = knn(landmarks, space[torch.from_numpy(inner)], UNIT, min(_NEAREST, len(inner)))
    chosen[inner[nearest.numpy()]] = True
    chosen[children[np.isin(parents, parents[changed[children]])]] = True  # siblings
    chosen[rng.permutation(len(chosen))[:_ANY]] = True
    return hierarchy.with_ancestors(chosen | (hierarchy.depth == 0))
