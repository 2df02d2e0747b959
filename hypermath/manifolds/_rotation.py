"""The rotation that two translations leave behind, shared by both models."""

from typing import NamedTuple

from torch import Tensor

from ._algebra import Algebra


class Rotation(NamedTuple):
    """A rotation in the plane of x and e by the angle θ with tan(θ/2) = ‖x ∧ e‖ / adjacent."""

    x: Tensor
    e: Tensor
    xx: Tensor
    xe: Tensor
    ee: Tensor
    adjacent: Tensor
    hypotenuse2: Tensor  # adjacent² + ‖x ∧ e‖², in a form that does not cancel

    def apply(self, s: Algebra, v: Tensor, scale: Tensor | float = 1.0) -> Tensor:
        """scale (v + 2 (W²v + adjacent Wv) / hypotenuse²), where Wv = x (e·v) - e (x·v)."""
        factor = 2 * scale / self.hypotenuse2
        xv, ev = s.dot(self.x, v) * factor, s.dot(self.e, v) * factor
        from_x = (self.xe + self.adjacent) * ev - self.ee * xv
        from_e = (self.xe - self.adjacent) * xv - self.xx * ev
        return s.combine((scale, v), (from_x, self.x), (from_e, self.e))
