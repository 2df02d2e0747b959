"""The Lorentz layer that takes the place of each ``torch.nn`` one, and how weights carry over."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...manifolds import Lorentz
from .._batchnorm.layers import LorentzBatchNorm1d, LorentzBatchNorm2d
from .._conv.lorentz import LorentzConv1d, LorentzConv2d, LorentzConvTranspose2d
from .._linear import LorentzLinear
from .._mlr import LorentzMLR
from .._pooling import LINEAR_MODES, LorentzAdaptiveAvgPool2d, LorentzAvgPool2d, LorentzUpsample
from .._space import LorentzFlatten, LorentzUnflatten
from .gated import Gated, GatedAdaptiveAvgPool2d, GatedAvgPool2d, GatedMLR, GatedUpsample


class _Twin(NamedTuple):
    kind: type[nn.Module]
    arguments: str
    """The attributes of the Euclidean layer that are this one's arguments."""
    gated: type[Gated] | None = None
    """The form that keeps the function, where ``kind`` would change it."""


_CONVOLUTION = "in_channels out_channels kernel_size stride padding dilation groups padding_mode"
_BATCH_NORM = "num_features eps momentum affine track_running_stats"
_POOLING = "kernel_size stride padding ceil_mode count_include_pad divisor_override"
_UPSAMPLING = "size scale_factor mode align_corners recompute_scale_factor"

_HEAD = _Twin(LorentzMLR, "in_features out_features", GatedMLR)
TWINS: dict[type, _Twin] = {
    nn.Linear: _Twin(LorentzLinear, "in_features out_features"),
    nn.Conv1d: _Twin(LorentzConv1d, _CONVOLUTION),
    nn.Conv2d: _Twin(LorentzConv2d, _CONVOLUTION),
    nn.ConvTranspose2d: _Twin(LorentzConvTranspose2d, f"{_CONVOLUTION} output_padding"),
    nn.BatchNorm1d: _Twin(LorentzBatchNorm1d, _BATCH_NORM),
    nn.BatchNorm2d: _Twin(LorentzBatchNorm2d, _BATCH_NORM),
    nn.AvgPool2d: _Twin(LorentzAvgPool2d, _POOLING, GatedAvgPool2d),
    nn.AdaptiveAvgPool2d: _Twin(LorentzAdaptiveAvgPool2d, "output_size", GatedAdaptiveAvgPool2d),
    nn.Upsample: _Twin(LorentzUpsample, _UPSAMPLING, GatedUpsample),
    nn.UpsamplingBilinear2d: _Twin(LorentzUpsample, _UPSAMPLING, GatedUpsample),
    nn.Flatten: _Twin(LorentzFlatten, "start_dim end_dim"),
    nn.Unflatten: _Twin(LorentzUnflatten, "dim unflattened_size"),
}
ACTIVATIONS = {
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.RReLU, nn.ELU, nn.CELU, nn.SELU, nn.GELU),
    *(nn.SiLU, nn.Mish, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Hardtanh),
    *(nn.Hardswish, nn.Hardsigmoid),
}
# On space coordinates these already are what a Lorentz network would do.
_UNCHANGED = {
    *(nn.Identity, nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.MaxPool1d, nn.MaxPool2d),
    *(nn.AdaptiveMaxPool1d, nn.AdaptiveMaxPool2d, nn.ZeroPad1d, nn.ZeroPad2d),
    *(nn.ReflectionPad1d, nn.ReflectionPad2d, nn.ReplicationPad1d, nn.ReplicationPad2d),
    *(nn.UpsamplingNearest2d, nn.PixelShuffle, nn.PixelUnshuffle, nn.Softmax, nn.LogSoftmax),
}


def space_norms(keep_function: bool) -> tuple[type[nn.Module], ...]:
    """The norms that act on the space coordinates, with the weights that they have."""
    batch_norms = nn.BatchNorm1d, nn.BatchNorm2d, nn.SyncBatchNorm
    return nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, *(batch_norms if keep_function else ())


def is_unchanged(module: nn.Module, keep_function: bool) -> bool:
    kind = type(module)
    if kind is nn.Upsample:
        return str(module.mode).startswith("nearest")
    if kind in (nn.Flatten, nn.Unflatten):  # regrouping the batch leaves the points alone
        return bool((module.start_dim if kind is nn.Flatten else module.dim) == 0)
    return kind in _UNCHANGED or kind in space_norms(keep_function)


def make_twin(
    module: Any, manifold: Lorentz, is_head: bool, keep_function: bool, like: Tensor
) -> nn.Module:
    """The Lorentz layer with this one's weights, or a ``ValueError`` for an argument it lacks.

    A gate takes its dtype, its device and whether it trains from ``like``.
    """
    if isinstance(module, nn.Upsample) and module.mode not in LINEAR_MODES:
        raise ValueError(f"mode={module.mode!r} has no Lorentz form, as the linear modes have")
    twin = _HEAD if is_head else TWINS[type(module)]
    kind = twin.gated if keep_function and twin.gated else twin.kind
    arguments = {key: getattr(module, key) for key in twin.arguments.split()}
    if hasattr(module, "bias"):
        first = [*module.parameters(), *module.buffers(), torch.empty(0)][0]
        arguments |= {"bias": module.bias is not None, "device": first.device, "dtype": first.dtype}
    if kind is LorentzMLR:
        # Batch norm leaves a point with a norm near 1, where its twin leaves √n.
        arguments["scale"] = math.sqrt(arguments["in_features"])
    with torch.random.fork_rng(devices=[]):  # the weights drawn here are replaced
        layer = kind(**arguments, manifold=manifold)
    _carry_weights(module, layer)
    if keep_function and isinstance(layer, LorentzLinear):
        layer.stops = False
    if isinstance(layer, Gated):
        layer.gate = nn.Parameter(like.new_zeros(1), like.requires_grad)
    return layer


def _carry_weights(source: Any, layer: Any) -> None:
    if getattr(source, "weight", None) is None:
        return
    if isinstance(layer, LorentzBatchNorm1d | LorentzBatchNorm2d):
        gain = source.weight.detach().square().mean().sqrt().reshape(1)
        layer.weight = nn.Parameter(gain, source.weight.requires_grad)
    else:
        layer.weight = source.weight
    if isinstance(layer, LorentzMLR):  # its bias is a distance, and starts at zero
        if layer.bias is not None:
            layer.bias.requires_grad_(source.bias.requires_grad)
        if isinstance(layer, GatedMLR):
            layer.linear_bias = source.bias
        return
    layer.bias = source.bias
    if hasattr(layer, "time_weight"):
        layer.time_weight.requires_grad_(source.weight.requires_grad)
