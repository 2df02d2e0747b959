"""What the library's other parts may ask of the statistics. It is not public."""

from ._frechet import mean_of_checked

__all__ = ["mean_of_checked"]
