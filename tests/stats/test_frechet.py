import pytest
import torch
from torch.overrides import TorchFunctionMode

import hypermath as hm
from hypermath.stats import frechet_mean, frechet_variance

from ..support import F64, ON_MODELS, close, tensor


class LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


def test_a_known_mean_at_c_4():
    close(frechet_mean(tensor([[0.77154, 0.5876], [0.77154, -0.5876]]), hm.Lorentz(4)), [0.5, 0])


@pytest.mark.parametrize("std", [1e-6, 1, 6])
@ON_MODELS
def test_the_weighted_logs_cancel_at_the_mean(manifold, std):
    x, weights = (
        manifold.random_normal(20, 30, 3, std=std, dtype=F64),
        torch.rand(20, 30, dtype=F64) ** 4,
    )
    mean = frechet_mean(x, manifold, weights)
    pull = (weights[..., None] * manifold.logmap(mean[:, None], x)).sum(1) / weights.sum(
        1, keepdim=True
    )
    assert manifold.norm(mean, pull).max() < 1e-10 * std
    expected = (weights * manifold.dist2(mean[:, None], x)).sum(1) / weights.sum(1)
    close(frechet_variance(x.movedim(1, 0), manifold, weights.T, dim=0), expected)


@ON_MODELS
def test_two_points_one_point_and_a_far_cluster(manifold):
    x = manifold.random_normal(2, 4, std=4, dtype=F64)
    assert manifold.dist(frechet_mean(x, manifold, [3, 1]), manifold.geodesic(0.25, *x)) < 1e-9
    assert frechet_variance(x[:1].repeat(5, 1).numpy(), manifold) < 1e-20
    near, shift = manifold.random_normal(50, 4), manifold.from_euclidean(torch.full((4,), 5.0))
    expected = manifold.mobius_add(shift, frechet_mean(near, manifold))
    assert manifold.dist(frechet_mean(manifold.mobius_add(shift, near), manifold), expected) < 1e-3


def test_derivatives(manifold):
    def mean(features, weights):
        return frechet_mean(manifold.from_euclidean(features), manifold, weights)

    inputs = (
        torch.randn(4, 2, dtype=F64, requires_grad=True),
        (torch.rand(4, dtype=F64) + 0.5).requires_grad_(),
    )
    assert torch.autograd.gradcheck(mean, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(mean, inputs, fast_mode=True)
    close(torch.func.jacfwd(mean)(*inputs), torch.autograd.functional.jacobian(mean, inputs)[0])


def test_it_says_what_went_wrong():
    lorentz = hm.Lorentz()
    x = lorentz.random_normal(30, 3, std=5, dtype=F64)
    with pytest.warns(RuntimeWarning, match="not converged in 1 steps"):
        frechet_mean(x, lorentz, max_steps=1)
    with pytest.raises(ValueError, match=r"x\[0\] is off the hyperboloid"):
        frechet_mean(2 * x / x[:, :1], lorentz)
    with pytest.raises(ValueError, match=r"weights\[0\] is negative"):
        frechet_mean(x, lorentz, -torch.ones(30))


def test_few_points_in_many_dimensions_need_no_square_matrix():
    lorentz = hm.Lorentz(store_time=False)
    small, basis = lorentz.random_normal(20, 4, dtype=F64), torch.randn(2000, 4, dtype=F64)
    basis = torch.linalg.qr(basis).Q.mT
    x = (small @ basis).requires_grad_()
    with LargestTensor() as largest:
        mean = frechet_mean(x, lorentz)
        (gradient,) = torch.autograd.grad(mean @ basis[0], x)
        reduced = hm.decomposition.TangentPCA(2, lorentz).fit_transform(x)
    assert largest.size <= x.numel()
    close(mean, frechet_mean(small, lorentz) @ basis)
    (expected,) = torch.autograd.grad(frechet_mean(small.requires_grad_(), lorentz)[0], small)
    close(gradient, expected @ basis)
    close(reduced.abs(), hm.decomposition.TangentPCA(2, lorentz).fit_transform(small).abs())
