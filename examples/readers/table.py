"""Read a user's table, and decide which of its columns are names, labels and features."""

import argparse
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.cells import CellError, DateOrderError, as_numbers, as_words, is_gap, kind_of
from ..common.cli import InputError, say
from ..common.encoding import Column, Encoding
from .names import lookalikes, misspelt, tidy
from .numerals import count_up, with_numbers
from .rows import only_items, totals_numbers
from .sheets import (
    PARQUET,
    Sheet,
    find_column,
    is_index,
    place,
    read_parquet,
    read_sheet,
    with_defaults,
)
from .table_header import split_header


class Table(NamedTuple):
    values: NDArray[np.float64]
    columns: list[str] | None  # the header of ``values``, if the file has one
    labels: NDArray[np.generic] | None
    names: list[str] | None
    encoding: Encoding


def read_table(
    path: Path,
    args: argparse.Namespace,
    encoding: Encoding | None = None,
    expected: Collection[str] = (),
) -> Table:
    """Fit an encoding, unless one is given. ``expected`` has names that the rows must carry."""
    args = with_defaults(args)
    header, frame, sheet = _load(path, args, encoding)
    label, name, kept = _roles(args, header, frame, expected)
    if not kept:
        raise InputError(f"{path} leaves no numbers to use: it has no column of features")
    titles, fitted = _titles(header, kept, encoding), encoding is None
    keys = args.category_column or ()
    codes = [find_column("--category-column", key, header, frame.shape[1]) for key in keys]
    known = {column.name: column.kind for column in encoding.inputs} if encoding else {}
    kinds = [known.get(title, "category" if i in codes else None) for i, title in zip(kept, titles)]
    try:
        features = _typed(frame[kept], sheet, kinds, args).set_axis(titles, axis=1)
        encoding = encoding or _without_ids(Encoding.fit(features), features, bool(header or sheet))
        values = encoding.transform(features)
    except CellError as error:
        # Headings may repeat, so only the encoding goes by them.
        column = kept[titles.index(error.column)] if error.column in titles else error.column
        message = _message(path, header, cast(int, column), error)
        if sheet is not None and not error.remedy and error.row in frame.index[[0, -1]]:
            message += f"; if the line is no item, pass {args.flag_prefix}skip-line {error.row}"
        raise InputError(message) from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if not args.keep_lookalikes:
        coded = [i for i, column in zip(kept, encoding.inputs) if fitted and column.categories]
        for i in coded if label is None else [*coded, label]:
            if pair := lookalikes(words := as_words(frame[i])):
                raise misspelt(place(path, (words == pair[0]).idxmax()), *pair)
    _report(path, encoding, features, fitted)
    _warn_of_empty_rows(path, encoding, features)
    labels = None if label is None else _labels(path, frame[label], not (header or sheet))
    names = _names_among(features, encoding) if name is None else as_words(frame[name]).tolist()
    return Table(values, encoding.columns if header else None, labels, names, encoding)


def _load(
    path: Path, args: argparse.Namespace, encoding: Encoding | None
) -> tuple[list[str] | None, pd.DataFrame, Sheet | None]:
    """The frame's labels are lines and the columns' places. With a sheet, it holds text alone."""
    if path.suffix.lower() == ".npy":
        array = _read_array(path)
        return None, pd.DataFrame(array, range(1, len(array) + 1)), None
    if path.suffix.lower() in PARQUET:
        frame = read_parquet(path)
        return list(frame.columns), frame.set_axis(range(frame.shape[1]), axis=1), None
    known = [args.label_column, args.name_column, *args.ignore_column]
    known += [column.name for column in encoding.inputs] if encoding else []
    sheet = split_header(read_sheet(path, args), set(filter(None, known)))
    sheet = only_items(sheet, totals_numbers)
    return sheet.header, pd.DataFrame(sheet.cells, sheet.lines, dtype=object), sheet


def _read_array(path: Path) -> NDArray[np.generic]:
    try:
        array = np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is no NPY array of numbers: {error}") from None
    if not isinstance(array, np.ndarray) or array.ndim < 2 or array.dtype.kind not in "biuf":
        raise InputError(f"{path} must hold one array of numbers, with a row for each item")
    array = array.reshape(len(array), int(np.prod(array.shape[1:])))
    for row, column in np.argwhere(~np.isfinite(array)):
        raise InputError(
            f"{path}, row {row + 1}, column {column + 1}: {array[row, column]} is no finite number"
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _roles(
    args: argparse.Namespace,
    header: list[str] | None,
    frame: pd.DataFrame,
    expected: Collection[str],
) -> tuple[int | None, int | None, list[int]]:
    """The places of the labels, the names and the features. Not every program has labels."""
    width = frame.shape[1]
    label, name = (
        None if key is None else find_column(f"--{role}-column", key, header, width)
        for role, key in (("label", args.label_column), ("name", args.name_column))
    )
    ignored = {find_column("--ignore-column", key, header, width) for key in args.ignore_column}
    leading = next((i for i, heading in enumerate(header or []) if not is_index(heading)), 0)
    if name is None and expected:
        follows_index = leading > 0 and set(expected) <= set(as_words(frame[leading]))
        name = leading if follows_index else 0
    for i in sorted(set(range(leading)) - {label, name, *ignored}):
        fate = "taken to name the rows" if name is None else "left out"
        say(f"Column {i + 1} has no name of its own, so it is {fate}.")
        name = i if name is None else name
    return label, name, sorted(set(range(leading, width)) - {label, name, *ignored})


def _titles(header: list[str] | None, kept: list[int], encoding: Encoding | None) -> list[str]:
    """Where this file or the model's had no header, the columns go by their order."""
    titles = [header[i] if header and header[i] else f"column {i + 1}" for i in kept]
    if encoding is None:
        return titles
    fitted = [column.name for column in encoding.inputs]
    counted = fitted == [str(i) for i in range(len(fitted))]  # as pandas heads an array
    if header and not counted and not all(re.fullmatch(r"column \d+", name) for name in fitted):
        return titles
    return fitted if len(fitted) == len(kept) and set(titles) != set(fitted) else titles


def _typed(
    frame: pd.DataFrame, sheet: Sheet | None, kinds: list[str | None], args: argparse.Namespace
) -> pd.DataFrame:
    """Settle what the flags can: decimal marks, the order of dates, and codes."""
    if sheet is not None:
        numeric = [None if kind is None else kind == "number" for kind in kinds]
        frame = with_numbers(frame, sheet.separator, numeric, args.decimal)
    for i, (kind, dtype) in enumerate(zip(kinds, frame.dtypes)):
        if kind == "category":
            frame.isetitem(i, as_words(frame.iloc[:, i]).astype("category"))
        elif args.dates and dtype.kind == "O" and (kind or kind_of(frame.iloc[:, i])) == "date":
            days = as_numbers(frame.iloc[:, i], "date", args.dates == "day-first")
            frame.isetitem(i, pd.to_datetime(np.round(days * 86_400), unit="s"))
    return frame


def _message(path: Path, header: list[str] | None, column: int, error: CellError) -> str:
    heading = f" ({header[column]})" if header and header[column] else ""
    remedy = error.remedy or f"mend it, or pass --ignore-column {column + 1}"
    if isinstance(error, DateOrderError):
        remedy = "pass --dates day-first or --dates month-first"
    elif error.fault.endswith("is no number"):
        remedy += f" or --category-column {column + 1}"
    return f"{place(path, error.row)}, column {column + 1}{heading}: {error.fault}; {remedy}"


def _report(path: Path, encoding: Encoding, features: pd.DataFrame, fitted: bool) -> None:
    whose = f"of {path}" if fitted else "as the model found them in its own table"
    say("\n  ".join([f"The columns {whose}:", *encoding.describe()]))
    if not fitted:
        for line in encoding.surprises(features):
            say(f"In {path}, {line}.")


def _without_ids(encoding: Encoding, features: pd.DataFrame, is_table: bool) -> Encoding:
    """Ids measure nothing, and in a sorted table they would betray the classes."""
    inputs = [
        Column(c.name, "text") if c.kind == "number" and _holds_ids(features.iloc[:, i]) else c
        for i, c in enumerate(encoding.inputs)
    ]
    return Encoding(inputs) if is_table and any(c.outputs for c in inputs) else encoding


def _holds_ids(column: pd.Series) -> bool:
    """Distinct whole numbers that are headed as ids, or that count the rows."""
    named = re.search(r"(?i:(^|[\W_])id)$|[a-z]I[Dd]$", column.name)
    if not named and not re.fullmatch(r"(?i)column 1|index|row|n[or]\.?", column.name):
        return False
    values = as_numbers(column, "number")
    if named:
        return bool(len(values) > 2 and column.is_unique and (values % 1 == 0).all())
    return len(values) >= 10 and count_up(values)


def _warn_of_empty_rows(path: Path, encoding: Encoding, features: pd.DataFrame) -> None:
    """Such a row may be a note or a subheading, and its medians would pass for a typical item."""
    used = features.loc[:, features.columns.isin([c.name for c in encoding.inputs if c.outputs])]
    rows = used[used.select_dtypes("number").isna().all(axis=1)]
    for i in range(rows.shape[1]):
        rows = rows[is_gap(as_words(rows.iloc[:, i]))]
        if rows.empty:
            return
    say(
        f"Warning: {place(path, rows.index[0])} has only gaps for its features, yet counts as an "
        f"item; leave it out if it is none. Such rows in all: {len(rows):,}."
    )


def _names_among(features: pd.DataFrame, encoding: Encoding) -> list[str] | None:
    """The first column that is left out, and has a short text of its own for each row."""
    left_out = [c.name for c in encoding.inputs if c.kind == "text"]
    columns = [features.iloc[:, list(features).index(name)] for name in left_out]
    for column in sorted(columns, key=lambda column: kind_of(column) == "number"):  # ids last
        words = as_words(column)
        if words.is_unique and words.str.len().between(1, 80).all():
            say(f"The rows are named by {column.name}; --name-column chooses another.")
            return [tidy(word) for word in words]
    return None


def _labels(path: Path, column: pd.Series, as_stored: bool) -> NDArray[np.generic]:
    if as_stored:
        return column.to_numpy()
    words = as_words(column)
    for line in words.index[words == ""]:
        raise InputError(f"{place(path, line)}, column {column.name + 1}: the label is missing")
    return np.array(words.tolist())
