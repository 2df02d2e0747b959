"""What the cells of a column are, and the numbers that they stand for."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

# Among numbers, booleans and dates these are gaps. Among categories and names they are words.
GAPS = ["", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "?", ".", "-", "–", "—", "#n/a"]
GAPS += [r"\n", "<na>"]  # \N and <NA>, as databases and pandas write them
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_SAMPLE = 1000
_NOON = 12 * 3600
_EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
_FAR_FUTURE = (pd.Timestamp("2040-01-01", tz="UTC") - _EPOCH).days  # pandas reads 68 as 2068


class CellError(ValueError):
    """A fault in one cell. A reader of files words the place in its own way."""

    def __init__(self, column: object, row: object, fault: str, remedy: str = "") -> None:
        super().__init__(column, row, fault, remedy)
        self.column, self.row, self.fault, self.remedy = column, row, fault, remedy

    def __str__(self) -> str:
        remedy = f"; {self.remedy}" if self.remedy else ""
        return f"column {self.column!r}, row {self.row}: {self.fault}{remedy}"


class DateOrderError(CellError):
    """The day and the month cannot be told apart."""


def as_words(column: pd.Series) -> pd.Series:
    """Every cell as text, and a gap as ''. A gap makes floats of integers, so 1.0 is '1'."""
    words = ["" if gap else _word(cell) for cell, gap in zip(column.astype(object), column.isna())]
    return pd.Series(words, column.index, object, column.name)


def _word(cell: object) -> str:
    return str(cell).removesuffix(".0") if types.is_float(cell) else str(cell).strip()


def is_gap(words: pd.Series) -> pd.Series:
    return words.str.lower().isin(GAPS)


def kind_of(column: pd.Series) -> str:
    """A number, boolean, date or duration, if most cells are. Otherwise a category, or empty."""
    if column.isna().all():
        return "empty"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if kind := _kind_of_dtype(column.dtype):
        return kind
    words = as_words(column)
    words = words[~is_gap(words)]
    if words.empty:
        return "empty"
    if words.str.lower().isin(list(_TRUTH)).all():  # yes, no and maybe are categories
        return "boolean"
    sample = words.iloc[:: 1 + len(words) // _SAMPLE]
    for kind in ("number", "date", "duration"):
        if _readings(sample, kind)[0].notna().mean() > 0.5:
            return kind
    return "category"


def as_numbers(column: pd.Series, kind: str, dayfirst: bool | None = None) -> NDArray[np.float64]:
    """NaN stands for a gap. A date counts days from 1970, and a duration counts seconds."""
    if _kind_of_dtype(column.dtype) == kind:
        return _counted(column).to_numpy(np.float64, na_value=np.nan)
    words = as_words(column)
    gaps = is_gap(words)
    best, *rivals = _readings(words.mask(gaps, ""), kind, dayfirst)
    faulty = words[best.isna() & ~gaps]
    if len(faulty):
        raise CellError(column.name, faulty.index[0], f"{faulty.iloc[0][:40]!r} is no {kind}")
    for rival in rivals:
        disputed = words[(rival != best) & ~gaps]
        if len(disputed) and rival.count() == best.count():
            fault = f"in {disputed.iloc[0]}, the day or the month may come first"
            raise DateOrderError(column.name, disputed.index[0], fault, "use pandas.to_datetime")
    if kind == "date":
        short = words[(best >= _FAR_FUTURE) & ~words.str.contains(r"\d{4}")]
        if len(short):
            fault = f"in {short.iloc[0]}, the year needs its century"
            raise CellError(column.name, short.index[0], fault)
    if kind == "duration":
        brief, hours = words.str.fullmatch(r"\d+:\d\d"), best // 3600
        doubtful = words[brief & (hours > hours[~brief].max())]  # as 59:30 is beside 1:02:03
        if len(doubtful):
            fault = f"in {doubtful.iloc[0]}, the hours or the minutes may come first"
            raise CellError(column.name, doubtful.index[0], fault, "write every cell as h:mm:ss")
    return best.to_numpy(np.float64, na_value=np.nan)


def _kind_of_dtype(dtype: object) -> str | None:
    code = "M" if isinstance(dtype, pd.PeriodDtype) else getattr(dtype, "kind", "O")
    kinds = {"b": "boolean", "M": "date", "m": "duration"}
    return "number" if code in "iuf" else kinds.get(code)


def _counted(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "M":
        since = pd.to_datetime(column, utc=True).dt.as_unit("us") - _EPOCH.as_unit("us")
        return since.dt.total_seconds() / 86_400
    return column.dt.total_seconds() if column.dtype.kind == "m" else column


def _readings(words: pd.Series, kind: str, dayfirst: bool | None = None) -> list[pd.Series]:
    """Each way to read the words as that kind, with NaN where it fails. The fullest is first."""
    if kind == "boolean":
        return [words.str.lower().map({**_TRUTH, "1": 1.0, "0": 0.0})]
    if kind == "number":  # `to_numeric` can be off in the last digits, so it only picks the cells
        return [words.where(pd.to_numeric(words, errors="coerce").notna()).astype(np.float64)]
    if kind == "duration":
        return [_seconds(words)]
    words = words.where(words.str.contains(r"\d"), "")  # pandas would read "now" off the clock
    readings = [
        _counted(pd.to_datetime(words, format=form, errors="coerce", utc=True))
        for form in _date_formats(words, dayfirst)
    ]
    return sorted(readings, key=lambda reading: -reading.count())


def _seconds(words: pd.Series) -> pd.Series:
    """Of durations and times of day. ``to_timedelta`` knows no AM and PM, and needs the seconds."""
    half = words.str.extract(r"(?i)\d ?([ap])m$", expand=False).fillna("").str.lower()
    clock = words.str.replace(r"(?i) ?[ap]m$", "", regex=True).where(words.str.contains(r"\d:\d\d"))
    clock = clock.replace(r"^\d+:\d\d$", r"\g<0>:00", regex=True)
    seconds = _counted(pd.to_timedelta(clock, errors="coerce"))
    return seconds.where(half == "", seconds % _NOON + _NOON * (half == "p"))


def _date_formats(words: pd.Series, dayfirst: bool | None) -> list[str]:
    orders = (False, True) if dayfirst is None else (dayfirst,)
    with warnings.catch_warnings(action="ignore"):  # pandas warns if only the other order fits
        guesses = {
            guess_datetime_format(word, dayfirst=order)
            for word in words[words != ""].unique()[:20]
            for order in orders
        }
    # Nobody writes the day between the year and the month.
    forms = {form for form in guesses if form and "%Y" in form and not form.startswith("%Y")}
    forms = {form for form in forms if not form.startswith("%m.")} or forms  # 1.2. is February
    # pandas guesses no year of two digits.
    short = ["%d/%m/%y" if day_leads else "%m/%d/%y" for day_leads in orders]
    return ["ISO8601", *sorted(forms), *short, "%d.%m.%y", "%d-%b-%y"]
