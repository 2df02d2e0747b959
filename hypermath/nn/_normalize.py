"""Lorentz batch norm's passes over a feature map.

They are row sums and elementwise products. A matrix product would be rounded by TF32.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, wide_dtype, widen
from .._engine import recompute
from .._geometry.normalization import Average, coefficients

_BLOCK = 1 << 18  # numbers whose temporaries stay in a processor's cache

Formula = Callable[..., tuple[Tensor, ...]]


class Statistics(NamedTuple):
    """A centroid's space coordinates and the mean squared distance to it, both at c = 1."""

    centroid: Tensor
    variance: Tensor


def normalize(
    x: Tensor,
    c: Tensor,
    gain: Tensor,
    target: Tensor,
    eps: float,
    given: Statistics | None,
    average: Average,
) -> tuple[Tensor, Statistics]:
    """Normalise space coordinates ``(N, C, L)`` about ``target``, by given or batch statistics."""
    c = cast(c, wide_dtype(x.device))
    axis = average(x).flatten() if given is None else (given.centroid / c.sqrt()).to(x.dtype)
    basis = torch.stack([axis, target]).unsqueeze(-1)
    wide = widen(basis)
    gram = ((wide * wide.transpose(0, 2)).sum(1) * c).to(x.dtype)
    known = None if given is None else given.variance.to(x.dtype, copy=True)
    inputs = x, basis, gram, gain, c
    route = _InBlocks.apply if modes.allows_custom_backward(*inputs) else _plain
    result, h, variance = route(partial(coefficients, known, eps, average), *inputs)
    return result, Statistics(axis * (c.sqrt() / h), variance)


def _dot(u: Tensor, v: Tensor) -> Tensor:
    return (u * v).sum(1, keepdim=True)


def _along(x: Tensor, axis: Tensor, gram: Tensor, c: Tensor) -> Tensor:
    """The multiple of the axis that a pixel is split into. Any is right, so it is a constant."""
    return _dot(x.detach(), axis.detach()) * (c / (1 + gram[0, 0])).detach()


def _products(u: Tensor, rest: Tensor, basis: Tensor) -> tuple[Tensor, ...]:
    """With the three vectors that a result is made of: the rest, the axis and β."""
    return _dot(u, rest), _dot(u, basis[0]), _dot(u, basis[1])


def _plain(
    formula: Formula, x: Tensor, basis: Tensor, gram: Tensor, gain: Tensor, c: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    axis, target = basis
    along = _along(x, axis, gram, c)
    rest = x - along * axis
    *weights, h, variance = formula(along, *_products(rest, rest, basis), gram, gain, c)
    return rest * weights[0] + weights[1] * axis + weights[2] * target, h, variance


def _blocks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The same images of each tensor. Off the CPU, fewer calls matter more than the cache."""
    first = tensors[0]
    if not first.is_cpu or first.numel() <= _BLOCK:
        return iter([tensors])
    images = max(1, _BLOCK // first[0].numel())
    return zip(*(x.split(images) for x in tensors), strict=True)


def _joined(parts: list[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    return parts[0] if len(parts) == 1 else tuple(map(torch.cat, zip(*parts, strict=True)))


class _InBlocks(torch.autograd.Function):
    """:func:`_plain` with one full-size tensor each way, which first holds the rest.

    The formula's dozens of numbers a pixel would rival the channels if they were saved, so the
    backward pass finds them again.
    """

    @staticmethod
    def forward(ctx: Any, formula: Formula, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, basis, gram, _, c = inputs
        (axis, target), result, parts = basis, torch.empty_like(x), []
        for pixels, rest in _blocks(x, result):
            along = _along(pixels, axis, gram, c)
            torch.addcmul(pixels, along, axis, value=-1, out=rest)
            parts.append((along, *_products(rest, rest, basis)))
        numbers = _joined(parts)
        *weights, h, variance = formula(*numbers, *inputs[2:])
        for rest, from_rest, from_axis, from_target in _blocks(result, *weights):
            rest.mul_(from_rest).addcmul_(from_axis, axis).addcmul_(from_target, target)
        ctx.formula = formula
        ctx.save_for_backward(*inputs, *numbers)
        ctx.mark_non_differentiable(h, variance)
        return result, h, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        x, basis, *constants, along, square, overlap, rest_target = ctx.saved_tensors
        needed = ctx.needs_input_grad[1:]
        if modes.needs_plain_backward(grad):
            plain = partial(_plain, ctx.formula)
            return None, *recompute.gradients(
                plain, (x, basis, *constants), needed, grad, None, None
            )

        (axis, target), by_x, parts = basis, torch.empty_like(x), []
        for pixels, rest, g, steps in _blocks(x, by_x, grad, along):
            torch.addcmul(pixels, steps, axis, value=-1, out=rest)
            parts.append(_products(g, rest, basis))
        leaves = [t.detach().requires_grad_() for t in (square, overlap, rest_target)]
        leaves += [t.detach().requires_grad_(n) for t, n in zip(constants, needed[2:], strict=True)]
        with torch.enable_grad():
            weights = ctx.formula(along, *leaves)[:3]
        found = iter(
            torch.autograd.grad(weights, [t for t in leaves if t.requires_grad], _joined(parts))
        )
        by_square, *by_dots = (next(found) for _ in range(3))

        by_basis = torch.zeros_like(basis)
        for rest, g, steps, by_square2, by_overlap, by_target, a, b, e in _blocks(
            by_x, grad, along, 2 * by_square, *by_dots, *weights
        ):
            by_basis[1] += (g * e).addcmul_(by_target, rest).sum((0, 2)).unsqueeze(-1)
            to_axis = (g * b).addcmul_(by_overlap, rest)
            rest.mul_(by_square2).addcmul_(a, g).addcmul_(by_overlap, axis).addcmul_(
                by_target, target
            )
            by_basis[0] += to_axis.addcmul_(steps, rest, value=-1).sum((0, 2)).unsqueeze(-1)
        return None, by_x, by_basis, *(next(found) if need else None for need in needed[2:])
