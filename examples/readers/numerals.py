"""Which columns of a sheet hold numbers, and which mark is their decimal one."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.cells import GAPS, CellError, is_gap, kind_of
from ..common.cli import say
from .names import Stored

Cells = NDArray[Any]

_SAMPLE = 200
_FEW = 10  # so many distinct values may be bands, such as <18 and >65
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d([\d.,]|['’ \u2009\u202f]\d{3})*([eE][-+]?\d+)?")
_AMOUNT = re.compile(
    r"(?P<sign>[-−]?)(?P<currency>[$€£¥₹]?) ?(?P<number>[-+−]?[\d.,' ]*\d)"
    r"(?P<unit> ?[%$€£¥₹]| ?°[CF]?| [^\W\d]\S{0,5}|[mk]g|[mck]m|m[ls])?"
)
# (5), 5- and –5. A year, as in 1995-, starts a span.
_NEGATIVE = re.compile(r"\(([^()]*\d[^()]*)\)|(?!(?:19|20)\d\d-)([\d.,]*\d)-|–([\d.,]*\d)")
_NUMERAL = re.compile(r"[^\w#]*\d[\d,\s]*(\.\d+)?\W*")  # a number in any dress, as <5 or ="5"


def looks_numeric(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def are_numeric(cells: Cells) -> bool:
    return all(looks_numeric(cell) for cell in cells.flat if cell)


def count_up(values: Cells) -> bool:
    """Whether these are 0, 1, 2 and so on, or 1, 2, 3."""
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def readings(cells: Cells) -> dict[str, NDArray[np.float64]]:
    """The cells' numbers under either decimal mark, with NaN where there is none."""
    codes, distinct = pd.factorize(cells.ravel())
    words = pd.Series(distinct, dtype="string")
    return {mark: _numbers(words, mark)[codes].reshape(cells.shape) for mark in ".,"}


def _numbers(words: pd.Series, decimal: str) -> NDArray[np.float64]:
    """pandas drops a thousands mark wherever it stands, and so would read 1,5 as 15."""
    thousands = ("," if decimal == "." else ".") + " \u2009\u202f'’"
    whole = f"[0-9]+|[1-9][0-9]?[0-9]?([{thousands}][0-9]{{3}})+"
    written = f"[-+−]?(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"
    plain = words.where(words.str.fullmatch(written)).str.replace(f"[{thousands}]", "", regex=True)
    plain = plain.str.replace("−", "-").str.replace(",", ".")
    numbers: NDArray[np.float64] = plain.to_numpy(object, na_value=np.nan).astype(np.float64)
    return numbers


def gaps_in(cells: Cells) -> NDArray[np.bool_]:
    return is_gap(pd.Series(cells.ravel(), dtype=object)).to_numpy().reshape(cells.shape)


def with_numbers(
    text: pd.DataFrame, separator: str | None, numeric: list[bool | None], decimal: str | None
) -> pd.DataFrame:
    """Floats in place of the numeric columns. Where ``numeric`` has None, the cells decide.

    The frame's labels are the lines, and the columns' places in the file from 0.
    """
    cells = text.to_numpy()
    found = readings(cells)
    numbers = _under_either_mark(found)
    gaps = np.zeros_like(numbers)
    gaps[~numbers] = gaps_in(cells[~numbers])
    chosen = np.array([told is not False for told in numeric])
    for i in np.flatnonzero(chosen & ~numbers.all(0)):
        filled = ~gaps[:, i]
        if not numbers[filled, i].all():
            for mark, amounts in readings(_bare(text.iloc[:, i])).items():
                found[mark][:, i] = amounts
            numbers[:, i] = _under_either_mark({mark: v[:, i] for mark, v in found.items()})
        chosen[i] = numeric[i] or _meant_as_numbers(cells[filled, i], numbers[filled, i])
    if separator is None:
        stored = np.array([[isinstance(cell, Stored) for cell in row] for row in cells])
        found[","][stored] = found["."][stored]
    decimal = decimal or _decimal_mark(text, separator, found["."], found[","], chosen)
    faulty = np.isnan(found[decimal]) & ~gaps & chosen
    if faulty.any():
        row, i = np.argwhere(faulty)[0]
        fault = f"{cells[row, i][:40]!r} is no number"
        if numbers[row, i]:
            fault += f" with the decimal mark {decimal!r}"
        raise CellError(text.columns[i], text.index[row], fault)
    floats = pd.DataFrame(found[decimal][:, chosen], text.index, text.columns[chosen])
    return pd.concat([floats, text.loc[:, ~chosen]], axis=1)[text.columns]


def _under_either_mark(found: dict[str, NDArray[np.float64]]) -> NDArray[np.bool_]:
    return ~np.isnan(found["."]) | ~np.isnan(found[","])


def _meant_as_numbers(cells: Cells, readable: NDArray[np.bool_]) -> bool:
    """Numbers in a form that is not read must stop the run, and not pass for names."""
    if 2 * readable.sum() > len(cells):
        return True
    distinct = set(cells)
    numerals = set(cells[readable]) | set(filter(_NUMERAL.fullmatch, distinct))
    return 2 * len(numerals) > len(distinct) and len(distinct) > min(_FEW, len(cells) / 2)


def kind_of_text(column: Cells) -> str:
    """As ``kind_of``, but amounts and decimal commas are numbers too."""
    filled = [cell for cell in column if cell.lower() not in GAPS]
    numeric = 2 * sum(map(looks_numeric, filled)) > len(filled)
    return "number" if numeric or _unit_of(column) else kind_of(pd.Series(column))


def _unit_of(column: Cells) -> str | None:
    """The unit that most cells have, as in $5 or 3 kg."""
    sample = column[column != ""][:_SAMPLE]
    units = [_unit(amount) for amount in map(_AMOUNT.fullmatch, sample) if amount and _unit(amount)]
    commonest = max(sorted(set(units)), key=units.count, default="")
    return commonest if 2 * units.count(commonest) > (~gaps_in(sample)).sum() else None


def _bare(column: pd.Series) -> Cells:
    """The cells without their unit, and with a minus sign where an accountant means one."""
    cells = np.array([_signed(cell) for cell in column], object)
    unit = _unit_of(cells)
    negative = column[cells != column.to_numpy()]
    if unit:
        say(f"Column {column.name + 1} is taken for amounts in {unit}.")
        cells = np.array([_without(unit, cell) for cell in cells], object)
    if len(negative) and 2 * _under_either_mark(readings(cells)).sum() > (~gaps_in(cells)).sum():
        say(f"In column {column.name + 1}, amounts such as {negative.iloc[0]} count as negative.")
    return cells


def _signed(cell: str) -> str:
    negative = _NEGATIVE.fullmatch(cell)
    return "-" + "".join(negative.groups("")) if negative else cell


def _without(unit: str, cell: str) -> str:
    """An amount in another unit is no number. Nor is 0.5 among percentages: it may mean 50%."""
    amount = _AMOUNT.fullmatch(cell)
    if amount and _unit(amount) == unit:
        return amount["sign"] + amount["number"]
    return "" if unit == "%" and cell != "0" else cell


def _unit(amount: re.Match[str]) -> str:
    return amount["currency"] + (amount["unit"] or "").strip()


def _decimal_mark(
    text: pd.DataFrame,
    separator: str | None,
    point: NDArray[np.float64],
    comma: NDArray[np.float64],
    chosen: NDArray[np.bool_],
) -> str:
    """The mark under which more cells are numbers. 1,200 and 1.200 are numbers under both."""
    only_point = ~np.isnan(point) & np.isnan(comma) & chosen
    only_comma = np.isnan(point) & ~np.isnan(comma) & chosen
    if only_point.any() or only_comma.any():
        return "," if only_comma.sum() > only_point.sum() else "."
    doubtful = (np.abs(point) > np.abs(comma)) & chosen  # as 1,200
    dotted = (np.abs(point) < np.abs(comma)) & chosen  # as 1.200
    if separator in (";", None):  # where the comma is the usual decimal mark, or may be
        doubtful |= dotted
    elif separator != ",":  # a program that writes 1.200 for 1.2 would write 950.000
        whole = ((point == comma) & (point != 0)).any(0)
        ends_in_zero = np.nan_to_num(comma, posinf=0, neginf=0) % 10 == 0
        doubtful |= dotted & whole & ends_in_zero
    if doubtful.any():
        row, i = np.argwhere(doubtful)[0]
        fault = f"in {text.iat[row, i]}, the mark may part decimals or thousands"
        raise CellError(text.columns[i], text.index[row], fault, "pass --decimal , or --decimal .")
    return "."
