"""The edges of a hierarchy that has a column for each level."""

from collections import Counter, defaultdict
from itertools import groupby, pairwise

import numpy as np

from ..common.cli import InputError, say
from .numerals import Cells
from .paths import is_gap, pairs_along
from .sheets import Sheet


def are_nested(levels: Cells) -> bool:
    """Whether each column divides the one before it."""
    if _is_outline(levels) is not False:
        levels = _filled_down(levels)
    widening = False
    for upper, lower in pairwise(levels.T):
        links = {(a, b) for a, b in set(zip(upper, lower)) if a != b}
        links = {link for link in links if "NA" not in link and not any(map(is_gap, link))}
        uppers, lowers = {a for a, _ in links}, Counter(b for _, b in links)
        both = len(uppers & lowers.keys())  # in a list of edges, most parents are children too
        shared = sum(count > 1 for count in lowers.values()) + both
        if len(uppers) > len(lowers) or 3 * shared > len(lowers) or 2 * both > len(uppers):
            return False
        widening |= len(uppers) < len(lowers)
    return widening


def pairs_of_levels(sheet: Sheet, columns: list[int]) -> list[tuple[str, str]]:
    """``columns`` go from the top down. A name that repeats the one above pads a short branch."""
    levels, told = sheet.cells[:, columns], sheet.flags.fill_down
    outline = _is_outline(levels) if told is None else told == "yes"
    if told is None and (outline is None or (outline and columns[0] > columns[-1])):
        raise _may_be_merged(sheet, levels)
    levels = _filled_down(levels) if outline else levels
    levels = _completed(sheet, _without_gaps(sheet, levels, sheet.flags.gap))
    paths = (tuple(name for name, _ in groupby(row) if name) for row in levels)
    return pairs_along(paths, sheet)


def with_merged_parents(sheet: Sheet, child: int, parent: int) -> Sheet:
    """An empty parent marks a root, unless the parents come first and each is written just once."""
    told, levels = sheet.flags.fill_down, sheet.cells[:, [parent, child]]
    if told is None and parent < child and _starts(levels).sum() > 1 and _is_outline(levels):
        raise _may_be_merged(sheet, levels)
    if told != "yes":
        return sheet
    cells = sheet.cells.copy()
    cells[:, [parent, child]] = _filled_down(levels)
    return sheet._replace(cells=cells)


def _may_be_merged(sheet: Sheet, levels: Cells) -> InputError:
    starts = _starts(levels)
    row = np.flatnonzero(starts)[0]
    return InputError(
        f"{sheet.place(row)}: the cells for what lies above {levels[row, starts[row]]!r} are "
        "empty; pass --fill-down yes if they repeat the row above, or else --fill-down no"
    )


def _starts(levels: Cells) -> Cells:
    return np.asarray((levels != "").argmax(1))


def _is_outline(levels: Cells) -> bool | None:
    """Whether empty cells at the start of a row repeat those above. None if that is unclear.

    An outline, like merged cells, keeps a group's rows together and names it only in the first.
    """
    starts = _starts(levels)
    if starts[0] or not starts.any():
        return False
    filled, repeats = _filled_down(levels), {}
    for depth in range(1, starts.max() + 1):
        written = [tuple(row) for row in filled[starts < depth, :depth] if row[-1]]
        repeats[depth] = len(written) - len(set(written))
        if len(list(groupby(written))) > len(set(written)):
            return False
    if any(repeats[depth] for depth in set(starts) - {0}):
        return None
    return True if max(repeats.values()) < np.count_nonzero(starts) else None


def _filled_down(levels: Cells) -> Cells:
    levels, starts = levels.copy(), _starts(levels)
    for row in np.flatnonzero(starts[1:]) + 1:
        levels[row, : starts[row]] = levels[row - 1, : starts[row]]
    return levels


def _without_gaps(sheet: Sheet, levels: Cells, gap: str | None) -> Cells:
    """R ends a short branch with NA. Above a name, NA may be North America."""
    gaps = np.vectorize(lambda cell: is_gap(cell) or cell == gap, [bool])(levels)
    if gap is None and (unknown := levels == "NA").any():
        named_below = np.logical_or.accumulate(~(gaps | unknown)[:, ::-1], 1)[:, ::-1]
        if (doubtful := (unknown & named_below).any(1)).any():
            raise InputError(
                f"{sheet.place(doubtful.argmax())}: the level NA may be a name or a gap; pass "
                "--gap NA if it is a gap, or else --gap ''"
            )
        say(f"{sheet.place(unknown.any(1).argmax())}: NA is taken for the end of a branch.")
        gaps |= unknown
    return np.where(gaps, "", levels)


def _completed(sheet: Sheet, levels: Cells) -> Cells:
    """A row without its upper levels gets them from other rows that hold its first name."""
    starts, above = _starts(levels), defaultdict(set)
    for depth in set(starts) - {0}:
        for row in levels[starts < depth]:
            above[depth, row[depth]].add(tuple(row[:depth]))
    orphans = []
    for row in np.flatnonzero(starts):
        found = above[starts[row], levels[row, starts[row]]]
        if len(found) == 1:
            [levels[row, : starts[row]]] = found
        else:
            orphans.append(row)
    if orphans:
        name = levels[orphans[0], starts[orphans[0]]]
        say(f"{sheet.place(orphans[0])}: {name!r} has no parent; such rows: {len(orphans):,}.")
    return levels
