"""Pictures of the Poincaré disk, on matplotlib axes. They need the ``plot`` extra."""

from ._canvas import class_colors
from ._cones import cone
from ._lines import geodesic, graph, tree
from ._regions import regions
from ._scatter import disk

__all__ = ["class_colors", "cone", "disk", "geodesic", "graph", "regions", "tree"]
