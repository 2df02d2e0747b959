"""The curvature of a manifold, fixed or learned."""

import torch
from torch import Tensor, nn

from .._checks import check_positive
from .._scalars import wide_dtype


class Curved(nn.Module):
    """A module with a curvature ``-c``.

    A fixed c is a plain float64 attribute. As a buffer ``.half()`` would round it, and as a Python
    float each new value would recompile.
    """

    raw_c: nn.Parameter | None

    def __init__(self, c: float | Tensor, learnable: bool) -> None:
        super().__init__()
        self.register_parameter("raw_c", nn.Parameter(torch.zeros(1)) if learnable else None)
        self.c = c

    @property
    def learnable(self) -> bool:
        """Whether c is trained with the model."""
        return self.raw_c is not None

    @property
    def c(self) -> Tensor:
        """Minus the curvature, as a 0-d float64 tensor. Assign a number to change it."""
        raw = self._parameters["raw_c"]
        if raw is None:
            return self._given_c
        # Always positive, linear upwards and like 1 / |raw| downwards: no training run can
        # overflow or underflow it, and at raw = 0 it is the given c in every dtype.
        wide = wide_dtype(raw.device)
        return self._given_c.to(wide) * raw.to(wide).squeeze(0).asinh().exp()

    @c.setter
    def c(self, c: float | Tensor) -> None:
        self._set_given_c(c)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Put a learnable c back to the value that it was given."""
        if self.raw_c is not None:
            nn.init.zeros_(self.raw_c)

    def get_extra_state(self) -> Tensor:
        return self._given_c.clone()

    def set_extra_state(self, state: Tensor) -> None:
        if not state.is_meta:
            self._set_given_c(state)

    def _set_given_c(self, c: float | Tensor) -> None:
        owner = type(self).__name__
        if isinstance(c, Tensor):
            if c.requires_grad:
                raise TypeError(f"{owner}: c must be a constant; to train it, pass learnable=True")
            if c.numel() != 1:
                raise ValueError(f"{owner}: c must be one number, got shape {tuple(c.shape)}")
            c = c.item()
        value = check_positive(owner, "c (the curvature is -c)", c)
        self._given_c = torch.tensor(value, dtype=torch.float64, device="cpu")

    def extra_repr(self) -> str:
        c = self._given_c if self.c.is_meta else self.c.detach()
        return f"c={float(c):g}" + (", learnable=True" if self.learnable else "")
