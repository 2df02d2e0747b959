"""Agglomerative clustering of points on a manifold."""

import numpy as np
import torch
from torch import Tensor

from .._checks import check_choice
from .._data import UNIT, Data, as_table
from .._memory import require_memory
from ..manifolds import Manifold
from ._single import lca_linkage, single_linkage
from ._trees import Floats
from ._ward import lorentz_ward_linkage

_BLOCK_PAIRS = 1 << 23


def linkage(x: Data, manifold: Manifold, method: str = "average") -> Floats:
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
        cost can fall from one merge to the next, so a height is its running maximum.

    >>> points = torch.tensor([[0.9, 0.0], [0.2, 0.0], [0.0, 0.9]])
    >>> hm.cluster.linkage(points, hm.PoincareBall(), method="lca")[:, :2]
    array([[0., 2.],
           [1., 3.]])
    """
    matrix_free = {
        "single": single_linkage,
        "lca": lca_linkage,
        "lorentz_ward": lorentz_ward_linkage,
    }
    check_choice("linkage", "method", method, ["average", "complete", "ward", *matrix_free])
    points = as_table("linkage", "x", x, manifold, least=2)
    with torch.no_grad():
        space = manifold._unit_space(points).cpu().double()
        tree = matrix_free[method](space) if method in matrix_free else _by_matrix(space, method)
        tree[:, 2] /= float(manifold.c) ** (1 if method == "lorentz_ward" else 0.5)
    return tree


def require_matrix_fits(method: str, count: int) -> None:
    require_memory(  # SciPy copies the condensed matrix once
        f"linkage: method={method!r} on {count:,} points",
        8 * count * count,
        "use method='lorentz_ward', 'single' or 'lca', which need no distance matrix",
    )


def _by_matrix(space: Tensor, method: str) -> Floats:
    from scipy.cluster import hierarchy

    count = len(space)
    require_matrix_fits(method, count)
    condensed, filled = np.empty(count * (count - 1) // 2), 0
    step = max(1, _BLOCK_PAIRS // count)
    for start in range(0, count, step):
        for offset, row in enumerate(
            UNIT.cdist(space[start : start + step], space[start:]).numpy()
        ):
            later = row[offset + 1 :]
            condensed[filled : filled + len(later)] = later
            filled += len(later)
    return hierarchy.linkage(condensed, method)
