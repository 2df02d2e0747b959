"""What the searches for a Fréchet mean share."""

import warnings
from typing import NamedTuple

from torch import Tensor


class Sample(NamedTuple):
    """Points ``(..., m, n)`` in the widest dtype, and weights ``(..., m, 1)`` of sum 1."""

    points: Tensor
    weights: Tensor


def warn_unconverged(max_steps: int, lengths: Tensor) -> None:
    warnings.warn(
        f"the Fréchet mean has not converged in {max_steps} steps: the next would be "
        f"{float(lengths.max()):.1e} long; raise max_steps",
        RuntimeWarning,
        stacklevel=6,
    )
