import math

import pytest
import torch

import hypermath as hm
from hypermath.distributions import WrappedNormal

from .support import F64, close, tensor

SCALES = pytest.mark.parametrize(
    "scale", [tensor([0.5, 0.8]), tensor([[0.6, 0], [-0.4, 0.5]])], ids=["diagonal", "full"]
)


def test_a_known_density():
    ball = hm.PoincareBall()
    close(
        WrappedNormal(ball.origin(2), 1.0, manifold=ball).log_prob(torch.tensor([0.46212, 0])),
        -2.49932,
        1e-5,
    )


@SCALES
def test_the_density_integrates_to_one(manifold, scale):
    normal = WrappedNormal(manifold.from_euclidean(tensor([0.7, -0.2])), scale, manifold)
    radii, angles = (
        (torch.arange(400, dtype=F64)[:, None] + 0.5) / 50,
        torch.arange(100, dtype=F64) * math.tau / 100,
    )
    grid = manifold.from_euclidean(radii[..., None] * torch.stack([angles.cos(), angles.sin()], -1))
    areas = (0.7**0.5 * radii).sinh() / 0.7**0.5 / 50 * math.tau / 100
    close((normal.log_prob(grid).exp() * areas).sum(), 1, 2e-5)


@SCALES
def test_samples_have_the_given_covariance_at_loc(manifold, scale):
    loc = manifold.from_euclidean(tensor([2, -1]))
    x = WrappedNormal(loc, scale, manifold).sample((20_000,))
    v = manifold.to_euclidean(manifold.expmap0(manifold.transp0back(loc, manifold.logmap(loc, x))))
    factor = scale if scale.dim() == 2 else scale.diag()
    close(v.T @ v / len(v), factor @ factor.T, 0.015)


@SCALES
def test_shapes_and_gradients(manifold, scale):
    def sample_and_score(features, scale):
        torch.manual_seed(0)
        scale = scale.tril()[None] if scale.dim() == 2 else scale
        normal = WrappedNormal(manifold.from_euclidean(features), scale, manifold).expand((4, 3))
        x = normal.rsample((2,))
        assert x.shape == (2, 4, 3, 2 + manifold.store_time)
        return x, normal.log_prob(x), normal.log_prob(normal.loc)

    inputs = torch.randn(3, 2, dtype=F64, requires_grad=True), scale.clone().requires_grad_()
    assert torch.autograd.gradcheck(sample_and_score, inputs, fast_mode=True)


def test_bad_arguments(monkeypatch):
    # torch.compile turns this default off for the rest of the process.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)
    ball, origin = hm.PoincareBall(), torch.zeros(2)
    for loc, scale, message in (
        (origin + 1, 1.0, "loc"),
        (origin, -1.0, "scale"),
        (origin, torch.ones(3), "broadcast"),
    ):
        with pytest.raises(ValueError, match=message):
            WrappedNormal(loc, scale, ball)
    with pytest.raises(ValueError, match="value is not a point"):
        WrappedNormal(origin, 1.0, ball).log_prob(origin + 1)


@SCALES
def test_in_flat_space_it_is_the_normal_distribution(scale):
    loc, x = torch.randn(2, dtype=F64), torch.randn(5, 2, dtype=F64)
    factor = scale if scale.dim() == 2 else scale.diag()
    reference = torch.distributions.MultivariateNormal(loc, scale_tril=factor)
    normal = WrappedNormal(loc, scale, hm.Euclidean())
    close(normal.log_prob(x), reference.log_prob(x))
    close(normal.sample((20_000,)).T.cov(), reference.covariance_matrix, 0.03)


def test_on_a_product_the_factors_densities_multiply_and_a_full_scale_ties_them():
    inner = hm.Product((hm.Lorentz(0.5), 2), (hm.Euclidean(), 1))
    product = hm.Product((inner, 3), (hm.PoincareBall(2, learnable=True), 2))
    loc, scale = product.random_normal(4, 5, dtype=F64), torch.rand(5, dtype=F64) + 0.2
    normal = WrappedNormal(loc, scale, product)
    x = normal.rsample((3,))
    assert x.shape == (3, 4, 6) and x.requires_grad
    factors, widths = (*inner.factors, product.factors[1]), [3, 1, 2]
    each = zip(loc.split(widths, -1), scale.split([2, 1, 2]), factors, strict=True)
    alone = zip(each, x.split(widths, -1), strict=True)
    close(normal.log_prob(x), sum(WrappedNormal(*own).log_prob(part) for own, part in alone))
    factor = (torch.eye(5, dtype=F64) + 0.5).tril() / 2
    tied = WrappedNormal(product.origin(5, dtype=F64), factor, product).sample((20_000,))
    close(product.to_euclidean(tied).T.cov(), factor @ factor.T, 0.03)


@pytest.mark.parametrize("other", [hm.Stereographic(1), hm.Product((hm.Stereographic(), 2))])
def test_it_names_the_manifolds_that_it_takes(other):
    with pytest.raises(TypeError, match="Product of those, got Stereographic"):
        WrappedNormal(torch.zeros(2), 1.0, other)
