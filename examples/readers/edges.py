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
from .names import lookalikes, tidy
from .numerals import are_numeric
from .pairs import pairs_of_edges
from .paths import pairs_of_paths, step_of
from .sheets import PARQUET, Sheet, read_parquet, read_sheet, with_defaults


def read_graph(path: Path, args: argparse.Namespace) -> Graph:
    flags, is_parquet = with_defaults(args), path.suffix.lower() in PARQUET
    sheet = _from_parquet(path, flags) if is_parquet else read_sheet(path, flags, paths=True)
    across, down = sheet.cells[0, 1:].tolist(), sheet.cells[1:, 0]
    if len(across) > 2 and across == down.tolist() and are_numeric(sheet.cells[1:, 1:]):
        raise InputError(f"{sheet.place(0)} heads a matrix of nodes; write a row for each edge")
    layout = find_layout(sheet)
    graph = Graph.of(_pairs(layout))
    if not flags.keep_lookalikes and (pair := lookalikes(graph.names)):
        say(f"{pair[0]!r} and {pair[1]!r} look alike, and count as two.")
    if not len(graph.edges):
        raise InputError(f"{path} holds no edge between two different names")
    assumed = len(layout.columns) == 2 and not layout.nested and not flags.edge_columns
    if assumed and not settle_direction(layout.heading(0), layout.heading(1)):
        _refuse_doubtful_ends(layout, graph, not flags.undirected)
    return graph


def _pairs(layout: Layout) -> list[tuple[str, str]]:
    sheet, columns = layout.sheet, layout.columns
    numbers = ", ".join(str(i + 1) for i in (*columns, *layout.further))
    if len(columns) == 1:
        say(f"Reading paths from column {numbers}.")
        return pairs_of_paths(sheet, columns[0])
    if len(columns) > 2 or layout.nested:
        say(f"Reading levels from the columns {numbers}, the lowest first.")
        return pairs_of_levels(sheet, columns[::-1])
    if sheet.cells.shape[1] > 2:
        say(f"Reading edges from the columns {numbers} alone.")
    if layout.titles is not None:
        say(f"The nodes take their names from column {layout.titles + 1}.")
    return pairs_of_edges(layout)


def _from_parquet(path: Path, flags: argparse.Namespace) -> Sheet:
    """Its headings become a first row, which is known to be the header."""
    frame, flags.header = read_parquet(path), "yes"
    frame = frame.map(lambda cell: str(cell.tolist()) if isinstance(cell, np.ndarray) else cell)
    columns = [[title, *map(tidy, as_words(column))] for title, column in frame.items()]
    return Sheet(path, flags, np.array(columns, object).T, np.arange(len(frame) + 1))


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
