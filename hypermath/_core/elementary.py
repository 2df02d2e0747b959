"""Elementary functions that stay exact in an exported graph. Elsewhere they are torch's own.

onnxruntime has no float64 ``Sinh``, ``Cosh`` or ``Asinh``, and its ``Sigmoid`` rounds small results
to 0. ONNX spells ``expm1`` and ``log1p`` in the ways that cancel. These forms need only ``Exp``,
``Log``, ``Tanh`` and ``Sqrt``, and none of them cancels.
"""

import torch
from torch import Tensor

from .modes import is_exported


def cosh(t: Tensor) -> Tensor:
    return (t.exp() + (-t).exp()) / 2 if is_exported() else t.cosh()


def sinh(t: Tensor) -> Tensor:
    return t.tanh() * cosh(t) if is_exported() else t.sinh()


def expm1(t: Tensor) -> Tensor:
    return (t / 2).tanh() * (t.exp() + 1) if is_exported() else t.expm1()


def log1p(x: Tensor) -> Tensor:
    if not is_exported():
        return x.log1p()
    rounded = 1 + x
    return rounded.log() + ((x - (rounded - 1)) / rounded).detach()


def asinh(x: Tensor) -> Tensor:
    if not is_exported():
        return x.asinh()
    size = torch.where(x < 0, -x, x)  # abs has no slope at 0
    unit = size.detach().clamp_min(1)  # so that no square overflows
    root = unit * ((size / unit).square() + unit.reciprocal().square()).sqrt()
    result = log1p(size + size * (size / (1 + root)))
    return torch.where(x < 0, -result, result)


def sigmoid(t: Tensor) -> Tensor:
    if not is_exported():
        return t.sigmoid()
    small = torch.where(t < 0, t, -t).exp()
    return torch.where(t < 0, small, 1.0) / (1 + small)
