"""The Newick format for trees."""

import re
from collections.abc import Iterable

from torch import Tensor

from .._core.arrays import Data
from .._core.trees import read_tree

# An unquoted underscore would be read back as a space.
_PLAIN = re.compile(r"[A-Za-z0-9.+-]+")


def _quoted(name: str) -> str:
    name = " ".join(name.splitlines())  # the format allows no line break, even within quotes
    return name if _PLAIN.fullmatch(name) else "'" + name.replace("'", "''") + "'"


def to_newick(tree: Data, names: Iterable[object] | None = None) -> str:
    """A linkage matrix in Newick, with differences of heights as branch lengths.

    Leaves carry ``names``, quoted where the format needs it, or else their indices. A line
    break in a name becomes a space.

    >>> hm.cluster.to_newick([[0, 1, 1.0, 2], [2, 3, 3.0, 3]], ["cat", "sea lion", "owl"])
    "(owl:3.0,(cat:1.0,'sea lion':1.0):2.0);"
    """
    nodes = read_tree("to_newick", tree)
    names = names.tolist() if isinstance(names, Tensor) else names
    labels = [str(name) for name in (range(nodes.leaves) if names is None else names)]
    if len(labels) != nodes.leaves:
        raise ValueError(f"to_newick: the tree has {nodes.leaves} leaves, got {len(labels)} names")
    heights, parts = nodes.heights.tolist(), []
    pending: list[int | str] = [";", len(heights) - 1]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            parts.append(item)
        elif item < nodes.leaves:
            parts.append(_quoted(labels[item]))
        else:
            left, right = nodes.children[item - nodes.leaves].tolist()
            left_length, right_length = (heights[item] - heights[child] for child in (left, right))
            pending += [f":{right_length!r})", right, f":{left_length!r},", left, "("]
    return "".join(parts)
