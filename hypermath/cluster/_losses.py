"""Losses on the depths of lowest common ancestors."""

import math

import torch
from torch import Tensor

from .._core.checks import check_count, check_floating, check_positive
from ..manifolds import Manifold
from ..manifolds._checks import check_manifold
from ..manifolds._watching import watchable


@watchable()
def dasgupta_loss(
    x: Tensor,
    manifold: Manifold,
    similarities: Tensor | None = None,
    *,
    triplets: int | Tensor = 4096,
    temperature: float = 0.01,
    normalize: bool = True,
    generator: torch.Generator | None = None,
    detach_similarities: bool = True,
) -> Tensor:
    r"""The continuous relaxation of Dasgupta's cost (Chami et al., 2020), with the rectified LCA.

    .. math:: \sum_{i<j<k} \left(w_{ij} + w_{ik} + w_{jk} - (w_{ij}, w_{ik}, w_{jk}) \cdot
        \operatorname{softmax}\frac{(h_{ij}, h_{ik}, h_{jk})}{\tau}\right) + 2 \sum_{i<j} w_{ij}

    where h is ``manifold.lca_depth`` and :math:`\tau` the temperature.

    Args:
        x: the leaves, ``(count, n)``.
        similarities: the ``(count, count)`` matrix w, at least 0, symmetric or triangular. By
            default it is 1 / (1 + d) of the leaves themselves.
        triplets: how many to draw uniformly, or a ``(T, 3)`` tensor of indices. If there are no
            more than that many, all are used. The sum is scaled to estimate the one over all.
        normalize: map the least and the greatest cost that these triplets allow to 0 and 1.
        detach_similarities: whether the default similarities are constants. The loss can then only
            push the leaves outwards. Pass False to train an encoder as the clustering paper does,
            so that it also draws similar leaves together. Given ones always keep their gradient.

    >>> leaves = torch.tensor([[0.9, 0.0], [0.88, 0.1], [-0.9, 0.0]])
    >>> similarities = torch.tensor([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]])
    >>> hm.cluster.dasgupta_loss(leaves, hm.PoincareBall(), similarities, normalize=False)
    tensor(2.)
    """
    name = "dasgupta_loss"
    check_manifold(name, "manifold", manifold)
    manifold._check(name, {"x": x})
    check_positive(name, "temperature", temperature)
    count = len(x)
    if x.dim() != 2 or count < 3:
        raise ValueError(f"{name}: x must be at least 3 points in rows, got {tuple(x.shape)}")
    if similarities is None:
        distances = manifold.cdist(x)
        similarities = 1 / (1 + (distances.detach() if detach_similarities else distances))
    check_floating(name, "similarities", similarities)
    if similarities.shape != (count, count) or similarities.layout != torch.strided:
        raise ValueError(
            f"{name}: similarities must be dense, of shape ({count}, {count}); got "
            f"{similarities.layout} of shape {tuple(similarities.shape)}"
        )
    similarities = torch.maximum(similarities, similarities.mT)  # one triangle will do
    first, second = _triplet_pairs(_triplets(triplets, count, generator, x.device))
    if count * count <= 8 * first.numel():  # a matrix product then beats gathering the rows
        depths = manifold.pairwise_lca_depth(x)[first, second]
    else:
        depths = manifold.lca_depth(x[first], x[second])
    weights = similarities[first, second].to(depths.dtype)
    if normalize:
        return _relative_regret(weights, depths / temperature)
    costs = (weights * (1 - (depths / temperature).softmax(-1))).sum(-1)
    return math.comb(count, 3) * costs.mean() + 2 * similarities.triu(1).sum().to(depths.dtype)


def _triplet_pairs(triplets: Tensor) -> tuple[Tensor, Tensor]:
    """The ends of each triplet's three pairs."""
    i, j, k = triplets.unbind(1)  # a list of columns would be copied to the device
    return torch.stack([i, i, j], 1), torch.stack([j, k, k], 1)


def _relative_regret(weights: Tensor, logits: Tensor) -> Tensor:
    """The normalised cost of triplets ``(T, 3)``: 0 if each merges its most similar pair first."""
    best = weights.amax(-1, keepdim=True)
    span = (best - weights.amin(-1, keepdim=True)).sum()
    return ((best - weights) * logits.softmax(-1)).sum() / span.masked_fill(span == 0, 1)


def _all_triplets(count: int, device: torch.device) -> Tensor:
    """Each i < j < k, from its rank C(k, 3) + C(j, 2) + i. ``combinations`` waits for a device."""
    leaves, ranks = (torch.arange(n, device=device) for n in (count, math.comb(count, 3)))
    pairs = leaves * (leaves - 1) // 2
    triples = pairs * (leaves - 2) // 3
    k = torch.searchsorted(triples, ranks, right=True) - 1
    ranks = ranks - triples[k]
    j = torch.searchsorted(pairs, ranks, right=True) - 1
    return torch.stack([ranks - pairs[j], j, k], 1)


def _triplets(
    triplets: int | Tensor, count: int, generator: torch.Generator | None, device: torch.device
) -> Tensor:
    if isinstance(triplets, Tensor):
        if triplets.is_floating_point() or triplets.shape[1:] != (3,) or not len(triplets):
            raise ValueError(
                "dasgupta_loss: triplets must be a count, or integer indices of shape (T, 3); got "
                f"{triplets.dtype} of shape {tuple(triplets.shape)}"
            )
        return triplets
    if check_count("dasgupta_loss", "triplets", triplets) >= math.comb(count, 3):
        return _all_triplets(count, device)
    source = device if generator is None else generator.device
    i, j, k = (
        torch.randint(count - taken, (triplets,), generator=generator, device=source).to(device)
        for taken in range(3)
    )
    # Step over the indices already taken, so that the three differ and stay uniform.
    j = j + (j >= i)
    k = k + (k >= torch.minimum(i, j))
    return torch.stack([i, j, k + (k >= torch.maximum(i, j))], 1)


@watchable()
def lca_contrastive_loss(
    anchors: Tensor, positives: Tensor, manifold: Manifold, temperature: float = 0.5
) -> Tensor:
    """The cross-entropy of picking each anchor's own positive by the depth of their LCA.

    Row i of ``positives`` belongs with row i of ``anchors``, both ``(count, n)``, and the other
    rows are its negatives. The logits are ``pairwise_lca_depth(anchors, positives) / temperature``.

    >>> x = torch.tensor([[0.9, 0.0], [-0.9, 0.0]])
    >>> hm.cluster.lca_contrastive_loss(x, x, hm.PoincareBall())
    tensor(0.0028)
    """
    name = "lca_contrastive_loss"
    check_manifold(name, "manifold", manifold)
    manifold._check(name, {"anchors": anchors, "positives": positives})
    if anchors.dim() != 2 or anchors.shape != positives.shape or not len(anchors):
        raise ValueError(
            f"{name}: anchors and positives must both have the shape (count, coordinates), got "
            f"{tuple(anchors.shape)} and {tuple(positives.shape)}"
        )
    logits = manifold.pairwise_lca_depth(anchors, positives)
    logits = logits / check_positive(name, "temperature", temperature)
    return -logits.log_softmax(-1).diagonal().mean()
