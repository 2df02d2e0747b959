"""A hierarchy in the plane, in which no two edges of its spanning forest can cross.

Each subtree owns an arc of the rim, inside its parent's and apart from its siblings'. A node lies
in the triangle between its parent and the ends of its arc, so its subtree and the edge to it stay
in a convex sector that nothing else enters. In Klein's model all these lines are straight.

A subtree with most of the nodes needs an arc too wide for a convex sector. The nodes above such
subtrees form a trunk, which runs from the origin towards the angle pi. Their other children's
sectors leave it on either side, in the order of their arcs.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import pad

from ..._core.arrays import Floats, Integers
from .dag import Hierarchy

_WIDEST_ARC = 0.9 * math.pi  # a sector is convex below pi
_NARROWEST_GAP = 2e-5  # radians between two ends of arcs, of which float32 keeps two digits
_ROUNDING = 1e-9  # of a sum of angles
_MOST_SKEW = 2.0  # a gap grows or shrinks by at most e to this power
_FARTHEST = 13.0  # for a leaf


class Sectors(nn.Module):
    """Every value of the parameters is such a drawing, so training cannot tangle it."""

    def __init__(self, hierarchy: Hierarchy, last_radius: float, wide: bool) -> None:
        """Only with ``wide`` may a subtree other than a lone root's own over half of the rim."""
        super().__init__()
        count, roots = len(hierarchy.order), hierarchy.depth == 0
        self.has_centre = bool(roots.sum() == 1)  # a lone root is the origin
        self.ends = torch.from_numpy(_walk(hierarchy))
        trunk = _trunk(hierarchy) & wide | roots & self.has_centre
        tops = np.flatnonzero(roots | trunk[hierarchy.parent])
        self.top = torch.from_numpy(tops[tops.searchsorted(np.arange(count), "right") - 1])
        self.has_trunk = bool(trunk.sum() > self.has_centre)
        self.in_trunk = torch.from_numpy(trunk)[:, None]
        steps = torch.from_numpy(trunk.cumsum() - float(self.has_centre))[:, None]
        self.along_trunk = steps / (steps[-1] + 0.5) * steps.new_tensor([-1, 0])
        self.parent = torch.from_numpy(np.where(roots, count, hierarchy.parent))
        self.is_leaf = torch.from_numpy(hierarchy.size == 1)[:, None]
        self.doublings = int(hierarchy.depth.max()).bit_length()
        self.leaf_radius = _leaf_radius(count, last_radius)
        self.skew = min(_MOST_SKEW, max(0, math.log(math.pi / count / _NARROWEST_GAP) / 2))
        whole = np.where(roots, count, hierarchy.size[hierarchy.parent])
        self.advance = nn.Parameter(torch.from_numpy(2 * np.log(whole / hierarchy.size)))
        self.aim = nn.Parameter(self.advance.new_zeros(count))
        self.gaps = nn.Parameter(self.advance.new_zeros(2 * count))

    def arcs(self) -> Tensor:
        """``(nodes, 2)``: the angles at which each arc starts and stops."""
        halves = self.gaps.view(1 + self.has_trunk, -1)  # each arc of the trunk must hold pi
        arcs = (2 * math.pi / len(halves) * halves.softmax(1).ravel().cumsum(0))[self.ends]
        start, stop = arcs[self.top].split(1, 1)
        middle, shrink = (start + stop) / 2, (_WIDEST_ARC / (stop - start)).clamp_max(1)
        return torch.where(self.in_trunk, arcs, middle + (arcs - middle) * shrink)

    def forward(self) -> tuple[Tensor, Tensor]:
        arcs, kept = self.arcs(), (-self.advance).sigmoid()[:, None]
        corners = _on_rim(arcs)
        goal = corners[:, 0].lerp(corners[:, 1], self.aim.sigmoid()[:, None])
        point = (1 - kept) * torch.where(self.in_trunk, self.along_trunk * self._room(arcs), goal)
        # A node is kept * parent + point. Composing these maps doubles the generations they span.
        kept, point = pad(kept, (0, 0, 0, 1)), pad(point, (0, 0, 0, 1))  # the origin comes last
        above = pad(self.parent, (0, 1), value=len(self.parent))
        for _ in range(self.doublings):
            point, kept, above = point + kept * point[above], kept * kept[above], above[above]
        leaves = _toward_rim(point[self.parent], corners[:, 0], self.leaf_radius)
        return _polar(torch.where(self.is_leaf, leaves, point[:-1]))

    def _room(self, arcs: Tensor) -> Tensor:
        """How far the trunk may run: to the chord of the arc ahead of it, or of the gap there."""
        ends = arcs[self.top].ravel() - math.pi - _ROUNDING  # an end at pi is on one side for good
        width = ends.where(ends > 0, math.pi).min() - ends.where(ends <= 0, -math.pi).max()
        return (width.clamp_max(_WIDEST_ARC) / 2).cos()

    def keep_in_bounds(self) -> None:
        """Nothing may come so near the side of a sector that rounding could push it over."""
        self.gaps.detach().clamp_(-self.skew, self.skew)
        self.aim.detach().clamp_(-2, 2)
        self.advance.detach().clamp_(min=-2)


def on_chords(arcs: Floats) -> Tensor:
    """Space coordinates of the chords' middles. The half-plane beyond one holds just its subtree.

    An arc of pi or more is a lone root's, which is the origin.
    """
    start, stop = torch.from_numpy(arcs).T
    sinh = torch.where(stop - start < math.pi, 1 / ((stop - start) / 2).tan(), 0)
    return sinh[:, None] * _on_rim((start + stop) / 2)


def fit_into_gaps(hierarchy: Hierarchy, arcs: Floats) -> Floats:
    """Fill the NaN rows of ``arcs``: new children share the widest gap in their parent's arc."""
    arcs, parent = arcs.copy(), np.where(hierarchy.depth > 0, hierarchy.parent, -1)
    is_new, ends = np.isnan(arcs[:, 0]), _walk(hierarchy)
    families = np.argsort(parent, kind="stable")
    sorted_parents = parent[families]
    for host in np.unique(parent[is_new & ~is_new[parent]]):
        children = families[slice(*sorted_parents.searchsorted([host, host + 1]))]
        new = children[is_new[children]]
        gaps = np.sort(np.append(arcs[children[~is_new[children]]], arcs[host])).reshape(-1, 2)
        start, stop = gaps[np.diff(gaps).argmax()]
        nodes = np.concatenate([np.arange(child, child + hierarchy.size[child]) for child in new])
        steps = np.argsort(np.argsort(ends[nodes].ravel())).reshape(-1, 2) + 1
        arcs[nodes] = start + min(stop - start, _WIDEST_ARC) * steps / (steps.size + 1)
    return arcs


def with_far_leaves(
    hierarchy: Hierarchy, arcs: Floats, space: Tensor, count: int, last_radius: float
) -> Tensor:
    """``space``, with the leaves where :class:`Sectors` puts them among ``count`` nodes."""
    klein = space / (1 + space.square().sum(1, keepdim=True)).sqrt()
    rim, radius = _on_rim(torch.from_numpy(arcs[:, 0])), _leaf_radius(count, last_radius)
    direction, level = _polar(_toward_rim(klein[hierarchy.parent], rim, radius))
    is_leaf = torch.from_numpy(hierarchy.size == 1)[:, None]
    return torch.where(is_leaf, direction * level.exp()[:, None], space)


def _leaf_radius(count: int, last_radius: float) -> float:
    """From 2 log(count) on, evenly spread leaves lie nearer the origin than each other."""
    return min(2 * math.log(count) + 1, _FARTHEST, last_radius - 2)


def _trunk(hierarchy: Hierarchy) -> NDArray[np.bool_]:
    """The nodes above most others, down to the last that forks. A chain has no use for room."""
    count, below = len(hierarchy.order), hierarchy.depth > 0
    heavy = 2 * hierarchy.size > count
    forks = np.bincount(hierarchy.parent[below], minlength=count) > 1
    trunk: NDArray[np.bool_] = heavy & (
        hierarchy.depth <= hierarchy.depth[heavy & forks].max(initial=-1)
    )
    return trunk


def _walk(hierarchy: Hierarchy) -> Integers:
    """``(nodes, 2)``: the steps at which a walk around the forest enters and leaves each node."""
    enter = 2 * np.arange(len(hierarchy.order)) - hierarchy.depth
    return np.stack([enter, enter + 2 * hierarchy.size - 1], 1)


def _on_rim(angles: Tensor) -> Tensor:
    return torch.stack([angles.cos(), angles.sin()], -1)


def _toward_rim(klein: Tensor, rim: Tensor, radius: float) -> Tensor:
    """The points at about ``radius`` on the lines to the rim, and at least half way there."""
    behind = 2 * (1 - (klein * rim).sum(1, keepdim=True))
    return rim + (klein - rim) * (math.cosh(radius) ** -2 / behind).clamp_max(0.5)


def _polar(klein: Tensor) -> tuple[Tensor, Tensor]:
    """The direction and log sinh r. The origin gets no direction, and a level far below others."""
    square = klein.square().sum(1).clamp_min(torch.finfo(torch.float32).tiny)
    return klein * square.rsqrt()[:, None], (square.log() - (-square).log1p()) / 2
