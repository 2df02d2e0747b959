"""Run a formula on large inputs with few full-size temporaries, forward and backward.

Autograd allocates a full-size tensor for every product and every gradient of one. But the gradient
of a linear combination, or of a dot product, is again a linear combination. So the tape lets
autograd differentiate only the per-row scalars, carries vector gradients as lists of terms, and
writes each input's gradient once.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.dtypes import cast, widen
from .._core.memory import empty
from .algebra import Algebra, Term
from .products import RowProducts, blocking, row_product


class _Product(NamedTuple):
    u: Tensor
    v: Tensor
    value: Tensor


class _Combination(NamedTuple):
    terms: Sequence[Term]
    value: Tensor
    settle: Callable[[Sequence[Term], Tensor], Tensor] | None = None  # makes its gradient one term


class _Stage(NamedTuple):
    """Steps whose dot products get their gradients from one pass of autograd.

    A stage starts at a combination with differentiable coefficients, because earlier dot products
    feed those coefficients, and later ones may be taken of the result.
    """

    combinations: list[_Combination]
    products: list[_Product]


class Tape(Algebra):
    """An :class:`Algebra` on detached vectors of one shape, which records what it computes."""

    def __init__(self, c: Tensor, dtype: torch.dtype, timed: bool) -> None:
        super().__init__(c, dtype, timed)
        self._stages = [_Stage([], [])]
        self._padded: dict[int, Tensor] = {}
        self._products = RowProducts()
        self._output: tuple[Tensor, Tensor | None] | None = None

    def combine(self, *terms: Term, overwrite: bool = False) -> Tensor:
        first = terms[0][1]
        if overwrite:
            value = first.detach()  # a new name for the same memory
            _add_terms(value, terms[1:])
            self._padded[id(value)] = self._padded.pop(id(first))
        else:
            padded, value = _allocate(first, self.timed)
            self._padded[id(value)] = padded
            _write_terms(value, terms)
        if any(isinstance(weight, Tensor) and weight.requires_grad for weight, _ in terms):
            self._stages.append(_Stage([], []))
        self._stages[-1].combinations.append(_Combination(terms, value))
        return value

    def less(self, v: Tensor, weight: Tensor, x: Tensor, overwrite: bool = False) -> Tensor:
        return self.combine((1.0, v), (-weight, x), overwrite=overwrite)

    def output(self, vector: Tensor, time: Tensor | None = None) -> Tensor:
        if id(vector) not in self._padded:
            vector = self.combine((1.0, vector))
        self._output = vector, time
        padded = self._padded[id(vector)]
        if time is not None:
            padded[..., :1] = time.detach()
        return padded

    def gradient(self, terms: Sequence[Term], timed: bool) -> Tensor:
        (weight, vector), alone = terms[0], len(terms) == 1
        finished = alone and not isinstance(weight, Tensor) and weight == 1 and timed == self.timed
        if finished and id(vector) in self._padded:
            padded = self._padded.pop(id(vector))
        else:
            padded, space = _allocate(vector, timed)
            _write_terms(space, terms)
        if timed:
            padded.select(-1, 0).zero_()
        return padded

    def perturb(self, v: Tensor, zero: Tensor, x: Tensor) -> Tensor:
        value = v.detach()  # a new name for the same memory
        self._stages.append(_Stage([_Combination([(1.0, v), (zero, x)], value, _sum)], []))
        self._products.alias(value, v)
        return value

    def _fix_length(self, v: Tensor) -> Tensor:
        value = v.detach()
        self._stages[-1].combinations.append(_Combination([(1.0, v)], value, self._across))
        self._products.alias(value, v)
        return value

    def _across(self, terms: Sequence[Term], axis: Tensor) -> Tensor:
        """The combination, less its part along ``axis``."""
        total, square = _sum(terms, axis), self._products.of(axis, axis, axis.dtype)
        square = square.masked_fill(square == 0, 1)
        for _ in range(2):
            total.addcmul_(row_product(total, axis, axis.dtype) / square, axis, value=-1)
        return total

    def _product(self, u: Tensor, v: Tensor, dtype: torch.dtype) -> Tensor:
        leaf = self._products.of(u, v, dtype).detach().requires_grad_(torch.is_grad_enabled())
        self._stages[-1].products.append(_Product(u, v, leaf))
        return leaf

    def _by_rows(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        axis, step = blocking(x)
        return torch.cat([function(block) for block in x.split(step, axis)], axis)

    def backward(
        self,
        result: Tensor,
        grad: Tensor,
        vectors: Sequence[tuple[Tensor, bool]],
        scalars: Sequence[Tensor],
    ) -> list[Tensor | None]:
        """The gradients of input ``vectors``, each with a time column or not, then ``scalars``."""
        gradients: dict[int, dict[int, Term]] = defaultdict(dict)
        seeds: list[tuple[Tensor, Tensor]] = []

        def add(target: Tensor, weight: Tensor | float, vector: Tensor) -> None:
            terms = gradients[id(target)]
            if id(vector) in terms:
                weight = weight + terms[id(vector)][0]
            terms[id(vector)] = weight, vector

        if self._output is None:
            seeds.append((result, grad))
        else:
            vector, time = self._output
            add(vector, 1.0, grad if time is None else grad[..., 1:])
            if time is not None:
                seeds.append((time, grad[..., :1]))

        for stage in reversed(self._stages):
            slopes = _differentiate(seeds, [product.value for product in stage.products])
            for (u, v, _), slope in zip(stage.products, slopes, strict=True):
                if slope is not None:
                    add(u, slope, v)
                    add(v, slope, u)
            for terms, value, settle in reversed(stage.combinations):
                incoming = list(gradients[id(value)].values())
                if settle is not None and incoming:
                    incoming = [(1.0, settle(incoming, value))]
                for weight, vector in terms:
                    for factor, direction in incoming:
                        add(vector, factor * weight, direction)
                    if incoming and isinstance(weight, Tensor) and weight.requires_grad:
                        parts = [factor * self._products.of(d, vector) for factor, d in incoming]
                        seeds.append((weight, sum(parts[1:], parts[0])))

        found = [([*gradients[id(v)].values()], timed) for v, timed in vectors]
        written = [
            self.gradient(_fitted(terms), timed) if terms else None for terms, timed in found
        ]
        return written + _differentiate(seeds, scalars)


def _differentiate(
    seeds: Sequence[tuple[Tensor, Tensor]], leaves: Sequence[Tensor]
) -> list[Tensor | None]:
    live = [(value, grad.sum_to_size(value.shape)) for value, grad in seeds if value.requires_grad]
    if not live or not leaves:
        return [None] * len(leaves)
    values, grads = zip(*live, strict=True)
    return list(torch.autograd.grad(values, leaves, grads, retain_graph=True, allow_unused=True))


def _sum(terms: Sequence[Term], like: Tensor) -> Tensor:
    total = empty(like.shape, like)
    _write_terms(total, _fitted(terms))
    return total


def _allocate(like: Tensor, timed: bool) -> tuple[Tensor, Tensor]:
    """An empty tensor, with room for time if asked, and its space part."""
    padded = empty((*like.shape[:-1], like.shape[-1] + timed), like)
    return padded, padded[..., 1:] if timed else padded


def _write_terms(out: Tensor, terms: Sequence[Term]) -> None:
    (weight, vector), *rest = terms
    if isinstance(weight, Tensor) or weight != 1 or not rest:
        torch.mul(vector, _constant(weight, out), out=out)
    else:
        (weight, second), *rest = rest
        torch.addcmul(vector, _constant(weight, out), second, out=out)
    _add_terms(out, rest)


def _add_terms(out: Tensor, terms: Sequence[Term]) -> None:
    for weight, vector in terms:
        out.addcmul_(_constant(weight, out), vector)


def _constant(weight: Tensor | float, like: Tensor) -> Tensor:
    if isinstance(weight, Tensor):
        return cast(weight.detach(), like.dtype)
    return like.new_full((), weight)


def _fitted(terms: Sequence[Term]) -> Sequence[Term]:
    """The same sum, with weights that fit the vectors' dtype. That of a tiny vector may not.

    The tape runs on the CPU alone, so looking at them makes nothing wait.
    """
    dtype = terms[0][1].dtype
    wide = [w for w, _ in terms if isinstance(w, Tensor) and w.dtype != dtype]
    if not wide or not (torch.cat(wide).abs() > torch.finfo(dtype).max).any():
        return terms
    total = sum((weight * widen(v) for weight, v in terms[1:]), terms[0][0] * widen(terms[0][1]))
    return [(1.0, total.to(dtype))]
