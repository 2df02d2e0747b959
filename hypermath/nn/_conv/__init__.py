"""Convolutions, on the hyperboloid and in the ball."""

from .lorentz import (
    LorentzConv1d,
    LorentzConv2d,
    LorentzConvTranspose2d,
    lorentz_conv1d,
    lorentz_conv2d,
    lorentz_conv_transpose2d,
)
from .poincare import PoincareConv2d, poincare_conv2d

__all__ = [
    "LorentzConv1d",
    "LorentzConv2d",
    "LorentzConvTranspose2d",
    "PoincareConv2d",
    "lorentz_conv1d",
    "lorentz_conv2d",
    "lorentz_conv_transpose2d",
    "poincare_conv2d",
]
