"""The forms in which the geometry hands a formula to the engine."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from .algebra import Gradients, Tile


class Short(NamedTuple):
    """A formula for small float32 inputs. It gets float64 copies at c = 1, and may overwrite them.

    With ``first_column``, each of its vectors has a column in the place of a time.
    """

    value: Callable[..., Any]
    gradient: Callable[..., Gradients]
    first_column: bool = False


class Formula(NamedTuple):
    """``value(algebra, *arguments)``, and perhaps its gradient in closed form.

    With a ``gradient(algebra, saved, grad)``, ``value`` returns its result and ``saved``.
    """

    value: Callable[..., Any]
    gradient: Callable[..., Gradients] | None = None
    short: Short | None = None


class Kernel(NamedTuple):
    """An all-pairs formula in the radii of two points and the angle between them.

    ``unit`` times its value is a length at c = 1.
    """

    features: Callable[..., Sequence[Tensor]]
    """Of ``(algebra, x, smooth)``: directions first, and unless smooth, ``Levers`` last."""
    angles: Callable[[Tile], Sequence[Tensor]]
    """All that comes from the product of the directions."""
    value: Callable[..., Tensor]
    """Of ``(tile, *angles)``, which it may overwrite."""
    slopes: Callable[..., Sequence[Tensor]]
    """Of ``(tile, grad, *angles)``: by 1 - cos θ, and summed by each radius. See ``Levers``."""
    smooth: Callable[[Tile], Tensor]
    """The value again, for autograd."""
    unit: float = 1.0


class Levers(NamedTuple):
    """One number a point each, which turn a kernel's slopes into a gradient.

    A slope by 1 - cos θ comes without the two points' ``lever``. It may so be finite at the origin,
    where a point has no direction and its lever is 0.
    """

    norm: Tensor
    lever: Tensor
    turn: Tensor  # lever / norm
    rate: Tensor  # the derivative by the norm of what the radial slopes are taken by
