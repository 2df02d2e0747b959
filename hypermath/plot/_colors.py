"""The colours of labels, which are classes or a quantity, and the key that explains them."""

from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Data, Floats, as_array
from .._core.extras import require_extra
from ._labels import as_text, classes_of, is_missing, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEGEND_ENTRIES = 30
SHADES = 256  # of a colour bar. The next code is that of a missing value
_MISSING = 0.72, 0.72, 0.72, 1.0
_RANK_SHARE = 0.75


class Coloring(NamedTuple):
    palette: Floats  # RGBA
    codes: NDArray[np.intp]  # each label's row of the palette
    classes: list[str]  # the name of each row; none for a quantity
    ticks: list[tuple[float, str]]  # along a quantity's colour bar, from 0 to 1
    values: Floats | None = None  # of a quantity


def coloring_of(labels: Data) -> Coloring:
    require_extra("plot", "matplotlib")
    from matplotlib import colormaps

    values = _as_quantity(as_array(labels))
    if values is None:
        classes, codes = classes_of(labels)
        return Coloring(_palette(classes), codes, [as_text(name) for name in classes], [])
    steps, places, ticks = _scale(values)
    shades = np.interp(values.clip(steps[0], steps[-1]), steps, places * (SHADES - 1))
    palette = np.vstack([colormaps["viridis"](np.linspace(0, 1, SHADES)), _MISSING])
    codes = np.nan_to_num(shades.round(), nan=SHADES).astype(np.intp)
    return Coloring(palette, codes, [], ticks, values)


def class_colors(classes: Data) -> NDArray[np.float64]:
    """The RGBA colours that the pictures give to these distinct labels, in their sorted order.

    The integers 0 to 19 keep their colours in every picture.

    >>> hm.plot.class_colors(["cat", "dog", "eel"]).shape
    (3, 4)
    """
    coloring = coloring_of(classes_of(classes)[0])
    return coloring.palette[coloring.codes]


def _palette(classes: NDArray[Any]) -> Floats:
    from matplotlib import colormaps

    numbered = classes.dtype.kind in "iu" and bool(((classes >= 0) & (classes < 20)).all())
    if not numbered and len(classes) > 20:
        return colormaps["turbo"](np.linspace(0.03, 0.97, len(classes)))
    numbers = classes if numbered else np.arange(len(classes))
    return colormaps["tab20"](numbers % 10 * 2 + numbers // 10)  # the ten strong shades first


def _as_quantity(labels: NDArray[Any]) -> Floats | None:
    """Floats are a quantity, but a few whole ones are class numbers that were read as floats."""
    if labels.dtype == object and all(isinstance(v, Real) or is_missing(v) for v in labels):
        labels = np.array([np.nan if is_missing(label) else label for label in labels])
    if labels.dtype.kind != "f":
        return None
    distinct = np.unique(labels[np.isfinite(labels)])
    few_and_whole = len(distinct) <= LEGEND_ENTRIES and (distinct % 1 == 0).all()
    return None if few_and_whole or len(distinct) < 2 else labels.astype(np.float64)


def _scale(values: Floats) -> tuple[Floats, Floats, list[tuple[float, str]]]:
    """The distinct finite values, their places on the bar, and its ticks.

    Where outliers or a long tail would squeeze the rest into one colour, most of the bar goes by
    rank. The part that stays linear still sets an outlier apart from the next value.
    """
    from matplotlib.ticker import MaxNLocator

    steps = np.unique(values[np.isfinite(values)])
    places = (steps / 2 - steps[0] / 2) / (steps[-1] / 2 - steps[0] / 2)  # halves cannot overflow
    low, high = np.quantile(places, [0.25, 0.75], method="lower")
    if len(steps) == 2 or high - low > 1 / 8:
        marks = np.array(MaxNLocator(5).tick_values(steps[0], steps[-1]))
        marks = marks[(marks >= steps[0]) & (marks <= steps[-1])]
        digits = 12
    else:
        places += _RANK_SHARE * (np.linspace(0, 1, len(steps)) - places)
        marks = np.unique(steps[abs(places[:, None] - np.linspace(0, 1, 5)).argmin(0)])
        digits = 3 + int(np.log10((abs(marks[1:]) / np.diff(marks)).max() + 1))
    texts = [f"{float(f'{mark:.{digits}g}'):.12g}" for mark in marks]
    return steps, places, list(zip(np.interp(marks, steps, places).tolist(), texts, strict=True))


def draw_key(ax: "Axes", coloring: Coloring, marker: str = "o") -> None:
    """A colour bar for a quantity, or a legend if the classes are few enough."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap
    from matplotlib.lines import Line2D

    def legend(colors: Floats, texts: list[str], **place: Any) -> None:
        handles = [Line2D([], [], marker=marker, linestyle="", color=color) for color in colors]
        ax.legend(handles, [literal(text) for text in texts], frameon=False, **place)

    if coloring.values is not None:
        shades = ScalarMappable(cmap=ListedColormap(coloring.palette[:SHADES]))
        bar = ax.figure.colorbar(shades, cax=ax.inset_axes((1.03, 0.2, 0.03, 0.6)))
        places, texts = zip(*coloring.ticks, strict=True)
        bar.set_ticks(places, labels=texts)
        if (coloring.codes == SHADES).any():
            place = {"loc": "upper left", "bbox_to_anchor": (1, 0.17), "handletextpad": 0}
            legend(coloring.palette[SHADES:], ["missing"], borderaxespad=0, **place)
    elif len(coloring.classes) <= LEGEND_ENTRIES:
        columns = 1 + (len(coloring.classes) > 20)
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": columns}
        legend(coloring.palette, coloring.classes, **place)
