"""Shaded parts of the disk: entailment cones, and the decision regions of an MLR."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._core.arrays import Data, as_array
from .._core.checks import check_count, check_positive
from ..manifolds import Manifold, PoincareBall
from ..manifolds._checks import as_points
from ..manifolds._unit_curvature import UNIT, from_unit_space, to_unit_space
from ..nn import BusemannMLR, LorentzMLR, PoincareMLR
from ._canvas import canvas, in_plane, rim_radius
from ._labels import class_colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SAMPLES = 200


def cone(
    x: Data, manifold: Manifold, k: float = 0.1, ax: "Axes | None" = None, **style: Any
) -> "Axes":
    """Shade the entailment cone of each point of the plane, and return the axes.

    The shaded points y are those with ``manifold.cone_energy(x, y, k) == 0``. ``style`` is passed
    on to a ``PolyCollection``.

    >>> ax = hm.plot.cone([[0.3, 0.0], [0.0, -0.6]], hm.PoincareBall(), k=0.2)
    """
    points = as_points("cone", "x", x, manifold)
    if manifold._dimension(points.shape[-1]) != 2:
        raise ValueError(
            "cone: x must have 2 dimensions, since no reduction keeps a cone; got shape "
            f"{tuple(points.shape)}"
        )
    space, _ = in_plane("cone", points.reshape(-1, points.shape[-1]), manifold, are_data=False)
    apertures = as_array(UNIT.cone_half_aperture(space, check_positive("cone", "k", k)))
    apexes = as_array(from_unit_space(PoincareBall(), space, space.dtype)) @ np.array([1, 1j])
    outlines = [z * rim_radius(manifold) for z in map(_outline, apexes, apertures)]
    ax = canvas(ax, manifold)
    from matplotlib.collections import PolyCollection

    shapes = PolyCollection([np.column_stack([z.real, z.imag]) for z in outlines], zorder=1)
    shapes.set(color="C0", alpha=0.3, linewidth=0.6)
    shapes.set(**style)
    ax.add_collection(shapes, autolim=False)
    return ax


def _outline(apex: complex, aperture: float) -> NDArray[np.complex128]:
    """A sector of the unit disk, moved to the apex by an isometry. The origin entails the disk."""
    if apex == 0:
        return np.exp(2j * np.pi * np.linspace(0, 1, _SAMPLES))
    side = np.linspace(0, 1, _SAMPLES)
    rim = np.exp(1j * aperture * np.linspace(-1, 1, _SAMPLES))
    sector = np.concatenate([side * rim[0], rim, side[::-1] * rim[-1]]) * apex / abs(apex)
    return (sector + apex) / (1 + sector * np.conj(apex))


def regions(
    mlr: LorentzMLR | PoincareMLR | BusemannMLR, ax: "Axes | None" = None, resolution: int = 800
) -> "Axes":
    """Shade the disk by the class that a two-dimensional MLR predicts, and return the axes.

    The colours are those that :func:`disk` gives to the labels 0, 1, 2 and so on.

    >>> ax = hm.plot.regions(hm.nn.PoincareMLR(2, 3, manifold=hm.PoincareBall()), resolution=50)
    """
    if not isinstance(mlr, LorentzMLR | PoincareMLR | BusemannMLR):
        raise TypeError(
            "regions: mlr must be a BusemannMLR, LorentzMLR or PoincareMLR, "
            f"got {type(mlr).__name__}"
        )
    if mlr.in_features != 2:
        raise ValueError(f"regions: mlr must have 2 input dimensions, got {mlr.in_features}")
    check_count("regions", "resolution", resolution, 2)
    ticks = (np.arange(resolution) + 0.5) / resolution * 2 - 1
    grid = np.stack(np.meshgrid(ticks, ticks), -1)
    inside = np.square(grid).sum(-1) < 1
    with torch.no_grad():
        space = to_unit_space(PoincareBall(), torch.from_numpy(grid[inside]).to(mlr.weight.device))
        points = from_unit_space(mlr.manifold, space, space.dtype)
        classes = as_array(torch.cat([mlr(block).argmax(-1) for block in points.split(1 << 15)]))
    ax = canvas(ax, mlr.manifold)
    image = np.zeros((resolution, resolution, 4))
    image[inside] = class_colors(np.arange(mlr.out_features))[classes] * [1, 1, 1, 0.25]
    rim, limits = rim_radius(mlr.manifold), {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    ax.imshow(image, origin="lower", extent=(-rim, rim, -rim, rim), zorder=0)
    ax.set(**limits)
    return ax
