"""Read a tree in Newick through DendroPy, and give each of its nodes a name of its own."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.cli import InputError, say
from ..common.graph import Graph
from .sheets import BINARY
from .text import read_text

_SUFFIXES = {".nwk", ".newick", ".nw", ".nhx", ".tre", ".treefile", ".contree", ".nex", ".nexus"}
_START = re.compile(r"\s*(\[[^]]*\]\s*)*\([^;]*,")
_SUPPORT = re.compile(r"((100|\d?\d)(\.\d+)?(/|$))+")  # 95, 0.98, or 80.5/95


class Tree(NamedTuple):
    graph: Graph  # the nodes stand in the file's order, each before its children
    lengths: NDArray[np.float64] | None  # of the graph's edges
    labelled: NDArray[np.bool_]  # whether a node's name is the file's own


def holds_a_tree(path: Path, args: argparse.Namespace) -> bool:
    if args.separator or args.edge_columns or path.suffix.lower() in BINARY:
        return False
    if Path(path.name.lower().removesuffix(".gz")).suffix in _SUFFIXES:
        return True
    text = read_text(path, args.encoding).strip()
    return _is_nexus(text) or (text.endswith(";") and bool(_START.match(text)))


def read_tree(path: Path, args: argparse.Namespace) -> Tree:
    trees = _parsed(path, read_text(path, args.encoding))
    if not trees:
        raise InputError(f"{path} holds no tree")
    if args.tree is None and len(trees) > 1:
        raise InputError(f"{path} holds {len(trees):,} trees; choose one, as in --tree 1")
    if args.tree is not None and args.tree > len(trees):
        raise InputError(f"--tree {args.tree}: the last tree of {path} is number {len(trees)}")
    nodes = list(trees[(args.tree or 1) - 1].preorder_node_iter())
    if len(nodes) < 2:
        raise InputError(f"{path} holds a tree without a branch")
    index = {node: i for i, node in enumerate(nodes)}
    edges = np.array([(index[node], index[node.parent_node]) for node in nodes[1:]], np.int64)
    names, labelled = _names(nodes)
    lengths = None if args.ignore_lengths else _lengths(path, nodes[1:], names[1:], args)
    return Tree(Graph(names, edges), lengths, np.array(labelled))


def _is_nexus(text: str) -> bool:
    return text.lstrip()[:6].upper() == "#NEXUS"


def _parsed(path: Path, text: str) -> Any:
    import dendropy  # tables need not wait for it

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 2 * text.count("("))  # its parser recurses at each bracket
    try:
        return dendropy.TreeList.get(
            data=text,
            schema="nexus" if _is_nexus(text) else "newick",
            preserve_underscores=True,
            suppress_leaf_node_taxa=not _is_nexus(text),  # taxa may not repeat, and labels may
            extract_comment_metadata=False,
        )
    except dendropy.utility.error.DataParseError as error:
        place = f"{path}, line {error.line_num}, character {error.col_num}"
        raise InputError(f"{place}: this is no Newick: {error.message}") from None
    finally:
        sys.setrecursionlimit(limit)


def _names(nodes: list[Any]) -> tuple[list[str], list[bool]]:
    """An inner node without a label of its own is called after two leaves that it joins."""
    labels = {node: (node.taxon or node).label or "" for node in nodes}
    uses = Counter(labels.values())
    inner = [label for node, label in labels.items() if label and node.is_internal()]
    if supports := bool(inner) and all(map(_SUPPORT.fullmatch, inner)):
        say(f"The inner nodes' labels, such as {inner[0]}, are taken for support values.")
    names, labelled = [], []
    first_leaf: dict[Any, str] = {}
    for node in reversed(nodes):
        label, below = labels[node], [first_leaf[child] for child in node.child_nodes()]
        first_leaf[node] = below[0] if below else label or "unnamed"
        labelled.append(bool(label) and not (below and (supports or uses[label] > 1)))
        if labelled[-1] or not below:
            names.append(label or "unnamed")
        else:
            span = f"{below[0]} + {below[-1]}" if below[1:] else f"above {below[0]}"
            names.append(f"{label} ({span})" if label else span)
    names.reverse()
    while shared := {name for name, count in Counter(names).items() if count > 1}:
        say(f"Nodes that share a name, such as {min(shared)!r}, have their row's number added.")
        names = [f"{name} ({i})" if name in shared else name for i, name in enumerate(names, 1)]
    return names, labelled[::-1]


def _lengths(
    path: Path, nodes: list[Any], names: list[str], args: argparse.Namespace
) -> NDArray[np.float64] | None:
    given = [node.edge_length for node in nodes]
    if not any(given):
        say("The tree has no branch lengths, so it is an ordinary hierarchy.")
        return None
    lengths = np.array([length or 0 for length in given], np.float64)
    can_clip = np.isfinite(lengths).all() and lengths.max() > 0
    for name, length in () if can_clip and args.clip_lengths else zip(names, given):
        if length is None or not 0 <= length < np.inf:
            fault = "no length" if length is None else f"the length {length}"
            clip = ", or --clip-lengths to count missing and negative lengths as 0"
            raise InputError(
                f"{path}: the branch to {name!r} has {fault}; pass --ignore-lengths to embed the "
                f"hierarchy alone{clip if can_clip else ''}"
            )
    return lengths.clip(0)
