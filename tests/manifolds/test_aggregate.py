import mpmath
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.nn.functional import normalize

import hypermath as hm
from hypermath._engine import weighted

from ..support import F64, HYPERBOLIC, close

LAYOUTS = {"dense": lambda w: w, "coo": torch.Tensor.to_sparse, "csr": torch.Tensor.to_sparse_csr}
SHAPES = [((), ()), ((2,), ()), ((), (2,)), ((2,), (2,)), ((2, 1), (3,)), ((3,), (2, 1))]


def one_by_one(manifold, weights, x):
    leading = torch.broadcast_shapes(weights.shape[:-2], x.shape[:-2])
    points = x.unsqueeze(-3).expand(*leading, weights.shape[-2], -1, -1)
    return manifold.centroid(points, weights.expand(points.shape[:-1]))


@pytest.mark.parametrize("layout", ["dense", "coo"])
@pytest.mark.parametrize(("of_weights", "of_points"), SHAPES)
def test_each_row_gives_its_centroid(manifold, layout, of_weights, of_points):
    weights = torch.rand(*of_weights, 4, 5, dtype=F64).triu()
    x = manifold.random_normal(*of_points, 5, 3, dtype=F64)
    close(manifold.aggregate(LAYOUTS[layout](weights), x), one_by_one(manifold, weights, x))


@pytest.mark.parametrize("layout", ["dense", "coo"])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_the_routes_of_large_inputs_agree_with_the_plain_one(layout, batch):
    lorentz = hm.Lorentz(0.7)
    weights = (torch.rand(*batch, 600, 500) + 0.1).requires_grad_()
    x = lorentz.random_normal(*batch, 500, 3).requires_grad_()
    assert weights.numel() > weighted._BLOCK
    results = []
    for plain in (False, True):
        with hm.reference_mode(plain):
            y = lorentz.aggregate(LAYOUTS[layout](weights), x)
            results.append([y, *torch.autograd.grad(y.sin().sum(), [weights, x])])
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("model", HYPERBOLIC)
def test_derivatives_reach_the_weights_the_points_and_c(model):
    manifold = HYPERBOLIC[model](0.7, learnable=True).double()
    inputs = [torch.rand(2, 3, dtype=F64) + 0.1, torch.randn(3, 2, dtype=F64) / 2]
    inputs = [*(x.requires_grad_() for x in inputs), manifold.raw_c]

    def function(weights, features, _):
        return manifold.aggregate(weights, manifold.from_euclidean(features))

    assert gradcheck(function, inputs) and gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_of_zeros_tiny_and_negative_weights(manifold, layout):
    weights = torch.tensor([[0, 0], [1e-300, 2e-300], [1, 2], [3, -1e-9]], dtype=F64)
    x = manifold.random_normal(2, 3, dtype=F64).requires_grad_()
    y = manifold.aggregate(LAYOUTS[layout](weights), x)
    close(y[0], manifold.from_euclidean(torch.zeros(3, dtype=F64)))
    close(y[1], y[2])
    assert y[3].isnan().all()
    y = manifold.aggregate(LAYOUTS[layout](weights[[0, 2]]), x)
    assert torch.autograd.grad(y.sum(), x)[0].isfinite().all()
    with hm.validate(), pytest.raises(ValueError, match="negative"):
        manifold.aggregate(LAYOUTS[layout](weights), x)


@pytest.mark.parametrize("spread", [1, 1e-2, 1e-5])
@pytest.mark.parametrize("radius", [1e-4, 1, 5, 10, 14])
def test_float32_is_within_a_few_floors_of_mpmath(radius, spread):
    lorentz = hm.Lorentz(store_time=False)
    x = lorentz.from_euclidean(radius * normalize(1 + spread * torch.randn(6, 4)))
    weights = torch.rand(3, 6)
    with mpmath.workdps(60):
        rows = [[mpmath.sqrt(1 + mpmath.fdot(row, row)), *row] for row in x.tolist()]
        sums = (mpmath.matrix(weights.tolist()) * mpmath.matrix(rows)).tolist()
        exact = [[float(v / mpmath.sqrt(t * t - mpmath.fdot(s, s))) for v in s] for t, *s in sums]
    errors = lorentz.dist(lorentz.aggregate(weights, x).double(), torch.tensor(exact, dtype=F64))
    assert errors.max() < 2 * torch.finfo(torch.float32).eps * x.norm(dim=1).max()


def test_no_setting_lowers_the_precision(manifold):
    weights, x = torch.rand(40, 50), manifold.random_normal(50, 8)
    with torch.autocast("cpu", torch.bfloat16):
        found = manifold.aggregate(weights, x)
    assert found.equal(manifold.aggregate(weights, x))


def test_shapes_that_do_not_fit_are_named(manifold):
    x = manifold.random_normal(3, 5, 2)
    with pytest.raises(ValueError, match="a column for each of the points"):
        manifold.aggregate(torch.ones(5, 4), x)
    with pytest.raises(ValueError, match="broadcast"):
        manifold.aggregate(torch.ones(2, 4, 5), x)
