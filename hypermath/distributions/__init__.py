"""Probability distributions on a manifold."""

from ._wrapped_normal import WrappedNormal

__all__ = ["WrappedNormal"]
