"""Read a list of edges, or a hierarchy that is written as paths or levels."""

import argparse
from pathlib import Path

import numpy as np

from ..common.cells import as_words
from ..common.cli import InputError, say
from ..common.graph import Graph, has_cycle, roots_and_leaves
from .headings import settle_direction
from .layout import Layout, find_layout
from .levels import pairs_of_levels
from .pairs import pairs_of_edges
from .paths import pairs_of_paths, step_of
from .sheets import (
    PARQUET,
    Sheet,
    lookalikes,
    looks_numeric,
    read_parquet,
    read_sheet,
    tidy,
)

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
    chosen = getattr(args, "edge_columns", None)
    layout = find_layout(sheet, told, chosen)
    graph = _graph(_pairs(layout, told, args))
    if not args.keep_lookalikes and (pair := lookalikes(graph.names)):
        say(f"{pair[0]!r} and {pair[1]!r} look alike, and count as two.")
    if not len(graph.edges):
        raise InputError(f"{path} holds no edge between two different names")
    if (
        len(layout.columns) == 2
        and not layout.nested
        and not chosen
        and not settle_direction(*map(layout.heading, (0, 1)))
    ):
        _refuse_doubtful_ends(layout, graph, not getattr(args, "undirected", True))
    return graph


def _pairs(layout: Layout, header: str | None, args: argparse.Namespace) -> list[tuple[str, str]]:
    sheet, columns = layout.sheet, layout.columns
    numbers = ", ".join(str(i + 1) for i in (*columns, *layout.further))
    if len(columns) == 1:
        say(f"Reading paths from column {numbers}.")
        return pairs_of_paths(sheet, columns[0], header, args)
    if len(columns) > 2 or layout.nested:
        say(f"Reading levels from the columns {numbers}, the lowest first.")
        return pairs_of_levels(sheet, columns[::-1], args)
    if sheet.cells.shape[1] > 2:
        say(f"Reading edges from the columns {numbers} alone.")
    if layout.titles is not None:
        say(f"The nodes take their names from column {layout.titles + 1}.")
    return pairs_of_edges(layout, args)


def _from_parquet(path: Path) -> Sheet:
    frame = read_parquet(path)
    if frame.empty:
        raise InputError(f"{path} is empty")
    frame = frame.map(lambda cell: str(cell.tolist()) if isinstance(cell, np.ndarray) else cell)
    columns = [[title, *map(tidy, as_words(column))] for title, column in frame.items()]
    return Sheet(path, np.array(columns, object).T, np.arange(len(frame) + 1))


def _is_matrix(sheet: Sheet) -> bool:
    across, down, inner = sheet.cells[0, 1:], sheet.cells[1:, 0], sheet.cells[1:, 1:]
    if len(across) < 3 or across.tolist() != down.tolist():
        return False
    return all(looks_numeric(cell) for cell in inner.ravel() if cell)


def _refuse_doubtful_ends(layout: Layout, graph: Graph, directed: bool) -> None:
    """Where neither a flag nor a heading says what the columns are, the graph must bear it out."""
    (child, parent), place = (i + 1 for i in layout.columns), layout.sheet.place(0)
    if len(graph.edges) > 2 and len(np.unique(graph.edges)) == graph.edges.size:
        raise InputError(
            f"{place}: no two rows share a name, so columns {child} and {parent} may be a code and "
            "its title; give a child's column and its parent's as --edge-columns"
        )
    roots, leaves = map(len, roots_and_leaves(graph))
    lower, upper = layout.sheet.cells[:, layout.columns].T
    flat = roots + leaves >= len(graph.names)
    slashed = (step := step_of(upper)) and not set(";|") & set(step)  # those may part a list
    if flat and slashed and not step_of(lower) and "://" not in upper[0]:
        raise InputError(
            f"{place}: column {parent} may hold paths; pass --edge-columns {parent} if it does, or "
            f"else --edge-columns {child},{parent}"
        )
    upside_down = roots >= 2 * leaves or len(set(graph.edges[:, 1])) == len(graph.edges)
    if directed and roots > leaves and upside_down and not has_cycle(graph):
        raise InputError(
            f"{place}: with the children in column {child}, there are more roots ({roots:,}) than "
            f"leaves ({leaves:,}); pass --edge-columns {parent},{child} if the children are in "
            f"column {parent}, --edge-columns {child},{parent} if not, or --undirected"
        )


def _graph(pairs: list[tuple[str, str]]) -> Graph:
    """Sorted, so that the order of the lines changes nothing. Loops and repeats are dropped."""
    names = sorted({str(name) for pair in pairs for name in pair})
    index = {name: i for i, name in enumerate(names)}
    edges = sorted({(index[a], index[b]) for a, b in pairs if a != b})
    return Graph(names, np.array(edges, dtype=np.int64).reshape(-1, 2))
