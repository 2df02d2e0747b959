"""What the library's other parts may ask of this one. It is not public."""

from ._holding import adopt, guard_points

__all__ = ["adopt", "guard_points"]
