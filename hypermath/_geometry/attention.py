"""The logits of Lorentz attention, and the features of its linear form. All are at a given c."""

import torch
from torch import Tensor

from .hyperboloid import time_of
from .means import time_excess

_FLOOR = 1e-6  # of the feature map. It gives every key some weight


def query_row(x: Tensor, c: Tensor) -> Tensor:
    """Its product with a :func:`key_row` is the Minkowski one, up to a constant for each query."""
    return torch.cat([x, -time_of((x * x).sum(-1, True), c)], -1)


def key_row(x: Tensor, c: Tensor) -> Tensor:
    """Its time is less the origin's. The softmax ignores that, and it saves digits."""
    return torch.cat([x, time_excess((x * x).sum(-1, True), c)], -1)


def logit_range(q: Tensor, k: Tensor, scale: Tensor, c: Tensor) -> Tensor:
    """A bound on how far one query's logits differ, from the longest query's and key's norms."""
    q_cosh, k_cosh = (1 + c * q * q).sqrt(), (1 + c * k * k).sqrt()
    return 2 * scale.abs() * k * (2 * q + k * q_cosh / (1 + k_cosh))


def focused(x: Tensor) -> Tensor:
    """Hypformer's feature map φ = ‖e‖ e² / ‖e²‖, with e = relu(x) + 1e-6.

    It grows in proportion to e, so the length of e is taken out before any fourth power.
    """
    e = x.relu() + _FLOOR
    length = (e * e).sum(-1, True).sqrt()
    squares = (e * length.reciprocal()).square()
    return squares * (length * (squares * squares).sum(-1, True).rsqrt())
