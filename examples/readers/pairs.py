"""The edges of a table that has a column of children and one of parents."""

import re
from collections import Counter
from decimal import Decimal

import numpy as np

from ..common.cli import InputError, say
from .headings import KEY, LOWER, MANY_LOWER, UPPER, words_of
from .layout import Layout
from .levels import with_merged_parents
from .lists import one_child_a_row, one_parent_a_row
from .names import NEVER_NAMES, likeness, misspelt
from .sheets import Sheet

_NO_PARENT = NEVER_NAMES | {"None", "none", "NONE", "(none)", "(null)", "nil", "n.a.", "?", "."}
_WHOLE = re.compile(r"-?\d+(\.0+)?|\d(\.\d+)?[eE]\+\d\d")


def pairs_of_edges(layout: Layout) -> list[tuple[str, str]]:
    """A root is paired with itself."""
    sheet, flags = _ends(layout), layout.sheet.flags
    if words_of(layout.heading(0)) & MANY_LOWER:
        sheet = one_child_a_row(sheet)
        leaves = sheet.cells[:, 0] == ""
        sheet.cells[leaves, 0] = sheet.cells[leaves, 1]
    missing = sheet.cells[:, 0] == ""
    if (gaps := set(sheet.cells[:, 0]) & NEVER_NAMES) and _are_numbers(set(sheet.cells[:, 0])):
        missing = np.isin(sheet.cells[:, 0], list(gaps))
    if missing.any():
        place = sheet.place(missing.argmax())
        raise InputError(f"{place}, column {layout.columns[0] + 1}: the name is missing")
    sheet = one_parent_a_row(sheet)
    children, parents = _as_whole_numbers(*sheet.cells.T[:2].tolist())
    blanks = _blanks(sheet, layout, children, parents) if flags.gap is None else {"", flags.gap}
    for name in sorted(blanks.intersection(parents) - {""}):
        say(f"{sheet.place(parents.index(name))}: the parent {name} is taken to mean none.")
    pairs = [(a, a if b in blanks else b) for a, b in zip(children, parents)]
    if not flags.undirected and not flags.keep_lookalikes:
        _refuse_misspelt_roots(sheet, pairs)
    return pairs if layout.titles is None else _renamed(pairs, sheet)


def _ends(layout: Layout) -> Sheet:
    """The children, the parents and any titles, with the rows again for each further parent."""
    child, parent = layout.columns
    sheet = with_merged_parents(layout.sheet, child, parent)
    titles = [] if layout.titles is None else [layout.titles]
    blocks = [sheet.cells[:, [child, i, *titles]] for i in (parent, *layout.further)]
    return sheet._replace(cells=np.concatenate(blocks), lines=np.tile(sheet.lines, len(blocks)))


def _are_numbers(names: set[str]) -> bool:
    return all(map(_WHOLE.fullmatch, names - _NO_PARENT - {"NA"}))


def _as_whole_numbers(children: list[str], parents: list[str]) -> tuple[list[str], list[str]]:
    """pandas writes 1.0 in a column with a gap, as a root's parent is, and R may write 1e+05."""
    names = {*children, *parents}
    if not _are_numbers(names):
        return children, parents
    dotted = [any(".0" in name for name in set(column)) for column in (children, parents)]
    numbers = set(filter(_WHOLE.fullmatch, names))
    if dotted[0] == dotted[1] and len({"+" in name for name in numbers}) < 2:
        return children, parents
    whole = {n: f"{Decimal(n):f}" if "+" in n else n for n in numbers}
    whole = {name: re.sub(r"\.0+$", "", plain) for name, plain in whole.items()}
    return [whole.get(name, name) for name in children], [whole.get(name, name) for name in parents]


def _blanks(sheet: Sheet, layout: Layout, children: list[str], parents: list[str]) -> set[str]:
    """The parents that mean none. NA and 0 may, where every other parent has a row of its own."""
    rowless = set(parents) - set(children)
    blanks, numbered = rowless & _NO_PARENT, _are_numbers({*children, *parents})
    if numbered:
        blanks |= rowless & {"NA"}
    if layout.titles is not None:
        blanks |= rowless & {"0", "-1"}
    if len(rowless - blanks) != 1:
        return blanks
    [last], headed = rowless - blanks, bool(words_of(layout.heading(1)) & UPPER)
    words = words_of(layout.heading(0))
    keyed = headed and bool(words & KEY) and not words & LOWER
    if last == "-1" and not any(name.startswith("-") for name in children):
        return rowless
    if (last == "NA" and len(set(parents) - rowless) > 0) or (last == "0" and keyed):
        if parents.count(last) == 1:
            return rowless
        if headed:
            raise InputError(
                f"{sheet.place(parents.index(last))}: the parent {last} may be a node, or mean "
                f"none; pass --gap {last} if it means none, or else --gap ''"
            )
    return blanks


def _refuse_misspelt_roots(sheet: Sheet, pairs: list[tuple[str, str]]) -> None:
    """The parent dairy of Milk is a slip for Dairy, unless Dairy is its child."""
    children = {child for child, _ in pairs}
    roots = {likeness(parent): parent for _, parent in pairs if parent not in children}
    for child, parent in pairs:
        root = roots.get(likeness(child), parent)
        if root != parent and (child, root) not in pairs:
            raise misspelt(sheet.place_of(root), root, child)


def _renamed(pairs: list[tuple[str, str]], sheet: Sheet) -> list[tuple[str, str]]:
    """Names in place of ids. Two nodes of one name keep their ids beside it."""
    named: dict[str, str] = {}
    for row, ((key, _), title) in enumerate(zip(pairs, sheet.cells[:, 2])):
        if title and named.setdefault(key, title) != title:
            raise InputError(
                f"{sheet.place(row)}: the id {key} is named both {named[key]!r} and {title!r}; "
                "mend it, or pass --edge-columns to go by the ids alone"
            )
    bare = {key for pair in pairs for key in pair} - named.keys()
    uses = Counter([*named.values(), *bare])
    names = {key: title if uses[title] == 1 else f"{title} ({key})" for key, title in named.items()}
    return [(names.get(a, a), names.get(b, b)) for a, b in pairs]
