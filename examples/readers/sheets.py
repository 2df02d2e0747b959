"""Find the table in a text file or a workbook, among titles, margins and blank rows."""

import argparse
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.cli import InputError, say
from .text_files import Split, split_text

_WORKBOOKS = ".xlsx", ".xlsm", ".xls"
PARQUET = ".parquet", ".pq"
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")

Cells = NDArray[Any]  # of str


class Stored(str):
    """A number that a workbook holds as one, so that its point is a decimal point."""


class Sheet(NamedTuple):
    path: Path
    cells: Cells
    lines: NDArray[np.int64]
    above: list[str] | None = None  # a row one cell short above them, as R writes its header
    separator: str | None = None
    rivals: tuple[str, ...] = ()

    def take(self, rows: Any) -> "Sheet":
        return self._replace(cells=self.cells[rows], lines=self.lines[rows])

    def place(self, row: int | np.integer[Any]) -> str:
        return place(self.path, self.lines[row])

    def place_of(self, text: str) -> str:
        """That of the first cell with this text, or else of the first that holds it."""
        found = (self.cells == text).any(1)
        if not found.any():
            found = np.array([any(text in cell for cell in row) for row in self.cells])
        return self.place(found.argmax())


def place(path: Path, line: object) -> str:
    binary = path.suffix.lower() in (*_WORKBOOKS, *PARQUET, ".npy")
    return f"{path}, {'row' if binary else 'line'} {line}"


def own_flag(args: argparse.Namespace, name: str) -> str:
    """A program that reads two files has some flags twice."""
    return getattr(args, "flag_prefix", "--") + name


def looks_numeric(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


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
    return InputError(
        f"{place}: {name!r} looks like {other!r}; spell them alike, or pass --keep-lookalikes if "
        "they are two"
    )


def tidy(cell: object) -> str:
    """Text in one form, where several look the same on any screen."""
    if type(cell) in (int, float):
        return "" if str(cell) == "nan" else Stored(cell)  # pandas has NaN for #DIV/0!
    return unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ").strip()


def read_parquet(path: Path) -> pd.DataFrame:
    """An index that is more than the rows' count becomes the first columns, as in a CSV file."""
    try:
        frame = pd.read_parquet(path)
    except (ValueError, OSError, NotImplementedError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    frame.columns, frame.index = [tidy(str(name)) for name in frame], range(1, len(frame) + 1)
    return frame


def read_sheet(path: Path, args: argparse.Namespace, paths: bool = False) -> Sheet:
    """Skip blank lines, comments and titles. Any other row of another width is an error.

    Text without a separator is a table only with ``paths``.
    """
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}")
    if path.suffix.lower() in _WORKBOOKS:
        split = _split_workbook(path, getattr(args, "sheet", None), own_flag(args, "sheet"))
    else:
        split = split_text(path, args, paths)
    kept = ~np.isin(split.lines, getattr(args, "skip_line", None) or [])
    split = split._replace(
        cells=split.cells[kept], lines=split.lines[kept], widths=split.widths[kept]
    )
    sheet = _trimmed(path, split, args, paths)
    if split.cells.shape[1] == 1 and split.separator and not paths:
        raise InputError(f"{path} has only one column; see --separator")
    return sheet


def _split_workbook(path: Path, key: str | None, flag: str) -> Split:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and other things beside cells
            sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
    except Exception as error:  # each engine has errors of its own
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    names = list(sheets)
    tables = [name for name in names if ((sheets[name] != "").sum(axis=1) > 1).sum() > 1]
    tables = tables or [name for name in names if sheets[name].size] or names[:1]
    if key is not None:
        tables = [names[find_column(flag, key, names, len(names))]]
    if len(tables) > 1:
        raise InputError(f"{path} has the tables {', '.join(tables)}; choose one with {flag}")
    if len(names) > 1:
        say(f"Reading the sheet {tables[0]!r} of {path}; {flag} chooses another.")
    cells = sheets[tables[0]].to_numpy(object)
    return Split(cells, np.arange(len(cells)) + 1, np.full(len(cells), cells.shape[1]))


def _trimmed(path: Path, split: Split, args: argparse.Namespace, paths: bool) -> Sheet:
    cells: Cells = np.asarray(np.frompyfunc(tidy, 1, 1)(split.cells))
    rows = np.flatnonzero((cells != "").any(1))
    if not len(rows):
        raise InputError(f"{path} is empty")
    cells, lines, widths = cells[rows], split.lines[rows], split.widths[rows]
    filled = cells != ""
    starts, ends = filled.argmax(1), cells.shape[1] - filled[:, ::-1].argmax(1)
    width = _usual_width(widths, ends)
    fits = (ends <= width) & (width <= widths)
    rows = np.array([i for i, fit in enumerate(fits) if fit or not cells[i, 0].startswith("#")])
    titles = []
    for row, below in pairwise(rows):
        if not _is_title(cells[row, : ends[row]], cells[below], fits[row], width):
            break
        titles.append(row)
    rows = rows[len(titles) :]
    if not fits[rows].all():
        row = rows[~fits[rows]][0]
        short = widths[row] < width
        lineages = paths and split.separator in (";", "|")
        as_paths = ", and --separator tab reads each line as a path" if lineages else ""
        cause = "the value is missing" if short else "quote a cell that holds the separator"
        raise InputError(
            f"{place(path, lines[row])}, column {min(widths[row], width) + 1}: {cause}; this row "
            f"has {widths[row]} columns, and others have {width}; {own_flag(args, 'skip-line')} "
            f"{lines[row]} leaves it out{as_paths}"
        )
    for row in titles:
        text = " ".join(cells[row]).strip()[:60]
        say(f"Line {lines[row]} of {path} stands above the data: {text}")
    margin, above = starts[rows].min(), None
    if titles:
        last, one_short = titles[-1], width - margin - 1
        if one_short > 1 and ends[last] == widths[last] == one_short:
            above = ["", *cells[last, :one_short]]
    return Sheet(path, cells[rows, margin:width], lines[rows], above, split.separator, split.rivals)


def _usual_width(widths: NDArray[np.int64], ends: NDArray[np.int64]) -> int:
    """How far the rows of the commonest width are filled. Of two as common, the later wins."""
    counts = Counter(widths[ends > 1][::-1].tolist())
    if not counts:
        return 1
    [(commonest, _)] = counts.most_common(1)
    return int(ends[widths == commonest].max())


def _is_title(row: Cells, below: Cells, fits: bool, width: int) -> bool:
    """Spreadsheets pad a title with empty cells. A row that is mostly numbers is faulty data."""
    texts = row[row != ""]
    if 2 * sum(map(looks_numeric, texts)) > len(texts):
        return False
    indented = np.flatnonzero(below != "").tolist() == [len(row)]
    starts_a_tree = indented or (row[0] != "" and row[0] == below[0])
    return not fits or (2 * len(row) <= width and not starts_a_tree)
