"""Parts for networks whose feature maps hold a point in each pixel, on axis 1."""

from collections.abc import Callable

from torch import Tensor, nn

import hypermath as hm

Addition = Callable[[hm.Manifold, Tensor, Tensor], Tensor]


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
