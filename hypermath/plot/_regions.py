"""The decision regions of a two-dimensional MLR."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from .._core.arrays import as_array
from .._core.checks import check_count
from ..manifolds import PoincareBall
from ..manifolds._unit_curvature import from_unit_space, to_unit_space
from ..nn import BusemannMLR, LorentzMLR, PoincareMLR
from ._canvas import canvas, rim_radius
from ._colors import class_colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def regions(
    mlr: LorentzMLR | PoincareMLR | BusemannMLR, ax: "Axes | None" = None, resolution: int = 800
) -> "Axes":
    """Shade the disk by the class that a two-dimensional MLR predicts, and return the axes.

    The colours are those that :func:`disk` gives to the labels 0, 1, 2 and so on.

    >>> ax = hm.plot.regions(hm.nn.PoincareMLR(2, 3, manifold=hm.PoincareBall()), resolution=50)
    """
    if not isinstance(mlr, LorentzMLR | PoincareMLR | BusemannMLR):
        raise TypeError(
            "regions: mlr must be a BusemannMLR, LorentzMLR or PoincareMLR, "
            f"got {type(mlr).__name__}"
        )
    if mlr.in_features != 2:
        raise ValueError(f"regions: mlr must have 2 input dimensions, got {mlr.in_features}")
    ticks = (
        np.arange(check_count("regions", "resolution", resolution, 2)) + 0.5
    ) / resolution * 2 - 1
    grid = np.stack(np.meshgrid(ticks, ticks), -1)
    inside = np.square(grid).sum(-1) < 1
    with torch.no_grad():
        space = to_unit_space(PoincareBall(), torch.from_numpy(grid[inside]).to(mlr.weight.device))
        points = from_unit_space(mlr.manifold, space, space.dtype)
        classes = as_array(torch.cat([mlr(block).argmax(-1) for block in points.split(1 << 15)]))
    ax = canvas(ax, mlr.manifold)
    image = np.zeros((resolution, resolution, 4))
    image[inside] = class_colors(np.arange(mlr.out_features))[classes] * [1, 1, 1, 0.25]
    rim, limits = rim_radius(mlr.manifold), {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    ax.imshow(image, origin="lower", extent=(-rim, rim, -rim, rim), zorder=0)
    ax.set(**limits)
    return ax
