"""Whether the first row of a table names its columns."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.cli import InputError
from .numerals import gaps_in, kind_of_text, readings
from .rows import only_items, spans_columns, without_group_titles
from .sheets import Cells, Sheet, looks_numeric

_SAMPLE = 50
_ASK = "pass --header yes if that line names the columns, or else --header no"


def split_header(
    sheet: Sheet, told: str | None, known: Collection[str]
) -> tuple[list[str] | None, Sheet]:
    """``told`` is the value of --header. ``known`` has headings that a flag or a model names."""
    if told == "yes" and sheet.above and any(map(looks_numeric, sheet.cells[0, 1:])):
        told = None  # R's header is a cell short, and so stands above the rows
    if told != "no":
        sheet = without_group_titles(sheet)
    if told is None and spans_columns(sheet):
        _refuse_numbers_as_headings(sheet)
    headed = _has_header(sheet, known) if told is None else told == "yes"
    if headed and len(sheet.cells) == 1:
        raise InputError(f"{sheet.path} holds no rows of data")
    header = sheet.above if told is None else None
    if headed:
        header, sheet = [str(cell) for cell in sheet.cells[0]], sheet.take(slice(1, None))
    return header, only_items(sheet)


def _refuse_numbers_as_headings(sheet: Sheet) -> None:
    """Below the titles of groups, such as Sales and Costs, the headings may be years."""
    values = readings(sheet.cells[1 : _SAMPLE + 1])["."]
    years = ((values >= 1800) & (values <= 2100) & (values == values.round()))[
        :, ~np.isnan(values[0])
    ]
    if years.size and years[0].all() and not years[1:].all(1).any():
        raise InputError(
            f"{sheet.place(1)} may hold years as headings; if so, leave out the line above with "
            f"--skip-line {sheet.lines[0]}, and in either case pass --header yes"
        )


def _has_header(sheet: Sheet, known: Collection[str]) -> bool:
    """A header is text above the columns of numbers, dates and booleans."""
    cells = sheet.cells[: _SAMPLE + 1]
    found, gaps = readings(cells), gaps_in(cells)
    values = np.where(np.isnan(found["."]), found[","], found["."])
    numbers = ~np.isnan(values)
    words = ~numbers[0] & (~gaps[0] | (cells[0] == "Na"))  # which is sodium
    if set(cells[0, words]) & set(known):
        return True
    if len(cells) == 1:
        return not numbers.any()
    numeric = 2 * numbers[1:].sum(0) > (~gaps[1:]).sum(0)
    typed, fitting = numeric.copy(), numeric & numbers[0]
    if not (words & numeric).any() or fitting.any():
        for i in np.flatnonzero(~numeric)[:_SAMPLE]:
            kind = kind_of_text(cells[1:, i])
            typed[i] = kind not in ("category", "empty")
            fitting[i] = typed[i] and kind_of_text(cells[:1, i]) == kind
    misfits = typed & words & ~fitting
    if misfits.any() and not fitting.any():
        return True
    if cells[0, 0] == "" and _is_index(sheet.cells[1:, 0]):
        if _counts(values[1:, 0]) or _counts(values[0, 1:]):
            return True
        raise InputError(f"{sheet.place(0)} starts with an empty cell above names; {_ASK}")
    strays = misfits & (2 * numbers[1:].sum(0) > len(cells) - 1)
    if strays.any():
        i = strays.argmax()
        raise InputError(
            f"{sheet.place(0)}, column {i + 1}: {cells[0, i]!r} is no number; mend it, or {_ASK}"
        )
    if sheet.above:
        return False
    if reason := _sets_apart(values[:, numeric & fitting]):
        raise InputError(f"{sheet.place(0)} {reason}; {_ASK}")
    return False if fitting.any() else _heads_categories(sheet)


def _counts(values: NDArray[np.float64]) -> bool:
    """Whether these are 0, 1, 2 and so on, or 1, 2, 3."""
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _is_index(column: Cells) -> bool:
    fractions = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in column[:_SAMPLE])
    return len(set(column)) == len(column) and "" not in column and not fractions


def _sets_apart(values: NDArray[np.float64]) -> str | None:
    """Why a first row of numbers may be years, wavelengths or the like."""
    if not values.size or not np.isfinite(values[0]).all():
        return None
    with np.errstate(invalid="ignore"):
        steps, width = np.diff(values), values.shape[1]
    whole = np.all(values == values.round(), axis=1)
    ordered = np.all(steps > 0, axis=1) | np.all(steps < 0, axis=1)
    even = whole & (steps > 0).all(1) & (steps == steps[:, :1]).all(1)
    years = whole & ordered & ((values >= 1800) & (values <= 2100)).all(1)
    if width > 2 and even[0] and not even[1:3].any():
        return "rises evenly, as years or column numbers do"
    if values[0].tolist() == [0, 1] and not whole[1:].any():
        return "holds 0 and 1, as pandas heads two columns"
    if years[0] and not years[1:].any():
        return "may hold years"
    below = pd.DataFrame(values[1:])
    low, high = below.min(), below.max()
    far = (values[0] < 2 * low - high) | (values[0] > 2 * high - low)
    alone = width > 7 and len(below) > 1 and not ordered[1:].any()
    if ordered[0] and (alone or (width > 1 and len(below) >= 10 and far.all())):
        return "holds numbers in order, unlike those below"
    return None


def _heads_categories(sheet: Sheet) -> bool:
    """A heading is not among the values of its column."""
    first, rest = sheet.cells[0], sheet.cells[1:]
    repeating = np.array([2 * len(set(column)) <= len(column) for column in rest.T])
    recurring = (rest == first).any(0) & (first != "")
    if repeating.sum() > 1 and not recurring.any():
        return True
    if recurring.any() and recurring[repeating].all():
        return False
    raise InputError(f"{sheet.place(0)} may be a header or data; {_ASK}")
