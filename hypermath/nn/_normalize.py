"""The arithmetic of Lorentz batch norm.

Log, transport, scale, transport and exp amount to a boost from the centroid μ to the origin, a
radial scaling, and a boost to β. So each output is ``a * rest + b * μ + e * β`` with three numbers
a pixel, where ``rest`` is the pixel less a multiple of μ. Taking dot products of that rest, and not
of the pixel, keeps a tight batch far from the origin exact. It is the only full-size tensor saved.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _modes
from .._scalars import sinhc, wide_dtype
from ..manifolds import _hyperboloid as hyperboloid
from ._channels import add_vectors, channel_dots, square_norm

Average = Callable[[Tensor], Tensor]
"""The mean over the batch and the pixels, keeping both axes."""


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
    axis = average(x).flatten() if given is None else (given.centroid / c.sqrt()).to(x.dtype)
    basis = torch.stack([axis, target])
    wide = basis.to(wide_dtype(x.device))
    gram = (wide @ wide.mT * c).to(x.dtype)
    along = channel_dots(basis[:1].detach(), x.detach()) * (c / (1 + gram[0, 0])).detach()
    rest = add_vectors(x, basis[:1], -along)

    known = None if given is None else given.variance.to(x.dtype, copy=True)
    coefficients = partial(_coefficients, along, known, eps, average)
    inputs = channel_dots(basis, rest), square_norm(rest, 1), gram, gain, c
    if _modes.allows_custom_backward(*inputs) and _modes.needs_grad(*inputs):
        from_rest, weights, h, variance = _Recomputed.apply(coefficients, *inputs)
    else:
        from_rest, weights, h, variance = coefficients(*inputs)
    result = add_vectors(rest * from_rest, basis, weights, overwrite=True)
    return result, Statistics(axis * (c.sqrt() / h), variance)


def _coefficients(
    along: Tensor,
    variance: Tensor | None,
    eps: float,
    average: Average,
    dots: Tensor,
    rest_square: Tensor,
    gram: Tensor,
    gain: Tensor,
    c: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The weights of the rest and of the basis, the divisor of the centroid, and the variance."""
    axis_square, axis_target, target_square = gram[0, 0], gram[0, 1], gram[1, 1]
    (overlap, rest_target), rest_square = (dots * c).split(1, 1), rest_square * c
    square = rest_square + along * (2 * overlap + along * axis_square)

    def relate(h: Tensor | float) -> hyperboloid.Pair:
        """Each pixel and the point ``axis / h``. Only numbers are needed, and no vectors."""
        centre_square, steps, unused = axis_square / (h * h), along * h, gram
        centre = hyperboloid.Base(unused, centre_square, 1 + centre_square)
        return hyperboloid.relate(
            centre, square, steps, steps - 1, unused, overlap / h, rest_square
        )

    p, h = relate(1.0), gram.new_ones(())
    if variance is None:
        h = hyperboloid.mean_norm(p.base, average(p.spread).squeeze())
        p = relate(h)
    shrink = hyperboloid.log_factor(p.spread)  # d / sinh d
    distances = 4 * p.spread * shrink * ((1 + p.spread) * shrink)
    variance = average(distances).squeeze() if variance is None else variance.squeeze()

    # At the origin the pixel is rest + from_axis * axis, of length sinh d. Move it to stretch * d.
    from_axis = hyperboloid.along_at_origin(p.base, hyperboloid.heading(p)) / h
    stretch = gain / (variance / c + eps).sqrt().to(gain.dtype)
    ratio = stretch * sinhc(stretch * stretch * distances, stop=hyperboloid.max_radius(gain.dtype))
    from_rest, time = ratio * shrink, (1 + ratio * distances * ratio).sqrt()
    lean = from_rest * (rest_target + from_axis * axis_target)
    from_target = time + lean / (1 + (1 + target_square).sqrt())
    return from_rest, torch.cat([from_rest * from_axis, from_target], 1), h, variance


class _Recomputed(torch.autograd.Function):
    """Save only the inputs. The formula's dozens of numbers a pixel would rival the channels.

    ``torch.utils.checkpoint`` does this too, but takes seconds to import its compiler.
    """

    @staticmethod
    def forward(ctx: Any, formula: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> Any:
        ctx.formula = formula
        ctx.save_for_backward(*inputs)
        results = formula(*inputs)
        ctx.mark_non_differentiable(*results[2:])
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        again, needed = torch.is_grad_enabled(), ctx.needs_input_grad[1:]
        with torch.enable_grad():
            inputs = [x.view_as(x) for x in ctx.saved_tensors]  # partial, not total, derivatives
            results = ctx.formula(*inputs)[:2]
        live = [(r, g) for r, g in zip(results, grads, strict=False) if r.requires_grad]
        wanted = [x for x, need in zip(inputs, needed, strict=True) if need]
        outputs, seeds = zip(*live, strict=True)
        found = iter(torch.autograd.grad(outputs, wanted, seeds, create_graph=again))
        return None, *(next(found) if need else None for need in needed)
