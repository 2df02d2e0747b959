"""``Stereographic`` against mpmath: values, and gradients by the inputs and by k."""

import math

import numpy as np
import pytest
import torch

import hypermath as hm
from hypermath._engine.op import REGISTRY
from hypermath.manifolds._stereographic import FORMULAS
from hypermath.testing.contract import (
    PAIRS,
    RADII,
    Trial,
    geometry_of,
    make_case,
)
from hypermath.testing.floors import rounded, to_tensor
from hypermath.testing.gradients import CurvatureTrial, GradientTrial, JointTrial

from ..support import F64
from .test_accuracy import DTYPES, call, stacked

CURVATURES = -10, -0.3, -1e-12, 0, 1e-12, 0.3, 10
ROUND_A_SPHERE = 0, 1e-6, 1e-3, 0.1, 1, math.pi / 2, 2, 3, math.pi - 1e-3, math.pi - 1e-6
NEAR_ANTIPODES = 0.3, 1e-2, 1e-5
FLOAT32_FLOORS = {Trial: 0.6, JointTrial: 1, CurvatureTrial: 1}
pytestmark = pytest.mark.slow
ONE_IN = {Trial: 7, JointTrial: 23, CurvatureTrial: 11}
BY_K_ALONE = "dist dist2 dist0 inner norm from_euclidean to_euclidean dist2plane"
"""Their gradient by k keeps its own digits, however small it is beside those by the points."""


def cases_at(k, dtype, seed, every, dimension):
    geometry, rng = geometry_of(hm.Stereographic(k)), np.random.default_rng(seed)
    radii, pairs = (ROUND_A_SPHERE, PAIRS + NEAR_ANTIPODES) if k > 1e-6 else (RADII[dtype], PAIRS)
    for i, radius in enumerate(radii):
        for j, pair in enumerate(pairs):
            if (i * len(pairs) + j + 3 * seed) % every:
                continue
            named = pair if pair in PAIRS else "unrelated"
            case = make_case(geometry, dtype, radius, named, rng, dimension)
            if pair not in PAIRS:
                step = rounded(case["v"] * ((math.pi - pair) / geometry.k), dtype)
                case |= {"step": step, "y": rounded(geometry.expmap(case["x"], step), dtype)}
            yield (radius, pair), case


def results(k, trials):
    """From one call, with a k for each row."""
    first, inputs = trials[0], stacked(trials, "cpu")
    each = torch.full((len(trials),), k, dtype=F64, requires_grad=True)
    manifold = hm.Stereographic(each)
    result = call(manifold, first.name, *(x.requires_grad_() for x in inputs))
    if type(first) is Trial:
        return result
    weights = torch.stack([to_tensor(t.covector, t.dtype) for t in trials]).view_as(result)
    *found, by_k = torch.autograd.grad(result, [*inputs, each], weights, materialize_grads=True)
    if type(first) is CurvatureTrial:
        return by_k[:, None]
    return [
        torch.cat([GradientTrial.flat(first, own), last[None]])
        for *own, last in zip(*found, by_k, strict=True)
    ]


@pytest.mark.parametrize("kind", FLOAT32_FLOORS)
@DTYPES
@pytest.mark.parametrize("k", CURVATURES)
def test_every_operation_keeps_the_contract(k, dtype, kind, seed, request):
    option, fixed, misses = request.config.getoption, hm.Stereographic(k), []
    limit = option("--floors") if dtype == F64 else FLOAT32_FLOORS[kind]
    every = 1 if option("--whole-grid") else ONE_IN[kind]
    cases = dict(cases_at(k, dtype, seed + CURVATURES.index(k), every, dimension=3))
    for name in BY_K_ALONE.split() if kind is CurvatureTrial else FORMULAS:
        if kind is not Trial and REGISTRY[name].method == "step":
            continue
        trials = {place: kind(fixed, name, case, dtype) for place, case in cases.items()}
        trials = {place: t for place, t in trials.items() if kind is Trial or t.exists()}
        if not trials:
            continue
        routes = {"kernel": results(k, [*trials.values()])}
        if dtype != F64:  # only kernels have the doubled digits that float64 needs
            with hm.reference_mode():
                routes["plain"] = results(k, [*trials.values()])
        for route, found in routes.items():
            for (place, trial), own in zip(trials.items(), found, strict=True):
                if (ratio := trial.in_floors(own, limit)) > limit:
                    misses.append((name, route, *place, float(f"{ratio:.3g}")))
    assert not misses, f"misses: {misses}"
