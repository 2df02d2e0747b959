"""The textbook formulas in floating point, with no margin, to set beside the stable forms."""

from collections.abc import Callable

import torch
from torch import Tensor

import hypermath as hm


def _dot(u: Tensor, v: Tensor) -> Tensor:
    return (u * v).sum(-1, keepdim=True)


def _minkowski(u: Tensor, v: Tensor) -> Tensor:
    return _dot(u[..., 1:], v[..., 1:]) - u[..., :1] * v[..., :1]


def _ratio(function: Callable[[Tensor], Tensor], t: Tensor) -> Tensor:
    return torch.where(t == 0, 1, function(t) / t)


def _lorentz(c: float) -> dict[str, Callable[..., Tensor]]:
    def angle(x: Tensor, y: Tensor) -> Tensor:
        return (-c * _minkowski(x, y)).clamp_min(1).acosh()

    def norm(x: Tensor, v: Tensor) -> Tensor:
        return _minkowski(v, v).clamp_min(0).sqrt()

    def expmap(x: Tensor, v: Tensor) -> Tensor:
        t = c**0.5 * norm(x, v)
        return t.cosh() * x + _ratio(torch.sinh, t) * v

    return {
        "dist": lambda x, y: angle(x, y)[..., 0] / c**0.5,
        "norm": lambda x, v: norm(x, v)[..., 0],
        "expmap": expmap,
        "logmap": lambda x, y: (y + c * _minkowski(x, y) * x) / _ratio(torch.sinh, angle(x, y)),
        "transp": lambda x, y, v: v + _minkowski(y, v) / (1 / c - _minkowski(x, y)) * (x + y),
    }


def _ball(c: float) -> dict[str, Callable[..., Tensor]]:
    def gap(x: Tensor) -> Tensor:
        return 1 - c * _dot(x, x)

    def size(x: Tensor) -> Tensor:
        return c**0.5 * x.norm(dim=-1, keepdim=True)

    def add(x: Tensor, y: Tensor) -> Tensor:
        xx, xy, yy = c * _dot(x, x), c * _dot(x, y), c * _dot(y, y)
        return ((1 + 2 * xy + yy) * x + (1 - xx) * y) / (1 + 2 * xy + xx * yy)

    return {
        "dist": lambda x, y: 2 * size(add(-x, y))[..., 0].atanh() / c**0.5,
        "norm": lambda x, v: 2 * v.norm(dim=-1) / gap(x)[..., 0],
        "expmap": lambda x, v: add(x, _ratio(torch.tanh, size(v) / gap(x)) * v / gap(x)),
        "logmap": lambda x, y: gap(x) * _ratio(torch.atanh, size(add(-x, y))) * add(-x, y),
        "mobius_add": add,
    }


def operations(manifold: hm.Manifold) -> dict[str, Callable[..., Tensor]]:
    return (_lorentz if isinstance(manifold, hm.Lorentz) else _ball)(float(manifold.c))


def all_pairs(manifold: hm.Manifold) -> dict[str, Callable[..., Tensor]]:
    """At c = 1, by one matrix product."""

    def polar(x: Tensor) -> tuple[Tensor, Tensor]:
        """Directions, and coth of the radii."""
        space = x[..., int(manifold.store_time) :]
        norm = space.norm(dim=-1, keepdim=True)
        return space / norm, (x[..., :1] if manifold.store_time else (1 + norm**2) / 2) / norm

    def cdist(x: Tensor, y: Tensor) -> Tensor:
        if manifold.store_time:
            cosh = torch.cat([x[..., :1], -x[..., 1:]], -1) @ y.mT
        else:
            xx, yy = _dot(x, x), _dot(y, y).mT
            cosh = 1 + 2 * (xx + yy - 2 * x @ y.mT) / ((1 - xx) * (1 - yy))
        return cosh.clamp_min(1).acosh()

    def depth(x: Tensor, y: Tensor) -> Tensor:
        (u, first), (v, second) = polar(x), polar(y)
        second = second.mT
        cosine = (u @ v.mT).minimum(first.minimum(second) / first.maximum(second))
        square = (1 - cosine**2) / (first**2 + second**2 - 2 * first * second * cosine)
        return square.sqrt().atanh()

    def cone_energy(x: Tensor, y: Tensor, k: float = 0.1) -> Tensor:
        (u, first), (v, second) = polar(x), polar(y)
        sinh, cosine = (first**2 - 1).rsqrt(), u @ v.mT
        angle = torch.atan2((1 - cosine**2).sqrt(), sinh * (first * cosine - second.mT))
        return (angle - (2 * k / sinh).clamp_max(1).asin()).relu()

    def busemann(directions: Tensor, x: Tensor) -> Tensor:
        unit = directions / directions.norm(dim=-1, keepdim=True)
        if manifold.store_time:
            return (x[..., :1].mT - unit @ x[..., 1:].mT).log()
        xx = _dot(x, x).mT
        return ((1 + xx - 2 * unit @ x.mT) / (1 - xx)).log()

    return {
        "cdist": cdist,
        "pairwise_lca_depth": depth,
        "pairwise_cone_energy": cone_energy,
        "pairwise_busemann": busemann,
    }
