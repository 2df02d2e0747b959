"""Valid inputs at the ends of the range."""

from itertools import product

import pytest
import torch

import hypermath as hm

from ..routes import small_is_large
from ..support import ALL_PAIRS, F64, HYPERBOLIC, cases, close, value_and_gradients
from .sweep import extreme_inputs

ROWS, DIMENSIONS = 100, (1, 2, 5)
SETTINGS = list(product([torch.float32, F64], [1e-8, 1, 1e8], [False, True]))


def test_the_sweep_is_as_large_as_the_manual_says():
    assert ROWS // 2 * len(SETTINGS) * len(cases()) >= 100_000


@pytest.mark.parametrize(("name", "model"), cases())
@pytest.mark.quick_for("ball", "lorentz")
def test_no_valid_input_gives_nan(name, model, seed):
    """Each width needs a kernel of its own, so these take turns. The plain formula takes any."""
    generator, turn = torch.Generator().manual_seed(seed), seed + cases([name]).index((name, model))
    for dtype, c, plain in SETTINGS:
        other, anywhere = torch.rand(2, generator=generator).tolist()
        n = DIMENSIONS[int(3 * other) if plain else (turn + (dtype == F64)) % 3]
        manifold = HYPERBOLIC[model](10 ** (16 * anywhere - 8) if c == 1 else c, learnable=True)
        inputs, _ = extreme_inputs(manifold, name, ROWS, n, dtype, generator)
        for large in [False, True] if name in ALL_PAIRS and not plain else [False]:
            with hm.reference_mode(plain), small_is_large(large):
                value, gradients = value_and_gradients(manifold, name, inputs)
            for place, found in enumerate([value, *gradients]):
                assert not found.isnan().any(), (dtype, manifold, n, plain, large, place)
            assert value.isfinite().all() or name in ("inner", "norm2", "frame_gradient")


def on_axis(manifold, *radii, n=2, dtype=F64):
    lengths = torch.tensor(radii, dtype=F64)[:, None] / manifold.c.sqrt()
    return manifold.from_euclidean((lengths * torch.eye(n)[-1]).to(dtype))


@pytest.mark.parametrize("n", [1, 3])
@pytest.mark.parametrize("radius", [40, 80, 170])
def test_far_points_on_an_axis_are_as_far_apart_as_their_radii_say(lorentz, n, radius):
    x, nearer, opposite = on_axis(lorentz, radius, radius - 1, -radius, n=n)
    unit, inwards = lorentz.c.rsqrt(), lorentz.logmap(x, nearer)
    close(lorentz.dist2plane(opposite, x, inwards), 2 * radius * unit)
    close(lorentz.dist(x, nearer), unit)
    close(lorentz.norm(x, inwards), unit)
    close(lorentz.norm(opposite, lorentz.transp(x, opposite, inwards)), unit)
    close(lorentz.dist(lorentz.expmap(x, inwards), nearer), 0)
    close(lorentz.dist(lorentz.project_to_geodesic(opposite, x, nearer), opposite), 0)


@pytest.mark.parametrize("model", HYPERBOLIC)
@pytest.mark.parametrize("radius", [1e-17, 1e-20, 1e-30])
@pytest.mark.parametrize("plain", [False, True])
def test_near_the_origin_the_lca_has_the_flat_value_and_gradient(model, radius, plain):
    manifold = HYPERBOLIC[model]()
    if model == "half-space":  # its coordinates near the origin are near 1
        radius = 1e-3
    unit = torch.tensor([[1.0, 0.25], [-0.5, 2.0]], requires_grad=True)
    way = unit[1] - unit[0]
    flat = unit[0] - way * (unit[0] @ way) / (way @ way)
    v = (radius * unit).detach().requires_grad_()
    with hm.reference_mode(plain):
        ancestor = manifold.to_euclidean(manifold.lca(*manifold.from_euclidean(v)[:, None]))[0]
        (gradient,) = torch.autograd.grad(ancestor[0], v)
    close(ancestor / radius, flat, 1e-3)
    close(gradient, torch.autograd.grad(flat[0], unit)[0], 1e-3)


def test_the_gradient_of_a_far_distance_survives_a_large_c():
    lorentz = hm.Lorentz(1e8)
    v = (torch.tensor([[20.0, 0], [-20, 0]]) / 1e4).requires_grad_()
    lorentz.dist(*lorentz.from_euclidean(v)).backward()
    close(v.grad, [[1, 0], [-1, 0]], 1e-5)


def test_a_gyration_keeps_a_far_point_inside_the_ball():
    ball = hm.PoincareBall(1e-6)
    a, v = ball.from_euclidean(
        3e4 * torch.nn.functional.normalize(torch.randn(2, 500, 5, dtype=F64), dim=-1)
    )
    b = -ball.mobius_add(a, ball.random_normal(500, 5, std=200, dtype=F64))
    close(ball.dist0(ball.gyration(a, b, v)), ball.dist0(v), 1e-3)
