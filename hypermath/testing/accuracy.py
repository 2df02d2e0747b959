"""An operation's errors on a drawn case, and the limits that they are held to."""

import math
from collections.abc import Iterator
from typing import Any

import mpmath
import numpy as np
import torch

from .._engine.op import REGISTRY
from ..manifolds import Manifold, RiemannianManifold, Stereographic
from ._case import PAIRS, Case, points_of, unit_of
from .contract import RADII, Trial, geometry_of, make_case
from .floors import InCoordinates, rounded, to_tensor
from .gradients import GradientTrial, JointTrial
from .textbook import FUNCTIONS, OPERATIONS, Array, exact, mp

Model = Any  # a Manifold or a Stereographic

FLOORS = 16
_MOST_FOR_GRADIENTS = 9  # the exact one takes two evaluations for each coordinate

SUPPLIED = {
    "dist": "x y",
    "expmap": "x step",
    "logmap": "x y",
    "transp": "x y v",
    "inner": "x v step",
    "egrad2rgrad": "x g",
}
"""The operations that a user's textbook may have, with their inputs."""


def limit_of(trial: Trial, float64: float = FLOORS) -> float:
    """The contract's, in floors."""
    if trial.dtype == torch.float64:
        return float64
    return 1 if isinstance(trial, GradientTrial) else 0.6


def operations_of(manifold: Model) -> list[str]:
    """Those that its public methods reach."""
    geometry_of(manifold)  # which refuses one that has no twins
    timed = "minkowski_inner" if manifold.store_time else "minkowski_of_points"
    names = [name for name in OPERATIONS if hasattr(manifold, REGISTRY[name].method)]
    names = [name for name in names if REGISTRY[name].method != "minkowski_inner" or name == timed]
    return [*names, *FUNCTIONS] if isinstance(manifold, Manifold) else names


def is_sphere(manifold: Model) -> bool:
    return isinstance(manifold, Stereographic) and float(manifold.k.detach()) > 1e-6


def reach_of(manifold: Model, dtype: torch.dtype) -> float:
    """The contract's last radius."""
    return math.pi if is_sphere(manifold) else RADII[dtype][-1] * geometry_of(manifold).reach


def pairs_of(manifold: Model) -> tuple[str, ...]:
    return (*PAIRS, "antipodal") if is_sphere(manifold) else PAIRS


def _learns_k(manifold: Model) -> bool:
    return isinstance(manifold, Stereographic) and manifold.k.is_leaf and manifold.k.requires_grad


def _gradient_is_bound(name: str) -> bool:
    return name in FUNCTIONS or REGISTRY[name].method != "step"


def trials(manifold: Model, name: str, case: Case) -> Iterator[Trial]:
    """That of the value, and that of the gradient where there is one."""
    rng, geometry = np.random.default_rng(case.seed), geometry_of(manifold)
    entries = make_case(
        geometry, case.dtype, case.radius, case.pair, rng, case.dimension, False, case.separation
    )
    yield Trial(manifold, name, entries, case.dtype)
    if case.dimension <= _MOST_FOR_GRADIENTS and _gradient_is_bound(name):
        kind = JointTrial if _learns_k(manifold) else GradientTrial
        # The case's own seed gives a covector along the first point, where radial slopes cancel.
        seed = case.seed + (case.seed % 2 == 0)
        trial = kind(manifold, name, entries, case.dtype, seed)
        if trial.exists():
            yield trial


def errors(
    manifold: Model, textbook: object | None, name: str, case: Case, floors: float | None
) -> Iterator[tuple[str, float, float]]:
    """What was measured, its error in floors, and its limit."""
    if textbook is not None:
        limit = floors or FLOORS
        yield "value", _supplied_error(manifold, textbook, name, case, limit), limit
        return
    for trial in trials(manifold, name, case):
        limit = floors or limit_of(trial)
        measured = "gradient" if isinstance(trial, GradientTrial) else "value"
        yield measured, trial.in_floors(trial.run(), limit), limit


@torch.no_grad()
def _supplied_error(
    manifold: RiemannianManifold, textbook: object, name: str, case: Case, limit: float
) -> float:
    x, y, _ = points_of(manifold, case)
    generator = torch.Generator().manual_seed(case.seed + 1)
    noise, g = torch.randn(2, *x.shape, generator=generator, dtype=x.dtype) * unit_of(manifold)
    entries = {"x": x, "y": y, "step": manifold.logmap(x, y), "v": manifold.proju(x, noise), "g": g}
    names = SUPPLIED[name].split()
    inputs = [rounded(entries[key].numpy(), case.dtype) for key in names]
    projx = getattr(textbook, "projx", lambda x: x)
    proju = getattr(textbook, "proju", lambda x, v: v)

    def formula(x: Array, *others: Array) -> Any:
        """Rounded inputs lie just off a manifold that has spare coordinates, so put them back."""
        x = exact(projx(x))
        placed = [
            projx(own) if key == "y" else own if key == "g" else proju(x, own)
            for key, own in zip(names[1:], others)
        ]
        return getattr(textbook, name)(x, *map(exact, placed))

    result = getattr(manifold, name)(*(to_tensor(own, case.dtype) for own in inputs))
    with mpmath.workdps(mp.dps):
        return InCoordinates(formula, inputs, case.dtype).in_floors(result, limit)
