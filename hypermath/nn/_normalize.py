"""Lorentz batch norm's passes over a feature map, with their closed-form gradient."""

import math
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._core import modes, torch_private
from .._core.dtypes import cast, cast_all, wide_dtype, widen
from .._core.scalars import times
from .._engine import recompute
from .._geometry import normalization as formula
from .._geometry.normalization import Centred, Moved, Scaled, Target
from . import _passes as passes
from ._channels import without_autocast
from ._statistics import Batch, Statistics

_Fields = TypeVar("_Fields")


def normalize(
    x: Tensor,
    bias: Tensor,
    gain: Tensor,
    c: Tensor | float,
    eps: float,
    source: Batch | Statistics,
) -> tuple[Tensor, Statistics]:
    """Normalise space coordinates ``(N, C, ...)`` about β, by given or batch statistics."""
    tensors = [x, bias, gain]
    if isinstance(c, Tensor):
        c = widen(c)
        tensors.append(c)
    given = source if isinstance(source, Statistics) else ()
    closed = not modes.needs_grad(*given)
    # With dynamic sizes, the compiler fails on the strides of a flattened and restored map.
    flat = not torch.compiler.is_compiling() or x.dim() == 2
    pixels = x.reshape(*x.shape[:2], math.prod(x.shape[2:])) if flat else x
    alone = isinstance(source, Statistics) or source.group is None
    if closed and alone and isinstance(c, Tensor) and modes.is_merely_compiled():
        _keep_whole()
        result, *found = _fused(eps, pixels, bias, gain, c, *given)
    elif closed and modes.allows_custom_backward(*tensors, *given):
        result, *found = _ClosedForm.apply(eps, source, pixels, bias, gain, c)
    else:
        result, *found = _plain(eps, source, pixels, bias, gain, c)
    return result.reshape(x.shape), Statistics(*found)


def _fused(
    eps: float, x: Tensor, bias: Tensor, gain: Tensor, c: Tensor, *given: Tensor
) -> tuple[Tensor, ...]:
    """The closed form for the compiler, which takes four times as long over the plain one."""
    source = Statistics(*given) if given else Batch(x.numel() // x.shape[1], None)
    with passes.fusing.set(True):
        # With a c of its own, or the compiler would try to fuse all the layers that read one.
        c = passes.settled(c, widen(gain.detach()).reshape(()))[0]
        return _ClosedForm.apply(eps, source, x, bias, gain, c)


@torch_private.run_while_tracing
def _keep_whole() -> None:
    """If the compiler's first stage saw the backward pass, second derivatives would be wrong."""
    torch.compiler.allow_in_graph(_fused)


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
        wide, square, overlap = cast_all([along, square, overlap], self.gram.dtype)
        numbers = wide, times(square, self.c), times(overlap, self.c)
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
    fusing = passes.is_fusing()  # a product is one call, and a row sum fuses
    gram = times((wide.unsqueeze(1) * wide).sum(2) if fusing else wide @ wide.mT, c)
    spread = formula.Spread(times(gain, c**0.5), eps * c, variance, mean)
    return _Frame(basis, wide[0], gram, gram + 1, c, mean, spread)


def _rate(bias: Tensor, c: Tensor | float) -> Tensor | float:
    """The radius of β at c = 1, over the length of the bias."""
    return (c / bias.shape[0]) ** 0.5


def _plain(
    eps: float, source: Batch | Statistics, x: Tensor, bias: Tensor, gain: Tensor, c: Tensor | float
) -> tuple[Tensor, ...]:
    ratio = times(formula.smooth_target_ratio(bias, _rate(bias, c)), c**-0.5)
    frame = _frame(eps, source, x, cast(ratio * widen(bias), x.dtype), gain, c)
    (axis, target), along = passes.columns(frame.basis, x), frame.along(x)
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
        bias: Tensor,
        gain: Tensor,
        c: Tensor | float,
    ) -> tuple[Tensor, ...]:
        target = formula.target(bias, _rate(bias, c))
        frame = _frame(eps, source, x, times(target.ratio, c**-0.5) * bias, gain, c)
        basis, along = frame.basis, frame.along(x)
        rest = passes.write_(torch.empty_like(x), x, along, passes.columns(basis, x)[0], -1)
        square, (overlap, rest_target) = passes.square(rest), passes.dots(rest, basis)
        centred = frame.centre(along, square, overlap)
        scaled = formula.scale(centred, times(square, c), frame.spread)
        moved = frame.move(centred, scaled.ratio, scaled.time, rest_target)
        from_axis = scaled.ratio * centred.from_axis
        ratio, *weights = passes.settled(scaled.ratio, from_axis, moved.from_target)
        result = passes.add_(rest.mul_(ratio), basis, *weights)

        ctx.eps, ctx.source, ctx.c = eps, source, None if isinstance(c, Tensor) else c
        ctx.fused = passes.fusing.on
        inputs = x, bias, gain, c if ctx.c is None else None
        ctx.save_for_backward(*inputs, basis, along, *centred, *scaled, *moved, *target)
        found = frame.centroid(centred), scaled.variance.detach()
        ctx.mark_non_differentiable(*found)
        ctx.set_materialize_grads(False)
        return result, *found

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * 6
        x, bias, gain, c, basis, along, *numbers = ctx.saved_tensors
        needed = ctx.needs_input_grad[2:]
        # The compiler's trace of this very pass is no reason to leave it.
        if torch.is_grad_enabled() or (not ctx.fused and modes.needs_plain_backward(grad)):
            c = x.new_full((), ctx.c, dtype=wide_dtype(x.device)) if c is None else c
            plain, inputs = partial(_plain, ctx.eps, ctx.source), (x, bias, gain, c)
            return None, None, *recompute.gradients(plain, inputs, needed, grad, None, None)

        c = ctx.c if c is None else c
        centred, scaled = _next(Centred, numbers), _next(Scaled, numbers)
        moved, target = _next(Moved, numbers), _next(Target, numbers)
        batch = ctx.source if isinstance(ctx.source, Batch) else None
        with without_autocast(x.device), passes.fusing.set(ctx.fused):
            axis = passes.columns(basis, x)[0]
            along, back = passes.settled(along, centred.from_axis)
            z = passes.write_(torch.empty_like(x), x, along, axis, -1).addcmul_(back, axis)
            products = tuple(times(p, c) for p in (passes.dot(grad, z), *passes.dots(grad, basis)))
            slopes = formula.slopes(
                centred, scaled, moved, products, batch and batch.mean, needed[3]
            )
            more = slopes.shared[:2] if slopes.shared else ()
            weights = passes.settled(moved.from_target, slopes.target, *more)
            totals = passes.totals(grad, weights[::2], z, weights[1::2])
            if batch is not None and slopes.shared is not None:
                shared = batch.share(totals[1].addcmul(slopes.shared[2].sum(), basis[1]))
            else:
                shared = torch.zeros_like(bias)
            ratio, from_z, *rest = passes.settled(
                scaled.ratio, slopes.z, slopes.axis, slopes.target
            )
            by_x = passes.write_(z, shared.view_as(axis), from_z, z).addcmul_(ratio, grad)
            by_x = passes.add_(by_x, basis, *rest)
        # The products carry a factor c, and so do the gradients that are made of them alone.
        by_target = totals[0].addcmul(slopes.target_by_target, basis[1], value=-1)
        by_target = times(by_target, c**-0.5)  # by β at c = 1
        bend, along_bias = target.bend(_rate(bias, c), moved.time), (by_target * bias).sum()
        outward = (bend * along_bias).div_(target.length.square())
        by_bias = (target.ratio * by_target).addcmul_(outward, bias, value=-1)
        by_gain = times(slopes.by_factor / scaled.deviation, c**-0.5).reshape(gain.shape)
        by_c = None
        if slopes.by_log_c is not None:
            by_c = ((slopes.by_log_c / c - bend * along_bias / 2) / c).reshape(())
        return None, None, by_x, by_bias, by_gain, by_c


def _next(kind: type[_Fields], tensors: list[Tensor]) -> _Fields:
    return kind(*[tensors.pop(0) for _ in kind.__annotations__])
