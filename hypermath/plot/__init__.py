"""Pictures of the disk and of trees, still or as a page. They need the ``plot`` extra."""

from ._colors import class_colors
from ._cones import cone
from ._dendrogram import dendrogram
from ._interactive import Page, interactive
from ._lines import geodesic, graph, tree
from ._regions import regions
from ._scatter import disk

__all__ = [
    "Page",
    "class_colors",
    "cone",
    "dendrogram",
    "disk",
    "geodesic",
    "graph",
    "interactive",
    "regions",
    "tree",
]
