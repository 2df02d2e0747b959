"""Points in the disk."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import Data, as_array
from .._core.checks import check_choice
from ..manifolds import Manifold
from ..manifolds._unit_curvature import UNIT
from ._canvas import FILL, canvas, caption, in_plane, projection, rim_radius
from ._labels import check_annotations, coloring_of, draw_key
from ._names import draw_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def disk(
    x: Data,
    manifold: Manifold,
    labels: Data | None = None,
    ax: "Axes | None" = None,
    *,
    names: Iterable[object] | None = None,
    view: str = "poincare",
    legend: bool = True,
    **style: Any,
) -> "Axes":
    """Draw ``(count, n)`` points of any model in the ball of radius 1/√c, and return the axes.

    More than two dimensions are reduced by HoroPCA, and a caption says so.

    Args:
        labels: a class for each point, shown by colour, and for up to 30 classes by a legend.
            Floats are a quantity, and get a colour bar, unless they are up to 30 whole numbers.
        names: a text for each point, or ``None``, NaN or ``""`` for none. A text that finds no
            room beside the earlier ones is left out, and the caption counts those.
        view: ``"poincare"``, where far points crowd the rim; ``"equidistant"``, where the radius
            is proportional to the distance from the origin; or ``"spread"``, which keeps only the
            order of those distances, so that even a ring opens into sectors. All keep the angles
            at the origin.
        style: passed on to ``Axes.scatter``.

    >>> ball = hm.PoincareBall()
    >>> ax = hm.plot.disk(ball.random_normal(100, 2), ball, labels=torch.arange(100) % 3)
    """
    check_choice("disk", "view", view, ("poincare", "equidistant", "spread"))
    space, notes = in_plane("disk", x, manifold)
    texts = check_annotations("disk", len(space), labels, names)
    ax = canvas(ax, manifold)
    if view == "spread":
        places = _spread(space, manifold, notes)
    else:
        places = projection(space, manifold, view, notes)(space)
    draw_points(ax, places, labels, texts, legend, style, notes)
    return ax


def _spread(space: Tensor, manifold: Manifold, notes: list[str]) -> NDArray[np.float64]:
    """Equal areas hold equal numbers of points. Near-equal radii fall into a fixed random order."""
    vectors = as_array(UNIT.to_euclidean(space))
    radii = np.linalg.norm(vectors, axis=1)
    shuffled = np.random.default_rng(0).permutation(len(radii))
    ranks = np.lexsort((shuffled, (radii / (radii.max() or 1)).round(3))).argsort()
    shown = FILL * rim_radius(manifold) * np.sqrt((ranks + 1) / len(radii))
    notes.append("radius shows the rank of the distance")
    return vectors * (shown / np.where(radii > 0, radii, 1))[:, None]


def draw_points(
    ax: "Axes",
    places: NDArray[np.float64],
    labels: Data | None,
    texts: list[str],
    legend: bool,
    style: dict[str, Any],
    notes: list[str],
    arcs: NDArray[np.float64] | None = None,
) -> None:
    count = len(places)
    size = float(np.clip(250 / np.sqrt(count), 1, 25))
    style = {"s": size, "linewidths": 0, "zorder": 3, "rasterized": count > 2000} | style
    if labels is not None:
        if "c" in style or "color" in style:
            raise ValueError("disk: labels choose the colours, so pass either them or a color")
        coloring = coloring_of(labels)
        style["c"] = coloring.palette[coloring.codes]
        if legend:
            draw_key(ax, coloring)
    ax.scatter(places[:, 0], places[:, 1], **style)
    if hidden := draw_names(ax, places, texts, arcs):
        notes = [*notes, f"{hidden} of {sum(map(bool, texts))} names left out for lack of room"]
    caption(ax, notes)
