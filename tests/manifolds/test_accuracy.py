"""Every operation against mpmath, on the whole grid of the accuracy contract."""

from itertools import product

import numpy as np
import pytest
import torch

import hypermath as hm
from hypermath._engine import routes

from ..oracle.contract import OPERATIONS, PAIRS, RADII, Trial, call, geometry_of, make_case
from ..oracle.gradients import GradientTrial

LIMIT = 16
GRADIENTS = ["dist", "cdist", "expmap", "expmap0", "logmap", "transp", "geodesic", "dist2plane"]
GRADIENTS += ["lca", "lca_depth", "pairwise_lca_depth"]
MODELS = pytest.mark.parametrize("model", [hm.PoincareBall, hm.Lorentz])
DTYPES = pytest.mark.parametrize("dtype", RADII, ids=str)


def misses(manifold, dtype, monkeypatch, names=OPERATIONS, radii=None, device="cpu", **options):
    """The cases beyond the limit, on the plain path or on the tape."""
    rng, geometry = np.random.default_rng(0), geometry_of(manifold)
    grid = [(radius, pair) for radius in radii or RADII[dtype] for pair in PAIRS]
    cases = [make_case(geometry, dtype, *place, rng, **options) for place in grid]
    found = []
    for name in names:
        trials = [Trial(manifold, name, case, dtype) for case in cases]
        batch = [
            torch.stack(rows).to(device)
            for rows in zip(*(t.tensors() for t in trials), strict=True)
        ]
        results = []
        for threshold in (1 << 60, 0):
            monkeypatch.setattr(routes, "TAPE_ELEMENTS", threshold)
            results.append(call(manifold, name, *batch))
        for place, trial, plain, taped in zip(grid, trials, *results, strict=True):
            error = max(map(trial.error, [plain] if plain.equal(taped) else [plain, taped]))
            if (ratio := trial.ratio(error, LIMIT)) > LIMIT:
                found.append((name, *place, round(ratio, 1)))
    return found


@MODELS
@DTYPES
@pytest.mark.parametrize("c", [0.125, 1, 3])
def test_every_operation_is_within_16_floors(model, dtype, c, device, monkeypatch):
    assert misses(model(c), dtype, monkeypatch, device=device) == []


@MODELS
@DTYPES
@pytest.mark.parametrize("c", [1e-6, 1e4])
def test_extreme_curvatures(model, dtype, c, monkeypatch):
    assert misses(model(c), dtype, monkeypatch, radii=RADII[dtype][2::3]) == []


@MODELS
def test_points_on_an_axis_keep_their_finer_floor(model, monkeypatch):
    names = ["dist", "dist0", "logmap", "expmap", "transp", "transp0back", "norm", "mobius_add"]
    assert misses(model(), torch.float32, monkeypatch, names, (1, 6, 9), on_axis=True) == []


@MODELS
@DTYPES
def test_high_dimensions(model, dtype, monkeypatch):
    names, radii = ["dist", "dist0", "expmap0", "cdist"], RADII[dtype][-3:-2]
    assert misses(model(3), dtype, monkeypatch, names, radii, dimension=512) == []


@MODELS
@DTYPES
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients_are_within_16_floors(model, dtype, name):
    manifold, rng = model(3), np.random.default_rng(0)
    for radius, pair in product(RADII[dtype][::4], PAIRS):
        case = make_case(geometry_of(manifold), dtype, radius, pair, rng, dimension=2)
        if (trial := GradientTrial(manifold, name, case, dtype)).exists():
            assert trial.ratio(trial.error(trial.run()), LIMIT) <= LIMIT, (radius, pair)


def test_the_measure_catches_a_textbook_formula():
    manifold, rng = hm.Lorentz(), np.random.default_rng(0)
    case = make_case(geometry_of(manifold), torch.float32, 6, "0.5 apart", rng)
    trial = Trial(manifold, "dist", case, torch.float32)
    x, y = trial.tensors()
    assert trial.ratio(trial.error(torch.acosh(x[0] * y[0] - x[1:] @ y[1:]))) > LIMIT
