"""torch.compile and torch.export."""

import copy
import pickle
import warnings
from operator import getitem

import pytest
import torch
from torch import nn
from torch._dynamo.testing import (
    AotEagerAndRecordGraphs,
    CompileCounter,
    CompileCounterWithBackend,
)

import hypermath as hm
from hypermath._engine.op import REGISTRY

from .support import (
    HYPERBOLIC,
    LAYER_CASES,
    MODELS,
    arguments,
    close,
    layer_and_input,
    offers,
    operation,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def all_operations(manifold):
    """One function of all operations' inputs. Tracing them together saves the set-up of each."""
    runs = {name: operation(manifold, name) for name in REGISTRY if offers(manifold, name)}
    return runs, lambda inputs: {name: runs[name](*given) for name, given in inputs.items()}


@pytest.mark.parametrize("model", ["ball", "lorentz"])
def test_every_operation_is_one_graph_that_outlives_a_change_of_c(model):
    manifold, counter = MODELS[model](0.7), CompileCounter()
    names, everything = all_operations(manifold)
    compiled = torch.compile(everything, backend=counter, fullgraph=True)
    for c in (0.7, 2.0):
        manifold.c = c
        inputs = {name: arguments(manifold, name) for name in names}
        with hm.validate():
            found, expected = compiled(inputs), everything(inputs)
        torch.testing.assert_close(found, expected, check_stride=True)
    assert counter.frame_count == 1


@pytest.mark.parametrize("model", HYPERBOLIC)
def test_every_operations_compiled_gradients_are_the_references(model):
    """The ball and the stored time have code of their own; the rest add a chart to one formula."""
    manifold = HYPERBOLIC[model](0.7, learnable=True)
    names, everything = all_operations(manifold)
    if model not in ("ball", "lorentz"):
        names = ["transp", "expmap", "cdist", "egrad2rgrad", "projx", "gyration"]
    inputs = {
        name: [x.requires_grad_() for x in arguments(manifold, name, dtype=torch.float32)]
        for name in names
    }
    leaves = [manifold.raw_c, *(x for given in inputs.values() for x in given)]

    def gradients(function):
        results = list(function(inputs).values())
        weights = [torch.arange(r.numel()).view_as(r).sin() for r in results]
        return results, torch.autograd.grad(results, leaves, weights, materialize_grads=True)

    with hm.reference_mode():
        expected = gradients(everything)
    found = gradients(torch.compile(everything, backend="aot_eager", fullgraph=True))
    assert "Compiled" in found[0][0].grad_fn.name()
    torch.testing.assert_close(found, expected, rtol=2e-5, atol=2e-5)


def test_a_bounded_c_leaves_its_bound_at_once_under_compile():
    ball = hm.PoincareBall(1.0, learnable=True, bounds=(0.5, 2))
    optimizer, x = torch.optim.SGD(ball.parameters(), 5.0), torch.tensor([0.5, 0.0])
    radius = torch.compile(ball.dist0, backend="aot_eager", fullgraph=True)
    for sign in [1] * 20 + [-1] * 2:
        optimizer.zero_grad()
        (sign * (radius(x) + radius(x))).backward()
        optimizer.step()
    assert ball.c > 0.9


def test_every_layer_is_one_graph_that_outlives_a_change_of_c():
    manifolds, counter = (
        {name: make(0.7, learnable=True) for name, make in HYPERBOLIC.items()},
        CompileCounter(),
    )
    cases = [
        layer_and_input(name, manifolds[model]) for name, model in LAYER_CASES if model != "space"
    ]
    cases.append((hm.nn.Embedding(4, 2, manifold=manifolds["ball"]), torch.arange(3)))

    def everything():
        return [layer(x) for layer, x in cases]

    compiled = torch.compile(everything, backend=counter, fullgraph=True)
    for _ in range(2):
        torch.testing.assert_close(compiled(), everything())
        for manifold in manifolds.values():
            manifold.raw_c.data -= 0.1
    assert counter.frame_count == 1


@pytest.mark.filterwarnings("ignore:Your compiler for AOTAutograd")  # that is torch's recorder
@pytest.mark.parametrize("model", HYPERBOLIC)
@pytest.mark.parametrize("name", ["dist", "expmap"])
def test_an_operation_is_one_operator_each_way(name, model):
    manifold, backend = HYPERBOLIC[model](0.7), AotEagerAndRecordGraphs()
    inputs = [x.requires_grad_() for x in arguments(manifold, name, 64, dtype=torch.float32)]
    compiled = torch.compile(getattr(manifold, name), backend=backend, fullgraph=True)
    compiled(*inputs).sum().backward()
    for (graph,), own in ((backend.fw_graphs, "kernel"), (backend.bw_graphs, "kernel_backward")):
        nodes = [node for node in graph.graph.nodes if node.op == "call_function"]
        # A result without axes is c, on its way out of the manifold's state.
        calls = [node.target for node in nodes if getattr(node.meta["val"], "ndim", 1)]
        assert [call.name() for call in calls if call is not getitem] == [f"hypermath::{own}"]


def test_the_default_compiler_gives_eagers_bits():
    """Its own vector code has lost small inputs, which only many rows show."""
    manifolds = [make(0.7) for make in HYPERBOLIC.values()]
    sizes = torch.logspace(-6, 0.3, 67)[:, None]
    inputs = [
        [x.requires_grad_() for x in own.from_euclidean(sizes * torch.randn(2, 67, 5)).unbind()]
        for own in manifolds
    ]

    def everything(inputs):
        return [
            own.dist(x, own.expmap(x, own.logmap(x, y)))
            for own, (x, y) in zip(manifolds, inputs, strict=True)
        ]

    def outcome(function):
        results = function(inputs)
        weights = [sizes[:, 0]] * len(results)
        return results, torch.autograd.grad(results, [y for _, y in inputs], weights)

    found = outcome(torch.compile(everything, fullgraph=True))
    torch.testing.assert_close(found, outcome(everything), rtol=0, atol=0)


def test_a_trained_model_exports(tmp_path):
    cnn = nn.Sequential(
        nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )
    lorentz, ball = hm.Lorentz(0.1, store_time=False), hm.PoincareBall(0.3, learnable=True)
    head = [hm.nn.LogMap(lorentz), hm.nn.ExpMap(ball), hm.nn.PoincareMLR(3, 2, manifold=ball)]
    model, x = nn.Sequential(hm.nn.to_lorentz(cnn, lorentz), *head), torch.randn(4, 1, 6, 6)
    model(x).sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    program = torch.export.export(
        model.eval(), (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    close(program.module()(2 * x[:3]), model(2 * x[:3]), 1e-6)


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # torch looks, and hides the warning
@pytest.mark.parametrize(
    ("make", "pixels"),
    [
        (lambda n, m: hm.nn.LorentzConv2d(n, n + 8, n % 4 + 1, n % 3 + 1, manifold=m), (31, 43)),
        (lambda n, m: hm.nn.LorentzBatchNorm2d(n, manifold=m), (2, 3)),
        (lambda n, m: hm.nn.LorentzLinear(n, n + 8, manifold=m), ()),
        (lambda n, m: hm.nn.LorentzMLR(n, n + 8, manifold=m), ()),
        (lambda n, m: hm.nn.BusemannMLR(n, n + 8, manifold=m), ()),
        (lambda n, m: hm.nn.LorentzPlaneLinear(n, n + 8, torch.relu, manifold=m), ()),
    ],
)
def test_one_dynamic_compilation_serves_all_layers_of_a_kind(make, pixels):
    lorentz, counter = hm.Lorentz(0.7, store_time=False), CompileCounterWithBackend("aot_eager")
    compilations = []
    for n in (5, 6, 12):
        layer, x = make(n, lorentz), torch.randn(4, n, *pixels, requires_grad=True)
        eager = copy.deepcopy(layer)
        layer.compile(backend=counter, fullgraph=True, dynamic=True)
        found, expected = (
            (y, torch.autograd.grad(y.sin().sum(), [x, *own.parameters()]))
            for own, y in ((layer, layer(x)), (eager, eager(x)))
        )
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(layer.state_dict(), eager.state_dict())
        compilations.append(counter.frame_count)
    assert 0 < compilations[0] == compilations[-1]
    whole = torch.compile(nn.Sequential(layer), backend="eager", fullgraph=True)
    close(whole(x), pickle.loads(pickle.dumps(layer))(x), 1e-4)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_compiled_batch_norm_is_the_eager_one(backend, training, layout):
    """Only the eager backend has second derivatives. The others refuse them."""
    layer, x = layer_and_input("LorentzBatchNorm2d", hm.Lorentz(0.7, learnable=True))
    x, outcomes = x.contiguous(memory_format=layout).requires_grad_(), []
    compiled, twice = (
        torch.compile(copy.deepcopy(layer), backend=backend, fullgraph=True),
        backend == "eager",
    )
    for own in (layer, compiled):
        y, leaves = own.train(training)(x), [x, *own.parameters()]
        gradients = torch.autograd.grad(y.sin().sum(), leaves, create_graph=twice)
        second = torch.autograd.grad((gradients[0] * x).sum(), leaves) if twice else ()
        outcomes.append([y, gradients, second, list(own.buffers())])
    torch.testing.assert_close(*outcomes)


@pytest.mark.parametrize("window", [{"padding": 1}, {"stride": (2, 1), "groups": 2, "bias": False}])
def test_the_compiler_leaves_a_convolution_its_layout(window):
    manifold, backend = hm.Lorentz(store_time=False), AotEagerAndRecordGraphs()
    layer = hm.nn.LorentzConv2d(4, 6, 3, manifold=manifold, **window)
    x = torch.randn(2, 4, 3, 5, requires_grad=True)

    def outcome(function):
        y = function(x)
        return y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])

    with warnings.catch_warnings(action="ignore"):  # torch's recorder warns of itself
        found = outcome(torch.compile(layer, backend=backend, fullgraph=True))
    torch.testing.assert_close(found, outcome(layer))
    assert not any("aten.convolution" in g.code for g in (*backend.fw_graphs, *backend.bw_graphs))
