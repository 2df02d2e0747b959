"""Labels and names: their checks and their text."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import Data, as_array


def check_annotations(
    operation: str, count: int, labels: Data | None, names: Iterable[object] | None
) -> list[str]:
    """Check that labels and names fit the points, and return the names as text."""
    if labels is not None and as_array(labels).shape != (count,):
        raise ValueError(
            f"{operation}: labels must have the shape ({count},), got {as_array(labels).shape}"
        )
    names = names.tolist() if isinstance(names, Tensor) else names
    texts = [] if names is None else ["" if is_missing(name) else as_text(name) for name in names]
    if names is not None and len(texts) != count:
        raise ValueError(f"{operation}: there are {count} points, but {len(texts)} names")
    return texts


def is_missing(name: object) -> bool:
    """pandas turns a None into NaN, NaT or NA, which are known here by their text."""
    return name is None or (not isinstance(name, str) and str(name) in ("nan", "NaT", "<NA>"))


def as_text(value: object) -> str:
    """A name or a label as it is shown. HDF5 files and old pickles hold theirs as bytes."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value.tolist() if isinstance(value, Tensor) else value)


def literal(text: str) -> str:
    return text.replace("$", r"\$")  # matplotlib would read two of them as a formula


def classes_of(labels: Data) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct labels in order, and each label's place among them.

    Objects that have no order, such as strings with a NaN or None among them, count as their text.
    """
    array = as_array(labels)
    with suppress(TypeError):
        if array.dtype != object or (array == array).all():  # a NaN would leave them unsorted
            return np.unique(array, return_inverse=True)
    return np.unique(np.array([str(label) for label in array.flat], object), return_inverse=True)
