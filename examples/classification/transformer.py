"""A small vision transformer, on the hyperboloid or in flat space."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import hypermath as hm

TRANSFORMERS = "lorentz-vit", "euclidean-vit"
_GRID = 4  # patches along a side
_WIDTH, _DEPTH = 64, 4
HEADS = 4


class VisionTransformer(nn.Module):
    """Patches with learned places, encoder layers, their mean and a head. None is flat space."""

    def __init__(
        self,
        shape: tuple[int, ...],
        classes: int,
        manifold: hm.Lorentz | None,
        width: int | None = None,
    ) -> None:
        super().__init__()
        width, self.manifold = width or _WIDTH, manifold
        channels, rows, columns = shape
        self.padding = 0, -columns % _GRID, 0, -rows % _GRID
        patch = math.ceil(rows / _GRID), math.ceil(columns / _GRID)
        self.patches = nn.Conv2d(channels, width, patch, patch)
        self.places = nn.Parameter(0.2 * torch.randn(_GRID**2, width))
        kinds: list[Any] = [nn.TransformerEncoderLayer, nn.LayerNorm, nn.Linear]
        if manifold is not None:
            twins = hm.nn.LorentzTransformerEncoderLayer, hm.nn.LorentzLayerNorm, hm.nn.LorentzMLR
            kinds = [partial(twin, manifold=manifold) for twin in twins]
        layer, norm, head = kinds
        options = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.layers = nn.Sequential(
            *(layer(width, HEADS, 2 * width, **options) for _ in range(_DEPTH))
        )
        self.norm, self.head = norm(width), head(width, classes)
        for part in self.modules():
            if isinstance(part, hm.nn.LorentzResidual):  # at equal weights, each halves the input
                nn.init.constant_(part.log_ratio, -1.5)

    def forward(self, images: Tensor) -> Tensor:
        x = self.patches(functional.pad(images, self.padding)).flatten(2).mT + self.places
        if self.manifold is None:
            return self.head(self.norm(self.layers(x).mean(1)))
        points = self.layers(self.manifold.from_space(x))
        return self.head(self.norm(self.manifold.centroid(points)))
