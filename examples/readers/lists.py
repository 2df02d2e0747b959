"""Cells that list several nodes, as ontologies are exported, and names that only look so."""

import re
from collections import defaultdict

import numpy as np

from ..common.cli import InputError, say
from .sheets import Sheet

# Each pattern, and its value of --list-separator. The later ones are likelier parts of a name.
_MARKS = {r"\|": "|", ";": ";", r"\n": "newline", ",(?! )": ",", ", ": ","}
_WEAK_MARKS = {"/": "/", "&": "&", " ": "space"}
_BRACKETED = re.compile(r"\[.*\]|\{.*\}", re.DOTALL)
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")
_OBO_COMMENT = re.compile(r"(\b\w+:\w+) ! [^|;\n]*")  # as in GO:0008150 ! biological_process
_RUNS = 7, 5, 3  # a name of up to four parts, with the marks between them

Lists = dict[str, list[str]]


def parts_of(cell: str, pattern: str) -> list[str]:
    return [part for part in map(str.strip, re.split(pattern, cell)) if part]


def _names_in(cell: str, pattern: str, names: set[str]) -> list[str]:
    """As ``parts_of``, but parts stay together where they make a name, as Lee, Ann does."""
    pieces, found = re.split(f"({pattern})", cell), []
    while pieces:
        length = next((n for n in _RUNS if "".join(pieces[:n]).strip() in names), 1)
        found.append("".join(pieces[:length]).strip())
        del pieces[: length + 1]
    return [name for name in found if name]


def pattern_of(separator: str) -> str:
    """For the value of --list-separator."""
    return {"space": r"\s", "newline": r"\n", "none": "(?!)"}.get(separator, re.escape(separator))


def may_be_a_list(sheet: Sheet, cell: str, mark: str) -> InputError:
    return InputError(
        f"{sheet.place_of(cell)}: {cell[:80]!r} may be a list; pass --list-separator '{mark}' if "
        "it is, --list-separator none if it is a name, or its column alone as --edge-columns if "
        "it is a path"
    )


def one_parent_a_row(sheet: Sheet) -> Sheet:
    """The columns are the children and their parents. A child's name is never taken apart."""
    if sheet.flags.list_separator is not None:
        return _split(sheet, 1)
    children = set(sheet.cells[:, 0])
    plain = {c: [_OBO_COMMENT.sub(r"\1", c)] for c in _open(sheet, 1) if " ! " in c}
    sheet = _unbracketed(_spread(sheet, 1, plain), 1)
    for pattern, mark in (_MARKS | _WEAK_MARKS).items():
        sheet = _spread(sheet, 1, _evident_lists(sheet, children, pattern, mark))
    return sheet


def one_child_a_row(sheet: Sheet) -> Sheet:
    """For a column that is headed children. Leaves stand nowhere else, so a comma tells nothing."""
    if sheet.flags.list_separator is not None:
        return _split(sheet, 0)
    if (unbracketed := _unbracketed(sheet, 0)) is not sheet:
        return unbracketed
    for pattern, mark in _MARKS.items():
        if cell := next(filter(re.compile(pattern).search, _open(sheet, 0)), None):
            raise may_be_a_list(sheet, cell, mark)
    return sheet


def _open(sheet: Sheet, column: int) -> list[str]:
    """The cells that the other column does not show to be names."""
    names = {"", *sheet.cells[:, 1 - column]}
    return [cell for cell in dict.fromkeys(sheet.cells[:, column]) if cell not in names]


def _split(sheet: Sheet, column: int) -> Sheet:
    pattern = pattern_of(sheet.flags.list_separator)
    found = {cell: parts_of(cell, pattern) for cell in _open(sheet, column)}
    return _spread(sheet, column, {c: parts for c, parts in found.items() if parts != [c]})


def _unbracketed(sheet: Sheet, column: int) -> Sheet:
    """Lists as Python, JSON and SQL write them."""
    cells = set(sheet.cells[:, column]) - {"", "NULL"}
    if not all(map(_BRACKETED.fullmatch, cells)):
        return sheet
    if any(map(_BRACKETED.fullmatch, sheet.cells[:, 1 - column])):  # as GUIDs are
        return sheet
    items = {cell: ["".join(item).strip() for item in _ITEM.findall(cell[1:-1])] for cell in cells}
    return _spread(sheet, column, items | {"NULL": []})


def _evident_lists(sheet: Sheet, children: set[str], pattern: str, mark: str) -> Lists:
    """A cell is a list if its parts are nodes, and none of them is its own child."""
    holds, below = re.compile(pattern).search, defaultdict(set)
    found = {cell: _names_in(cell, pattern, children) for cell in _open(sheet, 1) if holds(cell)}
    if not found:
        return {}
    for child, parent in sheet.cells[:, :2]:
        below[parent].add(child)
    found = {c: parts for c, parts in found.items() if parts and below[c].isdisjoint(parts)}
    in_names = any(map(holds, children))
    if pattern in _WEAK_MARKS:
        for cell, parts in found.items():
            if not in_names and children.issuperset(parts):
                raise may_be_a_list(sheet, cell, mark)
        return {}
    nodes = children | below.keys()
    lists = {cell: parts for cell, parts in found.items() if nodes.issuperset(parts)}
    rest = [cell for cell in found if cell not in lists]
    proven = any(len(parts) > 1 for parts in lists.values())
    proven |= any(not children.isdisjoint(parts) for parts in found.values())
    if proven and mark != "," and not in_names:
        return found
    for cell in rest:
        if lists or (not in_names and (mark != "," or not nodes.isdisjoint(found[cell]))):
            raise may_be_a_list(sheet, cell, mark)
    return lists


def _spread(sheet: Sheet, column: int, lists: Lists) -> Sheet:
    """A row for each item of these cells. An empty list leaves an empty cell."""
    if not lists:
        return sheet
    items = [lists.get(cell, [cell]) or [""] for cell in sheet.cells[:, column]]
    counts = np.array([len(row) for row in items])
    if len(several := np.flatnonzero(counts > 1)):
        first = sheet.cells[several[0], column][:80]
        say(f"{sheet.place(several[0])}: {first!r} is a list; such cells in all: {len(several):,}.")
    spread = sheet.take(np.arange(len(items)).repeat(counts))
    spread.cells[:, column] = [item for row in items for item in row]
    return spread
