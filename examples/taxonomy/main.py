"""Embed a hierarchy or a graph, given as a list of edges, and score its reconstruction."""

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
from ..readers.edges import builtin_graph, read_graph
from . import recipes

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
        help="a table of edges, levels or paths; built in by default",
    )
    add("--dim", type=cli.at_least(2), help="the dimension: 5, and 2 for the built-in hierarchy")
    add("--closure", action="store_true", help="also link each node to all its ancestors")
    add("--undirected", action="store_true", help="let every edge count in both directions")
    cli.add_text_flags(parser)
    cli.add_manifold_flags(parser)
    cli.add_run_flags(parser, EXAMPLE)
    return parser


def main(argv: Sequence[str] | None = None) -> dict[str, Any]:
    started = time.perf_counter()
    args = build_parser().parse_args(argv)
    if args.edges is None:
        cli.say("No edges given: embedding a built-in hierarchy of musical instruments.")
        graph, args.closure = builtin_graph(), True
    else:
        graph = read_graph(args.edges, args)
    links = adjacency(graph, args.closure, args.undirected)
    in_batches = recipes.needs_batches(graph, args, EXAMPLE)
    cli.fill_defaults(args, dim=5 if args.edges else 2, curvature=1.0)
    recipes.fill_defaults(args, links, in_batches)
    with Run(EXAMPLE, args, fingerprint(graph.edges, graph.names), _FILES, started) as run:
        return run.earlier_result() if run.finished else _embed(run, graph, links, in_batches)


def _embed(run: Run, graph: Graph, links: sparse.csr_array, in_batches: bool) -> dict[str, Any]:
    args = run.args
    cli.say(
        f"Embedding {len(graph.names):,} nodes and {links.nnz:,} links in {args.dim} dimensions."
    )
    if not args.undirected:
        cli.say(_describe_ends(graph))
    manifold = cli.make_manifold(args.manifold, args.curvature)
    points = (recipes.train_in_batches if in_batches else recipes.train_whole)(run, links, manifold)
    if run.rank > 0:
        return {}
    _write(run.out, graph, points, manifold)
    pairs = np.stack(links.nonzero(), 1)
    score, ranks = hm.stats.mean_average_precision(points, pairs, manifold, return_ranks=True)
    scores = {"map": score, "mean_rank": float(ranks.mean())}
    sizes = {"nodes": len(graph.names), "edges": links.nnz}
    return run.finish(scores | sizes | {"manifold": args.manifold, "curvature": args.curvature})


def _describe_ends(graph: Graph) -> str:
    roots, leaves = roots_and_leaves(graph)
    shown = ", ".join(graph.names[node] for node in roots[:3]) + ", ..." * (len(roots) > 3)
    return f"Roots: {len(roots):,}{f' ({shown})' if shown else ''}. Leaves: {len(leaves):,}."


def _write(out: Path, graph: Graph, points: Tensor, manifold: hm.Manifold) -> None:
    np.save(out / "embeddings.npy", points.numpy())
    np.save(out / "names.npy", np.array(graph.names))
    axes = [f"x{i + 1 - manifold.store_time}" for i in range(points.shape[1])]
    rows = ([name, *point] for name, point in zip(graph.names, points.tolist(), strict=True))
    write_csv(out / "embeddings.csv", ["name", *axes], rows)
    # The most general nodes come first, and so keep their names where names would overlap.
    order = from_the_top(graph)
    names = [graph.names[node] for node in order]
    edges = order.argsort()[skeleton(graph)]
    with picture(out / "disk.png", 8, 8) as ax:
        shown = names[:_NAMED] + [""] * (len(names) - _NAMED)
        hm.plot.graph(points[order], edges, manifold, ax=ax, names=shown)
    hm.plot.interactive(points[order], manifold, names=names, edges=edges).save(out / "disk.html")
