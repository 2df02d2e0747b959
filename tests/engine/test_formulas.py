"""What layers and optimizers ask of a formula: several results, means over rows, and updates."""

import gc
import weakref

import pytest
import torch

import hypermath as hm
from hypermath._engine.formula import BatchFormula, Formula, Unchanged, Wide, mean_over_rows

from ..support import F64, close


@BatchFormula
def standardised(dtype, x, bias, gain):
    centred = x - mean_over_rows(x)
    length = (centred * centred).sum(-1, True).sqrt().asinh()
    spread = mean_over_rows(length * length)
    target = bias * (bias * bias).sum(-1, True).tanh()
    along = (centred * target).sum(-1, True)
    return centred * (gain / spread.sqrt()) + along.sinh() * target, Wide(spread * 2)


@Formula
def with_square(dtype, x):
    return Unchanged(0), Wide((x * x).sum(-1, True))


@Formula
def shifted(dtype, x, time, weight):
    return x + time * weight


@Formula
def stepped(dtype, turned, x, momentum, grad):
    momentum = 0.9 * momentum + grad
    x = x - momentum / (1 + (x * x).sum(-1, True))
    return torch.cat([x[..., 5:], x[..., :5]], -1) if turned else x, momentum


def images(width, channels_first, dtype=F64):
    x = torch.randn(3, width, 5, 7, dtype=dtype).movedim(1, -1) / 4
    return x if channels_first else x.contiguous()


def outcome(function, inputs, twice=False):
    inputs = [x.detach().requires_grad_() for x in inputs]
    results = function(*inputs)
    loss = sum((x * torch.arange(x.numel()).view(x.shape).cos()).sum().square() for x in results)
    grads = torch.autograd.grad(loss, inputs, create_graph=twice)
    return results, torch.autograd.grad(grads[0].sin().sum(), inputs) if twice else grads


@pytest.mark.parametrize(("width", "channels_first"), [(3, False), (19, False), (19, True)])
@pytest.mark.parametrize("twice", [False, True])
def test_means_over_rows_and_their_derivatives(width, channels_first, twice):
    inputs = (
        images(width, channels_first),
        torch.randn(width, dtype=F64) / 4,
        torch.tensor(0.7, dtype=F64),
    )

    def function(*tensors):
        return standardised.results((), F64, tensors)

    with hm.reference_mode():
        expected = outcome(function, inputs, twice)
    found = outcome(function, inputs, twice)
    torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-10)
    assert found[0][0].stride() == inputs[0].stride()


@pytest.mark.slow
@pytest.mark.parametrize("channels_first", [False, True])
def test_a_batch_formula_compiles_to_the_eager_bits(channels_first):
    inputs = images(19, channels_first, torch.float32), torch.randn(19) / 4, torch.tensor(0.7)

    def function(*tensors):
        return standardised.results((), torch.float32, tensors)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    found, expected = outcome(compiled, inputs), outcome(function, inputs)
    torch.testing.assert_close(found[0], expected[0], rtol=0, atol=0, check_stride=True)
    torch.testing.assert_close(found[1], expected[1])


def test_an_unchanged_result_is_no_copy_and_its_gradient_joins():
    x = images(19, True, torch.float32).requires_grad_()
    same, square = with_square.results((), torch.float32, [x])
    assert same.data_ptr() == x.data_ptr() and square.dtype == F64
    (3 * same.sum() + square.sum()).backward()
    close(x.grad, 3 + 2 * x.detach(), 1e-6)


def test_an_operand_that_the_gradient_does_not_read_is_let_go():
    leaf, weight = torch.randn(1000, 19, requires_grad=True), torch.randn(19, requires_grad=True)
    x, time, grad = leaf * 1, torch.randn(1000, 1) / 30, torch.randn(1000, 19)
    result, storage = (
        shifted((), torch.float32, [x, time, weight]),
        weakref.ref(x.untyped_storage()),
    )
    del x
    gc.collect()
    assert storage() is None
    found = torch.autograd.grad(result, [leaf, weight], grad)
    torch.testing.assert_close(found, (grad, (grad * time).sum(0)))


@pytest.mark.parametrize("turned", [False, True], ids=["in place", "by a copy"])
def test_an_update_writes_over_its_first_tensors(turned):
    table = torch.randn(40, 30)
    x, momentum, grad = table[:, 2:21], torch.randn(19, 40).half().T, torch.randn(40, 19)
    before, expected = table.clone(), stepped.plain((turned,), F64, [x, momentum, grad])
    squares = (x * torch.ones(19, requires_grad=True)).sum()
    stepped.update_((turned,), torch.float32, [x, momentum, grad])
    close(x, expected[0], 1e-6)
    close(momentum, expected[1], 1e-3)
    assert table[:, :2].equal(before[:, :2]) and table[:, 21:].equal(before[:, 21:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        squares.backward()


def _scaled_wave(dtype, x, scale, shift):
    return (scale * x + shift).tanh().sum(-1, keepdim=True)


@pytest.mark.parametrize("plain", [False, True])
def test_gradients_come_without_a_forward_pass(plain):
    x, scale, shift = torch.randn(9, 5), torch.randn(5), torch.randn(9, 1)
    grad = torch.randn(9, 1)
    with hm.reference_mode(plain):
        found = Formula(_scaled_wave).gradients((), x.dtype, [x, scale, shift], [grad], count=2)
    leaves = x.requires_grad_(), scale.requires_grad_()
    expected = torch.autograd.grad(_scaled_wave(x.dtype, *leaves, shift), leaves, grad)
    torch.testing.assert_close(list(found), list(expected))


def test_a_batch_formula_checks_its_tensors_at_every_call():
    x, *shared = images(19, True), torch.randn(19, dtype=F64) / 4, torch.tensor(0.7, dtype=F64)
    first, second = (standardised.results((), F64, [x, *shared]) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    close(standardised((), F64, [torch._neg_view(-x), *shared]), first[0])
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage has been freed"):
        standardised((), F64, [x, *shared])


@pytest.mark.parametrize("pixels", [(8, 8), (5, 7)], ids=["full blocks", "ragged"])
def test_an_images_layout_changes_no_row(pixels):
    x, time = torch.randn(3, 19, *pixels).movedim(1, -1), torch.randn(3, *pixels, 1)
    weight = torch.randn(19)

    def function(*tensors):
        return shifted.results((), torch.float32, tensors)

    found, expected = (outcome(function, (own, time, weight)) for own in (x, x.contiguous()))
    assert found[0][0].equal(expected[0][0])
    torch.testing.assert_close(found[1], expected[1], rtol=1e-4, atol=1e-3)
