"""DiskMap beside t-SNE on MNIST, and beside Poincaré maps on three single-cell tables."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hypermath.benchmarks.data import pixels, single_cells
from hypermath.benchmarks.published import MAPS
from hypermath.benchmarks.report import Row, report
from hypermath.benchmarks.timing import alone, peak_resident_bytes, timed
from hypermath.examples.clustering import HierarchicalAutoencoder
from scipy.sparse.csgraph import shortest_path
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import kneighbors_graph

import hypermath as hm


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


def _scores(name: str, places: Any, manifold: Any, labels: Any, seconds: float) -> Row:
    memory = f"{peak_resident_bytes() / 1e9:.1f}"
    right = f"{vote(places, manifold, labels):.3f}"
    return {"Map": name, "Five neighbours": right, "Seconds": f"{seconds:.0f}", "GB": memory}


def _disk_map(name: str, rows: Any, labels: Any, source: hm.Manifold | None = None) -> Row:
    disk = hm.embedding.DiskMap(input_manifold=source, random_state=0)
    places, seconds = timed(lambda: disk.fit_transform(rows))
    inside = f"{(np.linalg.norm(places, axis=1) < 0.9).mean():.0%}"
    return _scores(name, places, disk.manifold_, labels, seconds) | {"Within 0.9": inside}


def _of_pixels(data: Path, whole: bool) -> Row:
    rows, labels = pixels(data, whole=whole)
    return _disk_map(f"``DiskMap`` of {len(rows):,} images", rows, labels)


def _of_points(run: Path) -> Row:
    model, name = HierarchicalAutoencoder.load(run), "``DiskMap`` of the example's points"
    return _disk_map(name, model.embedding_, np.load(run / "labels.npy"), model.manifold_)


def _tsne(data: Path) -> Row:
    rows, labels = pixels(data)
    flat, seconds = timed(lambda: TSNE(random_state=0, n_jobs=-1).fit_transform(rows))
    return _scores(f"t-SNE of {len(rows):,} images", flat, hm.Euclidean(), labels, seconds)


def digits(args: argparse.Namespace) -> Iterator[Row]:
    yield alone(_tsne, args.data)
    for whole in (False, True):
        yield alone(_of_pixels, args.data, whole)
    if args.run.exists():
        yield alone(_of_points, args.run)
    else:
        print(f"Left out: the example's points, since {args.run} does not exist.")


def cells(args: argparse.Namespace) -> Iterator[Row]:
    for name, published in MAPS.items():
        rows = single_cells(args.data, name)[0]
        rows = PCA(20, random_state=0).fit_transform(rows) if name == "Olsson" else rows
        maps = [hm.embedding.DiskMap(random_state=s).fit_transform(rows) for s in range(3)]
        distances = [hm.PoincareBall().cdist(torch.from_numpy(x)).numpy() for x in maps]
        local, overall = np.mean([q_scores(rows, d) for d in distances], 0)
        yield {"Table": name, "Ours": f"{local:.3f}, {overall:.3f}", "Poincaré maps": published}


def main() -> None:
    parts = {part.__name__: part for part in (digits, cells)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=list(parts))
    add("--data", type=Path, default=os.environ.get("HYPERMATH_DATA"), help="holds the data sets")
    add("--run", type=Path, default=Path("runs/mnist"), help="to map too (%(default)s)")
    args = parser.parse_args()
    if args.data is None:
        parser.error("it needs --data or HYPERMATH_DATA")
    report(f"maps-{args.part}", parts[args.part](args))


if __name__ == "__main__":
    main()
