"""Every operation against mpmath, on cases that Hypothesis draws and steers to the worst error.

One round is quick. With ``--minutes``, rounds go on for that long, and no failure ends them.
"""

import time
from collections import Counter
from contextlib import nullcontext
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import hypermath as hm
from hypermath._engine.op import REGISTRY
from hypermath.manifolds._stereographic import FORMULAS
from hypermath.testing import Case, accuracy
from hypermath.testing.contract import RADII
from hypermath.testing.floors import InCoordinates, rounded, to_tensor
from hypermath.testing.search import cases, magnitudes, search
from hypermath.testing.textbook import FUNCTIONS, OPERATIONS, dot, mp

from ..routes import small_is_large
from ..support import ALL_PAIRS, F64, HYPERBOLIC, offers
from .test_accuracy import call, plain_formula_is_bound

F32 = torch.float32
SIGNS = {"k < 0": -1, "k > 0": 1, "k near 0": 1e-11, "k = 0": 0}
NAMES = [*REGISTRY, *FUNCTIONS]
MATRICES = "scalar", "diagonal", "full"
NEAR_PAIRS = Case(3, 1.0, "equal", 1e-6), Case(2, 20.0, "level", 1e-3)
"""Where textbook formulas cancel. A quick round does not leave these to chance."""


class Draw(NamedTuple):
    model: str
    c: float
    learned: bool
    case: Case

    def manifold(self):
        if self.model in HYPERBOLIC:
            return HYPERBOLIC[self.model](self.c, self.learned)
        k = SIGNS[self.model] * self.c
        return hm.Stereographic(
            torch.tensor(k, dtype=F64, requires_grad=True) if self.learned else k
        )


def models_of(name):
    own = [key for key, model in HYPERBOLIC.items() if name in FUNCTIONS or offers(model(), name)]
    return [*own, *SIGNS] if name in FORMULAS else own


@st.composite
def draws(draw, models, dtypes, dimensions, learning, seed):
    model, learned = draw(st.sampled_from(models)), draw(st.sampled_from(learning))
    sizes = (1e-6, 1e4) if model in HYPERBOLIC else (1e-3, 10)
    space = Draw(model, draw(st.just(1.0) | magnitudes(*sizes)), learned, None)
    manifold = space.manifold()
    radii = {dtype: accuracy.reach_of(manifold, dtype) for dtype in dtypes}
    return space._replace(case=draw(cases(dimensions, radii, accuracy.pairs_of(manifold), seed)))


def operation_errors(name, routes, float64_limit, drawn):
    manifold = drawn.manifold()
    for trial in accuracy.trials(manifold, name, drawn.case):
        limit = accuracy.limit_of(trial, float64_limit)
        for route, entered in routes.items():
            if route != "plain" or plain_formula_is_bound(trial, drawn.case.radius):
                with entered():
                    result = trial.run(partial(call, manifold, name))
                yield f"{type(trial).__name__}, {route}", trial.in_floors(result, limit), limit


def routes_of(name):
    routes = {"kernel": nullcontext, "plain": hm.reference_mode}
    return routes | {"product": small_is_large} if name in ALL_PAIRS else routes


def linear_system(matrix, case):
    """A's entries span exp(radius), and 1 + vᵀA⁻¹u is the separation, where there is one."""
    rng, n = np.random.default_rng(case.seed), case.dimension
    sizes = np.exp(case.radius * rng.uniform(-0.5, 0.5, n)) * rng.choice([-1, 1], n)
    left, right = np.linalg.qr(rng.standard_normal((2, n, n))).Q
    a = {"scalar": sizes[0], "diagonal": sizes, "full": left * sizes @ right}[matrix]
    u, v, b = (rounded(own, case.dtype) for own in rng.standard_normal((3, n)))
    a = rounded(a, case.dtype)
    v, b = {"equal": (u, b), "opposite": (-u, b), "radial": (v, u), "one ray": (u, u)}.get(
        case.pair, (v, b)
    )
    if case.separation:
        v = v * ((case.separation - 1) / dot(v, solved(as_matrix(a, n), u)))
    return a, u, rounded(v, case.dtype), b


def as_matrix(a, n):
    return a if np.ndim(a) == 2 else np.eye(n) * a


def solved(matrix, b):
    return np.array([*mp.lu_solve(matrix.tolist(), b.tolist())])


def solution(a, u, v, b):
    return solved(as_matrix(a, len(b)) + np.outer(u, v), b)


def solution_gradient(weights, a, u, v, b):
    x, y = solution(a, u, v, b), solution(np.transpose(a), v, u, weights)
    by_a = -(dot(y, x), y * x, np.outer(y, x))[np.ndim(a)]
    return np.concatenate([np.ravel(by_a), y * -dot(v, x), x * -dot(u, y), y])


def is_singular_within_rounding(a, u, v, dtype):
    """If eight roundings of each input can take 1 + vᵀA⁻¹u to 0, a NaN is right."""
    a = as_matrix(a, len(u))
    shift, dual = solved(a, u), solved(a.T, v)
    return abs(1 + dot(v, shift)) < 8 * torch.finfo(dtype).eps * (
        1 + abs(dual) @ abs(a) @ abs(shift)
    )


def solve_errors(matrix, routes, float64_limit, case):
    inputs = linear_system(matrix, case)
    weights = rounded(np.random.default_rng(0).standard_normal(case.dimension), case.dtype)
    value = InCoordinates(solution, inputs, case.dtype)
    gradient = InCoordinates(partial(solution_gradient, weights), inputs, case.dtype)
    limits = (float64_limit,) * 2 if case.dtype == F64 else (0.6, 1)
    for route, entered in routes.items():
        tensors = [to_tensor(own, case.dtype).requires_grad_() for own in inputs]
        with entered():
            x = hm.linalg.sherman_morrison_solve(*tensors, diagonal=matrix == "diagonal")
            parts = torch.autograd.grad(x, tensors, to_tensor(weights, case.dtype))
        if x.isnan().all() and is_singular_within_rounding(*inputs[:3], case.dtype):
            continue
        yield f"Trial, {route}", value.in_floors(x, limits[0]), limits[0]
        found = torch.cat([part.flatten() for part in parts])
        yield f"GradientTrial, {route}", gradient.in_floors(found, limits[1]), limits[1]


class Hunt:
    """Runs the rounds of one test, and keeps count."""

    def __init__(self, request):
        option = request.config.getoption
        self.name, self.seed, self.limit = request.node.name, option("--seed"), option("--floors")
        self.rng = np.random.default_rng([self.seed, *self.name.encode()])
        self.seconds = option("--minutes") * 60 / len([*NAMES, *MATRICES])
        self.cases, self.worst, self.misses = 0, Counter(), {}

    def rounds(self):
        """The seed of each one's cases."""
        end = time.process_time() + self.seconds
        for number in count():
            yield 1000 * self.seed + number
            if time.process_time() >= end:
                return

    def search(self, drawn, errors, examples):
        seed = int(self.rng.integers(2**32))
        search(drawn, partial(self.score, errors), 50 if self.seconds else examples, seed)

    def score(self, errors, given):
        """The greatest share of its limit that an error takes."""
        self.cases, share, dtype = self.cases + 1, 0, getattr(given, "case", given).dtype
        for what, error, limit in errors(given):
            message = f"{what}: {error:.3g} floors, of {limit} allowed, for {given}"
            if error <= limit:
                self.worst[str(dtype)] = max(self.worst[str(dtype)], round(error, 2))
            elif self.seconds:
                kind = what, dtype, getattr(given, "model", None)
                self.misses[kind] = max(self.misses.get(kind, (0, "")), (error, message))
            else:
                raise AssertionError(f"{self.name}: {message}")
            share = max(share, error / limit)
        return share

    def finish(self):
        print(f"{self.name}: {self.cases} cases; the worst within the limits: {dict(self.worst)}")
        for _, message in self.misses.values():
            print(f"{self.name}: {message}")
        if self.misses:
            pytest.fail("the printed cases miss their limits", pytrace=False)

    def one_of(self, choices):
        return [choices[self.rng.integers(len(choices))]]


def test_every_operation_has_a_textbook_twin():
    lacking = sorted(REGISTRY.keys() - OPERATIONS.keys())
    assert not lacking, f"add a @twin of {lacking} to Geometry in hypermath/testing/textbook.py"
    assert OPERATIONS.keys() <= REGISTRY.keys()


@pytest.mark.parametrize("name", NAMES)
def test_accuracy(name, request):
    """As tensor code everything is drawn. A kernel is dear to build, so a round takes one."""
    if name not in OPERATIONS | FUNCTIONS:
        pytest.fail(f"add a @twin of {name} to Geometry in hypermath/testing/textbook.py")
    hunt, models = Hunt(request), models_of(name)
    dimensions = (2, 3, 4, 5, 8, 9, 17, 33) if hunt.seconds else (2, 3, 5)
    plain = partial(operation_errors, name, {"plain": hm.reference_mode}, hunt.limit)
    everywhere = partial(operation_errors, name, routes_of(name), hunt.limit)
    for seed in hunt.rounds():
        if seed % 8 == 0:
            # The two models with formulas of their own, in the dtype that has no digits to spare.
            for model in sorted({"ball", "lorentz"} & {*models}):
                for case in NEAR_PAIRS:
                    hunt.score(plain, Draw(model, 1.0, False, case._replace(seed=seed + 1)))
                hunt.search(draws([model], [F64], (2, 3), [False], seed), plain, 12)
            hunt.search(draws(models, [F32, F64], dimensions[:4], [False, True], seed), plain, 8)
        choices = models, [F64, F64, F32], (2, *dimensions), [False, True]
        hunt.search(draws(*map(hunt.one_of, choices), seed), everywhere, 5)
    hunt.finish()


@pytest.mark.parametrize("matrix", MATRICES)
def test_sherman_morrison_solve(matrix, request):
    hunt = Hunt(request)
    errors = partial(solve_errors, matrix, routes_of(None), hunt.limit)
    radii = {dtype: own[-1] for dtype, own in RADII.items()}
    for seed in hunt.rounds():
        hunt.search(cases(hunt.one_of((2, 3, 5, 9)), radii, seed=seed), errors, 20)
    hunt.finish()


FOUND = [
    # Where a map about the origin flattens out, its radial slope was a difference.
    ("from_euclidean", "ball", 1.0, Case(2, 7.879, "equal", seed=7)),
    ("logmap0", "space", 120.0, Case(5, 23.94, "radial", 4.21e-6, 100089)),
    ("log_at_origin", "lorentz", 0.00171, Case(9, 23.33, "unrelated", 0.695, 200153)),
    # For near points at one radius, the slope of ‖x ∧ y‖ / sinh d cancelled.
    ("lca_depth", "space", 1.0, Case(8, 27.88, "equal", 2.52e-14, 200099)),
    ("lca_depth", "lorentz", 1.0, Case(3, 15, "level", 1e-3, 13)),
    # The half-space's turn was rounded on the hyperboloid, whose coordinates are coarser.
    ("givens", "half-space", 6280.0, Case(4, 15.76, "opposite", 7.74e-5, 100121)),
    # A step half way round a sphere is a huge vector, and its gradient needs doubled digits.
    ("expmap", "k > 0", 1.0, Case(4, 2.793, "antipodal", 1.75e-14, 500161)),
    # One step of polishing left the directions' rounding in their gradient.
    ("horospherical_projection", "lorentz", 0.089, Case(3, 10.3, "opposite", 4.32e-7, 500049, F32)),
    # The way to the hyperboloid and back lost the radial slope.
    ("horospherical_projection", "ball", 1.0, Case(2, 28.75, "opposite", 1.1e-13, 74824)),
    ("horospherical_projection", "klein", 1.0, Case(3, 12.93, "opposite", 0.0, 43121)),
    ("horospherical_projection", "klein", 1e4, Case(8, 14.85, "unrelated", 0.0, 100569)),
    ("horospherical_projection", "ball", 1.0, Case(2, 20.0, "level", 1e-3, 2025)),
    ("horospherical_projection", "half-space", 3130.0, Case(2, 28.79, "equal", 0.0, 400894)),
    # A far Busemann coordinate rounds more coarsely than its point.
    ("horospherical_projection", "lorentz", 774.0, Case(2, 28.48, "opposite", 1.22e-14, 100380)),
    # For a short step, the slope of sech came from too short a series.
    ("expmap", "lorentz", 1.0, Case(3, 0.9091, "radial", 7.74e-5, 100133)),
]


@pytest.mark.parametrize(("name", "model", "c", "case"), FOUND)
def test_what_the_long_profile_found(name, model, c, case):
    errors = operation_errors(name, routes_of(name), accuracy.FLOORS, Draw(model, c, True, case))
    assert [(what, error) for what, error, limit in errors if error > limit] == []


@pytest.mark.parametrize(
    ("matrix", "case"),
    [
        ("diagonal", Case(3, 27.58, "one ray", seed=100487)),
        ("full", Case(2, 29.7, "one ray", seed=100003)),
    ],
)
def test_the_gradient_of_a_solve_where_a_is_worse_conditioned_than_its_update(matrix, case):
    errors = solve_errors(matrix, routes_of(None), accuracy.FLOORS, case)
    assert [(what, error) for what, error, limit in errors if error > limit] == []
