"""Between the names that users give their nodes, and numbers."""

import contextlib
import re
import sys
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..._core.arrays import Integers

Numbers = dict[Hashable, int]
_UPPER = "parents?|ancestors?|hypernyms?|broader|super(?:class(?:es)?|categor(?:y|ies))"
_LOWER = "child(?:ren)?|descendants?|hyponyms?|narrower|sub(?:class(?:es)?|categor(?:y|ies))"
_BEFORE = "grand|direct|immediate|has|id|skos"
_AFTER = "(?:id|uid|uuid|guid|taxid|uri|url|key|code|name|label|title|node|term|concept|index)s?"


def read_pairs(operation: str, pairs: Any, known: Numbers) -> tuple[Numbers, Integers]:
    """The numbers of the known names and of the new ones, and the pairs of two different nodes."""
    table = _as_table(operation, pairs)
    children, ancestors = table.T.tolist()
    try:
        names = dict.fromkeys(children + ancestors)
    except TypeError as error:
        raise TypeError(f"{operation}: names must be hashable, as text is; {error}") from None
    new = [name for name in names if name not in known and not _is_missing(name)]
    with contextlib.suppress(TypeError):  # names of mixed types stay in their order
        new = sorted(new)
    numbers = known | {name: number for number, name in enumerate(new, len(known))}
    _refuse_lookalikes(operation, numbers)
    _refuse_rounded_ids(operation, ancestors + children)
    found = np.array([[numbers.get(name, -1) for name in side] for side in (children, ancestors)])
    found = found.T.astype(np.int64)
    if (nameless := np.flatnonzero(found[:, 0] < 0)).size:
        row = nameless[0]
        raise ValueError(f"{operation}: pairs[{row}] has no child, got {tuple(table[row])!r}")
    return numbers, found[(found[:, 1] >= 0) & (found[:, 0] != found[:, 1])]


def look_up(operation: str, argument: str, names: Any, numbers: Numbers) -> Integers:
    """The numbers of one name or of many, in their shape."""
    if isinstance(names, np.ndarray | Tensor) or hasattr(names, "to_numpy"):
        array = _as_objects(names)
    elif _is_one_name(names, numbers):
        array = as_names([names]).reshape(())
    else:
        array = as_names(names)
        if len(array) and all(isinstance(row, list) for row in array):
            return _look_up_rows(operation, argument, array, numbers)
    try:
        return np.array([numbers[name] for name in array.flat], np.int64).reshape(array.shape)
    except KeyError as error:
        name = error.args[0]
        twin = next((other for other in numbers if str(other) == str(name)), None)
        hint = "pass it to add first" if twin is None else f"the node is named {twin!r}"
        raise ValueError(
            f"{operation}: {argument} holds {name!r}, which is not among nodes_; {hint}"
        ) from None
    except TypeError as error:
        raise TypeError(
            f"{operation}: {argument} must be a name, or a list or an array of names; {error}"
        ) from None


def _look_up_rows(operation: str, argument: str, rows: Any, numbers: Numbers) -> Integers:
    found = [look_up(operation, argument, row, numbers) for row in rows]
    if len({row.shape for row in found}) > 1:
        raise ValueError(f"{operation}: the lists in {argument} must be of one length")
    return np.stack(found)


def _is_one_name(names: Any, numbers: Numbers) -> bool:
    """A tuple or a frozenset is one name if a node has it, and otherwise holds several."""
    try:
        return names in numbers or isinstance(names, str | bytes) or not np.iterable(names)
    except TypeError:  # a list, an array or a Series
        return not np.iterable(names)


def as_names(names: Iterable[Any]) -> NDArray[np.object_]:
    """One axis, even if the names are tuples."""
    return np.fromiter((n.tolist() if isinstance(n, Tensor) else n for n in names), object)


def _as_objects(x: Any) -> NDArray[np.object_]:
    """A DataFrame is cast first, or a column with a gap would turn all integers to floats."""
    x = x.cpu() if isinstance(x, Tensor) else x
    return np.asarray(x.astype(object) if hasattr(x, "astype") else x, dtype=object)


def _as_table(operation: str, pairs: Any) -> NDArray[np.object_]:
    expected = f"{operation}: pairs must be rows of a child's name and an ancestor's"
    if isinstance(pairs, Mapping):
        raise TypeError(f"{expected}, got a mapping; pass its .items() if its keys are children")
    if isinstance(pairs, str | bytes) or not isinstance(pairs, Iterable):
        raise TypeError(f"{expected}, got {type(pairs).__name__}")
    if hasattr(pairs, "shape") and tuple(pairs.shape[1:]) == (2,):
        table = _as_objects(pairs)
        return table[:, ::-1] if _ancestors_come_first(operation, pairs, table) else table
    if hasattr(pairs, "shape") and len(pairs.shape) != 1:
        raise ValueError(f"{expected}, got shape {tuple(pairs.shape)}")
    rows = [row.tolist() if isinstance(row, np.ndarray | Tensor) else row for row in pairs]
    for i, row in enumerate(rows):
        if not isinstance(row, tuple | list) or len(row) != 2:
            raise ValueError(f"{expected}, but pairs[{i}] is {row!r}")
    return as_names(name for row in rows for name in row).reshape(-1, 2)


def _refuse_lookalikes(operation: str, numbers: Numbers) -> None:
    """One column read as text and the other as numbers would make two nodes of each."""
    for name in numbers:
        if isinstance(name, int | float | np.number):
            for text in (str(name), str(name).removesuffix(".0")):
                if text in numbers:
                    raise ValueError(
                        f"{operation}: the names include both {name!r} and {text!r}; give all of "
                        "them as numbers, or all as text"
                    )


def _refuse_rounded_ids(operation: str, names: Iterable[Any]) -> None:
    """One gap turns a column of integers to floats, in which long ids run together."""
    for name in names:
        if isinstance(name, float) and abs(name) >= 2**53:
            raise ValueError(
                f"{operation}: the name {name!r} is a float too large to hold every digit of an "
                'id; read the ids as text, or with the dtype "Int64"'
            )


def _is_missing(name: Any) -> bool:
    pandas = sys.modules.get("pandas")  # loaded, if the name is its NA
    return name is None or (pandas is not None and name is pandas.NA) or name != name or name == ""


def _ancestors_come_first(operation: str, frame: Any, table: NDArray[Any]) -> bool:
    """Children come first, unless the headings say otherwise.

    A heading such as "single_parent_family" only hints at that, and the rows must then agree.
    """
    headings = [str(heading) for heading in getattr(frame, "columns", ())]
    if len(headings) != 2:
        return False
    first, second = map(_words, headings)
    (left, left_is_plain), (right, right_is_plain) = _role(first, second), _role(second, first)
    if left <= right:
        return False
    if left_is_plain or right_is_plain or left - right == 2:
        return True
    distinct = [len(set(map(str, column))) for column in table.T]
    if distinct[0] < distinct[1]:  # a hierarchy has fewer parents than children
        return True
    raise ValueError(
        f"{operation}: the headings {headings[0]!r} and {headings[1]!r} suggest that the ancestors "
        "come first, but the rows do not; name the columns 'child' and 'parent'"
    )


def _words(heading: str) -> list[str]:
    """In lower case, from snake_case, camelCase or prose. "subClass" stays one word."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", heading).lower()
    joined = re.sub(r"(?<![a-z])(sub|super)[ _-](?=class|categor)", r"\1", spaced)
    return re.findall(r"[^\W\d_]+", joined)


def _role(words: list[str], others: list[str]) -> tuple[int, bool]:
    """1 for a heading of ancestors, -1 for one of children, or 0; and whether it says no more.

    Words that the other heading has too, as in "parent_part" and "part", say nothing.
    """
    shared = [re.sub(f"^(?:{_UPPER}|{_LOWER})", "", word) for word in others]
    filler = "|".join([_BEFORE, _AFTER, "is", "of", *filter(None, shared)])
    upper, lower = (
        [word for word in words if re.fullmatch(f"(?:{filler})?(?:{role})(?:{filler}){{,2}}", word)]
        for role in (_UPPER, _LOWER)
    )
    role = bool(upper) - bool(lower)
    is_plain = all(word in upper + lower or re.fullmatch(filler, word) for word in words)
    names_the_other = bool(role) and words[-1].endswith("of")  # "child_of" lists the parents
    return -role if names_the_other else role, bool(role) and is_plain
