"""Which columns of a sheet hold numbers, and which mark is their decimal one."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .cells import CellError, is_gap
from .cli import say
from .sheets import Cells, Stored

# pandas drops a thousands mark wherever it stands, and so would read 1,5 as 15.
_WRITTEN = {
    decimal: rf"[-+−]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    for decimal, other in ((".", ","), (",", "."))
    for whole in [f"[0-9]+|[1-9][0-9]?[0-9]?([{other} \u202f'’][0-9]{{3}})+"]
}
_WITH_UNIT = re.compile(
    r"([-−]?)([$€£¥₹]?) ?([-+−]?[\d.,' ]*\d)( ?[%$€£¥₹]| ?°[CF]?| [^\W\d]\S{0,5})?"
)


def readings(cells: Cells) -> dict[str, NDArray[np.float64]]:
    """The cells' numbers under either decimal mark, with NaN where there is none."""
    codes, distinct = pd.factorize(cells.ravel())
    words, found = pd.Series(distinct, dtype="string[pyarrow]"), {}
    for decimal, pattern in _WRITTEN.items():
        plain = words.where(words.str.fullmatch(pattern)).str.replace("−", "-")
        plain = plain.str.replace(f"[^-+0-9eE{decimal}]", "", regex=True).str.replace(",", ".")
        found[decimal] = (
            plain.to_numpy(object, na_value=np.nan).astype(np.float64)[codes].reshape(cells.shape)
        )
    return found


def gaps_in(cells: Cells) -> NDArray[np.bool_]:
    return is_gap(pd.Series(cells.ravel(), dtype=object)).to_numpy().reshape(cells.shape)


def with_numbers(
    text: pd.DataFrame, separator: str | None, numeric: list[bool | None], decimal: str | None
) -> pd.DataFrame:
    """Floats in place of the numeric columns. Where ``numeric`` has None, most cells decide."""
    cells, names = text.to_numpy(), list(text)
    found = readings(cells)
    for i in np.flatnonzero((np.isnan(found["."]) & np.isnan(found[","])).any(0)):
        if numeric[i] is not False and (unit := unit_of(cells[:, i])):
            say(f"The column {names[i]} is taken for amounts in {unit}.")
            for mark, amounts in readings(_without(unit, cells[:, i])).items():
                found[mark][:, i] = amounts
            numeric[i] = True
    if separator is None:
        stored = np.array([[isinstance(cell, Stored) for cell in row] for row in cells])
        found[","][stored] = found["."][stored]
    numbers = ~np.isnan(found["."]) | ~np.isnan(found[","])
    gaps = np.zeros_like(numbers)
    gaps[~numbers] = gaps_in(cells[~numbers])
    mostly = 2 * numbers.sum(0) > (~gaps).sum(0)
    chosen = np.array([most if told is None else told for most, told in zip(mostly, numeric)], bool)
    decimal = decimal or _decimal_mark(text, separator, found["."], found[","], chosen)
    for row, i in np.argwhere(np.isnan(found[decimal]) & ~gaps & chosen)[:1]:
        hint = f" with the decimal mark {decimal!r}" * bool(numbers[row, i])
        raise CellError(
            text.columns[i], text.index[row], f"{cells[row, i][:40]!r} is no number{hint}"
        )
    parts = [
        pd.DataFrame(grid[:, part], text.index, np.flatnonzero(part), grid.dtype)
        for grid, part in ((found[decimal], chosen), (cells, ~chosen))
    ]
    return pd.concat(parts, axis=1).sort_index(axis=1).set_axis(names, axis=1)


def unit_of(column: Cells) -> str | None:
    """The commonest unit, if most cells are amounts such as $5 or 3 kg."""
    sample = column[column != ""][:200]
    units = [_unit(match) for match in map(_WITH_UNIT.fullmatch, sample) if match and _unit(match)]
    if 2 * len(units) <= (~gaps_in(sample)).sum():
        return None
    return max(sorted(set(units)), key=units.count)


def _without(unit: str, column: Cells) -> Cells:
    """An amount in another unit stays as it is, and so is no number."""
    matches = zip(column, map(_WITH_UNIT.fullmatch, column))
    return np.array(
        [m[1] + m[3] if m and _unit(m) == unit else cell for cell, m in matches], object
    )


def _unit(amount: re.Match[str]) -> str:
    return amount[2] + (amount[4] or "").strip()


def _decimal_mark(
    text: pd.DataFrame,
    separator: str | None,
    point: NDArray[np.float64],
    comma: NDArray[np.float64],
    chosen: NDArray[np.bool_],
) -> str:
    """The mark under which more cells are numbers. 1,200 and 1.200 are numbers under both."""
    only_point, only_comma = (
        np.isnan(b) & ~np.isnan(a) & chosen for a, b in ((point, comma), (comma, point))
    )
    if only_point.any() or only_comma.any():
        return "," if only_comma.sum() > only_point.sum() else "."
    doubtful = (np.abs(point) > np.abs(comma)) & chosen
    dotted = (np.abs(point) < np.abs(comma)) & chosen
    if separator in (";", None):  # where the comma is the usual decimal mark, or may be
        doubtful |= dotted
    elif separator != ",":  # a program that writes 1.200 for 1.2 would write 950.000
        whole = ((point == comma) & (point != 0)).any(0)
        doubtful |= dotted & whole & (np.nan_to_num(comma, posinf=0, neginf=0) % 10 == 0)
    for row, i in np.argwhere(doubtful)[:1]:
        fault = f"in {text.iat[row, i]}, the mark may part decimals or thousands"
        raise CellError(text.columns[i], text.index[row], fault, "pass --decimal , or --decimal .")
    return "."
