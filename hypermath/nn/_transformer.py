"""The Lorentz transformer's encoder and decoder layers."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._core.checks import check_choice
from .._core.dtypes import result_dtype
from .._engine.formula import Formula, Wide
from ..manifolds import Lorentz
from ._cache import KeyValueCache, for_memory
from ._features import check_features, points_of
from ._layer_norms import LorentzLayerNorm
from ._linear import LorentzLinear, are_bare, finish, split, terms_of, with_time_term
from ._multihead import LorentzMultiheadAttention
from ._residual import LorentzResidual
from ._space import LorentzModule, lorentz_activation

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": nn.functional.relu,
    "gelu": nn.functional.gelu,
}


@Formula
def _rectified(dtype: torch.dtype, stop: bool, *terms: Tensor) -> tuple[Tensor, Wide]:
    """One pass over the hidden layer, from the first product to what the second needs."""
    hidden = with_time_term.function(dtype, False, stop, *terms).relu()
    return hidden, Wide((hidden * hidden).sum(-1, True))


class _Layer(LorentzModule):
    """Branches in a row, each with a norm and a residual. The last is the feed-forward network."""

    _has_memory: ClassVar[bool] = False

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Lorentz,
        exact: bool = True,
        num_kv_heads: int | None = None,
        rotary: bool = False,
    ) -> None:
        super().__init__(manifold)
        if not callable(activation):
            check_choice(type(self).__name__, "activation", activation, _ACTIVATIONS)
        self.activation = activation if callable(activation) else _ACTIVATIONS[activation]
        self.norm_first, self.dropout = norm_first, nn.Dropout(dropout)
        shared: dict[str, Any] = {"device": device, "dtype": dtype, "manifold": manifold}
        attention = partial(
            LorentzMultiheadAttention, d_model, nhead, dropout, bias, batch_first=batch_first
        )
        attention = partial(attention, exact=exact, num_kv_heads=num_kv_heads, **shared)
        norm = partial(LorentzLayerNorm, d_model, layer_norm_eps, bias=bias, **shared)
        self.self_attn = attention(rotary=rotary)
        self.linear1 = LorentzLinear(d_model, dim_feedforward, bias, **shared)
        self.linear2 = LorentzLinear(dim_feedforward, d_model, bias, **shared)
        self.norm1, self.norm2 = norm(), norm()
        self.residual1, self.residual2 = LorentzResidual(**shared), LorentzResidual(**shared)
        if self._has_memory:
            self.multihead_attn = attention()
            self.norm3, self.residual3 = norm(), LorentzResidual(**shared)

    def _check(self, *inputs: Tensor) -> None:
        for x in inputs:
            size = self.self_attn.embed_dim
            check_features(type(self).__name__, x, self.manifold, -1, size, (2, 3))

    def _through(
        self, branch: Callable[[Tensor], Tensor], norm: nn.Module, residual: nn.Module, x: Tensor
    ) -> Tensor:
        return residual(x, branch(norm(x))) if self.norm_first else norm(residual(x, branch(x)))

    def _attending(
        self,
        attention: nn.Module,
        memory: Tensor | None,
        mask: Tensor | None,
        padding: Tensor | None,
        is_causal: bool,
        cache: KeyValueCache | None,
    ) -> Callable[[Tensor], Tensor]:
        """The branch in which tokens look at a memory, or else at each other."""

        def branch(x: Tensor) -> Tensor:
            keys = x if memory is None else memory
            seen = attention(x, keys, keys, padding, False, mask, is_causal=is_causal, cache=cache)
            return self._dropped(seen[0])

        return branch

    def _feed_forward(self, x: Tensor) -> Tensor:
        first, second, timed = self.linear1, self.linear2, self.manifold.store_time
        if not are_bare(first, second):
            hidden = lorentz_activation(first(x), self._activated, manifold=self.manifold, dim=-1)
            return self._dropped(second(hidden))
        space, squares = split(x, timed)
        if self.activation is nn.functional.relu:
            terms = terms_of(first, space, squares)
            space, squares = _rectified.results((first.stops,), result_dtype(x), terms)
            if self._drops():
                space, squares = split(self.dropout(space), False)
        else:
            space, squares = split(self._activated(finish(first, space, squares, False)), False)
        if not self._drops():
            return finish(second, space, squares, timed)
        return points_of(self.dropout(finish(second, space, squares, False)), self.manifold, -1)

    def _activated(self, space: Tensor) -> Tensor:
        hidden = self.activation(space)
        return self.dropout(hidden) if self._drops() else hidden

    def _dropped(self, x: Tensor) -> Tensor:
        if not self._drops():
            return x
        return lorentz_activation(x, self.dropout, manifold=self.manifold, dim=-1)

    def _drops(self) -> bool:
        return self.dropout.training and self.dropout.p > 0


class LorentzTransformerEncoderLayer(_Layer):
    """``nn.TransformerEncoderLayer`` from Lorentz layers, with its arguments and its masks.

    Its two additions are each a :class:`LorentzResidual`. The activation and dropout act on the
    space coordinates. ``exact``, ``num_kv_heads``, ``rotary`` and a call's ``cache`` are those of
    :class:`LorentzMultiheadAttention`.

    >>> lorentz = hm.Lorentz()
    >>> layer = hm.nn.LorentzTransformerEncoderLayer(8, 2, 32, batch_first=True, manifold=lorentz)
    >>> layer(lorentz.random_normal(3, 10, 8), is_causal=True).shape
    torch.Size([3, 10, 9])
    """

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Tensor:
        self._check(src)
        own = src_mask, src_key_padding_mask, is_causal, cache
        look = self._attending(self.self_attn, None, *own)
        x = self._through(look, self.norm1, self.residual1, src)
        return self._through(self._feed_forward, self.norm2, self.residual2, x)


class LorentzTransformerDecoderLayer(_Layer):
    """``nn.TransformerDecoderLayer`` from Lorentz layers, with its arguments and its masks.

    It is a :class:`LorentzTransformerEncoderLayer` with attention to a ``memory`` in the middle.
    ``num_kv_heads`` holds for both attentions, and ``rotary`` for the first. A ``cache`` also keeps
    the memory's keys and values, for as long as the calls give it the same tensor.

    >>> lorentz = hm.Lorentz()
    >>> layer = hm.nn.LorentzTransformerDecoderLayer(8, 2, 32, batch_first=True, manifold=lorentz)
    >>> memory = lorentz.random_normal(3, 7, 8)
    >>> layer(lorentz.random_normal(3, 10, 8), memory, tgt_is_causal=True).shape
    torch.Size([3, 10, 9])
    """

    _has_memory = True

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Tensor:
        self._check(tgt, memory)
        own = tgt_mask, tgt_key_padding_mask, tgt_is_causal, cache
        other = memory_mask, memory_key_padding_mask, memory_is_causal, for_memory(cache)
        look = self._attending(self.self_attn, None, *own)
        recall = self._attending(self.multihead_attn, memory, *other)
        x = self._through(look, self.norm1, self.residual1, tgt)
        x = self._through(recall, self.norm2, self.residual2, x)
        return self._through(self._feed_forward, self.norm3, self.residual3, x)
