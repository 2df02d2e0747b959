"""Multi-head Lorentz attention."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from .._core.checks import check_count
from .._core.dtypes import cast
from .._core.loading import Loadable
from ..manifolds import Lorentz
from ..manifolds.internal import check_manifold, step
from ._attention_routes import attend
from ._features import check_features, points_of, space_of
from ._linear import LorentzLinear, are_bare, finish, split

_LAYER = "LorentzMultiheadAttention"


@step(gives=-1)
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

    >>> lorentz = hm.Lorentz()
    >>> attention = hm.nn.LorentzMultiheadAttention(8, 2, batch_first=True, manifold=lorentz)
    >>> x = lorentz.random_normal(3, 10, 8)
    >>> [part.shape for part in attention(x, x, x)]
    [torch.Size([3, 10, 9]), torch.Size([3, 10, 10])]
    """

    exact = True  # also for pickles that have none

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
    ) -> None:
        super().__init__()
        check_manifold(_LAYER, "manifold", manifold, Lorentz)
        check_count(_LAYER, "num_heads", num_heads)
        if check_count(_LAYER, "embed_dim", embed_dim) % num_heads:
            raise ValueError(f"{_LAYER}: num_heads={num_heads} must divide embed_dim={embed_dim}")
        if not 0 <= dropout <= 1:
            raise ValueError(f"{_LAYER}: dropout must lie in [0, 1], got {dropout}")
        self.manifold, self.embed_dim, self.num_heads = manifold, embed_dim, num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        self.exact = exact
        linear = partial(LorentzLinear, bias=bias, device=device, dtype=dtype, manifold=manifold)
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            linear(size, embed_dim) for size in (embed_dim, self.kdim, self.vdim, embed_dim)
        )
        empty = partial(torch.empty, 1, 1, embed_dim, device=device, dtype=dtype)
        self.bias_k, self.bias_v = (nn.Parameter(empty()) if add_bias_kv else None for _ in "kv")
        self.reset_parameters()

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
    ) -> tuple[Tensor, Tensor | None]:
        check_features(_LAYER, query, self.manifold, -1, self.embed_dim, (2, 3))
        for x, size in ((key, self.kdim), (value, self.vdim)):
            check_features(_LAYER, x, self.manifold, -1, size, (query.dim(),))
        batched = query.dim() == 3
        q, k, v = (self._batch_first(x) for x in self._projected(query, key, value))
        if k.shape[:2] != v.shape[:2] or q.shape[0] != k.shape[0]:
            raise ValueError(
                f"{_LAYER}: key and value must have one length, and all three one batch size; got "
                f"{tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)} with "
                f"batch_first={self.batch_first}"
            )
        bias = self._bias(q, k, attn_mask, key_padding_mask, batched)
        k, v, bias, is_causal = self._with_extra_keys(q, k, v, bias, is_causal)
        dropout, weights = self.dropout if self.training else 0.0, None

        def by_heads(*inputs: Tensor) -> Tensor:
            nonlocal weights
            q, k, v = (x.unflatten(-1, (self.num_heads, -1)).transpose(1, 2) for x in inputs)
            options = dropout, is_causal, None, self.manifold.c, False, self.exact
            heads, weights = attend(q, k, v, bias, *options, need_weights)
            joined = cast(heads, q.dtype).transpose(1, 2).flatten(2)
            if not batched:
                return joined[0]
            return joined if self.batch_first else joined.transpose(0, 1)

        if are_bare(self.out_proj):
            joined, squares = split(by_heads(q, k, v), False)
            result = finish(self.out_proj, joined, squares, self.manifold.store_time)
        else:
            result = self.out_proj(lorentz_multihead_attention(by_heads, q, k, v, self.manifold))
        if weights is None or not need_weights:
            return result, None
        weights = cast(weights.mean(1) if average_attn_weights else weights, result.dtype)
        return result, weights if batched else weights[0]

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """The space coordinates of all three. Equal inputs are split once."""
        layers, timed = (self.q_proj, self.k_proj, self.v_proj), self.manifold.store_time
        if not are_bare(*layers):
            points = [layer(x) for layer, x in zip(layers, (query, key, value))]
            return [space_of(_LAYER, x, self.manifold, -1) for x in points]
        q = split(query, timed)
        k = q if key is query else split(key, timed)
        v = k if value is key else split(value, timed)
        return [finish(layer, x, squares, False) for layer, (x, squares) in zip(layers, (q, k, v))]

    def _batch_first(self, x: Tensor) -> Tensor:
        return x[None] if x.dim() == 2 else x if self.batch_first else x.transpose(0, 1)

    def _bias(
        self, q: Tensor, k: Tensor, mask: Tensor | None, padding: Tensor | None, batched: bool
    ) -> Tensor | None:
        """Both masks as one term of the logits ``(N, heads, L, S)``."""
        count, length, keys = q.shape[0], q.shape[1], k.shape[1]
        bias = None
        if mask is not None:
            shapes = (length, keys), (count * self.num_heads, length, keys)
            bias = _as_bias("attn_mask", mask, shapes, q)
            bias = bias if bias.dim() == 2 else bias.unflatten(0, (count, self.num_heads))
        if padding is not None:
            padding = _as_bias(
                "key_padding_mask", padding, [(count, keys) if batched else (keys,)], q
            )
            padding = padding.view(count, 1, 1, keys)
            bias = padding if bias is None else bias + padding
        return bias

    def _with_extra_keys(
        self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, is_causal: bool
    ) -> tuple[Tensor, Tensor, Tensor | None, bool]:
        """Append the learned key and the origin, which every query may look at."""
        added = (self.bias_k is not None) + self.add_zero_attn
        if not added:
            return k, v, bias, is_causal
        if is_causal:
            later = q.new_full((q.shape[1], k.shape[1]), -math.inf).triu(1)
            bias = later if bias is None else bias + later
        if self.bias_k is not None and self.bias_v is not None:
            k, v = (
                torch.cat([x, extra.to(x.dtype).expand(x.shape[0], -1, -1)], 1)
                for x, extra in ((k, self.bias_k), (v, self.bias_v))
            )
        k, v = (nn.functional.pad(x, (0, 0, 0, int(self.add_zero_attn))) for x in (k, v))
        return k, v, None if bias is None else nn.functional.pad(bias, (0, added)), False

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, num_heads={self.num_heads}, batch_first={self.batch_first}"


def _as_bias(name: str, mask: Tensor, shapes: Sequence[tuple[int, ...]], like: Tensor) -> Tensor:
    if not any(mask.shape == shape for shape in shapes):
        wanted = " or ".join(map(str, shapes))
        raise ValueError(f"{_LAYER}: {name} must have the shape {wanted}, got {tuple(mask.shape)}")
    if mask.dtype == torch.bool:
        return like.new_zeros(mask.shape).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise TypeError(f"{_LAYER}: {name} must be boolean or floating, got {mask.dtype}")
    return mask
