"""No result depends on TF32, autocast or a device's lack of float64, and stopping is announced."""

import re
import warnings

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import hypermath as hm
from hypermath._core import dtypes

from ..support import (
    HYPERBOLIC,
    LAYER_CASES,
    MODELS,
    arguments,
    close,
    every,
    layer_and_input,
    value_and_gradients,
)

PRODUCTS = ("mm", "mv", "dot", "convolution")


class CutProducts(TorchDispatchMode):
    """Keeps 10 bits of the factors of float32 products, as TF32 does."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        def cut(x):
            return (
                (x.view(torch.int32) & -(1 << 13)).view(x.dtype) if x.dtype == torch.float32 else x
            )

        name = func.overloadpacket.__name__.removesuffix("_backward").rstrip("_")
        args = tree_map_only(torch.Tensor, cut, args) if name.endswith(PRODUCTS) else args
        return func(*args, **kwargs or {})


def assert_independent(compute):
    expected = compute()
    for setting in (CutProducts(), torch.autocast("cpu", torch.bfloat16)):
        with setting:
            torch.testing.assert_close(compute(), expected, rtol=1e-6, atol=1e-6)


def test_the_cut_changes_a_product():
    with pytest.raises(AssertionError):
        assert_independent(lambda: torch.arange(9.0).view(3, 3).sin().matrix_power(2))


@every(models=MODELS)
@pytest.mark.quick_for("dist", "cdist")
def test_no_operation_depends_on_the_precision_of_products(name, manifold):
    inputs = arguments(manifold, name, rows=8, dtype=torch.float32)
    assert_independent(lambda: value_and_gradients(manifold, name, inputs))


@pytest.mark.parametrize(
    ("name", "model"),
    [
        case
        for case in LAYER_CASES
        if not re.search("Conv|Linear|MLR|Attention|Transformer", case[0])
    ],
)
def test_nor_does_a_layer_without_a_weight_product(name, model):
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.7), torch.float32)
    inputs = [x.requires_grad_(), *layer.parameters()]
    assert_independent(lambda: (y := layer(x), torch.autograd.grad(y, inputs, y.detach().sin())))


@pytest.mark.parametrize(
    "compute",
    [
        hm.stats.frechet_mean,
        lambda x, m: hm.neighbors.knn(x, x, m, 3),
        lambda x, m: hm.cluster.dasgupta_loss(x, m),
        lambda x, m: hm.cluster.linkage(x, m, "lorentz_ward"),
        lambda x, m: hm.decomposition.TangentPCA(2, m).fit_transform(x),
        lambda x, m: hm.linalg.sherman_morrison_solve(x[:4] + torch.eye(4), *x[4:7]),
    ],
)
def test_nor_do_statistics_and_estimators(compute):
    ball = hm.PoincareBall()
    x = ball.random_normal(12, 4)
    assert_independent(lambda: compute(x, ball))


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_tight_batch_far_out_is_exact_in_blocks(memory_format):
    layer = hm.nn.LorentzBatchNorm2d(64, manifold=hm.Lorentz(store_time=False))
    torch.nn.init.normal_(layer.bias)
    x = 3 * torch.randn(1, 64, 1, 1) + 0.01 * torch.randn(80, 64, 8, 8)
    x, weights = x.contiguous(memory_format=memory_format), torch.randn_like(x)

    def compute(x):
        y = layer(x.requires_grad_())
        return y, *torch.autograd.grad(y, [x, *layer.parameters()], weights.to(y))

    with CutProducts():
        found = compute(x)
    layer.double()
    with hm.reference_mode():
        expected = compute(x.detach().double())
    for fast, ours, exact in zip(compute(x.detach().double()), found, expected, strict=True):
        close(fast, exact, 1e-8)
        assert (ours - exact).norm() < 5e-5 * exact.norm()


@pytest.mark.parametrize(("name", "model"), [case for case in LAYER_CASES if case[1] in MODELS])
@pytest.mark.quick_for("LorentzLinear", "PoincareLinear")
def test_no_layer_makes_float64_on_a_device_without_it(name, model, monkeypatch):
    """The meta device stands in for Apple's."""
    made = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            tensors = [x for x in tree_leaves(result) if isinstance(x, torch.Tensor)]
            made.extend(func for x in tensors if x.is_meta and x.dtype == torch.float64)
            return result

    layer, x = layer_and_input(name, MODELS[model](0.7), torch.float32)
    monkeypatch.setattr(dtypes, "_WITHOUT_FLOAT64", ("meta",))
    with Watch():
        for training in (True, False):
            layer.to("meta").train(training)(x.to("meta").requires_grad_()).sum().backward()
    assert made == []


@pytest.mark.parametrize("model", HYPERBOLIC)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_validate_warns_of_points_that_stop(model, dtype):
    manifold = HYPERBOLIC[model](0.7)
    v = torch.nn.functional.normalize(torch.randn(8, 5)).to(dtype) * torch.linspace(300, 1700, 8)[
        :, None
    ].to(dtype)
    with (
        hm.validate(),
        pytest.warns(RuntimeWarning, match="from_euclidean: all 8 points") as caught,
    ):
        manifold.from_euclidean(v)
    assert [warning.filename for warning in caught] == [__file__]
    with hm.validate(), pytest.warns(RuntimeWarning, match="1 of 8 points reach the last radius"):
        hm.nn.ExpMap(manifold)(torch.cat([v[:1], v[1:] / 2000]))
    with warnings.catch_warnings(action="error"):
        manifold.from_euclidean(v)
        with hm.validate():
            manifold.from_euclidean(v / 2000)


def test_validate_warns_of_a_layers_points_too():
    ball = hm.PoincareBall()
    x, weight = ball.random_normal(4, 3), 1e3 * torch.eye(3)
    with hm.validate(), pytest.warns(RuntimeWarning, match="poincare_linear: all 4 points"):
        hm.nn.functional.poincare_linear(x, weight, manifold=ball)


class SwitchedConvolution(torch.nn.Conv1d):
    """It keeps 10 bits of its input while cuDNN would."""

    def forward(self, x):
        if x.dtype == torch.float32 and torch.backends.cudnn.conv.fp32_precision == "tf32":
            x = x + (x.half() - x).detach()
        return super().forward(x)


@pytest.mark.parametrize("gain", [1, 1000])
def test_the_audit_names_tf32_only_where_it_is_the_cause(gain):
    layers = SwitchedConvolution(4, 4, 3), hm.nn.ExpMap(hm.PoincareBall(), dim=1)
    x = gain * torch.randn(8, 4, 9)
    report = hm.precision.audit(torch.nn.Sequential(*layers), x, tolerance=2e-5)
    assert not report and torch.backends.cudnn.conv.fp32_precision == "tf32"
    assert ("cudnn.conv.fp32_precision" in str(report)) == (gain == 1) == (report.fault is None)
