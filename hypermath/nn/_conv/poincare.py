"""The Poincaré convolution, without unfolding.

A window's points are joined in the tangent space at the origin. So the joined point's products with
the weights are an ordinary convolution, and its radius follows from a box sum over one channel.
"""

import math

import torch
from torch import Tensor, nn

from ..._core.dtypes import result_dtype, working_dtype
from ..._core.elementary import cosh
from ..._core.scalars import tanh
from ..._engine.algebra import Algebra
from ..._engine.formula import Formula, Wide
from ..._geometry import planes
from ..._geometry.radial import ball_log0_ratio
from ...manifolds import PoincareBall
from ...manifolds._checks import check_manifold
from ...manifolds._watching import watchable
from .._base import refuse_argument
from .._features import check_features, from_rows, to_rows
from .._planes import point_at_distances
from .windows import Size, as_channel, box_sum

_LAYER = "PoincareConv2d"


@watchable(gives=-3)
def poincare_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    *,
    manifold: PoincareBall,
) -> Tensor:
    """:class:`~hypermath.nn.PoincareConv2d`, with ``weight`` ``(out, in, kH, kW)``.

    >>> ball = hm.PoincareBall()
    >>> x, weight = 0.1 * torch.randn(2, 3, 9, 9), torch.randn(8, 3, 3, 3)
    >>> hm.nn.functional.poincare_conv2d(x, weight, manifold=ball).shape
    torch.Size([2, 8, 7, 7])
    """
    check_manifold(_LAYER, "manifold", manifold, PoincareBall)
    check_features(_LAYER, x, manifold, -3, weight.shape[1], axes=(3, 4))
    dtype, c, joining = result_dtype(x), manifold.c, (_joining_factor(weight.shape),)
    work = working_dtype(dtype)
    tangents, squares = _tangents.results(joining, work, (to_rows(x, -3), c))
    normals, lengths = _normals.results((), work, (weight.flatten(1),))
    kernel = normals.view(weight.shape)
    products = torch.conv2d(from_rows(tangents, -3), kernel, None, stride, padding, dilation)
    squares = box_sum(as_channel(squares, -3), weight.shape[2:], stride, padding, dilation)
    offsets = () if bias is None else _offsets.results((), work, (bias, c))
    tensors = to_rows(products, -3), to_rows(squares, -3), lengths.squeeze(-1), *offsets
    return from_rows(point_at_distances(_distances((), work, tensors), manifold, dtype), -3)


@Formula
def _tangents(dtype: torch.dtype, joining: float, x: Tensor, c: Tensor) -> tuple[Tensor, Wide]:
    """Each pixel's part of a joined vector, at c = 1, and its square."""
    alg = Algebra(c, dtype)
    square = alg.square(x)
    ratio = ball_log0_ratio(alg, x, square) * (2 * joining)
    return x * (ratio * c.sqrt()), Wide(square * ratio * ratio)


@Formula
def _normals(dtype: torch.dtype, weight: Tensor) -> tuple[Tensor, Wide]:
    normal, length = planes.unit_normal(weight)
    return normal, Wide(length)


@Formula
def _offsets(dtype: torch.dtype, bias: Tensor, c: Tensor) -> tuple[Wide, Wide]:
    offset = bias * (2 * c.sqrt())
    return Wide(tanh(offset)), Wide(cosh(offset))


@Formula
def _distances(
    dtype: torch.dtype,
    product: Tensor,
    square: Tensor,
    length: Tensor,
    tanh_offset: Tensor | float = 0.0,
    cosh_offset: Tensor | float = 1.0,
) -> Wide:
    """Those of :class:`PoincareLinear`, from the joined vector's products and its square."""
    return Wide(planes.tangent_distance(product, square, tanh_offset, cosh_offset) * (2 * length))


def _joining_factor(shape: torch.Size) -> float:
    """β(MC) / β(C) for M pixels of C channels, with β(n) = B(n/2, 1/2). It is about 1 / √M."""

    def log_beta(n: int) -> float:
        return math.lgamma(n / 2) - math.lgamma((n + 1) / 2)

    return math.exp(log_beta(math.prod(shape[1:])) - log_beta(shape[1]))


class PoincareConv2d(nn.Conv2d):
    r"""The Poincaré convolution of Shimizu et al. (2021).

    The M points of C channels under the kernel are joined into one, which then passes a
    :class:`PoincareLinear`. With :math:`\beta_n = B(n/2, 1/2)`, the joined point is

    .. math:: \exp_0\left(\frac{\beta_{MC}}{\beta_C} [\log_0 x_1; \dots; \log_0 x_M]\right)

    It takes the arguments of ``nn.Conv2d``, except ``groups`` and ``padding_mode``, and pads with
    the origin. Near the origin, a new layer acts as a new twin without a bias does. The products
    with the weights are taken in the input's dtype, as the twin's are.

    >>> conv = hm.nn.PoincareConv2d(3, 8, 3, stride=2, padding=1, manifold=hm.PoincareBall())
    >>> conv(hm.nn.ExpMap(conv.manifold, dim=1)(torch.randn(2, 3, 9, 9))).shape
    torch.Size([2, 8, 5, 5])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] | str = 0,
        dilation: int | tuple[int, int] = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: PoincareBall,
    ) -> None:
        check_manifold(_LAYER, "manifold", manifold, PoincareBall)
        refuse_argument(_LAYER, "groups", groups, 1, "a pixel's channels are one point")
        refuse_argument(
            _LAYER, "padding_mode", padding_mode, "zeros", "the layer pads with the origin"
        )
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, bias=bias, device=device, dtype=dtype)
        self.manifold = manifold

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.weight[0].numel()) / (2 * _joining_factor(self.weight.shape))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        window = self.stride, self.padding, self.dilation
        return poincare_conv2d(input, self.weight, self.bias, *window, manifold=self.manifold)
