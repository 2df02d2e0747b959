"""Lay a graph of neighbours out in the unit Poincaré disk.

Three forces move a point. Its neighbours draw it and all others push it, as in t-SNE with the
kernel 1 / (width² + d²), and landmarks hold it at its distance along the data. Left to itself, a
hyperbolic map drifts to the rim, so its size is held and its radius is bounded. Neighbours are
drawn no nearer than 1 / √count, or rows that are all equally far apart would fall on one spot.

The parameters are columns ``(2, count)``, since torch is slow along a last axis of two.
"""

import torch
from torch import Tensor

from ..._core.extras import progress
from ..._core.scalars import tanhc
from ..._engine.algebra import Algebra
from ..._engine.formula import Formula
from ..._geometry.distance import ball_dist
from .neighborhoods import Links, Paths

_STEPS, _RATE = 600, 0.08
_LAST_RADIUS = 3.0  # 0.905 of the disk's
_SIZE = 1.8  # the mean radius, before it is bounded
_FIRST_WIDTH, _LAST_WIDTH = 1.0, 0.15  # a wide kernel sorts the groups, and a narrow one parts them
_FIRST_PUSH, _LAST_PUSH, _EARLY = 0.15, 0.5, 0.4  # a weak push lets the groups gather first
_CUSP = 0.05  # so that the push does not fade between two points that meet
_STIFFEST = 20.0
_LEAST_DRAWN, _PAIRS_A_STEP = 32, 1 << 16


def lay_out(links: Links, paths: Paths, generator: torch.Generator, verbose: bool) -> Tensor:
    """The points ``(count, 2)``."""
    v = _sized(_start(paths, generator))
    forces, momentum, power = _Forces(links, paths, generator), torch.zeros_like(v), 0 * v[0]
    for step in progress(range(_STEPS), "DiskMap", verbose):
        elapsed = step / _STEPS
        width = _LAST_WIDTH * (_FIRST_WIDTH / _LAST_WIDTH) ** max(0, 1 - 2 * elapsed)
        push = _FIRST_PUSH if elapsed < _EARLY else _LAST_PUSH
        by_points = forces.gradient(_BOUNDED((), v.dtype, [v.mT]), width, push)
        gradient = _BOUNDED.gradients((), v.dtype, [v.mT], [by_points])[0].mT
        # Adam with one rate a point: one for each coordinate would favour the diagonals.
        momentum.lerp_(gradient, 0.1)
        power.lerp_(gradient.square().sum(0), max(0.02, 1 / (step + 1)))
        move = (momentum / power.sqrt()).nan_to_num_(0)
        v = _sized(v - _RATE * (1 - elapsed) * move)
    return _BOUNDED((), v.dtype, [v.mT]).contiguous()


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


def _bounded(dtype: torch.dtype, v: Tensor) -> Tensor:
    """The point at the radius R tanh(‖v‖ / R)."""
    square = v.square().sum(-1, keepdim=True)
    shrink = tanhc(square / _LAST_RADIUS**2) / 2
    return v * (shrink * tanhc(square * shrink * shrink))


def _distance(dtype: torch.dtype, x: Tensor, y: Tensor) -> Tensor:
    return ball_dist(Algebra(x.new_ones(()), dtype), x, y)


def _kernel(dtype: torch.dtype, x: Tensor, height: Tensor, y: Tensor, width2: Tensor) -> Tensor:
    distance = _distance(dtype, x, y)
    return height / (width2 + distance * (distance + _CUSP))


def _surprise(dtype: torch.dtype, x: Tensor, y: Tensor, rest: Tensor, width2: Tensor) -> Tensor:
    return (width2 + (_distance(dtype, x, y) - rest).square()).log()


_BOUNDED, _DISTANCE = Formula(_bounded), Formula(_distance)
_KERNEL, _SURPRISE = Formula(_kernel), Formula(_surprise)


class _Forces:
    """All points meet the same random others in a step, so that no noise parts two neighbours."""

    def __init__(self, links: Links, paths: Paths, generator: torch.Generator) -> None:
        self.links, self.paths, self.generator = links, paths, generator
        self.drawn = max(_LEAST_DRAWN, _PAIRS_A_STEP // paths.lengths.shape[1])
        self.rests = links.lengths.unsqueeze(1) / paths.lengths.shape[1] ** 0.5
        self.mean_kernel: Tensor | None = None
        self.balance = torch.tensor(_FIRST_PUSH)

    def gradient(self, x: Tensor, width: float, push: float) -> Tensor:
        """Of each point's own energy, with the others held still.

        The push is raised until it balances the pull on the map's size. Otherwise data with no
        groups would gather in one spot, and send a few points to the rim to keep that size.
        """
        width2 = x.new_tensor(width**2)
        pulls, pushes = self._pull(x, width2), self._push(x, width2)
        outwards = x * (1 - x[:, :1].square() - x[:, 1:].square())
        balance = -(pulls * outwards).sum() / (pushes * outwards).sum()
        self.balance = self.balance.lerp(balance.clamp(0, 1).to(self.balance), 0.1)
        return pulls + self.balance.clamp_min(push) * pushes + self._hold(x)

    def _pull(self, x: Tensor, width2: Tensor) -> Tensor:
        heads, tails, weights, _ = self.links
        ends = [x.mT.gather(1, rows.expand(2, -1)).mT for rows in (heads, tails)]
        given = *ends, self.rests, width2
        (pulls,) = _SURPRISE.gradients((), x.dtype, given, [weights.unsqueeze(1)])
        return torch.zeros_like(x.mT).scatter_add_(1, heads.expand(2, -1), pulls.mT).mT

    def _push(self, x: Tensor, width2: Tensor) -> Tensor:
        """The gradient by the kernel's height is the kernel itself, so one pass gives both."""
        others = x[self._draw(len(x)), None]
        shares = x.new_tensor(1 / len(others)).expand(len(others), len(x), 1)
        given = x, torch.ones_like(x[:, :1]), others, width2
        pushes, kernels = _KERNEL.gradients((), x.dtype, given, [shares], count=2)
        own = 1 / (len(x) * width2)  # among few points, that of each with itself would outweigh all
        known, mean = self.mean_kernel, kernels.mean() - own
        self.mean_kernel = mean if known is None else known.lerp(mean, 0.1)
        return pushes / self.mean_kernel

    def _hold(self, x: Tensor) -> Tensor:
        """Springs of the paths' lengths, as stiff as the map explains those lengths.

        The branches of a developing tissue fit a plane, and are then kept to scale. Digits do not,
        and stiff springs would tear their groups.
        """
        chosen = self._draw(len(self.paths.landmarks))
        ends = x, x[self.paths.landmarks[chosen], None]
        found, wanted = _DISTANCE((), x.dtype, ends).flatten(), self.paths.lengths[chosen].flatten()
        explained = torch.stack([found, wanted]).corrcoef()[0, 1] ** 2
        stiffness = (explained / (1 - explained)).clamp_max(_STIFFEST)
        strains = (found - (found @ wanted) / (wanted @ wanted) * wanted).view(-1, len(x), 1)
        return stiffness / len(chosen) * _DISTANCE.gradients((), x.dtype, ends, [strains])[0]

    def _draw(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator)[: self.drawn]
