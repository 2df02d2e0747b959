"""Attention in linear time, whose results are true centroids.

A weight is a sum over features, so the values can be summed for each feature first, and those sums
weighed for each query. Causal attention goes by chunks: a query sees the earlier tokens of its own
chunk one by one, and the chunks before it as running sums.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from ..._core import modes
from ..._core.devices import largest, read_bounds
from ..._core.dtypes import cast, result_dtype, wide_dtype, widen, working_dtype
from ..._core.products import wide_product
from ..._core.validation import is_validating, validate
from ..._engine.formula import Formula
from ..._geometry.attention import focused
from ..._geometry.hyperboloid import time_of
from ...manifolds import Lorentz
from ...manifolds._checks import check_manifold
from ...manifolds._sums import centroids_of_sums, summands
from ...manifolds._watching import watchable
from .._features import check_features
from .far_operator import far_route, if_far
from .function import check_sequences

_NAME = "lorentz_linear_attention"
_CHUNK, _CHUNKS_IN_PART = 64, 8
_NEAR, _NEAR_WITH_SPARE_DIGITS = 4.2, 10.0  # the radii up to which sums keep a gradient's digits


@watchable(gives=-1)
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
    dtype = result_dtype(q, k, v)
    has_spare_digits = dtype != wide_dtype(q.device)
    limit = math.sinh(_NEAR_WITH_SPARE_DIGITS if has_spare_digits else _NEAR)
    with modes.without_autocast(q.device):
        reach = _reach(v, manifold)
        if modes.is_merely_compiled():
            is_far, tensors = ~(reach <= limit), [cast(q, dtype), k, v, manifold.c]
            far = if_far(is_far, "linear", is_causal, manifold.store_time, tensors)
            near = _near_centroids(q, k, v.masked_fill(is_far, 0), is_causal, manifold)
            return torch.where(is_far, far, near)
        worst = max(read_bounds(reach))
        # An exported graph cannot look, and only sums let it serve every length.
        if worst <= limit or (has_spare_digits and modes.is_exported()):
            return _near_centroids(q, k, v, is_causal, manifold)
        return _rounded_far_centroids(q, k, v, is_causal, manifold)


def _reach(v: Tensor, manifold: Lorentz) -> Tensor:
    """The sinh of the greatest radius."""
    space = cast(v.detach()[..., int(manifold.store_time) :], working_dtype(v.dtype))
    return largest(torch.linalg.vector_norm(space, dim=-1) * manifold.c.sqrt())


def _near_centroids(q: Tensor, k: Tensor, v: Tensor, is_causal: bool, manifold: Lorentz) -> Tensor:
    dtype, timed = result_dtype(q, k, v), manifold.store_time
    sums = (_causal_sums if is_causal else _sums)(q, k, v, manifold, dtype)
    layout = "hyperboloid", timed, int(v.shape[-1]) - int(timed), 0.0
    parts = [centroids_of_sums(layout, dtype, (x, manifold.c)) for x in sums]
    return torch.cat(parts, -2) if len(parts) > 1 else parts[0]


def _rounded_far_centroids(
    q: Tensor, k: Tensor, v: Tensor, is_causal: bool, manifold: Lorentz
) -> Tensor:
    with validate(False) if is_validating() else nullcontext():  # zeros fill the chunks
        found = _far_centroids(q, k, v, is_causal, manifold)
    return cast(found, result_dtype(q, k, v)).contiguous()


@far_route("linear")
def _outside_graph(is_causal: bool, timed: bool, *tensors: Tensor) -> Tensor:
    q, k, v, c = tensors
    return _rounded_far_centroids(q, k, v, is_causal, Lorentz(c, store_time=timed))


def _features(x: Tensor, manifold: Lorentz) -> Tensor:
    return _focused((manifold.store_time,), wide_dtype(x.device), [x])


@Formula
def _focused(dtype: torch.dtype, timed: bool, x: Tensor) -> Tensor:
    return focused(x[..., 1:] if timed else x)


def _in_chunks(x: Tensor, length: int) -> Tensor:
    """Cut, or filled with zeros, to as many chunks as hold ``length`` rows."""
    count = (length + _CHUNK - 1) // _CHUNK
    if torch.compiler.is_compiling():  # a graph for any length may not have an axis that can be 1
        count = length // _CHUNK + 2
    missing = count * _CHUNK - x.shape[-2]
    if modes.is_traced() or missing:
        x = nn.functional.pad(x, (0, 0, 0, missing))
    return x.unflatten(-2, (count, _CHUNK))


def _delayed(x: Tensor, by: int) -> Tensor:
    """Each chunk gets what the one so far before it had, and the first get zeros."""
    return nn.functional.pad(x, (0, 0, 0, 0, by, 0)).narrow(-3, 0, x.shape[-3])


def _out_of_chunks(x: Tensor, length: int) -> Tensor:
    return x.flatten(-3, -2).narrow(-2, 0, length)


def _parts(x: Tensor) -> Sequence[Tensor]:
    """On the CPU, stretches that fit its caches. A long sequence would else cost more a token."""
    return x.split(_CHUNK * _CHUNKS_IN_PART, -2) if x.is_cpu and not modes.is_traced() else [x]


def _rows(v: Tensor, manifold: Lorentz) -> Tensor:
    timed = manifold.store_time
    layout = "hyperboloid", timed, int(v.shape[-1]) - int(timed) + 2
    return summands(layout, wide_dtype(v.device), (v, manifold.c))


def _sums(
    q: Tensor, k: Tensor, v: Tensor, manifold: Lorentz, dtype: torch.dtype
) -> Iterator[Tensor]:
    """Those of each part of the queries."""
    first, *others = (
        wide_product(_features(keys, manifold).mT, _rows(values, manifold), dtype)
        for keys, values in zip(_parts(k), _parts(v))
    )
    by_feature = sum(others, first)
    for queries in _parts(q):
        yield wide_product(_features(queries, manifold), by_feature, dtype)


def _causal_sums(
    q: Tensor, k: Tensor, v: Tensor, manifold: Lorentz, dtype: torch.dtype
) -> Iterator[Tensor]:
    pairs, before = list(zip(_parts(k), _parts(v))), None
    for place, part in enumerate(_parts(q)):
        own_k, own_v = pairs[place] if place < len(pairs) else (k[..., :0, :], v[..., :0, :])
        factors = _features(part, manifold), _features(own_k, manifold), _rows(own_v, manifold)
        queries, keys, rows = (_in_chunks(x, part.shape[-2]) for x in factors)
        by_feature = wide_product(keys.mT, rows, dtype)
        earlier, total = _delayed(by_feature, 1).cumsum(-3), by_feature.sum(-3, True)
        earlier, before = (earlier, total) if before is None else (earlier + before, total + before)
        within = wide_product(wide_product(queries, keys.mT, dtype).tril(), rows, dtype)
        yield _out_of_chunks(within + wide_product(queries, earlier, dtype), part.shape[-2])


def _far_centroids(q: Tensor, k: Tensor, v: Tensor, is_causal: bool, manifold: Lorentz) -> Tensor:
    """Far out, where sums cancel, each is held as its centroid and its norm."""
    queries, keys, v = _features(q, manifold), _features(k, manifold), widen(v)
    if not is_causal:
        points, norms = _as_centroids(keys.mT, v, manifold)
        return manifold.aggregate(queries * norms.mT, points)
    queries, keys, v = (_in_chunks(x, q.shape[-2]) for x in (queries, keys, v))
    points, norms = _as_centroids(keys.mT, v, manifold)
    span = 1
    while span < points.shape[-3]:  # running sums, by doubling
        pairs = torch.stack([points, _delayed(points, span)], -2)
        weights = torch.stack([norms, _delayed(norms, span)], -1)
        points, norms = (x.squeeze(-2) for x in _as_centroids(weights, pairs, manifold))
        span *= 2
    weights = _side_by_side(queries * _delayed(norms, 1).mT, (queries @ keys.mT).tril())
    found = manifold.aggregate(weights, _side_by_side(_delayed(points, 1).mT, v.mT).mT)
    return _out_of_chunks(found, q.shape[-2])


def _side_by_side(a: Tensor, b: Tensor) -> Tensor:
    rows = torch.broadcast_shapes(a.shape[:-1], b.shape[:-1])
    return torch.cat([a.expand(*rows, -1), b.expand(*rows, -1)], -1)


def _as_centroids(weights: Tensor, x: Tensor, manifold: Lorentz) -> tuple[Tensor, Tensor]:
    """A sum is its norm times its centroid. That norm is a ratio of times, which cannot cancel."""
    points = manifold.aggregate(weights, x)
    times, centroid_times = (
        time_of(manifold.space(z).square().sum(-1, True), manifold.c) for z in (x, points)
    )
    return points, weights @ times / centroid_times
