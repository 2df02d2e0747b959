"""Predict the missing edges of a graph, and score that on edges that were held out."""

import argparse
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor, nn

import hypermath as hm

from ..common import cli
from ..common.report import write_csv
from ..common.run import Run, fingerprint
from ..common.training import warm_cosine
from .graphs import DATASETS, AttributedGraph, Split, keys_of, load_graph, split_edges, with_degrees
from .models import Encoder

EXAMPLE = "link_prediction"
_FILES = "embeddings.npy", "names.npy", "links.csv"
_WIDE = 100  # more features than this overfit without dropout
_NEGATIVES = 2
_CANDIDATES = 32


def build_parser() -> cli.Parser:
    parser = cli.Parser(EXAMPLE, __doc__)
    add = parser.add_argument_group("the graph").add_argument
    add("edges", type=Path, nargs="?", help="a table with the two ends of an edge in each row")
    add("--features", type=Path, help="a table of a name and features a node, or a .npy array")
    add("--features-sheet", help="its sheet, in a workbook with several tables")
    add("--features-skip-line", type=cli.at_least(1), action="append", help="a line to leave out")
    add("--name-column", help="its names: a heading, a number from 1, or -1; the first by default")
    add("--ignore-column", action="append", default=[], help="a column to leave out; repeatable")
    add("--decimal", choices=[".", ","], help="its decimal mark; found from the file by default")
    add("--dataset", choices=list(DATASETS), help="a published graph instead (cora)")
    add(
        "--data",
        type=Path,
        default=os.environ.get("HYPERMATH_DATA") or None,
        help="its folder, or the folder that holds graphs/ ($HYPERMATH_DATA)",
    )
    cli.add_text_flags(parser)
    add = parser.add_argument_group("the model").add_argument
    models = ["lorentz", "poincare", "euclidean"]
    add("--manifold", choices=models, default="lorentz", help="(%(default)s)")
    add("--curvature", type=cli.positive, default=1.0, help="where the learned c starts (1)")
    add("--dim", type=cli.at_least(2), default=16, help="of both layers (%(default)s)")
    add("--dropout", type=cli.nonnegative, help=f"of features: 0.5 for over {_WIDE}, or else 0")
    add("--weight-decay", type=cli.nonnegative, help="0.001 with dropout, or else 0")
    add("--links", type=cli.at_least(0), default=1000, help="missing edges to list (%(default)s)")
    cli.add_run_flags(parser, EXAMPLE)
    return parser


def _choose_defaults(args: argparse.Namespace, graph: AttributedGraph, count: int) -> None:
    wide = graph.features is not None and graph.features.shape[1] > _WIDE
    cli.fill_defaults(args, epochs=150, lr=0.01, batch_size=count // 3, dropout=0.5 * wide)
    cli.fill_defaults(args, weight_decay=1e-3 if args.dropout else 0.0)
    if args.dropout >= 1:
        raise cli.InputError(f"--dropout must be under 1, got {args.dropout}")
    if args.batch_size > count // 2:
        raise cli.InputError(
            f"--batch-size must be at most {count // 2}, half of the training edges, since "
            "messages pass over the others"
        )


def main(argv: Sequence[str] | None = None) -> dict[str, Any]:
    started = time.perf_counter()
    args = build_parser().parse_args(argv)
    graph = load_graph(args)
    split = split_edges(graph, args.seed)
    _choose_defaults(args, graph, len(split.train))
    data = fingerprint(graph.edges, graph.names, graph.features)
    with Run(EXAMPLE, args, data, _FILES, started) as run:
        return run.earlier_result() if run.finished else _predict(run, graph, split)


def _predict(run: Run, graph: AttributedGraph, split: Split) -> dict[str, Any]:
    args, nodes = run.args, len(graph.names)
    train, validation, test = (pairs.to(run.device) for pairs in split)
    given = None
    if graph.features is not None:
        given = torch.tensor(graph.features).to(run.device, run.dtype)

    def features(edges: Tensor) -> Tensor | None:
        """Degrees must count the visible edges alone, or they betray the hidden ones."""
        return given if given is None or args.dataset != "airport" else with_degrees(given, edges)

    manifold: hm.Manifold | hm.Euclidean = hm.Euclidean()
    if args.manifold != "euclidean":
        manifold = cli.make_manifold(args.manifold, args.curvature, learnable=True)
    training_features = features(train)
    width = None if training_features is None else training_features.shape[1]
    model = Encoder(manifold, nodes, width, args.dim, args.dropout)

    def loss(shared: nn.Module, batch: Tensor) -> Tensor:
        """A batch is hidden from the messages, as the edges that the model is for will be."""
        visible = train[torch.ones(len(train), dtype=torch.bool).index_fill(0, batch, False)]
        x = shared(features(visible), visible)
        absent = torch.randint(nodes, (_NEGATIVES * len(batch), 2)).to(run.device)
        return model.loss(x, train[batch], absent[absent[:, 0] != absent[:, 1]])

    @torch.no_grad()
    def scores(pairs: Tensor) -> dict[str, float]:
        logits = model.logits(model.eval()(training_features, train), pairs).cpu()
        truth = np.arange(len(pairs)) < len(pairs) // 2
        return {
            "auc": float(roc_auc_score(truth, logits)),
            "average_precision": float(average_precision_score(truth, logits)),
        }

    def probe(_: Tensor) -> Tensor:
        return manifold.to_euclidean(model(training_features, train))

    def after_epoch() -> None:
        model.keep_if_best(scores(validation)["auc"])
        model.train()

    cli.say(f"Training on {len(train):,} of the {len(graph.edges):,} edges of {nodes:,} nodes.")
    with run.started(model):
        weights = [p for name, p in model.named_parameters() if "raw_c" not in name]
        groups = [
            {"params": weights, "weight_decay": args.weight_decay},
            {"params": list(manifold.parameters())},
        ]
        optimizer, rate = torch.optim.Adam(groups, args.lr), warm_cosine(0.02)
        run.train(
            "links", model, optimizer, loss, len(train), args.epochs, rate, probe, after_epoch
        )
        model.restore_best()
        run.save(model)
    if run.rank > 0:
        return {}
    metrics = scores(test) | {"validation": scores(validation), "nodes": nodes}
    known = torch.from_numpy(graph.edges).to(run.device)
    with torch.no_grad():
        _write(run, graph, model, model(features(known), known), known)
    geometry: dict[str, Any] = {"manifold": args.manifold}
    if isinstance(manifold, hm.Manifold):
        geometry["curvature"] = float(manifold.c.detach())
    return run.finish(metrics | {"edges": len(known)} | geometry)


def _write(run: Run, graph: AttributedGraph, model: Encoder, x: Tensor, known: Tensor) -> None:
    np.save(run.out / "embeddings.npy", x.cpu().numpy())
    np.save(run.out / "names.npy", np.array(graph.names))
    pairs = _near_and_unlinked(x, model, known) if run.args.links else known[:0]
    logits, order = model.logits(x, pairs).sort(descending=True, stable=True)
    best = zip(pairs[order[: run.args.links]].tolist(), logits.sigmoid().tolist(), strict=False)
    rows = ([graph.names[a], graph.names[b], score] for (a, b), score in best)
    write_csv(run.out / "links.csv", ["node", "other", "score"], rows)


def _near_and_unlinked(x: Tensor, model: Encoder, known: Tensor) -> Tensor:
    count = len(x)
    near = hm.neighbors.knn(x, x, model.manifold, min(_CANDIDATES, count))[1]
    nodes = torch.arange(count, device=x.device).unsqueeze(1).expand_as(near)
    keys = keys_of(torch.stack([nodes, near], -1)[nodes != near], count).unique()
    keys = keys[~torch.isin(keys, keys_of(known, count))]
    return torch.stack([keys // count, keys % count], 1)
