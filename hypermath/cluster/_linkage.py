"""Agglomerative clustering of points on a manifold."""

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import Data, Floats, as_array
from .._core.checks import check_choice, check_count
from .._core.dtypes import widen
from .._core.memory import require_memory
from ..manifolds import Manifold, RiemannianManifold
from ..manifolds._checks import as_data, check_manifold
from ..manifolds._unit_curvature import UNIT, to_unit_space
from ..manifolds._zoom import zoom_for, zoomed
from ._distance_matrices import refuse_distances_as_points
from ._single import lca_linkage, single_linkage, single_linkage_by_dist
from ._ward import lorentz_ward_linkage

_BLOCK_PAIRS = 1 << 23
_BY_MATRIX = "average", "complete", "ward"
_MATRIX_FREE = {"single": single_linkage, "lca": lca_linkage, "lorentz_ward": lorentz_ward_linkage}


def linkage(x: Data, manifold: RiemannianManifold, method: str = "average") -> Floats:
    r"""Cluster ``(count, n)`` points into a SciPy linkage matrix. It computes in float64.

    ``"average"``, ``"complete"``, ``"ward"``
        SciPy's rules on geodesic distances. They need 8 count² bytes, and refuse what cannot fit.
    ``"single"``
        The same, in O(count) memory, as are the next two.
    ``"lca"``
        Single linkage by the deepest rectified LCA, HypHC's decoding. A height is the greatest leaf
        radius minus the depth.
    ``"lorentz_ward"``
        Merge what adds the least to the summed squared Lorentzian distance to the centroids. That
        cost can fall from one merge to the next, and the height then lies just above the last one.

    The last two need hyperbolic space, and the others take any manifold. A square matrix of
    distances is refused as x.

    >>> points = torch.tensor([[0.9, 0.0], [0.2, 0.0], [0.0, 0.9]])
    >>> hm.cluster.linkage(points, hm.PoincareBall(), method="lca")[:, :2]
    array([[0., 2.],
           [1., 3.]])
    """
    check_choice("linkage", "method", method, [*_BY_MATRIX, *_MATRIX_FREE])
    if method in ("lca", "lorentz_ward"):
        check_manifold(f"linkage with method={method!r}", "manifold", manifold)
    refuse_distances_as_points(x)
    points = as_data("linkage", "x", x, manifold, RiemannianManifold, least=2)
    check_linkage_fits(len(points), method)
    zoom = zoom_for(manifold, points)
    with torch.no_grad():
        tree = _tree(zoomed(manifold, points, zoom), manifold, method)
    tree[:, 2] /= zoom
    if method == "lorentz_ward":  # its heights are squares
        tree[:, 2] /= zoom
    return tree


def _tree(points: Tensor, manifold: RiemannianManifold, method: str) -> Floats:
    if not isinstance(manifold, Manifold):
        if method == "single":
            return single_linkage_by_dist(widen(points), manifold)
        return _by_matrix(widen(points), manifold, method)
    space = to_unit_space(manifold, points).cpu().double()
    tree = _by_matrix(space, UNIT, method) if method in _BY_MATRIX else _MATRIX_FREE[method](space)
    tree[:, 2] /= float(manifold.c) ** (1 if method == "lorentz_ward" else 0.5)
    return tree


def check_linkage_fits(count: int, method: str = "average") -> None:
    """Raise what :func:`linkage` would if ``count`` points are too many for this machine's memory.

    Call it before the work that makes the points. The error is both a ``MemoryError`` and a
    ``ValueError``.

    >>> hm.cluster.check_linkage_fits(10_000_000, "lorentz_ward")
    """
    check_choice("check_linkage_fits", "method", method, [*_BY_MATRIX, *_MATRIX_FREE])
    count = check_count("check_linkage_fits", "count", count, least=0)
    if method in _BY_MATRIX:
        require_memory(  # SciPy copies the condensed matrix once
            f"linkage: method={method!r} on {count:,} points",
            8 * count * count,
            "use method='lorentz_ward', 'single' or 'lca', which need no distance matrix",
        )


def _by_matrix(x: Tensor, manifold: RiemannianManifold, method: str) -> Floats:
    from scipy.cluster import hierarchy

    count = len(x)
    condensed, filled = np.empty(count * (count - 1) // 2), 0
    step = max(1, _BLOCK_PAIRS // count)
    for start in range(0, count, step):
        for offset, row in enumerate(as_array(manifold.cdist(x[start : start + step], x[start:]))):
            later = row[offset + 1 :]
            condensed[filled : filled + len(later)] = later
            filled += len(later)
    return hierarchy.linkage(condensed, method)
