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
_COMMENT = re.compile(r"\s*(#+( |$)|%+ |//|;;;+ \S)")
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The width without empty cells at the end."""
        return max(i for i, cell in enumerate(self.cells, 1) if cell)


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
    fits = {mark: len(_typical(rows)) for mark, rows in splits.items()}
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
    sheet = _trimmed(path, splits[mark], [] if mark == "\t" else rivals)
    for number, line in enumerate(lines, 1):
        if _COMMENT.match(line) and line.count(mark) == len(sheet.rows[0].cells) - 1:
            say(f"Line {number} of {path} is taken for a comment; if it is data, quote it.")
    return sheet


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
            if any(cells):
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; is a quote left open?") from None
    return rows


def _typical(rows: list[Row]) -> list[Row]:
    """The rows of the commonest width above one. Of two as common, the one that comes last."""
    widths = Counter(len(row.cells) for row in reversed(rows) if row.filled > 1)
    width = widths.most_common(1)[0][0] if widths else 0
    return [row for row in rows if len(row.cells) == width]


def _trimmed(path: Path, rows: list[Row], rivals: list[str]) -> Sheet:
    width = max(row.filled for row in _typical(rows))

    def fits(row: Row) -> bool:
        return row.filled <= width <= len(row.cells)

    rows = [row for row in rows if fits(row) or not row.cells[0].startswith("#")]
    titles = []
    while len(rows) > 1 and _is_title(rows[0], fits(rows[0]), width):
        titles.append(rows.pop(0))
    for row in rows:
        if not fits(row):
            short, column = len(row.cells) < width, min(len(row.cells), width) + 1
            cause = "the value is missing" if short else "quote a cell that holds the separator"
            raise InputError(
                f"{path}, line {row.line}, column {column}: {cause}; this row has {len(row.cells)} "
                f"columns, and others have {width}"
            )
    for title in titles:
        say(f"Line {title.line} of {path} is not data: {' '.join(title.cells)[:60]}")
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows)
    rows = [Row(line, cells[margin:width]) for line, cells in rows]
    return Sheet(rows, titles[-1] if titles else None, rivals)


def _is_title(row: Row, fits: bool, width: int) -> bool:
    """Spreadsheets pad a title with empty cells. A row that is mostly numbers is faulty data."""
    texts = [cell for cell in row.cells if cell]
    return (not fits or 2 * row.filled <= width) and 2 * sum(map(looks_numeric, texts)) <= len(
        texts
    )
