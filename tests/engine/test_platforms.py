"""Kernels on other processors, in other processes, and where there can be none."""

import importlib.util
import os
import re
import subprocess
import sys
from functools import cache

import llvmlite.binding as llvm
import pytest
import torch

import hypermath as hm
from hypermath._engine import formula, kernels
from hypermath._engine.cpu import launch
from hypermath._engine.program.elementary import LIBRARY

from .support import BF16, F16, F32, F64, normal, with_gradients

TARGETS = {
    "linux-arm": ("aarch64-unknown-linux-gnu", "generic"),
    "apple": ("arm64-apple-darwin", "apple-m1"),
    "avx2": ("x86_64-unknown-linux-gnu", "haswell"),
}


def sources(monkeypatch, function, *inputs):
    """The IR of both passes, as it is written for narrow registers. Nothing runs."""
    found = []

    class Recorder:
        has_wide_registers = False

        def build(self, source, hasty):
            found.append((source("kernel"), hasty))
            return 0

    with monkeypatch.context() as patch:
        patch.setattr(launch, "machine", Recorder)
        patch.setattr(launch, "parallel_for", lambda: lambda *args: None)
        patch.setattr(kernels, "_launches", {})
        with_gradients(hm.fuse(function), inputs)  # its programs are its own
    assert len(found) >= 2
    return found


def assembly(source, hasty, target):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple, cpu = TARGETS[target]
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=0 if hasty else 1)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    return machine.emit_assembly(module)


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_other_processors_need_only_the_c_library(monkeypatch, target):
    def function(a, b, c, d, mask, count):
        z = (a * d).exp().sin() + b.log().floor() + torch.atan2(c, d).round() + d**c
        size = (z * mask).sum(-1, keepdim=True) * count
        return (z / size).half(), z.bfloat16(), size.long(), z > 0

    inputs = [normal(9, 11, dtype=dtype) for dtype in (F16, BF16, F32)]
    inputs += [normal(11), normal(9, 11) > 0, torch.ones(9, 1, dtype=torch.int64)]
    code = "".join(assembly(*own, target) for own in sources(monkeypatch, function, *inputs))
    called = re.findall(r"^\s(?:bl|callq?)\s+_?([a-z_]\w*)", code, re.MULTILINE)
    named = re.findall(r"^\smovabsq\s+\$([a-z_]\w*)", code, re.MULTILINE)
    named += re.findall(r"\b_([a-z_]\w*)@GOTPAGE", code)
    assert {"sin", "pow"} <= {*called, *named} <= {"malloc", "free", *LIBRARY}


@pytest.mark.slow
def test_the_longest_kernel_fits_a_small_stack(monkeypatch):
    """On macOS, a thread has 512 KB."""
    monkeypatch.setattr(sys, "platform", "darwin")
    points = [torch.rand(9, 13, dtype=F64) for _ in range(3)]
    _, backward = sources(monkeypatch, hm.HalfSpace(learnable=True).project_to_geodesic, *points)
    frame = re.search(r"subq\s+\$(\d+), %rsp", assembly(*backward, "avx2"))
    assert 1000 < int(frame[1]) < 256 * 1024


START = """
import warnings, torch, hypermath as hm
ball, x = hm.PoincareBall(), torch.full((100_000, 2), 0.25, requires_grad=True)

def check(function=ball.dist0):
    result = function(x)
    (grad,) = torch.autograd.grad(result.sum(), x)
    assert abs(result[-1] - 0.738998) < 1e-5 and abs(grad[-1, 0] - 1.616244) < 1e-5
    return "Kernel" in result.grad_fn.name()
"""


def run(code, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_environment_can_turn_kernels_off():
    code = "assert not (check() or check(hm.fuse(ball.dist0)) or 'llvmlite' in sys.modules)"
    run(f"import sys{START}{code}", HYPERMATH_KERNELS="0")


@pytest.fixture
def fresh(monkeypatch):
    """A program remembers a kernel that failed, so these must not be those of other tests."""
    monkeypatch.setattr(formula, "_program_for", cache(formula._program_for.__wrapped__))
    monkeypatch.setattr(kernels, "_launches", {})
    monkeypatch.setattr("hypermath._engine.launch.build_failures", [])
    launch.CpuLaunch.can_build.cache_clear()
    yield
    launch.CpuLaunch.can_build.cache_clear()


@pytest.mark.parametrize("fault", ["import", "forward", "backward"])
def test_where_no_kernel_can_be_built_one_warning_says_so(monkeypatch, fresh, fault):
    def fail(*args):
        raise (ImportError if fault == "import" else RuntimeError)("no luck")

    ball, x = hm.PoincareBall(), normal(3, 5).requires_grad_()
    function = hm.fuse(ball.expmap0)
    first = function(x) if fault == "backward" else None
    monkeypatch.setattr(
        *((launch, "machine") if fault == "import" else (llvm, "parse_assembly")), fail
    )
    with pytest.warns(RuntimeWarning, match="cannot build kernels.*no luck") as caught:
        results = [function(x) if first is None else first]
        found = [torch.autograd.grad(results[0].sum(), x)]
        found += [torch.autograd.grad(f(x).sum(), x) for f in (function, ball.expmap0)]
    assert len(caught) == 1
    with hm.reference_mode():
        torch.testing.assert_close(results[0], ball.expmap0(x))
        torch.testing.assert_close(found, [torch.autograd.grad(ball.expmap0(x).sum(), x)] * 3)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_run_old_kernels_and_build_new_ones():
    code = """
torch.set_num_threads(2)
assert check()

def work(_):
    with torch.no_grad():
        return ball.dist0(x)[-1], ball.logmap0(x)[-1]

loader = torch.utils.data.DataLoader(
    range(2), num_workers=2, collate_fn=work, multiprocessing_context="fork", timeout=60
)
torch.testing.assert_close(list(loader), [work(None)] * 2, rtol=0, atol=0)
"""
    run(START + code, OMP_NUM_THREADS="2")


NUMBA = """
import numba, numpy

@numba.njit(parallel=True)
def total(x):
    return numpy.exp(x).sum()

assert total(numpy.zeros(1000)) == 1000
"""


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="needs numba")
@pytest.mark.parametrize("numba_first", [False, True])
def test_numba_shares_the_process(numba_first):
    parts = [f"{START}assert check()\n", NUMBA][:: -1 if numba_first else 1]
    run("".join(parts) + f"assert check(hm.fuse(ball.dist0)){NUMBA}", OMP_NUM_THREADS="2")
