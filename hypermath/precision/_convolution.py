"""A quicker float64 convolution, which is most of the time that an audit of a CNN takes."""

from typing import Any

import torch
from torch import Tensor, nn

_SMALL_MAP = 256  # pixels


def float64_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """On the CPU, torch takes a product for each image. Small maps are quicker all in one."""
    plain = input.is_cpu and input.dim() == 4 and groups == 1 and not isinstance(padding, str)
    if not plain or not 0 < input[:1, :1].numel() <= _SMALL_MAP:
        return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)
    like = torch.conv2d(input[:0], weight, None, stride, padding, dilation)
    window = [
        size if isinstance(size, int) else (size[0], size[-1])
        for size in (dilation, padding, stride)
    ]
    columns = nn.functional.unfold(input, weight.shape[2:], *window).mT.contiguous()
    result = nn.functional.linear(columns, weight.flatten(1), bias).mT.unflatten(2, like.shape[2:])
    return result.contiguous() if input.is_contiguous() else result
