"""Labels, which are classes or a quantity: their checks, text and colours, and the key to them."""

from collections.abc import Iterable
from contextlib import suppress
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import Data, Floats, as_array
from .._core.extras import require_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEGEND_ENTRIES = 30
_SHADES = 256  # of a colour bar. The next code is that of a missing value
_MISSING = 0.72, 0.72, 0.72, 1.0
_RANK_SHARE = 0.75


def check_annotations(
    operation: str, count: int, labels: Data | None, names: Iterable[object] | None
) -> list[str]:
    """Check that labels and names fit the points, and return the names as text."""
    if labels is not None and as_array(labels).shape != (count,):
        raise ValueError(
            f"{operation}: labels must have the shape ({count},), got {as_array(labels).shape}"
        )
    names = names.tolist() if isinstance(names, Tensor) else names
    texts = [] if names is None else ["" if _is_missing(name) else _as_text(name) for name in names]
    if names is not None and len(texts) != count:
        raise ValueError(f"{operation}: there are {count} points, but {len(texts)} names")
    return texts


def _is_missing(name: object) -> bool:
    """pandas turns a None into NaN, NaT or NA, which are known here by their text."""
    return name is None or (not isinstance(name, str) and str(name) in ("nan", "NaT", "<NA>"))


def _as_text(value: object) -> str:
    """A name or a label as it is shown. HDF5 files and old pickles hold theirs as bytes."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value.tolist() if isinstance(value, Tensor) else value)


def escaped(text: str) -> str:
    return text.replace("$", r"\$")  # matplotlib would read two of them as a formula


def _classes_of(labels: Data) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct labels in order, and each label's place among them.

    Objects that have no order, such as strings with a NaN or None among them, count as their text.
    """
    array = as_array(labels)
    with suppress(TypeError):
        if array.dtype != object or (array == array).all():  # a NaN would leave them unsorted
            return np.unique(array, return_inverse=True)
    return np.unique(np.array([str(label) for label in array.flat], object), return_inverse=True)


# Colours.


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
        classes, codes = _classes_of(labels)
        return Coloring(_palette(classes), codes, [_as_text(name) for name in classes], [])
    steps, places, ticks = _scale(values)
    shades = np.interp(values.clip(steps[0], steps[-1]), steps, places * (_SHADES - 1))
    palette = np.vstack([colormaps["viridis"](np.linspace(0, 1, _SHADES)), _MISSING])
    codes = np.nan_to_num(shades.round(), nan=_SHADES).astype(np.intp)
    return Coloring(palette, codes, [], ticks, values)


def class_colors(classes: Data) -> NDArray[np.float64]:
    """The RGBA colours that the pictures give to these distinct labels, in their sorted order.

    The integers 0 to 19 keep their colours in every picture.

    >>> hm.plot.class_colors(["cat", "dog", "eel"]).shape
    (3, 4)
    """
    coloring = coloring_of(_classes_of(classes)[0])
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
    if labels.dtype == object and all(isinstance(v, Real) or _is_missing(v) for v in labels):
        labels = np.array([np.nan if _is_missing(label) else label for label in labels])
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
        ax.legend(handles, [escaped(text) for text in texts], frameon=False, **place)

    if coloring.values is not None:
        shades = ScalarMappable(cmap=ListedColormap(coloring.palette[:_SHADES]))
        bar = ax.figure.colorbar(shades, cax=ax.inset_axes((1.03, 0.2, 0.03, 0.6)))
        places, texts = zip(*coloring.ticks, strict=True)
        bar.set_ticks(places, labels=texts)
        if (coloring.codes == _SHADES).any():
            place = {"loc": "upper left", "bbox_to_anchor": (1, 0.17), "handletextpad": 0}
            legend(coloring.palette[_SHADES:], ["missing"], borderaxespad=0, **place)
    elif len(coloring.classes) <= LEGEND_ENTRIES:
        columns = 1 + (len(coloring.classes) > 20)
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": columns}
        legend(coloring.palette, coloring.classes, **place)
