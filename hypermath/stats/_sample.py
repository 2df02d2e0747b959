"""What the searches for a Fréchet mean share."""

from typing import NamedTuple

from torch import Tensor

from .._core.callers import warn_caller


class Sample(NamedTuple):
    """Points ``(..., m, n)`` in the widest dtype, and weights ``(..., m, 1)`` of sum 1."""

    points: Tensor
    weights: Tensor


def warn_unconverged(max_steps: int, lengths: Tensor) -> None:
    warn_caller(
        f"the Fréchet mean has not converged in {max_steps} steps: the next would be "
        f"{float(lengths.max()):.1e} long; raise max_steps"
    )
