"""All pairs with exact=False: one product, its stated error, and no NaN."""

import pytest
import torch
from torch.nn.functional import normalize

import hypermath as hm

from ..routes import Products, small_is_large

NAMES = ["cdist", "pairwise_lca_depth"]
MODELS = [
    hm.PoincareBall(0.7),
    hm.Lorentz(0.7),
    hm.Lorentz(2.0, store_time=False),
    hm.Klein(0.7),
    hm.HalfSpace(0.7),
]
each_name = pytest.mark.parametrize("name", NAMES)
each_model = pytest.mark.parametrize("manifold", MODELS, ids=repr)
each_route = pytest.mark.parametrize("reference", [False, True])


def points(manifold, *shape, radius=3.0, dtype=torch.float32):
    features = normalize(torch.randn(shape, dtype=dtype), dim=-1) * torch.rand(*shape[:-1], 1)
    return manifold.from_euclidean(features * radius / manifold.c.detach().sqrt().item())


@each_model
@each_route
@pytest.mark.parametrize("product", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("n", [2, 300])
def test_distances_have_the_stated_error(manifold, reference, product, n):
    x = points(manifold, 40, n, radius=6.0)
    y = torch.cat([x[:10], points(manifold, 30, n, radius=6.0)])
    with hm.reference_mode(reference), torch.autocast("cpu", product, product != torch.float32):
        found = manifold.cdist(x, y, exact=False)
    assert found.dtype == torch.float32
    root, x, y = manifold.c.sqrt(), x.double(), y.double()
    cosh = (root * manifold.cdist(x, y)).cosh()
    sinhs = (root * manifold.dist0(x)).sinh()[:, None] * (root * manifold.dist0(y)).sinh()
    error = ((root * found.double()).cosh() - cosh).abs()
    assert (error <= 8 * torch.finfo(product).eps * sinhs + 2e-6 * cosh).all()


@each_route
@pytest.mark.parametrize("product", [torch.float32, torch.bfloat16])
def test_a_depth_is_that_of_a_near_angle(reference, product):
    ball, angle = hm.PoincareBall(), torch.rand(200, dtype=torch.float64) * torch.pi
    sizes = (4 * torch.rand(2, 200, 1, dtype=torch.float64)).tanh()

    def pair(cosine):
        cosine = cosine.clamp(-1, 1)
        turned = torch.stack([cosine, (1 - cosine**2).sqrt()], -1)
        return sizes[0].float() * torch.tensor([1.0, 0.0]), sizes[1].float() * turned

    x, y = pair(angle.cos())
    with hm.reference_mode(reference), torch.autocast("cpu", product, product != torch.float32):
        found = ball.pairwise_lca_depth(x, y.float(), exact=False).diagonal()
    slack = 4 * torch.finfo(product).eps
    least, most = (ball.lca_depth(*pair(angle.cos() + off)) for off in (-slack, slack))
    assert ((least - 1e-4 <= found) & (found <= most + 1e-4)).all()


@each_name
@each_route
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("kind", [hm.PoincareBall, hm.Lorentz, hm.Klein])
@pytest.mark.parametrize("n", [2, 5])
def test_gradients_are_the_exact_forms(name, reference, large, kind, n):
    manifold = kind(0.7, learnable=True).double()
    x, y = (points(manifold, *s, n, dtype=torch.float64).detach() for s in [(2, 1, 7), (3, 5)])
    x[0, 0, 0] = manifold.origin(n).detach()
    for given in ([x.requires_grad_(), y.requires_grad_()], [y]):
        with hm.reference_mode():
            expected = getattr(manifold, name)(*given)
        weights, leaves = torch.randn_like(expected), [*given, manifold.raw_c]
        for exact in (False, True):
            with hm.reference_mode(reference), small_is_large(large):
                found = getattr(manifold, name)(*given, exact=exact)
                gradients = torch.autograd.grad(found, leaves, weights)
            torch.testing.assert_close(found, expected)
            wanted = torch.autograd.grad(expected, leaves, weights, retain_graph=True)
            torch.testing.assert_close(gradients, wanted, rtol=1e-6, atol=1e-6)


@each_name
@each_model
@each_route
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, "autocast"])
def test_equal_opposite_and_far_points_give_no_nan(name, manifold, reference, dtype):
    mixed, dtype = dtype == "autocast", torch.float32 if dtype == "autocast" else dtype
    v = normalize(torch.randn(6, 8), dim=-1) * torch.tensor([[0], [1e-4], [0.5], [1], [2], [3]])
    v = torch.cat([v, v, -v, 20 * v] if dtype == torch.float32 else [v, v, -v])
    x = manifold.from_euclidean(v.to(dtype)).requires_grad_()
    with hm.reference_mode(reference), torch.autocast("cpu", enabled=mixed):
        found = getattr(manifold, name)(x, x, exact=False)
    found.sum().backward()
    assert found.dtype == dtype and found.isfinite().all() and (found >= 0).all()
    assert not x.grad.isnan().any()


@each_name
@each_model
@each_route
@pytest.mark.parametrize(("autocast", "dtype"), [(False, torch.float32), (True, torch.bfloat16)])
def test_there_is_one_product_and_it_follows_autocast(name, manifold, reference, autocast, dtype):
    x, y = points(manifold, 2, 9, 4)
    with (
        Products() as seen,
        hm.reference_mode(reference),
        torch.autocast("cpu", enabled=autocast),
    ):
        getattr(manifold, name)(x, y, exact=False)
    assert seen.dtypes == [dtype]


@pytest.mark.parametrize(
    "manifold",
    [*MODELS, hm.Euclidean(), hm.Product((hm.Euclidean(), 2), (hm.Lorentz(), 3))],
    ids=repr,
)
def test_one_set_is_symmetric_and_a_nan_stays_in_its_row(manifold):
    x = manifold.from_euclidean(torch.randn(12, 5) / 2)
    found = manifold.cdist(x, exact=False)
    assert found.equal(found.mT) and not found.diagonal().any()
    torch.testing.assert_close(found, manifold.cdist(x), rtol=1e-4, atol=1e-4)
    x[3] = torch.nan
    bad = torch.arange(12) == 3
    assert manifold.cdist(x, exact=False).isnan().equal(bad | bad[:, None])
