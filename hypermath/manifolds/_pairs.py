"""A row-wise operation on all pairs of two sets, from that operation's own formula.

It runs on the pairs' dot products, which one matrix product gives. Pairs that lie almost on one
line through the origin, and those that have no digits to spare, take it on their coordinates.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, product_dtype, wide_dtype, widen
from .._core.products import wide_product
from .._core.scalars import root, with_value
from .._engine import kernels
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._engine.gram import Gram, SeparatedGram
from .._engine.op import POINT, REGISTRY, Op
from .._engine.program.lowering import UNROLLED
from .._engine.tiles import TiledPairs
from ._chart import CHARTS, OPERATION

Side = Sequence[Tensor]

_NEAR = 1e-6
"""Under this sin² of their angle, a pair's dot products lose more than float32 can ignore."""

_NARROW, _FEW = 16, 8
"""Up to so many coordinates, or so many points in a set, a kernel can do without the product."""

_MANY = 1 << 14
"""For more pairs the product is faster all the same, if the kernel must loop over coordinates."""


class AllPairs(NamedTuple):
    """``op`` is the row-wise one. Its further arguments are a number for each of the first set."""

    op: Op
    chart: str
    timed: bool
    dtype: torch.dtype
    symmetric: bool

    def exact(self, x: Tensor, y: Tensor, numbers: Sequence[Tensor], c: Tensor) -> Tensor:
        has_spare = self.dtype != torch.float64 == wide_dtype(x.device)
        fused = kernels.are_used(x, y, c) or (
            modes.is_merely_compiled() and kernels.are_recorded(x, y, c)
        )
        can_read = x.is_cpu and not modes.is_transformed(x, y, c)
        if not has_spare or (fused and _is_small(x, y, can_read)):
            return self._directly(x, y, numbers, c, fused)
        if modes.needs_grad(x, y):  # the parts of a gradient are added up before it is rounded
            x, y = widen(x), widen(y)
        rows, columns = self._lifted(x, y, c)
        if can_read:
            entries = partial(self._mended_entries, fused)
        else:  # no value can be read, so near pairs keep the product's rounding
            entries = partial(self._entries, int(rows[0].shape[-1]))
        # With many coordinates, a tile must be large enough for its product to be efficient.
        size = min(1, 64 / x.shape[-1])
        return self._tiled(entries, [x, *rows, *numbers], [y, *columns], c, size)

    def rough(self, x: Tensor, y: Tensor, c: Tensor) -> Tensor:
        """With the product in the points' own dtype, or in that of autocast."""
        sides = []
        for z, square in self._lifted(x, y, c):
            length = square.detach().sqrt().masked_fill(square == 0, 1)
            unit = cast(z * length.reciprocal(), product_dtype(self.dtype, x.device))
            sides.append([unit, square, length])
        result = self._tiled(self._rough_entries, sides[0], sides[1], c, 1 / 16)
        if not self.symmetric:
            return result
        return result.diagonal_scatter(self._rows([x, x], c), 0, -2, -1)

    def _rows(self, tensors: Sequence[Tensor], c: Tensor) -> Tensor:
        return OPERATION((self.op.name, self.chart, self.timed), self.dtype, (*tensors, c), False)

    def _directly(
        self, x: Tensor, y: Tensor, numbers: Sequence[Tensor], c: Tensor, fused: bool
    ) -> Tensor:
        if fused and not self.symmetric:
            return self._broadcast([x, *numbers], [y], c)
        size = 1 if fused else x.shape[-1]
        return self._tiled(self._broadcast, [widen(x), *numbers], [widen(y)], c, size)

    def _tiled(
        self, entries: Callable[..., Tensor], rows: Side, columns: Side, c: Tensor, size: float
    ) -> Tensor:
        return TiledPairs(entries, len(rows), self.dtype, self.symmetric, size)(*rows, *columns, c)

    def _lifted(self, x: Tensor, y: Tensor, c: Tensor) -> list[Side]:
        """Each set's space coordinates on the hyperboloid of c = 1, and their squared norms."""
        sides = []
        for own, kind in zip([x] if self.symmetric else [x, y], self.op.arguments.values()):
            options = self.chart if kind == POINT else None, self.timed, self.dtype == torch.float64
            sides.append(_LIFT.results(options, wide_dtype(x.device), (own, c)))
        return [sides[0], sides[-1]]

    # The entries of a tile, from the tensors of its rows, those of its columns, and c.

    def _broadcast(self, rows: Side, columns: Side, c: Tensor) -> Tensor:
        (x, *numbers), (y,) = rows, columns
        return self._rows(
            [x.unsqueeze(-2), y.unsqueeze(-3), *(k.unsqueeze(-2) for k in numbers)], _for_pairs(c)
        )

    def _entries(self, terms: int | None, rows: Side, columns: Side, c: Tensor) -> Tensor:
        (_, u, *numbers), (_, v, yy) = rows, columns
        given = (
            wide_product(u, v.mT, self.dtype).unsqueeze(-1),
            yy.unsqueeze(-3),
            *(own.unsqueeze(-2) for own in numbers),
            _for_pairs(c),
        )
        return _ENTRY((self.op.name, terms), self.dtype, given, False)

    def _mended_entries(self, fused: bool, rows: Side, columns: Side, c: Tensor) -> Tensor:
        entries = self._entries(None, rows, columns, c)
        if not entries.detach().sum().isnan():
            return entries
        near = entries.isnan().nonzero().unbind(-1)
        (x, _, _, *numbers), y = rows, columns[0]
        # A pair that is picked out takes several times as long, and memory for its points.
        if len(near[0]) * max(32, x.shape[-1]) > 4 * entries.numel():
            return self._replace(symmetric=False)._directly(x, y, numbers, c, fused)
        batch = entries.shape[:-2]
        x, *numbers = (own.expand(*batch, -1, -1)[near[:-1]] for own in (x, *numbers))
        y = y.expand(*batch, -1, -1)[(*near[:-2], near[-1])]
        c = c.expand(*batch, 1, 1)[near[:-2]][..., 0] if c.dim() else c
        return entries.index_put_(near, self._rows([x, y, *numbers], c))

    def _rough_entries(self, rows: Side, columns: Side, c: Tensor) -> Tensor:
        (u, *rows), (v, *columns) = rows, columns
        given = [own.unsqueeze(-2) for own in rows] + [own.unsqueeze(-3) for own in columns]
        return _ROUGH_ENTRY(
            (self.op.name,), self.dtype, [(u @ v.mT).unsqueeze(-1), *given, _for_pairs(c)], False
        )


def _is_small(x: Tensor, y: Tensor, can_mend: bool) -> bool:
    (rows, n), columns = x.shape[-2:], y.shape[-2]
    if min(rows, columns) <= _FEW:
        return True
    return n <= _NARROW and not (can_mend and n > UNROLLED and rows * columns > _MANY)


def _for_pairs(c: Tensor) -> Tensor:
    """One number, or one for each pair of sets."""
    return c.unsqueeze(-1) if c.dim() else c


def _lift(
    dtype: torch.dtype, chart: str | None, timed: bool, exact: bool, x: Tensor, c: Tensor
) -> tuple[Tensor, Tensor]:
    """Without a chart, x holds features, which stay as they are."""
    if chart is not None:
        x = CHARTS[chart].lift(Algebra(c, dtype if exact else torch.float32, timed), x) * c.sqrt()
    return x, (x * x).sum(-1, True)


def _by_products(
    kind: type[Gram], name: str, xx: Tensor, xy: Tensor, yy: Tensor, *rest: Tensor
) -> Tensor:
    alg = kind(Algebra(rest[-1], torch.float32), [[xx], [xy, yy]])
    return REGISTRY[name].formulas["hyperboloid"](alg, *alg.vectors, *rest[:-1])


def _within(xy: Tensor, bound: Tensor, noise: float) -> Tensor:
    """Rounding takes the product of parallel vectors to either side of its bound."""
    return torch.where(xy.abs() > bound * (1 - noise), torch.where(xy < 0, -bound, bound), xy)


def _entry(
    dtype: torch.dtype,
    name: str,
    terms: int | None,
    xy: Tensor,
    yy: Tensor,
    xx: Tensor,
    *rest: Tensor,
) -> Tensor:
    """Without the number of ``terms`` in a product, it is NaN for pairs that must be done again.

    Points of exactly one norm get the most that a sum can round, so that equal ones are found.
    """
    if terms is not None:
        eps, bound = torch.finfo(xy.dtype).eps, root(xx * yy)
        usual = _within(xy, bound, max(4, math.sqrt(terms) / 2) * eps)
        xy = with_value(xy, torch.where(xx == yy, _within(xy, bound, (terms + 4) * eps), usual))
        return _by_products(Gram, name, xx, xy, yy, *rest)
    near = xy * xy > xx * yy * (1 - _NEAR)
    found = _by_products(SeparatedGram, name, xx, xy.masked_fill(near, 0), yy, *rest)
    return found.masked_fill(near, torch.nan)


def _rough_entry(dtype: torch.dtype, name: str, cosine: Tensor, *rest: Tensor) -> Tensor:
    xx, x_length, yy, y_length, c = rest
    xy = _within(cosine * x_length * y_length, root(xx * yy), torch.finfo(xx.dtype).eps)
    return _by_products(Gram, name, xx, xy, yy, c)


_LIFT, _ENTRY, _ROUGH_ENTRY = Formula(_lift), Formula(_entry), Formula(_rough_entry)
