"""Every operation against mpmath, on the whole grid of the accuracy contract and on every route."""

from itertools import product

import numpy as np
import pytest
import torch

import hypermath as hm
from hypermath._engine.op import REGISTRY
from hypermath.testing import contract
from hypermath.testing.contract import (
    OPERATIONS,
    PAIRS,
    RADII,
    Trial,
    geometry_of,
    make_case,
    radii_of,
)
from hypermath.testing.gradients import GradientTrial

from ..routes import small_is_large
from ..support import ALL_PAIRS, F64, HYPERBOLIC, cases, is_public, offers

pytestmark = pytest.mark.slow

FOUR_MODELS = ["ball", "lorentz", "klein", "half-space"]
MODELS = pytest.mark.parametrize("model", ["ball", "lorentz"])
DTYPES = pytest.mark.parametrize("dtype", RADII, ids=str)

FLOAT32_FLOORS = {Trial: 0.6, GradientTrial: 1}
DIFFERENTIATED = [name for name, op in REGISTRY.items() if op.method != "step"]


def call(manifold, name, *inputs):
    if name not in REGISTRY or (is_public(name) and name != "minkowski_of_points"):
        return contract.call(manifold, name, *inputs)
    return manifold._run(REGISTRY[name], *inputs, keepdim=OPERATIONS[name].result != "number")


def stacked(trials, device):
    return [
        torch.stack(rows).to(device) for rows in zip(*(t.tensors() for t in trials), strict=True)
    ]


def results(manifold, trials, device):
    """The value or the gradient for each trial, from one call on all of them."""
    first, inputs = trials[0], stacked(trials, device)
    if type(first) is Trial:
        return call(manifold, first.name, *inputs)
    weights = torch.stack([contract.to_tensor(t.covector, t.dtype) for t in trials]).to(device)
    result = call(manifold, first.name, *(x.requires_grad_() for x in inputs))
    result = first.without_time(result).view_as(weights)
    found = torch.autograd.grad(result, inputs, weights, materialize_grads=True)
    return [first.flat(parts) for parts in zip(*found, strict=True)]


def plain_formula_is_bound(trial, radius):
    """Only kernels have doubled digits, which these float64 cases need."""
    if trial.dtype != F64:
        return True
    if trial.name == "horospherical_projection":
        unharmed = type(trial) is Trial or isinstance(trial.manifold, hm.Lorentz)
        return radius <= 1 or (unharmed and len(trial.case["frame"]) > 1)
    if isinstance(trial.manifold, hm.Stereographic):
        return False
    op, chart = REGISTRY[trial.name], trial.manifold._chart
    if chart.name in (op.formulas or ("ball", "hyperboloid")):
        in_plane = type(trial) is GradientTrial and len(trial.case["x"]) == 2
        return not (in_plane and chart.name in op.fine_in_plane)
    return type(trial) is Trial and (radius <= 1 or hasattr(chart, op.name))


@pytest.fixture
def misses(request, seed):
    option = request.config.getoption

    def beyond_the_limit(
        model, c, dtype, names=OPERATIONS, radii=None, device="cpu", kind=Trial, every=1, **options
    ):
        """With ``every``, each radius takes one in so many kinds of pair, and each its own."""
        fixed, learned = (HYPERBOLIC[model](c, learns).to(device) for learns in (False, True))
        limit = option("--floors") if dtype == F64 else FLOAT32_FLOORS[kind]
        rng, geometry, found = np.random.default_rng(seed), geometry_of(fixed), []
        made = {
            (radius, pair): make_case(geometry, dtype, radius, pair, rng, **options)
            for i, radius in enumerate(radii or radii_of(fixed, dtype))
            for j, pair in enumerate(PAIRS)
            if (i + j + seed) % every == 0 or option("--whole-grid")
        }
        for name in names:
            if not (offers(fixed, name) or model == "lorentz"):
                continue
            trials = {place: kind(fixed, name, case, dtype) for place, case in made.items()}
            if kind is GradientTrial:
                trials = {place: trial for place, trial in trials.items() if trial.exists()}
            given = [*trials.values()], device
            routes = {"fixed": results(fixed, *given), "learned": results(learned, *given)}
            if option("--whole-grid") or (dtype != F64 and not option("--triton")):
                each = torch.full((len(trials),), c, dtype=F64, device=device, requires_grad=True)
                routes["a c for each row"] = results(HYPERBOLIC[model](each), *given)
            if name in ALL_PAIRS:
                with small_is_large():
                    routes["product"] = results(learned, *given)
            with hm.reference_mode():
                routes["plain"] = results(learned, *given)
            for row, (place, trial) in enumerate(trials.items()):
                seen = []
                for route, own in routes.items():
                    plain = route == "plain" or device != "cpu"
                    if plain and not plain_formula_is_bound(trial, place[0]):
                        continue
                    if not any(map(own[row].equal, seen)):
                        seen.append(own[row])
                        if (ratio := trial.in_floors(own[row], limit)) > limit:
                            found.append((name, route, *place, round(ratio, 2)))
        return found

    return beyond_the_limit


@pytest.mark.parametrize("model", FOUR_MODELS)
@DTYPES
@pytest.mark.parametrize(("dimension", "c"), [(2, 1), (5, 3)])
def test_every_value_keeps_the_contract(model, dtype, dimension, c, device, misses):
    assert misses(model, c, dtype, device=device, dimension=dimension) == []


@DTYPES
def test_values_without_a_stored_time(dtype, device, misses):
    assert misses("space", 0.125, dtype, device=device, every=3) == []


@MODELS
@DTYPES
@pytest.mark.parametrize("c", [1e-6, 1e4])
def test_extreme_curvatures(model, dtype, c, misses):
    assert misses(model, c, dtype, radii=RADII[dtype][2::3]) == []


@MODELS
def test_points_on_an_axis_keep_their_finer_floor(model, misses):
    names = ["dist", "dist0", "logmap", "expmap", "transp", "transp0back", "norm", "mobius_add"]
    assert misses(model, 1, torch.float32, names, (1, 6, 9), on_axis=True) == []


@MODELS
@DTYPES
def test_high_dimensions(model, dtype, misses):
    names, radii = ["dist", "dist0", "expmap0", "cdist"], RADII[dtype][-3:-2]
    assert misses(model, 3, dtype, names, radii, dimension=512) == []


@pytest.mark.parametrize(
    ("name", "model"),
    [
        *cases(DIFFERENTIATED, ["ball", "klein", "half-space"]),
        *product(DIFFERENTIATED, ["lorentz"]),
    ],
)
@DTYPES
def test_every_gradient_keeps_the_contract(name, model, dtype, device, misses):
    """In the plane, where points often lie near an axis, and the floor is finest."""
    assert misses(model, 3, dtype, [name], None, device, GradientTrial, 3, dimension=2) == []


@MODELS
@DTYPES
def test_gradients_beyond_the_plane(model, dtype, device, misses):
    """Of the operations that run differently there."""
    names = [*ALL_PAIRS, *(name for name, op in REGISTRY.items() if op.fine_in_plane)]
    radii = RADII[dtype][::4]
    assert misses(model, 3, dtype, names, radii, device, GradientTrial, 2) == []
