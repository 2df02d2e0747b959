"""Lorentz batch norm's passes over a feature map, with their closed-form gradient."""

from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, wide_dtype, widen
from .._core.scalars import times
from .._engine import recompute
from .._geometry import normalization as formula
from .._geometry.normalization import Centred, Moved, Scaled
from . import _passes as passes
from ._channels import without_autocast
from ._statistics import Batch, Statistics


def normalize(
    x: Tensor,
    target: Tensor,
    gain: Tensor,
    c: Tensor | float,
    eps: float,
    source: Batch | Statistics,
) -> tuple[Tensor, Statistics]:
    """Normalise space coordinates ``(N, C, L)`` about ``target``, by given or batch statistics."""
    tensors = [x, target, gain]
    if isinstance(c, Tensor):
        c = widen(c)
        tensors.append(c)
    given = source if isinstance(source, Statistics) else ()
    closed = modes.allows_custom_backward(*tensors, *given) and not modes.needs_grad(*given)
    result, *found = (_ClosedForm.apply if closed else _plain)(eps, source, x, target, gain, c)
    return result, Statistics(*found)


class _Frame(NamedTuple):
    """The axis and β, with what the formulas need of them and of the layer."""

    basis: Tensor  # both, as rows
    wide_axis: Tensor
    gram: Tensor  # their products at c = 1, in the widest dtype
    times2: Tensor  # 1 + gram
    c: Tensor | float
    mean: formula.Mean | None
    spread: formula.Spread

    def along(self, x: Tensor) -> Tensor:
        """The multiple of the axis in a pixel. Any split is right, so it is a constant."""
        (product,) = passes.dots(x.detach(), self.basis.detach()[:1])
        return (times(product, self.c) + 1).detach() / self.times2[0, 0].detach()

    def centre(self, along: Tensor, square: Tensor, overlap: Tensor) -> Centred:
        numbers = widen(along), times(widen(square), self.c), times(widen(overlap), self.c)
        return formula.centre(*numbers, self.gram[0, 0], self.times2[0, 0], self.mean, along.dtype)

    def move(self, centred: Centred, ratio: Tensor, time: Tensor, rest_target: Tensor) -> Moved:
        target = self.gram[0, 1], self.times2[1, 1].sqrt()
        return formula.move(centred, ratio, time, times(rest_target, self.c), *target)

    def centroid(self, centred: Centred) -> Tensor:
        return (times(self.wide_axis, self.c**0.5) / centred.h).detach()


def _frame(
    eps: float,
    source: Batch | Statistics,
    x: Tensor,
    target: Tensor,
    gain: Tensor,
    c: Tensor | float,
) -> _Frame:
    if isinstance(source, Batch):
        axis, mean, variance = source.mean_pixel(x), source.mean, None
    else:
        axis, mean = cast(times(widen(source.centroid), c**-0.5), x.dtype), None
        variance = source.variance
    basis = torch.stack([axis, target])
    wide = widen(basis)
    gram = times((wide.unsqueeze(1) * wide).sum(2), c)
    spread = formula.Spread(times(gain, c**0.5), eps * c, variance, mean)
    return _Frame(basis, wide[0], gram, gram + 1, c, mean, spread)


def _plain(eps: float, source: Batch | Statistics, x: Tensor, *others: Any) -> tuple[Tensor, ...]:
    frame = _frame(eps, source, x, *others)
    (axis, target), along = frame.basis.unsqueeze(-1).unbind(), frame.along(x)
    rest = x - along * axis
    centred = frame.centre(along, passes.dot(rest, rest), passes.dot(rest, axis))
    ratio, time, variance = formula.scale_smoothly(centred, frame.spread)
    moved = frame.move(centred, ratio, time, passes.dot(rest, target))
    result = rest * ratio + (ratio * centred.from_axis) * axis + moved.from_target * target
    return result, frame.centroid(centred), variance.detach()


class _ClosedForm(torch.autograd.Function):
    """:func:`_plain` with one full-size tensor each way, which first holds the rest."""

    @staticmethod
    def forward(
        ctx: Any,
        eps: float,
        source: Batch | Statistics,
        x: Tensor,
        target: Tensor,
        gain: Tensor,
        c: Tensor | float,
    ) -> tuple[Tensor, ...]:
        frame, result, parts = _frame(eps, source, x, target, gain, c), torch.empty_like(x), []
        basis = frame.basis
        for pixels, rest in passes.blocks(x, result):
            along = frame.along(pixels)
            torch.addcmul(pixels, along, basis[0, :, None], value=-1, out=rest)
            parts.append((along, passes.square(rest), *passes.dots(rest, basis)))
        along, square, overlap, rest_target = passes.joined(parts)
        centred = frame.centre(along, square, overlap)
        scaled = formula.scale(centred, times(square, c), frame.spread)
        moved = frame.move(centred, scaled.ratio, scaled.time, rest_target)
        for rest, ratio, *weights in passes.blocks(
            result, scaled.ratio, scaled.ratio * centred.from_axis, moved.from_target
        ):
            passes.add_(rest.mul_(ratio), basis, *weights)

        ctx.eps, ctx.source, ctx.c = eps, source, None if isinstance(c, Tensor) else c
        inputs = x, target, gain, c if ctx.c is None else None
        ctx.save_for_backward(*inputs, basis, along, *centred, *scaled, *moved)
        found = frame.centroid(centred), scaled.variance.detach()
        ctx.mark_non_differentiable(*found)
        ctx.set_materialize_grads(False)
        return result, *found

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * 6
        x, target, gain, c, basis, along, *numbers = ctx.saved_tensors
        needed = ctx.needs_input_grad[2:]
        if modes.needs_plain_backward(grad):
            c = x.new_full((), ctx.c, dtype=wide_dtype(x.device)) if c is None else c
            plain, inputs = partial(_plain, ctx.eps, ctx.source), (x, target, gain, c)
            return None, None, *recompute.gradients(plain, inputs, needed, grad, None, None)

        c, saved = ctx.c if c is None else c, iter(numbers)
        centred, scaled, moved = (
            kind(*islice(saved, len(kind.__annotations__))) for kind in (Centred, Scaled, Moved)
        )
        batch = ctx.source if isinstance(ctx.source, Batch) else None
        with without_autocast(x.device):
            z, products = _centred_products(x, grad, basis, along, centred.from_axis)
            products = tuple(times(product, c) for product in products)
            slopes = formula.slopes(
                centred, scaled, moved, products, batch and batch.mean, needed[3]
            )
            of_g, of_z = [moved.from_target], [slopes.target]
            if slopes.shared is not None:
                of_g, of_z = [*of_g, slopes.shared[0]], [*of_z, slopes.shared[1]]
            totals = _totals(grad, of_g, z, of_z)
            if batch is not None and slopes.shared is not None:
                shared = batch.share(totals[1].addcmul(slopes.shared[2].sum(), target))
                basis = torch.cat([basis, shared.unsqueeze(0)])
            for by_x, g, ratio, from_z, *weights in passes.blocks(
                z, grad, scaled.ratio, slopes.z, slopes.axis, slopes.target
            ):
                passes.add_(by_x.mul_(from_z).addcmul_(ratio, g), basis, *weights)
        # The products carry a factor c, and so do the gradients that are made of them alone.
        by_target = totals[0].addcmul(slopes.target_by_target, target)
        by_gain = times(slopes.by_factor / scaled.deviation, c**-0.5).expand_as(gain)
        by_c = None if slopes.by_log_c is None else (slopes.by_log_c / c**2).reshape(())
        return None, None, z, by_target, by_gain, by_c


def _centred_products(
    x: Tensor, grad: Tensor, basis: Tensor, along: Tensor, from_axis: Tensor
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The centred pixels z, and the gradient's products with them, the axis and β."""
    result, axis, parts = torch.empty_like(x), basis[0, :, None], []
    for pixels, z, g, steps, back in passes.blocks(x, result, grad, along, from_axis):
        torch.addcmul(pixels, steps, axis, value=-1, out=z).addcmul_(back, axis)
        parts.append((passes.dot(g, z), *passes.dots(g, basis)))
    return result, passes.joined(parts)


def _totals(grad: Tensor, of_g: list[Tensor], z: Tensor, of_z: list[Tensor]) -> Tensor:
    count = len(of_g)
    parts = [
        passes.totals(g, weights[:count], centred, weights[count:])
        for g, centred, *weights in passes.blocks(grad, z, *of_g, *of_z)
    ]
    return parts[0] if len(parts) == 1 else torch.stack(parts).sum(0)
