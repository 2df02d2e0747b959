"""The curvature of a manifold, fixed or learned."""

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting

from .._core.checks import check_positive
from .._core.dtypes import wide_dtype
from .._core.scalars import with_value
from .._core.torch_private import in_func_transform

Bounds = tuple[float, float]


class Curved(nn.Module):
    """A module with a curvature ``-c``.

    A fixed c is a plain float64 attribute. As a buffer ``.half()`` would round it, and as a Python
    float each new value would recompile.
    """

    raw_c: nn.Parameter | None
    _bounds: Bounds | None = None  # also for pickles that have none

    def __init__(self, c: float | Tensor, learnable: bool, *, bounds: Bounds | None = None) -> None:
        super().__init__()
        self._bounds = (
            None if bounds is None else _as_bounds(type(self).__name__, bounds, learnable)
        )
        self.register_parameter("raw_c", nn.Parameter(torch.zeros(1)) if learnable else None)
        self.c = c

    @property
    def learnable(self) -> bool:
        """Whether c is trained with the model."""
        return self.raw_c is not None

    @property
    def bounds(self) -> Bounds | None:
        """The least and the greatest value of a learnable c, if it has any."""
        return self._bounds

    @property
    def c(self) -> Tensor:
        """Minus the curvature, as a 0-d float64 tensor. Assign a number to change it."""
        raw = self.raw_c
        if raw is None:
            return self._given_c
        if self._bounds is not None:
            self._pull_back(raw, self._bounds)
        # Always positive, linear upwards and like 1 / |raw| downwards: no training run can
        # overflow or underflow it, and at raw = 0 it is the given c in every dtype.
        wide = wide_dtype(raw.device)
        c = self._given_c.to(wide) * raw.to(wide).squeeze(0).asinh().exp()
        # A plain clamp has no gradient at a bound, and c would stay there for good.
        return c if self._bounds is None else with_value(c, c.clamp(*self._bounds))

    @c.setter
    def c(self, c: float | Tensor) -> None:
        self._set_given_c(c)
        self.reset_parameters()

    def _pull_back(self, raw: Tensor, bounds: Bounds) -> None:
        """Undo steps past a bound. Else c would need as many steps to leave it again."""
        if not isinstance(raw, nn.Parameter) or in_func_transform() or is_exporting():
            return  # then raw is the caller's tensor, or no real one
        ratios = [bound / self._given_c for bound in bounds]
        beyond = 1 + 2 * torch.finfo(raw.dtype).eps  # so that c is the bound itself
        least, most = ((ratio - 1 / ratio) / 2 * beyond for ratio in ratios)
        raw.data.copy_(raw.data.maximum(least).minimum(most))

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
        if self._bounds is not None and not self._bounds[0] <= value <= self._bounds[1]:
            raise ValueError(f"{owner}: c must lie within bounds={self._bounds}, got {value}")
        with torch.inference_mode(False):  # training must be able to save it later
            self._given_c = torch.tensor(value, dtype=torch.float64, device="cpu")

    def extra_repr(self) -> str:
        c = self._given_c if self.c.is_meta else self.c.detach()
        bounds = "" if self._bounds is None else ", bounds=({:g}, {:g})".format(*self._bounds)
        return f"c={float(c):g}" + (", learnable=True" if self.learnable else "") + bounds


def _as_bounds(owner: str, bounds: object, learnable: bool) -> Bounds:
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise TypeError(f"{owner}: bounds must be a pair (least, greatest), got {bounds!r}")
    least, greatest = (check_positive(owner, "each of bounds", bound) for bound in bounds)
    if least >= greatest:
        raise ValueError(f"{owner}: bounds must be (least, greatest) and rise, got {bounds!r}")
    if not learnable:
        raise ValueError(f"{owner}: bounds limit a learnable c; pass learnable=True, or no bounds")
    return least, greatest
