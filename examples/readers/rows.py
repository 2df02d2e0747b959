"""The rows of a table that are no items: group titles, rules, notes and totals."""

import re

import numpy as np

from ..common.cli import InputError, say
from .numerals import gaps_in, readings
from .sheets import Cells, Sheet, looks_numeric

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


def only_items(sheet: Sheet) -> Sheet:
    return _without_totals(without_notes(without_rules(sheet)))


def spans_columns(sheet: Sheet) -> bool:
    """Whether the first row has titles that each stand over several headings of the second."""
    if len(sheet.cells) < 3:
        return False
    titles, headings = sheet.cells[0], sheet.cells[1]
    shared = (titles[1:] == "") | (titles[1:] == titles[:-1])
    return bool((shared & (headings[1:] != "")).any()) and not any(map(looks_numeric, titles))


def without_group_titles(sheet: Sheet, headings_follow: bool = False) -> Sheet:
    """The second row is the header if the caller knows its words, or they stand above numbers."""
    if not (headings_follow or (spans_columns(sheet) and _heads_numbers(sheet.cells[1:50]))):
        return sheet
    say(f"Line {sheet.lines[0]} of {sheet.path} holds the titles of groups, and is left out.")
    return sheet.take(slice(1, None))


def _heads_numbers(cells: Cells) -> bool:
    numbers, gaps = np.vectorize(looks_numeric)(cells), gaps_in(cells)
    numeric = numbers[1:].any(0) & (numbers | gaps)[1:].all(0)
    return bool((numeric & ~gaps[0]).any() and not numbers[0].any())


def without_rules(sheet: Sheet) -> Sheet:
    """A row of dashes underlines the header, or says that no column has a unit."""
    rules = np.array([not any(cell.strip("-–—=:+") for cell in row) for row in sheet.cells])
    if rules.all():
        raise InputError(f"{sheet.path} holds no rows of data")
    for line in sheet.lines[rules]:
        say(f"Line {line} of {sheet.path} holds only dashes, and is left out.")
    return sheet.take(~rules)


def without_notes(sheet: Sheet, start: int = 1) -> Sheet:
    """Notes follow a blank line at the end, and have text in the first column alone."""
    end = len(sheet.cells)
    while end > max(start, 1) and not any(sheet.cells[end - 1, 1:]):
        end -= 1
    for row in range(end, len(sheet.cells)):
        set_apart = sheet.lines[row] > sheet.lines[row - 1] + 1
        if set_apart and not any(map(looks_numeric, sheet.cells[row:, 0])):
            for line, text in zip(sheet.lines[row:], sheet.cells[row:, 0]):
                say(f"Line {line} of {sheet.path} stands below the data: {text[:60]}")
            return sheet.take(slice(row))
    return sheet


def without_last_total(sheet: Sheet) -> Sheet:
    """Among edges, Total may be the root, but then other rows name it too."""
    label, *sums = [cell for cell in sheet.cells[-1] if cell]
    alone = len(sheet.cells) > 2 and label not in sheet.cells[:-1]
    if not (alone and _TOTAL.fullmatch(label) and all(map(looks_numeric, sums))):
        return sheet
    say(f"Line {sheet.lines[-1]} of {sheet.path} holds totals, and is left out.")
    return sheet.take(slice(-1))


def _without_totals(sheet: Sheet) -> Sheet:
    """Spreadsheets end with their totals, and statistical offices begin with them."""
    for row, others in ((-1, slice(-1)), (0, slice(1, None))):
        if len(sheet.cells) > 2 and _sums_up(sheet.cells[row], sheet.cells[others]):
            say(f"Line {sheet.lines[row]} of {sheet.path} holds totals, and is left out.")
            return sheet.take(others)
    return sheet


def _sums_up(row: Cells, others: Cells) -> bool:
    """Total is a firm too, so one sum must bear that name out. With no name, all must."""
    named = any(map(_TOTAL.fullmatch, row))
    if not named and row[0] != "":
        return False
    own = readings(row)
    for mark, values in readings(others).items():
        compared = np.isfinite(own[mark]) & ((np.nan_to_num(values) != 0).sum(0) > 1)
        agree = np.isclose(np.nansum(values, 0), own[mark], rtol=1e-3)[compared]
        if named and agree.any():
            return True
        if len(agree) > 1 and len(others) > 2 and agree.all():
            return True
    return False
