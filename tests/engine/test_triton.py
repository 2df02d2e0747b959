"""The GPU's kernels compile, and are checked before they are trusted. No card is needed."""

import pytest
import torch
from hypermath.benchmarks import costs
from hypermath.benchmarks.counting import meta_as_cuda

import hypermath as hm
from hypermath._engine import failures, kernels
from hypermath._engine.gpu import launch as gpu
from hypermath._engine.gpu import writer

from ..support import HYPERBOLIC, LAYER_CASES, arguments, cases, layer_and_input, operation
from .support import BF16, F16, F32, F64, agrees, normal, with_gradients
from .test_memory import fused

triton = pytest.importorskip("triton")
ARCHITECTURES = 80, 90


def compiled(launch, tensors, architecture):
    """What ``JITFunction.run`` does before it needs a driver."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import create_function_from_signature

    kernel = gpu.jit(writer.write(launch.program, launch.layout), launch.layout)
    target = GPUTarget("cuda", architecture, 32)
    backend, given = make_backend(target), launch.arguments(tensors, launch.walk, launch.axes)
    bound = create_function_from_signature(kernel.signature, kernel.params, backend)
    options, *parts = kernel._pack_args(backend, launch.options, *bound(*given, **launch.options))
    return triton.compile(ASTSource(kernel, *parts), target, vars(options))


@pytest.fixture
def compiling(request, monkeypatch, tmp_path_factory):
    """Compile each kernel that meta tensors ask for. A test may look at the assembly."""
    if not request.config.getoption("--cubins"):
        pytest.skip("slow; `make triton` runs it")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))
    built = []
    with meta_as_cuda(lambda *own: built.extend(compiled(*own, arch) for arch in ARCHITECTURES)):
        yield built
    assert all(kernel.asm["cubin"] for kernel in built)


def on_meta(*tensors):
    return [x.to("meta") for x in tensors]


@pytest.mark.parametrize(("name", "model"), cases())
def test_an_operation_compiles(name, model, compiling, request):
    own_formulas = model in ("ball", "lorentz") or name in ("dist", "expmap", "egrad2rgrad")
    if not (own_formulas or request.config.getoption("--whole-grid")):
        pytest.skip("the same formula through a chart")
    manifold = HYPERBOLIC[model](0.7)
    with_gradients(
        operation(manifold, name), on_meta(*arguments(manifold, name, 40, 19, dtype=F32))
    )
    assert compiling or name in ("centroid", "rotate")


@pytest.mark.parametrize(("name", "model"), [own for own in LAYER_CASES if own[1] != "space"])
def test_a_layer_compiles(name, model, compiling):
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.7), F32)
    with_gradients(layer.to("meta"), on_meta(x), list(layer.parameters()))


def test_the_optimizers_compile(compiling):
    for count, (_, jobs) in enumerate(costs.optimizers(), 1):
        jobs["hypermath"]()
        assert len(compiling) == count * len(ARCHITECTURES)


@pytest.mark.parametrize(("n", "dtype"), [(1, F16), (3, BF16), (64, F32), (4097, F64)])
def test_any_dtype_width_and_broadcast_compiles(n, dtype, compiling):
    shapes = (3, 2, 50, n), (2, 1, n), (50,)
    with_gradients(fused, on_meta(*(torch.empty(shape, dtype=dtype) for shape in shapes)))
    assert compiling


def test_every_primitive_compiles(compiling):
    def function(x, mask, count):
        z = x.sin() + x.erf() + x.erfc() + x.log10() + x**x + x.round() + x.floor() + x.atan()
        return z * mask + count, (z > 0) & ~mask | (z == x), z.long()

    x = torch.empty(9, 11)
    with_gradients(hm.fuse(function), on_meta(x, x > 0, x.int()))
    assert compiling


def test_offsets_have_64_bits_and_float64_keeps_its_roundings(compiling):
    x = torch.empty(2**28, 16, dtype=F64, device="meta")
    hm.fuse(lambda x, y: x * y + x)(x, x)
    for kernel in compiling:
        offsets = [line for line in kernel.asm["ttir"].splitlines() if "tt.addptr" in line]
        assert offsets and not any("i32" in line for line in offsets)
        assert "mul.rn.f64" in kernel.asm["ptx"] and "fma" not in kernel.asm["ptx"]


@pytest.fixture
def interpreted(request, monkeypatch):
    if not request.config.getoption("--triton"):
        pytest.skip("needs the interpreter; `make triton` runs it")
    monkeypatch.setattr(kernels, "_launches", {})
    monkeypatch.setattr(failures, "reported", [])


@pytest.mark.parametrize(
    ("primitive", "text", "cause"),
    [
        ("sqrt", "tl.sqrt({0}) * 1.000244140625", "differ from its formula's"),
        ("div", "({0} / {1}) + float('nan')", "differ from its formula's"),
        ("sqrt", "tl.no_such_function({0})", "no_such_function"),
    ],
)
def test_a_wrong_kernel_is_caught_and_the_formula_runs(
    interpreted, monkeypatch, primitive, text, cause
):
    monkeypatch.setitem(writer._PRIMITIVES, primitive, text)
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        for n in (5, 6):
            agrees(hm.Lorentz().dist, normal(9, n), normal(9, n))
    assert len(caught) == 1


def test_a_wrong_sum_over_rows_is_caught(interpreted, monkeypatch):
    def forgetful(*given):
        return writer.write(*given).replace("(block > first)", "(block < first)")

    monkeypatch.setattr(gpu, "write", forgetful)
    with pytest.warns(RuntimeWarning, match="differ"):
        agrees(lambda x, bias: x * bias, normal(99, 6), normal(6))


def test_while_a_graph_is_captured_no_unchecked_kernel_runs(interpreted, monkeypatch):
    function, x = hm.fuse(lambda x: x.exp() * 3), normal(9, 5).requires_grad_()

    def runs_kernel(capturing, x=x):
        monkeypatch.setattr(gpu.GpuLaunch, "_is_capturing", lambda _: capturing)
        result = function(x)
        torch.testing.assert_close(result, x.exp() * 3)
        return "Kernel" in result.grad_fn.name()

    assert [runs_kernel(True), runs_kernel(False), runs_kernel(True, x[1:])] == [False, True, True]


def test_a_row_past_2_to_the_31_is_found(interpreted):
    memory = torch.empty(2**31 + 8, dtype=F16)  # whose pages are never touched
    x = memory.as_strided((3, 8), (2**30, 1)).copy_(normal(3, 8))
    torch.testing.assert_close(hm.fuse(torch.neg)(x), -x)
