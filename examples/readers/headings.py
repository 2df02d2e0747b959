"""What the heading of a column says about its part in a graph."""

import re
from functools import lru_cache

LOWER = {"child", "descendant", "hyponym", "subclass", "subcategory", "narrower"}
MANY_LOWER = {"children", "descendants", "hyponyms", "subclasses", "subcategories"}
UPPER = {"parent", "ancestor", "hypernym", "superclass", "supercategory", "broader", "manager"}
UPPER |= {"parents", "ancestors", "hypernyms", "superclasses", "managers", "supervisor"}
SOURCE, TARGET = {"source", "src", "from"}, {"target", "dst", "to"}
KEY, TITLE = {"id", "ids", "code", "key"}, {"name", "title", "label"}
PATH = {"path", "breadcrumb", "hierarchy", "lineage", "taxon", "taxonomy", "classification"}
HEADINGS = {*LOWER, *MANY_LOWER, *UPPER, *SOURCE, *TARGET, *PATH, "node", "id", "name"}
LEVELS = {"level", "lvl", "l", "tier", "category", "subcategory", "department", "group"}
LEVELS |= {"kingdom", "phylum", "class", "family", "genus", "species", "country", "region", "city"}
LEVELS |= {"continent", "province", "county", "zone", "district"}
WEIGHTS = {"weight", "rating", "score", "count", "value", "distance"}
TIMES = {"valid", "effective", "date", "time", "year"}
REMARKS = {"description", "definition", "note", "notes", "comment", "comments", "remarks", "url"}

_ROLES = LOWER | MANY_LOWER | UPPER


@lru_cache(4096)
def words_of(heading: str) -> frozenset[str]:
    """A phrase counts as what it means: ``child_of`` as parent, and ``is_parent`` as a value."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()
    text = " ".join(re.findall(r"[^\W\d_]+", spaced))
    text = re.sub(r"\b(sub|super) (?=class|categor)", r"\1", text)
    text = re.sub(r"\b(parent|child|manager|subclass)(id|name|code|of)\b", r"\1 \2", text)
    if re.fullmatch(r"is ?a|(reports|belongs) ?to( id| name)?", text):
        return frozenset({"parent"})
    *before, last = text.split(" ")
    if last == "of" and before and before[-1] in {*_ROLES, "part", "member", "kind"}:
        return frozenset({"child" if before[-1] in UPPER else "parent"})
    words = frozenset({*before, last})
    if words & _ROLES and (words & {"is", "count"} or re.match("(n|num|number of) ", text)):
        return frozenset({"value"})
    return words


def headed(header: list[str], known: set[str]) -> list[int]:
    """The columns whose headings hold one of these words."""
    return [i for i, heading in enumerate(header) if known & words_of(heading)]


def says_only(heading: str, known: set[str]) -> bool:
    """``parent_id`` heads the parents for certain, and ``parent_drug`` may not."""
    words = words_of(heading)
    return bool(words & known) and words <= known | KEY | TITLE


def is_code_of(heading: str, other: str) -> bool:
    """As ``group_code`` is of ``group_name``: the two columns hold one node, and no edge."""
    one, two = words_of(heading), words_of(other)
    alike = one - KEY == two - TITLE and re.findall(r"\d+", heading) == re.findall(r"\d+", other)
    return alike and bool(one & KEY)


def settle_direction(child: str, parent: str) -> bool:
    both = words_of(child) & LOWER and words_of(parent) & UPPER
    return bool(both) or says_only(parent, UPPER) or says_only(child, LOWER | MANY_LOWER)
