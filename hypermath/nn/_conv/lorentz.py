"""Lorentz convolutions, without unfolding.

The paper concatenates the points under the kernel and applies a Lorentz linear layer. The space
part of that is an ordinary convolution, and the concatenation's time is √(1/c + Σ‖x‖²), a box sum
over a single channel.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..._core.checks import check_count
from ..._core.dtypes import result_dtype
from ...manifolds import Lorentz
from ...manifolds._checks import check_manifold
from ...manifolds._watching import watchable
from .._base import refuse_argument
from .._compile_once import CompilesOnce, compiled_once
from .._features import check_features, from_rows, to_rows
from .._linear import space_and_squares, with_time_term
from .opaque import conv2d
from .windows import Size, as_channel, box_sum, transposed_box_sum


def _convolve(
    layer: str,
    convolution: Callable[..., Tensor],
    window_sum: Callable[..., Tensor],
    window: dict[str, Any],
    x: Tensor,
    weight: Tensor,
    time_weight: Tensor,
    bias: Tensor | None,
    manifold: Lorentz,
    channels: int,
    groups: int,
) -> Tensor:
    pixel_axes = weight.dim() - 2
    dim = -pixel_axes - 1
    check_manifold(layer, "manifold", manifold, Lorentz)
    check_features(layer, x, manifold, dim, channels, axes=(pixel_axes + 1, pixel_axes + 2))
    space, squares = space_and_squares(to_rows(x, dim), manifold.store_time)
    product = convolution(from_rows(space, dim), weight, bias, groups=groups, **window)
    squares = window_sum(as_channel(squares, dim), weight.shape[2:], **window)
    return _add_time_term(product, squares, time_weight, manifold, dim, result_dtype(x))


@compiled_once
def _add_time_term(
    product: Tensor,
    squares: Tensor,
    weight: Tensor,
    manifold: Lorentz,
    dim: int,
    dtype: torch.dtype,
) -> Tensor:
    tensors = to_rows(product, dim), to_rows(squares, dim), weight, manifold.c
    return from_rows(with_time_term((manifold.store_time, False), dtype, tensors), dim)


@watchable(gives=-2)
def lorentz_conv1d(
    x: Tensor,
    weight: Tensor,
    time_weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
    *,
    manifold: Lorentz,
) -> Tensor:
    """:class:`~hypermath.nn.LorentzConv1d`, with ``weight`` ``(out, in / groups, k)``.

    ``time_weight`` and ``bias`` have the shape ``(out,)``.

    >>> lorentz = hm.Lorentz(store_time=False)
    >>> x, weight = torch.randn(2, 3, 9), torch.randn(8, 3, 3)
    >>> hm.nn.functional.lorentz_conv1d(x, weight, torch.zeros(8), manifold=lorentz).shape
    torch.Size([2, 8, 7])
    """
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    layer, weights = "LorentzConv1d", (weight, time_weight, bias)
    channels = weight.shape[1] * check_count(layer, "groups", groups)
    return _convolve(layer, torch.conv1d, box_sum, window, x, *weights, manifold, channels, groups)


@watchable(gives=-3)
def lorentz_conv2d(
    x: Tensor,
    weight: Tensor,
    time_weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
    *,
    manifold: Lorentz,
) -> Tensor:
    """:class:`~hypermath.nn.LorentzConv2d`, with ``weight`` ``(out, in / groups, kH, kW)``.

    ``time_weight`` and ``bias`` have the shape ``(out,)``.

    >>> lorentz = hm.Lorentz(store_time=False)
    >>> x, weight = torch.randn(2, 3, 9, 9), torch.randn(8, 3, 3, 3)
    >>> hm.nn.functional.lorentz_conv2d(x, weight, torch.zeros(8), manifold=lorentz).shape
    torch.Size([2, 8, 7, 7])
    """
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    layer, weights = "LorentzConv2d", (weight, time_weight, bias)
    channels = weight.shape[1] * check_count(layer, "groups", groups)
    return _convolve(layer, conv2d, box_sum, window, x, *weights, manifold, channels, groups)


@watchable(gives=-3)
def lorentz_conv_transpose2d(
    x: Tensor,
    weight: Tensor,
    time_weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    *,
    manifold: Lorentz,
) -> Tensor:
    """:class:`~hypermath.nn.LorentzConvTranspose2d` as a function.

    ``weight`` has the shape ``(in, out / groups, kH, kW)``, and ``time_weight`` and ``bias``
    ``(out,)``. Unlike in torch's function, ``groups`` follows ``dilation``.

    >>> lorentz = hm.Lorentz(store_time=False)
    >>> x, w = torch.randn(2, 3, 7, 7), torch.randn(3, 8, 3, 3)
    >>> hm.nn.functional.lorentz_conv_transpose2d(x, w, torch.zeros(8), manifold=lorentz).shape
    torch.Size([2, 8, 9, 9])
    """
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    window["output_padding"] = output_padding
    layer, weights = "LorentzConvTranspose2d", (weight, time_weight, bias)
    check_count(layer, "groups", groups)
    return _convolve(
        layer,
        torch.conv_transpose2d,
        transposed_box_sum,
        window,
        x,
        *weights,
        manifold,
        weight.shape[0],
        groups,
    )


if TYPE_CHECKING:
    _Twin = nn.modules.conv._ConvNd
else:
    _Twin = CompilesOnce  # the twin follows among the bases


class _LorentzConv(_Twin):
    """Adds the manifold and the time weight to the arguments of a ``torch.nn`` convolution."""

    def __init__(
        self,
        *args: Any,
        manifold: Lorentz,
        device: torch.device | str | None = None,  # skip_init looks for it in the signature
        **kwargs: Any,
    ) -> None:
        layer = type(self).__name__
        check_manifold(layer, "manifold", manifold, Lorentz)
        if device is not None:  # it may also be among args
            kwargs["device"] = device
        super().__init__(*args, **kwargs)
        refuse_argument(
            layer, "padding_mode", self.padding_mode, "zeros", "the layer pads with the origin"
        )
        self.manifold = manifold
        self.time_weight = nn.Parameter(self.weight.new_zeros(self.out_channels))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if hasattr(self, "time_weight"):  # not yet, when the twin's constructor calls
            nn.init.zeros_(self.time_weight)


class LorentzConv1d(_LorentzConv, nn.Conv1d):
    """:class:`LorentzConv2d` on sequences ``(N, C, L)``, with the arguments of ``nn.Conv1d``.

    >>> conv = hm.nn.LorentzConv1d(3, 8, 3, manifold=hm.Lorentz(store_time=False))
    >>> conv(torch.randn(2, 3, 9)).shape
    torch.Size([2, 8, 7])
    """

    def forward(self, input: Tensor) -> Tensor:
        weights = self.weight, self.time_weight, self.bias
        window = self.stride, self.padding, self.dilation
        return lorentz_conv1d(input, *weights, *window, groups=self.groups, manifold=self.manifold)


class LorentzConv2d(_LorentzConv, nn.Conv2d):
    r"""The Lorentz convolution: Equation 3 of Bdeir et al. (2024).

    .. math:: y_s = W * x_s + w_t \sqrt{1/c + \textstyle\sum_\text{window} \|x_s\|^2} + b

    It takes the arguments of ``nn.Conv2d``, except ``padding_mode``, and pads with the origin. Each
    pixel of an ``(N, C, H, W)`` map is a point. Channel counts are dimensions, so a stored time
    adds one. ``time_weight`` starts at zero, where the layer equals its twin. ``groups`` makes W
    block diagonal; the time is still that of all channels together.

    >>> conv = hm.nn.LorentzConv2d(3, 8, 3, stride=2, padding=1, manifold=hm.Lorentz())
    >>> conv(hm.nn.ExpMap(conv.manifold, dim=1)(torch.randn(2, 3, 9, 9))).shape
    torch.Size([2, 9, 5, 5])
    """

    def forward(self, input: Tensor) -> Tensor:
        weights = self.weight, self.time_weight, self.bias
        window = self.stride, self.padding, self.dilation
        return lorentz_conv2d(input, *weights, *window, groups=self.groups, manifold=self.manifold)


class LorentzConvTranspose2d(_LorentzConv, nn.ConvTranspose2d):
    """:class:`LorentzConv2d` with origins between the pixels, as ``nn.ConvTranspose2d`` has zeros.

    >>> lorentz = hm.Lorentz(store_time=False)
    >>> up = hm.nn.LorentzConvTranspose2d(8, 4, 4, stride=2, padding=1, manifold=lorentz)
    >>> up(torch.randn(2, 8, 5, 5)).shape
    torch.Size([2, 4, 10, 10])
    """

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        assert not isinstance(self.padding, str)  # the twin's constructor refuses that
        extra = (
            self.output_padding
            if output_size is None
            else self._output_padding_for(input, output_size)
        )
        weights = self.weight, self.time_weight, self.bias
        window = self.stride, self.padding, extra, self.dilation
        return lorentz_conv_transpose2d(
            input, *weights, *window, groups=self.groups, manifold=self.manifold
        )

    def _output_padding_for(self, x: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        """The ``output_padding`` that gives this size."""
        least = [
            (x.shape[axis] - 1) * self.stride[axis]
            - 2 * int(self.padding[axis])
            + self.dilation[axis] * (self.kernel_size[axis] - 1)
            + 1
            for axis in (-2, -1)
        ]
        extra = [size - low for size, low in zip(output_size[-2:], least)]
        within = all(0 <= more < stride for more, stride in zip(extra, self.stride))
        if len(output_size) not in (2, x.dim()) or not within:
            raise ValueError(
                f"LorentzConvTranspose2d: output_size must be {least} plus less than the stride "
                f"{self.stride}, got {list(output_size)}"
            )
        return tuple(extra)
