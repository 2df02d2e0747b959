"""Whether the first row of a table of features names its columns."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ..common.cli import InputError
from .numerals import Cells, count_up, gaps_in, kind_of_text, looks_numeric, readings
from .rows import spans_columns, with_header, without_group_titles
from .sheets import Sheet

_SAMPLE = 50
_ASK = "pass --header yes if that line names the columns, or else --header no"


def split_header(sheet: Sheet, known: Collection[str]) -> Sheet:
    """``known`` has headings that a flag or a model names."""
    told = sheet.flags.header
    if told == "no":
        return sheet
    if told and sheet.above and any(map(looks_numeric, sheet.cells[0, 1:])):
        return sheet._replace(header=sheet.above)
    sheet = without_group_titles(sheet)._replace(header=sheet.above)
    return with_header(sheet, lambda sheet: _has_header(sheet, known))


def _has_header(sheet: Sheet, known: Collection[str]) -> bool:
    """A header is text above the columns of numbers, dates and booleans."""
    cells = sheet.cells[: _SAMPLE + 1]
    (point, comma), gaps = readings(cells).values(), gaps_in(cells)
    values = np.where(np.isnan(point), comma, point)
    numbers = ~np.isnan(values)
    if spans_columns(sheet) and _only_the_first(_are_years(values[1:, numbers[1]])):
        raise InputError(
            f"{sheet.place(1)} may hold years as headings; if so, leave out the line above with "
            f"{sheet.skip(0)}, and in either case pass --header yes"
        )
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
        if count_up(values[1:, 0]) or count_up(values[0, 1:]):
            return True
        raise InputError(f"{sheet.place(0)} starts with an empty cell above names; {_ASK}")
    for i in np.flatnonzero(misfits & (2 * numbers[1:].sum(0) > len(cells) - 1)):
        raise InputError(
            f"{sheet.place(0)}, column {i + 1}: {cells[0, i]!r} is no number; mend it, or {_ASK}"
        )
    if sheet.above:
        return False
    if reason := _sets_apart(values[:, numeric & fitting]):
        raise InputError(f"{sheet.place(0)} {reason}; {_ASK}")
    return not fitting.any() and _heads_categories(sheet)


def _is_index(column: Cells) -> bool:
    fractions = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in column[:_SAMPLE])
    return len(set(column)) == len(column) and "" not in column and not fractions


def _only_the_first(rows: Cells) -> bool:
    return bool(rows[0] and not rows[1:].any())


def _are_years(values: Cells) -> Cells:
    return np.asarray(np.isin(values, np.arange(1800, 2101)).all(1))


def _sets_apart(values: Cells) -> str | None:
    """Why a first row of numbers may be years, wavelengths or the like."""
    if not values.size or not np.isfinite(values[0]).all():
        return None
    with np.errstate(invalid="ignore"):
        steps, width = np.diff(values), values.shape[1]
    whole, rising = (values == values.round()).all(1), (steps > 0).all(1)
    ordered = np.asarray(rising | (steps < 0).all(1))
    if width > 2 and _only_the_first((whole & rising & (steps == steps[:, :1]).all(1))[:3]):
        return "rises evenly, as years or column numbers do"
    if values[0].tolist() == [0, 1] and _only_the_first(whole):
        return "holds 0 and 1, as pandas heads two columns"
    if _only_the_first(ordered & _are_years(values)):
        return "may hold years"
    low, high = pd.DataFrame(values[1:]).min(), pd.DataFrame(values[1:]).max()
    far = ((values[0] < 2 * low - high) | (values[0] > 2 * high - low)).all()
    alone = width > 7 and len(values) > 2 and _only_the_first(ordered)
    if alone or (ordered[0] and width > 1 and len(values) > 10 and far):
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
