"""Hierarchical clustering against its baselines, and the matrix-free linkages at size."""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hypermath.benchmarks.data import pixels, single_cells, uci_sets
from hypermath.benchmarks.groups import tight_groups
from hypermath.benchmarks.timing import hardware, peak_resident_bytes
from hypermath.examples.clustering import HierarchicalAutoencoder
from hypermath.examples.clustering.scoring import tree_scores
from scipy.cluster import hierarchy
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize, scale

import hypermath as hm


def _pair(trees: list[Any], labels: Any) -> str:
    scores = [tree_scores(tree, labels, len(set(labels))) for tree in trees]
    purity, nmi = np.mean([[s["dendrogram_purity"], s["nmi"]] for s in scores], 0)
    return f"purity {purity:.3f}, NMI {nmi:.3f}"


def _ours(rows: Any, labels: Any, seeds: int) -> str:
    start = time.perf_counter()
    trees = [HierarchicalAutoencoder(random_state=s).fit(rows).linkage_ for s in range(seeds)]
    return f"{_pair(trees, labels)}, {(time.perf_counter() - start) / seeds:.0f} s"


def tables(args: argparse.Namespace) -> None:
    for name, rows, labels in uci_sets(args.data):
        ward = _pair([hierarchy.linkage(scale(rows), "ward")], labels)
        print(f"{name:<14}{_ours(rows, labels, args.seeds)}   Ward: {ward}", flush=True)


def units(args: argparse.Namespace) -> None:
    """Tables whose columns share a unit, which the baselines take as they are."""
    names = "Olsson", "MyeloidProgenitors", "ToggleSwitch"
    sets = {name: single_cells(args.data, name) for name in names}
    sets["digits"] = load_digits(return_X_y=True)
    sets["MNIST"] = tuple(part[:2000] for part in pixels(args.data))
    for name, (rows, labels) in sets.items():
        ward = _pair([hierarchy.linkage(rows, "ward")], labels)
        maps = [TSNE(random_state=s).fit_transform(rows) for s in range(args.seeds)]
        tsne = _pair([hierarchy.linkage(flat, "ward") for flat in maps], labels)
        ours = _ours(rows, labels, args.seeds)
        print(f"{name:<20}{ours}   Ward: {ward}   t-SNE, then Ward: {tsne}", flush=True)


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

    rows, labels = (
        pixels(args.data, args.dataset, whole=True)[0],
        pixels(args.data, args.dataset)[1],
    )
    points = [UMAP(n_components=4, random_state=s).fit_transform(rows) for s in range(args.seeds)]
    trees = [hierarchy.linkage(x[-len(labels) :], "ward") for x in points]
    print(f"{args.dataset}: {_pair(trees, labels)}")


def main() -> None:
    parts = {part.__name__: part for part in (tables, units, hyphc, linkage, umap)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=list(parts))
    add(
        "--data",
        type=Path,
        default=os.environ.get("HYPERMATH_DATA"),
        help="holds the data sets",
    )
    add("--seeds", type=int, default=3, help="for tables, units and umap (%(default)s)")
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
