"""Every operation, model and dtype against the reference mode, and which route it takes."""

import threading

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

import hypermath as hm
from hypermath._core import memory
from hypermath._engine.op import REGISTRY

from ..routes import kernels_run
from ..support import F64, HYPERBOLIC, arguments, cases, close, operation, value_and_gradients


def assert_same(found, expected, roundings, least=0):
    """Relative to the largest entry, as a small one may be the sum of large terms."""
    scale = max(least, float(expected.abs().max()))
    tolerance = roundings * torch.finfo(expected.dtype).eps * scale
    torch.testing.assert_close(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(("name", "model"), cases())
@pytest.mark.parametrize("dtype", [torch.float32, F64], ids=str)
def test_kernels_give_the_reference(name, model, dtype):
    manifold, op = HYPERBOLIC[model](0.7, learnable=True).to(dtype), REGISTRY[name]
    inputs = arguments(manifold, name, 5, 5, std=5**-0.5, dtype=dtype)
    with hm.reference_mode(), kernels_run() as run:
        value, gradients = value_and_gradients(manifold, name, inputs)
    assert not run
    with kernels_run() as run:
        found, found_gradients = value_and_gradients(manifold, name, inputs)
    assert len(run) == 2 or not (op.row_wise or op.pairs_of) or name == "givens"
    assert not any(x.is_inference() for x in (found, *found_gradients))
    assert_same(found, value, 16)
    for place, (ours, expected) in enumerate(zip(found_gradients, gradients, strict=True)):
        by_c = place == len(inputs)  # a sum over all rows
        assert_same(ours, expected, 256, least=value.numel() ** 0.5 if by_c else 1)
    with torch.no_grad():
        assert operation(manifold, name)(*inputs).equal(found)


@pytest.mark.parametrize(("name", "model"), cases(models=["ball"]))
@hm.reference_mode()  # a kernel would remember the formula
def test_the_balls_own_formulas_agree_with_the_way_through_its_chart(name, model, monkeypatch):
    """A new operation takes that way until it has a formula for the ball."""
    ball = hm.PoincareBall(0.7, learnable=True).double()
    inputs = arguments(ball, name)
    expected = value_and_gradients(ball, name, inputs)
    if name not in ("projx", "egrad2rgrad", "frame_gradient"):  # these have no such way
        monkeypatch.delitem(REGISTRY[name].formulas, "ball", raising=False)
        torch.testing.assert_close(value_and_gradients(ball, name, inputs), expected)
    else:
        assert "ball" in REGISTRY[name].formulas


@pytest.mark.parametrize("rows", [1, 16_383, 16_384])
def test_a_learnable_c_gets_one_gradient_for_any_number_of_rows(rows):
    ball = hm.PoincareBall(learnable=True)
    x, y = (0.5 * axis.expand(rows, 8) for axis in torch.eye(8)[:2])
    ball.dist(x, y).mean().backward()
    close(ball.raw_c.grad, [0.30308], 1e-4)


def test_knn_gives_a_learnable_c_the_references_gradient():
    ball = hm.PoincareBall(learnable=True)
    x = ball.random_normal(2048, 32, std=0.2).detach()

    def gradient():
        return torch.autograd.grad(hm.neighbors.knn(x, x[:64], ball, 2)[0].mean(), ball.raw_c)[0]

    with kernels_run() as run:
        found = gradient()
    assert run
    with hm.reference_mode():
        close(found, gradient(), 1e-5)


def test_a_function_mode_sees_a_kernels_tensors_and_a_default_device_changes_nothing():
    ball = hm.PoincareBall()
    x, y = arguments(ball, "dist")

    class Exchange(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func(*tree_map(lambda own: x if own is y else own, args), **kwargs or {})

    with Exchange():
        assert not ball.dist(x, y).any()
    fused = hm.fuse(lambda x, y: ball.dist(x, y) + ball.dist0(x))
    with torch.device("cpu"), kernels_run() as run:
        fused(x, y)
    assert len(run) == 1


def test_reference_mode_nests_covers_the_layers_and_leaves_other_threads_alone():
    lorentz, nodes = hm.Lorentz(), []
    x = lorentz.random_normal(4, 3).requires_grad_()

    def own_nodes(result):
        pending, found = [result.grad_fn], 0
        while pending:
            node = pending.pop()
            found += isinstance(node, torch.autograd.function.BackwardCFunction)
            pending += [earlier for earlier, _ in node.next_functions if earlier is not None]
            if found:
                return True
        return False

    pool = hm.nn.LorentzActivation(manifold=lorentz)
    with hm.reference_mode():
        assert not own_nodes(pool(x))
        with hm.reference_mode(False):
            assert own_nodes(pool(x))
        thread = threading.Thread(target=lambda: nodes.append(own_nodes(lorentz.logmap0(x))))
        thread.start()
        thread.join()
        assert nodes == [True] and not own_nodes(lorentz.logmap0(x))


@pytest.mark.skipif(not hasattr(memory.mmap, "MADV_HUGEPAGE"), reason="needs Linux")
def test_the_advice_on_huge_pages_has_a_switch(monkeypatch):
    class Library:
        calls = 0

        def madvise(self, *arguments):
            Library.calls += 1

    def advised():
        Library.calls = 0
        hm.PoincareBall().logmap0(torch.zeros(1, 64).expand(1 << 17, 64))
        return Library.calls > 0

    monkeypatch.setattr(memory.ctypes, "CDLL", lambda name: Library())
    monkeypatch.delenv("HYPERMATH_HUGE_PAGES", raising=False)
    assert advised()
    with hm.reference_mode():
        assert not advised()
    monkeypatch.setenv("HYPERMATH_HUGE_PAGES", "0")
    assert not advised()
    monkeypatch.setenv("HYPERMATH_HUGE_PAGES", "no")
    with pytest.raises(ValueError, match="HYPERMATH_HUGE_PAGES must be 0 or 1"):
        advised()
