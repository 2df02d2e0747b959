"""Pictures of the Poincaré disk, on matplotlib axes or as a page. They need the ``plot`` extra."""

from ._cones import cone
from ._interactive import Page, interactive
from ._labels import class_colors
from ._lines import geodesic, graph, tree
from ._regions import regions
from ._scatter import disk

__all__ = [
    "Page",
    "class_colors",
    "cone",
    "disk",
    "geodesic",
    "graph",
    "interactive",
    "regions",
    "tree",
]
