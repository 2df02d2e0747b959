"""Whether a sheet of edges has a header, and which of its columns hold the graph."""

import re
from typing import NamedTuple

from ..common.cli import InputError
from .headings import (
    HEADINGS,
    KEY,
    LEVELS,
    LOWER,
    MANY_LOWER,
    PATH,
    REMARKS,
    SOURCE,
    TARGET,
    TIMES,
    TITLE,
    UPPER,
    WEIGHTS,
    headed,
    is_code_of,
    says_only,
    words_of,
)
from .levels import are_nested
from .numerals import kind_of_text
from .paths import are_lineages, step_of
from .rows import (
    spans_columns,
    without_group_titles,
    without_last_total,
    without_notes,
    without_rules,
)
from .sheets import Cells, Sheet, find_column, is_index, looks_numeric

_ASK = "pass --edge-columns, as in --edge-columns 1,2 for a child's column and its parent's"


class Layout(NamedTuple):
    sheet: Sheet  # without its header
    columns: list[int]  # one of paths, a child's and its parent's, or levels from the lowest up
    titles: int | None = None  # a column of names, where those hold ids
    header: list[str] | None = None
    further: tuple[int, ...] = ()  # more columns of parents, as parent_2 is
    nested: bool = False  # the columns are levels, even if they are only two

    def heading(self, end: int) -> str:
        """That of the children for 0, and of the parents for 1."""
        return self.header[self.columns[end]] if self.header else ""


def find_layout(sheet: Sheet, told: str | None, chosen: str | None) -> Layout:
    """``told`` is the value of --header, and ``chosen`` that of --edge-columns."""
    keys = [key.strip() for key in chosen.split(",")] if chosen else []
    if told != "no":
        sheet = _from_the_header(sheet, keys)
    first, header, place = sheet.cells[0].tolist(), None, sheet.place(0)
    if told != "no" and sheet.above and len(headed(sheet.above, HEADINGS)) > 1:
        header = sheet.above
    elif _has_header(sheet, keys) if told is None else told == "yes":
        header = first
        sheet = sheet.take((sheet.cells != sheet.cells[0]).any(1))  # joined files repeat it
        if not len(sheet.cells):
            raise InputError(f"{sheet.path} holds no edge below its header")
    if len(first) > 1:
        sheet = without_last_total(without_notes(without_rules(sheet)))
    elif ": " in sheet.cells[-1, 0] and not step_of(sheet.cells[-1]):
        sheet = without_notes(sheet, start=len(sheet.cells) - 1)
    if keys or len(first) == 1:
        columns = [find_column("--edge-columns", key, header, len(first)) for key in keys]
        layout = Layout(sheet, columns or [0], header=header)
    elif header is None and ((sheet.cells != "").sum(1) == 1).all() and sheet.cells[:, 1].any():
        layout = Layout(sheet, [*range(len(first))][::-1], nested=True)  # an outline
    elif header is None:
        layout = Layout(sheet, _by_content(sheet))
    else:
        layout = _by_header(sheet, header, place)
    if header is not None:
        _refuse_second_header(layout)
    return layout


def _by_header(sheet: Sheet, header: list[str], place: str) -> Layout:
    # The row numbers that pandas writes are no nodes, unless there is just one other column.
    places = [i for i, cell in enumerate(header) if not is_index(cell) or len(header) - i < 3]
    rules = _by_ends, _by_keys, _by_paths, _by_levels, _first_two
    layout = next(filter(None, (rule(sheet, header, places) for rule in rules)), None)
    if layout is None:
        raise InputError(f"{place}: cannot tell which columns hold the edges; {_ASK}")
    parent = layout.columns[-1]
    alike = [i for i in headed(header, UPPER) if words_of(header[i]) == words_of(header[parent])]
    further = tuple(i for i in alike if i not in layout.columns)
    return layout._replace(header=header, further=further)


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
            f"{sheet.place(0)} may hold titles above the header; pass --skip-line {sheet.lines[0]} "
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


def _refuse_second_header(layout: Layout) -> None:
    """Such as a row of types or of translations: its cells have nothing in common with the rest."""
    sheet, columns = layout.sheet, layout.columns
    first, rest = sheet.cells[0, columns], sheet.cells[1:, columns]
    if len(columns) < 2 or len(rest) < 2 or not set(rest.ravel()).isdisjoint(first[first != ""]):
        return
    above_numbers = _is_numeric(rest) and all(first) and not any(map(looks_numeric, first))
    if above_numbers or _second_row_has_headings(sheet.take([0, *range(len(sheet.cells))]), []):
        raise InputError(
            f"{sheet.place(0)} looks like a second header; pass --skip-line {sheet.lines[0]} to "
            "leave it out, or if it is an edge, move it down"
        )


def _is_numeric(cells: Cells) -> bool:
    return all(looks_numeric(cell) or not cell for cell in cells.ravel())


def _names(column: Cells) -> set[str]:
    return {cell.removesuffix(".0") for cell in column} - {""}


def _text_columns(sheet: Sheet) -> list[int]:
    return [i for i, column in enumerate(sheet.cells.T) if not _is_numeric(column)]


def _name_columns(sheet: Sheet) -> list[int]:
    """Prices, dates and the like are no levels, even with a unit or a stray word among them."""
    return [
        i
        for i in _text_columns(sheet)
        if kind_of_text(sheet.cells[:500, i]) in ("category", "empty")
    ]


def _path_columns(sheet: Sheet) -> list[int]:
    """Those with ranks, or a mark such as >. A slash or a semicolon may mean something else."""
    return [i for i, c in enumerate(sheet.cells.T) if are_lineages(c) or ">" in (step_of(c) or "")]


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
    paths = _path_columns(sheet)
    if not others or any(step_of(sheet.cells[:1, i]) for i in paths):
        return False
    if set(paths) & set(headed(first, PATH)):
        return True
    if _is_numeric(sheet.cells[0]):
        return first == ["0", "1"] and not any(map(looks_numeric, others))  # as pandas heads them
    texts = [column for column in sheet.cells.T if not _is_numeric(column[:1])]
    if any(column[1:].any() and _is_numeric(column[1:]) for column in texts):
        return True
    if len(headed(first, LEVELS)) >= (1 if first[2:] else 2):
        return True
    if _is_numeric(sheet.cells[0, 2:]):
        return None
    return False if sheet.separator == " " or set(first[2:]) & set(rest.ravel()) else None


def _by_ends(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    """A span of time has a from and a to as well, and a parent before those decides."""
    times, upper = headed(header, TIMES), headed(header, UPPER)
    for words in (LOWER, UPPER), (SOURCE, TARGET):
        starts, ends = ([i for i in headed(header, known) if i not in times] for known in words)
        if len(starts) == len(ends) == 1 and starts != ends:
            if upper and upper[0] < min(starts + ends):
                return None
            # The headings child_part and parent_part are a pair, and child_age and parent_id none.
            one, two = (words_of(header[i]) - words[0] - words[1] for i in starts + ends)
            if ends == upper and len(places) > 2 and not one <= two | KEY | TITLE:
                return None
            return Layout(sheet, starts + ends)
    return None


def _by_keys(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    """The child's column is the one in which the most parents are found again."""
    upper, names = headed(header, UPPER), [_names(column) for column in sheet.cells.T]
    for j in upper:  # its cells may be lists
        names[j] |= {part.strip() for cell in names[j] for part in re.split(r"[][{}|;,!'\"]", cell)}
    others = [i for i in places if i not in upper + headed(header, WEIGHTS)]
    ranks = {(i, j): (len(names[i] & names[j]), len(names[i])) for j in upper for i in others}
    if not ranks or not max(ranks.values())[0]:
        return None
    child, parent = max(ranks, key=ranks.__getitem__)
    titles = [i for i in headed(header, TITLE) if i in others]
    plain = child in titles or {child, parent} == {0, 1}  # an ordinary list of edges
    return Layout(sheet, [child, parent], None if plain or not titles else titles[0])


def _by_paths(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    paths = [i for i in headed(header, PATH) if step_of(sheet.cells[:, i])]
    paths = paths or [i for i in places if are_lineages(sheet.cells[:, i])]
    if not paths and _text_columns(sheet) == _path_columns(sheet):
        paths = _path_columns(sheet)
    return Layout(sheet, paths) if len(paths) == 1 and not headed(header, UPPER) else None


def _by_levels(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    if headed(header, {*UPPER, *SOURCE, "node"}):
        return None
    numbered = (re.fullmatch(r"(?i)(?:level|lvl|l|tier)[ _-]?(\d+)", cell) for cell in header)
    depths = {i: int(match[1]) for i, match in enumerate(numbered) if match}
    texts = [i for i in _name_columns(sheet) if i in places and not says_only(header[i], REMARKS)]
    texts = [i for i in texts if not any(is_code_of(header[i], header[j]) for j in texts)]
    if len(depths) > 1 and set(texts) <= set(depths):
        order = sorted(depths, key=depths.__getitem__)
        lowest_first = order if are_nested(sheet.cells[:, order[::-1]]) else order[::-1]
        return Layout(sheet, lowest_first, nested=True)
    ranks = set(headed(header, LEVELS))
    for order in (texts, texts[::-1]) if ranks else (texts,):
        if len(order) >= (2 if ranks >= set(texts) else 3) and are_nested(sheet.cells[:, order]):
            return Layout(sheet, order[::-1], nested=True)
    return None


def _first_two(sheet: Sheet, header: list[str], places: list[int]) -> Layout | None:
    """Unless a heading, or the names in another column, speak against them."""
    a, b, *more = places
    lower, upper = headed(header, LOWER | MANY_LOWER), headed(header, UPPER)
    target = [i for i in headed(header, TARGET) if i not in headed(header, TIMES)]
    if any(found and found[0] > b for found in (lower, upper, target)):
        return None
    texts = _text_columns(sheet)
    if any(i not in texts and says_only(header[i], {"level", "depth"}) for i in (a, b)):
        return None
    if is_code_of(header[a], header[b]) or len(set(headed(header, LEVELS)) & set(texts)) > 2:
        return None
    more = [i for i in more if i not in headed(header, WEIGHTS | TIMES)]
    if more and not upper and re.fullmatch(r"(?i)(edge[ _]?)?(id|index)", header[a]):
        return None
    one, two = _names(sheet.cells[:, a]), _names(sheet.cells[:, b])
    if not one & two:  # no parent is a child, so another column may hold the true end
        rivals = [*more, *range(a)] if upper else more
        rivals = [i for i in rivals if i in texts or (a in texts) != (b in texts)]
        linked = any(_names(sheet.cells[:, i]) & (one | two) for i in rivals)
        levels = set(headed(header, LEVELS)) & set(texts)
        if linked or len(_path_columns(sheet)) == 1 or (len(levels) > 1 and max(levels) > b):
            return None
    return Layout(sheet, [b, a] if a in upper or b in lower else [a, b])


def _by_content(sheet: Sheet) -> list[int]:
    texts, paths = _text_columns(sheet), _path_columns(sheet)
    if len(paths) == 1 and (texts == paths or are_lineages(sheet.cells[:, paths[0]])):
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
        if ids & last and not ids & _names(sheet.cells[:, 1]):
            raise InputError(
                f"{sheet.place(0)}: column 2 may hold relations, or else parents; pass "
                "--edge-columns 1,3 or --edge-columns 1,2"
            )
    if max(texts, default=0) < 2:
        return [0, 1]
    levels = _name_columns(sheet) if len(sheet.cells) > 1 else []
    if len(levels) > 2 and sheet.separator != " " and are_nested(sheet.cells[:, levels]):
        return levels[::-1]
    row = next(row for row, cells in enumerate(sheet.cells) if not _is_numeric(cells[2:]))
    raise InputError(
        f"{sheet.place(row)}: an edge is two names, but there are {sheet.cells.shape[1]} columns; "
        f"part names that hold spaces by a tab or a comma, or {_ASK}"
    )
