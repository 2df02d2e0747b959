"""The Poincaré ResNet of van Spengler et al. (2023)."""

import math

import torch
from torch import nn

import hypermath as hm

from .parts import InTangentSpace, Join, replace_parts
from .resnet import Residual


def to_poincare(network: nn.Sequential, ball: hm.PoincareBall) -> nn.Sequential:
    """Put every layer of a Euclidean ResNet into the ball, in place."""
    replace_parts(network, lambda part: _twin(part, ball))
    for block in network.modules():
        if isinstance(block, Residual):
            block.join = Join(hm.PoincareBall.mobius_add, ball)
    network.stem = nn.Sequential(hm.nn.ExpMap(ball, dim=1), network.get_submodule("stem"))
    return network


def _twin(part: nn.Module, ball: hm.PoincareBall) -> nn.Module:
    if isinstance(part, nn.Conv2d):
        return _convolution(part, ball)
    if isinstance(part, nn.BatchNorm2d):
        return hm.nn.PoincareBatchNorm2d(part.num_features, manifold=ball)
    if isinstance(part, nn.ReLU | nn.AdaptiveAvgPool2d):
        return InTangentSpace(part, ball)
    if isinstance(part, nn.Linear):  # batch norm leaves a norm near 1, where its twin leaves √n
        sizes = part.in_features, part.out_features
        return hm.nn.PoincareMLR(*sizes, manifold=ball, scale=math.sqrt(sizes[0]))
    return part


def _convolution(plain: nn.Conv2d, ball: hm.PoincareBall) -> hm.nn.PoincareConv2d:
    """It starts at half the identity. Further channels stay random: a zero row has no gradient."""
    size = plain.kernel_size[0]
    sizes = plain.in_channels, plain.out_channels, size, plain.stride[0], size // 2
    layer = hm.nn.PoincareConv2d(*sizes, bias=False, manifold=ball)
    with torch.no_grad():
        nn.init.dirac_(layer.weight[: plain.in_channels]).mul_(0.5)
    return layer
