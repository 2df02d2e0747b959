"""Kernels use raw addresses, so every shape, stride and dtype must keep to its own memory."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import hypermath as hm
from hypermath._engine.cpu import launch as cpu
from hypermath._engine.gpu import launch as gpu

from .support import BF16, F16, F32, F64, FLOATS, normal, same_bits, with_gradients

WIDTHS = 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 64, 100, 257, 4097
GUARD, MARGIN = 77, 256


def formula(x, y, t):
    """Sums in two stages, a vector that is kept between them, slices, and both kinds of result."""
    z = torch.tanh(x * y + 0.25)
    mean = z.mean(-1, keepdim=True)
    joined = torch.cat([mean, z[..., 1:] * t[..., None] - y[..., :-1]], -1)
    return joined, ((z - mean) * x).mean(-1) * t


fused = hm.fuse(formula)


@pytest.fixture
def guarded(monkeypatch):
    """Lay every result of a kernel between guard values, and check those in the end."""
    buffers = []

    class Guarded:
        def __getattr__(self, name):
            return getattr(torch, name)

        def empty_strided(self, shape, strides, dtype, device):
            buffers.append(torch.full((math.prod(shape) + 2 * MARGIN,), GUARD, dtype=dtype))
            return torch.empty(0, dtype=dtype).set_(
                buffers[-1].untyped_storage(), MARGIN, shape, strides
            )

        def empty(self, shape, dtype, device):
            return self.empty_strided(shape, torch.empty(shape).stride(), dtype, device)

        def zeros(self, shape, dtype, device):
            return self.empty(shape, dtype=dtype, device=device).zero_()

    for launch in (cpu, gpu):
        monkeypatch.setattr(launch, "torch", Guarded())
    yield
    assert buffers
    for buffer in buffers:
        assert (buffer[:MARGIN] == GUARD).all() and (buffer[-MARGIN:] == GUARD).all()


def scattered(rng, shape, dtype):
    """Random values in a random layout, with NaN in all the memory between and around them."""
    order = list(range(len(shape)))
    if rng.random() < 0.4:
        rng.shuffle(order)
    strides, step = [0] * len(shape), rng.choice([1, 1, 1, 1, 2])
    for axis in reversed(order):
        kind = rng.choices(["dense", "gaps", "expanded", "overlapping"], [8, 2, 1, 1])[0]
        strides[axis] = {"expanded": 0, "overlapping": 1}.get(kind, step)
        step = step * shape[axis] + 3 * (kind == "gaps")
    places = torch.arange(step + sum(shape) + 16).as_strided(shape, strides, rng.randrange(8))
    memory = torch.full((step + sum(shape) + 16,), math.nan, dtype=dtype)
    memory[places] = normal(len(memory), dtype=dtype)[places]
    return memory.as_strided(shape, strides, places.storage_offset())


def some_of(rng, rows):
    """The shape of something that all of the rows, or some of them, may share."""
    if rng.random() < 0.5:
        return rows
    return [rng.choice([1, size]) for size in rows[rng.randint(0, len(rows)) :]]


@pytest.mark.parametrize("case", range(32))
def test_random_layouts_give_the_formula_rounded_once(case, seed, guarded):
    rng, n = random.Random(1000 * seed + case), WIDTHS[case % len(WIDTHS)]
    sizes = [1, 2, 3, 8, 17, 33] if n < 200 else [1, 2, 5]
    rows = rng.choices(sizes, k=rng.choice([0, 1, 1, 2, 2, 3]))
    dtypes = rng.choices(FLOATS, k=3) if rng.random() < 0.4 else [rng.choice(FLOATS)] * 3
    shapes = [*rows, n], [*some_of(rng, rows), n], some_of(rng, rows)
    inputs = [
        scattered(rng, *own).requires_grad_(rng.random() < 0.8) for own in zip(shapes, dtypes)
    ]
    wide = [x.detach().double().requires_grad_(x.requires_grad) for x in inputs]
    inputs[0].requires_grad_(), wide[0].requires_grad_()
    actual, exact = fused(*inputs), formula(*wide)
    seeds = [scattered(rng, x.shape, x.dtype) for x in actual]
    actual += torch.autograd.grad(actual, [x for x in inputs if x.requires_grad], seeds)
    seeds = [x.double() for x in seeds]
    exact += torch.autograd.grad(exact, [x for x in wide if x.requires_grad], seeds)
    for x, expected in zip(actual, exact, strict=True):
        info = torch.finfo(x.dtype)
        least = max(1e-11, info.tiny * info.eps)
        torch.testing.assert_close(x.double(), expected, rtol=info.eps / 2, atol=least)


@pytest.mark.parametrize("rows", [(0,), (3, 0), (0, 3)])
def test_no_rows(rows):
    inputs = normal(*rows, 9), normal(9), normal()
    same_bits(with_gradients(fused, inputs), with_gradients(formula, inputs))


def value_and_gradients(function, inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    results = function(*inputs)
    return [*results, *torch.autograd.grad(results, inputs, [x.detach() for x in results])]


@pytest.mark.parametrize(("n", "dtype"), [(2, F32), (7, F64), (37, F64)])
def test_a_row_is_the_same_in_any_batch_and_layout_and_beside_nan(n, dtype):
    ball = hm.PoincareBall()
    inputs = [normal(41, n, dtype=dtype) / (3 * n**0.5) for _ in range(2)]

    def function(x, y):
        return (ball.mobius_add(x, y),)

    whole = value_and_gradients(function, inputs)
    for rows in (slice(3, 4), slice(5, 22), slice(1, None, 3), 40):
        found = value_and_gradients(function, [x[rows] for x in inputs])
        same_bits(found, [x[rows] for x in whole])
    same_bits(value_and_gradients(function, [x.T.contiguous().T for x in inputs]), whole)
    inputs[0][::2, -1] = math.nan
    found = value_and_gradients(function, inputs)
    same_bits([x[1::2] for x in found], [x[1::2] for x in whole])
    assert all(x[::2].isnan().all() for x in found)


@pytest.mark.parametrize("shared", [(), (70, 1), (300,)])
def test_any_number_of_threads_gives_the_same_sums_over_rows(shared):
    inputs, before = [normal(70, 300, 9), normal(*shared, 9), normal()], torch.get_num_threads()
    found = []
    try:
        for count in (1, 2, 5):
            torch.set_num_threads(count)
            found.append(value_and_gradients(fused, inputs))
    finally:
        torch.set_num_threads(before)
    same_bits(found[1:], found[:1] * 2)
    torch.testing.assert_close(found[0], value_and_gradients(formula, inputs))


def test_python_threads_trace_build_and_run_at_once():
    function = hm.fuse(formula)
    batches = [[normal(500, n), normal(n), normal(500)] for n in (6, 11) * 3]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda batch: value_and_gradients(function, batch), batches))
    same_bits(found, [value_and_gradients(function, batch) for batch in batches])


def test_a_freed_storage_is_refused():
    ball, x = hm.PoincareBall(), torch.rand(9, 3, requires_grad=True)
    y = x / 4
    result = ball.dist0(y)
    y.untyped_storage().resize_(0)
    for use in (lambda: ball.dist0(y), result.sum().backward):
        with pytest.raises(RuntimeError, match="storage"):
            use()


def test_a_tensor_that_is_not_its_memory():
    ball, x = hm.PoincareBall(), normal(4, 3)
    negative = torch.complex(x, x).conj().imag
    assert negative.is_neg()
    torch.testing.assert_close(ball.expmap0(negative), ball.expmap0(-x))
    torch.testing.assert_close(hm.fuse(torch.exp)(negative), torch.exp(-x))


def test_a_subclass_sees_every_call():
    seen = []

    class Watching(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return super().__torch_function__(func, types, args, kwargs)

    ball, x = hm.PoincareBall(), normal(4, 3)
    for function in (ball.expmap0, hm.fuse(ball.expmap0)):
        seen.clear()
        result = function(x.as_subclass(Watching))
        assert type(result) is Watching and "sum" in seen
        torch.testing.assert_close(result.as_subclass(torch.Tensor), ball.expmap0(x))


def all_values(dtype):
    return torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_half_precision_is_read_exactly_and_rounded_once(dtype):
    values, narrow = all_values(dtype), hm.fuse(lambda x: x.to(dtype))
    wide = hm.fuse(lambda x: x.double())(values)
    same_bits(wide, values.double())
    same_bits(narrow(wide), values)
    low = values[2**15 :][values[2**15 :].isfinite()]  # from 0 up, subnormals included
    high = torch.cat([low[1:], low.new_full((1,), math.inf)])
    gaps = low.double().diff()
    ties = low.double() + torch.cat([gaps, gaps[-1:]]) / 2
    even = torch.where(low.view(torch.int16) % 2 == 0, low, high)
    for sign in (1, -1):
        same_bits(narrow(sign * ties), sign * even)
        same_bits(narrow(sign * ties.nextafter(ties * 0)), sign * low)
        same_bits(narrow(sign * ties.nextafter(ties * 2)), sign * high)
    ends = torch.tensor([1e300, torch.finfo(F64).max, 1e-300, 5e-324], dtype=F64)
    assert narrow(ends).tolist() == [math.inf, math.inf, 0, 0]
    assert narrow(torch.tensor([-1, 2**63 - 1, 0x7FF0 << 48 | 1]).view(F64)).isnan().all()
