import numpy as np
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
    [
        {},
        {"stride": 2, "padding": 1, "output_padding": 1},
        {"stride": (3, 2), "dilation": 2},
        {"stride": (3, 2), "padding": (2, 0), "output_padding": (2, 0), "dilation": (1, 2)},
    ],
)
def test_transposed_conv_is_the_papers_layer(lorentz, window):
    layer = hm.nn.LorentzConvTranspose2d(3, 4, 3, **window, manifold=lorentz)
    x, full, inputs = prepared(layer, 2, 3, 4, 5)
    literal.assert_same(layer(x), literal.transposed_convolution(full, layer, 0.7), inputs, lorentz)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("padding", "kernel", "dilation", "margins", "kept"),
    [
        ("valid", (3, 2), (2, 1), (0, 0), np.s_[:, :]),
        ("same", (3, 5), (2, 1), (2, 2), np.s_[:, :]),
        ("same", (4, 2), (1, 3), (2, 2), np.s_[1:, 1:]),  # the odd pixel goes to the far side
        (4, (2, 3), (1, 1), (4, 4), np.s_[:, :]),
    ],
)
def test_named_and_wide_paddings_are_origins(lorentz, padding, kernel, dilation, margins, kept):
    layer = hm.nn.LorentzConv2d(3, 4, kernel, 1, padding, dilation, manifold=lorentz)
    x, full, inputs = prepared(layer, 2, 3, 9, 8)
    weights = layer.weight, layer.time_weight, layer.bias
    slow = literal.convolution(full, *weights, (1, 1), margins, dilation, 0.7)
    literal.assert_same(layer(x), slow[..., *kept], inputs, lorentz)


def test_an_output_size_chooses_the_output_padding(lorentz):
    layer = hm.nn.LorentzConvTranspose2d(3, 4, 3, 2, 1, manifold=lorentz)
    x, full, inputs = prepared(layer, 2, 3, 4, 5)
    found, layer.output_padding = layer(x, output_size=[8, 9]), (1, 0)
    literal.assert_same(found, literal.transposed_convolution(full, layer, 0.7), inputs, lorentz)


CONVOLUTIONS = pytest.mark.parametrize(
    ("kind", "pixels"),
    [
        (hm.nn.LorentzConv1d, (5,)),
        (hm.nn.LorentzConv2d, (5, 4)),
        (hm.nn.LorentzConvTranspose2d, (3, 2)),
    ],
)


@CONVOLUTIONS
@pytest.mark.parametrize("groups", [2, 4])
def test_groups_are_a_block_diagonal_weight(lorentz, kind, pixels, groups):
    layer = kind(4, 8, 3, 2, 1, groups=groups, manifold=lorentz)
    x, _, _ = prepared(layer, 2, 4, *pixels)
    blocks = layer.weight.flatten(2).movedim(2, 0)
    weight = torch.stack([torch.block_diag(*tap.chunk(groups)) for tap in blocks], 2)
    dense = kind(4, 8, 3, 2, 1, manifold=lorentz).double()
    dense.load_state_dict(layer.state_dict() | {"weight": weight.view_as(dense.weight)})
    close(layer(x), dense(x))
    with pytest.raises(ValueError, match="4 space coordinates"):
        layer(x[:, 2:])


@CONVOLUTIONS
def test_skip_init_draws_nothing(kind, pixels):
    seed, lorentz = torch.get_rng_state(), hm.Lorentz(0.7, store_time=False)
    layer = nn.utils.skip_init(kind, 4, 8, 3, manifold=lorentz, dtype=F64)
    assert torch.get_rng_state().equal(seed)
    source, x = kind(4, 8, 3, manifold=lorentz).double(), torch.randn(2, 4, *pixels, dtype=F64)
    layer.load_state_dict(source.state_dict())
    assert layer(x).equal(source(x))


def test_the_device_may_be_positional():
    layer = hm.nn.LorentzConv2d(4, 8, 3, 1, 0, 1, 1, True, "zeros", "meta", manifold=hm.Lorentz())
    assert layer.weight.is_meta and layer.time_weight.is_meta


def test_another_padding_is_refused_by_name():
    with pytest.raises(ValueError, match="padding_mode"):
        hm.nn.LorentzConv2d(4, 4, 3, padding_mode="reflect", manifold=hm.Lorentz())
