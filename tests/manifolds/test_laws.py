"""The laws of geometry, on every manifold."""

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import hypermath as hm
from hypermath._engine.op import REGISTRY

from ..sphere import Sphere
from ..support import F64, HYPERBOLIC, arguments, close, operation

coordinates = st.floats(-1.5, 1.5).map(lambda value: round(value, 6))
features = st.lists(st.tuples(*[coordinates] * 3), min_size=3, max_size=3)
curvatures = st.floats(0.05, 20)


@pytest.mark.quick_for("ball", "lorentz", "klein", "half-space")
@pytest.mark.usefixtures("no_kernels")
@pytest.mark.parametrize(("model", "c"), [*zip(HYPERBOLIC, (0.05, 0.7, 20, 3, 0.3), strict=True)])
def test_the_hyperbolic_models(model, c, seed):
    hm.testing.check_laws(HYPERBOLIC[model](c), radius=2, tolerance=1e-10, examples=10, seed=seed)


@pytest.mark.usefixtures("no_kernels")
@pytest.mark.parametrize(
    "manifold",
    [
        Sphere(),
        hm.Euclidean(),
        hm.Product((hm.Lorentz(2, learnable=True), 3), (Sphere(), 2), (hm.Euclidean(), 1)),
        *map(hm.Stereographic, (-3, 0, 3)),
    ],
    ids=["sphere", "flat", "product", "k < 0", "k = 0", "k > 0"],
)
def test_the_other_manifolds(manifold, seed):
    hm.testing.check_laws(manifold, examples=10, seed=seed)


@given(c=curvatures, rows=features)
def test_propositions_4_2_and_4_3(c, rows):
    ball, lorentz = hm.PoincareBall(c), hm.Lorentz(c)
    v = torch.tensor(rows, dtype=F64)[:2]
    assume(torch.linalg.cross(*v).norm() > 0.1)
    x, y = ball.from_euclidean(v / c**0.5)
    xx, xy, yy = x @ x, x @ y, y @ y
    centre = ((1 + c * yy) * xy - (1 + c * xx) * yy) * x + (
        (1 + c * xx) * xy - (1 + c * yy) * xx
    ) * y
    centre = centre / (2 * c * (xy**2 - xx * yy))
    expected = (1 - (centre @ centre - 1 / c).sqrt() / centre.norm()) * centre
    close(ball.project_to_geodesic(0 * x, x, y), expected)

    x, y = lorentz.from_euclidean(v / c**0.5)
    rho = c * lorentz.minkowski_inner(x, y)
    z = c**0.5 * ((x[0] + rho * y[0]) * x + (y[0] + rho * x[0]) * y) / (1 - rho**2)
    expected = z / (-c * lorentz.minkowski_inner(z, z)).sqrt()
    close(lorentz.project_to_geodesic(lorentz.origin(3, dtype=F64), x, y), expected)


READ_THE_TIME = {"egrad2rgrad", "proju", "frame_gradient", "minkowski_inner", "minkowski_of_points"}


@pytest.mark.parametrize("name", sorted(set(REGISTRY) - READ_THE_TIME))
def test_both_lorentz_storages_give_the_same(name):
    timed, plain = hm.Lorentz(0.7), hm.Lorentz(0.7, store_time=False)
    full, space = (operation(m, name)(*arguments(m, name)) for m in (timed, plain))
    assert full[..., -space.shape[-1] :].equal(space)
