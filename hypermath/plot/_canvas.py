"""The disk that every picture is drawn on, and the way from points to it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import Data, as_array
from .._core.extras import require_extra
from ..decomposition import HoroPCA
from ..manifolds import Manifold, PoincareBall
from ..manifolds._checks import as_data, as_table
from ..manifolds._unit_curvature import UNIT, from_unit_space, to_unit_space

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Projection = Callable[[Tensor], NDArray[np.float64]]
"""From two space coordinates at c = 1 to the page."""

FILL = 0.98  # the share of the radius that a stretched view takes
_BALL = PoincareBall()
_RIM = "hypermath-rim"


def rim_radius(manifold: Manifold) -> float:
    return float(manifold.c.detach()) ** -0.5


def canvas(ax: "Axes | None", manifold: Manifold) -> "Axes":
    """Axes that show the ball of radius 1/√c. Several pictures may share them."""
    require_extra("plot", "matplotlib")
    from matplotlib.patches import Circle

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 6), layout="constrained")[1]
    if not any(patch.get_gid() == _RIM for patch in ax.patches):
        radius = rim_radius(manifold)
        ax.add_patch(Circle((0, 0), radius, fill=False, color="0.3", linewidth=0.8, gid=_RIM))
        limits = -1.04 * radius, 1.04 * radius
        ax.set(xlim=limits, ylim=limits, aspect="equal")
        ax.set_axis_off()
    return ax


def caption(ax: "Axes", notes: list[str]) -> None:
    if notes:
        style: dict[str, Any] = {"ha": "center", "va": "top", "fontsize": 8, "color": "0.35"}
        ax.text(0.5, 0, "; ".join(notes), transform=ax.transAxes, **style)


def in_plane(
    operation: str, x: Data, manifold: Manifold, are_data: bool = True
) -> tuple[Tensor, list[str]]:
    """Two space coordinates a point at c = 1, and a note if it took a reduction to get there.

    Points that are not data, such as the ends of a geodesic, may all lie at the last radius.
    """
    points = (as_data if are_data else as_table)(operation, "x", x, manifold)
    space = to_unit_space(manifold, points).detach().cpu().double()
    count, dimension = space.shape
    if dimension <= 2:
        return space @ space.new_tensor(np.eye(dimension, 2)), []
    reducer = HoroPCA(2, UNIT, random_state=0).fit(space if count > 1 else space.repeat(2, 1))
    return reducer.transform(space), [f"{dimension} dimensions reduced to 2 by HoroPCA"]


def _in_disk(space: Tensor, manifold: Manifold) -> NDArray[np.float64]:
    return as_array(from_unit_space(_BALL, space, space.dtype)) * rim_radius(manifold)


def projection(space: Tensor, manifold: Manifold, view: str, notes: list[str]) -> Projection:
    """The Poincaré view, or the equidistant one that just holds ``space``."""
    if view == "poincare":
        return lambda points: _in_disk(points, manifold)
    farthest, rim = float(UNIT.dist0(space).max()), rim_radius(manifold)
    notes.append(f"radius proportional to distance, up to {farthest * rim:.3g}")
    return lambda points: as_array(UNIT.to_euclidean(points)) * (FILL * rim / (farthest or 1))
