"""DiskMap beside t-SNE on MNIST, and beside Poincaré maps on three single-cell tables."""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hypermath.benchmarks.data import pixels, single_cells
from hypermath.benchmarks.timing import hardware, peak_resident_bytes
from hypermath.examples.clustering import HierarchicalAutoencoder
from scipy.sparse.csgraph import shortest_path
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import kneighbors_graph

import hypermath as hm

PUBLISHED = {  # Q local and Q global, from Klimovskaia et al. (2020)
    "Olsson": (0.64, 0.93),
    "MyeloidProgenitors": (0.77, 0.93),
    "ToggleSwitch": (0.71, 0.91),
}


def vote(places: Any, manifold: hm.RiemannianManifold, labels: Any) -> float:
    """How often the five nearest other points give a point's class."""
    points, classes = torch.as_tensor(places), torch.tensor(labels).long()
    neighbours = hm.neighbors.knn(points, points, manifold, 6)[1][:, 1:]
    return float((classes[neighbours].mode().values == classes).double().mean())


def q_scores(rows: Any, distances: Any) -> tuple[float, float]:
    """The share of K neighbours that a map keeps: its means up to and from the most telling K.

    The data's own distances are shortest paths in its graph of 20 neighbours.
    """
    paths = shortest_path(kneighbors_graph(rows, 20, mode="distance"), directed=False)
    ranks = [d.argsort(1, kind="stable").argsort(1) for d in (paths, distances)]
    count, sizes = len(rows), np.arange(1, len(rows))
    kept = np.bincount(np.maximum(*ranks).ravel())[1:].cumsum() / (count * sizes)
    best = int((kept - sizes / (count - 1)).argmax())
    return kept[: best + 1].mean(), kept[best:].mean()


def _show_map(rows: Any, labels: Any, source: hm.Manifold | None = None) -> None:
    start = time.perf_counter()
    disk = hm.embedding.DiskMap(input_manifold=source, random_state=0).fit(rows)
    seconds, memory = time.perf_counter() - start, peak_resident_bytes() / 1e9
    inside = (np.linalg.norm(disk.embedding_, axis=1) < 0.9).mean()
    right = vote(disk.embedding_, disk.manifold_, labels)
    print(
        f"DiskMap of {len(rows):,}: five neighbours {right:.3f}, {seconds:.1f} s, "
        f"{memory:.2f} GB in all, {inside:.0%} within 0.9 of the radius"
    )


def digits(args: argparse.Namespace) -> None:
    rows, labels = pixels(args.data)
    _show_map(rows, labels)
    start = time.perf_counter()
    flat = TSNE(random_state=0, n_jobs=-1).fit_transform(rows)
    seconds = time.perf_counter() - start
    print(f"t-SNE: five neighbours {vote(flat, hm.Euclidean(), labels):.3f}, {seconds:.1f} s")


def large(args: argparse.Namespace) -> None:
    _show_map(*pixels(args.data, whole=True))


def embedding(args: argparse.Namespace) -> None:
    model = HierarchicalAutoencoder.load(args.run)
    _show_map(model.embedding_, np.load(args.run / "labels.npy"), model.manifold_)


def cells(args: argparse.Namespace) -> None:
    for name, published in PUBLISHED.items():
        rows = single_cells(args.data, name)[0]
        rows = PCA(20, random_state=0).fit_transform(rows) if name == "Olsson" else rows
        maps = [hm.embedding.DiskMap(random_state=s).fit_transform(rows) for s in range(3)]
        distances = [hm.PoincareBall().cdist(torch.from_numpy(x)).numpy() for x in maps]
        local, overall = np.mean([q_scores(rows, d) for d in distances], 0)
        print(f"{name:<20}Q local {local:.3f}, Q global {overall:.3f}; published {published}")


def main() -> None:
    parts = {part.__name__: part for part in (digits, large, embedding, cells)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=list(parts))
    add("--data", type=Path, default=os.environ.get("HYPERMATH_DATA"), help="holds the data sets")
    add("--run", type=Path, default=Path("runs/mnist"), help="for embedding (%(default)s)")
    args = parser.parse_args()
    if args.data is None and args.part != "embedding":
        parser.error(f"{args.part} needs --data or HYPERMATH_DATA")
    print(hardware("cpu"))
    parts[args.part](args)


if __name__ == "__main__":
    main()
