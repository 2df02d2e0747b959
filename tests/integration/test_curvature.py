"""A manifold keeps its c through torch's utilities, however many layers share it."""

import copy
import io
import pickle
from functools import partial
from importlib import import_module

import pytest
import torch
from torch import nn
from torch.func import functional_call, stack_module_state, vmap
from torch.optim import swa_utils

import hypermath as hm

from ..support import F64, HYPERBOLIC, LAYER_CASES, LAYERS, close
from .networks import head

X = torch.linspace(-1, 1, 20).view(5, 4)
FIXED_AND_LEARNED = pytest.mark.parametrize("learnable", [False, True], ids=["fixed", "learned"])


def tensors_of(model):
    return dict(model.named_parameters()) | dict(model.named_buffers())


def takes_device(name):
    return any(kind in name for kind in ("Linear", "MLR", "Conv", "BatchNorm"))


def assert_trains(model):
    manifold = model[0].manifold
    c = manifold.c.detach().clone()
    model(X).square().sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    assert (manifold.c != c) == manifold.learnable


@FIXED_AND_LEARNED
@pytest.mark.parametrize("state", [tensors_of, nn.Module.state_dict])
def test_functional_call_uses_the_given_c_and_then_gives_back_its_own(learnable, state):
    model, other = head(0.7, learnable), head(3.0, learnable)
    other[0].manifold.reset_parameters()
    before, expected, given = tensors_of(model), model(X), state(other)
    # Torch refuses a state dict of any tied weights, unless it is told not to tie them.
    tie_weights = state is tensors_of or not learnable
    for _ in range(2):
        assert functional_call(model, given, X, tie_weights=tie_weights).equal(other(X))
        assert all(tensor is before[name] for name, tensor in tensors_of(model).items())
        assert model(X).equal(expected)
    assert_trains(model)


def test_functional_call_takes_one_dict_twice_without_tying():
    layer, raw = hm.nn.ExpMap(hm.Lorentz(learnable=True)), {"manifold.raw_c": torch.ones(1)}
    first, second = (functional_call(layer, raw, X, tie_weights=False) for _ in range(2))
    assert first.equal(second) and not first.equal(layer(X))


def test_functional_call_nests_and_survives_an_error():
    model = head()
    manifold, own = model[0].manifold, model[0].manifold.raw_c
    outer, inner = ({"0.manifold.raw_c": torch.tensor([raw])} for raw in (1.0, 2.0))
    expected = [functional_call(model, given, X) for given in (outer, inner)]

    class Nested(nn.Sequential):
        def forward(self, given):
            return functional_call(self[0], given, X), self[0](X)

    for given, first in ((inner, expected[1]), (outer, expected[0])):
        found = functional_call(
            Nested(model), {"0.0.manifold.raw_c": outer["0.manifold.raw_c"]}, given
        )
        assert found[0].equal(first) and found[1].equal(expected[0]) and manifold.raw_c is own
        assert functional_call(model, outer, X).equal(expected[0])
    with pytest.raises(ValueError, match="space coordinates"):
        functional_call(model, inner, X[:, 1:])
    assert manifold.raw_c is own


def test_a_parameter_that_returns_by_assignment_is_no_repeat():
    manifold = hm.Lorentz(learnable=True)
    first, second, third = (nn.Parameter(torch.tensor([raw])) for raw in (1.0, 2.0, 3.0))
    for raw in (first, second, third, first, second):
        manifold.raw_c = raw
        assert manifold.raw_c is raw


@pytest.mark.slow
def test_func_grad_reaches_a_shared_c_also_under_compile():
    model = head()
    parameters = {name: p.detach() for name, p in model.named_parameters()}
    gradient = torch.func.grad(lambda given: functional_call(model, given, X).square().sum())
    found = [f(parameters) for f in (gradient, torch.compile(gradient, backend="eager"))]
    model(X).square().sum().backward()
    for gradients in found:
        close(gradients["0.manifold.raw_c"], model[0].manifold.raw_c.grad, 1e-6)


@pytest.mark.slow
def test_a_manifold_made_in_the_forward_pass_compiles_and_exports():
    class Map(nn.Module):
        def forward(self, v):
            return hm.PoincareBall(0.5).from_euclidean(v)

    close(torch.compile(Map(), backend="eager", fullgraph=True)(X), Map()(X), 1e-6)
    close(torch.export.export(Map(), (X,)).module()(X), Map()(X), 1e-6)


@FIXED_AND_LEARNED
def test_an_ensemble_keeps_each_members_c(learnable):
    models = [head(c, learnable) for c in (0.1, 0.7, 3.0)]
    base = copy.deepcopy(models[0]).to("meta")
    found = vmap(lambda *state: functional_call(base, state, X))(*stack_module_state(models))
    close(found, torch.stack([model(X) for model in models]), 1e-6)


@FIXED_AND_LEARNED
@pytest.mark.parametrize(
    ("name", "model"),
    [("Embedding", "lorentz"), *(case for case in LAYER_CASES if takes_device(case[0]))],
)
def test_skip_init_leaves_the_c_of_other_layers(name, model, learnable):
    manifold = HYPERBOLIC[model](0.7, learnable)
    for raw in manifold.parameters():
        raw.data.fill_(0.3)
    c, before = manifold.c.item(), list(manifold.parameters())
    make = partial(hm.nn.Embedding, 3, 2) if name == "Embedding" else LAYERS[name][0]
    layer = nn.utils.skip_init(make.func, *make.args, **make.keywords, manifold=manifold)
    assert all(tensor.is_cpu for tensor in tensors_of(layer).values())
    assert manifold.c == c
    assert all(a is b for a, b in zip(manifold.parameters(), before, strict=True))


def test_a_c_that_leaves_the_meta_device_starts_at_its_given_value(raw_memory):
    with torch.device("meta"):
        manifold = hm.Lorentz(0.7, learnable=True)
    assert manifold.to_empty(device="cpu").c == 0.7


@FIXED_AND_LEARNED
@pytest.mark.parametrize("assign", [False, True])
def test_a_state_loaded_in_inference_mode_trains(learnable, assign):
    model, other = head(0.7, learnable), head(3.0, learnable)
    state = other.state_dict()
    with torch.inference_mode():
        model.load_state_dict(state, assign=assign)
    assert model(X).equal(other(X))
    assert_trains(model)


@FIXED_AND_LEARNED
def test_replicas_give_the_models_output_and_gradients(learnable, monkeypatch):
    def broadcast(tensors, devices, detach=False):
        return [[t.detach().clone() if detach else t.clone() for t in tensors] for _ in devices]

    replication = import_module("torch.nn.parallel.replicate")
    monkeypatch.setattr(replication, "_broadcast_coalesced_reshape", broadcast)  # it needs GPUs
    model = head(0.7, learnable)
    model.insert(0, nn.Identity())
    table = hm.nn.Embedding(5, 3, manifold=model[1].manifold, std=1)
    model[0], model[1] = table, hm.nn.LorentzLinear(3, 4, manifold=table.manifold)
    rows, parameters = torch.arange(4), list(model.parameters())
    replicas = replication.replicate(model, [0, 1])
    found = torch.cat(
        [replica(part) for replica, part in zip(replicas, rows.chunk(2), strict=True)]
    )
    expected = model(rows)
    close(found, expected, 1e-6)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sum(), parameters) for y in (found, expected))
    )


@pytest.mark.parametrize("use_buffers", [False, True])
def test_a_weight_average_keeps_c_exact_and_follows_a_new_one(use_buffers):
    model = head(0.1, learnable=False)
    ema = swa_utils.get_ema_multi_avg_fn(0.9)
    average = swa_utils.AveragedModel(model, multi_avg_fn=ema, use_buffers=use_buffers)
    model[0].manifold.c = 0.3
    for _ in range(3):
        average.update_parameters(model)
    assert average.module[0].manifold.c == 0.3


def test_a_write_to_the_buffer_between_forward_and_backward_is_harmless():
    """DistributedDataParallel does that when a loss calls the model twice."""
    model = head(learnable=False)
    x, (buffer,) = X.clone().requires_grad_(), model.buffers()
    (expected,), loss = torch.autograd.grad(model(x).sum(), x), model(x).sum()
    buffer.copy_(buffer.clone())
    assert torch.autograd.grad(loss, x)[0].equal(expected)


@FIXED_AND_LEARNED
def test_the_buffer_follows_the_device_and_never_the_dtype(learnable):
    ball = hm.PoincareBall(0.1, learnable)
    for change in (nn.Module.half, lambda m: m.type(torch.bfloat16), nn.Module.float):
        assert [(b.dtype, b.item()) for b in change(ball).buffers()] == [(F64, 0.1)]
    ball.to("meta")
    for moved in (ball, copy.deepcopy(ball), pickle.loads(pickle.dumps(ball))):
        assert [b.is_meta for b in moved.buffers()] == [True]
        assert moved.to_empty(device="cpu").c == 0.1


def test_a_model_unpickled_onto_the_meta_device_takes_its_c_from_a_state_dict():
    model, file = head(), io.BytesIO()
    torch.save(model, file)
    empty = torch.load(io.BytesIO(file.getvalue()), "meta", weights_only=False)
    empty.to_empty(device="cpu").load_state_dict(model.state_dict())
    assert empty(X).equal(model(X))


def test_a_moved_manifold_of_fixed_c_still_serves_points_on_the_host(device):
    ball, x = hm.PoincareBall(4.0), torch.tensor([0.25, 0.0])
    for place in (device, "meta"):
        close(ball.to(place).dist0(x), 0.5493061, 1e-6)


def test_a_device_without_float64_gets_none(monkeypatch):
    monkeypatch.setattr("hypermath.manifolds._curvature.wide_dtype", lambda device: torch.float32)
    ball = hm.PoincareBall(0.1).to("meta")
    assert [b.dtype for b in ball.buffers()] == [torch.float32] and ball.c == 0.1


def test_the_state_dicts_first_raw_c_is_the_parameter_itself():
    """Some weight averages write to the values of a state dict."""
    model = nn.Sequential(head(), head())
    state = model.state_dict()
    for place, part in enumerate(model):
        state[f"{place}.0.manifold.raw_c"].zero_()
        assert part[0].manifold.c == 0.7
