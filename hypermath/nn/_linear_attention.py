"""Attention in linear time, whose results are true centroids.

A weight is a sum over features, so the values can be summed for each feature first, and those sums
weighed for each query. Causal attention goes by chunks: a query sees the earlier tokens of its own
chunk one by one, and the chunks before it as running sums.
"""

import math

import torch
from torch import Tensor, nn

from .._core import modes
from .._core.dtypes import cast, result_dtype, wide_dtype
from .._core.products import wide_product
from .._core.reading import largest, read_bounds
from .._engine.formula import Formula
from .._geometry.hyperboloid import time_of
from ..manifolds import Lorentz
from ..manifolds.internal import centroids_of_sums, check_manifold, step, summands
from ._attention import check_sequences
from ._features import check_features

_NAME = "lorentz_linear_attention"
_FLOOR = 1e-6  # of the feature map. It gives every key some weight
_CHUNK = 64
_NEAR, _NEAR_WITH_SPARE_DIGITS = 4.2, 10.0  # the radii up to which sums keep a gradient's digits


@step(gives=-1)
def lorentz_linear_attention(
    q: Tensor, k: Tensor, v: Tensor, is_causal: bool = False, *, manifold: Lorentz
) -> Tensor:
    r"""For each query, a centroid of the values, in time and memory that are linear in the length.

    .. math:: w_{ij} = \varphi(q_i) \cdot \varphi(k_j), \qquad
        \varphi(x) = \|e\| \, e^2 / \|e^2\|, \qquad e = \operatorname{relu}(x_s) + 10^{-6}

    The feature map φ is Hypformer's (Yang et al., 2024). q is ``(..., L, n)``, k ``(..., S, n)``
    and v ``(..., S, m)``. With ``is_causal``, query i looks at the keys up to i. The result is
    right at any radius; see :doc:`/decoders`.

    >>> lorentz = hm.Lorentz()
    >>> q, k, v = lorentz.random_normal(3, 2, 1000, 4)
    >>> hm.nn.functional.lorentz_linear_attention(q, k, v, is_causal=True, manifold=lorentz).shape
    torch.Size([2, 1000, 5])
    """
    check_manifold(_NAME, "manifold", manifold, Lorentz)
    check_sequences(_NAME, q, k, v)
    for x in (q, k, v):
        check_features(_NAME, x, manifold, -1)
    dtype, wide = result_dtype(q, k, v), wide_dtype(q.device)
    c, timed = manifold.c, manifold.store_time
    m, length = int(v.shape[-1]) - timed, q.shape[-2]
    queries, keys = (_features((timed,), wide, [x]) for x in (q, k))
    rows = summands(("hyperboloid", timed, m + 2), wide, (v, c))
    is_near = _are_near(rows[..., m], c, dtype != wide)
    values = rows if is_near else v.to(wide)
    if is_causal:
        queries, keys, values = (_in_chunks(x, length) for x in (queries, keys, values))
    with modes.without_autocast(q.device):
        if is_near:
            found = _sums(queries, keys, values, is_causal, dtype)
        else:
            found = _far_centroids(queries, keys, values, is_causal, manifold)
    found = found.flatten(-3, -2).narrow(-2, 0, length) if is_causal else found
    if not is_near:
        return cast(found, dtype).contiguous()
    return centroids_of_sums(("hyperboloid", timed, m, 0.0), dtype, (found, c))


def _are_near(time_excess: Tensor, c: Tensor, has_spare_digits: bool) -> bool:
    """A graph cannot look. With digits to spare it takes sums, whose values hold at any radius."""
    worst = max(read_bounds(largest(time_excess * c.sqrt())))
    if has_spare_digits:
        return worst <= math.cosh(_NEAR_WITH_SPARE_DIGITS) - 1 or worst == math.inf
    return worst <= math.cosh(_NEAR) - 1


@Formula
def _features(dtype: torch.dtype, timed: bool, x: Tensor) -> Tensor:
    """φ grows in proportion to e, so the length of e is taken out before any fourth power."""
    e = (x[..., 1:] if timed else x).relu() + _FLOOR
    length = (e * e).sum(-1, True).sqrt()
    squares = (e * length.reciprocal()).square()
    return squares * (length * (squares * squares).sum(-1, True).rsqrt())


def _in_chunks(x: Tensor, length: int) -> Tensor:
    """Cut, or filled with zeros, to as many chunks as hold ``length`` rows."""
    count = (length + _CHUNK - 1) // _CHUNK
    missing = count * _CHUNK - x.shape[-2]
    if modes.is_traced() or missing:
        x = nn.functional.pad(x, (0, 0, 0, missing))
    return x.unflatten(-2, (count, _CHUNK))


def _later(x: Tensor, by: int) -> Tensor:
    """Each chunk gets what the one so far before it had, and the first get zeros."""
    return nn.functional.pad(x, (0, 0, 0, 0, by, 0)).narrow(-3, 0, x.shape[-3])


def _sums(
    queries: Tensor, keys: Tensor, rows: Tensor, is_causal: bool, dtype: torch.dtype
) -> Tensor:
    by_feature = wide_product(keys.mT, rows, dtype)
    if not is_causal:
        return wide_product(queries, by_feature, dtype)
    within = wide_product(wide_product(queries, keys.mT, dtype).tril(), rows, dtype)
    return within + wide_product(queries, _later(by_feature, 1).cumsum(-3), dtype)


def _far_centroids(
    queries: Tensor, keys: Tensor, v: Tensor, is_causal: bool, manifold: Lorentz
) -> Tensor:
    """Far out, where sums cancel, each is held as its centroid and its norm."""
    points, norms = _as_centroids(keys.mT, v, manifold)
    if not is_causal:
        return manifold.aggregate(queries * norms.mT, points)
    span = 1
    while span < points.shape[-3]:  # running sums, by doubling
        pairs = torch.stack([points, _later(points, span)], -2)
        weights = torch.stack([norms, _later(norms, span)], -1)
        points, norms = (x.squeeze(-2) for x in _as_centroids(weights, pairs, manifold))
        span *= 2
    weights = _side_by_side(queries * _later(norms, 1).mT, (queries @ keys.mT).tril())
    return manifold.aggregate(weights, _side_by_side(_later(points, 1).mT, v.mT).mT)


def _side_by_side(a: Tensor, b: Tensor) -> Tensor:
    rows = torch.broadcast_shapes(a.shape[:-1], b.shape[:-1])
    return torch.cat([a.expand(*rows, -1), b.expand(*rows, -1)], -1)


def _as_centroids(weights: Tensor, x: Tensor, manifold: Lorentz) -> tuple[Tensor, Tensor]:
    """A sum is its norm times its centroid. That norm is a ratio of times, which cannot cancel."""
    points = manifold.aggregate(weights, x)
    times, own = (
        time_of(manifold.space(z).square().sum(-1, True), manifold.c) for z in (x, points)
    )
    return points, weights @ times / own
