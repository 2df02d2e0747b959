"""Which nodes the pairs put above which, without forming their closure."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Integers

_BITS = 1 << 27  # that are held at once


def lies_below(
    edges: Integers, count: int, lower: Integers, upper: Integers, indirectly: bool = False
) -> NDArray[np.bool_]:
    """Whether a path of the sorted edges leads up from each ``lower`` node to its ``upper`` one.

    The two broadcast. ``indirectly`` asks for a path of at least two edges. Each node inherits
    its parents' ancestors as the bits of one integer, for as many upper nodes at a time as fit.
    """
    asked = np.flatnonzero(np.bincount(lower.ravel(), minlength=count))
    parents = _parents_from_the_top(edges, count, asked.tolist())
    targets = np.intersect1d(upper, np.fromiter(parents, np.int64))
    places = np.full(count, -1)
    places[targets] = np.arange(len(targets))
    rows, columns = asked.searchsorted(lower), places[upper]
    found = np.zeros(np.broadcast_shapes(lower.shape, upper.shape), bool)
    step = max(64, _BITS // max(1, len(parents)))
    for start in range(0, len(targets), step):
        bit_of = {node: bit for bit, node in enumerate(targets[start : start + step].tolist())}
        above: dict[int, int] = {}
        answers: dict[int, int] = {}
        for node, its_parents in parents.items():
            inherited = own = 0
            for parent in its_parents:
                inherited |= above[parent]
                own |= 1 << bit_of[parent] if parent in bit_of else 0
            above[node] = inherited | own
            answers[node] = inherited if indirectly else above[node]
        width = len(bit_of) // 8 + 1
        packed = b"".join(answers[node].to_bytes(width, "little") for node in asked.tolist())
        table = np.frombuffer(packed, np.uint8).reshape(len(asked), width)
        # The bit after the last is never set, and answers for the nodes of other rounds.
        bits = np.where((start <= columns) & (columns < start + step), columns - start, len(bit_of))
        found |= (table[rows, bits // 8] & (1 << bits % 8).astype(np.uint8)) > 0
    return found


def _parents_from_the_top(
    edges: Integers, count: int, nodes: Iterable[int]
) -> dict[int, list[int]]:
    """The parents of these nodes and of their ancestors. Each node comes after its own."""
    starts = np.append(0, np.bincount(edges[:, 0], minlength=count).cumsum())
    done: dict[int, list[int]] = {}
    pending = list(nodes)
    while pending:
        if (node := pending.pop()) not in done:
            parents = edges[starts[node] : starts[node + 1], 1].tolist()
            if waiting := [parent for parent in parents if parent not in done]:
                pending += [node, *waiting]
            else:
                done[node] = parents
    return done
