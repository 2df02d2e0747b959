"""Points that are hard for a matrix product: close together, and far from the origin."""

import torch
from torch import Tensor

import hypermath as hm


def tight_groups(
    manifold: hm.Manifold, count: int, dimension: int, radius: float, spread: float
) -> Tensor:
    """Float32 points in 40 groups. ``spread`` is the deviation of each about its centre."""
    directions = torch.nn.functional.normalize(torch.randn(40, dimension, dtype=torch.float64))
    centres = manifold.from_euclidean(radius * directions)

    def around(groups: Tensor) -> Tensor:
        offsets = spread * torch.randn(len(groups), dimension, dtype=torch.float64)
        return manifold.mobius_add(centres[groups], manifold.from_euclidean(offsets)).float()

    return torch.cat([around(block) for block in (torch.arange(count) % 40).split(2**14)])
