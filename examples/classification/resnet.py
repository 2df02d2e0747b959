"""The Euclidean ResNet that the other ResNets are made from, and what exchanges its parts.

In a hyperbolic one, feature maps hold a point in each pixel, on axis 1.
"""

import operator
from collections import OrderedDict
from collections.abc import Callable

from torch import Tensor, nn

import hypermath as hm

Addition = Callable[[hm.Manifold, Tensor, Tensor], Tensor]

STAGES = "stem", "block1", "block2", "block3", "block4"

# The stem's stride, then each stage's width and stride, and the residual blocks in a stage.
SIZES = {
    "small": (2, (16, 32, 64, 64), (1, 2, 2, 1), 1),
    "resnet18": (1, (64, 128, 256, 512), (1, 2, 2, 2), 2),
}


def _convolution(before: int, after: int, kernel: int, stride: int) -> list[nn.Module]:
    return [
        nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(after),
    ]


class Residual(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_convolution(before, after, 3, stride), nn.ReLU(), *_convolution(after, after, 3, 1)
        )
        changes = stride != 1 or before != after
        self.shortcut = nn.Sequential(*(_convolution(before, after, 1, stride) if changes else []))
        self.activation: nn.Module = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        change, shortcut = self.body(x), self.shortcut(x)
        join = getattr(self, "join", operator.add)  # a module, in the models that add otherwise
        return self.activation(join(change, shortcut))


def resnet(size: str, channels: int, classes: int, embedding: int | None = None) -> nn.Sequential:
    """``embedding`` replaces the width of the last stage."""
    stem_stride, widths, strides, depth = SIZES[size]
    before = widths[0]
    parts: OrderedDict[str, nn.Module] = OrderedDict(
        stem=nn.Sequential(*_convolution(channels, before, 3, stem_stride), nn.ReLU())
    )
    widths = *widths[:-1], embedding or widths[-1]
    for name, after, stride in zip(STAGES[1:], widths, strides, strict=True):
        later = [Residual(after, after, 1) for _ in range(depth - 1)]
        parts[name], before = nn.Sequential(Residual(before, after, stride), *later), after
    parts.update(
        pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), head=nn.Linear(before, classes)
    )
    return nn.Sequential(parts)


def on_pixels(function: Callable[..., Tensor], *maps: Tensor) -> Tensor:
    """Apply a manifold's operation, which wants the coordinates last."""
    return function(*(x.movedim(1, -1) for x in maps)).movedim(-1, 1)


def replace_parts(network: nn.Module, replacement: Callable[[nn.Module], nn.Module]) -> None:
    for parent in list(network.modules()):
        for name, part in list(parent.named_children()):
            setattr(parent, name, replacement(part))


class InTangentSpace(nn.Sequential):
    """A Euclidean layer, between the logarithm and the exponential at the origin."""

    def __init__(self, layer: nn.Module, manifold: hm.Manifold) -> None:
        super().__init__(hm.nn.LogMap(manifold, dim=1), layer, hm.nn.ExpMap(manifold, dim=1))


class Join(nn.Module):
    """A residual connection by an addition of points."""

    def __init__(self, addition: Addition, manifold: hm.Manifold) -> None:
        super().__init__()
        self.addition, self.manifold = addition, manifold

    def forward(self, change: Tensor, shortcut: Tensor) -> Tensor:
        return on_pixels(lambda x, y: self.addition(self.manifold, x, y), change, shortcut)
