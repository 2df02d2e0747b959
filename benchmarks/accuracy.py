"""Each contender's error against mpmath, case by case."""

from typing import Any, NamedTuple

import numpy as np
import torch

import hypermath as hm
from hypermath.testing import contract
from hypermath.testing.gradients import GradientTrial

from . import naive, peers

OURS, LIMIT, LONG = "hypermath", 16, 64
CONTENDERS = OURS, "textbook", "geoopt", "HypLL"
MODELS: dict[str, Any] = {
    "ball": hm.PoincareBall,
    "lorentz": hm.Lorentz,
    "klein": hm.Klein,
    "half-space": hm.HalfSpace,
}
WITH_PEERS = "ball", "lorentz"
OPERATIONS = [
    name for name, twin in contract.OPERATIONS.items() if twin.call or hasattr(hm.Manifold, name)
]
CORE = ["dist", "expmap", "logmap", "transp", "norm"]
HALVES = "float16", "bfloat16"
DTYPES = (*HALVES, "float32", "float64")
Record = dict[str, Any]


class Place(NamedTuple):
    model: str
    dtype: str
    c: float
    radius: float
    in_contract: bool  # for half precision: within its grid
    gradients: bool


def measure(place: Place, operations: list[str], dimension: int, device: str) -> list[Record]:
    """Each contender's error on each pair, and the floor.

    The floor of a gradient or of a long vector is dear, so its tries stop once all contenders are
    within 4, and our float32 within 0.6. That can only overstate. Long vectors and half precision
    have no other contender.
    """
    torch.set_num_threads(1)
    manifold, dtype = MODELS[place.model](place.c), getattr(torch, place.dtype)
    others = {}
    # With a stored time they differentiate by the ambient coordinates, which is another gradient.
    if (
        place.model in WITH_PEERS
        and place.dtype not in HALVES
        and dimension <= LONG
        and not (place.gradients and manifold.store_time)
    ):
        others = {
            "textbook": naive.operations(manifold),
            **peers.operations(manifold, dtype, device),
        }
    dear = place.gradients or dimension > LONG
    rng = np.random.default_rng(list(f"{place.c} {place.radius}".encode()))
    records = []
    for pair in contract.PAIRS:
        geometry = contract.geometry_of(manifold)
        case = contract.make_case(geometry, dtype, place.radius, pair, rng, dimension)
        for name in operations:
            kind = GradientTrial if place.gradients else contract.Trial
            trial = kind(manifold, name, case, dtype, device=device)
            if isinstance(trial, GradientTrial) and not trial.exists():
                continue
            errors = {OURS: trial.error(trial.run())}
            errors |= {
                k: trial.error(trial.run(known[name]))
                for k, known in others.items()
                if name in known
            }
            size = trial.deviation(trial.answer * 0) if trial.operation.result != "point" else 1
            enough = max(max(errors.values()) / 4, errors[OURS] / 0.6 * (dtype == torch.float32))
            facts = {
                "operation": name,
                "pair": pair,
                "floor": float(trial.floor(enough if dear else None)),
                "size": float(size),
            }
            records.append(
                place._asdict() | facts | {"errors": {k: float(e) for k, e in errors.items()}}
            )
    return records
