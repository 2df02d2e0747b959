"""A parameter in half precision is stepped in float32, and keeps what rounding drops."""

import copy
import io
import pickle
from functools import partial

import pytest
import torch
from torch import nn

import hypermath as hm
from hypermath.optim import RiemannianAdam, RiemannianSGD

from .test_optimizers import BOTH

HALVES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["f16", "bf16"])
LAYOUTS = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])


def step(optimizer, parameter, grad, sparse=False):
    grad = grad.to(parameter.dtype)
    if sparse:  # with every row, also those that are zero
        rows = torch.arange(len(grad))[None]
        grad = torch.sparse_coo_tensor(rows, grad, check_invariants=True)
    parameter.grad = grad
    optimizer.step()


def parameter_of(values, manifold):
    values = values.detach().clone()
    return nn.Parameter(values) if manifold is None else hm.ManifoldParameter(values, manifold)


def moments(optimizer, parameter):
    return [value for name, value in optimizer.state[parameter].items() if name != "step"]


@BOTH
@LAYOUTS
def test_a_row_of_zero_gradient_stays(make, sparse, manifold):
    x = hm.ManifoldParameter(manifold.random_normal(3, 4, std=0.3).half(), manifold)
    before, grad = manifold.to_euclidean(x.detach()), torch.ones_like(x)
    grad[1] = 0
    step(make([x], 0.1), x, grad, sparse)
    assert manifold.check_point(x).all()
    assert (manifold.to_euclidean(x) != before).any(1).tolist() == [True, False, True]


@pytest.mark.parametrize(
    "make", [partial(RiemannianSGD, lr=50.0, momentum=0.9), partial(RiemannianAdam, lr=0.05)]
)
@HALVES
@LAYOUTS
@pytest.mark.parametrize(
    "space",
    [
        None,
        hm.PoincareBall(0.7),
        hm.Product((hm.Lorentz(store_time=False), 2), (hm.Euclidean(), 2)),
    ],
    ids=["ordinary", "ball", "product"],
)
def test_a_step_is_the_float32_step_rounded(make, dtype, sparse, space):
    start = (0.2 * torch.randn(5, 4)).to(dtype)
    narrow, wide = parameter_of(start, space), parameter_of(start.float(), space)
    ours, theirs = make([narrow]), make([wide])
    for _ in range(3):
        grad = (1e-4 * torch.randn(5, 4)).to(dtype)  # whose square float16 cannot hold
        grad[0] = 0
        step(ours, narrow, grad, sparse)
        step(theirs, wide, grad, sparse)
        assert narrow.equal(wide.to(dtype))
    assert narrow[0].equal(start[0]) and not narrow.equal(start)
    assert ours.state[narrow].pop("master").equal(wide)
    for first, second in zip(moments(ours, narrow), moments(theirs, wide), strict=True):
        assert first.dtype == torch.float32 and first.to_dense().equal(second.to_dense())


@pytest.mark.parametrize(
    "make", [RiemannianSGD, partial(RiemannianSGD, lr=1e-4, momentum=0.9), RiemannianAdam]
)
@HALVES
@LAYOUTS
def test_small_steps_add_up_across_a_save_and_a_load(make, dtype, sparse, manifold):
    start = manifold.from_euclidean(1.5 * nn.functional.normalize(torch.randn(8, 3)))

    def build(dtype):
        table = hm.nn.Embedding.from_pretrained(start, False, manifold=manifold, sparse=sparse)
        return table.to(dtype), make(table.parameters())

    def train(table, optimizer, steps):
        for _ in range(steps):
            optimizer.zero_grad()
            manifold.dist0(table(torch.arange(8))).sum().backward()
            optimizer.step()
        return manifold.dist0(table(torch.arange(8)).float())

    wide, first, second, file = build(torch.float32), build(dtype), build(dtype), io.BytesIO()
    train(*first, 50)
    torch.save([part.state_dict() for part in first], file)
    for part, state in zip(second, torch.load(io.BytesIO(file.getvalue())), strict=True):
        part.load_state_dict(state)
    found, expected = train(*second, 50), train(*wide, 100)
    assert found.equal(train(*first, 50)) and (expected < 1.4).all()
    assert (found - expected).abs().max() < 4 * torch.finfo(dtype).eps


@BOTH
@LAYOUTS
@pytest.mark.parametrize("space", [None, hm.PoincareBall()], ids=["ordinary", "ball"])
def test_what_is_written_between_steps_replaces_the_master(make, sparse, space):
    x = parameter_of(torch.full((2, 2), 0.5, dtype=torch.bfloat16), space)
    optimizer = make([x], 1e-4) if space else RiemannianAdam([x], 1e-4)
    step(optimizer, x, torch.ones(2, 2), sparse)
    x.data[0] = -0.25
    step(optimizer, x, torch.ones(2, 2), sparse)
    assert x.tolist() == [[-0.25, -0.25], [0.5, 0.5]]
    assert (optimizer.state[x]["master"][1] < 0.5).all()


@HALVES
def test_long_steps_stop_where_the_dtype_still_holds_the_point(dtype, manifold):
    for space, n in (manifold, 3), (hm.Product((manifold, 3), (hm.Euclidean(), 1)), 4):
        x = hm.ManifoldParameter(space.origin(64, n, dtype=dtype), space)
        step(RiemannianAdam([x], 100.0), x, torch.randn(x.shape))
        assert space.check_point(x).all()
        assert (space.dist0(x.float()) > 0.8 * manifold.max_radius(dtype)).all()


def test_repeated_rows_are_summed_in_float32():
    x = hm.ManifoldParameter(torch.zeros(2, 1, dtype=torch.float16), hm.Euclidean())
    values = torch.full((2, 1), 2.0**15, dtype=torch.float16)
    x.grad = torch.sparse_coo_tensor([[1, 1]], values, (2, 1), check_invariants=True)
    RiemannianSGD([x], 2.0**-16).step()
    assert x.tolist() == [[0], [-1]]


@BOTH
@HALVES
@pytest.mark.parametrize("space", [None, hm.PoincareBall()], ids=["ordinary", "ball"])
def test_saved_moments_come_back_in_float32(make, dtype, space):
    x, grad = parameter_of(torch.full((3, 2), 0.25, dtype=dtype), space), 1e-4 * torch.randn(3, 2)
    first, buffer = make([x], 0.1), io.BytesIO()
    step(first, x, grad)
    torch.save(first.state_dict(), buffer)
    y = copy.deepcopy(x)
    second = make([y], 0.1)
    second.load_state_dict(torch.load(io.BytesIO(buffer.getvalue()), weights_only=True))
    step(first, x, grad)
    step(second, y, grad)
    assert x.equal(y)
    assert all(a.equal(b) for a, b in zip(moments(first, x), moments(second, y), strict=True))


def test_a_hook_that_adapts_the_state_is_obeyed():
    x = nn.Parameter(torch.ones(2, dtype=torch.float16))
    optimizer = RiemannianSGD([x], 0.1, 0.9)
    buffer = torch.tensor([1e-9, 0.1])
    optimizer.register_load_state_dict_pre_hook(
        lambda _, saved: saved | {"state": {0: {"momentum_buffer": buffer}}}
    )
    optimizer.load_state_dict(optimizer.state_dict())
    assert optimizer.state[x]["momentum_buffer"].equal(buffer)


@BOTH
def test_a_pickle_with_moments_in_half_precision_continues(make):
    x = hm.ManifoldParameter(torch.zeros(2, 2, dtype=torch.float16), hm.PoincareBall())
    optimizer, grad = make([x], 0.1), torch.tensor([[1.0, 0.0], [0.0, 0.0]])
    step(optimizer, x, grad)
    state = optimizer.state[x]
    del state["master"]
    state.update({name: value.half() for name, value in state.items() if name != "step"})
    del optimizer.param_groups[0]["max_radius"], optimizer.defaults["max_radius"]
    y, optimizer = pickle.loads(pickle.dumps((x, optimizer)))
    step(optimizer, y, grad)
    assert y[0, 0] < x[0, 0] and not y[1].any()
    assert {value.dtype for value in moments(optimizer, y)} == {torch.float32}
