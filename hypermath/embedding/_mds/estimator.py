"""Multidimensional scaling into hyperbolic space."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..._core.arrays import Floats, RandomState, as_generator
from ..._core.checks import check_count
from ..._core.estimator import Estimator
from ..._core.extras import progress
from ...manifolds import Manifold
from ...manifolds._checks import model_for_points
from ...manifolds._unit_curvature import UNIT, from_unit_space, to_unit_space
from .._distances import read_distances
from .stress import Layout, refine, residuals, spectral_start

_REACH = 12.0  # the greatest radius at c = 1. Float32 still places a point there to within 0.01
_FLAT = 0.005  # within this radius, curvature changes no distance by more than 5e-6 of it
_HEADROOM = 2.0  # that is kept from a model's last radius
_DIAMETERS = 0.05, 1.5, 3.0, 6.0, 12.0, 18.0  # of the starts, from nearly flat to tree-like
_TRIED_ITEMS, _STEPS, _ROUNDS = 400, 100, 10
_GAIN, _EXACT = 0.01, 1e-5  # a round that gains less of the stress, or leaves less, is the last


class MDS(Estimator):
    r"""Points whose distances are proportional to those of a matrix, as nearly as can be found.

    It lowers the relative stress :math:`\|d / s - D\| / \|D\|` over the points and the scale s.
    So the matrix's units do not matter: flat data ends near the origin, and a tree far out. The
    starts come from the eigenvectors of cosh(sD) at several scales. Time and memory grow with the
    square of the number of items.

    Args:
        n_components: the dimension.
        manifold: the model of ``embedding_``; the unit ball by default.
        verbose: whether to show progress bars.

    Attributes:
        embedding_: the points, in the matrix's dtype but at least float32. A tensor gives a tensor.
        manifold_: their manifold.
        scale_: s, so that ``manifold_.cdist(embedding_)`` is about ``scale_ * distances``.
        stress_: the relative stress of ``embedding_``.

    >>> line = hm.embedding.MDS(random_state=0).fit([[0, 1, 3], [1, 0, 2], [3, 2, 0]])
    >>> (line.manifold_.cdist(torch.tensor(line.embedding_))[0] / line.scale_).round(decimals=3)
    tensor([0., 1., 3.], dtype=torch.float64)
    """

    metric = "precomputed"
    """What tells scikit-learn that the input is distances."""

    def __init__(
        self,
        n_components: int = 2,
        manifold: Manifold | None = None,
        random_state: RandomState = None,
        *,
        verbose: bool = False,
    ) -> None:
        self.n_components, self.manifold = n_components, manifold
        self.random_state, self.verbose = random_state, verbose

    def fit(self, distances: Any, y: Any = None) -> Self:
        """Fit a symmetric matrix, or its condensed form from SciPy's ``pdist``. y is ignored."""
        from threadpoolctl import threadpool_limits

        manifold = model_for_points("MDS", self.manifold)
        dimension = check_count("MDS", "n_components", self.n_components)
        generator = as_generator("MDS", self.random_state)
        matrix = read_distances("MDS", distances)
        greatest, dtype = float(matrix.max()), getattr(torch, matrix.dtype.name)
        units, root_c = _in_units(matrix, greatest), manifold.c.item() ** 0.5
        reach = min(_REACH, manifold.max_radius(dtype).item() * root_c - _HEADROOM)
        space = np.zeros((len(units), dimension))
        if greatest:
            # NumPy and SciPy each bring a BLAS, whose idle threads would spin against the other's.
            with threadpool_limits(1, user_api="blas"):
                space = _spread_out(self._search(units, dimension, reach, generator)).space()
        with torch.no_grad():
            points = from_unit_space(manifold, torch.from_numpy(space), dtype)
            errors, scale = residuals(UNIT.cdist(to_unit_space(manifold, points)).numpy(), units)
        is_tensor = isinstance(distances, Tensor)
        self.embedding_ = points.to(distances.device) if is_tensor else points.numpy()
        self.manifold_ = manifold
        self.scale_ = scale / root_c / greatest if greatest else 1.0
        self.stress_ = float(np.linalg.norm(errors) / np.linalg.norm(units)) if greatest else 0.0
        self._record_columns(distances, len(units))
        return self

    def fit_transform(self, distances: Any, y: Any = None) -> Any:
        """:meth:`fit`, and return ``embedding_``."""
        return self.fit(distances).embedding_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = True
        return tags

    def _search(
        self, units: Floats, dimension: int, reach: float, generator: np.random.Generator
    ) -> Layout:
        """Try each diameter on a sample of the items, and refine the best start on all."""
        farthest = divmod(int(units.argmax()), len(units))  # so that the sample has the same unit
        rows = np.union1d(generator.permutation(len(units))[:_TRIED_ITEMS], farthest)
        sample, tried = units[np.ix_(rows, rows)], {}
        for diameter in progress(_DIAMETERS, "MDS's starts", self.verbose):
            start = spectral_start(sample, diameter, dimension, generator)
            tried[diameter] = refine(start, sample, reach, _STEPS)
            if tried[diameter][0] < _EXACT:
                break
        diameter = min(tried, key=lambda diameter: tried[diameter][0])
        stress, layout = tried[diameter]
        if len(sample) < len(units):
            stress, layout = np.inf, spectral_start(units, diameter, dimension, generator)
        for _ in progress(range(_ROUNDS), "MDS", self.verbose):
            before, (stress, layout) = stress, refine(layout, units, reach, _STEPS)
            if not _EXACT < stress < (1 - _GAIN) * before:
                break
        return layout


def _spread_out(layout: Layout) -> Layout:
    """Distances as on a sphere fit the better the smaller the scale, so the search never stops.

    The scale would then be chance, and the float32 half-space would round the points together.
    """
    growth = max(1.0, _FLAT / np.abs(layout.radii).max())
    return Layout(growth * layout.radii, layout.directions)


def _in_units(matrix: Any, greatest: float) -> Floats:
    """Symmetric and hollow. Rounding to float32 makes it the very same in any other unit."""
    units = np.divide(matrix, greatest or 1, dtype=np.float64)
    np.fill_diagonal(units, 0)
    return ((units + units.T) / 2).astype(np.float32).astype(np.float64)
