"""Multi-head Lorentz attention."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ..._core.checks import check_count
from ..._core.dtypes import cast
from ..._core.loading import Loadable
from ...manifolds import Lorentz
from ...manifolds._checks import check_manifold
from ...manifolds._watching import is_watched, watchable
from .._features import check_features, points_of, space_of
from .._linear import LorentzLinear, can_inline, inlined, space_and_squares
from .cache import KeyValueCache, LayerCache, layer_cache
from .rotary import with_positions
from .routes import attend
from .weights import bias_of, causal_offset, for_each_head

_LAYER = "LorentzMultiheadAttention"


@watchable(gives=-1)
def lorentz_multihead_attention(
    attention: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor, manifold: Lorentz
) -> Tensor:
    """So that an audit sees the attention apart from the projections around it."""
    return points_of(attention(q, k, v), manifold, -1)


class LorentzMultiheadAttention(Loadable):
    """``nn.MultiheadAttention`` with :func:`~hypermath.nn.functional.lorentz_attention`.

    It takes its twin's arguments, and is called as its twin is. So a boolean mask is True where a
    query may not look. ``is_causal`` needs no mask beside it. ``need_weights=False`` selects the
    fused kernels, whose memory is linear in the length. ``exact`` is the function's.

    Four :class:`LorentzLinear` layers make the queries, the keys, the values and the result. Each
    head takes a share of the space coordinates as a point of its own, and the heads' centroids are
    concatenated. For a query that may look nowhere they are the origin, and the result is
    ``out_proj`` of that.

    Args:
        num_kv_heads: a divisor of ``num_heads``. Each of so many heads of keys and values then
            serves a group of neighbouring heads of queries.
        rotary: whether to turn the space coordinates (2i, 2i + 1) of each head's queries and keys
            by their position times ``10000 ** (-2i / n)``. A weight then depends on the offset of
            two tokens, and not on where they stand.

    A call takes a :class:`KeyValueCache` as ``cache``, and then only the new tokens.

    >>> lorentz = hm.Lorentz()
    >>> attention = hm.nn.LorentzMultiheadAttention(8, 2, batch_first=True, manifold=lorentz)
    >>> x = lorentz.random_normal(3, 10, 8)
    >>> [part.shape for part in attention(x, x, x)]
    [torch.Size([3, 10, 9]), torch.Size([3, 10, 10])]
    """

    exact, rotary = True, False  # also for pickles that have none
    _group = 1  # how many heads of queries share their keys

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Lorentz,
        exact: bool = True,
        num_kv_heads: int | None = None,
        rotary: bool = False,
    ) -> None:
        super().__init__()
        check_manifold(_LAYER, "manifold", manifold, Lorentz)
        check_count(_LAYER, "num_heads", num_heads)
        if check_count(_LAYER, "embed_dim", embed_dim) % num_heads:
            raise ValueError(f"{_LAYER}: num_heads={num_heads} must divide embed_dim={embed_dim}")
        if not 0 <= dropout <= 1:
            raise ValueError(f"{_LAYER}: dropout must lie in [0, 1], got {dropout}")
        kv_heads = num_heads if num_kv_heads is None else num_kv_heads
        if num_heads % check_count(_LAYER, "num_kv_heads", kv_heads):
            raise ValueError(f"{_LAYER}: num_kv_heads={kv_heads} must divide num_heads={num_heads}")
        if not isinstance(rotary, bool):
            raise TypeError(f"{_LAYER}: rotary must be True or False, got {rotary!r}")
        if rotary and add_bias_kv:
            raise ValueError(f"{_LAYER}: the key of add_bias_kv has no position for rotary=True")
        self.manifold, self.embed_dim, self.num_heads = manifold, embed_dim, num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        self.exact, self.rotary, self._group = exact, rotary, num_heads // kv_heads
        linear = partial(LorentzLinear, bias=bias, device=device, dtype=dtype, manifold=manifold)
        kv_dim = embed_dim // self._group
        self.q_proj = linear(embed_dim, embed_dim)
        self.k_proj, self.v_proj = linear(self.kdim, kv_dim), linear(self.vdim, kv_dim)
        self.out_proj = linear(embed_dim, embed_dim)
        empty = partial(torch.empty, 1, 1, kv_dim, device=device, dtype=dtype)
        self.bias_k, self.bias_v = (nn.Parameter(empty()) if add_bias_kv else None for _ in "kv")
        self.reset_parameters()

    @property
    def num_kv_heads(self) -> int:
        """The number of heads of keys and values."""
        return self.num_heads // self._group

    def reset_parameters(self) -> None:
        """Draw ``bias_k`` and ``bias_v`` anew. The four projections reset themselves."""
        for extra in (self.bias_k, self.bias_v):
            if extra is not None:
                nn.init.xavier_normal_(extra)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
        cache: KeyValueCache | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        self._check(query, key, value)
        batched, manifold = query.dim() == 3, self.manifold
        kept = None if cache is None else layer_cache(cache, self, self._batch_first(query), key)
        # How many keys the cache holds, and the place of the first query.
        past, first = (0, 0) if kept is None else (kept.length, kept.queries)
        has_memory_keys = kept is not None and kept.is_fixed and past > 0
        inputs = [query] if has_memory_keys else [query, key, value]
        by_token = [self._heads(x) for x in self._projected(*inputs)]
        if self.rotary:
            upcoming = None if kept is None else kept.upcoming
            by_token[:2] = with_positions(upcoming, first, *by_token[:2])
        q, *new = (x.transpose(1, 2) for x in by_token)
        added = new[0].shape[2] if new else 0
        padding = self._padding(key_padding_mask, q, past, added, kept, batched)
        bias, is_causal = self._bias(attn_mask, padding, is_causal, q, first, past + added)
        c, dropout, weights = manifold.c, self.dropout if self.training else 0.0, None

        def by_heads(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            nonlocal weights
            k, v, full_bias, causal = self._with_extra_keys(q, k, v, bias, is_causal)
            k, v = for_each_head(k, self.num_heads), for_each_head(v, self.num_heads)
            options = dropout, causal, None, c, False, self.exact
            heads, weights = attend(q, k, v, full_bias, *options, need_weights)
            return self._joined(cast(heads, q.dtype), batched)

        heads = None
        if kept is not None:
            kept.add(q, new, padding, bias, c, self.exact)
            has_extras = need_weights or dropout or is_causal or self._extra_keys() or is_watched()
            if past and not has_extras:
                heads = kept.attend(q, bias, c, self.exact)
            if past and heads is None:
                new = kept.points(q)
        if heads is not None:
            result = self._out(self._joined(heads, batched))
        elif is_watched():
            result = self.out_proj(
                lorentz_multihead_attention(by_heads, q, new[0], new[1], manifold)
            )
        else:
            result = self._out(by_heads(q, *new))
        if weights is None or not need_weights:
            return result, None
        weights = cast(weights.mean(1) if average_attn_weights else weights, result.dtype)
        return result, weights if batched else weights[0]

    def _check(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        check_features(_LAYER, query, self.manifold, -1, self.embed_dim, (2, 3))
        if key is query and value is query and self.kdim == self.vdim == self.embed_dim:
            return
        for x, size in ((key, self.kdim), (value, self.vdim)):
            check_features(_LAYER, x, self.manifold, -1, size, (query.dim(),))
        q, k, v = (self._batch_first(x) for x in (query, key, value))
        if k.shape[:2] != v.shape[:2] or q.shape[0] != k.shape[0]:
            raise ValueError(
                f"{_LAYER}: key and value must have one length, and all three one batch size; got "
                f"{tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)} with "
                f"batch_first={self.batch_first}"
            )

    def _projected(self, *inputs: Tensor) -> list[Tensor]:
        """The space coordinates of the queries, then the keys and values."""
        layers, timed = (self.q_proj, self.k_proj, self.v_proj), self.manifold.store_time
        if not can_inline(*layers):
            points = [layer(x) for layer, x in zip(layers, inputs)]
            return [space_of(_LAYER, x, self.manifold, -1) for x in points]
        parts: list[Sequence[Tensor]] = []
        for place, x in enumerate(inputs):  # equal inputs are split once
            is_repeated = place and x is inputs[place - 1]
            parts.append(parts[-1] if is_repeated else space_and_squares(x, timed))
        return [inlined(layer, x, squares, False) for layer, (x, squares) in zip(layers, parts)]

    def _out(self, joined: Tensor) -> Tensor:
        if not can_inline(self.out_proj):
            return self.out_proj(points_of(joined, self.manifold, -1))
        space, squares = space_and_squares(joined, False)
        return inlined(self.out_proj, space, squares, self.manifold.store_time)

    def _batch_first(self, x: Tensor) -> Tensor:
        return x[None] if x.dim() == 2 else x if self.batch_first else x.transpose(0, 1)

    def _heads(self, x: Tensor) -> Tensor:
        """``(N, length, heads, n)``."""
        x, n = self._batch_first(x), self.embed_dim // self.num_heads
        return x.view(*x.shape[:2], x.shape[2] // n, n)

    def _joined(self, heads: Tensor, batched: bool) -> Tensor:
        joined = heads.transpose(1, 2).flatten(2)
        if not batched:
            return joined[0]
        return joined if self.batch_first else joined.transpose(0, 1)

    def _padding(
        self,
        mask: Tensor | None,
        q: Tensor,
        past: int,
        added: int,
        kept: LayerCache | None,
        batched: bool,
    ) -> Tensor | None:
        """Its term of the logits, ``(N, S)``. A mask for the added keys continues the kept one."""
        grows = kept is not None and not kept.is_fixed and past > 0
        before = kept.padding if kept is not None and grows else None
        if mask is None:
            return None if before is None else nn.functional.pad(before, (0, added))
        count, lengths = q.shape[0], [past + added, added] if grows else [past + added]
        shapes = [(count, keys) if batched else (keys,) for keys in lengths]
        padding = torch.atleast_2d(_as_bias("key_padding_mask", mask, shapes, q))
        if padding.shape[1] == past + added:
            return padding
        return torch.cat([q.new_zeros(count, past) if before is None else before, padding], 1)

    def _bias(
        self,
        mask: Tensor | None,
        padding: Tensor | None,
        is_causal: bool,
        q: Tensor,
        first: int,
        keys: int,
    ) -> tuple[Tensor | None, bool]:
        """One term of the logits ``(N, heads, L, S)``, and the causality that torch can see to."""
        count, heads, length = q.shape[:3]
        bias, offset = None, causal_offset(_LAYER, mask, length, keys)
        if offset is not None:
            first, is_causal = min(first, offset) if is_causal else offset, True
        elif mask is not None:
            bias = _as_bias("attn_mask", mask, [(length, keys), (count * heads, length, keys)], q)
            bias = bias if bias.dim() == 2 else bias.unflatten(0, (count, heads))
        if padding is not None:
            padding = padding[:, None, None]
            bias = padding if bias is None else bias + padding
        if not (is_causal and first):
            return bias, is_causal
        if first >= keys - 1:  # as in a step of one token, no key is hidden
            return bias, False
        return bias_of(bias, True, q, q.new_empty(keys, 0), first), False

    def _extra_keys(self) -> int:
        return (self.bias_k is not None) + self.add_zero_attn

    def _with_extra_keys(
        self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, is_causal: bool
    ) -> tuple[Tensor, Tensor, Tensor | None, bool]:
        """Append the learned key and the origin, which every query may look at."""
        added = self._extra_keys()
        if not added:
            return k, v, bias, is_causal
        if is_causal:
            bias = bias_of(bias, True, q, k)
        if self.bias_k is not None and self.bias_v is not None:
            n = q.shape[-1]
            k, v = (
                torch.cat([x, extra.to(x).view(-1, 1, n).expand(x.shape[0], -1, -1, -1)], 2)
                for x, extra in ((k, self.bias_k), (v, self.bias_v))
            )
        k, v = (nn.functional.pad(x, (0, 0, 0, int(self.add_zero_attn))) for x in (k, v))
        return k, v, None if bias is None else nn.functional.pad(bias, (0, added)), False

    def extra_repr(self) -> str:
        shown = f"{self.embed_dim}, num_heads={self.num_heads}, batch_first={self.batch_first}"
        shown += f", num_kv_heads={self.num_kv_heads}" if self._group > 1 else ""
        return shown + (", rotary=True" if self.rotary else "")


def _as_bias(name: str, mask: Tensor, shapes: Sequence[tuple[int, ...]], like: Tensor) -> Tensor:
    if not any(mask.shape == shape for shape in shapes):
        wanted = " or ".join(map(str, shapes))
        raise ValueError(f"{_LAYER}: {name} must have the shape {wanted}, got {tuple(mask.shape)}")
    if mask.dtype == torch.bool:
        return like.new_zeros(mask.shape).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise TypeError(f"{_LAYER}: {name} must be boolean or floating, got {mask.dtype}")
    return mask
