"""Which of a DataFrame's two columns holds the ancestors."""

import re
from typing import Any

from numpy.typing import NDArray

_UPPER = "parents?|ancestors?|hypernyms?|broader|super(?:class(?:es)?|categor(?:y|ies))"
_LOWER = "child(?:ren)?|descendants?|hyponyms?|narrower|sub(?:class(?:es)?|categor(?:y|ies))"
_BEFORE = "grand|direct|immediate|has|id|skos"
_AFTER = "(?:id|uid|uuid|guid|taxid|uri|url|key|code|name|label|title|node|term|concept|index)s?"


def ancestors_come_first(operation: str, frame: Any, table: NDArray[Any]) -> bool:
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
