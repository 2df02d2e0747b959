"""Which columns of a sheet hold the graph."""

import re
from typing import NamedTuple

from ..common.cli import InputError
from .edge_header import refuse_second_header, split_header
from .headings import (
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
    settle_direction,
    words_of,
)
from .levels import are_nested
from .numerals import Cells, are_numeric, kind_of_text
from .paths import are_lineages, path_columns, step_of
from .rows import (
    only_items,
    totals_edges,
    without_notes,
)
from .sheets import Sheet, find_column, is_index, place

_ASK = "pass --edge-columns, as in --edge-columns 1,2 for a child's column and its parent's"


class Layout(NamedTuple):
    sheet: Sheet  # without its header
    columns: list[int]  # one of paths, a child's and its parent's, or levels from the lowest up
    titles: int | None = None  # a column of names, where those hold ids
    further: tuple[int, ...] = ()  # more columns of parents, as parent_2 is
    nested: bool = False  # the columns are levels, even if they are only two

    def heading(self, end: int) -> str:
        """That of the children for 0, and of the parents for 1."""
        return self.sheet.header[self.columns[end]] if self.sheet.header else ""


def find_layout(sheet: Sheet) -> Layout:
    chosen, width = sheet.flags.edge_columns, sheet.cells.shape[1]
    keys = [key.strip() for key in chosen.split(",")] if chosen else []
    sheet = split_header(sheet, keys)
    if width > 1:
        sheet = only_items(sheet, totals_edges)
    elif ": " in sheet.cells[-1, 0] and not step_of(sheet.cells[-1]):
        sheet = without_notes(sheet, start=len(sheet.cells) - 1)
    if keys or width == 1:
        columns = [find_column("--edge-columns", key, sheet.header, width) for key in keys]
        layout = Layout(sheet, columns or [0])
    elif sheet.header:
        layout = _by_header(sheet, sheet.header)
    else:
        return _by_content(sheet)
    if sheet.header:
        refuse_second_header(sheet, layout.columns)
    return layout


def _by_header(sheet: Sheet, header: list[str]) -> Layout:
    # The row numbers that pandas writes are no nodes, unless there is just one other column.
    places = [i for i, cell in enumerate(header) if not is_index(cell) or len(header) - i < 3]
    rules = _by_ends, _by_keys, _by_paths, _by_levels, _first_two
    layout = next(filter(None, (rule(sheet, header, places) for rule in rules)), None)
    if layout is None:
        top = place(sheet.path, sheet.top)
        raise InputError(f"{top}: cannot tell which columns hold the edges; {_ASK}")
    parent = layout.columns[-1]
    alike = [i for i in headed(header, UPPER) if words_of(header[i]) == words_of(header[parent])]
    further = tuple(i for i in alike if i not in layout.columns)
    return layout._replace(further=further)


def _names(column: Cells) -> set[str]:
    return {cell.removesuffix(".0") for cell in column} - {""}


def _text_columns(sheet: Sheet) -> list[int]:
    return [i for i, column in enumerate(sheet.cells.T) if not are_numeric(column)]


def _name_columns(sheet: Sheet) -> list[int]:
    """Prices, dates and the like are no levels, even with a unit or a stray word among them."""
    return [
        i
        for i in _text_columns(sheet)
        if kind_of_text(sheet.cells[:500, i]) in ("category", "empty")
    ]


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
    if not paths and _text_columns(sheet) == path_columns(sheet):
        paths = path_columns(sheet)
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
    _refuse_rising_levels(sheet, header, texts)
    return None


def _refuse_rising_levels(sheet: Sheet, header: list[str], texts: list[int]) -> None:
    """They pass for edges with a remark. A remark that never varies, as is_a, is no level."""
    varies = any(len(_names(sheet.cells[:, i])) > 1 for i in texts[2:])
    if not varies or settle_direction(header[texts[0]], header[texts[1]]):
        return
    if are_nested(sheet.cells[:, texts[::-1]]):
        numbers = [str(i + 1) for i in texts]
        raise InputError(
            f"{place(sheet.path, sheet.top)}: the columns may be levels from the lowest up, or "
            f"edges with a remark; pass --edge-columns {','.join(numbers)} for levels, or "
            f"--edge-columns {','.join(numbers[:2])} for edges"
        )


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
        if linked or len(path_columns(sheet)) == 1 or (len(levels) > 1 and max(levels) > b):
            return None
    return Layout(sheet, [b, a] if a in upper or b in lower else [a, b])


def _by_content(sheet: Sheet) -> Layout:
    if ((sheet.cells != "").sum(1) == 1).all() and sheet.cells[:, 1].any():  # an outline
        return Layout(sheet, [*range(sheet.cells.shape[1])][::-1], nested=True)
    texts, paths = _text_columns(sheet), path_columns(sheet)
    if len(paths) == 1 and (texts == paths or are_lineages(sheet.cells[:, paths[0]])):
        return Layout(sheet, paths)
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
        return Layout(sheet, [0, 1])
    levels = _name_columns(sheet) if len(sheet.cells) > 1 else []
    if len(levels) > 2 and sheet.separator != " " and are_nested(sheet.cells[:, levels]):
        return Layout(sheet, levels[::-1], nested=True)
    row = next(row for row, cells in enumerate(sheet.cells) if not are_numeric(cells[2:]))
    raise InputError(
        f"{sheet.place(row)}: an edge is two names, but there are {sheet.cells.shape[1]} columns; "
        f"part names that hold spaces by a tab or a comma, or {_ASK}"
    )
