"""The GPU's kernels compile for two generations of cards. No card is needed."""

import pytest
import torch
import triton
from hypermath.benchmarks.counting import meta_as_cuda
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

import hypermath as hm
from hypermath._engine.gpu import launch as gpu
from hypermath._engine.gpu import writer
from hypermath.benchmarks import costs

from ..engine.support import BF16, F16, F32, F64, with_gradients
from ..engine.test_memory import fused
from ..support import HYPERBOLIC, LAYER_CASES, arguments, cases, layer_and_input, operation

ARCHITECTURES = 80, 90


def compiled(launch, tensors, architecture):
    """What ``JITFunction.run`` does before it needs a driver."""
    kernel = gpu.jit(writer.write(launch.program, launch.signature), launch.signature)
    target = GPUTarget("cuda", architecture, 32)
    backend, given = make_backend(target), launch.arguments(tensors, launch.grid, launch.axes)
    bound = create_function_from_signature(kernel.signature, kernel.params, backend)
    options, *parts = kernel._pack_args(backend, launch.options, *bound(*given, **launch.options))
    return triton.compile(ASTSource(kernel, *parts), target, vars(options))


@pytest.fixture
def compiling(monkeypatch, tmp_path_factory):
    """Compile each kernel that meta tensors ask for. A test may look at the assembly."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))
    built = []
    with meta_as_cuda(lambda *own: built.extend(compiled(*own, arch) for arch in ARCHITECTURES)):
        yield built
    assert all(kernel.asm["cubin"] for kernel in built)


def on_meta(*tensors):
    return [x.to("meta") for x in tensors]


@pytest.mark.parametrize(("name", "model"), [own for own in cases() if own[1] != "space"])
def test_an_operation_compiles(name, model, compiling):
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
    for _, jobs in costs.optimizers():
        before = len(compiling)
        jobs["hypermath"]()
        assert len(compiling) > before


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


@pytest.mark.parametrize("name", ["dist", "expmap", "logmap", "mobius_add"])
def test_either_sign_and_a_c_for_each_row_compile(name, compiling):
    x, y, c = (torch.empty(shape, device="meta") for shape in ((40, 19), (40, 19), (40,)))
    for model in (hm.Stereographic, hm.PoincareBall):
        with_gradients(lambda x, y, c, model=model: getattr(model(c), name)(x, y), [x, y, c])
    assert len(compiling) == 4 * len(ARCHITECTURES)
