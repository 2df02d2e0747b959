"""The edges of a hierarchy that is written as paths from its root down."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from ..common.cli import InputError, say
from .lists import may_be_a_list, parts_of, pattern_of
from .names import NEVER_NAMES, lookalikes, misspelt
from .numerals import Cells
from .sheets import Sheet
from .text import LINEAGE, STEPS

_RANKS = r"\s*[;|]\s*"


def is_gap(cell: str) -> bool:
    """A lineage keeps the prefix of a rank that is unknown, as in g__."""
    return cell in NEVER_NAMES or (cell.endswith("__") and bool(re.fullmatch(r"\w{0,3}__", cell)))


def step_of(cells: Cells) -> str | None:
    """The pattern that parts the steps of these paths, if they are paths."""
    if are_lineages(cells):
        return _RANKS
    filled = cells[cells != ""][:500]
    steps = *STEPS[:2], r"\s*;\s*", r"\s*\|\s*", *STEPS[2:]
    counts = ((step, sum(bool(re.search(step, cell)) for cell in filled)) for step in steps)
    step = next((step for step, count in counts if count and 2 * count >= len(filled)), None)
    # Beside Food > Dairy, the name Age >65 is one step.
    return r"\s+>\s+" if step == STEPS[0] and any(" > " in cell for cell in filled) else step


def are_lineages(cells: Cells) -> bool:
    return any(re.match(LINEAGE, cell) for cell in cells[:500])


def path_columns(sheet: Sheet) -> list[int]:
    """Those with ranks, or a mark such as >. A slash or a semicolon may mean something else."""
    return [i for i, c in enumerate(sheet.cells.T) if are_lineages(c) or ">" in (step_of(c) or "")]


def pairs_of_paths(sheet: Sheet, column: int) -> list[tuple[str, str]]:
    step = step_of(sheet.cells[:, column])
    if step is None:
        raise InputError(
            f"{sheet.place(0)}: there is only one column, and it holds no paths such as "
            "Food > Dairy; see --separator"
        )
    cells = _one_path_a_cell(sheet, column, step)
    numbered = re.compile(r"^\d+ - ")  # as Google's product taxonomy has its ids
    if all(numbered.match(cell) for cell in cells[1:]):
        cells = [numbered.sub("", cell) for cell in cells]
    if ";" in step:  # mothur and others add a confidence to each rank
        cells = [re.sub(r"(?<=\S)\(\d+(\.\d+)?\)(?=\s*(;|$))", "", cell) for cell in cells]
    gap = sheet.flags.gap
    paths = [tuple(n for n in re.split(step, c) if not is_gap(n) and n != gap) for c in cells]
    if sheet.flags.header is None and sheet.cells.shape[1] == 1:
        roots = {path[:1] for path in paths if len(path) > 1}
        while roots and len(paths[0]) == 1 and paths[0] not in roots:
            title = paths.pop(0)[0]
            say(f"{sheet.path} starts with a title, {title[:60]!r}; --header no makes it a node.")
    return pairs_along(paths, sheet)


def _one_path_a_cell(sheet: Sheet, column: int, step: str) -> list[str]:
    """Shops list all of a product's categories, as in Men > Shirts, Sale > Summer."""
    cells: list[str] = sheet.cells[:, column].tolist()
    if (separator := sheet.flags.list_separator) is not None:
        return [path for cell in cells for path in parts_of(cell, pattern_of(separator))]
    roots = {re.split(step, cell)[0] for cell in cells}
    for mark in "|;,":
        for cell in cells:
            if mark in cell and not re.fullmatch(step, mark):
                paths = [re.split(step, path) for path in parts_of(cell, re.escape(mark))]
                if len(paths) > 1 and all(path[0] in roots for path in paths):
                    raise may_be_a_list(sheet, cell, mark)
    return cells


def pairs_along(paths: Iterable[tuple[str, ...]], sheet: Sheet) -> list[tuple[str, str]]:
    """A root is paired with itself. Nodes that share a name go by their whole paths."""
    nodes = dict.fromkeys(path[:depth] for path in paths for depth in range(1, len(path) + 1))
    # Of each node, the children that are no leaves.
    branches: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for node in nodes:
        branches[node[:-2]] += node[-2:-1]
    for siblings in () if sheet.flags.keep_lookalikes else branches.values():
        if pair := lookalikes(siblings):
            raise misspelt(sheet.place_of(pair[0]), *pair)
    uses = Counter(node[-1] for node in nodes)
    names = {node: node[-1] if uses[node[-1]] == 1 else " > ".join(node) for node in nodes}
    if shared := sorted(name for name, count in uses.items() if count > 1):
        say(f"Nodes that share a name, such as {shared[0]!r}, are named by their whole paths.")
    return [(names[node], names[node[:-1] or node]) for node in nodes]
