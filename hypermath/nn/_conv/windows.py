"""Sums over a convolution's window. They use no matrix product, which TF32 would round."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..._core.modes import is_exported

Size = int | tuple[int, ...]


def as_channel(numbers: Tensor, dim: int) -> Tensor:
    """One number a row as a map. Moving the axis would give strides that pool slowly."""
    return numbers.squeeze(-1).unsqueeze(dim)


def box_sum(
    x: Tensor, kernel: Sequence[int], stride: Size, padding: Size | str, dilation: Size
) -> Tensor:
    """What a convolution with a kernel of ones gives for the one channel of x."""
    strides, gaps = per_axis(stride, len(kernel)), per_axis(dilation, len(kernel))
    reaches = [gap * (size - 1) for gap, size in zip(gaps, kernel, strict=True)]
    if isinstance(padding, str):
        pads = [(r // 2, r - r // 2) if padding == "same" else (0, 0) for r in reaches]
    else:
        pads = [(pad, pad) for pad in per_axis(padding, len(kernel))]
    poolable = all(low == high <= size // 2 for (low, high), size in zip(pads, kernel, strict=True))
    # ONNX would ignore the divisor, and the compiler takes seconds over the pooling's gradient.
    if poolable and gaps == (1, 1) and not (is_exported() or torch.compiler.is_compiling()):
        edges = [low for low, _ in pads]
        return nn.functional.avg_pool2d(x, tuple(kernel), strides, edges, divisor_override=1)
    x = nn.functional.pad(x, [side for pad in reversed(pads) for side in pad])
    for reach, step, gap in zip(reaches, strides, gaps, strict=True):
        x = x.movedim(-len(kernel), -1)  # each axis comes last once
        length = x.shape[-1] - reach
        taps = [x[..., start : start + length : step] for start in range(0, reach + 1, gap)]
        x = sum(taps[1:], taps[0])
    return x


def transposed_box_sum(
    x: Tensor,
    kernel: Sequence[int],
    stride: Size,
    padding: Size,
    output_padding: Size,
    dilation: Size,
) -> Tensor:
    """The same for a transposed convolution: a box sum with zeros between and around the pixels."""
    options = (per_axis(size, len(kernel)) for size in (stride, padding, output_padding, dilation))
    for size, step, pad, extra, gap in zip(kernel, *options, strict=True):
        x = x.movedim(-len(kernel), -1)
        spread = nn.functional.pad(x.unsqueeze(-1), (0, step - 1)).flatten(-2)
        margin = gap * (size - 1) - pad
        x = nn.functional.pad(spread, (margin, margin + extra - (step - 1)))
    return box_sum(x, kernel, 1, 0, dilation)


def per_axis(size: Size, axes: int) -> tuple[int, ...]:
    sizes = (size,) if isinstance(size, int) else tuple(size)
    return sizes * axes if len(sizes) == 1 else sizes
