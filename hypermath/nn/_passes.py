"""Exact products of a feature map ``(N, C, L)`` with a few vectors, or a few numbers a pixel.

On the CPU they are row sums and elementwise products, with temporaries that stay in the cache. On
a GPU each such pass is a trip to memory, so they are matrix products, unless TF32 would round them.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast

_BLOCK = 1 << 20  # numbers whose temporaries stay in a processor's cache
_FOLDS = 8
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


def _is_large(*tensors: Tensor) -> bool:
    """Off the CPU, fewer calls matter more than the cache."""
    return tensors[0].is_cpu and not is_fusing() and max(x.numel() for x in tensors) > _BLOCK


def blocks(*tensors: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """The same images of each tensor."""
    if not _is_large(*tensors):
        return [tensors]
    images = max(1, _BLOCK * len(tensors[0]) // max(x.numel() for x in tensors))
    return zip(*(x.split(images) for x in tensors), strict=True)


def _folded(axis: int, *factors: tuple[Tensor, Tensor]) -> Tensor:
    """The sum of these products, with the parts of an axis added up, for a sum over it."""
    count = _FOLDS if _is_large(factors[0][0]) else 1
    parts = [zip(x.chunk(count, axis), y.expand_as(x).chunk(count, axis)) for x, y in factors]
    first, *others = (pair for own in parts for pair in own)
    total = first[0] * first[1]
    for x, y in others:
        total.narrow(axis, 0, x.shape[axis]).addcmul_(x, y)
    return total


def settled(*numbers: Tensor) -> Sequence[Tensor]:
    """Numbers a pixel. Unless stacked, the compiler would work them out again for each channel."""
    return torch.stack(numbers).unbind() if is_fusing() else numbers


def joined(parts: Sequence[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    return parts[0] if len(parts) == 1 else tuple(map(torch.cat, zip(*parts, strict=True)))


def dot(x: Tensor, y: Tensor) -> Tensor:
    """Each pixel's product with its own vector, or with a common one."""
    if modes.is_traced() or modes.needs_grad(x, y) or not _is_large(x):
        return (x * y).sum(1, keepdim=True)
    if x.stride(1) == 1:
        return torch.cat([(u * v).sum(1, keepdim=True) for u, v in blocks(x, y.expand_as(x))])
    return _folded(1, (x, y)).sum(1, keepdim=True)


def square(x: Tensor, dim: int = 1, dtype: torch.dtype | None = None) -> Tensor:
    """Σ x² with no full-size temporary, for a forward pass that autograd does not follow."""
    dtype = dtype or x.dtype
    if not (x.is_cpu or is_fusing()):  # on the CPU it is slow across a strided axis, and copies
        return torch.linalg.vector_norm(x, dim=dim, keepdim=True, dtype=dtype).square_()
    if dim % x.dim() == 1 and dtype == x.dtype:
        return dot(x, x)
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
    if is_fusing():  # the compiler refuses an ``out`` in channels-last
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
    if is_fusing():
        return torch.stack([(x * a + y * b).sum(pixels) for a, b in pairs])
    return torch.stack([_folded(0, (x, a), (y, b)).sum(pixels) for a, b in pairs])
