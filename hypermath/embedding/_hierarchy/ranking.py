"""The ranking loss, for a training loop of one's own."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..._core.checks import check_count, check_positive
from ...manifolds import Manifold
from ...manifolds._checks import check_manifold


def ranking_loss(
    table: Callable[[Tensor], Tensor],
    nodes: Tensor,
    links: Any,
    manifold: Manifold,
    *,
    candidates: int = 2048,
    sharpness: float = 2.0,
) -> Tensor:
    """Each neighbour should be nearer to its node than the others are (Nickel and Kiela, 2017).

    It is the mean, over the links of ``nodes``, of the cross-entropy of picking that neighbour
    from among the non-neighbours by a softmax of distances. The graph may have cycles.

    Args:
        table: gives the points of node numbers, as ``hm.nn.Embedding`` does.
        nodes: the numbers of the batch, on the table's device.
        links: a square SciPy sparse array, whose row u marks the neighbours of u.
        candidates: in a larger graph this many nodes, drawn by torch's generator, stand for all.
        sharpness: the factor on distances at c = 1. At 2, margins need only half the radius, where
            points can still change branch.

    >>> from scipy import sparse
    >>> ball, links = hm.PoincareBall(), sparse.csr_array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    >>> points = torch.tensor([[0.0], [0.5], [-0.5]])
    >>> hm.embedding.ranking_loss(points.__getitem__, torch.tensor([0]), links, ball)  # log 2
    tensor(0.6931)
    """
    from scipy import sparse

    check_manifold("ranking_loss", "manifold", manifold)
    check_count("ranking_loss", "candidates", candidates)
    check_positive("ranking_loss", "sharpness", sharpness)
    if not sparse.issparse(links) or links.shape != links.shape[:1] * 2:
        came = f"shape {links.shape}" if sparse.issparse(links) else type(links).__name__
        raise TypeError(f"ranking_loss: links must be a square SciPy sparse array, got {came}")
    if not isinstance(nodes, Tensor) or nodes.dim() != 1 or nodes.is_floating_point():
        raise TypeError("ranking_loss: nodes must be a tensor of integers with one axis")
    count, device, nodes = links.shape[0], nodes.device, nodes.cpu()
    if ((nodes < 0) | (nodes >= count)).any():
        raise ValueError(f"ranking_loss: nodes must index the {count} rows of links, from 0")
    rows = links.tocsr()[nodes.numpy()]
    drawn = (
        torch.arange(count, device="cpu")
        if count <= candidates
        else torch.randint(count, (candidates,), device="cpu")
    )
    owners, neighbours = (torch.from_numpy(index).long() for index in rows.nonzero())
    related = torch.from_numpy(rows[:, drawn.numpy()].toarray() != 0) | (nodes[:, None] == drawn)
    points = table(torch.cat([nodes, drawn, neighbours]).to(device))
    anchors, others, near = points.split([len(nodes), len(drawn), len(neighbours)])
    factor = sharpness * manifold._wide_c(points).sqrt()
    closeness = -factor * manifold.cdist(anchors, others)
    closeness = closeness.masked_fill(related.to(device), torch.finfo(closeness.dtype).min)
    crowd = closeness.logsumexp(1) + math.log(count / len(drawn))
    losses = softplus(factor * manifold.dist(anchors[owners], near) + crowd[owners])
    return losses.mean() if len(losses) else losses.sum()
