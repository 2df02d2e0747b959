"""Two graph convolutions on a hyperbolic manifold, or the same in flat space."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import hypermath as hm

_THRESHOLD = 2.0  # the squared distance at which an edge is as likely as not


class MeanConv(nn.Linear):
    """The Euclidean twin of ``GraphConv``: a linear map, then a weighted mean."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor, edge_index: Tensor, weights: Tensor) -> Tensor:  # type: ignore[override]
        (sources, targets), y = edge_index, super().forward(x)
        terms = torch.cat([y, torch.ones_like(y[:, :1])], 1).index_select(0, sources)
        sums = y.new_zeros(len(y), terms.shape[1]).index_add(0, targets, terms * weights[:, None])
        return sums[:, :-1] / sums[:, -1:]


class Encoder(nn.Module):
    """Without ``features``, each of the ``count`` nodes learns its own.

    The buffers keep the weights of the best epoch so far, so that a resumed run still has them.
    """

    best_weights: Tensor
    best_auc: Tensor

    def __init__(
        self,
        manifold: hm.Manifold | hm.Euclidean,
        count: int,
        features: int | None,
        dim: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.manifold, self.dropout = manifold, nn.Dropout(dropout)
        self.table = None if features else nn.Parameter(0.1 * torch.randn(count, dim))
        self.layers = nn.ModuleList(
            MeanConv(size, dim)
            if isinstance(manifold, hm.Euclidean)
            else hm.nn.GraphConv(size, dim, manifold=manifold)
            for size in (features or dim, dim)
        )
        self.register_buffer("best_weights", parameters_to_vector(self.parameters()).detach())
        self.register_buffer("best_auc", torch.zeros(()))

    def forward(self, features: Tensor | None, edges: Tensor) -> Tensor:
        """The nodes' points, from undirected ``edges`` of the shape ``(count, 2)``."""
        inputs = self.table if features is None else features
        assert inputs is not None
        x = self.manifold.from_euclidean(self._dropped(inputs))
        loops = torch.arange(len(x), device=x.device).expand(2, -1)
        edge_index = torch.cat([edges.T, edges.T.flip(0), loops], 1)
        # As in a GCN, a hub says less about each of its neighbours.
        sources = edge_index[0]
        degrees = sources.new_zeros(len(x)).index_add(0, sources, torch.ones_like(sources))
        weights = degrees.to(x.dtype).rsqrt()[sources]
        for layer in self.layers:
            x = layer(x, edge_index, weights)
        return x

    def _dropped(self, features: Tensor) -> Tensor:
        """Wide features are mostly zeros, and drawing for those would take half of a step."""
        if not (self.training and self.dropout.p):
            return features
        places = features.nonzero(as_tuple=True)
        return features.index_put(places, self.dropout(features[places]))

    def logits(self, x: Tensor, pairs: Tensor) -> Tensor:
        first, second = (x.index_select(0, end) for end in pairs.T)
        return _THRESHOLD - self.manifold.dist2(first, second)

    def loss(self, x: Tensor, present: Tensor, absent: Tensor) -> Tensor:
        return softplus(-self.logits(x, present)).mean() + softplus(self.logits(x, absent)).mean()

    @torch.no_grad()
    def keep_if_best(self, auc: float) -> None:
        if auc >= self.best_auc:
            self.best_auc.fill_(auc)
            self.best_weights.copy_(parameters_to_vector(self.parameters()))

    def restore_best(self) -> None:
        vector_to_parameters(self.best_weights.clone(), self.parameters())
