"""Learn a hierarchy of images or of a table's rows, without labels, and score it against them."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hypermath.cluster import check_linkage_fits

from ..common import cli
from ..common.cli import InputError
from ..common.run import CHECKPOINT, Run, fingerprint, load_checkpoint
from . import recipes, scoring
from .items import Items, load_items
from .models import Autoencoder
from .outputs import FILES, write_outputs

EXAMPLE = "clustering"
_LEAST_ITEMS = 8
_SHAPING = (
    *("recipe", "manifold", "curvature", "learn_curvature", "dim"),
    *("radius", "geometry", "dtype", "image_size"),
)
_TRAINING = (
    *("schedule", "epochs", "pretrain_epochs", "batch_size", "lr"),
    *("temperature", "neighbors", "walk", "lca_weight"),
)


def build_parser() -> cli.Parser:
    parser = cli.Parser(EXAMPLE, __doc__)
    cli.add_dataset_flags(parser, cli.DATASETS)
    add = parser.add_argument_group("your own data").add_argument
    add("--input", type=Path, help="a CSV or TSV table, a .npy array, or a folder of images")
    add("--label-column", help="classes to score against: a heading, a number from 1, or -1")
    add("--name-column", help="the rows' names, given likewise")
    add("--ignore-column", action="append", default=[], help="a column to leave out; repeatable")
    add("--decimal", choices=[".", ","], help="the decimal mark; found from the file by default")
    add(
        "--model",
        dest="model_file",
        type=Path,
        help="embed with this earlier run, and do not train",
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
    methods = ["ward", "average", "complete", "single", "lca", "lorentz_ward"]
    add("--linkage", choices=methods, help="ward, or above 20,000 items lorentz_ward")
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
    saved = None if args.model_file is None else _load_model(args)
    items = load_items(args)
    if saved is not None:
        items = _aligned(items, saved)
        cli.say("The tree and its cluster numbers will be those of these items alone.")
    elif len(items.inputs) < _LEAST_ITEMS:
        raise InputError(f"there are only {len(items.inputs)} items; training needs {_LEAST_ITEMS}")
    else:
        recipes.choose_defaults(args, items)
    classes = 0 if items.labels is None else len(np.unique(items.labels))
    cli.fill_defaults(args, clusters=min(classes if classes > 1 else 10, items.scored))
    if args.linkage is not None:
        check_linkage_fits(items.scored, args.linkage)
    if args.clusters > items.scored:
        raise InputError(f"--clusters must be at most the number of items, {items.scored}")
    if args.linkage not in (None, "ward") and args.geometry == "euclidean":
        raise InputError("--geometry euclidean offers only --linkage ward")

    weights = [] if saved is None else [saved["model"]["decoder.1.weight"]]
    run = Run(
        EXAMPLE,
        args,
        fingerprint(items.inputs, items.labels, items.names, *weights),
        FILES,
        started,
        implied={"schedule": "paper"} if saved is None and args.recipe == "paper" else {},
    )
    if run.finished:
        return run.earlier_result()
    run.extras = {"shape": list(items.inputs.shape[1:]), "columns": items.columns}
    model = Autoencoder(vars(args), items.inputs.shape[1:])
    if items.is_table:
        model.scaler.fit(items.inputs)
    with run.started(model):
        if saved is None:
            train = recipes.train_paper if args.recipe == "paper" else recipes.train_best
            train(run, model, items)
        else:
            model.load_state_dict(saved["model"])
            run.save(model)
    return _report(run, model.eval(), items) if run.rank == 0 else {}


def _load_model(args: argparse.Namespace) -> dict[str, Any]:
    """Read an earlier run's checkpoint, and take on the flags that shaped its model."""
    path = args.model_file / CHECKPOINT if args.model_file.is_dir() else args.model_file
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.resolve() == (args.out / CHECKPOINT).resolve():
        raise InputError(f"--out {args.out} holds the model itself; choose another folder")
    saved = load_checkpoint(path, EXAMPLE)
    settings, defaults = saved["settings"], build_parser().parse_args([])
    if saved["epochs"].get("clustering", 0) < (settings["epochs"] or 0):
        raise InputError(f"{path} is from an interrupted run; resume that run first")
    for name in (*_SHAPING, *_TRAINING):
        given = getattr(args, name)
        if given != getattr(defaults, name) and (name in _TRAINING or given != settings[name]):
            raise InputError(f"--{name.replace('_', '-')} cannot change the saved --model")
    vars(args).update({name: settings[name] for name in _SHAPING})
    return saved


def _aligned(items: Items, saved: dict[str, Any]) -> Items:
    """New items as the saved model expects them. Named columns may come in any order."""
    own, expected = items.columns, saved["columns"]
    if own and expected and own != expected:
        if sorted(own) != sorted(expected) or len(set(own)) < len(own):
            raise InputError(f"the model expects the columns {expected}, but the file has {own}")
        inputs = items.inputs[:, [own.index(name) for name in expected]]
        items = items._replace(inputs=inputs, columns=expected)
    if list(items.inputs.shape[1:]) != saved["shape"]:
        raise InputError(
            f"the model expects items of shape {saved['shape']}, got {list(items.inputs.shape[1:])}"
        )
    return items


def _report(run: Run, model: Autoencoder, items: Items) -> dict[str, Any]:
    args = run.args
    points = model.embed(items.inputs[-items.scored :]).cpu()
    manifold = None if args.geometry == "euclidean" else model.manifold.cpu().requires_grad_(False)
    if items.scored == 1:  # one new row has a point, but no tree
        np.save(run.out / "embeddings.npy", points.numpy())
        return run.finish({"items": 1})
    cli.say(f"Building the tree of {items.scored:,} items.")
    tree, method = scoring.build_tree(points, manifold, args.linkage)
    scores = scoring.tree_scores(tree, items.labels, args.clusters)
    if args.recipe == "paper":
        scores |= scoring.paper_scores(points, model.manifold, items.labels, args.clusters)
    write_outputs(run.out, items, points, manifold, tree, args.clusters)
    facts = {"items": items.scored, "clusters": args.clusters, "linkage": method}
    geometry = {"manifold": args.manifold, "curvature": float(model.manifold.c.detach())}
    return run.finish(scores | facts | geometry)
