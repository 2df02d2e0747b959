"""Pictures of the disk and of trees, still or as a page. They need the ``plot`` extra."""

from ._dendrogram import dendrogram
from ._interactive import Page, interactive
from ._labels import class_colors
from ._lines import geodesic, graph, tree
from ._scatter import disk
from ._shading import cone, regions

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
