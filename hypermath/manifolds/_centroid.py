"""The Lorentzian centroid of space coordinates."""

import torch
from torch import Tensor

from .._scalars import with_value
from ._algebra import Algebra
from ._hyperboloid import horospherical


def centroid(s: Algebra, x: Tensor, weights: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The point ``z / h``: the weighted ambient mean z, and its Minkowski norm h.

    That norm is z0² - ‖z‖², which cancels for a tight cluster far out. With q the direction of z,
    it is (z0 - z·q)(z0 + z·q) minus the part across q, and z0 - z·q is a mean of positive terms.
    """
    weights = weights.masked_fill(weights < 0, torch.nan)
    weights = weights / weights.sum(dim, keepdim=True)

    def mean(values: Tensor) -> Tensor:
        return (weights * values).sum(dim, keepdim=True)

    z = mean(x)
    length = s.square(z.detach()).detach().sqrt()
    # With the mean this near the origin nothing cancels, and q = 0 gives the textbook form.
    q = s.combine((torch.where(length > 0.5, 1 / length, 0), z.detach()))
    q_length = s.dot(q, q).masked_fill(length <= 0.5, 1).sqrt()
    time, along = (1 + s.dot(x, x)).sqrt(), s.dot(x, q) / q_length
    across = s.combine((1.0, x), (-along / q_length, q))
    mean_across = mean(across)
    behind = mean(horospherical(time, along, s.dot(across, across)))
    square = behind * mean(time + along) - s.dot(mean_across, mean_across)
    # The exact square is at least 1. Rounding takes it lower only where the format has ended.
    return z.squeeze(dim), with_value(square, square.clamp_min(1)).sqrt().squeeze(dim)
