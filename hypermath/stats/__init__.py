"""Statistics of points, and of the distances between them."""

from ._distortion import distortion
from ._frechet import frechet_mean, frechet_variance
from ._hyperbolicity import delta_hyperbolicity
from ._reconstruction import mean_average_precision

__all__ = [
    "delta_hyperbolicity",
    "distortion",
    "frechet_mean",
    "frechet_variance",
    "mean_average_precision",
]
