"""Run a program on a CUDA device, on the current stream."""

import hashlib
import importlib.util
import linecache
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ..._core.devices import device_of, is_host_number
from ..._core.torch_private import run_while_tracing
from ..launch import Axis, Grid, Launch, NoKernelError, addresses_of
from ..program.lowering import Digits
from .check import check
from .writer import GpuBuffer, GpuSignature, tile_width, write

_TILE = 256
_LONG = 4000  # nodes, for which Triton takes about a minute


@cache
def _has_triton() -> bool:
    return bool(torch.version.cuda and importlib.util.find_spec("triton"))


@run_while_tracing
def has_triton() -> bool:
    return _has_triton()


def jit(source: str, signature: GpuSignature) -> Any:
    import triton
    from triton import language
    from triton.language.extra import libdevice

    # Triton reads a function's source, which Python looks for in this cache first.
    name = f"<hypermath kernel {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    names: dict[str, Any] = {"__name__": __name__, "tl": language, "libdevice": libdevice}
    exec(compile(source, name, "exec"), names)
    return triton.jit(names["kernel"], do_not_specialize=signature.numbers())


class GpuLaunch(Launch):
    most_tasks, partial_bytes = 2048, 1 << 25
    can_build = staticmethod(has_triton)

    def _plan(
        self, operands: Sequence[Tensor], axes: list[Axis], column_strides: list[int]
    ) -> None:
        program, first = self.program, len(operands)
        if program.digits is Digits.DOUBLED and program.size[0] > _LONG:
            raise NoKernelError
        widths = [pass_.width for pass_ in program.schedule.passes()]
        wide = max(map(tile_width, widths), default=1)
        (run, row_strides), rows = axes[0], _TILE // wide
        rows = min(rows, 16) if run <= 16 else rows  # as in a network's last, small images
        # A thread that held several rows would run out of registers. It can hold four coordinates
        # of one if Triton may load them at once.
        is_aligned = wide > 1 and all(
            column_strides[k] == 1 and row_strides[k] % 16 == self.specs[k].width % 16 == 0
            for k in program.with_vectors
        )
        warps = max(1, rows * wide // (128 if is_aligned else 32))
        self.options = {"num_warps": warps, "enable_fp_fusion": False}
        self.device, self.axes, self.column_strides = device_of(operands), axes, column_strides
        self.grid, self.task_strides = self._divide_into_tasks(axes, rows, 1)
        buffers = []
        for k, (spec, adds) in enumerate(zip(self.specs, self.adds)):
            strides = [steps[k] for _, steps in axes]
            on_host = k < first and is_host_number(operands[k])
            repeated, fresh = adds and not strides[0], adds and not any(strides)
            buffers.append(GpuBuffer(spec.dtype, on_host, adds, repeated, fresh))
        self.overwrites &= not any(buffer.on_host for buffer in buffers[: len(self.results)])
        self.signature = GpuSignature(tuple(buffers), len(axes) - 1, rows, self.overwrites)
        key = self.signature, warps, self.device
        if key not in program.kernels and self._is_capturing():
            raise NoKernelError(for_now=True)  # the check would wait for the device
        self.kernel = self._built(key, self._checked_kernel)

    def _is_capturing(self) -> bool:
        return self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()

    def _checked_kernel(self) -> Any:
        self.kernel = jit(write(self.program, self.signature), self.signature)
        check(self)
        return self.kernel

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        if addresses_of(operands, self.extents) is None:
            return self.program.replayed(*operands)
        return self.run(operands)

    def run(self, operands: Sequence[Tensor]) -> list[Tensor]:
        results, first, device = [], len(operands), device_of(operands)
        for k, result in enumerate(self.results):
            if self.overwrites:
                x = operands[k]
            elif result.adds:
                is_fresh = not self.is_empty and self.signature.buffers[first + k].fresh
                new = torch.empty if is_fresh else torch.zeros
                x = new((result.copies, *result.shape, 1), dtype=torch.float64, device=device)
            else:
                x = torch.empty_strided(
                    result.shape, result.strides, dtype=result.dtype, device=device
                )
            results.append(x)
        if not self.is_empty:
            self.start([*operands, *results], self.grid, self.axes)
        return self._finished(operands, results)

    def start(self, tensors: Sequence[Tensor], grid: Grid, axes: Sequence[Axis]) -> None:
        with torch.cuda.device(self.device.index if self.device.type == "cuda" else -1):
            self.kernel[(grid.tasks(),)](*self.arguments(tensors, grid, axes), **self.options)

    def arguments(self, tensors: Sequence[Tensor], grid: Grid, axes: Sequence[Axis]) -> list[Any]:
        arguments: list[Any] = [*grid, *[size for size, _ in axes[1:]]]
        for k, (x, buffer) in enumerate(zip(tensors, self.signature.buffers)):
            if buffer.on_host:
                arguments += struct.unpack("q", struct.pack("d", x.item()))
            else:
                arguments += x, self.column_strides[k], self.task_strides[k]
                arguments += [strides[k] for _, strides in axes]
        return arguments
