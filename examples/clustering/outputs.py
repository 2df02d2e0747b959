"""The files that a clustering run leaves."""

from pathlib import Path

import numpy as np
from torch import Tensor

import hypermath as hm

from ..common.report import picture, write_csv
from .columns import Array
from .earlier import ROWS
from .items import Items
from .markers import find_markers
from .scoring import cut

FILES = (
    *("embeddings.npy", "labels.npy", "linkage.npy"),
    *("clusters.csv", "tree.nwk", "dendrogram.png"),
    *("disk.png", "horopca.png", "disk.html"),
    *("markers.csv", ROWS),
)
_NAMED, _MARKERS = 150, 10


def write_outputs(
    out: Path,
    items: Items,
    points: Tensor,
    manifold: hm.Manifold | None,
    tree: Array,
    clusters: int,
    earlier: Array | None = None,
) -> None:
    """``earlier`` has each item's cluster in an earlier run. No manifold is Euclidean."""
    assigned = cut(tree, clusters)
    write_items(out, items, points, assigned, earlier)
    np.save(out / "linkage.npy", tree)
    newick = hm.cluster.to_newick(tree, items.names or range(1, items.scored + 1))
    (out / "tree.nwk").write_text(newick + "\n", encoding="utf-8")
    groups = assigned if items.labels is None else items.labels
    names = items.names if len(groups) <= _NAMED else None
    with picture(out / "dendrogram.png", max(9, len(names or ()) / 7), 5.5) as ax:
        if legend := hm.plot.dendrogram(tree, groups, ax, names=names).get_legend():
            legend.set_title("cluster" if items.labels is None else "label")
    _draw_disks(out, points, manifold, groups, items.names)


def write_items(
    out: Path, items: Items, points: Tensor, assigned: Array, earlier: Array | None
) -> None:
    """The files with a row for each item."""
    np.save(out / "embeddings.npy", points.numpy())
    if items.labels is not None:
        np.save(out / "labels.npy", items.labels)
    columns = {
        "row": range(1, items.scored + 1),
        "name": items.names,
        "label": None if items.labels is None else items.labels.tolist(),
        "cluster": assigned.tolist(),
        "earlier_cluster": None if earlier is None else earlier.tolist(),
    }
    present = {title: cells for title, cells in columns.items() if cells is not None}
    write_csv(out / "clusters.csv", list(present), zip(*present.values(), strict=True))


def write_markers(out: Path, items: Items, rows: Array, clusters: Array) -> None:
    """What marks each cluster, and the rows from which the markers of another cut are found."""
    np.save(out / ROWS, rows)
    names = items.encoding.columns if items.encoding else range(1, rows.shape[1] + 1)
    lines = (
        (cluster, names[marker.column], round(marker.effect, 3), marker.inside, marker.outside)
        for cluster, markers in enumerate(find_markers(rows, clusters, _MARKERS), 1)
        for marker in markers
    )
    write_csv(out / "markers.csv", ["cluster", "column", "effect", "mean", "mean_elsewhere"], lines)


def _draw_disks(
    out: Path, points: Tensor, manifold: hm.Manifold | None, groups: Array, names: list[str] | None
) -> None:
    """The map that keeps neighbours together, as a picture and a page, and the HoroPCA view."""
    disk = hm.embedding.DiskMap(input_manifold=manifold, random_state=0).fit(points)
    drawn = names if len(points) <= _NAMED else None
    with picture(out / "disk.png") as ax:
        hm.plot.disk(disk.embedding_, disk.manifold_, groups, ax, names=drawn)
    hover = names or [f"row {row}" for row in range(1, len(points) + 1)]
    hm.plot.interactive(disk.embedding_, disk.manifold_, groups, hover).save(out / "disk.html")
    if manifold is None:
        manifold = hm.PoincareBall()
        points = manifold.from_euclidean(points / points.norm(dim=1).max())
    with picture(out / "horopca.png") as ax:
        hm.plot.disk(points, manifold, groups, ax, names=drawn)
