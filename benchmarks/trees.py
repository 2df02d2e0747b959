"""Hierarchical clustering against its baselines, and the matrix-free linkages at size."""

import argparse
import os
from collections.abc import Iterator
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hypermath.benchmarks.data import pixels, uci_sets
from hypermath.benchmarks.groups import tight_groups
from hypermath.benchmarks.labelled import HELD_OUT, TUNED, Source, labelled_tables
from hypermath.benchmarks.report import Row, report
from hypermath.benchmarks.timing import alone, peak_resident_bytes, timed
from hypermath.examples.clustering import HierarchicalAutoencoder
from hypermath.examples.clustering.scoring import cut, tree_scores
from scipy.cluster import hierarchy
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize, scale

import hypermath as hm


def _scores(trees: list[Any], labels: Any) -> Any:
    scores = [tree_scores(tree, labels, len(set(labels))) for tree in trees]
    return np.mean([[s["dendrogram_purity"], s["nmi"]] for s in scores], 0)


def _pair(scores: Any) -> str:
    return "{:.3f}, {:.3f}".format(*scores)


def _beside_baselines(sources: dict[str, Source], args: argparse.Namespace) -> Iterator[Row]:
    """t-SNE runs once, as it starts from the principal components and hardly heeds its seed."""
    headings, everything = ("Ours", "t-SNE, then Ward", "Ward"), []
    for name, rows, labels, one_unit in labelled_tables(sources, args.data):
        ours = [HierarchicalAutoencoder(2, seed).fit(rows).linkage_ for seed in range(args.seeds)]
        scaled = rows if one_unit else scale(rows)
        flat = TSNE(random_state=0).fit_transform(scaled)
        contenders = ours, [hierarchy.linkage(flat, "ward")], [hierarchy.linkage(scaled, "ward")]
        everything.append([_scores(trees, labels) for trees in contenders])
        agreement = [adjusted_rand_score(cut(a, 2), cut(b, 2)) for a, b in combinations(ours, 2)]
        yield {
            "Table": name,
            "Size": "{:,} x {:,}".format(*rows.shape),
            **dict(zip(headings, map(_pair, everything[-1]), strict=True)),
            "Top split": f"{np.mean(agreement):.2f}" if agreement else "",
        }
    if everything:
        means = map(_pair, np.mean(everything, 0))
        yield {"Table": "Mean", **dict(zip(headings, means, strict=True))}


def tuned(args: argparse.Namespace) -> Iterator[Row]:
    return _beside_baselines(TUNED, args)


def unseen(args: argparse.Namespace) -> Iterator[Row]:
    return _beside_baselines(HELD_OUT, args)


def hyphc(args: argparse.Namespace) -> Iterator[Row]:
    for name, values, _ in uci_sets(args.data):
        rows = normalize(scale(values))
        similarities = ((1 + rows @ rows.T) / 2).clip(0)
        cost = partial(hm.cluster.dasgupta_cost, similarities=similarities)
        average = cost(hierarchy.linkage(rows, "average", "cosine"))
        fitted, seconds = timed(partial(hm.cluster.HypHC(random_state=0).fit, similarities))
        unrefined = cost(hm.cluster.linkage(fitted.embedding_, fitted.manifold_, "lca"))
        yield {
            "Table": name,
            "Rows": f"{len(rows):,}",
            "HypHC": f"{fitted.cost_ / average:.4f}",
            "Before the exchanges": f"{unrefined / average:.4f}",
            "Seconds": f"{seconds:.1f}",
        }


def _timed_linkage(method: str, count: int, tight: bool) -> str:
    torch.manual_seed(0)
    centres, lorentz = torch.randn(10, 8), hm.Lorentz()
    x = lorentz.from_euclidean(centres[torch.arange(count) % 10] + 0.3 * torch.randn(count, 8))
    x = tight_groups(lorentz, count, 16, 4, 0.01) if tight else x
    seconds = timed(lambda: hm.cluster.linkage(x, lorentz, method))[1]
    return f"{seconds:.1f} s, {peak_resident_bytes() / 1e9:.2f} GB"


def linkage(args: argparse.Namespace) -> Iterator[Row]:
    """Ten loose groups in 8 dimensions, and 40 tight ones at radius 4 in 16."""
    for count, kind in product(args.sizes, ("loose", "tight")):
        costs = {f"``{m}``": alone(_timed_linkage, m, count, kind == "tight") for m in args.methods}
        yield {"Points": f"{count:,} in {kind} groups", **costs}


def umap(args: argparse.Namespace) -> Iterator[Row]:
    """UMAP to 4 dimensions, then Ward. It needs the package umap-learn."""
    from umap import UMAP

    rows = pixels(args.data, args.dataset, whole=True)[0]
    labels = pixels(args.data, args.dataset)[1]
    points = [UMAP(n_components=4, random_state=s).fit_transform(rows) for s in range(args.seeds)]
    trees = [hierarchy.linkage(x[-len(labels) :], "ward") for x in points]
    yield {"Data": args.dataset, "Purity, NMI": _pair(_scores(trees, labels))}


def main() -> None:
    parts = {part.__name__: part for part in (tuned, unseen, hyphc, linkage, umap)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=list(parts))
    add(
        "--data",
        type=Path,
        default=os.environ.get("HYPERMATH_DATA"),
        help="holds the data sets",
    )
    add("--seeds", type=int, default=3, help="for tuned, unseen and umap (%(default)s)")
    add("--sizes", type=int, nargs="+", default=[7000, 70_000], help="for linkage")
    add("--methods", nargs="+", default=["single", "lca", "lorentz_ward"], help="for linkage")
    add("--dataset", default="kmnist", help="for umap (%(default)s)")
    args = parser.parse_args()
    if args.data is None and args.part != "linkage":
        parser.error(f"{args.part} needs --data or HYPERMATH_DATA")
    report(f"trees-{args.part}", parts[args.part](args))


if __name__ == "__main__":
    main()
