"""The operations that mix coordinates: a kernel leads to a flat space, and another back."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import wide_dtype, widen
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._engine.tracing import use_doubled_digits
from .._geometry.radial import product
from . import _operations as ops
from ._chart import CHARTS, OPERATION
from ._curvature import flaws

Model = tuple[str, bool]
"""A chart's name, and whether points have a time."""


def _matvec(model: Model, dtype: torch.dtype, m: Tensor, x: Tensor, c: Tensor) -> Tensor:
    features = OPERATION((ops.TO_EUCLIDEAN.name, *model), wide_dtype(x.device), (x, c))
    return OPERATION((ops.FROM_EUCLIDEAN.name, *model), dtype, (product(m, features), c))


def _givens(model: Model, dtype: torch.dtype, x: Tensor, angles: Tensor, c: Tensor) -> Tensor:
    if dtype == torch.float64 and not CHARTS[model[0]].rotations_are_linear:
        return _givens_at_once(model, dtype, (x, angles, c))
    return _givens_in_steps(model, dtype, x, angles, c)


@Formula
def _givens_at_once(dtype: torch.dtype, name: str, timed: bool, *tensors: Tensor) -> Tensor:
    """For coordinates that are finer than the hyperboloid's, which must then not be rounded."""
    use_doubled_digits()
    return _givens_in_steps((name, timed), dtype, *tensors)


def _givens_in_steps(
    model: Model, dtype: torch.dtype, x: Tensor, angles: Tensor, c: Tensor
) -> Tensor:
    angles, v = widen(angles), _turnable(model, wide_dtype(x.device), (x, c))
    return _point_of(model, dtype, (turned(v, angles.cos(), angles.sin()), c))


LINEAR_MAPS: dict[str, Callable[..., Tensor]] = {
    ops.MOBIUS_MATVEC.name: _matvec,
    ops.GIVENS.name: _givens,
}


@Formula
def _turnable(dtype: torch.dtype, name: str, timed: bool, x: Tensor, c: Tensor) -> Tensor:
    """Coordinates on which rotations are linear. A model's own keep the gradients exact."""
    chart, x = CHARTS[name], torch.broadcast_tensors(x, c)[0]
    space = chart.lift(Algebra(c + flaws(c), dtype, timed), x)
    if not chart.rotations_are_linear:
        return space
    return x[..., int(timed) :] + 0 * space.detach().sum(-1, True) + flaws(c)


@Formula
def _point_of(dtype: torch.dtype, name: str, timed: bool, v: Tensor, c: Tensor) -> Tensor:
    chart, alg = CHARTS[name], Algebra(c, dtype, timed)
    if chart.rotations_are_linear and name != "hyperboloid":
        return chart.evaluate(ops.PROJX, alg, [v])
    return chart.lower(alg, v)


@Formula
def _turned_pair(dtype: torch.dtype, pair: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = pair.split(1, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


def turned(v: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The coordinates (2i, 2i + 1) by the i-th angle. Any that are left over stay."""
    count = cos.shape[-1]
    pairs, rest = v.split([2 * count, v.shape[-1] - 2 * count], -1)
    is_fused = not torch.compiler.is_compiling() and modes.tracing.trace is not None
    if is_fused:  # rows keep their axes
        each = zip(pairs.split(2, -1), cos.split(1, -1), sin.split(1, -1))
        parts = [_turned_pair((), v.dtype, own) for own in each]
    else:
        given = pairs.unflatten(-1, (count, 2)), cos.unsqueeze(-1), sin.unsqueeze(-1)
        parts = [_turned_pair((), v.dtype, given).flatten(-2)]
    if rest.shape[-1]:
        parts.append(torch.broadcast_tensors(rest, cos.sum(-1, True))[0])
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]
