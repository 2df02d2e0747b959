"""The alternatives that the CNN paper's Tables 9 to 12 try in a fully hyperbolic ResNet.

Feature maps hold the hyperboloid's space coordinates on axis 1.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

import hypermath as hm

from .resnet import Addition, InTangentSpace, Join, Residual, on_pixels, replace_parts

_GATE_RANGE = 10.0


class Variant(NamedTuple):
    """The defaults are the paper's own choices."""

    norm: str = "lorentz"
    activation: str = "lorentz"
    residual: str = "space"
    init: str = "kaiming"


CHOICES = {
    "norm": ["lorentz", "none", "space", "tangent", "riemannian", "lfc", "lorentz+lfc"],
    "activation": ["lorentz", "none", "tangent"],
    "residual": ["space", "tangent", "transport", "mobius", "fc"],
    "init": ["kaiming", "uniform"],
}


def vary(network: nn.Module, variant: Variant, manifold: hm.Lorentz) -> None:
    """Exchange the parts of a converted ResNet, in place."""
    replace_parts(network, lambda part: _exchanged(part, variant, manifold))
    for layer in network.modules():
        if isinstance(layer, hm.nn.LorentzConv2d) and variant.init == "uniform":
            for weight in (layer.weight, layer.time_weight):
                nn.init.uniform_(weight, -0.02, 0.02)
        if isinstance(layer, Residual) and variant.residual == "fc":
            # The shortcut enters the last convolution as its bias, before that is normalised.
            layer.activation = nn.Sequential(layer.body.pop(-1), layer.activation)
        elif isinstance(layer, Residual) and variant.residual != "space":
            layer.join = Join(_ADDITIONS[variant.residual], manifold)


def _exchanged(part: nn.Module, variant: Variant, manifold: hm.Lorentz) -> nn.Module:
    if isinstance(part, hm.nn.LorentzConv2d) and variant.norm.endswith("lfc"):
        return GatedConv2d(part)
    if isinstance(part, hm.nn.LorentzActivation) and variant.activation == "tangent":
        return InTangentSpace(nn.ReLU(), manifold)
    if isinstance(part, hm.nn.LorentzActivation) and variant.activation == "none":
        return nn.Identity()
    if not isinstance(part, hm.nn.LorentzBatchNorm2d) or variant.norm.startswith("lorentz"):
        return part
    if variant.norm == "space":
        return nn.BatchNorm2d(part.num_features)
    if variant.norm == "tangent":
        return InTangentSpace(nn.BatchNorm2d(part.num_features), manifold)
    if variant.norm == "riemannian":
        return RiemannianBatchNorm2d(part.num_features, manifold)
    return nn.Identity()


class GatedConv2d(nn.Module):
    """The normalisation of Chen et al. (2021): one more channel sets each pixel's length."""

    def __init__(self, plain: hm.nn.LorentzConv2d) -> None:
        super().__init__()
        self.convolution = hm.nn.LorentzConv2d(
            plain.in_channels,
            plain.out_channels + 1,
            plain.kernel_size[0],
            plain.stride[0],
            plain.kernel_size[0] // 2,
            bias=False,
            manifold=plain.manifold,
        )
        self.log_range = nn.Parameter(torch.tensor(_GATE_RANGE).log())

    def forward(self, x: Tensor) -> Tensor:
        affine = self.convolution(x)
        length = self.log_range.exp() * affine[:, :1].sigmoid()
        return length * nn.functional.normalize(affine[:, 1:])


class RiemannianBatchNorm2d(nn.Module):
    """The batch norm of Lou et al. (2020), about the Fréchet mean and not the centroid."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self, channels: int, manifold: hm.Lorentz, momentum: float = 0.1, eps: float = 1e-5
    ) -> None:
        super().__init__()
        self.manifold, self.momentum, self.eps = manifold, momentum, eps
        self.weight, self.bias = nn.Parameter(torch.ones(1)), nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        return on_pixels(self._normalise, x)

    def _normalise(self, pixels: Tensor) -> Tensor:
        m, mean, variance = self.manifold, self.running_mean, self.running_var
        if self.training:
            # The Fréchet mean refuses NaN. The run's own check should report a lost batch.
            mean = hm.stats.frechet_mean(pixels.flatten(0, -2).nan_to_num(0, 0, 0), m)
        centred = m.to_euclidean(m.mobius_add(-mean, pixels))  # the logarithm, at the origin
        if self.training:
            variance = centred.square().sum(-1).mean()
            with torch.no_grad():
                self.running_mean.copy_(m.geodesic(self.momentum, self.running_mean, mean))
                self.running_var.lerp_(variance, self.momentum)
        scaled = m.from_euclidean(centred * (self.weight / (variance + self.eps).sqrt()))
        return m.mobius_add(m.from_euclidean(self.bias / len(self.bias) ** 0.5), scaled)


def _add_tangents(m: hm.Manifold, x: Tensor, y: Tensor) -> Tensor:
    return m.expmap0(m.logmap0(x) + m.logmap0(y))


def _add_by_transport(m: hm.Manifold, x: Tensor, y: Tensor) -> Tensor:
    return m.expmap(x, m.transp0(x, m.logmap0(y)))


def _add_in_the_ball(m: hm.Manifold, x: Tensor, y: Tensor) -> Tensor:
    ball = hm.PoincareBall(m.c)
    return hm.convert(ball.mobius_add(hm.convert(x, m, ball), hm.convert(y, m, ball)), ball, m)


_ADDITIONS: dict[str, Addition] = {
    "tangent": _add_tangents,
    "transport": _add_by_transport,
    "mobius": _add_in_the_ball,
}
