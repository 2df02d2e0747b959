"""Every operation against mpmath, on the whole grid of the accuracy contract and on every route."""

import math
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from hypermath.benchmarks.oracle import contract
from hypermath.benchmarks.oracle.contract import (
    OPERATIONS,
    PAIRS,
    RADII,
    Trial,
    geometry_of,
    make_case,
    radii_of,
)
from hypermath.benchmarks.oracle.gradients import GradientTrial

import hypermath as hm
from hypermath._engine.op import REGISTRY

from .. import support
from ..routes import expected_routes, routes_taken, small_is_large
from ..support import HYPERBOLIC, cases, is_public, offers

MODELS = pytest.mark.parametrize("model", [hm.PoincareBall, hm.Lorentz])
DTYPES = pytest.mark.parametrize("dtype", RADII, ids=str)

# In the plane, points often lie near an axis, where the floor is finer. The gradients of these do
# not keep that finer floor, as the manual says, so they are taken in the contract's 5 dimensions.
NOT_NEAR_AN_AXIS = {
    *("logmap0", "to_euclidean", "log_at_origin", "mobius_add", "boost", "gyration"),
    *("project_to_geodesic", "project_to_segment"),
}
DIFFERENTIATED = [name for name, op in REGISTRY.items() if op.method != "step"]


def call(manifold, name, *inputs):
    if is_public(name) and name != "minkowski_of_points":
        return contract.call(manifold, name, *inputs)
    return manifold._run(REGISTRY[name], *inputs, keepdim=OPERATIONS[name].result != "number")


def stacked(trials, device):
    return [
        torch.stack(rows).to(device) for rows in zip(*(t.tensors() for t in trials), strict=True)
    ]


def values(trials, device):
    """The results on the route for small inputs, and on that for large ones."""
    manifold, name = trials[0].manifold, trials[0].name
    for large in (False, True):
        with small_is_large(large), routes_taken() as taken:
            yield call(manifold, name, *stacked(trials, device))
        assert (
            taken == expected_routes(manifold, name, trials[0].dtype, large, False)
            or device != "cpu"
        )


def gradients(trials, device):
    """The gradients on each route. A learnable c turns the closed forms off."""
    first = trials[0]
    weights = torch.stack([contract.to_tensor(t.covector, t.dtype) for t in trials]).to(device)
    for learnable, large in product((False, True), repeat=2):
        manifold = type(first.manifold)(first.manifold.c, learnable).to(device)
        inputs = [x.requires_grad_() for x in stacked(trials, device)]
        with small_is_large(large), routes_taken() as taken:
            result = first.without_time(call(manifold, first.name, *inputs)).view_as(weights)
            found = torch.autograd.grad(result, inputs, weights, materialize_grads=True)
        assert taken == expected_routes(manifold, first.name, first.dtype, large) or device != "cpu"
        yield [first.flat(parts) for parts in zip(*found, strict=True)]


@pytest.fixture
def misses(request, seed):
    limit = request.config.getoption("--floors")

    def beyond_the_limit(
        manifold, dtype, names=OPERATIONS, radii=None, device="cpu", kind=Trial, **options
    ):
        rng, geometry, found = np.random.default_rng(seed), geometry_of(manifold), []
        grid = list(product(radii or radii_of(manifold, dtype), PAIRS))
        made = {place: make_case(geometry, dtype, *place, rng, **options) for place in grid}
        for name in names:
            if not (offers(manifold, name) or type(manifold) is hm.Lorentz):
                continue
            # A chart leads to the float64 hyperboloid. Far out, its own float64 is finer than that.
            chart = manifold._chart
            charted = chart.name not in REGISTRY[name].formulas and not hasattr(chart, name)
            reach = 1 if charted and dtype == torch.float64 else math.inf
            trials = {
                place: kind(manifold, name, case, dtype)
                for place, case in made.items()
                if place[0] <= reach
            }
            if kind is GradientTrial:
                trials = {place: trial for place, trial in trials.items() if trial.exists()}
            results = (values if kind is Trial else gradients)([*trials.values()], device)
            for (place, trial), *own in zip(trials.items(), *list(results), strict=True):
                distinct = [x for i, x in enumerate(own) if not any(map(x.equal, own[:i]))]
                if (ratio := trial.ratio(max(map(trial.error, distinct)), limit)) > limit:
                    found.append((name, *place, round(ratio, 1)))
        return found

    return beyond_the_limit


def test_every_operation_has_a_textbook_twin():
    assert sorted(OPERATIONS) == sorted(REGISTRY), "add the twin to benchmarks/oracle/textbook.py"


@MODELS
@DTYPES
@pytest.mark.parametrize("c", [0.125, 1, 3])
def test_every_operation_is_within_16_floors(model, dtype, c, device, misses):
    assert misses(model(c), dtype, device=device) == []


@MODELS
@DTYPES
@pytest.mark.parametrize("c", [1e-6, 1e4])
def test_extreme_curvatures(model, dtype, c, misses):
    assert misses(model(c), dtype, radii=RADII[dtype][2::3]) == []


@pytest.mark.parametrize("model", [name for name in HYPERBOLIC if name not in support.MODELS])
@DTYPES
def test_the_charted_models(model, dtype, device, misses):
    manifold = HYPERBOLIC[model](3)
    radii = radii_of(manifold, dtype)[::2]
    assert misses(manifold, dtype, radii=radii, device=device) == []


def test_the_half_spaces_own_formulas_keep_the_contract_far_out(misses):
    half = hm.HalfSpace(3)
    names = [name for name in REGISTRY if hasattr(half._chart, name)]
    assert misses(half, torch.float64, names, (12, 30)) == []


@MODELS
def test_points_on_an_axis_keep_their_finer_floor(model, misses):
    names = ["dist", "dist0", "logmap", "expmap", "transp", "transp0back", "norm", "mobius_add"]
    assert misses(model(), torch.float32, names, (1, 6, 9), on_axis=True) == []


@MODELS
@DTYPES
def test_high_dimensions(model, dtype, misses):
    names, radii = ["dist", "dist0", "expmap0", "cdist"], RADII[dtype][-3:-2]
    assert misses(model(3), dtype, names, radii, dimension=512) == []


@pytest.mark.parametrize(
    ("name", "model"), [*cases(DIFFERENTIATED, ["ball"]), *product(DIFFERENTIATED, ["lorentz"])]
)
@DTYPES
def test_gradients_are_within_16_floors(name, model, dtype, device, misses):
    check = partial(misses, kind=GradientTrial, dimension=5 if name in NOT_NEAR_AN_AXIS else 2)
    assert check(HYPERBOLIC[model](3), dtype, [name], RADII[dtype][::4], device) == []


@pytest.mark.parametrize("name", ["cdist", "pairwise_lca_depth"])
@MODELS
@DTYPES
def test_all_pairs_gradients_beyond_the_plane(name, model, dtype, device, misses):
    """The plane takes differences of directions, and higher dimensions a matrix product."""
    check = partial(misses, kind=GradientTrial, dimension=3)
    assert check(model(3), dtype, [name], RADII[dtype][::4], device) == []


def test_the_measure_catches_a_textbook_formula():
    manifold, rng = hm.Lorentz(), np.random.default_rng(0)
    case = make_case(geometry_of(manifold), torch.float32, 6, "0.5 apart", rng)
    trial = Trial(manifold, "dist", case, torch.float32)
    x, y = trial.tensors()
    assert trial.ratio(trial.error(torch.acosh(x[0] * y[0] - x[1:] @ y[1:]))) > 16
