"""Exact products of a feature map ``(N, C, L)`` with a few vectors, or a few numbers a pixel.

On the CPU they are row sums and elementwise products, over blocks that stay in the cache. On a GPU
each such pass is a trip to memory, so they are matrix products there, unless TF32 would round them.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast

_BLOCK = 1 << 20  # numbers whose temporaries stay in a processor's cache
_WITH_PRODUCTS = ("cuda", "meta")

fusing = modes.Switch()
"""On while the compiler's later stages follow a closed form, where torch 2.9 would not tell."""


def is_fusing() -> bool:
    return torch.compiler.is_compiling() or fusing.on


def _takes_products(x: Tensor) -> bool:
    return (
        x.device.type in _WITH_PRODUCTS
        and not (is_fusing() or modes.is_traced() or modes.is_autocast(x.device))
        and not torch.is_grad_enabled()
        and x.shape[2] > 1
        and torch.backends.cuda.matmul.fp32_precision != "tf32"
    )


def blocks(*tensors: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """The same images of each tensor. Off the CPU, fewer calls matter more than the cache."""
    if is_fusing():
        return [tensors]
    first = tensors[0]
    size = max(x.numel() for x in tensors)
    if not first.is_cpu or size <= _BLOCK:
        return [tensors]
    images = max(1, _BLOCK * len(first) // size)
    return zip(*(x.split(images) for x in tensors), strict=True)


def settled(*numbers: Tensor) -> Sequence[Tensor]:
    """Numbers a pixel. Unless stacked, the compiler would work them out again for each channel."""
    return torch.stack(numbers).unbind() if is_fusing() else numbers


def joined(parts: Sequence[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    return parts[0] if len(parts) == 1 else tuple(map(torch.cat, zip(*parts, strict=True)))


def dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(1, keepdim=True)


def square(x: Tensor, dim: int = 1, dtype: torch.dtype | None = None) -> Tensor:
    """Σ x² with no full-size temporary, for a forward pass that autograd does not follow."""
    dtype = dtype or x.dtype
    if not (
        x.is_cpu or is_fusing()
    ):  # on the CPU this norm is slow across a strided axis, and copies to widen
        return torch.linalg.vector_norm(x, dim=dim, keepdim=True, dtype=dtype).square_()
    parts = [(x,)] if dim % x.dim() == 0 else blocks(x)
    return joined([(cast(part, dtype).square().sum(dim, keepdim=True),) for (part,) in parts])[0]


def columns(basis: Tensor, x: Tensor) -> tuple[Tensor, ...]:
    """The rows of ``(K, C)``, each laid along the channels of x."""
    return basis.view(*basis.shape, *[1] * (x.dim() - 2)).unbind()


def dots(x: Tensor, basis: Tensor) -> tuple[Tensor, ...]:
    """Each pixel's product with each row of ``(K, C)``."""
    if _takes_products(x):
        return torch.bmm(basis.expand(len(x), -1, -1), x).split(1, 1)
    return tuple([dot(x, vector) for vector in columns(basis, x)])


def write_(out: Tensor, base: Tensor, first: Tensor, second: Tensor, sign: int = 1) -> Tensor:
    if is_fusing():  # which refuses an ``out`` in channels-last
        return out.copy_(torch.addcmul(base, first, second, value=sign))
    return torch.addcmul(base, first, second, value=sign, out=out)


def add_(x: Tensor, basis: Tensor, *weights: Tensor) -> Tensor:
    """Add the rows of ``(K, C)`` to each pixel, by its K weights."""
    if _takes_products(x):
        return x.baddbmm_(basis.mT.expand(len(x), -1, -1), torch.cat(weights, 1))
    for weight, vector in zip(weights, columns(basis, x)):
        x.addcmul_(weight, vector)
    return x


def totals(x: Tensor, of_x: Sequence[Tensor], y: Tensor, of_y: Sequence[Tensor]) -> Tensor:
    """``(K, C)``: the sums over all pixels of x and y, by each of K pairs of weights."""
    if _takes_products(x):
        by_image = torch.bmm(torch.cat(list(of_x), 1), x.mT)
        return by_image.baddbmm_(torch.cat(list(of_y), 1), y.mT).sum(0)
    pairs, pixels = zip(of_x, of_y), [0, *range(2, x.dim())]
    return torch.stack([(x * a).addcmul_(b, y).sum(pixels) for a, b in pairs])
