import pytest
import torch
from torch import nn

import hypermath as hm

from ..support import F64, close
from . import literal


def prepared(layer, *shape):
    nn.init.normal_(layer.double().time_weight)
    x = hm.nn.ExpMap(layer.manifold, dim=1)(torch.randn(shape, dtype=F64)).requires_grad_()
    return x, literal.ambient(x, layer.manifold), [x, *layer.parameters()]


@pytest.mark.parametrize(
    "window", [(3, 1, 0, 1), (3, 2, 1, 1), ((2, 3), (2, 1), (0, 2), (2, 1)), (1, 2, 0, 1)]
)
def test_conv2d_is_the_papers_layer(lorentz, window):
    layer = hm.nn.LorentzConv2d(3, 4, *window, manifold=lorentz)
    x, full, inputs = prepared(layer, 2, 3, 9, 8)
    weights = layer.weight, layer.time_weight, layer.bias
    slow = literal.convolution(full, *weights, layer.stride, layer.padding, layer.dilation, 0.7)
    literal.assert_same(layer(x), slow, inputs, lorentz)
    close(layer(x[0]), layer(x)[0])


def test_conv1d_is_the_papers_layer(lorentz):
    layer = hm.nn.LorentzConv1d(3, 4, 3, 2, 2, 2, manifold=lorentz)
    x, full, inputs = prepared(layer, 2, 3, 9)
    weights = layer.weight[:, :, None], layer.time_weight, layer.bias
    slow = literal.convolution(full[:, :, None], *weights, (1, 2), (0, 2), (1, 2), 0.7)
    literal.assert_same(layer(x), slow[:, :, 0], inputs, lorentz)


@pytest.mark.parametrize(
    "window",
    [{}, {"stride": 2, "padding": 1, "output_padding": 1}, {"stride": (3, 2), "dilation": 2}],
)
def test_transposed_conv_is_the_papers_layer(lorentz, window):
    layer = hm.nn.LorentzConvTranspose2d(3, 4, 3, **window, manifold=lorentz)
    x, full, inputs = prepared(layer, 2, 3, 4, 5)
    literal.assert_same(layer(x), literal.transposed_convolution(full, layer, 0.7), inputs, lorentz)


def test_sizes_follow_the_twin(lorentz):
    x = lorentz.origin(1, 9, 9, 3).movedim(-1, 1)
    assert hm.nn.LorentzConv2d(3, 2, 3, 2, 1, manifold=lorentz)(x).shape[2:] == (5, 5)
    assert hm.nn.LorentzConv2d(3, 2, 5, padding="same", manifold=lorentz)(x).shape[2:] == (9, 9)
    up = hm.nn.LorentzConvTranspose2d(3, 2, 3, 2, 1, manifold=lorentz)
    assert up(x, output_size=[18, 17]).shape[2:] == (18, 17)


@pytest.mark.parametrize("argument", [{"groups": 2}, {"padding_mode": "reflect"}])
def test_meaningless_arguments_are_refused_by_name(argument):
    with pytest.raises(ValueError, match=next(iter(argument))):
        hm.nn.LorentzConv2d(4, 4, 3, **argument, manifold=hm.Lorentz())
