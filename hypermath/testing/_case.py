"""The few numbers that fix a test's inputs, and the points that they make on any manifold."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..manifolds import Manifold, RiemannianManifold, Stereographic

PAIRS = "equal", "radial", "level", "one ray", "opposite", "unrelated"


class Case(NamedTuple):
    """What a check draws. A failure prints one, which replays it when passed as ``case``.

    Lengths are in units of 1/√|c| where the manifold has a curvature c.

    Args:
        dimension: the size that the manifold's ``origin`` is given.
        radius: the first point's distance from the origin.
        pair: where the second point starts: ``"equal"`` to the first, on ``"one ray"`` with it,
            ``"opposite"`` or ``"unrelated"``. It then moves by ``separation`` in a random
            direction. A ``"radial"`` one starts equal and moves outwards, and a ``"level"`` one
            turns about the origin. On a ``Stereographic`` sphere it may start ``"antipodal"``.
        seed: of the directions, and of all other inputs.

    >>> case = hm.testing.Case(dimension=2, radius=9.0, pair="equal", separation=1e-3)
    >>> hm.testing.check_accuracy(hm.Lorentz(), operations=["dist"], case=case)["dist"] < 16
    True
    """

    dimension: int
    radius: float
    pair: str
    separation: float = 0.0
    seed: int = 0
    dtype: torch.dtype = torch.float64


def unit_of(manifold: RiemannianManifold) -> float:
    """The length in which the manifold looks the same at any curvature."""
    if not isinstance(manifold, Manifold | Stereographic):
        return 1.0
    size = abs(float((manifold.c if isinstance(manifold, Manifold) else manifold.k).detach()))
    return size**-0.5 if size > 1e-6 or isinstance(manifold, Manifold) else 1.0


@torch.no_grad()
def points_of(manifold: RiemannianManifold, case: Case) -> tuple[Tensor, Tensor, Tensor]:
    """The case's pair and a third point, in float64, by the manifold's own methods."""
    generator, unit = torch.Generator().manual_seed(case.seed), unit_of(manifold)
    origin = manifold.origin(case.dimension, dtype=torch.float64)
    shares = torch.rand(2, generator=generator).tolist()

    def direction(x: Tensor) -> Tensor:
        v = manifold.proju(x, torch.randn(x.shape, generator=generator, dtype=x.dtype))
        return v * (unit / manifold.inner(x, v).sqrt())

    axis = direction(origin)
    x = manifold.expmap(origin, axis * case.radius)
    turned = axis + direction(origin) * min(0.5, case.separation / (case.radius or 1))
    velocity = {
        "equal": axis * case.radius,
        "radial": axis * (case.radius + case.separation),
        "level": turned * (case.radius * unit / manifold.inner(origin, turned).sqrt()),
        "one ray": axis * (case.radius * shares[0]),
        "opposite": axis * (-case.radius * (1 + shares[0]) / 2),
        "unrelated": direction(origin) * (case.radius * shares[0]),
    }[case.pair]
    y = manifold.expmap(origin, velocity)
    if case.separation and case.pair not in ("radial", "level"):
        y = manifold.expmap(y, direction(y) * case.separation)
    return x, y, manifold.expmap(origin, direction(origin) * (case.radius * shares[1]))
