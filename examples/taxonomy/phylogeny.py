"""Embed the nodes of a tree so that their distances follow its branch lengths."""

import argparse
import math

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csgraph
from torch import Tensor

import hypermath as hm

from ..common.cli import say
from ..readers.newick import Tree

_MOST = 1500  # points for MDS, whose time and memory grow with the square
_ANCHORS, _STEPS, _BLOCK = 128, 150, 4096  # for placing the others
_SCORED = 4_000_000  # pairs


def embed(tree: Tree, manifold: hm.Manifold, args: argparse.Namespace) -> Tensor:
    """Nodes that branches of length 0 join share one point."""
    branches = _branches(tree)
    spots = csgraph.connected_components(_branches(tree, np.asarray(tree.lengths) == 0), False)[1]
    distinct = np.unique(spots, return_index=True)[1]
    chosen = np.random.default_rng(args.seed).permutation(distinct)[:_MOST]
    model = hm.embedding.MDS(args.dim, manifold, args.seed, verbose=True)
    fitted = model.fit_transform(
        _distances(branches, chosen, chosen).to(getattr(torch, args.dtype))
    )
    points: Tensor = fitted.new_empty(len(spots), fitted.shape[1])
    points[chosen] = fitted
    if len(rest := np.setdiff1d(distinct, chosen)):
        say(f"MDS has placed {len(chosen):,} nodes. The other {len(rest):,} follow those.")
        anchors = chosen[:_ANCHORS]
        far = model.scale_ * _distances(branches, anchors, rest).T
        gaps, _, nearest = csgraph.dijkstra(branches, False, chosen, True, min_only=True)
        for rows, to_anchors in zip(torch.from_numpy(rest).split(_BLOCK), far.split(_BLOCK)):
            near = model.scale_ * torch.from_numpy(gaps)[rows]
            beside = points[torch.from_numpy(nearest)[rows]]
            points[rows] = _placed(beside, near, points[anchors], to_anchors, manifold)
    return points[distinct[spots]]


def _placed(
    beside: Tensor, near: Tensor, anchors: Tensor, far: Tensor, manifold: hm.Manifold
) -> Tensor:
    """Points at about the distances ``near`` from ``beside``, and ``far`` from the anchors."""
    points = hm.optim.ManifoldParameter(beside.clone(), manifold=manifold)
    optimizer = hm.optim.RiemannianAdam([points], float(near.mean()) / 4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    for _ in range(_STEPS):
        optimizer.zero_grad()
        errors = (manifold.cdist(points, anchors) - far).square().mean(1)
        (errors + (manifold.dist(points, beside) - near).square()).sum().backward()
        optimizer.step()
        schedule.step()
    return points.detach()


def scores(tree: Tree, points: Tensor, manifold: hm.Manifold) -> dict[str, float]:
    """Over all pairs of nodes, or in a large tree, those that hold one of a sample."""
    count = len(points)
    rows = np.random.default_rng(0).permutation(count)[: math.ceil(_SCORED / count)]
    given = _distances(_branches(tree), rows, np.arange(count)).flatten()
    found = manifold.cdist(points[rows].double(), points.double()).flatten()
    scale = float(found @ found / (found @ given))
    return {
        "distortion": float(hm.stats.distortion(given, found / scale)),
        "stress": float((found / scale - given).norm() / given.norm()),
        "scale": scale,
    }


def _branches(tree: Tree, kept: np.ndarray | slice = slice(None)) -> sparse.csr_array:
    """SciPy takes a stored 0 for a branch of that length."""
    count = len(tree.graph.names)
    return sparse.csr_array(
        (np.asarray(tree.lengths)[kept], tuple(tree.graph.edges[kept].T)), (count, count)
    )


def _distances(branches: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> Tensor:
    found = [csgraph.dijkstra(branches, False, row)[columns] for row in rows]
    return torch.from_numpy(np.stack(found))
