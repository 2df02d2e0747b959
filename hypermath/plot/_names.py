"""Names in still pictures, each where it cannot be taken for another point's.

Lengths are in points, as type is measured, and a box is its left, bottom, right and top.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats
from ._labels import escaped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIZE = 7
_SIDES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])
# The places to try: the four beside a dot, then those that need a line to it.
_DIRECTIONS = np.concatenate([_SIDES[:4], _SIDES, _SIDES])
_DISTANCES = np.repeat([4, 11, 22], [4, 8, 8])[:, None]
_BESIDE = 4
_LEADER = {"arrowstyle": "-", "linewidth": 0.6, "color": "#e0631f", "shrinkA": 0, "shrinkB": 1}
_SEEN_EDGE = 12  # a longer edge leads the eye to its end
_SAME_SPOT = 2.5
_FEW = 300  # names; more would never all fit


class _Occupancy:
    """What is taken on the axes, in squares of one point."""

    def __init__(self, size: Floats) -> None:
        self.taken = np.zeros(size.astype(int) + 1, bool)

    def part(self, box: Floats, margin: float = 0) -> NDArray[np.bool_]:
        left, bottom, right, top = (box + margin * np.array([-1, -1, 1, 1])).round().tolist()
        return self.taken[int(max(0, left)) : int(right + 1), int(max(0, bottom)) : int(top + 1)]

    def fill(self, spots: Floats) -> None:
        cells = spots.round().clip(0, np.array(self.taken.shape) - 1).astype(int)
        self.taken[tuple(cells.T)] = True


def draw_names(ax: "Axes", places: Floats, texts: list[str], arcs: Floats | None) -> int:
    """Write the texts in turn, and count those that find no room.

    ``arcs`` has the two ends of each edge. No name covers or touches the end of another's.
    """
    from matplotlib.patheffects import withStroke

    named = np.flatnonzero([bool(text) for text in texts])
    if not len(named):
        return 0
    if layout := ax.figure.figure.get_layout_engine():  # it would move the dots under their names
        layout.execute(ax.figure.figure)
    ax.apply_aspect()
    scale, frame = 72 / ax.figure.dpi, ax.get_window_extent()

    def in_points(xy: Floats) -> Floats:
        return (ax.transData.transform(xy.reshape(-1, 2)) - frame.p0) * scale

    spots, size, left_out = in_points(places), np.array(frame.size) * scale, len(named)
    names, dots = _Occupancy(size), _Occupancy(size)
    if len(named) <= _FEW:
        dots.fill(spots[named])
    if arcs is not None:
        longest = _longest_edges(spots, in_points(arcs))
        dots.fill(spots[longest > 0])
        named = named[~_is_hidden(spots, longest)[named]]
        if len(named) > _FEW:
            named = named[(-longest[named]).argsort(kind="stable")]

    def choose(spot: Floats, extent: Floats) -> tuple[int, Floats] | None:
        middles = spot + _DIRECTIONS * (extent / 2 + _DISTANCES)
        boxes = np.hstack([middles - extent / 2, middles + extent / 2])
        # A name beyond the axes would shrink them, and push the others together.
        inside = ((boxes[:, :2] > -1) & (boxes[:, 2:] < size + 1)).all(1)
        tried = np.flatnonzero(inside[: _BESIDE if arcs is None else None]).tolist()
        free = [k for k in tried if not names.part(boxes[k], 1).any()]
        clear = [k for k in free if not dots.part(boxes[k], 2).any()]
        best = clear or (free if arcs is None else [])
        return (best[0], boxes[best[0]]) if best else None

    halo = [withStroke(linewidth=2, foreground="white")]
    for i in named:
        spot, text = spots[i], escaped(texts[i])
        # Measuring a text is slow, so first see whether even a narrow one has room.
        narrow = np.array([0.25 * max(map(len, text.splitlines())), 0.8]) * _SIZE
        if names.part(np.tile(spot, 2)).any() or not choose(spot, narrow):
            continue
        label = ax.annotate(text, places[i], (0, 0), textcoords="offset points", zorder=4)
        label.set(ha="center", va="center", fontsize=_SIZE, path_effects=halo)
        if not (found := choose(spot, np.array(label.get_window_extent().size) * scale)):
            label.remove()
            continue
        side, box = found
        label.set_position(tuple((box[:2] + box[2:]) / 2 - spot))
        names.part(box, 1)[:] = True
        if side >= _BESIDE:
            end = spot.clip(box[:2], box[2:])
            names.fill(np.linspace(spot, end)[10:])
            ax.annotate("", places[i], end - spot, textcoords="offset points", arrowprops=_LEADER)
        left_out -= 1
    return left_out


def _longest_edges(spots: Floats, ends: Floats) -> Floats:
    """The length of the longest edge that is seen to end at each spot, or 0."""
    from scipy.spatial import KDTree

    lengths = np.linalg.norm(ends[::2] - ends[1::2], axis=1).repeat(2)
    apart, owners = KDTree(spots).query(ends)
    longest = np.zeros(len(spots))
    np.maximum.at(longest, owners, lengths * (lengths > _SEEN_EDGE) * (apart < 1e-3))
    return longest


def _is_hidden(spots: Floats, longest: Floats) -> NDArray[np.bool_]:
    """Whether a point shares its spot with the end of an edge far longer than its own."""
    from scipy.spatial import KDTree

    _, near = KDTree(spots[longest > 0]).query(spots, 8, distance_upper_bound=_SAME_SPOT)
    return np.append(longest[longest > 0], 0)[near].max(1) > 2 * longest
