"""Average pooling and linear upsampling: Lorentzian centroids of neighbouring pixels."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._core.dtypes import cast, result_dtype, wide_dtype, widen, working_dtype
from .._engine.algebra import Algebra
from .._engine.formula import Formula, Wide
from .._geometry import hyperboloid
from .._geometry.hyperboloid import stored
from .._geometry.means import centroid_of_mean
from ..manifolds import Lorentz
from ..manifolds._watching import watchable
from ._base import LorentzModule, as_pair, refuse_argument
from ._features import from_rows, space_of, to_rows

_Windows = tuple[Tensor, Tensor]
"""Along one axis: each window's pixel indices and whether each counts, as ``(windows, size)``."""


def _tiles(space: Tensor, rows: _Windows, columns: _Windows) -> tuple[Tensor, Tensor]:
    """A map in which the windows lie side by side, and whether each of its pixels counts."""
    (row_index, row_counts), (column_index, column_counts) = rows, columns
    tiles = to_rows(space, -3).contiguous().index_select(-3, row_index.flatten())
    tiles = from_rows(tiles.index_select(-2, column_index.flatten()), -3)
    return tiles, row_counts.view(-1, 1) & column_counts.flatten()


def _centroids(
    manifold: Lorentz, dtype: torch.dtype, means: Tensor, tiles: Tensor, counted: Tensor | None
) -> Tensor:
    """From the means of the windows' space coordinates, and from :func:`_tiles`."""
    (rows, columns), c = means.shape[-2:], manifold.c
    height, width = tiles.shape[-2] // rows, tiles.shape[-1] // columns

    def by_window(x: Tensor) -> Tensor:
        return x.unflatten(-1, (columns, width)).unflatten(-3, (rows, height))

    # A kernel is fast where the means lie as the pixels do.
    if columns > 1 and tiles.stride(-1) == 1:
        fixed = to_rows(torch.stack([means.detach()] * width, -1).unsqueeze(-3), -5)
    else:
        fixed = to_rows(means.detach(), -3).contiguous()[..., :, None, :, None, :]
    spreads = _sinh2_half((), dtype, (fixed, to_rows(by_window(tiles), -5), c), False)
    if counted is None:
        shares = spreads / (height * width)
    else:
        counted = by_window(counted)
        shares = spreads.where(counted, 0) / counted.sum((-3, -1), True)
    tensors = to_rows(means, -3), shares.sum((-3, -1)).unsqueeze(-1), c
    return from_rows(_window_centroid((manifold.store_time,), dtype, tensors), -3)


@Formula
def _sinh2_half(dtype: torch.dtype, x: Tensor, y: Tensor, c: Tensor) -> Wide:
    return Wide(hyperboloid.pair(Algebra(c, dtype), x, y).sinh2_half)


@Formula
def _window_centroid(
    dtype: torch.dtype, timed: bool, mean: Tensor, spread: Tensor, c: Tensor
) -> Tensor:
    alg = Algebra(c, dtype, timed)
    return hyperboloid.as_point(alg, centroid_of_mean(alg, mean, spread))


@watchable(gives=-3)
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
    means = nn.functional.avg_pool2d(
        widen(space), kernels, strides, pads, ceil_mode, count_include_pad
    )
    counts, dtype = means.shape[-2:], result_dtype(x)
    if kernels == strides and pads == (0, 0) and not ceil_mode:
        tiles = space[..., : counts[0] * kernels[0], : counts[1] * kernels[1]]
        return _centroids(manifold, dtype, means, tiles, None)

    def windows(axis: int) -> _Windows:
        size, pad = space.shape[axis], pads[axis]
        starts = torch.arange(counts[axis], device=x.device) * strides[axis]
        index = starts[:, None] + torch.arange(kernels[axis], device=x.device)
        margin = 0 if count_include_pad else pad
        counted = (index >= margin) & (index < size + 2 * pad - margin)
        return index.clamp_max(size + 2 * pad - 1), counted

    padded = nn.functional.pad(space, (pads[1], pads[1], pads[0], pads[0]))
    return _centroids(manifold, dtype, means, *_tiles(padded, windows(-2), windows(-1)))


@watchable(gives=-3)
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
    sizes = zip(as_pair(output_size), space.shape[-2:])
    counts, dtype = [count or size for count, size in sizes], result_dtype(x)
    means = nn.functional.adaptive_avg_pool2d(widen(space), (counts[0], counts[1]))
    if space.shape[-2] % counts[0] == 0 and space.shape[-1] % counts[1] == 0:
        return _centroids(manifold, dtype, means, space, None)

    def windows(axis: int) -> _Windows:
        size, count = space.shape[axis], counts[axis]
        numbers = torch.arange(count, device=x.device)[:, None]
        starts, ends = numbers * size // count, ((numbers + 1) * size + count - 1) // count
        longest = size // count + (2 if size % count else 0)
        index = starts + torch.arange(longest, device=x.device)
        return index.clamp_max(size - 1), index < ends

    return _centroids(manifold, dtype, means, *_tiles(space, windows(-2), windows(-1)))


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
        refuse_argument("LorentzAvgPool2d", "divisor_override", divisor_override, None, reason)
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


LINEAR_MODES = "linear", "bilinear", "trilinear"


class LorentzUpsample(nn.Upsample):
    """What ``to_lorentz`` makes of an ``nn.Upsample`` in one of the linear modes.

    The centroid is the ordinary interpolation over its Minkowski norm h. The textbook
    h² = time² - ‖space‖² cancels between similar pixels. This takes 1 + 4 Σ w w' sinh²(d/2) over
    the pairs of neighbours, whose distances are found once, at the input's resolution.
    """

    def __init__(self, *args: Any, manifold: Lorentz, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.manifold = manifold

    def forward(self, input: Tensor) -> Tensor:
        axes = LINEAR_MODES.index(self.mode) + 1
        space = space_of("LorentzUpsample", input, self.manifold, 1, axes=(axes + 2,))
        space = cast(space, working_dtype(space.dtype))
        cells, fractions = self._source_pixels(space)
        points = to_rows(nn.functional.pad(space, (0, 1) * axes, mode="replicate"), 1)
        dtype, c = result_dtype(input), self.manifold.c

        corners = []
        for steps in itertools.product((0, 1), repeat=axes):
            window = [slice(1, None) if step else slice(-1) for step in steps]
            shares = [f if step else 1 - f for step, f in zip(steps, fractions, strict=True)]
            corners.append((points[:, *window], torch.stack(shares).prod(0)))
        spread = fractions.new_zeros(())
        for (x, x_weight), (y, y_weight) in itertools.combinations(corners, 2):
            apart = _sinh2_half((), dtype, (x, y, c))
            spread = spread + apart[:, *cells] * (x_weight * y_weight).unsqueeze(-1)
        tensors = to_rows(super().forward(space), 1), spread, c
        return from_rows(_interpolated_centroid((self.manifold.store_time,), dtype, tensors), 1)

    def _source_pixels(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """For each axis and new pixel: the old pixel before it, and how far past that it lies."""
        wide = wide_dtype(x.device)
        ramps = [torch.arange(size, dtype=wide, device=x.device) for size in x.shape[2:]]
        # Interpolating the coordinates themselves leaves every option's meaning to the twin.
        places = super().forward(torch.stack(torch.meshgrid(*ramps, indexing="ij"))[None])[0]
        return places.long(), places.frac()


@Formula
def _interpolated_centroid(
    dtype: torch.dtype, timed: bool, mean: Tensor, spread: Tensor, c: Tensor
) -> Tensor:
    return stored(Algebra(c, dtype, timed), mean * (1 + 4 * spread).rsqrt())
