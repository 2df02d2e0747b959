"""Where the answers are meant to differ from geoopt's, its unusual inputs, and bad input."""

import inspect

import pytest
import torch
from torch import nn

import hypermath as hm
from hypermath.compat import geoopt as ours

from ..peers import geoopt as theirs
from ..support import close
from .spaces import SPACES
from .test_walk import TOLERANCE


def test_the_balls_inner_has_one_number_a_point():
    x, u = 0.2 * torch.randn(2, 5, 3)
    close(ours.PoincareBall(2).inner(x, u), theirs.PoincareBall(2).inner(x, u).diagonal())


def test_no_margin_moves_a_valid_point_and_a_stray_goes_where_geoopt_puts_it():
    ball, reference = ours.PoincareBall().float(), theirs.PoincareBall().float()
    u = torch.tensor([5.0, 0.0]).float()
    far = ball.expmap0(u)
    close(ball.dist0(far), 10, 1e-4)
    assert reference.dist0(reference.expmap0(u)) < 6.3
    assert ball.projx(far).equal(far) and ball.check_point_on_manifold(far)
    close(ball.projx(u), reference.projx(u), 1e-7)
    assert ball.dist0(u).isnan()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_stray_lands_inside_in_any_dtype(dtype):
    ball = ours.PoincareBall(0.7)
    inside = ball.projx((100 * torch.randn(500, 3)).to(dtype))
    assert inside.dtype == dtype and ball.check_point_on_manifold(inside)


def test_float32_far_out_on_the_hyperboloid():
    lorentz = ours.Lorentz().float()
    directions = nn.functional.pad(nn.functional.normalize(torch.randn(200, 4)), (1, 0)).float()
    x = lorentz.expmap0(9 * directions)
    u = lorentz.transp0(x, directions.roll(1, 0))
    lorentz.assert_check_vector_on_tangent(x, u)
    close(lorentz.dist(x, lorentz.expmap(x, u)), torch.ones(200), 2e-3)  # the spacing is 5e-4
    assert not lorentz.check_point_on_manifold(-x)
    assert not lorentz.check_point_on_manifold(x * torch.tensor([1.0001, 1, 1, 1, 1]).float())


@pytest.mark.quick_for("ball-0.3", "lorentz-2.5")
@pytest.mark.parametrize("space", ["ball-0.3", "lorentz-2.5", "flat-1", "product-lorentz"])
def test_equal_points_and_zero_vectors_have_exact_answers_and_finite_gradients(space):
    make, width = SPACES[space]
    manifold, leaf = make(ours), torch.zeros(2, width, requires_grad=True)
    x, zero = manifold.projx(leaf[0]), leaf[1]
    length = manifold.norm(zero) if space.startswith("lorentz") else manifold.norm(x, zero)
    results = [manifold.dist(x, x), length, manifold.expmap(x, zero) - x]
    if hasattr(manifold, "expmap0"):
        results += [manifold.expmap0(zero) - x, manifold.geodesic_unit(2, x, zero) - x]
    if hasattr(manifold, "dist2plane"):
        results.append(manifold.dist2plane(x + 0.1, x, zero, scaled=True))
    total = sum(result.abs().sum() for result in results)
    assert total == 0
    assert torch.autograd.grad(sum(r.sum() for r in results), leaf)[0].isfinite().all()


def test_lorentz_takes_what_scripts_pass_for_vectors():
    mine, reference = ours.Lorentz(2.5), theirs.Lorentz(2.5)
    raw = torch.tensor([[3.0, 1.0, 0.0], [1.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.5, 1.0, 2.0]])
    close(mine.expmap0(raw), reference.expmap0(raw), TOLERANCE)
    close(mine.inner(None, raw, raw.flip(0)), reference.inner(None, raw, raw.flip(0)))
    x, before = mine.projx(raw), raw.clone()
    u = mine.egrad2rgrad(x, raw.flip(0))
    mine.egrad2rgrad(x, raw)
    assert raw.equal(before)
    close(mine.dist(x, mine.geodesic_unit(1.5, x, 7 * u)), [1.5] * 4)
    mine.assert_check_point_on_manifold(mine.random(5, 3))


@pytest.mark.parametrize(
    ("points", "weights", "options"),
    [
        ((2, 3, 4), None, {}),
        ((2, 3, 4), None, {"reducedim": [0], "lincomb": True, "keepdim": True}),
        ((2, 3, 4), (), {"lincomb": True}),
        ((2, 3, 4), (3,), {"reducedim": [0, 1], "lincomb": True}),
        ((2, 1, 5, 4), (2, 3, 5), {"reducedim": [-2]}),
        ((5, 4), (2, 3, 5), {"reducedim": [2], "lincomb": True, "posweight": True}),
        ((2, 4, 3, 5), (2, 3, 5), {"reducedim": [0, 3], "dim": 1}),
    ],
)
def test_the_midpoint_broadcasts_as_geoopts(points, weights, options):
    xs = 0.2 * torch.randn(points)
    weights = None if weights is None else torch.rand(weights) + 0.1
    mine, reference = (
        lib.PoincareBall(0.3).weighted_midpoint(xs, weights, **options) for lib in (ours, theirs)
    )
    close(mine, reference, TOLERANCE)


def test_the_midpoint_of_no_weight_is_the_origin_and_far_points_keep_their_digits():
    ball = ours.PoincareBall()
    xs = ball.expmap0(torch.tensor([[12.0, 0.0], [13.0, 0.0]])).requires_grad_()
    weights = torch.tensor([[0, 0], [1, 1]], dtype=torch.bool)
    mean = ball.weighted_midpoint(xs, weights, reducedim=[1])
    close(ball.dist0(mean), [0, 25], 1e-6)
    assert torch.autograd.grad(mean.sum(), xs)[0].isfinite().all()


def test_a_bias_of_fewer_axes_broadcasts_along_dim():
    x, bias = 0.2 * torch.randn(2, 3, 4, 4), 0.2 * torch.randn(3, 1, 1)
    mine, reference = (lib.PoincareBall(0.3).mobius_add(x, bias, dim=-3) for lib in (ours, theirs))
    close(mine, reference)


@pytest.mark.parametrize("c", [1e-6, 1, 19.9, 25.0, 1e4, torch.tensor([0.5])])
def test_any_curvature_survives_its_parametrisation(c):
    close(ours.PoincareBall(c).c / c, torch.ones_like(torch.as_tensor(c)), 1e-14)
    close(ours.Lorentz(c).origin(3), [float(c) ** 0.5, 0, 0])


@pytest.mark.parametrize("space", [s for s in SPACES if s not in ("flat-0", "flat-2")])
def test_to_hypermath_measures_the_same(space):
    make, width = SPACES[space]
    manifold = make(ours)
    x, y = manifold.projx(0.2 * torch.randn(2, 5, width))
    with hm.validate():
        close(manifold.to_hypermath().dist(x, y), manifold.dist(x, y))


def test_a_step_reads_no_value_on_the_host():
    manifold = SPACES["product-lorentz"][0](ours).to("meta")
    x = ours.ManifoldParameter(torch.empty(4, 5, device="meta"), manifold)
    manifold.dist(x, x.flip(0)).sum().backward()
    optimizer = ours.optim.RiemannianAdam([x], stabilize=1)
    optimizer.step()
    assert optimizer.state[x]["exp_avg"].is_meta


def half_step():
    x = nn.Parameter(torch.zeros(1, dtype=torch.float16))
    x.grad = torch.zeros_like(x)
    ours.optim.RiemannianAdam([x]).step()


def import_a_sphere():
    from hypermath.compat.geoopt import Sphere  # noqa: F401


BALL, X = ours.PoincareBall(), torch.zeros(3, 2)
PRODUCT, FREE = ours.ProductManifold((BALL, 2), (ours.Lorentz(), 3)), [nn.Parameter(X)]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (import_a_sphere, ImportError, "subclass hypermath.RiemannianManifold"),
        (lambda: ours.samplers, ImportError, "WrappedNormal"),
        (lambda: ours.manifolds.stereographic.math.abs_zero_grad, ImportError, "tan_k"),
        (lambda: ours.nonsense, AttributeError, "nonsense"),
        (lambda: ours.PoincareBall(0), ValueError, "Euclidean"),
        (lambda: ours.Lorentz(torch.tensor(-1.0)), ValueError, "k must be finite and positive"),
        (lambda: ours.PoincareBall(torch.ones(2)), ValueError, "ProductManifold"),
        (lambda: ours.ManifoldParameter(X, hm.PoincareBall()), TypeError, "hm.ManifoldParameter"),
        (lambda: ours.ManifoldParameter(X, PRODUCT), ValueError, "5 numbers"),
        (lambda: ours.ManifoldParameter(BALL.origin(2), ours.Lorentz()), ValueError, "detach"),
        (lambda: ours.ProductManifold(BALL, 2), TypeError, "pair"),
        (lambda: PRODUCT.dist(torch.ones(6), torch.ones(6)), ValueError, "5 numbers"),
        (lambda: PRODUCT.pack_point(X, X), ValueError, "must end in"),
        (lambda: PRODUCT.assert_check_point_on_manifold(torch.zeros(5)), ValueError, "part 1"),
        (lambda: BALL.dist(X, X, dim=2), IndexError, "dim=2"),
        (lambda: BALL.geodesic(torch.ones(2), X, X), ValueError, r"t.unsqueeze\(-1\)"),
        (lambda: BALL.mobius_matvec(torch.ones(2, 3, 3), X, dim=0), ValueError, "dim=-1"),
        (lambda: BALL.weighted_midpoint(X, reducedim=[1]), ValueError, "reducedim"),
        (lambda: BALL.weighted_midpoint(X, torch.ones(2)), ValueError, "weights"),
        (lambda: ours.Euclidean().to_hypermath(), ValueError, r"Euclidean\(1\)"),
        (lambda: ours.optim.RiemannianAdam(FREE, maximize=True), TypeError, "hypermath.optim"),
        (lambda: ours.optim.RiemannianAdam(FREE, stabilize=0), ValueError, "stabilize"),
        (lambda: ours.optim.RiemannianSGD(FREE, -1), ValueError, "lr"),
        (half_step, TypeError, "hypermath.optim.RiemannianAdam"),
    ],
)
def test_what_is_lacking_or_wrong_is_named_with_a_remedy(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_every_public_name_has_an_example():
    public = [getattr(m, name) for m in (ours, ours.optim, ours.utils) for name in m.__all__]
    assert [x for x in public if not inspect.ismodule(x) and ">>>" not in x.__doc__] == []
