"""A web page of the disk, which the reader moves by dragging."""

import html
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from .._core.arrays import Data, Floats, Integers, as_array
from .._core.trees import check_edges, distinct_edges
from ..manifolds import HalfSpace, Manifold
from ..manifolds._checks import as_data
from ..manifolds._unit_curvature import from_unit_space
from ._canvas import in_plane, rim_radius
from ._labels import check_annotations, coloring_of

_SCRIPTS = (
    *("view.js", "raster.js", "family.js", "box.js", "crowd.js", "fan.js", "names.js"),
    *("lettering.js", "disk.js", "search.js", "panel.js", "legend.js", "keys.js", "page.js"),
)
_MOST = 1_000_000  # points, and edges
_OUTWARDS = 0.9  # the share of the edges that must lead outwards, where nothing else tells
_PLAIN_COLOR = "#1f77b4"  # matplotlib's first, as in the other pictures


@dataclass(frozen=True)
class Page:
    """What :func:`interactive` returns. As the last value of a notebook's cell, it shows itself.

    Attributes:
        html: the whole document, which needs no other file and no network.

    >>> hm.plot.interactive([[0.0, 0.5]], hm.PoincareBall()).html[:15]
    '<!DOCTYPE html>'
    """

    html: str = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to a file, which any browser opens."""
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        """A sandboxed frame, which shares no name or style with the notebook or another page."""
        return (
            '<iframe title="Poincaré disk" sandbox="allow-scripts" width="100%" height="640" '
            f'style="border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def interactive(
    x: Data,
    manifold: Manifold,
    labels: Data | None = None,
    names: Iterable[object] | None = None,
    edges: Data | None = None,
    *,
    title: str = "",
) -> Page:
    """A web page of ``(count, n)`` points of any model, in a disk that moves when it is dragged.

    Each move is an isometry, so any branch can be brought to the centre, where it opens up. More
    than two dimensions are reduced by HoroPCA, and the page says so. It takes up to a million
    points and a million edges.

    Args:
        labels: a class for each point, shown by colour and by a legend. Floats get a colour
            bar, as in :func:`disk`.
        names: a text for each point, which the page shows and searches. A point whose name is
            ``None``, NaN or ``""`` goes by its row number.
        edges: an ``(E, 2)`` array of indices. Each row is drawn as a geodesic. If they form a
            hierarchy, with the parents in either column, the page shows the way to the root.
        title: the page's heading.

    >>> ball = hm.PoincareBall()
    >>> x = torch.tensor([[0.0, 0.0], [0.6, 0.2], [-0.3, 0.7]])
    >>> page = hm.plot.interactive(x, ball, names=["animal", "dog", "eel"], edges=[[0, 1], [0, 2]])
    >>> page.save("disk.html")  # doctest: +SKIP
    """
    points = as_data("interactive", "x", x, manifold)
    pairs = check_edges("interactive", len(points), [] if edges is None else edges)
    counts = {"point": len(points), "edge": len(pairs)}
    for kind, count in counts.items():
        if count > _MOST:
            raise ValueError(
                f"interactive: a page holds at most {_MOST:,} {kind}s, got {count:,}; pass a sample"
            )
    texts = check_annotations("interactive", len(points), labels, names)
    space, notes = in_plane("interactive", points, manifold)
    u, h = as_array(from_unit_space(HalfSpace(), space, space.dtype)).T  # view.js says why
    summary = ", ".join(_counted(count, kind) for kind, count in counts.items() if count)
    upwards = _child_first(pairs, as_array(space.norm(dim=1)))
    pairs = pairs if upwards is None else upwards
    return _page(
        u=u.tolist(),
        h=h.tolist(),
        unit=rim_radius(manifold),
        names=texts,
        # Shuffled, so that the first ones are a fair sample where a moving frame cannot draw all.
        edges=np.random.default_rng(0).permutation(pairs).ravel().tolist(),
        rooted=upwards is not None,
        title=str(title or ""),
        notes=[summary, *notes],
        **_legend(len(points), labels),
    )


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _legend(count: int, labels: Data | None) -> dict[str, list[Any]]:
    if labels is None:
        return {"classes": [], "colors": [_PLAIN_COLOR], "codes": [0] * count, "ticks": []}
    coloring = coloring_of(labels)
    colors = (255 * coloring.palette[:, :3]).round().astype(np.uint8)
    values = [] if coloring.values is None else coloring.values.tolist()
    return {
        "classes": coloring.classes,
        "colors": [f"#{color.tobytes().hex()}" for color in colors],
        "codes": coloring.codes.tolist(),
        "ticks": coloring.ticks,
        "values": ["missing" if math.isnan(value) else f"{value:.7g}" for value in values],
    }


def _page(**data: object) -> Page:
    def read(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    # The JSON is ASCII, and without a "<" no text can end its element or open a comment.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    parts = {"style": read("page.css"), "script": "\n".join(map(read, _SCRIPTS)), "data": text}
    return Page(Template(read("page.html")).substitute(parts))


def _child_first(pairs: Integers, radii: Floats) -> Integers | None:
    """The same edges as rows of a child and its parent, or None if they are no hierarchy.

    Either column may hold the parents. The reading that gives each point one parent wins, then
    that with one root, then that whose parents lie nearer to the origin.
    """
    from scipy.sparse import csgraph, csr_array

    count, edges = len(radii), distinct_edges(pairs, len(radii))
    if not len(edges):
        return None
    links = csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), (count, count))
    if csgraph.connected_components(links, connection="strong")[0] == count:  # there is no cycle
        given, flipped = _evidence(edges, radii), _evidence(edges[:, ::-1], radii)
        one_parent, one_root, outwards = max(given, flipped)
        if one_parent or one_root or outwards >= _OUTWARDS:
            return pairs if given >= flipped else pairs[:, ::-1]
    parts, part = csgraph.connected_components(links, directed=False)
    if (links + links.T).nnz != 2 * (count - parts):
        return None
    # Trees whose edges have no direction hang from their innermost points.
    order = radii.argsort(kind="stable")
    roots = order[np.unique(part[order], return_index=True)[1]]
    depths = csgraph.dijkstra(links, directed=False, indices=roots, min_only=True)
    return np.where((depths[pairs[:, 0]] > depths[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])


def _evidence(edges: Integers, radii: Floats) -> tuple[bool, bool, float]:
    children, parents = edges.T
    above = np.bincount(children, minlength=len(radii))
    roots = np.unique(parents[above[parents] == 0])
    return above.max() == 1, len(roots) == 1, float(np.mean(radii[parents] < radii[children]))
