"""Statistics of points, and of the distances between them."""

from ._distances import delta_hyperbolicity, distortion
from ._frechet import frechet_mean, frechet_variance
from ._reconstruction import mean_average_precision

__all__ = [
    "delta_hyperbolicity",
    "distortion",
    "frechet_mean",
    "frechet_variance",
    "mean_average_precision",
]
