"""The edges of a hierarchy that is written from its root down, as paths or as a column a level."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ..common.cli import InputError, say
from ..common.sheets import Cells, Sheet
from ..common.text_files import STEPS

_NO_LEVEL = "", "NA", "N/A", "NULL", "null", "NaN", "nan", "\\N", "-"


def step_of(cells: Cells) -> str | None:
    """The pattern that parts the steps of these paths, if they are paths."""
    filled = cells[cells != ""][:500]
    counts = ((step, sum(bool(re.search(step, cell)) for cell in filled)) for step in STEPS)
    step = next((step for step, count in counts if count and 2 * count >= len(filled)), None)
    # Beside Food > Dairy, the name Age >65 is one step.
    return r"\s+>\s+" if step == STEPS[0] and any(" > " in cell for cell in filled) else step


def pairs_of_paths(sheet: Sheet, column: int, header: str | None) -> list[tuple[str, str]]:
    cells = sheet.cells[:, column]
    step = step_of(cells)
    if step is None:
        raise InputError(
            f"{sheet.place(0)}: there is only one column, and it holds no paths such as "
            "Food > Dairy; see --separator"
        )
    numbered = re.compile(r"^\d+ - ")  # as Google's product taxonomy has its ids
    if all(numbered.match(cell) for cell in cells[1:]):
        cells = np.array([numbered.sub("", cell) for cell in cells], object)
    paths = [tuple(filter(None, re.split(step, cell))) for cell in cells]
    if header is None and sheet.cells.shape[1] == 1:
        roots = {path[:1] for path in paths if len(path) > 1}
        while roots and len(paths[0]) == 1 and paths[0] not in roots:
            title = paths.pop(0)[0]
            say(f"{sheet.path} starts with a title, {title[:60]!r}; --header no makes it a node.")
    return _pairs(paths)


def filled_down(levels: Cells) -> Cells:
    """Empty cells at the start of a row repeat those above, as in merged cells or an outline."""
    levels = levels.copy()
    for row in range(1, len(levels)):
        start = (levels[row] != "").argmax()
        levels[row, :start] = levels[row - 1, :start]
    return levels


def are_nested(levels: Cells) -> bool:
    """Whether each column divides the one before it."""
    widening = False
    for upper, lower in pairwise(filled_down(levels).T):
        links = {(a, b) for a, b in zip(upper, lower) if a != b and {a, b}.isdisjoint(_NO_LEVEL)}
        uppers, lowers = {a for a, _ in links}, Counter(b for _, b in links)
        both = len(uppers & lowers.keys())  # in a list of edges, most parents are children too
        shared = sum(count > 1 for count in lowers.values()) + both
        if len(uppers) > len(lowers) or 3 * shared > len(lowers) or 2 * both > len(uppers):
            return False
        widening |= len(uppers) < len(lowers)
    return widening


def pairs_of_levels(levels: Cells) -> list[tuple[str, str]]:
    """A gap skips a level. A name that repeats the one above it pads a short branch."""
    if (levels == "NA").any():
        say("Warning: among levels, NA is a gap and is skipped; rename it if it is a name.")
    paths = (
        tuple(b for a, b in pairwise(["", *row]) if a != b and b not in _NO_LEVEL)
        for row in filled_down(levels)
    )
    return _pairs(paths)


def _pairs(paths: Iterable[tuple[str, ...]]) -> list[tuple[str, str]]:
    """A root is paired with itself. Nodes that share a name go by their whole paths."""
    nodes = {path[:depth] for path in paths for depth in range(1, len(path) + 1)}
    uses = Counter(node[-1] for node in nodes)
    names = {node: node[-1] if uses[node[-1]] == 1 else " > ".join(node) for node in nodes}
    if shared := sorted(name for name, count in uses.items() if count > 1):
        say(f"Nodes that share a name, such as {shared[0]!r}, are named by their whole paths.")
    return [(names[node], names[node[:-1] or node]) for node in nodes]
