"""Embed a hierarchy or a graph, given as a list of edges, and score its reconstruction."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import hypermath as hm

from ..common import cli
from ..common.report import picture, write_csv
from ..common.run import Run, fingerprint, warm_cosine
from . import embedding
from .edges import Graph, builtin_graph, read_graph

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
        help="TSV or CSV: a child, then its parent; built in by default",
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
    links = embedding.adjacency(graph, args.closure, args.undirected)
    linked = torch.from_numpy(np.flatnonzero(np.diff(links.indptr)))
    cli.fill_defaults(args, dim=5 if args.edges else 2, curvature=1.0, batch_size=200)
    # A graph that fits in one batch has no sampling noise, and takes longer steps.
    steps, lr = (1500, 0.1) if len(linked) <= args.batch_size else (3500, 0.02)
    cli.fill_defaults(
        args, lr=lr, epochs=max(100, math.ceil(steps / max(1, len(linked) // args.batch_size)))
    )
    run = Run(EXAMPLE, args, fingerprint(graph.edges, graph.names), _FILES, started)
    if run.finished:
        return run.earlier_result()
    cli.say(
        f"Embedding {len(graph.names):,} nodes and {links.nnz:,} links in {args.dim} dimensions."
    )
    if not args.undirected:
        cli.say(_describe_ends(graph))
    manifold = cli.make_manifold(args.manifold, args.curvature)
    table = hm.nn.Embedding(len(graph.names), args.dim, manifold=manifold, sparse=True)

    def loss(model: nn.Module, batch: Tensor) -> Tensor:
        return embedding.ranking_loss(model, manifold, links, linked[batch])

    def probe(indices: Tensor) -> Tensor:
        return manifold.to_euclidean(table(linked[indices].to(run.device)))

    with run.started(table):
        optimizer = hm.optim.RiemannianAdam(table.parameters(), args.lr)
        rate = warm_cosine(0.2)
        run.train("embedding", table, optimizer, loss, len(linked), args.epochs, rate, probe)
    if run.rank > 0:
        return {}
    with torch.no_grad():
        points = table(torch.arange(len(graph.names), device=run.device)).cpu()
    _write(run.out, graph, points, manifold)
    scores = embedding.reconstruction(points, manifold, links)
    return run.finish(scores | {"nodes": len(graph.names), "edges": links.nnz})


def _describe_ends(graph: Graph) -> str:
    """More roots than leaves betray swapped columns."""
    roots, leaves = (np.setdiff1d(np.arange(len(graph.names)), side) for side in graph.edges.T)
    shown = ", ".join(graph.names[node] for node in roots[:3]) + ", ..." * (len(roots) > 3)
    text = f"Roots: {len(roots):,}{f' ({shown})' if shown else ''}. Leaves: {len(leaves):,}."
    if len(roots) > len(leaves):
        text += " If the parents come first, head the columns parent and child."
    return text


def _write(out: Path, graph: Graph, points: Tensor, manifold: hm.Manifold) -> None:
    np.save(out / "embeddings.npy", points.numpy())
    np.save(out / "names.npy", np.array(graph.names))
    axes = [f"x{i + 1 - manifold.store_time}" for i in range(points.shape[1])]
    rows = ([name, *point] for name, point in zip(graph.names, points.tolist(), strict=True))
    write_csv(out / "embeddings.csv", ["name", *axes], rows)
    # The most general nodes come first, and so keep their names where names would overlap.
    order = embedding.from_the_top(graph)
    names = [graph.names[node] for node in order]
    edges = order.argsort()[embedding.skeleton(graph)]
    with picture(out / "disk.png", 8, 8) as ax:
        shown = names[:_NAMED] + [""] * (len(names) - _NAMED)
        hm.plot.graph(points[order], edges, manifold, ax=ax, names=shown)
    hm.plot.interactive(points[order], manifold, names=names, edges=edges).save(out / "disk.html")
