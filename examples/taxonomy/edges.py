"""Read a list of edges, or a hierarchy that is written as paths or levels."""

import argparse
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.cells import GAPS, as_words
from ..common.cli import InputError, say
from ..common.sheets import (
    PARQUET,
    Sheet,
    looks_numeric,
    read_parquet,
    read_sheet,
    tidy,
    warn_of_lookalikes,
)
from .layout import find_layout
from .paths import pairs_of_levels, pairs_of_paths

_NEVER_NAMES = "", "null", "\\n", "nan", "<na>", "#n/a"

# The built-in hierarchy: each group, and its members.
_INSTRUMENTS = {
    "instrument": "strings,winds,percussion,keyboards",
    "strings": "bowed,plucked",
    "bowed": "violin,viola,cello,double bass",
    "plucked": "guitar,harp,banjo,lute,sitar",
    "winds": "woodwind,brass",
    "woodwind": "flutes,single reed,double reed",
    "flutes": "flute,piccolo,recorder",
    "single reed": "clarinet,saxophone",
    "double reed": "oboe,bassoon",
    "brass": "trumpet,horn,trombone,tuba",
    "percussion": "drums,mallets,metal",
    "drums": "snare,timpani,bongo",
    "mallets": "marimba,xylophone,vibraphone",
    "metal": "cymbal,gong,triangle",
    "keyboards": "piano,organ,harpsichord",
}


class Graph(NamedTuple):
    names: list[str]
    edges: NDArray[np.int64]  # (count, 2): a node, then its parent, ancestor or neighbour


def builtin_graph() -> Graph:
    pairs = [
        (child, group) for group, members in _INSTRUMENTS.items() for child in members.split(",")
    ]
    return _graph(pairs)


def read_graph(path: Path, args: argparse.Namespace) -> Graph:
    if path.suffix.lower() in PARQUET:
        sheet, told = _from_parquet(path), "yes"
    else:
        sheet, told = read_sheet(path, args, paths=True), args.header
    if sheet.rivals:
        raise InputError(
            f"{sheet.place(0)} can be split at {sheet.separator!r} or at {sheet.rivals[0]!r}; pass "
            "--separator"
        )
    if _is_matrix(sheet):
        raise InputError(
            f"{sheet.place(0)} heads a matrix, with a row and a column for each node; write a row "
            "for each edge instead"
        )
    sheet, columns, titles = find_layout(sheet, told, getattr(args, "edge_columns", None))
    numbers = ", ".join(str(i + 1) for i in columns)
    if len(columns) == 1:
        say(f"Reading paths from column {numbers}.")
        pairs = pairs_of_paths(sheet, columns[0], told)
    elif len(columns) > 2:
        say(f"Reading levels from the columns {numbers}, the lowest first.")
        pairs = pairs_of_levels(sheet.cells[:, columns[::-1]])
    else:
        if sheet.cells.shape[1] > 2:
            say(f"Reading edges from the columns {columns[0] + 1} and {columns[1] + 1} alone.")
        pairs = _pairs(sheet, *columns)
    if titles is not None:
        say(f"The nodes take their names from column {titles + 1}.")
        pairs = _renamed(pairs, sheet, titles)
    graph = _graph(pairs)
    warn_of_lookalikes(graph.names)
    if not len(graph.edges):
        raise InputError(f"{path} holds no edge between two different names")
    return graph


def _from_parquet(path: Path) -> Sheet:
    frame = read_parquet(path)
    if frame.empty:
        raise InputError(f"{path} is empty")
    columns = [[title, *map(tidy, as_words(column))] for title, column in frame.items()]
    return Sheet(path, np.array(columns, object).T, np.arange(len(frame) + 1))


def _is_matrix(sheet: Sheet) -> bool:
    across, down, inner = sheet.cells[0, 1:], sheet.cells[1:, 0], sheet.cells[1:, 1:]
    if len(across) < 3 or across.tolist() != down.tolist():
        return False
    return all(looks_numeric(cell) for cell in inner.ravel() if cell)


def _pairs(sheet: Sheet, child: int, parent: int) -> list[tuple[str, str]]:
    """A root is paired with itself."""
    children, parents = sheet.cells[:, child].tolist(), sheet.cells[:, parent].tolist()
    if "" in children:
        place = sheet.place(children.index(""))
        raise InputError(f"{place}, column {child + 1}: the name is missing")
    known = set(children)
    blanks = {name for name in set(parents) - known if name.lower() in GAPS}
    others = set(parents) - blanks
    numbered = all(re.fullmatch(r"-?\d+(\.0+)?", name) for name in known | others)
    # pandas writes whole numbers as 1.0 in a column that has a gap, as a root's parent is.
    if numbered and any("." in name for name in known) != any("." in name for name in others):
        children, parents = (
            [name if name in blanks else name.partition(".")[0] for name in column]
            for column in (children, parents)
        )
    if not numbered:  # NA is a name like any other, unless it stands above the one root
        doubtful = {name for name in blanks if name.lower() not in _NEVER_NAMES}
        if others and others <= known:  # no other name can be the root
            doubtful = {name for name in doubtful if parents.count(name) > 1}
            for name in sorted(doubtful):
                place = sheet.place(parents.index(name))
                say(f"Warning: {place}: the parent {name} counts as a name; NULL would mean none.")
        blanks -= doubtful
    for name in sorted(blanks - {""}):
        say(f"{sheet.place(parents.index(name))}: the parent {name} is taken to mean none.")
    return [(a, a if b in blanks else b) for a, b in zip(children, parents)]


def _renamed(pairs: list[tuple[str, str]], sheet: Sheet, column: int) -> list[tuple[str, str]]:
    """Names in place of ids. Two nodes of one name keep their ids beside it."""
    named: dict[str, str] = {}
    for row, ((key, _), title) in enumerate(zip(pairs, sheet.cells[:, column])):
        if title and named.setdefault(key, title) != title:
            raise InputError(
                f"{sheet.place(row)}: the id {key} is named both {named[key]!r} and {title!r}; "
                "mend it, or pass --edge-columns to go by the ids alone"
            )
    bare = {key for pair in pairs for key in pair} - named.keys()
    uses = Counter([*named.values(), *bare])
    names = {key: title if uses[title] == 1 else f"{title} ({key})" for key, title in named.items()}
    nobody = {"0", "-1"} - {key for key, _ in pairs}  # as databases write a root's parent
    pairs = [(a, a if b in nobody else b) for a, b in pairs]
    return [(names.get(a, a), names.get(b, b)) for a, b in pairs]


def _graph(pairs: list[tuple[str, str]]) -> Graph:
    """Sorted, so that the order of the lines changes nothing. Loops and repeats are dropped."""
    names = sorted({str(name) for pair in pairs for name in pair})
    index = {name: i for i, name in enumerate(names)}
    edges = sorted({(index[a], index[b]) for a, b in pairs if a != b})
    return Graph(names, np.array(edges, dtype=np.int64).reshape(-1, 2))
