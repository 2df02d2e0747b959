"""Names in one form, names that look alike, and cells that are no names."""

import unicodedata
from collections.abc import Iterable

from ..common.cli import InputError

NEVER_NAMES = {"", "NULL", "null", "Null", "\\N", "NaN", "nan", "<NA>", "#N/A", "N/A", "n/a"}
NEVER_NAMES |= {"-", "--", "–", "—"}


class Stored(str):
    """A number that a workbook holds as one, so that its point is a decimal point."""


def tidy(cell: object) -> str:
    """Text in one form, where several look the same on any screen."""
    if type(cell) in (int, float):
        return "" if str(cell) == "nan" else Stored(cell)  # pandas has NaN for #DIV/0!
    return unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ").strip()


def likeness(name: str) -> str:
    """The same for names that differ only in case, width, spaces, a final period or first zeros."""
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
    return name.lstrip("0") if name.isdigit() else name


def lookalikes(names: Iterable[str]) -> tuple[str, str] | None:
    """A name, and an earlier one that looks like it. Short codes, such as Aa and AA, never do."""
    seen: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if len(name) > 2 and (first := seen.setdefault(likeness(name), name)) != name:
            return name, first
    return None


def misspelt(place: str, name: str, other: str) -> InputError:
    remedy = "spell them alike, or pass --keep-lookalikes if they are two"
    return InputError(f"{place}: {name!r} looks like {other!r}; {remedy}")
