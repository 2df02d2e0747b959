"""The Lorentz transformer's encoder layer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._core.checks import check_choice
from .._core.dtypes import result_dtype
from .._engine.formula import Formula, Wide
from ..manifolds import Lorentz
from ._features import check_features, points_of
from ._layer_norms import LorentzLayerNorm
from ._linear import LorentzLinear, are_bare, finish, split, terms_of, with_time_term
from ._multihead import LorentzMultiheadAttention
from ._residual import LorentzResidual
from ._space import LorentzModule, lorentz_activation

_LAYER = "LorentzTransformerEncoderLayer"
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": nn.functional.relu,
    "gelu": nn.functional.gelu,
}


@Formula
def _rectified(dtype: torch.dtype, stop: bool, *terms: Tensor) -> tuple[Tensor, Wide]:
    """One pass over the hidden layer, from the first product to what the second needs."""
    hidden = with_time_term.function(dtype, False, stop, *terms).relu()
    return hidden, Wide((hidden * hidden).sum(-1, True))


class LorentzTransformerEncoderLayer(LorentzModule):
    """``nn.TransformerEncoderLayer`` from Lorentz layers, with its arguments and its masks.

    Its two additions are each a :class:`LorentzResidual`. The activation and dropout act on the
    space coordinates. ``exact`` is that of :func:`~hypermath.nn.functional.lorentz_attention`.

    >>> lorentz = hm.Lorentz()
    >>> layer = hm.nn.LorentzTransformerEncoderLayer(8, 2, 32, batch_first=True, manifold=lorentz)
    >>> layer(lorentz.random_normal(3, 10, 8), is_causal=True).shape
    torch.Size([3, 10, 9])
    """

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
    ) -> None:
        super().__init__(manifold)
        if not callable(activation):
            check_choice(_LAYER, "activation", activation, _ACTIVATIONS)
        self.activation = activation if callable(activation) else _ACTIVATIONS[activation]
        self.norm_first, self.dropout = norm_first, nn.Dropout(dropout)
        shared: dict[str, Any] = {"device": device, "dtype": dtype, "manifold": manifold}
        self.self_attn = LorentzMultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, exact=exact, **shared
        )
        self.linear1 = LorentzLinear(d_model, dim_feedforward, bias, **shared)
        self.linear2 = LorentzLinear(dim_feedforward, d_model, bias, **shared)
        self.norm1 = LorentzLayerNorm(d_model, layer_norm_eps, bias=bias, **shared)
        self.norm2 = LorentzLayerNorm(d_model, layer_norm_eps, bias=bias, **shared)
        self.residual1, self.residual2 = LorentzResidual(**shared), LorentzResidual(**shared)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        check_features(_LAYER, src, self.manifold, -1, self.self_attn.embed_dim, (2, 3))
        x = self.norm1(src) if self.norm_first else src
        seen, _ = self.self_attn(
            x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal
        )
        x = self.residual1(src, self._dropped(seen))
        if self.norm_first:
            return self.residual2(x, self._feed_forward(self.norm2(x)))
        x = self.norm1(x)
        return self.norm2(self.residual2(x, self._feed_forward(x)))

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
