"""The error policy."""

import threading

import pytest
import torch

import hypermath as hm
from hypermath._engine.op import MATRIX, NUMBERS, REGISTRY

from ..routes import small_is_large
from ..support import ALL_PAIRS, F64, arguments, every, operation, tensor

BALL = hm.PoincareBall()


def strays(manifold, x):
    """Last coordinates that take the point x off the manifold. Nothing leaves the hyperboloid."""
    values = [] if isinstance(manifold, hm.Lorentz) else [-1.0, 0.0, 5.0]
    return [v for v in values if not manifold.check_point(torch.cat([x[:-1], tensor([v])]))]


@every([name for name in REGISTRY if name != "centroid"])
def test_a_bad_row_gives_nan_in_that_row_alone(name, manifold):
    assert_bad_rows_stay_apart(name, manifold, F64)
    with hm.reference_mode():
        assert_bad_rows_stay_apart(name, manifold, F64)
    if name in ALL_PAIRS:
        with small_is_large():
            assert_bad_rows_stay_apart(name, manifold, torch.float32)


def assert_bad_rows_stay_apart(name, manifold, dtype):
    run, op = operation(manifold, name), REGISTRY[name]
    expected = run(*arguments(manifold, name, dtype=dtype))
    for place, kind in enumerate(op.arguments.values()):
        row = arguments(manifold, name)[place][1]
        outside = strays(manifold, row) if kind.name == "point" else []
        for column, fault in [(-1, value) for value in (torch.nan, *outside)] + [(1, torch.nan)]:
            inputs = arguments(manifold, name, dtype=dtype)
            if kind == MATRIX or column >= inputs[place].shape[-1]:
                continue
            inputs[place][1, column] = fault
            result, clean = run(*inputs), expected
            if op.result == NUMBERS and place == 1:
                result, clean = result.mT, clean.mT
            assert result[1].isnan().any(), (place, fault)
            assert result[::2].equal(clean[::2])


def test_a_centroid_of_bad_points_or_weights_is_nan():
    x = tensor([[0.5, 0], [0, 0.5]])
    for bad in ((3 * x, None), (x, tensor([2, -1])), (x, tensor([0, 0]))):
        assert BALL.centroid(*bad).isnan().all()
        with hm.validate(), pytest.raises(ValueError, match="centroid"):
            BALL.centroid(*bad)


def test_validate_names_the_operation_argument_index_and_remedy():
    x = tensor([[[0.1, 0], [0.2, 0]], [[0.3, 0], [1.5, 0]]])
    with hm.validate():
        with pytest.raises(ValueError, match=r"dist: y\[1, 1\] lies outside the ball.*projx"):
            BALL.dist(x[0], x)
        with pytest.raises(ValueError, match=r"expmap: v\[0\] holds NaN"):
            BALL.expmap(x[0], x[0] * torch.nan)
        with pytest.raises(ValueError, match=r"dist0: x is off the hyperboloid"):
            hm.Lorentz().dist0(tensor([1.26, 0.75]))
        with pytest.raises(ValueError, match="direction is zero"):
            BALL.busemann(torch.zeros(2), x[0])
        assert hm.Lorentz().dist0(hm.Lorentz().random_normal(99, 9).double()).isfinite().all()
        assert BALL.check_point(BALL.projx(x)).all()
    assert BALL.dist0(x)[1, 1].isnan()


def test_validate_leaves_other_threads_and_transforms_alone():
    outside, results = tensor([[1.5, 0]]), []
    with hm.validate():
        thread = threading.Thread(target=lambda: results.append(BALL.dist0(outside)))
        thread.start()
        thread.join()
        assert results[0].isnan()
        assert torch.func.vmap(BALL.dist0)(outside).isnan()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: hm.PoincareBall(0), ValueError, "c .* positive, got 0"),
        (lambda: hm.Lorentz(-1.0), ValueError, "positive, got -1"),
        (lambda: hm.Lorentz(float("nan")), ValueError, "finite"),
        (lambda: hm.Lorentz("1"), TypeError, "number, got str"),
        (lambda: hm.Lorentz(k=2), TypeError, r"c=1/k"),
        (lambda: BALL.dist0(torch.zeros(2, dtype=torch.long)), TypeError, "x .* floating .*int64"),
        (lambda: BALL.dist0([0.0]), TypeError, "x must be a tensor, got list"),
        (lambda: BALL.dist(torch.zeros(1), torch.zeros(3)), ValueError, r"y of shape \(3,\)"),
        (lambda: BALL.dist(torch.zeros(2, 3), torch.zeros(4, 3)), ValueError, "must broadcast"),
        (lambda: BALL.cdist(torch.zeros(3)), ValueError, "at least 2 axes"),
        (lambda: hm.Lorentz().dist0(torch.ones(1)), ValueError, r"n \+ 1 coordinates"),
        (lambda: hm.Lorentz().busemann(torch.ones(3), torch.ones(3)), ValueError, "direction n"),
        (lambda: BALL.centroid(torch.zeros(3, 2), dim=-1), ValueError, "dim must"),
        (lambda: BALL.centroid(torch.zeros(0, 2)), ValueError, "must hold a point"),
        (lambda: BALL.mobius_matvec(torch.ones(2, 3), torch.zeros(2)), ValueError, "2 columns"),
        (lambda: BALL.origin(), ValueError, "shape"),
        (
            lambda: hm.convert(torch.zeros(2, dtype=F64), BALL, hm.Lorentz(2)),
            ValueError,
            "one curvature",
        ),
        (lambda: hm.convert(torch.zeros(2), BALL, hm.Lorentz), TypeError, "target must be"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("bad", [torch.inf, -torch.inf, torch.nan])
@pytest.mark.parametrize("name", ["dist", "lca_depth", "cdist", "pairwise_lca_depth"])
def test_a_point_that_is_not_finite_gives_no_plausible_length(name, bad, manifold):
    x, y = arguments(manifold, "dist", rows=8)
    x[:, -1] = bad
    for pair in ((x, y), (y, x)):
        assert not getattr(manifold, name)(*pair).isfinite().any()


def test_a_normal_whose_square_overflows_gives_nan(manifold):
    x, p, normal = arguments(manifold, "dist2plane")
    assert manifold.dist2plane(x, p, 1e160 * normal).isnan().all()
