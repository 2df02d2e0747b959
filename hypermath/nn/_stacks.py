"""Stacks of transformer layers, on one manifold."""

import copy
from typing import Any

from torch import Tensor, nn

from .._core.checks import check_count
from ..manifolds import Lorentz, Manifold
from ._cache import KeyValueCache, enter_stack, leave_stack
from ._transformer import LorentzTransformerDecoderLayer, LorentzTransformerEncoderLayer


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


def _are_alike(own: Lorentz, other: Manifold) -> bool:
    if own is other:
        return True
    is_fixed = isinstance(other, Lorentz) and not (own.learnable or other.learnable)
    return is_fixed and own.store_time == other.store_time and own.c.equal(other.c)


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
