"""The GPU's kernels are checked before they are trusted. These need ``--triton``."""

import pytest
import torch

import hypermath as hm
from hypermath._engine import kernels
from hypermath._engine.gpu import launch as gpu
from hypermath._engine.gpu import writer

from ..engine.support import F16, agrees, normal


@pytest.fixture(autouse=True)
def interpreted(request, monkeypatch):
    assert request.config.getoption("--triton")
    monkeypatch.setattr(kernels, "_launches", {})
    monkeypatch.setattr("hypermath._engine.launch.build_failures", [])


@pytest.mark.parametrize(
    ("primitive", "text", "cause"),
    [
        ("sqrt", "tl.sqrt({0}) * 1.000244140625", "differ from its formula's"),
        ("div", "({0} / {1}) + float('nan')", "differ from its formula's"),
        ("sqrt", "tl.no_such_function({0})", "no_such_function"),
    ],
)
def test_a_wrong_kernel_is_caught_and_the_formula_runs(monkeypatch, primitive, text, cause):
    monkeypatch.setitem(writer._PRIMITIVES, primitive, text)
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        for n in (5, 6):
            agrees(hm.Lorentz().dist, normal(9, n), normal(9, n))
    assert len(caught) == 1


def test_a_wrong_sum_over_rows_is_caught(monkeypatch):
    def forgetful(*given):
        return writer.write(*given).replace("(block > first)", "(block < first)")

    monkeypatch.setattr(gpu, "write", forgetful)
    with pytest.warns(RuntimeWarning, match="differ"):
        agrees(lambda x, bias: (x * bias).sum(-1), normal(99, 6), normal(6))


def test_while_a_graph_is_captured_no_unchecked_kernel_runs(monkeypatch):
    function, x = hm.fuse(lambda x: x.exp() * 3), normal(9, 5).requires_grad_()

    def runs_kernel(capturing, x=x):
        monkeypatch.setattr(gpu.GpuLaunch, "_is_capturing", lambda _: capturing)
        result = function(x)
        torch.testing.assert_close(result, x.exp() * 3)
        return "Kernel" in result.grad_fn.name()

    assert [runs_kernel(True), runs_kernel(False), runs_kernel(True, x[1:])] == [False, True, True]


def test_a_row_past_2_to_the_31_is_found():
    memory = torch.empty(2**31 + 8, dtype=F16)  # whose pages are never touched
    x = memory.as_strided((3, 8), (2**30, 1)).copy_(normal(3, 8))
    torch.testing.assert_close(hm.fuse(torch.neg)(x), -x)
