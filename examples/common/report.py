"""Scores on the terminal, tables for spreadsheets, and pictures."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .cli import say

_FORMULA = re.compile(r"['\t\r\n]|\s*[-=+@－＝＋＠]")
_SIGNED_NUMBER = re.compile(r"[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|"
    "nov(ember)?|dec(ember)?"
)
_DATE = re.compile(rf"(?i)(({_MONTHS})[- ]?|\d\d?[-/])\d\d?")


def print_scores(scores: dict[str, Any]) -> None:
    rows = list(_flatten(scores, ""))
    width = max(len(name) for name, _ in rows)
    say("\n" + "\n".join(f"{name:<{width}}  {value:>10}" for name, value in rows) + "\n")


def _flatten(scores: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in scores.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}: ")
        elif value is not None:
            yield prefix + name, f"{value:.4g}" if isinstance(value, float) else str(value)


def as_text(cell: str) -> str:
    """A cell that a spreadsheet neither runs as a formula nor rewrites as a date, as it does SEPT2.

    Quotes do not prevent that, and a leading apostrophe does. Every such cell gets one, so does one
    that starts with an apostrophe, and a program can always strip the first. Other cells, numbers
    among them, stay as they are, so that ids still match those of the input.
    """
    risky = _FORMULA.match(cell) or _DATE.fullmatch(cell)
    return "'" + cell if risky and not _SIGNED_NUMBER.fullmatch(cell) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)


@contextmanager
def picture(path: Path, width: float = 7, height: float = 6) -> Iterator[Axes]:
    """Axes that are saved to ``path``, with no screen needed."""
    figure = Figure(figsize=(width, height), layout="constrained")
    yield figure.add_subplot()
    figure.savefig(path, dpi=150)
