"""The Lorentz model."""

from . import math
from ._manifold import Lorentz

__all__ = ["Lorentz", "math"]
