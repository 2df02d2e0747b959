"""Labels and names: their checks, their text and their colours."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import Data, as_array
from .._core.extras import require_extra


def check_annotations(
    operation: str, count: int, labels: Data | None, names: Iterable[object] | None
) -> list[str]:
    """Check that labels and names fit the points, and return the names as text."""
    if labels is not None and as_array(labels).shape != (count,):
        raise ValueError(
            f"{operation}: labels must have the shape ({count},), got {as_array(labels).shape}"
        )
    names = names.tolist() if isinstance(names, Tensor) else names
    texts = [] if names is None else ["" if _is_missing(name) else as_text(name) for name in names]
    if names is not None and len(texts) != count:
        raise ValueError(f"{operation}: there are {count} points, but {len(texts)} names")
    return texts


def _is_missing(name: object) -> bool:
    """pandas turns a None into NaN, NaT or NA, which are known here by their text."""
    return name is None or (not isinstance(name, str) and str(name) in ("nan", "NaT", "<NA>"))


def as_text(value: object) -> str:
    """A name or a label as it is shown. HDF5 files and old pickles hold theirs as bytes."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value.tolist() if isinstance(value, Tensor) else value)


def classes_of(labels: Data) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct labels in order, and each label's place among them.

    Objects that have no order, such as strings with a NaN or None among them, count as their text.
    """
    array = as_array(labels)
    with suppress(TypeError):
        if array.dtype != object or (array == array).all():  # a NaN would leave them unsorted
            return np.unique(array, return_inverse=True)
    return np.unique(np.array([str(label) for label in array.flat], object), return_inverse=True)


def class_colors(classes: Data) -> NDArray[np.float64]:
    """The RGBA colours that the pictures give to these distinct labels, in their sorted order.

    The integers 0 to 19 keep their colours in every picture.

    >>> hm.plot.class_colors(["cat", "dog", "eel"]).shape
    (3, 4)
    """
    require_extra("plot", "matplotlib")
    from matplotlib import colormaps

    classes, _ = classes_of(classes)
    numbered = classes.dtype.kind in "iu" and bool(((classes >= 0) & (classes < 20)).all())
    if not numbered and len(classes) > 20:
        return colormaps["turbo"](np.linspace(0.03, 0.97, len(classes)))
    numbers = classes if numbered else np.arange(len(classes))
    return colormaps["tab20"](numbers % 10 * 2 + numbers // 10)  # the ten strong shades first
