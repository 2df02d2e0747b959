"""Layers that start as their Euclidean twins, for ``to_lorentz(keep_function=True)``.

No weights make a centroid equal a mean, or an MLR a linear layer, and how far apart they are
depends on the data. So these layers compute both, and learn how much of the difference to take.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..._core.dtypes import cast
from ..._core.loading import Loadable
from .._base import as_pair
from .._mlr import LorentzMLR
from .._pooling import LorentzAdaptiveAvgPool2d, LorentzAvgPool2d, LorentzUpsample


class Gated(Loadable):
    """The Euclidean layer at ``gate`` = 0, where it starts, and the next base class at 1."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.gate = nn.Parameter(torch.zeros(1))

    def reset_parameters(self) -> None:
        if hasattr(self, "gate"):  # not yet, when a base class's constructor calls
            nn.init.zeros_(self.gate)

    def forward(self, x: Tensor) -> Tensor:
        curved = super().forward(x)
        flat = cast(self._euclidean(x), curved.dtype)
        return torch.lerp(flat, curved, cast(self.gate, curved.dtype))

    def _euclidean(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class GatedAvgPool2d(Gated, LorentzAvgPool2d):
    def _euclidean(self, x: Tensor) -> Tensor:
        kernel, stride, padding = map(as_pair, (self.kernel_size, self.stride, self.padding))
        options = self.ceil_mode, self.count_include_pad
        return nn.functional.avg_pool2d(x, kernel, stride, padding, *options)


class GatedAdaptiveAvgPool2d(Gated, LorentzAdaptiveAvgPool2d):
    def _euclidean(self, x: Tensor) -> Tensor:
        size: Any = self.output_size
        return nn.functional.adaptive_avg_pool2d(x, size)


class GatedUpsample(Gated, LorentzUpsample):
    def _euclidean(self, x: Tensor) -> Tensor:
        return nn.Upsample.forward(self, x)


class GatedMLR(Gated, LorentzMLR):
    """Both sides share ``weight``. ``bias`` is the MLR's distance, ``linear_bias`` the twin's."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.linear_bias = None if self.bias is None else nn.Parameter(torch.zeros_like(self.bias))

    def reset_parameters(self) -> None:
        LorentzMLR.reset_parameters(self)
        super().reset_parameters()
        if (bias := getattr(self, "linear_bias", None)) is not None:
            nn.init.zeros_(bias)

    def _euclidean(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.linear_bias)
