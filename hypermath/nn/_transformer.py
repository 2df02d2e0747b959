"""The Lorentz transformer's encoder and decoder layers, and their stacks."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._core.checks import check_choice, check_count
from .._core.dtypes import result_dtype
from .._engine.formula import Formula, Wide
from ..manifolds import Lorentz, Manifold
from ._attention.cache import KeyValueCache, enter_stack, leave_stack, memory_cache
from ._attention.multihead import LorentzMultiheadAttention
from ._base import LorentzModule
from ._features import check_features, points_of
from ._layer_norms import LorentzLayerNorm
from ._linear import (
    LorentzLinear,
    can_inline,
    inlined,
    linear_terms,
    space_and_squares,
    with_time_term,
)
from ._residual import LorentzResidual
from ._space import lorentz_activation

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": nn.functional.relu,
    "gelu": nn.functional.gelu,
}


@Formula
def _rectified(dtype: torch.dtype, stop: bool, *terms: Tensor) -> tuple[Tensor, Wide]:
    """One pass over the hidden layer, from the first product to what the second needs."""
    hidden = with_time_term.function(dtype, False, stop, *terms).relu()
    return hidden, Wide((hidden * hidden).sum(-1, True))


class _TransformerLayer(LorentzModule):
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

    def _sublayer(
        self, branch: Callable[[Tensor], Tensor], norm: nn.Module, residual: nn.Module, x: Tensor
    ) -> Tensor:
        return residual(x, branch(norm(x))) if self.norm_first else norm(residual(x, branch(x)))

    def _attention_branch(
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
        if not can_inline(first, second):
            hidden = lorentz_activation(first(x), self._activated, manifold=self.manifold, dim=-1)
            return self._dropped(second(hidden))
        space, squares = space_and_squares(x, timed)
        if self.activation is nn.functional.relu:
            terms = linear_terms(first, space, squares)
            space, squares = _rectified.results((first.stops,), result_dtype(x), terms)
            if self._drops():
                space, squares = space_and_squares(self.dropout(space), False)
        else:
            hidden = self._activated(inlined(first, space, squares, False))
            space, squares = space_and_squares(hidden, False)
        if not self._drops():
            return inlined(second, space, squares, timed)
        return points_of(self.dropout(inlined(second, space, squares, False)), self.manifold, -1)

    def _activated(self, space: Tensor) -> Tensor:
        hidden = self.activation(space)
        return self.dropout(hidden) if self._drops() else hidden

    def _dropped(self, x: Tensor) -> Tensor:
        if not self._drops():
            return x
        return lorentz_activation(x, self.dropout, manifold=self.manifold, dim=-1)

    def _drops(self) -> bool:
        return self.dropout.training and self.dropout.p > 0


class LorentzTransformerEncoderLayer(_TransformerLayer):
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
        self_masks = src_mask, src_key_padding_mask, is_causal, cache
        self_attention = self._attention_branch(self.self_attn, None, *self_masks)
        x = self._sublayer(self_attention, self.norm1, self.residual1, src)
        return self._sublayer(self._feed_forward, self.norm2, self.residual2, x)


class LorentzTransformerDecoderLayer(_TransformerLayer):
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
        self_masks = tgt_mask, tgt_key_padding_mask, tgt_is_causal, cache
        memory_masks = memory_mask, memory_key_padding_mask, memory_is_causal, memory_cache(cache)
        self_attention = self._attention_branch(self.self_attn, None, *self_masks)
        cross_attention = self._attention_branch(self.multihead_attn, memory, *memory_masks)
        x = self._sublayer(self_attention, self.norm1, self.residual1, tgt)
        x = self._sublayer(cross_attention, self.norm2, self.residual2, x)
        return self._sublayer(self._feed_forward, self.norm3, self.residual3, x)


class _Stack(nn.Module):
    def __init__(self, layer: Any, kind: type, num_layers: int, norm: nn.Module | None) -> None:
        super().__init__()
        owner = type(self).__name__
        if not isinstance(layer, kind):
            raise TypeError(
                f"{owner}: the layer must be a {kind.__name__} object, got {type(layer).__name__}"
            )
        self.num_layers = check_count(owner, "num_layers", num_layers)
        model: Any = layer
        parts = nn.ModuleList([model, *([] if norm is None else [norm])]).modules()
        manifolds = [part for part in parts if isinstance(part, Manifold)]
        for other in manifolds:
            if not _are_alike(model.manifold, other):
                raise ValueError(
                    f"{owner}: a stack has one c, so its layer and its norm must share one "
                    f"manifold; got {model.manifold!r} and another, {other!r}"
                )
        shared = {id(manifold): manifold for manifold in manifolds}
        self.layers = nn.ModuleList(copy.deepcopy(model, dict(shared)) for _ in range(num_layers))
        self.norm = norm

    @property
    def manifold(self) -> Lorentz:
        """The manifold that the layers share."""
        return self.layers[0].manifold  # type: ignore[return-value]

    def _run(self, x: Tensor, *arguments: Any, cache: KeyValueCache | None) -> Tensor:
        enter_stack(cache, self)
        for layer in self.layers:
            x = layer(x, *arguments, cache=cache)
        leave_stack(cache)
        return x if self.norm is None else self.norm(x)


def _are_alike(first: Lorentz, other: Manifold) -> bool:
    if first is other:
        return True
    is_fixed = isinstance(other, Lorentz) and not (first.learnable or other.learnable)
    return is_fixed and first.store_time == other.store_time and first.c.equal(other.c)


class LorentzTransformerEncoder(_Stack):
    """``nn.TransformerEncoder``: copies of a layer, which share its manifold, and then a norm.

    With ``is_causal=True``, which needs no mask beside it, it is the body of a language model, and
    generates with a :class:`KeyValueCache`. ``enable_nested_tensor`` and ``mask_check`` concern a
    fast path of the twin, and change nothing here.

    >>> lorentz = hm.Lorentz()
    >>> layer = hm.nn.LorentzTransformerEncoderLayer(8, 2, 32, batch_first=True, manifold=lorentz)
    >>> stack = hm.nn.LorentzTransformerEncoder(layer, 3)
    >>> stack(lorentz.random_normal(3, 10, 8), is_causal=True).shape
    torch.Size([3, 10, 9])
    """

    def __init__(
        self,
        encoder_layer: LorentzTransformerEncoderLayer,
        num_layers: int,
        norm: nn.Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, LorentzTransformerEncoderLayer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
        cache: KeyValueCache | None = None,
    ) -> Tensor:
        return self._run(src, mask, src_key_padding_mask, bool(is_causal), cache=cache)


class LorentzTransformerDecoder(_Stack):
    """``nn.TransformerDecoder``: copies of a layer, which share its manifold, and then a norm.

    >>> lorentz = hm.Lorentz()
    >>> layer = hm.nn.LorentzTransformerDecoderLayer(8, 2, 32, batch_first=True, manifold=lorentz)
    >>> stack, memory = hm.nn.LorentzTransformerDecoder(layer, 3), lorentz.random_normal(3, 7, 8)
    >>> stack(lorentz.random_normal(3, 10, 8), memory, tgt_is_causal=True).shape
    torch.Size([3, 10, 9])
    """

    def __init__(
        self,
        decoder_layer: LorentzTransformerDecoderLayer,
        num_layers: int,
        norm: nn.Module | None = None,
    ) -> None:
        super().__init__(decoder_layer, LorentzTransformerDecoderLayer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
        cache: KeyValueCache | None = None,
    ) -> Tensor:
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self._run(tgt, memory, *masks, bool(tgt_is_causal), memory_is_causal, cache=cache)
