"""Embed a hierarchy, a graph or a tree with branch lengths, and score its reconstruction."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from torch import Tensor

import hypermath as hm

from ..common import cli
from ..common.graph import Graph, adjacency, from_the_top, roots_and_leaves, skeleton
from ..common.report import picture, write_csv
from ..common.run import Run, fingerprint
from ..readers.edges import read_graph
from ..readers.newick import Tree, holds_a_tree, read_tree
from . import phylogeny, recipes
from .instruments import builtin_graph

EXAMPLE = "taxonomy"
_FILES = "embeddings.npy", "names.npy", "embeddings.csv", "disk.png", "disk.html"
_NAMED = 80


def build_parser() -> cli.Parser:
    parser = cli.Parser(EXAMPLE, __doc__)
    add = parser.add_argument
    add(
        "edges",
        type=Path,
        nargs="?",
        help="a table of edges, levels or paths, or a tree in Newick; built in by default",
    )
    add("--dim", type=cli.at_least(2), help="the dimension: 5, and 2 for the built-in hierarchy")
    add("--closure", action="store_true", help="also link each node to all its ancestors")
    add("--undirected", action="store_true", help="let every edge count in both directions")
    add = parser.add_argument_group("a tree in Newick").add_argument
    add("--tree", type=cli.at_least(1), help="which of the file's trees, from 1")
    add("--ignore-lengths", action="store_true", help="embed it as an ordinary hierarchy")
    add("--clip-lengths", action="store_true", help="count missing and negative lengths as 0")
    cli.add_text_flags(parser)
    cli.add_manifold_flags(parser)
    cli.add_run_flags(parser, EXAMPLE)
    return parser


def main(argv: Sequence[str] | None = None) -> dict[str, Any]:
    started = time.perf_counter()
    args = build_parser().parse_args(argv)
    tree = None
    if args.edges is None:
        cli.say("No edges given: embedding a built-in hierarchy of musical instruments.")
        graph, args.closure = builtin_graph(), True
    elif holds_a_tree(args.edges, args):
        tree = read_tree(args.edges, args)
        graph = tree.graph
    else:
        graph = read_graph(args.edges, args)
    links = adjacency(graph, args.closure, args.undirected)
    cli.fill_defaults(args, dim=5 if args.edges else 2, curvature=1.0)
    lengths = None if tree is None else tree.lengths
    if lengths is None:
        in_batches = recipes.needs_batches(graph, args, EXAMPLE)
        recipes.fill_defaults(args, links, in_batches)
    elif args.epochs or args.lr or args.batch_size:
        cli.say("MDS fits the branch lengths, and has no use for --epochs, --lr or --batch-size.")
    data = fingerprint(graph.edges, graph.names, lengths)
    with Run(EXAMPLE, args, data, _FILES, started) as run:
        return run.earlier_result() if run.finished else _embed(run, graph, links, tree)


def _embed(run: Run, graph: Graph, links: sparse.csr_array, tree: Tree | None) -> dict[str, Any]:
    args = run.args
    cli.say(
        f"Embedding {len(graph.names):,} nodes and {links.nnz:,} links in {args.dim} dimensions."
    )
    if not args.undirected:
        cli.say(_describe_ends(graph))
    manifold, scores = cli.make_manifold(args.manifold, args.curvature), {}
    if tree is not None and tree.lengths is not None:
        points = recipes.fit_lengths(run, tree, manifold)
        scores = phylogeny.scores(tree, points, manifold)
    elif args.batch_size is None:
        points = recipes.train_whole(run, links, manifold)
    else:
        points = recipes.train_in_batches(run, links, manifold)
    if run.rank > 0:
        return {}
    _write(run.out, graph, points, manifold, tree)
    pairs = np.stack(links.nonzero(), 1)
    score, ranks = hm.stats.mean_average_precision(points, pairs, manifold, return_ranks=True)
    scores |= {"map": score, "mean_rank": float(ranks.mean())}
    sizes = {"nodes": len(graph.names), "edges": links.nnz}
    return run.finish(scores | sizes | {"manifold": args.manifold, "curvature": args.curvature})


def _describe_ends(graph: Graph) -> str:
    roots, leaves = roots_and_leaves(graph)
    shown = ", ".join(graph.names[node] for node in roots[:3]) + ", ..." * (len(roots) > 3)
    return f"Roots: {len(roots):,}{f' ({shown})' if shown else ''}. Leaves: {len(leaves):,}."


def _write(
    out: Path, graph: Graph, points: Tensor, manifold: hm.Manifold, tree: Tree | None
) -> None:
    np.save(out / "embeddings.npy", points.numpy())
    np.save(out / "names.npy", np.array(graph.names))
    axes = [f"x{i + 1 - manifold.store_time}" for i in range(points.shape[1])]
    rows = ([name, *point] for name, point in zip(graph.names, points.tolist(), strict=True))
    write_csv(out / "embeddings.csv", ["name", *axes], rows)
    # The most general nodes come first, and so keep their names where names would overlap.
    order = from_the_top(graph)
    names = [graph.names[node] for node in order]
    edges = order.argsort()[skeleton(graph)]
    named = set(order[:_NAMED] if tree is None else _worth_naming(tree, order))
    shown = [name if node in named else "" for node, name in zip(order, names)]
    # In the disk, the long branches near the root would leave the others no room.
    view = "poincare" if tree is None or tree.lengths is None else "equidistant"
    with picture(out / "disk.png", 8, 8) as ax:
        hm.plot.graph(points[order], edges, manifold, ax=ax, names=shown, view=view)
    hm.plot.interactive(points[order], manifold, names=names, edges=edges).save(out / "disk.html")


def _worth_naming(tree: Tree, order: np.ndarray) -> list[int]:
    """The first inner nodes that the file names, and leaves from all over the tree."""
    inner = tree.labelled[order] & np.isin(order, tree.graph.edges[:, 1])
    leaves = np.setdiff1d(np.flatnonzero(tree.labelled), order[inner])
    return [*order[inner][:_NAMED], *leaves[:: 1 + len(leaves) // _NAMED]]
