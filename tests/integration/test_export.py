"""torch.jit.trace, and ONNX under onnxruntime."""

import pytest
import torch
from torch import nn

import hypermath as hm
from hypermath._core import elementary
from hypermath._engine.op import REGISTRY

from ..support import F64, HYPERBOLIC, LAYER_CASES, arguments, close, layer_and_input, offers
from ..support import operation as method
from .networks import converted_cnn, shaken

# Torch's own notices, and the tracer's about the checks of shapes.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)
needs_tracer = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="torch has dropped it")


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        lorentz, ball = hm.Lorentz(0.7, learnable=True), hm.PoincareBall(0.3)
        self.first = nn.Sequential(hm.nn.ExpMap(lorentz), hm.nn.LorentzMLR(3, 2, manifold=lorentz))
        self.second = nn.Sequential(hm.nn.ExpMap(ball), hm.nn.PoincareMLR(3, 2, manifold=ball))

    def forward(self, x):
        return torch.cat([self.first(x), self.second(x)], -1)


def features():
    """From the origin to beyond the ball's last radius."""
    return torch.randn(6, 3) * torch.tensor([0, 1e-6, 0.1, 1, 5, 40])[:, None]


def poincare_cnn():
    ball = hm.PoincareBall(0.7)
    conv = hm.nn.PoincareConv2d(2, 3, 3, padding=1, manifold=ball)
    return shaken(nn.Sequential(conv, hm.nn.PoincareBatchNorm2d(3, manifold=ball))).eval()


CASES = {
    "heads": (lambda: shaken(Heads()).eval(), features),
    "converted": (converted_cnn, lambda: torch.randn(6, 2, 4, 4)),
    "poincare": (poincare_cnn, lambda: 0.2 * torch.randn(6, 2, 4, 4)),
}


@needs_tracer
@pytest.mark.parametrize("case", CASES)
def test_a_traced_model_gives_the_same_output_on_another_batch(case):
    model, x = (make() for make in CASES[case])
    close(torch.jit.trace(model, x[2:4])(x), model(x), 1e-5)


@pytest.mark.slow
def test_onnxruntime_gives_the_same_output():
    onnxruntime = pytest.importorskip("onnxruntime")

    class Both(nn.ModuleList):  # as one export, which takes seconds
        def forward(self, *inputs):
            return [model(x) for model, x in zip(self, inputs, strict=True)]

    model = Both([shaken(Heads()), converted_cnn()]).eval()
    inputs = features(), torch.randn(6, 2, 4, 4)
    program = torch.onnx.export(model, tuple(map(torch.ones_like, inputs)), dynamo=True)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    feed = {given.name: x.numpy() for given, x in zip(session.get_inputs(), inputs, strict=True)}
    for found, expected in zip(session.run(None, feed), model(*inputs), strict=True):
        close(torch.from_numpy(found), expected, 1e-5)


@pytest.mark.slow
@needs_tracer
def test_no_trace_holds_a_function_that_onnx_lacks_or_gets_wrong():
    runs = [layer_and_input(name, HYPERBOLIC[model](0.7, True)) for name, model in LAYER_CASES]
    runs = [(layer.eval(), [x]) for layer, x in runs]
    for manifold in (hm.PoincareBall(0.7), hm.Lorentz(0.7)):
        names = [name for name in REGISTRY if offers(manifold, name)]
        runs += [(method(manifold, name), arguments(manifold, name)) for name in names]
    for run, inputs in runs:
        plain = run if isinstance(run, nn.Module) else lambda *inputs, run=run: run(*inputs)
        traced = torch.jit.trace(plain, inputs, check_trace=False)
        called = {node.kind() for node in traced.inlined_graph.nodes()}
        assert not called & {"aten::sinh", "aten::cosh", "aten::asinh", "aten::expm1"}
        assert not (isinstance(run, nn.Conv2d) and "aten::avg_pool2d" in called)
        close(traced(*inputs), run(*inputs))


@pytest.mark.parametrize("dtype", [torch.float32, F64], ids=str)
@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        *((name, -80, 80) for name in ("sinh", "cosh", "expm1", "sigmoid")),
        ("asinh", -1e37, 1e37),
        ("log1p", -0.99, 1e37),
    ],
)
def test_the_exported_forms_keep_every_digit(name, least, most, dtype, monkeypatch):
    sizes = torch.logspace(-30, 37, 2000, dtype=dtype)
    x = torch.cat([-sizes, sizes.new_zeros(1), sizes]).clamp(least, most).requires_grad_()
    monkeypatch.setattr(elementary, "is_exported", lambda: True)
    found, expected = getattr(elementary, name)(x), getattr(torch, name)(x.double()).to(dtype)
    tolerance = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=0)
    close(*(torch.autograd.grad(y.sum(), x)[0] for y in (found, expected)), tolerance)
