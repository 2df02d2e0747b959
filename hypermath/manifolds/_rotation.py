"""The rotation that two translations leave behind, shared by both models."""

from typing import NamedTuple

import torch
from torch import Tensor

from ._algebra import Algebra


class Turn(NamedTuple):
    """A rotation's work on one vector v: the result is ``scale v + from_x x + from_e e``."""

    scale: Tensor | float
    factor: Tensor  # 2 scale / hypotenuse², which xv and ev include
    xv: Tensor
    ev: Tensor
    from_x: Tensor
    from_e: Tensor


class Rotation(NamedTuple):
    """A rotation in the plane of x and e by the angle θ with tan(θ/2) = ‖x ∧ e‖ / adjacent."""

    x: Tensor
    e: Tensor
    xx: Tensor
    ee: Tensor
    ahead: Tensor  # x·e + adjacent
    behind: Tensor  # x·e - adjacent
    hypotenuse2: Tensor  # adjacent² + ‖x ∧ e‖², in a form that does not cancel

    def turn(self, s: Algebra, v: Tensor, scale: Tensor | float = 1.0) -> Turn:
        """scale (v + 2 (W²v + adjacent Wv) / hypotenuse²), where Wv = x (e·v) - e (x·v)."""
        factor = (scale + scale) / self.hypotenuse2
        xv, ev = s.dot(self.x, v) * factor, s.dot(self.e, v) * factor
        from_x = torch.addcmul(self.ahead * ev, self.ee, xv, value=-1)
        from_e = torch.addcmul(self.behind * xv, self.xx, ev, value=-1)
        return Turn(scale, factor, xv, ev, from_x, from_e)

    def apply(self, s: Algebra, v: Tensor, turn: Turn | None = None) -> Tensor:
        turn = turn or self.turn(s, v)
        return s.combine((turn.scale, v), (turn.from_x, self.x), (turn.from_e, self.e))
