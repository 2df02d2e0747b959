"""Lorentz attention as a function of points."""

import torch
from torch import Tensor

from .._core.checks import check_broadcast, check_floating
from .._core.dtypes import cast, result_dtype
from ..manifolds import Lorentz
from ..manifolds.internal import check_manifold, step
from ._attention_routes import attend
from ._features import check_features

_NAME = "lorentz_attention"


@step(gives=-1)
def lorentz_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    *,
    manifold: Lorentz,
    exact: bool = True,
) -> Tensor:
    r"""For each query, the centroid of the values, weighted by how near their keys are.

    .. math:: w_{ij} = \operatorname{softmax}_j(-s\,D(q_i, k_j)), \qquad
        D(q, k) = -2/c - 2 \langle q, k \rangle

    The arguments are those of ``scaled_dot_product_attention``, on points: q is ``(..., L, n)``, k
    ``(..., S, n)`` and v ``(..., S, m)``. The ``scale`` s is 1/√n by default. A boolean mask is
    True where a query may look, and a floating one is added to the logits. A query that may look
    nowhere gives the origin.

    It is right at any radius, and takes longer beyond a radius of about 3. ``exact=False`` keeps
    the fast route there too, whose error grows as cosh² r, and lets it follow autocast; see
    :doc:`/attention`.

    >>> lorentz = hm.Lorentz()
    >>> q, k, v = lorentz.random_normal(3, 2, 8, 10, 4)
    >>> hm.nn.functional.lorentz_attention(q, k, v, is_causal=True, manifold=lorentz).shape
    torch.Size([2, 8, 10, 5])
    """
    for name, x in (("q", q), ("k", k), ("v", v)):
        check_floating(_NAME, name, x, 2)
    if q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"{_NAME}: q and k must have one dimension, and k and v one length; got the shapes "
            f"{tuple(q.shape)}, {tuple(k.shape)} and {tuple(v.shape)}"
        )
    check_broadcast(_NAME, {"q": q, "k": k, "v": v}, 2)
    if attn_mask is not None:
        _check_mask(
            attn_mask,
            (*torch.broadcast_shapes(q.shape[:-2], k.shape[:-2]), q.shape[-2], k.shape[-2]),
        )
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"{_NAME}: dropout_p must lie in [0, 1], got {dropout_p}")
    check_manifold(_NAME, "manifold", manifold, Lorentz)
    for x in (q, k, v):
        check_features(_NAME, x, manifold, -1)
    c, timed = manifold.c, manifold.store_time
    result, _ = attend(q, k, v, attn_mask, dropout_p, is_causal, scale, c, timed, exact)
    return cast(result, result_dtype(q, k, v))


def _check_mask(mask: Tensor, shape: tuple[int, ...]) -> None:
    if not (mask.dtype == torch.bool or mask.is_floating_point()):
        raise TypeError(f"{_NAME}: attn_mask must be boolean or floating, got {mask.dtype}")
    sizes = zip(reversed(mask.shape), reversed(shape))
    if mask.dim() > len(shape) or any(own != 1 and own != size for own, size in sizes):
        raise ValueError(
            f"{_NAME}: attn_mask must broadcast to the weights' shape {shape}, got "
            f"{tuple(mask.shape)}"
        )
