"""Split a CSV or TSV file, as people save them, into rows of text."""

import argparse
import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .cli import InputError, say

_SEPARATORS = "\t", ";", "|", ",", " "  # where two fit, the earlier is less likely part of a cell
_COMMENT = re.compile(r"\s*(#+(\s|$)|%+\s|//|;;;+ \S)")
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    """Rows of one width. ``above`` is the nearest skipped line, which may be a short header."""

    rows: list[Row]
    above: Row | None
    rivals: list[str]  # other separators that would have fitted as well


def looks_numeric(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def warn_of_lookalikes(names: Iterable[str]) -> None:
    """Say so if two names differ only in case, width or a final period. They stay two."""
    seen: dict[str, str] = {}
    for name in sorted(set(names)):
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            say(f"Warning: {first!r} and {name!r} look alike, but count as two.")
            return


def read_sheet(path: Path, args: argparse.Namespace) -> Sheet:
    """Skip blank lines, comments and titles. Any other row of another width is an error."""
    lines = _read_lines(path, args.encoding)
    given = {"tab": "\t", "\\t": "\t", "space": " "}.get(args.separator, args.separator)
    if hint := re.fullmatch(r'"?sep=(.)"?\n', lines[0] if lines else ""):  # Excel's own note
        given, lines[0] = given or hint[1], "\n"
    if given is not None and len(given) != 1:
        raise InputError(f"--separator must be one character, 'tab' or 'space'; got {given!r}")
    splits = {mark: _split(path, lines, mark) for mark in ([given] if given else _SEPARATORS)}
    fits = {mark: _fit(rows) for mark, rows in splits.items()}
    most = max(fits.values())
    if not most:
        found = any(splits.values())
        raise InputError(
            f"{path} has only one column; see --separator" if found else f"{path} is empty"
        )
    # A title or a faulty row may spoil the count for the true separator, but never by much.
    mark = next(mark for mark, fit in fits.items() if fit >= 0.6 * most)
    rivals = [
        other for other, fit in fits.items() if fit == fits[mark] and other not in (mark, " ")
    ]
    return _trimmed(path, splits[mark], [] if mark == "\t" else rivals)


def _read_lines(path: Path, encoding: str) -> list[str]:
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}")
    remedy = "save it as CSV in UTF-8, or name its encoding, as in --encoding cp1252 or utf-16"
    try:
        text = path.read_text(encoding=encoding)
    except LookupError:
        raise InputError(f"--encoding {encoding} is no known encoding") from None
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}); {remedy}"
        ) from None
    if "\0" in text:
        raise InputError(f"{path} holds zero bytes, so it is binary or UTF-16; {remedy}")
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ")  # these look alike on any screen
    return io.StringIO(text.lstrip("\ufeff").rstrip("\x1a")).readlines()


def _split(path: Path, lines: list[str], mark: str) -> list[Row]:
    kept = ("\n" if _COMMENT.match(line) else line for line in lines)
    if mark == " ":
        kept = (line.strip() + "\n" for line in kept)
    reader = csv.reader(kept, delimiter=mark, skipinitialspace=True)
    rows, line = [], 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; is a quote left open?") from None
    return rows


def _width(rows: list[Row]) -> int:
    """The commonest width above one, and of two as common, the one that the file ends with."""
    widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    return widths.most_common(1)[0][0] if widths else 0


def _fit(rows: list[Row]) -> int:
    width = _width(rows)
    return sum(len(row.cells) == width for row in rows)


def _trimmed(path: Path, rows: list[Row], rivals: list[str]) -> Sheet:
    width = _width(rows)
    rows = [row for row in rows if len(row.cells) == width or not row.cells[0].startswith("#")]
    titles = []
    while len(rows[0].cells) != width and _is_title(rows[0]):
        titles.append(rows.pop(0))
    for line, cells in rows:
        if len(cells) < width:
            raise InputError(
                f"{path}, line {line}, column {len(cells) + 1}: the value is missing; this row has "
                f"{len(cells)} of {width} columns"
            )
        if len(cells) > width:
            raise InputError(
                f"{path}, line {line}, column {width + 1}: this row has {len(cells)} columns, and "
                f"others have {width}; fill their gaps, or quote a cell that holds the separator"
            )
    for title in titles:
        say(f"Line {title.line} of {path} is not data: {' '.join(title.cells)[:60]}")
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows)
    rows = [Row(line, cells[margin:]) for line, cells in rows]
    return Sheet(rows, titles[-1] if titles else None, rivals)


def _is_title(row: Row) -> bool:
    """A row that is mostly numbers is data with a fault, and must not vanish."""
    return 2 * sum(map(looks_numeric, row.cells)) <= len(row.cells)
