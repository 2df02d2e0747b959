"""Compare a new kernel with its formula, on a few seeded rows, before it gets a user's."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..launch import Axis, grid_of
from ..program.program import replay

if TYPE_CHECKING:
    from .launch import GpuLaunch


def check(launch: "GpuLaunch") -> None:
    """The rows have the call's own strides, so what is checked is the code that the call runs."""
    (run, strides), *outer = launch.axes
    axes = [(min(run, launch.signature.rows + 3), strides)]
    axes += [(min(size, 2), steps) for size, steps in outer]
    generator, first = torch.Generator().manual_seed(0), len(launch.program.operands)
    tensors = [_sample(launch, axes, k, generator) for k in range(len(launch.specs))]
    given = [x.cpu().double().expand(*[n for n, _ in axes], -1) for x in tensors[:first]]
    grid = grid_of(axes, launch.signature.rows)
    grid = grid._replace(blocks_in_task=grid.blocks if any(launch.adds) else 1)
    launch.start(tensors, grid, axes)
    pairs = zip(replay(launch.program.rows, given), launch.program.results)
    for x, expected in zip(tensors[first:], [rows for rows, spec in pairs if spec.alias is None]):
        _compare(x.cpu(), expected.sum_to_size(x.shape))


def _sample(launch: "GpuLaunch", axes: list[Axis], k: int, generator: torch.Generator) -> Tensor:
    """Small positive coordinates are a point in every model. An axis without a stride is 1 long."""
    spec, buffer = launch.specs[k], launch.signature.buffers[k]
    strides = [*(steps[k] for _, steps in axes), launch.column_strides[k]]
    sizes = [*(size for size, _ in axes), spec.width]
    shape = [size if stride else 1 for size, stride in zip(sizes, strides)]
    extent = sum((size - 1) * stride for size, stride in zip(shape, strides)) + 1
    device = "cpu" if buffer.on_host else launch.device
    x = torch.zeros(extent, dtype=spec.dtype, device=device).as_strided(shape, strides)
    if k < len(launch.program.operands):
        values = torch.rand(shape, generator=generator, dtype=torch.float64, device="cpu")
        values = (values + 0.2) / 2 / math.sqrt(spec.width) if x.is_floating_point() else 2 * values
        x.copy_(values.to(spec.dtype))
    return x.expand(*shape[:-1], spec.width)


def _compare(found: Tensor, expected: Tensor) -> None:
    """Random operands need not fit together, so a result that is not finite says nothing."""
    rounded = expected.to(found.dtype).double()
    known = expected.isfinite() & rounded.isfinite()
    rounding = torch.finfo(found.dtype).eps if found.is_floating_point() else 0
    allowed = rounding * rounded.abs() + 1e-9 * (1 + expected.where(known, 0).abs().amax(-1, True))
    allowed += torch.finfo(found.dtype).tiny if found.is_floating_point() else 0
    if not ((found.double() - rounded).abs() <= allowed)[known].all():
        raise ArithmeticError("a kernel's first results differ from its formula's")
