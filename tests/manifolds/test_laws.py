"""The laws of hyperbolic geometry, on every model."""

import copy

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import hypermath as hm
from hypermath._engine.op import REGISTRY

from ..support import F64, HYPERBOLIC, arguments, close, operation

coordinates = st.floats(-1.5, 1.5).map(lambda value: round(value, 6))
features = st.lists(st.tuples(*[coordinates] * 3), min_size=3, max_size=3)
curvatures = st.floats(0.05, 20)


def law(test):
    """Run ``test(m, x, y, z)`` on random curvatures and points of each model."""

    @pytest.mark.parametrize("model", HYPERBOLIC)
    @given(c=curvatures, rows=features)
    def run(model, c, rows):
        m = HYPERBOLIC[model](c)
        test(m, *m.from_euclidean(torch.tensor(rows, dtype=F64) / c**0.5))

    return run


@law
def test_distance_is_a_metric(m, x, y, z):
    assert m.dist(x, x) == 0
    assert (m.dist(x, y) > 0) == (not x.equal(y))
    close(m.dist(x, y), m.dist(y, x))
    assert m.dist(x, z) <= m.dist(x, y) + m.dist(y, z) + 1e-12


@law
def test_exp_and_log_are_inverse(m, x, y, z):
    v = m.logmap(x, y)
    assert m.check_vector(x, v)
    close(m.expmap(x, v), y)
    close(m.norm(x, v), m.dist(x, y))
    close(m.expmap0(m.logmap0(z)), z)
    close(m.dist0(z), m.to_euclidean(z).norm())


@law
def test_transport_is_an_isometry(m, x, y, z):
    u, v = m.logmap(x, y), m.logmap(x, z)
    close(m.inner(y, m.transp(x, y, u), m.transp(x, y, v)), m.inner(x, u, v))
    close(m.transp(x, y, u), -m.logmap(y, x))
    close(m.transp0(x, m.transp0back(x, v)), v)


@law
def test_translations_are_isometries_that_compose_by_gyration(m, x, y, z):
    close(m.dist(m.mobius_add(z, x), m.mobius_add(z, y)), m.dist(x, y))
    turned = m.mobius_add(m.mobius_add(x, y), m.gyration(x, y, z))
    close(m.dist(m.mobius_add(x, m.mobius_add(y, z)), turned), 0, 1e-9)


@law
def test_models_agree_through_convert(m, x, y, z):
    for model in HYPERBOLIC.values():
        other = model(m.c)
        a, b, c = hm.convert(torch.stack([x, y, z]), m, other)
        close(other.dist(a, b), m.dist(x, y))
        close(other.to_euclidean(c), m.to_euclidean(z))
        for name in ("lca", "mobius_add"):
            close(hm.convert(getattr(other, name)(a, b), other, m), getattr(m, name)(x, y))
        close(hm.convert(other.gyration(a, b, c), other, m), m.gyration(x, y, z))


@law
def test_everything_scales_with_c(m, x, y, z):
    unit, k = copy.deepcopy(m), m.c.sqrt()
    unit.c = 1
    for name in ("dist", "logmap", "lca", "lca_depth", "mobius_add"):
        close(getattr(m, name)(x, y) * k, getattr(unit, name)(x * k, y * k))


@law
def test_lca_is_the_shallowest_point_of_the_segment(m, x, y, z):
    ancestor, depth = m.lca(x, y), m.lca_depth(x, y)
    close(m.dist(x, ancestor) + m.dist(ancestor, y), m.dist(x, y))
    close(m.dist0(ancestor), depth)
    close(m.pairwise_lca_depth(torch.stack([x, y]))[0, 1], depth)
    assert depth <= m.dist0(m.geodesic(torch.linspace(0, 1, 101, dtype=F64), x, y)).min() + 1e-12


@law
def test_projection_meets_the_geodesic_at_a_right_angle(m, x, y, z):
    assume(m.dist(x, y) * m.c.sqrt() > 0.1)
    foot = m.project_to_geodesic(z, x, y)
    close(m.inner(foot, m.logmap(foot, z), m.logmap(foot, x) - m.logmap(foot, y)), 0, 1e-9)
    nearest = m.dist(z, m.geodesic(torch.linspace(0, 1, 101, dtype=F64), x, y)).min()
    assert m.dist(z, m.project_to_geodesic(z, x, y, segment=True)) <= nearest + 1e-12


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
