"""The keys and values that attention keeps from one call to the next."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..._core import modes, torch_private
from ..._core.devices import read_bounds
from ..._core.dtypes import cast, product_dtype, result_dtype, wide_dtype, working_dtype
from ...manifolds._sums import summands
from .bounds import magnification, magnification_limit, rounds_products
from .products import centroids_like, fused_sums, query_rows, row_width
from .rotary import RotaryTable
from .weights import Options, allows_custom_backward

_LEAST_ROOM = 16


class KeyValueCache:
    """The keys and values of earlier tokens, so that a call needs only the new ones.

    Make one for each batch of sequences, and pass it as ``cache`` to every call of a stack, or to
    each attention layer of your own model, once a step. Positions and ``is_causal`` count on from
    the tokens that it holds. An attention mask has a column for each old and new token. So may a
    padding mask, or it covers the new ones only, as the cache remembers the padding.
    ``copy.deepcopy`` gives a cache that continues the same sequences on its own.

    >>> lorentz, cache = hm.Lorentz(), hm.nn.KeyValueCache()
    >>> layer = hm.nn.LorentzTransformerEncoderLayer(8, 2, 32, 0.0, rotary=True, manifold=lorentz)
    >>> x = lorentz.random_normal(10, 8)
    >>> pieces = [layer(piece, is_causal=True, cache=cache) for piece in x.split([7, 1, 2])]
    >>> torch.allclose(torch.cat(pieces), layer(x, is_causal=True), atol=1e-4), cache.length
    (True, 10)
    """

    def __init__(self) -> None:
        self._kept: dict[nn.Module, LayerCache] = {}
        self._stack: nn.Module | None = None
        self._memories: KeyValueCache | None = None
        self._length_before: int | None = None  # that of a call of the stack which has not ended
        self._is_fixed = False  # whether its keys are a memory, which no call adds to
        self._is_complete = False  # whether all of its layers have been through it

    @property
    def length(self) -> int:
        """How many tokens of each sequence it holds, padding included."""
        return max([0, *(kept.length for kept in self._kept.values())])

    def __deepcopy__(self, memo: dict[int, Any]) -> "KeyValueCache":
        """The copy serves the same layers."""
        twin = copy.copy(self)
        twin._kept = {layer: kept.forked() for layer, kept in self._kept.items()}
        twin._memories = copy.deepcopy(self._memories, memo)
        return twin

    def __repr__(self) -> str:
        return f"KeyValueCache(length={self.length})"


def _check_cache(cache: object) -> None:
    if not isinstance(cache, KeyValueCache):
        raise TypeError(f"cache must be a KeyValueCache object, got {type(cache).__name__}")


def _other_stack_error(user: nn.Module) -> ValueError:
    return ValueError(
        f"{type(user).__name__}: this cache holds the keys of another stack; make a KeyValueCache "
        "for each"
    )


def enter_stack(cache: KeyValueCache | None, stack: nn.Module) -> None:
    if cache is not None:
        _check_cache(cache)
        if cache._stack is not stack and cache.length:
            raise _other_stack_error(stack)
        if cache._length_before is not None and cache._length_before != cache.length:
            raise ValueError(
                f"{type(stack).__name__}: an earlier call failed when only some layers had kept "
                "its tokens; make a new KeyValueCache"
            )
        cache._stack, cache._length_before = stack, cache.length


def leave_stack(cache: KeyValueCache | None) -> None:
    if cache is not None:
        cache._is_complete, cache._length_before = True, None


def memory_cache(cache: KeyValueCache | None) -> KeyValueCache | None:
    """The part of a cache for cross-attention."""
    if cache is None:
        return None
    _check_cache(cache)
    if cache._memories is None:
        cache._memories = KeyValueCache()
        cache._memories._is_fixed = True
    return cache._memories


def layer_cache(cache: KeyValueCache, layer: nn.Module, query: Tensor, key: Tensor) -> "LayerCache":
    """What the cache holds for a layer that is called on these queries, with their batch first."""
    _check_cache(cache)
    kind = query.shape[0], working_dtype(result_dtype(query)), query.device
    kept = cache._kept.get(layer)
    if kept is None and cache._is_complete:
        raise _other_stack_error(layer)
    if kept is None or not kept.queries:
        kept = cache._kept[layer] = LayerCache(kind, cache._is_fixed)
    elif kept.kind != kind:
        held, given = ("a batch of {} in {} on {}".format(*one) for one in (kept.kind, kind))
        raise ValueError(
            f"{type(layer).__name__}: this cache holds {held}, and got {given}; make a "
            "KeyValueCache for each batch"
        )
    else:
        cache._is_complete = True
    if kept.is_fixed:
        kept.forget_unless_from(key)
    return kept


class LayerCache:
    """One layer's keys and values, ``(2, N, heads, room, width)``, of which ``length`` are in use.

    Each is a row for the product: its space coordinates, its time less the origin's, and a 1. The
    room doubles when it is full. The rows become float64 once far points need such products.
    """

    rows: Tensor
    lengths: Tensor  # of the longest key and the longest value among the first ``measured``

    def __init__(self, kind: tuple[int, torch.dtype, torch.device], is_fixed: bool) -> None:
        self.kind, self.is_fixed = kind, is_fixed
        self.length, self.queries, self.measured = 0, 0, 0
        self.upcoming = RotaryTable()
        self.padding: Tensor | None = None
        self.memory: Tensor | None = None
        self.version: object = None

    def forked(self) -> "LayerCache":
        """It has no spare room, so its first step moves it to rows of its own."""
        twin = copy.copy(self)
        twin.upcoming = RotaryTable()
        if self.length:
            twin.rows = self.rows[..., : self.length, :]
        return twin

    def forget_unless_from(self, memory: Tensor) -> None:
        """Forget the keys, unless they are those of this memory."""
        has_version = not (modes.is_traced() or memory.is_inference())
        version = torch_private.version(memory) if has_version else None
        if memory is not self.memory or version != self.version:
            self.length, self.measured, self.memory, self.version = 0, 0, memory, version

    def add(
        self,
        q: Tensor,
        new: Sequence[Tensor],
        padding: Tensor | None,
        bias: Tensor | None,
        c: Tensor,
        exact: bool,
    ) -> None:
        """Count a call's queries, and keep its ``new`` keys and values, if it has any."""
        self.padding = padding
        if new:
            both, dtype = torch.stack(list(new)), self.kind[1]
            if self.length:
                factors = [q] if bias is None else [q, bias]
                self.rows = self._extended(_rows(both, c, self.rows.dtype), factors)
            else:
                self.rows = _rows(both, c, dtype if exact else product_dtype(dtype, q.device))
            self.length += both.shape[-2]
        self.queries = self.queries + q.shape[-2] if self.is_fixed else self.length

    def _extended(self, new: Tensor, factors: list[Tensor]) -> Tensor:
        """Rows that autograd or a graph follows are never written to, so those are copied."""
        rows, start, count = self.rows, self.length, new.shape[-2]
        if modes.is_transformed(rows, new) or modes.needs_grad(rows, new, *factors):
            return torch.cat([rows.narrow(-2, 0, start), new], -2)
        if start + count > rows.shape[-2]:
            room = max(_LEAST_ROOM, 2 * (start + count))
            with torch.inference_mode(False):  # a later call may write to it outside that mode
                rows = rows.new_empty(*rows.shape[:-2], room, rows.shape[-1])
            rows.narrow(-2, 0, start).copy_(self.rows.narrow(-2, 0, start))
        if count:
            rows.narrow(-2, start, count).copy_(new)
        return rows

    def points(self, q: Tensor) -> list[Tensor]:
        """The space coordinates of the keys and of the values."""
        return list(cast(self.rows[..., : self.length, : q.shape[-1]], q.dtype).unbind())

    def attend(self, q: Tensor, bias: Tensor | None, c: Tensor, exact: bool) -> Tensor | None:
        """The centroids straight from the rows, or None where the fused kernels will not do."""
        options = Options(False, 1 / math.sqrt(q.shape[-1]), c, False, self.kind[1])
        if not (allows_custom_backward(options, q, self.rows, bias) and q.numel()):
            return None
        if exact and not self._are_exact(options, q, bias):
            return None
        key, value = self.rows.narrow(-2, 0, self.length).unbind()
        query = query_rows(options, q, key.shape[-1], key.dtype)
        # A group of heads is one head with more queries, so its keys are read once.
        grouped = *key.shape[:2], q.shape[1] // key.shape[1] * q.shape[2]
        if bias is not None:
            bias = cast(bias, key.dtype)
            if grouped[1] != q.shape[1] and bias.shape[-3:-1].numel() > 1:
                bias = bias.expand(*q.shape[:3], -1).reshape(*grouped, self.length)
        with modes.without_autocast(q.device):
            query = query.reshape(*grouped, key.shape[-1])
            sums = fused_sums(options, query, key, value, mask=bias)
            return centroids_like(options, sums.reshape(*q.shape[:3], key.shape[-1]), q)

    def _are_exact(self, options: Options, q: Tensor, bias: Tensor | None) -> bool:
        """Whether products of the rows are exact enough, once they are widened if need be."""
        lengths = self._longest(q)
        worst, held = max(read_bounds(magnification(options, lengths))), self.rows.dtype
        if held == options.dtype and worst <= magnification_limit(held, held):
            rows = self.rows[0]
            return not rounds_products(rows, rows, rows, bias, True)
        wide = wide_dtype(q.device)
        # Other devices have no fused kernels in float64.
        if not q.is_cpu or worst > magnification_limit(options.dtype, wide):
            return False
        if held != wide:
            self.rows = _rows(self.rows[..., : self.length, : q.shape[-1]], options.c, wide)
        return True

    def _longest(self, q: Tensor) -> Tensor:
        """The norms of the longest query, key and value. Each row is measured once."""
        if self.measured < self.length:
            new = self.rows.detach()[..., self.measured : self.length, : q.shape[-1]]
            lengths = torch.linalg.vector_norm(new, dim=-1).amax((1, 2, 3))
            self.lengths = torch.maximum(lengths, self.lengths) if self.measured else lengths
            self.measured = self.length
        norms = torch.linalg.vector_norm(q.detach(), dim=-1, dtype=self.kind[1])
        return torch.cat([norms.amax().view(1), self.lengths])


def _rows(both: Tensor, c: Tensor, dtype: torch.dtype) -> Tensor:
    return summands(("hyperboloid", False, row_width(both, both, False)), dtype, (both, c))
