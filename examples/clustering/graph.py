"""Who is whose neighbour, before any training."""

import math

import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from torch.nn import functional

_COMPONENTS = 50


def image_features(images: Tensor) -> Tensor:
    """Pooled edge strengths in eight directions. A small shift changes them less than pixels."""
    padded = functional.pad(images.mean(1, keepdim=True), (1, 1, 1, 1))
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    angles = torch.arange(8, device=images.device).view(8, 1, 1) * (math.pi / 4)
    strength = torch.hypot(across, down)
    facing = (across * angles.cos() + down * angles.sin()).relu_() / strength.masked_fill(
        strength == 0, 1
    )
    edges = functional.adaptive_avg_pool2d(facing.square_().square_().mul_(strength), 14)
    features = functional.avg_pool2d(edges, 3, 2, 1).sqrt_().flatten(1)
    if images.shape[1] == 1:
        return features
    colours = functional.adaptive_avg_pool2d(images - images.mean(1, keepdim=True), 4)
    return torch.cat([features, colours.flatten(1)], 1)


def nearest_neighbours(features: Tensor, count: int, by_angle: bool) -> Tensor:
    """The indices of each row's ``count`` nearest others, on the leading principal components."""
    x = features - features.mean(0)
    if x.shape[1] > 2 * _COMPONENTS:
        x = x @ torch.svd_lowrank(x, min(len(x), _COMPONENTS + 20), niter=4)[2][:, :_COMPONENTS]
    x = functional.normalize(x) if by_angle else x
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(x.cpu().numpy())
    return torch.from_numpy(search.kneighbors(return_distance=False))


def step_chances(features: Tensor, neighbours: Tensor) -> Tensor:
    """How likely a walk is to step to each neighbour: a Gaussian as wide as the middle one is far.

    The members of a small group have neighbours outside it, and this keeps them from going there.
    """
    squares = torch.stack([(features - features[c]).square().sum(1) for c in neighbours.mT], 1)
    return (-squares / squares.median(1, keepdim=True).values).nan_to_num(0).softmax(1).cpu()
