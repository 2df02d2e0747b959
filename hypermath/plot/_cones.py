"""Entailment cones."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Data, as_array
from .._core.checks import check_positive
from ..manifolds import Manifold, PoincareBall
from ..manifolds._checks import as_points
from ..manifolds._unit_curvature import UNIT, from_unit_space
from ._canvas import canvas, in_plane, rim_radius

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
    outlines = [
        _outline(*own) * rim_radius(manifold) for own in zip(apexes, apertures, strict=True)
    ]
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
