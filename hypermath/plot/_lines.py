"""Geodesics, and the graphs and trees made of them."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import Data, Floats
from .._core.checks import check_choice
from .._core.trees import Tree, check_edges, read_tree
from ..manifolds import Manifold
from ..manifolds._checks import as_points
from ..manifolds._unit_curvature import UNIT
from ._canvas import Projection, canvas, caption, in_plane, projection
from ._labels import check_annotations
from ._scatter import draw_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SAMPLES = 49
_VIEWS = "poincare", "equidistant"  # ranks say nothing of where an arc runs


def _draw_arcs(
    ax: "Axes", starts: Tensor, ends: Tensor, project: Projection, style: dict[str, Any]
) -> Floats:
    """Draw the arcs, and return their ends. Even steps in distance would bunch at the rim."""
    from matplotlib.collections import LineCollection

    pairs = torch.stack([starts, ends], 1)
    angles = torch.linspace(0, math.pi, _SAMPLES if len(pairs) < 5000 else 13, dtype=pairs.dtype)
    shares = torch.stack([1 + angles.cos(), 1 - angles.cos()], 1)
    arcs = UNIT.centroid(pairs.unsqueeze(1), shares / UNIT.time(pairs).unsqueeze(1))
    width = float(np.clip(8 / math.sqrt(max(1, len(pairs))), 0.3, 1.2))
    paths = project(arcs)
    lines = LineCollection(list(paths), color="0.45", linewidth=width, zorder=2)
    lines.set(**style)
    ax.add_collection(lines, autolim=False)
    return paths[:, [0, -1]]


def geodesic(
    x: Data, y: Data, manifold: Manifold, ax: "Axes | None" = None, **style: Any
) -> "Axes":
    """Draw the arcs from x to y, whose leading axes broadcast, and return the axes.

    ``style`` is passed on to a ``LineCollection``.

    >>> ax = hm.plot.geodesic([0.9, 0.0], [0.0, 0.9], hm.PoincareBall(), color="red")
    """
    named = {
        "x": as_points("geodesic", "x", x, manifold),
        "y": as_points("geodesic", "y", y, manifold),
    }
    manifold._check_shapes("geodesic", named)
    both = torch.stack(torch.broadcast_tensors(*named.values()))
    space, notes = in_plane("geodesic", both.flatten(0, -2), manifold, are_data=False)
    ax = canvas(ax, manifold)
    starts, ends = space.chunk(2)
    _draw_arcs(ax, starts, ends, projection(space, manifold, "poincare", notes), style)
    caption(ax, notes)
    return ax


def graph(
    x: Data,
    edges: Data,
    manifold: Manifold,
    labels: Data | None = None,
    ax: "Axes | None" = None,
    *,
    names: Iterable[object] | None = None,
    view: str = "poincare",
    legend: bool = True,
    **style: Any,
) -> "Axes":
    """:func:`disk`, with an arc for each row of ``edges``, an ``(E, 2)`` array of indices.

    ``view`` is ``"poincare"`` or ``"equidistant"``, and ``style`` is that of the arcs. No name is
    written at the end of another point's edge: an orange line leads to it, or it is left out.

    >>> ball = hm.PoincareBall()
    >>> ax = hm.plot.graph(ball.random_normal(3, 2), [[0, 1], [0, 2]], ball, names="abc")
    """
    check_choice("graph", "view", view, _VIEWS)
    space, notes = in_plane("graph", x, manifold)
    project = projection(space, manifold, view, notes)
    texts = check_annotations("graph", len(space), labels, names)
    pairs = check_edges("graph", len(space), edges)
    ax = canvas(ax, manifold)
    starts, ends = space[torch.tensor(pairs.T)]
    arcs = _draw_arcs(ax, starts, ends, project, style)
    draw_points(ax, project(space), labels, texts, legend, {}, notes, arcs)
    return ax


def tree(
    x: Data,
    linkage: Data,
    manifold: Manifold,
    labels: Data | None = None,
    ax: "Axes | None" = None,
    *,
    names: Iterable[object] | None = None,
    view: str = "poincare",
    legend: bool = True,
    **style: Any,
) -> "Axes":
    """:func:`disk`, with a linkage matrix over the points. A merge sits at its children's LCA.

    ``view`` is ``"poincare"`` or ``"equidistant"``, and ``style`` is that of the arcs.

    >>> ball = hm.PoincareBall()
    >>> x = ball.random_normal(20, 2)
    >>> ax = hm.plot.tree(x, hm.cluster.linkage(x, ball, method="lca"), ball)
    """
    check_choice("tree", "view", view, _VIEWS)
    space, notes = in_plane("tree", x, manifold)
    project = projection(space, manifold, view, notes)
    texts = check_annotations("tree", len(space), labels, names)
    nodes = read_tree("tree", linkage)
    if nodes.leaves != len(space):
        raise ValueError(f"tree: linkage has {nodes.leaves} leaves, but x has {len(space)} points")
    ax = canvas(ax, manifold)
    places = _node_places(space, nodes)
    parents = places[nodes.leaves :].repeat_interleave(2, 0)
    arcs = _draw_arcs(ax, parents, places[nodes.children.ravel()], project, style)
    draw_points(ax, project(space), labels, texts, legend, {}, notes, arcs)
    return ax


def _node_places(leaves: Tensor, nodes: Tree) -> Tensor:
    places = torch.view_as_complex(leaves.contiguous()).tolist()
    for left, right in nodes.children.tolist():
        places.append(_lca_in_plane(places[left], places[right]))
    return torch.view_as_real(torch.tensor(places, dtype=torch.complex128, device="cpu"))


def _lca_in_plane(x: complex, y: complex) -> complex:
    """``UNIT.lca`` on plain numbers. Tensor calls, one a level, would make a deep tree slow."""
    near, far = sorted((x, y), key=abs)
    if not near:
        return near
    inner, outer = math.asinh(abs(near)), math.asinh(abs(far))
    across = abs(near) * abs(far) * abs(near / abs(near) - far / abs(far)) ** 2 / 4
    sinh2_half = math.sinh((outer - inner) / 2) ** 2 + across
    rise = math.sinh((outer + inner) / 2) * math.sinh((outer - inner) / 2)  # half of y0 - x0
    a, b = math.cosh(outer) * sinh2_half + rise, math.cosh(inner) * sinh2_half - rise
    if b <= 0:
        return near
    a, b = a / (a + b), b / (a + b)
    return (a * near + b * far) / math.sqrt(1 + 4 * a * b * sinh2_half)
