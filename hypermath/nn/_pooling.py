"""Average pooling: the Lorentzian centroid of each window."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..manifolds import Lorentz
from ..manifolds.internal import step
from ._arguments import as_pair, refuse
from ._channels import is_channels_last
from ._features import space_of
from ._space import LorentzModule

_Windows = tuple[Tensor, Tensor]
"""Along one axis: each window's pixel indices and whether each counts, as ``(windows, size)``."""


def _pool(space: Tensor, manifold: Lorentz, rows: _Windows, columns: _Windows) -> Tensor:
    (row_index, row_counts), (column_index, column_counts) = rows, columns
    index = row_index[:, None, :, None] * space.shape[-1] + column_index[None, :, None, :]
    weights = (row_counts[:, None, :, None] & column_counts[None, :, None, :]).flatten(2)
    windows = space.flatten(-2).mT[..., index.flatten(2), :]
    return _centroids(space, manifold, windows, weights)


def _centroids(space: Tensor, manifold: Lorentz, windows: Tensor, weights: Tensor | None) -> Tensor:
    result = manifold.centroid(manifold.from_space(windows), weights).movedim(-1, -3)
    return result if space.dim() == 4 and is_channels_last(space) else result.contiguous()


@step(gives=-3)
def lorentz_avg_pool2d(
    x: Tensor,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    manifold: Lorentz,
) -> Tensor:
    """:class:`~hypermath.nn.LorentzAvgPool2d` on ``(N, C, H, W)`` or ``(C, H, W)``.

    >>> lorentz = hm.Lorentz(store_time=False)
    >>> x = torch.randn(2, 3, 8, 8)
    >>> hm.nn.functional.lorentz_avg_pool2d(x, 2, manifold=lorentz).shape
    torch.Size([2, 3, 4, 4])
    """
    space = space_of("LorentzAvgPool2d", x, manifold, -3, axes=(3, 4))
    kernels, strides, pads = as_pair(kernel_size), as_pair(stride or kernel_size), as_pair(padding)
    # The twin, on an empty batch, checks the arguments and knows the output's size.
    empty = space.new_empty(0, 1, *space.shape[-2:])
    counts = nn.functional.avg_pool2d(empty, kernels, strides, pads, ceil_mode).shape[-2:]

    def windows(axis: int) -> _Windows:
        size, pad = space.shape[axis], pads[axis]
        starts = torch.arange(counts[axis], device=x.device) * strides[axis]
        index = starts[:, None] + torch.arange(kernels[axis], device=x.device)
        margin = 0 if count_include_pad else pad
        counted = (index >= margin) & (index < size + 2 * pad - margin)
        return index.clamp_max(size + 2 * pad - 1), counted

    padded = nn.functional.pad(space, (pads[1], pads[1], pads[0], pads[0]))
    return _pool(padded, manifold, windows(-2), windows(-1))


@step(gives=-3)
def lorentz_adaptive_avg_pool2d(
    x: Tensor, output_size: int | Sequence[int | None] | None, *, manifold: Lorentz
) -> Tensor:
    """:class:`~hypermath.nn.LorentzAdaptiveAvgPool2d` on ``(N, C, H, W)`` or ``(C, H, W)``.

    >>> lorentz = hm.Lorentz(store_time=False)
    >>> x = torch.randn(2, 3, 8, 8)
    >>> hm.nn.functional.lorentz_adaptive_avg_pool2d(x, 1, manifold=lorentz).shape
    torch.Size([2, 3, 1, 1])
    """
    space = space_of("LorentzAdaptiveAvgPool2d", x, manifold, -3, axes=(3, 4))
    if as_pair(output_size) == (1, 1):  # the one window is the map itself
        return _centroids(space, manifold, space.flatten(-2).mT[..., None, None, :, :], None)

    def windows(axis: int) -> _Windows:
        size = space.shape[axis]
        count = as_pair(output_size)[axis] or size
        numbers = torch.arange(count, device=x.device)[:, None]
        starts, ends = numbers * size // count, ((numbers + 1) * size + count - 1) // count
        longest = size // count + (2 if size % count else 0)
        index = starts + torch.arange(longest, device=x.device)
        return index.clamp_max(size - 1), index < ends

    return _pool(space, manifold, windows(-2), windows(-1))


class LorentzAvgPool2d(LorentzModule):
    """The centroid of each window of ``(N, C, H, W)``, with the arguments of ``nn.AvgPool2d``.

    It pads with the origin, and refuses ``divisor_override``.

    >>> pool = hm.nn.LorentzAvgPool2d(2, manifold=hm.Lorentz(store_time=False))
    >>> pool(torch.randn(2, 3, 8, 8)).shape
    torch.Size([2, 3, 4, 4])
    """

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        manifold: Lorentz,
    ) -> None:
        super().__init__(manifold)
        reason = "a centroid is divided by its own Minkowski norm"
        refuse("LorentzAvgPool2d", "divisor_override", divisor_override, None, reason)
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, x: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        return lorentz_avg_pool2d(x, *window, manifold=self.manifold)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class LorentzAdaptiveAvgPool2d(LorentzModule):
    """The centroid of each of the windows that ``nn.AdaptiveAvgPool2d`` takes.

    >>> pool = hm.nn.LorentzAdaptiveAvgPool2d(1, manifold=hm.Lorentz(store_time=False))
    >>> pool(torch.randn(2, 3, 8, 8)).shape
    torch.Size([2, 3, 1, 1])
    """

    def __init__(
        self, output_size: int | Sequence[int | None] | None, *, manifold: Lorentz
    ) -> None:
        super().__init__(manifold)
        self.output_size = output_size

    def forward(self, x: Tensor) -> Tensor:
        return lorentz_adaptive_avg_pool2d(x, self.output_size, manifold=self.manifold)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"
