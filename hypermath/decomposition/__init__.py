"""Reduce the dimension of hyperbolic data, with scikit-learn's interface."""

from ._estimators import BSA, PGA, HoroPCA, TangentPCA
from ._projections import horospherical_projection

__all__ = ["BSA", "PGA", "HoroPCA", "TangentPCA", "horospherical_projection"]
