"""Lay a graph of neighbours out in the unit Poincaré disk.

Three forces move a point. Its neighbours draw it and all others push it, as in t-SNE with the
kernel 1 / (width² + d²), and landmarks hold it at its distance along the data. Left to itself, a
hyperbolic map drifts to the rim, so its size is held and its radius is bounded.

Points are columns ``(2, count)``, since torch is slow along a last axis of two.
"""

import torch
from torch import Tensor

from .._core.progress import progress
from ._neighborhoods import Links, Paths

_STEPS, _RATE = 600, 0.08
_LAST_RADIUS = 3.0  # 0.905 of the disk's
_SIZE = 1.8  # the mean radius, before it is bounded
_FIRST_WIDTH, _LAST_WIDTH = 1.0, 0.15  # a wide kernel sorts the groups, and a narrow one parts them
_FIRST_PUSH, _LAST_PUSH, _EARLY = 0.15, 0.5, 0.4  # a weak push lets the groups gather first
_STIFFEST = 20.0
_LEAST_DRAWN, _PAIRS_A_STEP = 32, 1 << 16


class Pairs:
    """The distances from points x to points y, each given as its two coordinates and 1 - ‖·‖²."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self._x, self._step, self._stretch = x, x[:2] - y[:2], (x[2] * y[2]).reciprocal_()
        across, up = self._step
        self._sinh2 = (across * across).addcmul_(up, up).mul_(self._stretch)  # of half the distance
        self._sinh_cosh = self._sinh2.addcmul(self._sinh2, self._sinh2).sqrt_()
        self.distances = (self._sinh2 + self._sinh_cosh).mul_(2).log1p_()

    def gradient(self, slopes: Tensor) -> Tensor:
        """The gradient by x, pair by pair, of a loss with these slopes by the distances."""
        slopes = (2 * slopes / self._sinh_cosh).nan_to_num_(0, 0, 0)  # equal points exert no force
        outwards = self._x[:2] / self._x[2]
        return (self._step * (slopes * self._stretch)).addcmul_(outwards, slopes * self._sinh2)


def lay_out(links: Links, paths: Paths, generator: torch.Generator, verbose: bool) -> Tensor:
    """The points ``(count, 2)``."""
    v = _sized(_start(paths, generator))
    forces, momentum, power = _Forces(links, paths, generator), torch.zeros_like(v), 0 * v[0]
    for step in progress(range(_STEPS), "DiskMap", verbose):
        elapsed = step / _STEPS
        x = _bounded(v.requires_grad_())
        width = _LAST_WIDTH * (_FIRST_WIDTH / _LAST_WIDTH) ** max(0, 1 - 2 * elapsed)
        push = _FIRST_PUSH if elapsed < _EARLY else _LAST_PUSH
        (gradient,) = torch.autograd.grad(x, v, forces.gradient(x.detach(), width, push))
        # Adam with one rate a point: one for each coordinate would favour the diagonals.
        momentum.lerp_(gradient, 0.1)
        power.lerp_(gradient.square().sum(0), max(0.02, 1 / (step + 1)))
        move = (momentum / power.sqrt()).nan_to_num_(0)
        v = _sized(v.detach() - _RATE * (1 - elapsed) * move)
    return _bounded(v).mT.contiguous()


def _start(paths: Paths, generator: torch.Generator) -> Tensor:
    """Classical scaling of the paths, with a little noise to part points that it leaves equal."""
    squares = paths.lengths.double().square()
    squares -= squares.mean(0)
    squares -= squares.mean(1, keepdim=True)
    powers, axes = torch.linalg.eigh(squares @ squares.mT)
    v = (axes[:, -2:] / powers[-2:].clamp_min(1e-12 * powers[-1]) ** 0.25).mT @ squares
    return _sized(v.float().flip(0)) + 1e-3 * torch.randn(v.shape, generator=generator).float()


def _sized(v: Tensor) -> Tensor:
    """Centred, and of one size. A stray point is stopped, or all others would shrink."""
    v = v - v.mean(1, keepdim=True)
    length = torch.hypot(*v)
    return v * (_SIZE / length.mean()).minimum(2 * _LAST_RADIUS / length)


def _bounded(v: Tensor) -> Tensor:
    length = v.square().sum(0).clamp_min(1e-30).sqrt()
    radius = _LAST_RADIUS * (length / _LAST_RADIUS).tanh()
    return v * ((radius / 2).tanh() / length)


class _Forces:
    """All points meet the same random others in a step, so that no noise parts two neighbours."""

    def __init__(self, links: Links, paths: Paths, generator: torch.Generator) -> None:
        self.links, self.paths, self.generator = links, paths, generator
        self.drawn = max(_LEAST_DRAWN, _PAIRS_A_STEP // paths.lengths.shape[1])
        self.mean_kernel: Tensor | None = None

    def gradient(self, x: Tensor, width: float, push: float) -> Tensor:
        x = torch.cat([x, 1 - x.square().sum(0, keepdim=True)])
        return self._pull(x, width) - push * self._push(x, width) + self._hold(x)

    def _pull(self, x: Tensor, width: float) -> Tensor:
        heads, tails, weights = self.links
        pairs = Pairs(x.gather(1, heads.expand(3, -1)), x.gather(1, tails.expand(3, -1)))
        slopes = 2 * weights * pairs.distances / (width**2 + pairs.distances.square())
        return torch.zeros_like(x[:2]).scatter_add_(1, heads.expand(2, -1), pairs.gradient(slopes))

    def _push(self, x: Tensor, width: float) -> Tensor:
        pairs = Pairs(x.unsqueeze(1), x[:, self._draw(x.shape[1]), None])
        kernel = pairs.distances.square().add_(width**2).reciprocal_()
        known = self.mean_kernel
        self.mean_kernel = kernel.mean() if known is None else known.lerp(kernel.mean(), 0.1)
        slopes = kernel.square_().mul_(pairs.distances)
        return pairs.gradient(slopes).mean(1) * (2 / self.mean_kernel)

    def _hold(self, x: Tensor) -> Tensor:
        """Springs of the paths' lengths, as stiff as the map explains those lengths.

        The branches of a developing tissue fit a plane, and are then kept to scale. Digits do not,
        and stiff springs would tear their groups.
        """
        chosen = self._draw(len(self.paths.landmarks))
        pairs = Pairs(x.unsqueeze(1), x[:, self.paths.landmarks[chosen], None])
        found, wanted = pairs.distances, self.paths.lengths[chosen]
        explained = torch.stack([found.flatten(), wanted.flatten()]).corrcoef()[0, 1] ** 2
        stiffness = (explained / (1 - explained)).clamp_max(_STIFFEST)
        scale = (found * wanted).sum() / wanted.square().sum()
        return stiffness * pairs.gradient(found - scale * wanted).mean(1)

    def _draw(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator)[: self.drawn]
