"""A linkage matrix as a tree of brackets, above a strip that shows what its branches hold."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Data, Floats, Integers
from .._core.extras import require_extra
from .._core.trees import Tree, read_tree
from ._labels import LEGEND_ENTRIES, Coloring, check_annotations, coloring_of, draw_key, escaped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE_PITCH, _NAME_PITCH = 3.2, 7.5  # the least room for a line, in points
_MOST_NAMES = 300  # for which a new figure is widened
_LETTERS = 30
_STRIP = 0.12  # of the tree's height


def dendrogram(
    linkage: Data,
    labels: Data | None = None,
    ax: "Axes | None" = None,
    *,
    names: Iterable[object] | None = None,
    legend: bool = True,
    **style: Any,
) -> "Axes":
    """Draw a SciPy linkage matrix, with its leaves in SciPy's order, and return the axes.

    Where the leaves outnumber the lines that the axes have room for, a line stands for a run of
    neighbouring leaves, and the axis says so. Runs are cut at the highest merges between them.

    Args:
        labels: a class or a quantity for each leaf, coloured as by :func:`disk`, in a strip that
            shows their shares under each line. Labels that all differ are written as names.
        names: a text for each leaf. A run gets its commonest, and ``+3`` for three other leaves.
        style: passed on to a ``LineCollection``.

    >>> ball = hm.PoincareBall()
    >>> merges = hm.cluster.linkage(ball.random_normal(500, 2), ball)
    >>> ax = hm.plot.dendrogram(merges, labels=torch.arange(500) % 3)
    """
    tree = read_tree("dendrogram", linkage)
    if not np.isfinite(tree.heights).all():
        row = np.isfinite(tree.heights).argmin() - tree.leaves
        raise ValueError(f"dendrogram: the height in row {row} of linkage is not finite")
    texts = check_annotations("dendrogram", tree.leaves, labels, names)
    coloring = None if labels is None else coloring_of(labels)
    if coloring and not texts:
        classes = len(coloring.classes)
        if classes == tree.leaves or classes > LEGEND_ENTRIES:  # no legend would explain them
            texts = [coloring.classes[code] for code in coloring.codes]
            coloring = None if 2 * classes > tree.leaves else coloring
    ax = _axes(ax, tree.leaves if texts else 0)
    width = 72 * ax.get_window_extent().width / ax.figure.dpi
    if not texts and tree.leaves * _NAME_PITCH <= width:
        texts = [str(leaf) for leaf in range(tree.leaves)]
    lines = int(np.clip(width / (_NAME_PITCH if texts else _LINE_PITCH), 2, tree.leaves))
    merges, runs = _thinned(tree, lines)
    low, high = tree.heights.min(), tree.heights.max()
    span = high - low or 1.0

    _draw_brackets(ax, merges, tree.heights[tree.leaves + merges], low, style)
    if coloring:
        _draw_strip(ax, runs, coloring, low - 0.01 * span, _STRIP * span)
        if legend:
            draw_key(ax, coloring, marker="s")
    ax.set(xlim=(-0.7, lines - 0.3), ylim=(low, low + 1.03 * span), ylabel="merge height")
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= low + 1.03 * span])
    ax.set_ylim(bottom=low - (0.01 + _STRIP * bool(coloring)) * span)
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    ax.spines["left"].set_bounds(low, low + 1.03 * span)
    _name_lines(ax, [_name(run, texts) for run in runs] if texts else [], width / lines)
    if lines < tree.leaves:
        ax.set_xlabel(f"{tree.leaves:,} leaves in {lines} runs of neighbours")
    return ax


def _axes(ax: "Axes | None", names: int) -> "Axes":
    require_extra("plot", "matplotlib")
    if ax is not None:
        return ax
    from matplotlib import pyplot

    width = max(9, names * _NAME_PITCH / 54 if names <= _MOST_NAMES else 0)  # 3/4 are the axes'
    return pyplot.subplots(figsize=(width, 5.5), layout="constrained")[1]


def _thinned(tree: Tree, lines: int) -> tuple[Integers, list[Integers]]:
    """The merges that stand between the lines, from left to right, and each line's leaves.

    One merge joins each two neighbouring leaves. Keeping the last in each equal stretch drops only
    small branches. The top merges alone would show a chain as a few leaves and one lump.
    """
    starts = tree.starts()
    between = starts[tree.children[:, 1]].argsort()
    stretches = np.arange(lines - 1) * (tree.leaves - 1) // (lines - 1)
    merges = np.maximum.reduceat(between, stretches)
    return merges, np.split(starts[: tree.leaves].argsort(), starts[tree.children[merges, 1]])


def _draw_brackets(
    ax: "Axes", merges: Integers, heights: Floats, floor: float, style: dict[str, Any]
) -> None:
    from matplotlib.collections import LineCollection

    # Each branch so far is known at both of its outer lines, by its top and its other end.
    tops = [(float(line), floor) for line in range(len(merges) + 1)]
    ends, brackets = list(range(len(tops))), []
    for gap in merges.argsort():
        left, right, height = tops[gap], tops[gap + 1], heights[gap]
        brackets.append([left, (left[0], height), (right[0], height), right])
        first, last = ends[gap], ends[gap + 1]
        ends[first], ends[last] = last, first
        tops[first] = tops[last] = (left[0] + right[0]) / 2, height
    lines = LineCollection(brackets, color="0.25", linewidth=1.3 if len(tops) < 60 else 0.8)
    lines.set(**style)
    ax.add_collection(lines, autolim=False)


def _draw_strip(
    ax: "Axes", runs: list[Integers], coloring: Coloring, top: float, height: float
) -> None:
    from matplotlib.collections import PolyCollection

    boxes: list[list[tuple[float, float]]] = []
    colors: list[Floats] = []
    for line, run in enumerate(runs):
        codes, counts = np.unique(coloring.codes[run], return_counts=True)
        levels = top - height * np.append(0, counts.cumsum()) / len(run)
        left, right = line - 0.5, line + 0.5
        boxes += [[(left, a), (right, a), (right, b), (left, b)] for a, b in pairwise(levels)]
        colors.extend(coloring.palette[codes])
    strip = PolyCollection(boxes, facecolors=colors, linewidths=0, antialiaseds=False)
    ax.add_collection(strip, autolim=False)


def _name(run: Integers, texts: list[str]) -> str:
    found = Counter(texts[leaf] for leaf in run if texts[leaf]).most_common(1)
    if not found:
        return ""
    text, others = " ".join(found[0][0].split()), len(run) - found[0][1]
    text = text if len(text) <= _LETTERS else text[: _LETTERS - 1] + "…"
    return escaped(f"{text} +{others:,}" if others else text)


def _name_lines(ax: "Axes", texts: list[str], pitch: float) -> None:
    size = min(10, 0.85 * pitch)
    upright = 0.7 * size * max(map(len, texts), default=0) < pitch
    ax.set_xticks(range(len(texts)), texts, fontsize=size, rotation=0 if upright else 90)
    ax.tick_params("x", length=0)
