"""The classifiers of the CNN paper's Table 1 and two more, each made from one Euclidean ResNet."""

import math

from torch import nn

import hypermath as hm

from .poincare import to_poincare
from .resnet import SIZES, STAGES, Residual, resnet
from .variants import Variant, vary

__all__ = ["MODELS", "SIZES", "STAGES", "Residual", "build", "resnet"]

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
