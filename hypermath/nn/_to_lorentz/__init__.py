"""Convert an ordinary convolutional network, and name what stays Euclidean."""

from .converter import to_lorentz

__all__ = ["to_lorentz"]
