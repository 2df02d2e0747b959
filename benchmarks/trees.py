"""Hierarchical clustering against its baselines, and the matrix-free linkages at size."""

import argparse
import contextlib
import io
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hypermath.benchmarks.groups import tight_groups
from hypermath.benchmarks.timing import hardware, peak_resident_bytes
from hypermath.examples.clustering import main as example
from hypermath.examples.clustering.scoring import tree_scores
from hypermath.examples.clustering.table import read_table
from hypermath.examples.common import datasets
from scipy.cluster import hierarchy
from sklearn.preprocessing import normalize, scale

import hypermath as hm

UCI = {
    "zoo": "--name-column 1 --label-column -1",
    "iris": "--label-column -1",
    "glass": "--name-column 1 --label-column -1",
    "segmentation": "--label-column 1",
    "spambase": "--label-column -1",
}


def uci_sets(data: Path) -> Iterator[tuple[str, Any, Any]]:
    """Each set's values and classes. Segmentation comes in two files."""
    for name, flags in UCI.items():
        args = example.build_parser().parse_args(flags.split())
        paths = [data / "uci" / f"{name}.data", *(data / "uci").glob(f"{name}.test")]
        with contextlib.redirect_stdout(io.StringIO()):
            parts = [read_table(path, args) for path in paths]
        labels = np.concatenate([np.asarray(part.labels) for part in parts])
        yield (
            name,
            np.concatenate([p.values for p in parts]),
            np.unique(labels, return_inverse=True)[1],
        )


def _pair(scores: list[dict[str, Any]]) -> str:
    purity, nmi = np.mean([[s["dendrogram_purity"], s["nmi"]] for s in scores], 0)
    return f"purity {purity:.3f}, NMI {nmi:.3f}"


def tables(args: argparse.Namespace) -> None:
    for name, values, labels in uci_sets(args.data):
        ward = tree_scores(hierarchy.linkage(scale(values), "ward"), labels, labels.max() + 1)
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            np.save(Path(folder) / "rows.npy", np.column_stack([values, labels]))
            flags = ["--input", f"{folder}/rows.npy", "--label-column", "-1"]
            runs = [
                example.main([*flags, "--seed", str(s), "--out", f"{folder}/{s}"])
                for s in range(args.seeds)
            ]
        print(f"{name:<14}example: {_pair(runs)}   Ward: {_pair([ward])}", flush=True)


def hyphc(args: argparse.Namespace) -> None:
    for name, values, _ in uci_sets(args.data):
        rows = normalize(scale(values))
        similarities = ((1 + rows @ rows.T) / 2).clip(0)
        average = hm.cluster.dasgupta_cost(
            hierarchy.linkage(rows, "average", "cosine"), similarities
        )
        start = time.perf_counter()
        fitted = hm.cluster.HypHC(random_state=0).fit(similarities)
        seconds = time.perf_counter() - start
        decoded = hm.cluster.linkage(fitted.embedding_, hm.PoincareBall(), "lca")
        unrefined = hm.cluster.dasgupta_cost(decoded, similarities)
        print(
            f"{name:<14}cost over average linkage's: {fitted.cost_ / average:.4f}, and before the "
            f"exchanges {unrefined / average:.4f}; {seconds:.1f} s",
            flush=True,
        )


def _timed_linkage(method: str, count: int, tight: bool) -> str:
    torch.manual_seed(0)
    centres, lorentz = torch.randn(10, 8), hm.Lorentz()
    x = lorentz.from_euclidean(centres[torch.arange(count) % 10] + 0.3 * torch.randn(count, 8))
    x = tight_groups(lorentz, count, 16, 4, 0.01) if tight else x
    start = time.perf_counter()
    hm.cluster.linkage(x, lorentz, method)
    return f"{time.perf_counter() - start:6.1f} s, {peak_resident_bytes() / 1e9:.2f} GB in all"


def linkage(args: argparse.Namespace) -> None:
    """Ten loose groups in 8 dimensions, and 40 tight ones at radius 4 in 16.

    Each run has a process, and so a peak memory, of its own.
    """
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for count, kind, method in product(args.sizes, ("loose", "tight"), args.methods):
            cost = pool.submit(_timed_linkage, method, count, kind == "tight").result()
            print(f"{method:<14}{count:>7,} points in {kind} groups {cost}", flush=True)


def umap(args: argparse.Namespace) -> None:
    """UMAP to 4 dimensions, then Ward. It needs the package umap-learn."""
    from umap import UMAP

    flags = ["--dataset", args.dataset, "--data", str(args.data)]
    train, test = datasets.load(example.build_parser().parse_args(flags))
    pixels = torch.cat([split.pixels for split in (train, test) if split]).flatten(1).numpy() / 255
    points = [UMAP(n_components=4, random_state=s).fit_transform(pixels) for s in range(args.seeds)]
    trees = [hierarchy.linkage(x[-len(test.pixels) :], "ward") for x in points]
    print(f"{args.dataset}: {_pair([tree_scores(tree, test.labels, 10) for tree in trees])}")


def main() -> None:
    parts = {part.__name__: part for part in (tables, hyphc, linkage, umap)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=list(parts))
    add(
        "--data",
        type=Path,
        default=os.environ.get("HYPERMATH_DATA"),
        help="holds uci/ and the images",
    )
    add("--seeds", type=int, default=3, help="for tables and umap (%(default)s)")
    add("--sizes", type=int, nargs="+", default=[7000, 70_000], help="for linkage")
    add("--methods", nargs="+", default=["single", "lca", "lorentz_ward"], help="for linkage")
    add("--dataset", default="kmnist", help="for umap (%(default)s)")
    args = parser.parse_args()
    if args.data is None and args.part != "linkage":
        parser.error(f"{args.part} needs --data or HYPERMATH_DATA")
    print(hardware("cpu"))
    parts[args.part](args)


if __name__ == "__main__":
    main()
