"""Whether a sheet of edges has a header, and which of its columns hold the graph."""

import re
from typing import NamedTuple

from ..common.cli import InputError
from ..common.sheets import Cells, Sheet, find_column, is_index, looks_numeric
from ..common.text_files import STEPS
from .paths import are_nested, step_of

_LOWER = {"child", "descendant", "hyponym", "subclass", "subcategory", "narrower"}
_UPPER = {"parent", "ancestor", "hypernym", "superclass", "supercategory", "broader", "manager"}
_SOURCE, _TARGET = {"source", "src", "from"}, {"target", "dst", "to"}
_TITLE, _PATH = {"name", "title", "label"}, {"path", "breadcrumb", "hierarchy", "lineage"}
_HEADINGS = {*_LOWER, *_UPPER, *_SOURCE, *_TARGET, *_PATH, "node", "id", "name"}
_LEVELS = {"level", "lvl", "l", "tier", "category", "subcategory", "department", "group"}
_LEVELS |= {"kingdom", "phylum", "class", "family", "genus", "species", "country", "region", "city"}
_WEIGHTS = {"weight", "rating", "score", "count", "value", "distance"}
_TIMES = {"valid", "effective", "date", "time", "year"}
_ASK = "pass --edge-columns, as in --edge-columns 1,2 for a child's column and its parent's"


class Layout(NamedTuple):
    sheet: Sheet  # without its header
    columns: list[int]  # one of paths, a child's and its parent's, or levels from the lowest up
    titles: int | None = None  # a column of names, where those hold ids


def find_layout(sheet: Sheet, told: str | None, chosen: str | None) -> Layout:
    """``told`` is the value of --header, and ``chosen`` that of --edge-columns."""
    keys = [key.strip() for key in chosen.split(",")] if chosen else []
    first, header, place = sheet.cells[0].tolist(), None, sheet.place(0)
    if told != "no" and sheet.above and len(_headed(sheet.above, _HEADINGS)) > 1:
        header = sheet.above
    elif _has_header(sheet, keys) if told is None else told == "yes":
        header = first
        sheet = sheet.take((sheet.cells != sheet.cells[0]).any(1))  # joined files repeat it
        if not len(sheet.cells):
            raise InputError(f"{sheet.path} holds no edge below its header")
    if keys or len(first) == 1:
        columns = [find_column("--edge-columns", key, header, len(first)) for key in keys]
        return Layout(sheet, columns or [0])
    if header is None:
        return Layout(sheet, _by_content(sheet))
    # The row numbers that pandas writes are no nodes, unless there is just one other column.
    places = [i for i, cell in enumerate(header) if not is_index(cell) or len(header) - i < 3]
    for rule in (_by_ends, _by_keys, _by_paths, _by_levels, _first_two):
        if layout := rule(sheet, header, places):
            return layout
    raise InputError(f"{place}: cannot tell which columns hold the edges; {_ASK}")


def _headed(header: list[str], known: set[str]) -> list[int]:
    """The columns whose headings hold one of these words."""
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower() for cell in header)
    return [i for i, cell in enumerate(spaced) if known & set(re.findall("[a-z]+", cell))]


def _is_numeric(cells: Cells) -> bool:
    return all(looks_numeric(cell) or not cell for cell in cells.ravel())


def _names(column: Cells) -> set[str]:
    return {cell.removesuffix(".0") for cell in column} - {""}


def _text_columns(sheet: Sheet) -> list[int]:
    return [i for i, column in enumerate(sheet.cells.T) if not _is_numeric(column)]


def _path_columns(sheet: Sheet) -> list[int]:
    """Those with a mark such as >. A slash may be part of a mere name."""
    steps = map(step_of, sheet.cells.T)
    return [i for i, step in enumerate(steps) if step and step not in STEPS[1:]]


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
    if len(_headed(first, _HEADINGS)) > 1:
        return True
    if not others or any(re.search(STEPS[0], first[i]) for i in _path_columns(sheet)):
        return False
    if _is_numeric(sheet.cells[0]):
        return first == ["0", "1"] and not any(map(looks_numeric, others))  # as pandas heads them
    texts = [column for column in sheet.cells.T if not _is_numeric(column[:1])]
    if any(column[1:].any() and _is_numeric(column[1:]) for column in texts):
        return True
    if len(_headed(first, _LEVELS)) >= (1 if first[2:] else 2):
        return True
    if _is_numeric(sheet.cells[0, 2:]):
        return None
    return False if sheet.separator == " " or set(first[2:]) & set(rest.ravel()) else None


def _by_ends(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    """A span of time has a from and a to as well, and a parent before those decides."""
    times, upper = _headed(header, _TIMES), _headed(header, _UPPER)
    for words in (_LOWER, _UPPER), (_SOURCE, _TARGET):
        starts, ends = ([i for i in _headed(header, known) if i not in times] for known in words)
        if len(starts) == len(ends) == 1 and starts != ends:
            if upper and upper[0] < min(starts + ends):
                return None
            return Layout(sheet, starts + ends)
    return None


def _by_keys(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    """The child's column is the one in which the most parents are found again."""
    upper, names = _headed(header, _UPPER), [_names(column) for column in sheet.cells.T]
    others = [i for i in places if i not in upper + _headed(header, _WEIGHTS)]
    ranks = {(i, j): (len(names[i] & names[j]), len(names[i])) for j in upper for i in others}
    if not ranks or not max(ranks.values())[0]:
        return None
    child, parent = max(ranks, key=ranks.__getitem__)
    titles = [i for i in _headed(header, _TITLE) if i in others]
    plain = child in titles or {child, parent} == {0, 1}  # an ordinary list of edges
    return Layout(sheet, [child, parent], None if plain or not titles else titles[0])


def _by_paths(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    paths = [i for i in _headed(header, _PATH) if step_of(sheet.cells[:, i])]
    if not paths and _text_columns(sheet) == _path_columns(sheet):
        paths = _path_columns(sheet)
    return Layout(sheet, paths) if len(paths) == 1 and not _headed(header, _UPPER) else None


def _by_levels(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    if _headed(header, {*_UPPER, *_SOURCE, "node"}):
        return None
    numbered = (re.fullmatch(r"(?i)(?:level|lvl|l|tier)[ _-]?(\d+)", cell) for cell in header)
    depths = {i: int(match[1]) for i, match in enumerate(numbered) if match}
    texts = [i for i in _text_columns(sheet) if i in places]
    if len(depths) > 1 and set(texts) <= set(depths):
        return Layout(sheet, sorted(depths, key=depths.__getitem__, reverse=True))
    ranks = set(_headed(header, _LEVELS))
    for order in (texts, texts[::-1]) if ranks else (texts,):
        if len(order) >= (2 if ranks >= set(texts) else 3) and are_nested(sheet.cells[:, order]):
            return Layout(sheet, order[::-1])
    return None


def _first_two(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    """Unless a heading, or the names in another column, speak against them."""
    a, b, *more = places
    lower, upper = _headed(header, _LOWER), _headed(header, _UPPER)
    target = [i for i in _headed(header, _TARGET) if i not in _headed(header, _TIMES)]
    if any(found and found[0] > b for found in (lower, upper, target)):
        return None
    texts = _text_columns(sheet)
    if len(set(_headed(header, _LEVELS)) & set(texts)) > 2:
        return None
    more = [i for i in more if i not in _headed(header, _WEIGHTS | _TIMES)]
    if more and not upper and re.fullmatch(r"(?i)(edge[ _]?)?(id|index)", header[a]):
        return None
    one, two = _names(sheet.cells[:, a]), _names(sheet.cells[:, b])
    if not one & two:  # no parent is a child, so another column may hold the true end
        rivals = [*more, *range(a)] if upper else more
        rivals = [i for i in rivals if i in texts or (a in texts) != (b in texts)]
        linked = any(_names(sheet.cells[:, i]) & (one | two) for i in rivals)
        if linked or len(_path_columns(sheet)) == 1:
            return None
    return Layout(sheet, [b, a] if a in upper or b in lower else [a, b])


def _by_content(sheet: Sheet) -> list[int]:
    texts, paths = _text_columns(sheet), _path_columns(sheet)
    if len(paths) == 1 and texts == paths:
        return paths
    if len(paths) == 1 and not _names(sheet.cells[:, 0]) & _names(sheet.cells[:, 1]):
        raise InputError(
            f"{sheet.place(0)}: column {paths[0] + 1} holds paths, beside other text; pass "
            f"--edge-columns {paths[0] + 1} for the paths, --edge-columns 1,2 for edges, or "
            "--separator tab if each line is one path"
        )
    if texts == [1] and sheet.cells.shape[1] > 2:
        ids, last = _names(sheet.cells[:, 0]), _names(sheet.cells[:, 2])
        if len(ids) == len(sheet.cells) and ids & last and last <= ids | {"0", "-1"}:
            raise InputError(
                f"{sheet.place(0)}: the columns may be an id, a name and a parent's id; head them "
                f"id, name and parent_id, or {_ASK}"
            )
    if max(texts, default=0) < 2:
        return [0, 1]
    if len(texts) > 2 and sheet.separator != " " and are_nested(sheet.cells[:, texts]):
        return texts[::-1]
    row = next(row for row, cells in enumerate(sheet.cells) if not _is_numeric(cells[2:]))
    raise InputError(
        f"{sheet.place(row)}: an edge is two names, but there are {sheet.cells.shape[1]} columns; "
        f"part names that hold spaces by a tab or a comma, or {_ASK}"
    )
