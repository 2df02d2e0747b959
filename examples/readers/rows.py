"""The rows of a sheet that are no items: group titles, the header, rules, notes and totals."""

import re
from collections.abc import Callable

import numpy as np

from ..common.cli import InputError
from .numerals import Cells, are_numeric, gaps_in, looks_numeric, readings
from .sheets import Sheet

_DASHES = "-–—=:+"
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


def spans_columns(sheet: Sheet) -> bool:
    """Whether the first row has titles that each stand over several headings of the second."""
    if len(sheet.cells) < 3:
        return False
    titles, headings = sheet.cells[:2]
    shared = (titles[1:] == "") | (titles[1:] == titles[:-1])
    return bool((shared & (headings[1:] != "")).any()) and not any(map(looks_numeric, titles))


def without_group_titles(sheet: Sheet, headings_follow: bool = False) -> Sheet:
    """The second row is the header if the caller knows its words, or they stand above numbers."""
    if not headings_follow and spans_columns(sheet):
        cells = sheet.cells[1:50]
        numbers, gaps = np.vectorize(looks_numeric)(cells), gaps_in(cells)
        numeric = numbers[1:].any(0) & (numbers | gaps)[1:].all(0)
        headings_follow = (numeric & ~gaps[0]).any() and not numbers[0].any()
    return sheet.without(0, "holds the titles of groups") if headings_follow else sheet


def with_header(sheet: Sheet, has_header: Callable[[Sheet], bool]) -> Sheet:
    """Take the first row for the header, if --header says so, or else ``has_header`` does."""
    told, first = sheet.flags.header, sheet.cells[0]
    if not (has_header(sheet) if told is None else told == "yes"):
        return sheet
    # Files that were joined repeat their header. Among numbers, the same row may be data.
    kept = (sheet.cells != first).any(1) | (all(first) and are_numeric(sheet.cells[:2]))
    kept[0] = False
    if not kept.any():
        raise InputError(f"{sheet.path} holds no rows of data below its header")
    return sheet.take(kept)._replace(header=first.tolist(), top=sheet.lines[0])


def only_items(sheet: Sheet, is_total: Callable[[Sheet, int], bool]) -> Sheet:
    """Spreadsheets end with their totals, and statistical offices begin with them."""
    rules = [i for i, cell in enumerate(sheet.cells[:, 0]) if not cell.strip(_DASHES)]
    rules = [i for i in rules if not "".join(sheet.cells[i]).strip(_DASHES)]
    if len(rules) == len(sheet.cells):
        raise InputError(f"{sheet.path} holds no rows of data")
    sheet = without_notes(sheet.without(rules, "holds only dashes"))
    totals = (row for row in (-1, 0) if len(sheet.cells) > 2 and is_total(sheet, row))
    return sheet.without(next(totals, []), "holds totals")


def without_notes(sheet: Sheet, start: int = 1) -> Sheet:
    """Notes follow a blank line at the end, and have text in the first column alone."""
    end = count = len(sheet.cells)
    while end > max(start, 1) and not any(sheet.cells[end - 1, 1:]):
        end -= 1
    for row in range(end, count):
        set_apart = sheet.lines[row] > sheet.lines[row - 1] + 1
        if set_apart and not any(map(looks_numeric, sheet.cells[row:, 0])):
            return sheet.without(np.arange(row, count), "stands below the data")
    return sheet


def totals_edges(sheet: Sheet, row: int) -> bool:
    """Total may be the root, but then other rows name it too."""
    label, *sums = filter(None, sheet.cells[row])
    named = row == -1 and _TOTAL.fullmatch(label) and label not in sheet.cells[:-1]
    return bool(named) and all(map(looks_numeric, sums))


def totals_numbers(sheet: Sheet, row: int) -> bool:
    """Total is a firm too, so one sum must bear that name out. With no name, all must."""
    named = any(map(_TOTAL.fullmatch, sheet.cells[row]))
    for values in readings(sheet.cells).values() if named or not sheet.cells[row, 0] else ():
        others: Cells = np.delete(values, row, 0)
        compared = np.isfinite(values[row]) & ((np.nan_to_num(others) != 0).sum(0) > 1)
        agree = np.isclose(np.nansum(others, 0), values[row], rtol=1e-3)[compared]
        if agree.any() if named else len(agree) > 1 and len(others) > 2 and agree.all():
            return True
    return False
