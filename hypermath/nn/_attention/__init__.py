"""Lorentz attention. ``routes`` chooses among its forms, for the function and the layer alike."""

from .cache import KeyValueCache
from .function import lorentz_attention
from .linear import lorentz_linear_attention
from .multihead import LorentzMultiheadAttention

__all__ = [
    "KeyValueCache",
    "LorentzMultiheadAttention",
    "lorentz_attention",
    "lorentz_linear_attention",
]
