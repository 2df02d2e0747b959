"""Find the table in a text file or a workbook, among titles, margins and blank rows."""

import argparse
import re
import warnings
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..common.cli import InputError, say
from .names import tidy
from .numerals import Cells, looks_numeric
from .text import split_text

_WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls"), (".parquet", ".pq")
BINARY = *_WORKBOOKS, *PARQUET, ".npy"

# Each program has only some of the flags, and one that reads two files has some of them twice.
_ABSENT: dict[str, Any] = {"undirected": True, "flag_prefix": "--"}
_ABSENT |= dict.fromkeys(("label_column", "edge_columns", "list_separator", "gap", "fill_down"))


class Sheet(NamedTuple):
    """Cells of text, with the file that they come from and the flags that it is read by."""

    path: Path
    flags: argparse.Namespace
    cells: Cells
    lines: Cells
    header: list[str] | None = None
    top: int = 0  # its line
    above: list[str] | None = None  # a row one cell short above the cells, as R writes its header
    separator: str | None = None

    def take(self, rows: Any) -> "Sheet":
        return self._replace(cells=self.cells[rows], lines=self.lines[rows])

    def without(self, rows: Any, reason: str) -> "Sheet":
        for row in np.atleast_1d(rows):
            say(f"{self.place(row)} {reason}, and is left out: {' '.join(self.cells[row])[:60]}")
        return self.take(np.delete(np.arange(len(self.cells)), rows))

    def place(self, row: int | np.integer[Any]) -> str:
        return place(self.path, self.lines[row])

    def place_of(self, text: str) -> str:
        """That of the first cell with this text, or else of the first that holds it."""
        found = (self.cells == text).any(1)
        if not found.any():
            found = np.array([any(text in cell for cell in row) for row in self.cells])
        return self.place(found.argmax())

    def skip(self, row: int | np.integer[Any]) -> str:
        """The flag that leaves this row out."""
        return f"{self.flags.flag_prefix}skip-line {self.lines[row]}"


def with_defaults(args: argparse.Namespace) -> argparse.Namespace:
    return argparse.Namespace(**_ABSENT | vars(args))


def place(path: Path, line: object) -> str:
    return f"{path}, {'row' if path.suffix.lower() in BINARY else 'line'} {line}"


def is_index(heading: str) -> bool:
    """Whether this heads the row names that pandas or R wrote, perhaps after reading them back."""
    return bool(re.fullmatch(r"|#|Unnamed: \d+(\.\d+)?|__index_level_\d+__", heading))


def find_column(flag: str, key: str, header: list[str] | None, width: int) -> int:
    matches = [i for i, name in enumerate(header or []) if name == tidy(key)]
    matches = matches or [i for i, name in enumerate(header or []) if name.lower() == key.lower()]
    if len(matches) == 1:
        return matches[0]
    if not matches and re.fullmatch(r"-?\d+", key) and 0 < abs(int(key)) <= width:
        return int(key) - 1 if int(key) > 0 else width + int(key)
    headings = f", or a heading that stands once among {', '.join(header[:20])}" if header else ""
    raise InputError(f"{flag} {key}: give a number from 1 to {width}, -1 for the last{headings}")


def read_parquet(path: Path) -> pd.DataFrame:
    """An index that is more than the rows' count becomes the first columns, as in a CSV file."""
    try:
        frame = pd.read_parquet(path)
    except (ValueError, OSError, NotImplementedError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    if frame.empty:
        raise InputError(f"{path} is empty")
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    frame.columns, frame.index = [tidy(str(name)) for name in frame], range(1, len(frame) + 1)
    return frame


def read_sheet(path: Path, flags: argparse.Namespace, paths: bool = False) -> Sheet:
    """Text without a separator is a table only with ``paths``."""
    marks: list[str] = []
    if path.suffix.lower() in _WORKBOOKS:
        rows = _split_workbook(path, flags)
    else:
        rows, marks = split_text(path, flags, paths)
    skipped, tidied = flags.skip_line or (), lru_cache(2**16, typed=True)(tidy)
    rows = {line: tuple(map(tidied, row)) for line, row in rows.items() if line not in skipped}
    rows = {line: row for line, row in rows.items() if any(row)}
    if not rows:
        raise InputError(f"{path} is empty")
    widths = np.array([len(row) for row in rows.values()])
    width = int(widths.max())
    if marks and width == 1 and not paths:
        raise InputError(f"{path} has only one column; see --separator")
    cells = np.array([row + ("",) * (width - len(row)) for row in rows.values()], object)
    sheet = Sheet(path, flags, cells, np.array([*rows]), separator=marks[0] if marks else None)
    sheet = _trimmed(sheet, widths, paths)
    if paths and marks[1:]:
        raise InputError(
            f"{sheet.place(0)} can be split at {marks[0]!r} or at {marks[1]!r}; pass --separator"
        )
    return sheet


def _split_workbook(path: Path, flags: argparse.Namespace) -> dict[int, tuple[Any, ...]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and other things beside cells
            sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
    except Exception as error:  # each engine has errors of its own
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    names, flag = list(sheets), f"{flags.flag_prefix}sheet"
    tables = [name for name in names if ((sheets[name] != "").sum(axis=1) > 1).sum() > 1]
    tables = tables or [name for name in names if sheets[name].size] or names[:1]
    if flags.sheet is not None:
        tables = [names[find_column(flag, flags.sheet, names, len(names))]]
    if len(tables) > 1:
        raise InputError(f"{path} has the tables {', '.join(tables)}; choose one with {flag}")
    if len(names) > 1:
        say(f"Reading the sheet {tables[0]!r} of {path}; {flag} chooses another.")
    return dict(enumerate(sheets[tables[0]].itertuples(index=False, name=None), 1))


def _trimmed(sheet: Sheet, widths: Cells, paths: bool) -> Sheet:
    """Without titles and margins. Any other row of an unusual width is an error."""
    cells, filled = sheet.cells, sheet.cells != ""
    ends = cells.shape[1] - filled[:, ::-1].argmax(1)
    usual = Counter(widths[ends > 1][::-1].tolist()).most_common(1)  # of equals, the later
    width = int(ends[widths == usual[0][0]].max()) if usual else 1
    fits = (ends <= width) & (width <= widths)
    rows = np.array([i for i, fit in enumerate(fits) if fit or not cells[i, 0].startswith("#")])
    titles = []
    for row, below in pairwise(rows):
        if not _is_title(cells[row, : ends[row]], cells[below], fits[row], width):
            break
        titles.append(row)
    rows = rows[len(titles) :]
    for row in rows[~fits[rows]]:
        cause = "quote a cell that holds the separator"
        cause = "the value is missing" if widths[row] < width else cause
        lineages = paths and sheet.separator in (";", "|")
        raise InputError(
            f"{sheet.place(row)}, column {min(widths[row], width) + 1}: {cause}; this row has "
            f"{widths[row]} columns, and others have {width}; {sheet.skip(row)} leaves it out"
            + lineages
            * ", and --separator tab reads each line as a path"
        )
    for row in titles:
        say(f"{sheet.place(row)} stands above the data: {' '.join(cells[row]).strip()[:60]}")
    margin = filled[rows].argmax(1).min()
    if titles and 1 < width - margin - 1 == ends[titles[-1]] == widths[titles[-1]]:
        sheet = sheet._replace(above=["", *cells[titles[-1], : ends[titles[-1]]]])
    return sheet._replace(cells=cells[:, margin:width]).take(rows)


def _is_title(row: Cells, below: Cells, fits: bool, width: int) -> bool:
    """Spreadsheets pad a title with empty cells. A row that is mostly numbers is faulty data."""
    texts = row[row != ""]
    if 2 * sum(map(looks_numeric, texts)) > len(texts):
        return False
    indented = np.flatnonzero(below != "").tolist() == [len(row)]
    starts_a_tree = indented or (row[0] != "" and row[0] == below[0])
    return not fits or (2 * len(row) <= width and not starts_a_tree)
