"""Pooling, and the operations on space coordinates."""

import pytest
import torch
from torch import nn

import hypermath as hm
from hypermath.nn import functional

from ..support import F64, close
from . import literal


def feature_map(lorentz, *shape):
    return hm.nn.ExpMap(lorentz, dim=1)(torch.randn(shape, dtype=F64)).requires_grad_()


@pytest.mark.parametrize(
    ("name", "window"),
    [
        ("AvgPool2d", (2,)),
        ("AvgPool2d", (3, 2, 1)),
        ("AvgPool2d", ((3, 2), (2, 3), 1, True, False)),
        ("AvgPool2d", (3, 3, 1, True, True)),
        ("AdaptiveAvgPool2d", (1,)),
        ("AdaptiveAvgPool2d", ((3, None),)),
        ("AdaptiveAvgPool2d", ((9, 5),)),
    ],
)
def test_pooling_is_the_centroid_of_the_twins_window(name, window, lorentz):
    x, origin = feature_map(lorentz, 2, 3, 7, 8), hm.Lorentz(0.7).origin(3, dtype=F64).view(4, 1, 1)
    mean = getattr(nn, name)(*window)(literal.ambient(x, lorentz) - origin) + origin
    slow = literal.centroid(mean.movedim(1, -1).unsqueeze(-2), 0.7).movedim(-1, 1)
    literal.assert_same(
        getattr(hm.nn, f"Lorentz{name}")(*window, manifold=lorentz)(x), slow, [x], lorentz
    )


def test_activation_addition_and_concatenation(lorentz):
    x, y = feature_map(lorentz, 2, 3, 4, 4), feature_map(lorentz, 2, 3, 4, 4)
    a, b = (literal.ambient(z, lorentz)[:, 1:] for z in (x, y))
    for fast, space in (
        (hm.nn.LorentzActivation(manifold=lorentz)(x), a.relu()),
        (functional.lorentz_add(x, y, manifold=lorentz), a + b),
        (functional.lorentz_cat([x, y], manifold=lorentz), torch.cat([a, b], 1)),
        (hm.nn.LorentzFlatten(manifold=lorentz)(x), a.flatten(1)),
    ):
        literal.assert_same(
            fast, literal.point(space.movedim(1, -1), 0.7).movedim(-1, 1), [x], lorentz
        )
    flat = functional.lorentz_flatten(x, manifold=lorentz)
    close(hm.nn.LorentzUnflatten(1, (3, 4, 4), manifold=lorentz)(flat), x)


def test_meaningless_arguments_are_refused_by_name(lorentz):
    with pytest.raises(ValueError, match="divisor_override"):
        hm.nn.LorentzAvgPool2d(2, divisor_override=3, manifold=lorentz)
    with pytest.raises(ValueError, match="one number or two"):
        hm.nn.LorentzAvgPool2d((2, 9, 2), manifold=lorentz)(
            lorentz.origin(1, 4, 4, 3).movedim(-1, 1)
        )
    with pytest.raises(ValueError, match="pass dim=1"):
        hm.nn.LorentzActivation(manifold=hm.Lorentz())(hm.Lorentz().origin(2, 5, 3))
    with pytest.raises(ValueError, match="start_dim"):
        hm.nn.LorentzFlatten(0, manifold=lorentz)(lorentz.origin(2, 3))


def test_a_sum_that_gains_axes_passes_validation():
    lorentz = hm.Lorentz()
    x, y = lorentz.random_normal(4, 2), lorentz.random_normal(5, 4, 2)
    with hm.validate():
        total = functional.lorentz_add(x, y, manifold=lorentz)
    assert total.equal(functional.lorentz_add(y, x, manifold=lorentz, dim=-1))


@pytest.mark.parametrize("dtype", [torch.float32, F64], ids=str)
@pytest.mark.parametrize("window", [(3,), (3, 2), (6,)])
def test_pooling_keeps_equal_pixels_far_out(window, dtype):
    lorentz = hm.Lorentz(store_time=False)
    point = lorentz.from_euclidean(15 * nn.functional.normalize(torch.randn(5, dtype=dtype), dim=0))
    x = point.view(5, 1, 1).repeat(2, 1, 6, 6)
    y = hm.nn.LorentzAvgPool2d(*window, manifold=lorentz)(x)
    close(y / point.view(5, 1, 1), torch.ones_like(y), 16 * torch.finfo(dtype).eps)


def test_hooks_on_a_wrapped_relu_still_run(lorentz):
    layer, x = hm.nn.LorentzActivation(manifold=lorentz), feature_map(lorentz, 2, 3, 4, 4)
    expected, seen = layer(x), []
    layer.activation.register_forward_hook(lambda module, args, y: seen.append(y.shape[1]))
    close(layer(x), expected)
    assert seen == [3]
