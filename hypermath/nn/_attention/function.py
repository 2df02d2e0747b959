"""Lorentz attention as a function of points."""

import torch
from torch import Tensor

from ..._core.checks import check_broadcast, check_floating
from ..._core.dtypes import cast, result_dtype, widen
from ..._core.validation import is_validating
from ...manifolds import Lorentz
from ...manifolds._checks import check_manifold
from ...manifolds._curvature import flaws
from ...manifolds._watching import watchable
from .._features import check_features
from .routes import attend
from .weights import bias_of, causal_offset, for_each_head

_NAME = "lorentz_attention"


@watchable(gives=-1)
def lorentz_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | Tensor | None = None,
    enable_gqa: bool = False,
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
    nowhere gives the origin. The mask may also be torch's ``causal_lower_right``. With
    ``enable_gqa``, k and v may have fewer heads than q, on the axis -3.

    A tensor ``scale`` gets its gradient. It has one entry for each head, ``(heads,)``, or a shape
    ``(..., 1, 1)`` that broadcasts to the weights'. The manifold may have a c for each head, which
    broadcasts against the axes before L.

    It is right at any radius, and takes longer beyond a radius of about 3. ``exact=False`` keeps
    the fast route there too, whose error grows as cosh² r, and lets it follow autocast; see
    :doc:`/attention`.

    >>> lorentz = hm.Lorentz()
    >>> q, k, v = lorentz.random_normal(3, 2, 8, 10, 4)
    >>> hm.nn.functional.lorentz_attention(q, k, v, is_causal=True, manifold=lorentz).shape
    torch.Size([2, 8, 10, 5])
    """
    check_manifold(_NAME, "manifold", manifold, Lorentz, many_c=True)
    if enable_gqa:
        k, v = _ungrouped(q, k, v)
    check_sequences(_NAME, q, k, v)
    dtype, c, timed = result_dtype(q, k, v), manifold.c, manifold.store_time
    if is_validating():
        manifold._require_c(_NAME)
    if c.dim():
        c = widen(c.to(q.device) + flaws(c.to(q.device)))[..., None, None]
        check_broadcast(_NAME, {"q": q, "k": k, "v": v, "c[..., None, None]": c}, 2)
        batch = torch.broadcast_shapes(*(x.shape[:-2] for x in (q, k, v, c)))
        q, k, v = (x.expand(*batch, -1, -1) for x in (q, k, v))
    for x in (q, k, v):
        check_features(_NAME, x.movedim(-2, 0) if c.dim() else x, manifold, -1)
    shape = *torch.broadcast_shapes(q.shape[:-2], k.shape[:-2]), q.shape[-2], k.shape[-2]
    first = causal_offset(_NAME, attn_mask, *shape[-2:])
    if first is not None:
        attn_mask = bias_of(None, True, q, k, first) if first else None
        is_causal = is_causal or not first
    elif attn_mask is not None:
        _check_mask(attn_mask, shape)
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"{_NAME}: dropout_p must lie in [0, 1], got {dropout_p}")
    if isinstance(scale, Tensor):
        scale = _as_scale(scale, (*shape[:-2], 1, 1))
    result, _ = attend(q, k, v, attn_mask, dropout_p, is_causal, scale, c, timed, exact)
    return cast(result, dtype)


def check_sequences(owner: str, q: Tensor, k: Tensor, v: Tensor) -> None:
    for name, x in (("q", q), ("k", k), ("v", v)):
        check_floating(owner, name, x, 2)
    if q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"{owner}: q and k must have one dimension, and k and v one length; got the shapes "
            f"{tuple(q.shape)}, {tuple(k.shape)} and {tuple(v.shape)}"
        )
    check_broadcast(owner, {"q": q, "k": k, "v": v}, 2)


def _ungrouped(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    for name, x in (("q", q), ("k", k), ("v", v)):
        check_floating(_NAME, name, x, 3)
    heads = q.shape[-3]
    if any(count != heads and (not count or heads % count) for count in (k.shape[-3], v.shape[-3])):
        raise ValueError(
            f"{_NAME}: with enable_gqa, the heads of k and v must divide those of q; got "
            f"{k.shape[-3]}, {v.shape[-3]} and {heads}"
        )
    return for_each_head(k, heads), for_each_head(v, heads)


def _broadcasts_to(x: Tensor, shape: tuple[int, ...]) -> bool:
    sizes = zip(reversed(x.shape), reversed(shape))
    return x.dim() <= len(shape) and all(given == 1 or given == size for given, size in sizes)


def _check_mask(mask: Tensor, shape: tuple[int, ...]) -> None:
    if not (mask.dtype == torch.bool or mask.is_floating_point()):
        raise TypeError(f"{_NAME}: attn_mask must be boolean or floating, got {mask.dtype}")
    if not _broadcasts_to(mask, shape):
        raise ValueError(
            f"{_NAME}: attn_mask must broadcast to the weights' shape {shape}, got "
            f"{tuple(mask.shape)}"
        )


def _as_scale(scale: Tensor, shape: tuple[int, ...]) -> Tensor:
    if scale.numel() == 1:
        return widen(scale.reshape(()))
    column = scale[:, None, None] if scale.dim() == 1 else scale
    if not _broadcasts_to(column, shape):
        raise ValueError(
            f"{_NAME}: scale must have one entry for each head, or broadcast to the shape {shape}; "
            f"got {tuple(scale.shape)}"
        )
    return widen(column)
