"""Reduce the dimension of hyperbolic data, with scikit-learn's interface."""

from ._estimators import PGA, HoroPCA, TangentPCA
from ._projections import horospherical_projection

__all__ = ["PGA", "HoroPCA", "TangentPCA", "horospherical_projection"]
