import pytest
import torch

import hypermath as hm

from ..support import F64, close, layer_and_input
from . import literal


@pytest.mark.parametrize("name", ["LorentzBatchNorm1d", "LorentzBatchNorm2d"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_it_is_the_papers_layer_in_training_and_evaluation(name, channels_last, lorentz):
    layer, x = layer_and_input(name, lorentz)
    x = (x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x).requires_grad_()
    pixels = literal.ambient(x, lorentz).movedim(1, -1)
    origin = hm.Lorentz(0.7).origin(3, dtype=F64)
    target = literal.exp(origin, torch.cat([0 * origin[:1], layer.bias / 3**0.5]), 0.7)

    def compare(*statistics):
        slow, *found = literal.batch_norm(
            pixels.flatten(0, -2), layer.weight, target, 1e-5, 0.7, *statistics
        )
        literal.assert_same(
            layer(x), slow.view_as(pixels).movedim(-1, 1), [x, *layer.parameters()], lorentz
        )
        return (value.detach() for value in found)

    mean, variance = compare()
    layer.eval()
    compare(
        literal.centroid(torch.stack([0.9 * origin, 0.1 * mean]), 0.7), 0.9 / 0.7 + 0.1 * variance
    )
    assert layer.num_batches_tracked == 1


@pytest.mark.parametrize("spread", [None, 0.5, 0.0], ids=["all round", "tight", "identical"])
def test_float32_at_radius_8(lorentz, spread):
    x = lorentz.from_euclidean(8 / 0.7**0.5 * torch.nn.functional.normalize(torch.randn(16, 4)))
    if spread is not None:
        x = lorentz.mobius_add(x[0], lorentz.random_normal(16, 4, std=spread))
    layer = hm.nn.LorentzBatchNorm1d(4, manifold=lorentz)
    y = layer(x.requires_grad_())
    gradients = torch.autograd.grad(y.sum(), [x, *layer.parameters()])
    assert all(value.isfinite().all() for value in (y, *gradients))
    if spread != 0:  # neighbouring floats lie 2e-4 apart there
        assert lorentz.dist(y.double(), layer.double()(x.double())).max() < 1e-3


def test_momentum_none_averages_and_untracked_layers_use_the_batch(lorentz):
    x = lorentz.random_normal(32, 3, dtype=F64)
    layer = hm.nn.LorentzBatchNorm1d(3, momentum=None, dtype=F64, manifold=lorentz)
    expected = layer(x)
    close(layer.eval()(x), expected)
    bare = hm.nn.LorentzBatchNorm1d(3, affine=False, track_running_stats=False, manifold=lorentz)
    close(bare.eval()(x), expected)
    with pytest.raises(ValueError, match="more than 1 point"):
        bare(x[:1])


def test_running_statistics_follow_a_change_of_c():
    lorentz = hm.Lorentz(store_time=False)
    layer, x = hm.nn.LorentzBatchNorm1d(3, momentum=1, manifold=lorentz), torch.randn(32, 3) + 1
    layer(x)
    lorentz.c = 4
    close(layer.eval()(lorentz.centroid(x / 2)[None]), torch.zeros(1, 3), 1e-5)


@pytest.mark.parametrize("name", ["running_mean", "running_var", "weight"])
def test_a_vector_of_the_wrong_size_is_named(name, lorentz):
    state = {"running_mean": torch.zeros(3), "running_var": torch.ones(1), name: torch.ones(2)}
    with pytest.raises(ValueError, match=f"{name} must have the shape"):
        hm.nn.functional.lorentz_batch_norm(lorentz.random_normal(8, 3), **state, manifold=lorentz)


def test_a_step_of_training_leaves_an_earlier_evaluations_gradient_alone(lorentz):
    layer, x = hm.nn.LorentzBatchNorm1d(3, manifold=lorentz), lorentz.random_normal(8, 3)
    y = layer.eval()(x.requires_grad_())
    expected = torch.autograd.grad(y.sin().sum(), x, retain_graph=True)[0]
    layer.train()(x)
    assert torch.autograd.grad(y.sin().sum(), x)[0].equal(expected)
