"""The Poincaré ball and the Lorentz model."""

from ._convert import convert
from ._lorentz import Lorentz
from ._manifold import Manifold
from ._poincare import PoincareBall
from ._validation import validate

__all__ = ["Lorentz", "Manifold", "PoincareBall", "convert", "validate"]
