"""Valid inputs from all over a model: radius 1e-30 to the last one, in awkward positions."""

import math

import torch
from torch.nn.functional import normalize

from hypermath._engine.op import REGISTRY

from ..support import F64, build_arguments


def extreme_inputs(manifold, name, rows, n, dtype, generator):
    """An operation's inputs, and the radius at c = 1 of each point or the length of each vector."""
    unit = float(manifold.c.detach()) ** -0.5
    last, radii = float(manifold.max_radius(dtype)) / unit, []

    def uniform():
        return torch.rand(rows, 1, generator=generator, dtype=F64)

    def one_of(*options):
        chosen = torch.randint(len(options), (rows,), generator=generator)
        return torch.stack(options)[chosen, torch.arange(rows)]

    def direction():
        return normalize(torch.randn(rows, n, generator=generator, dtype=F64))

    def radius():
        tiny = (math.log(1e-30) + uniform() * math.log(last / 1e-30)).exp()
        return one_of(tiny, tiny, uniform() * last, last - uniform(), torch.full_like(tiny, last))

    first_radius, first = (
        radius(),
        one_of(direction(), direction(), torch.eye(n)[-1].expand(rows, n)),
    )

    def features():
        nearby = normalize(first + direction() * 10 ** (-16 * uniform()))
        radii.append(one_of(radius(), radius(), first_radius))
        v = (radii[-1] * unit * one_of(direction(), first, -first, nearby)).to(dtype)
        return v.unflatten(0, (-1, 2)) if not REGISTRY[name].row_wise and is_set else v

    is_set = any(
        kind.name == "point" and kind.axes == 2 for kind in REGISTRY[name].arguments.values()
    )

    def numbers():
        t = one_of(uniform(), 6 * uniform() - 3, uniform().round()).to(dtype)
        return t.unflatten(0, (-1, 2)) if is_set else t

    return build_arguments(manifold, name, features, numbers), torch.stack(radii).squeeze(-1)
