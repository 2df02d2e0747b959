"""The classifiers of the CNN paper's Table 1 and two more, each made from one Euclidean ResNet."""

import math

import torch
from torch import nn

import hypermath as hm

from .resnet import SIZES, InTangentSpace, Join, Residual, replace_parts, resnet
from .variants import Variant, vary

_HEADS = {"hybrid-poincare": hm.nn.PoincareMLR, "hybrid-busemann": hm.nn.BusemannMLR}
MODELS = (
    "euclidean",
    "hybrid-poincare",
    "hybrid-lorentz",
    "hybrid-busemann",
    "hecnn",
    "hcnn",
    "poincare-resnet",
)


def build(
    model: str,
    size: str,
    channels: int,
    classes: int,
    embedding: int | None,
    c: float,
    clip: float,
    variant: Variant | None = None,
) -> nn.Module:
    """``clip`` bounds the features where a Euclidean encoder meets a hyperbolic head."""
    network = resnet(size, channels, classes, embedding)
    lorentz = hm.Lorentz(c, store_time=False)
    if model == "euclidean":
        return network
    if model == "hcnn":
        converted = hm.nn.to_lorentz(network, lorentz, head="head")
        vary(converted, variant or Variant(), lorentz)
        return converted
    if model == "poincare-resnet":
        return to_poincare(network, hm.PoincareBall(c))
    if model == "hecnn":  # the blocks that the paper finds most tree-like
        for name in ("block1", "block3"):
            setattr(network, name, hm.nn.to_lorentz(network.get_submodule(name), lorentz))
    width = embedding or SIZES[size][1][-1]
    manifold = hm.PoincareBall(c) if model == "hybrid-poincare" else lorentz
    mlr = _HEADS.get(model, hm.nn.LorentzMLR)
    network.head = nn.Sequential(
        hm.nn.ExpMap(manifold, max_norm=clip),
        mlr(width, classes, manifold=manifold, scale=math.sqrt(width) / clip),
    )
    return network


def to_poincare(network: nn.Sequential, ball: hm.PoincareBall) -> nn.Sequential:
    """The Poincaré ResNet of van Spengler et al. (2023), from a Euclidean one, in place."""
    replace_parts(network, lambda part: _twin_in_ball(part, ball))
    for block in network.modules():
        if isinstance(block, Residual):
            block.join = Join(hm.PoincareBall.mobius_add, ball)
    network.stem = nn.Sequential(hm.nn.ExpMap(ball, dim=1), network.get_submodule("stem"))
    return network


def _twin_in_ball(part: nn.Module, ball: hm.PoincareBall) -> nn.Module:
    if isinstance(part, nn.Conv2d):
        return _poincare_convolution(part, ball)
    if isinstance(part, nn.BatchNorm2d):
        return hm.nn.PoincareBatchNorm2d(part.num_features, manifold=ball)
    if isinstance(part, nn.ReLU | nn.AdaptiveAvgPool2d):
        return InTangentSpace(part, ball)
    if isinstance(part, nn.Linear):  # batch norm leaves a norm near 1, where its twin leaves √n
        sizes = part.in_features, part.out_features
        return hm.nn.PoincareMLR(*sizes, manifold=ball, scale=math.sqrt(sizes[0]))
    return part


def _poincare_convolution(plain: nn.Conv2d, ball: hm.PoincareBall) -> hm.nn.PoincareConv2d:
    """It starts at half the identity. Further channels stay random: a zero row has no gradient."""
    size = plain.kernel_size[0]
    sizes = plain.in_channels, plain.out_channels, size, plain.stride[0], size // 2
    layer = hm.nn.PoincareConv2d(*sizes, bias=False, manifold=ball)
    with torch.no_grad():
        nn.init.dirac_(layer.weight[: plain.in_channels]).mul_(0.5)
    return layer
