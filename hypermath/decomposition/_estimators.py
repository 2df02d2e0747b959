"""HoroPCA and its baselines."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import (
    Data,
    RandomState,
    as_generator,
    as_samples,
    as_tensor,
    like,
    where_float64_is,
)
from .._core.checks import check_count
from .._core.estimator import Transformer
from .._core.scalars import asinh_square
from ..manifolds import Manifold
from ..manifolds._checks import as_data
from ..manifolds._unit_curvature import UNIT, from_unit_space, to_unit_space
from ..manifolds._zoom import zoom_for
from ..stats import frechet_mean
from ._projections import (
    along_geodesics,
    along_horospheres,
    along_tangents,
    onto_hull,
    sinh2_to_hull,
)
from ._search import PairedPoints, Projection, search


class _Reduction(Transformer):
    """Centre on the Fréchet mean, then project onto orthonormal directions."""

    _project: ClassVar[Projection]
    _aimed: ClassVar[bool] = False  # whether some starts of the search are aimed at points

    def __init__(
        self, n_components: int, manifold: Manifold, random_state: RandomState = None
    ) -> None:
        self.n_components, self.manifold, self.random_state = n_components, manifold, random_state

    def fit(self, x: Data, y: Any = None) -> Self:
        """Find the mean and the components of points ``(count, n)``. y is ignored."""
        name = type(self).__name__
        count = check_count(name, "n_components", self.n_components)
        generator = as_generator(name, self.random_state)
        points = as_data(name, "x", as_samples(name, "x", x), self.manifold)
        space = to_unit_space(self.manifold, where_float64_is(points)).detach()
        if count > min(space.shape):
            raise ValueError(
                f"{name}: n_components must be at most the dimension, {space.shape[1]}, and the "
                f"number of points, {space.shape[0]}; got {count}"
            )
        mean = frechet_mean(space, UNIT)
        centred = UNIT.mobius_add(-mean, space)
        zoom = zoom_for(UNIT, centred)
        frame, variances = self._find(centred * zoom, count, generator)
        variances = variances / zoom / zoom

        self._mean, self._frame = mean, frame  # at full precision, whatever x had
        self.components_ = like(x, self._frame.to(points.dtype))
        self.mean_ = like(x, from_unit_space(self.manifold, mean, points.dtype))
        self.explained_variance_ = like(x, (variances / self.manifold.c.item()).to(points.dtype))
        self._record_columns(x, points.shape[1])
        return self

    def _find(self, x: Tensor, count: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The components of centred points, and their variances."""
        frame = _principal_axes(UNIT.to_euclidean(x), count)
        if count < x.shape[1]:
            frame = self._search(x, frame, generator)
        variances, order = _variances(x, frame, type(self)._project).sort(descending=True)
        return frame[order], variances

    def _search(self, x: Tensor, axes: Tensor, generator: np.random.Generator) -> Tensor:
        spread = partial(PairedPoints.spread, project=type(self)._project)
        return search(x, axes, spread, generator, self._aimed)

    def transform(self, x: Data) -> Any:
        """Points of the same model and curvature with ``n_components`` dimensions.

        The mean goes to the origin. Arrays give arrays, and tensors give differentiable tensors.
        """
        self._require_fitted("components_")
        name = type(self).__name__
        self._check_columns(x)
        points = as_tensor(name, "x", as_samples(name, "x", x))
        self._check_width(points.shape, self.n_features_in_)
        as_data(name, "x", points, self.manifold, least=0)
        space = to_unit_space(self.manifold, points)
        centred = UNIT.mobius_add(-self._mean.to(space), space)
        zoom = zoom_for(UNIT, centred)
        reduced = type(self)._project(centred * zoom, self._frame.to(space)) / zoom
        return self._as_output(x, from_unit_space(self.manifold, reduced, points.dtype))

    def fit_transform(self, x: Data, y: Any = None) -> Any:
        """:meth:`fit`, then :meth:`transform`."""
        return self.fit(x).transform(x)

    def _output_names(self) -> list[str]:
        prefix = type(self).__name__.lower()
        time = [f"{prefix}_time"] if self.manifold.store_time else []
        return time + [f"{prefix}{i}" for i in range(len(self.explained_variance_))]


def _variances(x: Tensor, frame: Tensor, project: Projection) -> Tensor:
    """On a line, the Fréchet variance is the ordinary variance of signed distances."""
    lines = [UNIT.to_euclidean(project(x, row)) for row in frame.split(1)]
    return torch.cat(lines, 1).var(0, correction=0)


def _principal_axes(vectors: Tensor, count: int) -> Tensor:
    if len(vectors) < vectors.shape[1]:  # the covariance matrix would be larger than the data
        axes = torch.linalg.svd(vectors, full_matrices=False).Vh[:count]
    else:
        axes = torch.linalg.eigh(vectors.mT @ vectors).eigenvectors.mT.flip(0)[:count]
    return axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # a reproducible sign


class HoroPCA(_Reduction):
    """HoroPCA++: the ideal points whose :func:`horospherical_projection` keeps the most variance.

    It distorts distances far less than projections along geodesics do (Chami et al., 2021). The
    search runs on the hyperboloid in the widest dtype, for any model and any c.

    Attributes:
        components_: ``(n_components, n)``, orthonormal directions for the centred data.
        mean_: the Fréchet mean, as a point.
        explained_variance_: the variance along each component on its own, falling.
        feature_names_in_: the columns of a DataFrame, which ``transform`` then needs in that order.

    >>> lorentz = hm.Lorentz()
    >>> pca = hm.decomposition.HoroPCA(2, manifold=lorentz, random_state=0)
    >>> pca.fit_transform(lorentz.random_normal(30, 5)).shape
    torch.Size([30, 3])
    """

    _project = along_horospheres


class PGA(_Reduction):
    """Principal geodesic analysis: :class:`HoroPCA`, but projecting to the nearest point.

    >>> ball = hm.PoincareBall()
    >>> hm.decomposition.PGA(2, manifold=ball).fit_transform(ball.random_normal(30, 5)).shape
    torch.Size([30, 2])
    """

    _project = along_geodesics
    _aimed = True


class TangentPCA(_Reduction):
    """Euclidean PCA in the tangent space at the Fréchet mean, with :class:`HoroPCA`'s interface.

    >>> ball = hm.PoincareBall()
    >>> hm.decomposition.TangentPCA(2, manifold=ball).fit_transform(ball.random_normal(30, 5)).shape
    torch.Size([30, 2])
    """

    _project = along_tangents

    def _search(self, x: Tensor, axes: Tensor, generator: np.random.Generator) -> Tensor:
        return axes


class BSA(_Reduction):
    """Barycentric subspace analysis (Pennec, 2018), with ideal points as its references.

    For the centred data, it finds ``n_components + 1`` orthonormal directions. The first two ideal
    points span a geodesic, the first three a plane, and so on, and together these subspaces have
    the least summed squared distance to the points. A point goes to the nearest point of the last.
    None of them holds the mean, so ``n_components`` must be less than the dimension.

    Attributes:
        components_: ``(n_components + 1, n)``, the directions of the ideal points, in order.
        mean_: the Fréchet mean, as a point.
        explained_variance_: the variance along each axis of the result.

    >>> ball = hm.PoincareBall()
    >>> hm.decomposition.BSA(2, manifold=ball).fit_transform(ball.random_normal(30, 5)).shape
    torch.Size([30, 2])
    """

    _project = onto_hull

    def _find(self, x: Tensor, count: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        if count >= min(x.shape):
            raise ValueError(
                f"BSA: n_components must be less than the dimension, {x.shape[1]}, and the number "
                f"of points, {x.shape[0]}; got {count} for n_samples={x.shape[0]} and "
                f"n_features={x.shape[1]}"
            )

        def nearness(sample: PairedPoints, frame: Tensor) -> Tensor:
            nested = [sinh2_to_hull(sample.points, frame[:size]) for size in range(2, count + 2)]
            return -asinh_square(torch.cat(nested, -1)).mean()

        axes = _principal_axes(UNIT.to_euclidean(x), count + 1)
        frame = search(x, axes, nearness, generator, aimed=True)
        reduced, lines = onto_hull(x, frame), torch.eye(count, dtype=x.dtype, device=x.device)
        return frame, _variances(reduced, lines, along_geodesics)
