"""Whether one node is an ancestor of another, from their space coordinates at c = 1."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..._core.arrays import Floats, Integers
from ...manifolds._unit_curvature import UNIT
from .dag import Hierarchy
from .objectives import CONE_WIDTH

_CHUNK = 65536  # pairs
_SLACK = 1e-6  # so that an ancestor on a bound is inside it, however a product is rounded


def in_chunks(score: Callable[[Integers, Integers], Tensor], *pair: Integers) -> Floats:
    """``score`` of two arrays of nodes, which broadcast, in bounded memory."""
    nodes, others = np.broadcast_arrays(*pair)
    result = np.empty(nodes.size)
    for start in range(0, nodes.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        result[part] = score(nodes.flat[part], others.flat[part]).numpy()
    return result.reshape(nodes.shape)


def outside_cone(child: Tensor, ancestor: Tensor, width: float) -> Tensor:
    """``cone_energy`` in half-apertures, so that one threshold suits wide cones and narrow ones."""
    return UNIT.exterior_angle(ancestor, child) / UNIT.cone_half_aperture(ancestor, width) - 1


def outside_bounds(child: Tensor, ancestor: Tensor, bounds: Tensor) -> Tensor:
    """The greater excess over the two lengths of :func:`fit_bounds`."""
    return (torch.stack([UNIT.dist(child, ancestor), UNIT.dist0(ancestor)], 1) - bounds).amax(1)


def fit_cone_threshold(hierarchy: Hierarchy, space: Tensor, negatives: Integers) -> float:
    """The score that parts the links from the negatives with the best F1."""

    def score(nodes: Integers, others: Integers) -> Tensor:
        return outside_cone(space[nodes], space[others], CONE_WIDTH)

    nodes, places = np.nonzero(negatives != np.arange(len(space))[:, None])
    true = in_chunks(score, *hierarchy.links.T)
    scores = np.concatenate([true, in_chunks(score, nodes, negatives[nodes, places])])
    order = np.argsort(scores)
    f1 = np.cumsum(order < len(true)) / (np.arange(1, len(scores) + 1) + len(true))
    last = int(f1.argmax())
    return float(scores[order[last : last + 2]].mean() + _SLACK)


def fit_bounds(hierarchy: Hierarchy, space: Tensor, negatives: Integers) -> Floats:
    """``(nodes, 2)``: how far from the node, and how far from the origin, its ancestors lie.

    The first is the distance that parts its ancestors from its negatives with the best F1.
    """
    count, (owners, ancestors) = len(space), hierarchy.links.T
    nodes, radii = np.arange(count)[:, None], UNIT.dist0(space).numpy()
    ceiling = np.zeros(count)
    np.maximum.at(ceiling, owners, radii[ancestors] + _SLACK)

    def distances(nodes: Integers, others: Integers) -> Tensor:
        return UNIT.dist(space[nodes], space[others])

    near, far = in_chunks(distances, owners, ancestors), in_chunks(distances, nodes, negatives)
    near = near[np.lexsort((near, owners))]
    far[negatives == nodes] = np.inf
    starts, rivals = (
        hierarchy.link_starts(),
        np.where(radii[negatives] < ceiling[:, None], far, np.inf),
    )
    found = np.arange(1, len(near) + 1) - starts[owners]
    wrong = sum(column[owners] <= near for column in rivals.T)
    f1 = found / (found + wrong + np.diff(starts)[owners])
    linked = np.flatnonzero(np.diff(starts))
    last = near[np.lexsort((f1, owners))[starts[linked + 1] - 1]]
    beyond = np.where(far[linked] > last[:, None], far[linked], np.inf).min(1)
    reach = np.zeros(count)
    reach[linked] = np.where(np.isfinite(beyond), (last + beyond) / 2, last) + _SLACK
    return np.stack([reach, ceiling], 1)
