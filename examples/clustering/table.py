"""Read a user's table of numbers, from CSV, TSV or NPY."""

import argparse
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.cli import InputError, say
from ..common.delimited import Row, Sheet, read_sheet, warn_of_lookalikes

_MISSING = {"", "na", "n/a", "nan", "null", "none", "?", "-", "#n/a"}
_TIDY = str.maketrans({"−": "-", "\u202f": " ", "’": "'"})


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{group} '][0-9]{{3}})+"
    return re.compile(rf"[-+]?(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class Table(NamedTuple):
    values: NDArray[np.float64]
    columns: list[str] | None  # the header of ``values``, if the file has one
    labels: NDArray[np.generic] | None
    names: list[str] | None


def read_table(path: Path, args: argparse.Namespace) -> Table:
    if path.suffix.lower() == ".npy":
        return _read_array(path, args)
    sheet = read_sheet(path, args)
    header, rows = _split_header(path, sheet, args)
    width = len(rows[0].cells)
    label, name, ignored = _roles(args, header, width)
    if name is None and header and header[0] in ("", "#") and 0 not in (label, *ignored):
        name = 0  # the row names that pandas and R write under an empty heading
        say("Column 1 has no name of its own, so it is taken to name the rows.")
    kept = [i for i in range(width) if i not in (label, name, *ignored)]
    for line, cells in rows:
        if label is not None and not cells[label]:
            raise InputError(f"{path}, line {line}, column {label + 1}: the label is missing")
    warn_of_lookalikes(() if label is None else (row.cells[label] for row in rows))
    label_hint = ", or --label-column for classes" * ("label_column" in args)
    return Table(
        _parse_numbers(path, rows, kept, header, args.decimal, label_hint),
        header and [header[i] for i in kept],
        None if label is None else np.array([row.cells[label] for row in rows]),
        None if name is None else [row.cells[name] for row in rows],
    )


def _read_array(path: Path, args: argparse.Namespace) -> Table:
    try:
        array = np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is no NPY array of numbers: {error}") from None
    if not isinstance(array, np.ndarray) or array.ndim < 2 or array.dtype.kind not in "biuf":
        raise InputError(f"{path} must hold one array of numbers, with a row for each item")
    array = array.reshape(len(array), int(np.prod(array.shape[1:])))
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise InputError(
            f"{path}, row {row + 1}, column {column + 1}: {array[row, column]} is no finite number"
        )
    label, name, ignored = _roles(args, None, array.shape[1])
    return Table(
        np.delete(array, [i for i in (label, name, *ignored) if i is not None], 1).astype(
            np.float64
        ),
        None,
        None if label is None else array[:, label],
        None if name is None else [str(value).removesuffix(".0") for value in array[:, name]],
    )


def _label_key(args: argparse.Namespace) -> str | None:
    """Not every program that reads a table has labels."""
    return getattr(args, "label_column", None)


def _roles(
    args: argparse.Namespace, header: list[str] | None, width: int
) -> tuple[int | None, int | None, list[int]]:
    def find(flag: str, key: str) -> int:
        matches = [i for i, name in enumerate(header or []) if name == key]
        matches = matches or [
            i for i, name in enumerate(header or []) if name.lower() == key.lower()
        ]
        if len(matches) == 1:
            return matches[0]
        if not matches and re.fullmatch(r"-?\d+", key) and 0 < abs(int(key)) <= width:
            return int(key) - 1 if int(key) > 0 else width + int(key)
        headings = (
            f", or a heading that stands once among {', '.join(header[:20])}" if header else ""
        )
        raise InputError(
            f"{flag} {key}: give a number from 1 to {width}, -1 for the last{headings}"
        )

    label = None if _label_key(args) is None else find("--label-column", args.label_column)
    name = None if args.name_column is None else find("--name-column", args.name_column)
    return label, name, [find("--ignore-column", key) for key in args.ignore_column]


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell.translate(_TIDY)) for pattern in _NUMBERS.values())


def _split_header(
    path: Path, sheet: Sheet, args: argparse.Namespace
) -> tuple[list[str] | None, list[Row]]:
    """A header is text above the columns of numbers."""
    first, *rest = sheet.rows
    if not rest:
        if args.header == "yes" or not any(map(_is_number, first.cells)):
            raise InputError(f"{path} holds no rows of data")
        return None, sheet.rows
    if args.header is not None:
        return (first.cells, rest) if args.header == "yes" else (None, sheet.rows)
    sample = rest[:50]
    numeric = [
        i
        for i in range(len(first.cells))
        if 2 * sum(_is_number(r.cells[i]) for r in sample) > len(sample)
    ]
    text = [i for i in numeric if not _is_number(first.cells[i])]
    named = {_label_key(args), args.name_column} & {c for c in first.cells if not _is_number(c)}
    if named or (text and len(text) == len(numeric)):
        return first.cells, rest
    ask = "pass --header yes if that line names the columns"
    if cell := next((first.cells[i] for i in text if first.cells[i]), None):
        column = first.cells.index(cell) + 1
        raise InputError(
            f"{path}, line {first.line}, column {column}: {cell!r} is no number; mend it, or {ask}"
        )
    if _rises_evenly([first.cells[i] for i in numeric]) and not any(
        _rises_evenly([row.cells[i] for i in numeric]) for row in rest[:2]
    ):
        raise InputError(
            f"{path}, line {first.line} rises evenly, as years or column numbers do; {ask}, or "
            "else --header no"
        )
    if sheet.above and sheet.above.filled == len(sheet.above.cells) == len(first.cells) - 1 > 1:
        return ["", *sheet.above.cells], sheet.rows  # R leaves out the first heading
    return None, sheet.rows


def _rises_evenly(cells: list[str]) -> bool:
    if len(cells) < 3 or not all(cell.isdecimal() for cell in cells):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    return len(steps) == 1 and steps.pop() > 0


def _parse_numbers(
    path: Path,
    rows: list[Row],
    kept: list[int],
    header: list[str] | None,
    decimal: str | None,
    label_hint: str,
) -> NDArray[np.float64]:
    def place(cell: str) -> tuple[str, int]:
        line, i = next((r.line, i) for r in rows for i in kept if r.cells[i] == cell)
        heading = f" ({header[i]})" if header and header[i] else ""
        return f"{path}, line {line}, column {i + 1}{heading}", i

    cells = list(dict.fromkeys(row.cells[i] for row in rows for i in kept))
    valid = {
        mark: {cell for cell in cells if pattern.fullmatch(cell.translate(_TIDY))}
        for mark, pattern in _NUMBERS.items()
    }
    if decimal is None:
        decimal = "," if len(valid[","]) > len(valid["."]) else "."
        unclear = next((cell for cell in cells if "," in cell and cell in valid["."]), None)
        if unclear and valid["."] == valid[","]:
            raise InputError(
                f"{place(unclear)[0]}: in {unclear}, the comma may mark decimals or thousands; "
                "pass --decimal , or --decimal ."
            )
    plain = str.maketrans({decimal: ".", ("," if decimal == "." else "."): "", " ": "", "'": ""})
    numbers = {cell: float(cell.translate(_TIDY).translate(plain)) for cell in valid[decimal]}
    for cell in cells:
        if cell not in numbers or not np.isfinite(numbers[cell]):
            where, column = place(cell)
            if cell.lower() in _MISSING:
                raise InputError(
                    f"{where}: the value is missing ({cell!r}); fill it, or drop the row"
                )
            hint = f" with the decimal mark {decimal!r}" if _is_number(cell) else ""
            if not any(_is_number(row.cells[column]) for row in rows):
                hint = f"; pass --name-column {column + 1} or --ignore-column {column + 1}"
                hint += label_hint
            raise InputError(f"{where}: {cell[:40]!r} is no number{hint}")
    return np.array([[numbers[row.cells[i]] for i in kept] for row in rows], dtype=np.float64)
