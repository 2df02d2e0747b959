"""Whether the first row of a list of edges names its columns."""

from ..common.cli import InputError
from .headings import HEADINGS, LEVELS, PATH, UPPER, headed, says_only
from .numerals import are_numeric, looks_numeric
from .paths import path_columns, step_of
from .rows import spans_columns, with_header, without_group_titles
from .sheets import Sheet, is_index


def split_header(sheet: Sheet, keys: list[str]) -> Sheet:
    """``keys`` are those of --edge-columns."""
    if sheet.flags.header == "no":
        return sheet
    sheet = _from_the_header(sheet, keys)
    if sheet.above and len(headed(sheet.above, HEADINGS)) > 1:
        return sheet._replace(header=sheet.above, top=sheet.lines[0] - 1)
    return with_header(sheet, lambda sheet: _has_header(sheet, keys))


def _from_the_header(sheet: Sheet, keys: list[str]) -> Sheet:
    """Without a row of titles above the header."""
    known = len(headed(sheet.cells[0].tolist(), HEADINGS)) > 1
    headings_follow = _second_row_has_headings(sheet, keys) and (spans_columns(sheet) or not known)
    sheet = without_group_titles(sheet, headings_follow)
    top = set(sheet.cells[:2].ravel()) - {""}
    if known or not spans_columns(sheet) or "" in sheet.cells[1] or any(map(looks_numeric, top)):
        return sheet
    if top.isdisjoint(sheet.cells[2:].ravel()):
        raise InputError(
            f"{sheet.place(0)} may hold titles above the header; pass {sheet.skip(0)} "
            "if it does, or --header no if it holds nodes"
        )
    return sheet


def _second_row_has_headings(sheet: Sheet, keys: list[str]) -> bool:
    """Headings such as child and parent, or those of --edge-columns, which are no nodes below."""
    if len(sheet.cells) < 3 or len(sheet.cells[0]) < 2:
        return False
    row = sheet.cells[1].tolist()
    known = [c for c in row if says_only(c, HEADINGS | LEVELS) or (c in keys and not c.isdigit())]
    if len(known) < 2 or any(map(looks_numeric, row)):
        return False
    below = sheet.cells[2:]
    return set(known).isdisjoint(below[(below != sheet.cells[1]).any(1)].ravel())


def refuse_second_header(sheet: Sheet, columns: list[int]) -> None:
    """Such as a row of types or of translations: its cells have nothing in common with the rest."""
    first, rest = sheet.cells[0, columns], sheet.cells[1:, columns]
    if len(columns) < 2 or len(rest) < 2 or not set(rest.ravel()).isdisjoint(first[first != ""]):
        return
    above_numbers = are_numeric(rest) and all(first) and not any(map(looks_numeric, first))
    if above_numbers or _second_row_has_headings(sheet.take([0, *range(len(sheet.cells))]), []):
        raise InputError(
            f"{sheet.place(0)} looks like a second header; pass {sheet.skip(0)} to "
            "leave it out, or if it is an edge, move it down"
        )


def _has_header(sheet: Sheet, keys: list[str]) -> bool:
    first, rest = sheet.cells[0].tolist(), sheet.cells[1:]
    if len(first) == 1:
        return False  # a list of paths has its own rule
    others = set(rest[(rest != sheet.cells[0]).any(1), :2].ravel()) - {""}
    recurs = bool(others & set(first[:2]))
    if any(key in first and not looks_numeric(key) for key in keys):
        return True
    if is_index(first[0]) and (len(first) > 2 or not recurs):
        return True
    if recurs or not first[1]:
        if {first[0].lower(), first[1].lower()} not in ({"child", "parent"}, {"source", "target"}):
            return False
    elif (verdict := _stands_out(sheet, others)) is not None:
        return verdict
    raise InputError(
        f"{sheet.place(0)}: {first[0]!r} and {first[1]!r} may be headings or names; pass "
        "--header yes or --header no"
    )


def _stands_out(sheet: Sheet, others: set[str]) -> bool | None:
    """Whether a first row, whose names stand nowhere else, is a header. None if that is unclear."""
    first, rest = sheet.cells[0].tolist(), sheet.cells[1:]
    if len(headed(first, HEADINGS)) > 1 or any(says_only(cell, UPPER) for cell in first):
        return True
    paths = path_columns(sheet)
    if not others or any(step_of(sheet.cells[:1, i]) for i in paths):
        return False
    if set(paths) & set(headed(first, PATH)):
        return True
    if are_numeric(sheet.cells[0]):
        return first == ["0", "1"] and not any(map(looks_numeric, others))  # as pandas heads them
    texts = [column for column in sheet.cells.T if not are_numeric(column[:1])]
    if any(column[1:].any() and are_numeric(column[1:]) for column in texts):
        return True
    if len(headed(first, LEVELS)) >= (1 if first[2:] else 2):
        return True
    if are_numeric(sheet.cells[0, 2:]):
        return None
    return False if sheet.separator == " " or set(first[2:]) & set(rest.ravel()) else None
