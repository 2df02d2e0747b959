"""The two things that a hierarchy can be trained for.

Both see a node as a direction and a level, which rises by 1 where all sizes shrink e-fold. Both
give a pair a farness on that logarithmic scale, so one sharpness suits the root and the leaves.
"""

import math
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..._core.arrays import Floats
from .dag import Hierarchy

CONE_WIDTH = 0.1  # k of Manifold.cone_energy
_TILT = math.atan(2 * CONE_WIDTH)
_WIDEST_CAP = math.pi / 2 - _TILT  # of a cone that is a half-space
_HOLD = 4  # the weight that a link gets for each node that hangs on it
_CHUNK = 8192  # pairs whose rows fit the cache
_NOISE = 1e-14  # of a float64 product of unit vectors, with room to spare


class Objective(Protocol):
    lowest: float  # the least level
    stretch: float  # levels for each e-fold narrowing of a subtree at the start
    transitive: bool  # whether points that fit two links in a row also fit the pair of their ends

    def farness(self, direction: Tensor, level: Tensor, nodes: Tensor, others: Tensor) -> Tensor:
        """How little each of ``others`` looks like an ancestor of its node, in float32."""

    def loss(self, near: Tensor, owners: Tensor, weights: Tensor, far: Tensor) -> Tensor:
        """From the farness of the links, with their nodes and weights, and of the negatives."""

    def weights(self, hierarchy: Hierarchy) -> Floats:
        """How much each link counts in the loss."""

    def sinh_radius(self, level: Tensor) -> Tensor: ...

    def level(self, sinh_radius: Tensor) -> Tensor: ...


class Distance:
    """A node's ancestors should be its nearest points. The level is log sinh r."""

    lowest, stretch, transitive = -4.0, 1.4, False

    def farness(self, direction: Tensor, level: Tensor, nodes: Tensor, others: Tensor) -> Tensor:
        """log(cosh d - 1), which is about d far out, and compares ratios of short distances."""
        sinh = level.exp()[:, None]
        time, space = (1 + sinh * sinh).sqrt(), sinh * direction
        left, right = torch.cat([time, space], 1), torch.cat([time, -space], 1)
        return (products(left, right, nodes, others) - 1).float().clamp_min(_NOISE).log()

    def loss(self, near: Tensor, owners: Tensor, weights: Tensor, far: Tensor) -> Tensor:
        """The ranking loss: each ancestor against the crowd of its node's negatives."""
        return softplus(near + (-far).logsumexp(1).index_select(0, owners)) @ weights

    def weights(self, hierarchy: Hierarchy) -> Floats:
        """Each node counts once, as in the MAP."""
        return _shares(hierarchy)

    def sinh_radius(self, level: Tensor) -> Tensor:
        return level.exp()

    def level(self, sinh_radius: Tensor) -> Tensor:
        return sinh_radius.log()


class Cones:
    """A node should lie in the cones of its ancestors, and in no others.

    A cone meets the sphere at infinity in a cap, and holds a point exactly if that cap holds the
    point's own (Suzuki et al., 2019). The level is minus the logarithm of the cap's angle.
    """

    lowest, stretch, transitive = -math.log(_WIDEST_CAP), 1.0, True

    def farness(self, direction: Tensor, level: Tensor, nodes: Tensor, others: Tensor) -> Tensor:
        """The logarithm of the factor by which the other's cap must grow to hold the node's."""
        cosine = products(direction, direction, nodes, others)
        angle = cosine.clamp(_NOISE - 1, 1 - _NOISE).acos().float()
        level = level.float()
        return (angle + (-level).exp().index_select(0, nodes)).log() + level.index_select(0, others)

    def loss(self, near: Tensor, owners: Tensor, weights: Tensor, far: Tensor) -> Tensor:
        return softplus(near) @ weights + softplus(-far).sum()

    def weights(self, hierarchy: Hierarchy) -> Floats:
        """Without the closure, some negatives are ancestors that no pair names.

        They pull on a link from all of the subtree below it, so its weight grows with that subtree.
        """
        if hierarchy.closed:
            return np.ones(len(hierarchy.links))
        return 1 + _HOLD * hierarchy.size[hierarchy.links[:, 0]] * _shares(hierarchy)

    def sinh_radius(self, level: Tensor) -> Tensor:
        """The cap's angle a has coth r = sin(a + t) / sin t, where tan t = 2k."""
        cap = (-level).exp()
        return math.sin(_TILT) / (cap.sin() * (cap + 2 * _TILT).sin()).sqrt()

    def level(self, sinh_radius: Tensor) -> Tensor:
        coth = (1 + sinh_radius**-2).sqrt()
        return -((math.sin(_TILT) * coth).clamp_max(1).asin() - _TILT).log()


OBJECTIVES: dict[str, Objective] = {"distance": Distance(), "cones": Cones()}


def _shares(hierarchy: Hierarchy) -> Floats:
    """For each link, 1 over the number of its node's links."""
    owners = hierarchy.links[:, 0]
    return 1 / np.bincount(owners)[owners]


def products(left: Tensor, right: Tensor, nodes: Tensor, others: Tensor) -> Tensor:
    """``(left[nodes] * right[others]).sum(1)``, without storing those rows."""
    result: Tensor = _Products.apply(left, right, nodes, others)
    return result


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, nodes: Tensor, others: Tensor) -> Tensor:
        ctx.save_for_backward(left, right, nodes, others)
        result, ones = left.new_empty(len(nodes)), left.new_ones(left.shape[1])
        for u, v, out in zip(*(x.split(_CHUNK) for x in (nodes, others, result)), strict=True):
            torch.mv(left.index_select(0, u).mul_(right.index_select(0, v)), ones, out=out)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        from scipy import sparse

        left, right, nodes, others = (x.detach().numpy() for x in ctx.saved_tensors)
        slopes = sparse.coo_array((grad.numpy(), (nodes, others)), (len(left), len(right)))
        by_left, by_right = (np.reshape(y, left.shape) for y in (slopes @ right, slopes.T @ left))
        return torch.from_numpy(by_left), torch.from_numpy(by_right), None, None
