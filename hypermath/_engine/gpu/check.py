"""Compare a new kernel with its formula, on a few seeded rows, before it gets a user's."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..launch import Axis, walk_of
from ..program.replay import replay

if TYPE_CHECKING:
    from .launch import GpuLaunch


def check(launch: "GpuLaunch") -> None:
    """The rows have the call's own strides, so what is checked is the code that the call runs."""
    (run, strides), *outer = launch.axes
    axes = [(min(run, launch.layout.rows + 3), strides), *((min(n, 2), own) for n, own in outer)]
    generator, first = torch.Generator().manual_seed(0), len(launch.program.operands)
    tensors = [_sample(launch, axes, k, generator) for k in range(len(launch.ports))]
    given = [x.cpu().double().expand(*[n for n, _ in axes], -1) for x in tensors[:first]]
    walk = walk_of(axes, launch.layout.rows)
    launch.start(
        tensors, walk._replace(blocks_in_task=walk.blocks if any(launch.adds) else 1), axes
    )
    pairs = zip(replay(launch.program.rows, given), launch.program.results)
    for x, expected in zip(tensors[first:], [own for own, port in pairs if port.alias is None]):
        _compare(x.cpu(), expected.sum_to_size(x.shape))


def _sample(launch: "GpuLaunch", axes: list[Axis], k: int, generator: torch.Generator) -> Tensor:
    """Small positive coordinates are a point in every model. An axis without a stride is 1 long."""
    port, slot = launch.ports[k], launch.layout.slots[k]
    strides = [*(own[k] for _, own in axes), launch.column_strides[k]]
    sizes = [*(size for size, _ in axes), port.width]
    shape = [size if stride else 1 for size, stride in zip(sizes, strides)]
    reach = sum((size - 1) * stride for size, stride in zip(shape, strides)) + 1
    memory = torch.zeros(reach, dtype=port.dtype, device="cpu" if slot.on_host else launch.device)
    x = memory.as_strided(shape, strides)
    if k < len(launch.program.operands):
        values = torch.rand(shape, generator=generator, dtype=torch.float64, device="cpu")
        values = (values + 0.2) / 2 / math.sqrt(port.width) if x.is_floating_point() else 2 * values
        x.copy_(values.to(port.dtype))
    return x.expand(*shape[:-1], port.width)


def _compare(found: Tensor, expected: Tensor) -> None:
    """Random operands need not fit together, so a result that is not finite says nothing."""
    rounded = expected.to(found.dtype).double()
    known = expected.isfinite() & rounded.isfinite()
    rounding = torch.finfo(found.dtype).eps if found.is_floating_point() else 0
    allowed = rounding * rounded.abs() + 1e-9 * (1 + expected.where(known, 0).abs().amax(-1, True))
    allowed += torch.finfo(found.dtype).tiny if found.is_floating_point() else 0
    if not ((found.double() - rounded).abs() <= allowed)[known].all():
        raise ArithmeticError("a kernel's first results differ from its formula's")
