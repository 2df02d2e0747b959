"""Learn a hierarchy of images or of a table's rows, without labels, and score it against them."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import hypermath as hm

from ..common import cli
from ..common.cli import InputError
from ..common.run import CHECKPOINT, Run, fingerprint
from . import recipes, scoring
from .arrays import check_metric
from .earlier import EXAMPLE, EarlierRun, is_before_metrics, load_run
from .estimator import LEAST_ITEMS, HierarchicalAutoencoder
from .items import Items, load_items
from .outputs import FILES, write_items, write_markers, write_outputs
from .settings import LINKAGES, METRICS, SCALINGS, Settings, as_parameters

_SHAPING = (
    *("recipe", "manifold", "curvature", "learn_curvature", "dim"),
    *("radius", "geometry", "dtype", "image_size", "metric"),
)
_TRAINING = (
    *("schedule", "epochs", "pretrain_epochs", "batch_size", "lr"),
    *("temperature", "neighbors", "walk", "lca_weight", "scaling"),
)
_PAPER_ONLY, _BEST_ONLY = (
    ("schedule", "pretrain_epochs", "lca_weight"),
    ("radius", "neighbors", "walk"),
)


def build_parser() -> cli.Parser:
    parser = cli.Parser(EXAMPLE, __doc__)
    cli.add_dataset_flags(parser, cli.DATASETS)
    add = parser.add_argument_group("your own data").add_argument
    add("--input", type=Path, help="a table (CSV, TSV, Excel, Parquet), .npy, or image folder")
    add("--label-column", help="classes to score against: a heading, a number from 1, or -1")
    add("--name-column", help="the rows' names, given likewise")
    add("--ignore-column", action="append", default=[], help="a column to leave out; repeatable")
    add("--decimal", choices=[".", ","], help="the decimal mark; found from the file by default")
    add(
        "--metric",
        choices=METRICS,
        default="euclidean",
        help="how rows are compared; precomputed reads a square table of distances (%(default)s)",
    )
    add(
        "--scaling",
        choices=SCALINGS,
        default="auto",
        help="keep columns that share a unit in proportion, or standardise each (%(default)s)",
    )
    add(
        "--model",
        dest="model_file",
        type=Path,
        help="embed with this earlier run, and give each item that run's cluster too",
    )
    cli.add_text_flags(parser)
    cli.add_manifold_flags(parser)
    add = parser.add_argument_group(
        "the method", "Defaults are those of --recipe best; the paper recipe has the paper's."
    ).add_argument
    add("--recipe", choices=["best", "paper"], default="best", help="(%(default)s)")
    add("--learn-curvature", action="store_true", help="train c, starting from --curvature")
    add("--dim", type=cli.at_least(2), help="latent dimension (16)")
    add("--temperature", type=cli.positive, help="divides the LCA depths in the loss (1)")
    add = parser.add_argument_group("--recipe best alone").add_argument
    add("--radius", type=cli.positive, help="the greatest radius, in units of 1/sqrt(c) (3)")
    add("--neighbors", type=cli.at_least(1), help="neighbours of an item in the graph (10)")
    add("--walk", type=cli.at_least(1), help="random steps in the graph to an item's partner (3)")
    add(
        "--geometry",
        choices=["rectified", "unrectified", "euclidean"],
        default="rectified",
        help="the latent space and its LCA, for ablations (%(default)s)",
    )
    add = parser.add_argument_group("--recipe paper alone").add_argument
    add(
        "--schedule",
        choices=["paper", "short"],
        help="the published 2,200 epochs of SGD, or 3,200 steps of AdamW (paper)",
    )
    add("--pretrain-epochs", type=cli.at_least(0), help="epochs of reconstruction alone (1000)")
    add("--lca-weight", type=cli.nonnegative, help="the weight of the LCA loss (10)")
    add = parser.add_argument_group("the tree").add_argument
    add("--linkage", choices=LINKAGES, help="ward, or above 20,000 items lorentz_ward")
    add("--clusters", type=cli.at_least(1), help="where to cut; the number of classes, or 10")
    add(
        "--validate",
        action="store_true",
        help="score training images, and never see the test split",
    )
    cli.add_run_flags(parser, EXAMPLE)
    return parser


def main(argv: Sequence[str] | None = None) -> dict[str, Any]:
    started = time.perf_counter()
    args = build_parser().parse_args(argv)
    earlier = None if args.model_file is None else _load_earlier(args)
    items = load_items(args, earlier.encoding if earlier else None)
    if earlier is not None:
        items = _aligned(items, earlier)
    elif len(items.inputs) < LEAST_ITEMS:
        raise InputError(f"there are only {len(items.inputs)} items; training needs {LEAST_ITEMS}")
    else:
        _choose_defaults(args, items)
    _check_metric(args, items, fitting=earlier is None)
    _choose_cut(args, items)
    with _open_run(args, items, earlier, started) as run:
        return run.earlier_result() if run.finished else _cluster(run, items, earlier)


def _cluster(run: Run, items: Items, earlier: EarlierRun | None) -> dict[str, Any]:
    args, old_clusters = run.args, None
    if earlier is None:
        estimator = HierarchicalAutoencoder(**as_parameters(vars(args)))
        estimator._fit_network(items.inputs, items.encoding, Settings.among(vars(args)), run)
    else:
        estimator = HierarchicalAutoencoder._from_run(earlier)
        with run.started(estimator.network_):
            run.save(estimator.network_)
        old_clusters = _old_clusters(estimator, items, earlier)
        estimator.set_params(n_clusters=args.clusters, linkage=args.linkage)
    return _report(run, estimator, items, old_clusters) if run.rank == 0 else {}


def _load_earlier(args: argparse.Namespace) -> EarlierRun:
    """Read an earlier run, and take on the flags that shaped its model."""
    earlier, defaults = load_run(args.model_file), build_parser().parse_args([])
    if earlier.path.resolve() == (args.out / CHECKPOINT).resolve():
        raise InputError(f"--out {args.out} holds the model itself; choose another folder")
    for name in (*_SHAPING, *_TRAINING):
        given = getattr(args, name)
        if given != getattr(defaults, name) and (
            name in _TRAINING or given != earlier.settings[name]
        ):
            raise InputError(f"--{name.replace('_', '-')} cannot change the saved --model")
    vars(args).update({name: earlier.settings[name] for name in _SHAPING})
    return earlier


def _aligned(items: Items, earlier: EarlierRun) -> Items:
    """New items as the saved model expects them. Named columns may come in any order."""
    if earlier.encoding is None and items.encoding and any(c.gaps for c in items.encoding.inputs):
        raise InputError(f"{earlier.path} stores no medians for gaps; fill them, or train again")
    own, expected = items.columns, earlier.columns
    if own and expected and own != expected:
        if sorted(own) != sorted(expected) or len(set(own)) < len(own):
            raise InputError(f"the model expects the columns {expected}, but the file has {own}")
        items = items._replace(inputs=items.inputs[:, [own.index(name) for name in expected]])
    if items.inputs.shape[1:] != earlier.shape:
        raise InputError(
            f"the model expects items of shape {list(earlier.shape)}, got "
            f"{list(items.inputs.shape[1:])}"
        )
    return items._replace(columns=expected or own, encoding=earlier.encoding)


def _choose_defaults(args: argparse.Namespace, items: Items) -> None:
    paper, count = args.recipe == "paper", len(items.inputs)
    unused = [
        name for name in (_BEST_ONLY if paper else _PAPER_ONLY) if vars(args)[name] is not None
    ]
    unused += ["geometry"] * (paper and args.geometry != "rectified")
    unused += ["metric"] * (paper and args.metric != "euclidean")
    if unused:
        raise InputError(
            f"--{unused[0].replace('_', '-')} has no meaning with --recipe {args.recipe}"
        )
    if args.learn_curvature and args.geometry == "euclidean":
        raise InputError("--learn-curvature has no meaning with --geometry euclidean")
    if paper:
        recipes.choose_paper_defaults(args, count)
        return
    older = not args.overwrite and is_before_metrics(args.out)  # its command must still resume it
    recipes.choose_defaults(args, items.inputs.shape, short=not older)
    if args.neighbors >= count:
        raise InputError(f"--neighbors must be less than the number of items, {count}")


def _check_metric(args: argparse.Namespace, items: Items, fitting: bool) -> None:
    if args.scaling == "columns" and args.metric != "euclidean":
        raise InputError(f"--scaling columns has no meaning with --metric {args.metric}")
    if args.metric == "precomputed" and items.encoding:
        for column in items.encoding.inputs:
            if column.gaps or column.kind == "category":
                raise InputError(f"column {column.name} needs a distance in every row")
    try:
        check_metric(items.inputs, args.metric, fitting)
    except ValueError as error:
        raise InputError(
            str(error).replace("metric='precomputed'", "--metric precomputed")
        ) from None


def _choose_cut(args: argparse.Namespace, items: Items) -> None:
    classes = 0 if items.labels is None else len(np.unique(items.labels))
    cli.fill_defaults(args, clusters=min(classes if classes > 1 else 10, items.scored))
    if args.linkage is not None:
        hm.cluster.check_linkage_fits(items.scored, args.linkage)
    if args.clusters > items.scored:
        raise InputError(f"--clusters must be at most the number of items, {items.scored}")
    if args.linkage not in (None, "ward") and args.geometry == "euclidean":
        raise InputError("--geometry euclidean offers only --linkage ward")


def _open_run(
    args: argparse.Namespace, items: Items, earlier: EarlierRun | None, started: float
) -> Run:
    weights = [] if earlier is None else [earlier.weights["decoder.1.weight"]]
    data = fingerprint(items.inputs, items.labels, items.names, *weights)
    implied = {"schedule": "paper"} if earlier is None and args.recipe == "paper" else {}
    run = Run(
        EXAMPLE, args, data, FILES, started, implied | {"scaling": "auto", "metric": "euclidean"}
    )
    run.extras = {
        "shape": list(items.inputs.shape[1:]),
        "columns": items.columns,
        "encoding": items.encoding and items.encoding.state(),
    }
    return run


def _old_clusters(
    estimator: HierarchicalAutoencoder, items: Items, earlier: EarlierRun
) -> scoring.Array | None:
    if earlier.tree is None:
        cli.say(f"No finished run's tree lies beside {earlier.path}, so its clusters are unknown.")
        return None
    cli.say(
        "In clusters.csv, earlier_cluster has the earlier run's clusters. The column cluster and "
        "the tree are those of these items alone."
    )
    return estimator._clusters_of(estimator.network_.embed(items.scored_inputs).cpu()) + 1


def _report(
    run: Run, estimator: HierarchicalAutoencoder, items: Items, old_clusters: scoring.Array | None
) -> dict[str, Any]:
    args = run.args
    if items.scored == 1:  # one new row has a point, but no tree
        point = estimator.network_.embed(items.scored_inputs).cpu()
        write_items(run.out, items, point, np.ones(1, int), old_clusters)
        return run.finish({"items": 1})
    cli.say(f"Building the tree and the pictures of {items.scored:,} items.")
    estimator._fit_tree(items.scored_inputs)
    points, tree = torch.from_numpy(estimator.embedding_), estimator.linkage_
    scores = scoring.tree_scores(tree, items.labels, args.clusters)
    if args.recipe == "paper":
        scores |= scoring.paper_scores(points, estimator.manifold_, items.labels, args.clusters)
    curved = None if args.geometry == "euclidean" else estimator.manifold_
    write_outputs(run.out, items, points, curved, tree, args.clusters, old_clusters)
    if estimator._rows is not None:
        write_markers(run.out, items, estimator._rows, estimator.labels_)
    facts = {"items": items.scored, "clusters": args.clusters, "linkage": estimator._method}
    curvature = float(estimator.network_.manifold.c.detach())
    return run.finish(scores | facts | {"manifold": args.manifold, "curvature": curvature})
