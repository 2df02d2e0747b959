"""Read a list of edges."""

import argparse
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.cli import InputError, say
from ..common.delimited import Row, looks_numeric, read_sheet, warn_of_lookalikes

_LOWER = {"child", "descendant", "hyponym", "subclass", "subcategory", "narrower"}
_UPPER = {"parent", "ancestor", "hypernym", "superclass", "supercategory", "broader"}
_HEADINGS = {*_LOWER, *_UPPER, "source", "target", "src", "dst", "from", "to", "node", "id", "name"}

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
    sheet = read_sheet(path, args)
    if sheet.rivals:
        raise InputError(
            f"{path} can be split at {sheet.rivals[0]!r} and at another mark; pass --separator"
        )
    rows = sheet.rows
    columns = 0, 1
    if _has_header(path, rows, args.header):
        columns, rows = _edge_columns(path, rows[0]), rows[1:]
    elif odd := next((row for row in rows if not all(map(looks_numeric, row.cells[2:]))), None):
        raise InputError(
            f"{path}, line {odd.line}: an edge is two names, but there are "
            f"{len(odd.cells)} columns; head them child and parent, or part names that hold "
            "spaces by a tab or a comma"
        )
    if len(sheet.rows[0].cells) > 2:
        say(f"Reading edges from the columns {columns[0] + 1} and {columns[1] + 1} alone.")
    pairs = []
    for line, cells in rows:
        child, parent = (cells[column] for column in columns)
        if not child:
            raise InputError(f"{path}, line {line}, column {columns[0] + 1}: the name is missing")
        pairs.append((child, parent or child))  # a root has no parent, and loops are dropped
    graph = _graph(pairs)
    warn_of_lookalikes(graph.names)
    if not len(graph.edges):
        raise InputError(f"{path} holds no edge between two different names")
    return graph


def _graph(pairs: list[tuple[str, str]]) -> Graph:
    """Sorted, so that the order of the lines changes nothing. Loops and repeats are dropped."""
    names = sorted({name for pair in pairs for name in pair})
    index = {name: i for i, name in enumerate(names)}
    edges = sorted({(index[a], index[b]) for a, b in pairs if a != b})
    return Graph(names, np.array(edges, dtype=np.int64).reshape(-1, 2))


def _words(cell: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower()))


def _edge_columns(path: Path, header: Row) -> tuple[int, int]:
    """The child's column and the parent's: by their headings, or else the first two."""
    lower, upper = (
        [i for i, cell in enumerate(header.cells) if _words(cell) & known]
        for known in (_LOWER, _UPPER)
    )
    if len(lower) == len(upper) == 1 and lower != upper:
        return lower[0], upper[0]
    if max([*lower, *upper, 0]) > 1:
        raise InputError(
            f"{path}, line {header.line}: cannot tell which two columns hold the edges; head them "
            "child and parent"
        )
    return (1, 0) if 0 in upper or 1 in lower else (0, 1)


def _has_header(path: Path, rows: list[Row], header: str | None) -> bool:
    if header is not None:
        return header == "yes"
    first, others = rows[0].cells, {cell for row in rows[1:] for cell in row.cells[:2]}
    if others & set(first[:2]):
        return False
    if sum(bool(_words(cell) & _HEADINGS) for cell in first) >= 2:
        return True
    if not all(map(looks_numeric, first[2:])):  # a heading above a column of weights
        return bool(others) and all(map(looks_numeric, rows[1].cells[2:]))
    if not others or all(map(looks_numeric, first)):
        return False
    if all(map(looks_numeric, others)):
        return True
    raise InputError(
        f"{path}, line {rows[0].line}: {first[0]!r} and {first[1]!r} stand nowhere else, so "
        "this may be a header or an edge; pass --header yes or --header no"
    )
