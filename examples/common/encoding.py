"""Turn a DataFrame into numbers, and later ones into the same numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from .cells import CellError, as_numbers, as_words, kind_of

_MOST_CATEGORIES = 50
_MOST_LISTED = 12
_MEASURED = {
    "number": "numbers",
    "boolean": "booleans, as 0 and 1",
    "date": "dates, as days since 1970",
    "duration": "times, as seconds",
}
_LEFT_OUT = {
    "empty": "no values, so left out",
    "constant": "the same text in every row, so left out",
    "text": "names or free text, so left out",
}


class Column(NamedTuple):
    """A column of the input, and what ``fit`` found in it."""

    name: str
    kind: str  # "category", or a key of _MEASURED or _LEFT_OUT
    gaps: int = 0
    fill: float = 0.0
    categories: tuple[str, ...] = ()
    rare: int = 0  # the number of categories beyond those

    @property
    def outputs(self) -> list[str]:
        coded = [f"{self.name}={category}" for category in self.categories]
        return [self.name] if self.kind in _MEASURED else coded


class Encoding:
    """How each column of a table becomes numbers.

    Numbers stay as they are. Booleans become 0 and 1, dates days and durations seconds, and a gap
    among them takes the column's median. Each category gets a column of 0 and 1; a gap or an
    unseen category is 0 in all of them. Empty columns are left out, and so is text that never
    varies or hardly repeats.

    >>> import pandas as pd
    >>> frame = pd.DataFrame({"legs": [4, None, 2], "coat": ["fur", "fur", "down"]})
    >>> encoding = Encoding.fit(frame)
    >>> encoding.columns
    ['legs', 'coat=down', 'coat=fur']
    >>> encoding.transform(frame)[1].tolist()
    [3.0, 0.0, 1.0]
    """

    def __init__(self, inputs: Iterable[Column]) -> None:
        self.inputs = list(inputs)

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> Self:
        if frame.empty:
            raise ValueError(f"the table needs rows and columns, but has the shape {frame.shape}")
        plain = _holds_numbers(frame) & frame.notna().any().to_numpy()
        inputs = [
            Column(str(name), "number") if plain[i] else _fit_column(frame.iloc[:, i])
            for i, name in enumerate(frame.columns)
        ]
        measured, values = _measure(frame, inputs)
        for start in range(0, len(measured), 128):  # the imputer makes several copies
            block = values[:, start : start + 128]
            medians = SimpleImputer(strategy="median").fit(block).statistics_
            for i, median, gaps in zip(measured[start:], medians, np.isnan(block).sum(0)):
                fill = round(median) if inputs[i].kind == "boolean" else median
                inputs[i] = inputs[i]._replace(gaps=int(gaps), fill=float(fill))
        encoding = cls(inputs)
        if not encoding.columns:
            raise ValueError(f"no column is left to use ({'; '.join(encoding.describe())})")
        return encoding

    def transform(self, frame: pd.DataFrame) -> NDArray[np.float64]:
        """The columns are found by name, in any order."""
        frame = self._ordered(frame)
        measured, values = _measure(frame, self.inputs)
        np.copyto(values, [self.inputs[i].fill for i in measured], where=np.isnan(values))
        if len(measured) == len(self.inputs):
            return values
        starts = np.cumsum([0, *(len(column.outputs) for column in self.inputs)])
        result = np.zeros((len(frame), starts[-1]))
        result[:, starts[measured]] = values
        for i, column in enumerate(self.inputs):
            if column.categories and len(frame):
                coder = OneHotEncoder(categories=[list(column.categories)], handle_unknown="ignore")
                words = _categories(frame.iloc[:, i]).to_numpy()[:, None]
                result[:, starts[i] : starts[i + 1]] = coder.fit_transform(words).toarray()
        return result

    @property
    def columns(self) -> list[str]:
        return [name for column in self.inputs for name in column.outputs]

    @property
    def indicators(self) -> NDArray[np.bool_]:
        """Which of ``columns`` are codes of 0 and 1, for a category or a boolean."""
        kinds = [column.kind for column in self.inputs for _ in column.outputs]
        return np.isin(kinds, ["category", "boolean"])

    def describe(self) -> list[str]:
        """What ``fit`` did with each column. Columns that were treated alike share a line."""
        sizes = Counter((column.kind, column.gaps > 0) for column in self.inputs)
        groups = defaultdict(list)
        for column in self.inputs:
            briefly = sizes[column.kind, column.gaps > 0] > _MOST_LISTED
            groups[_treatment(column, briefly)].append(column.name)
        return [f"{_some(names)}: {treatment}" for treatment, names in groups.items()]

    def surprises(self, frame: pd.DataFrame) -> list[str]:
        """The gaps and the unseen categories that ``transform`` meets in these rows."""
        frame = self._ordered(frame)
        measured, values = _measure(frame, self.inputs)
        gaps = np.isnan(values)
        names = [self.inputs[measured[i]].name for i in np.flatnonzero(gaps.any(0))]
        lines = []
        if names:
            lines.append(f"{_some(names)}: {_gaps(gaps.sum())} filled with the fitted median")
        for i, column in enumerate(self.inputs):
            if not column.categories:
                continue
            if unseen := set(_categories(frame.iloc[:, i])) - {"", *column.categories}:
                lines.append(f"{column.name}: no column codes {_some(sorted(unseen))}")
        return lines

    def state(self) -> dict[str, Any]:
        """Plain Python values, which ``torch.load`` reads with ``weights_only=True``."""
        return {"inputs": [column._asdict() for column in self.inputs]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Column(**column) for column in state["inputs"])

    def _ordered(self, frame: pd.DataFrame) -> pd.DataFrame:
        given, wanted = [str(name) for name in frame.columns], [c.name for c in self.inputs]
        if given == wanted:
            return frame
        faults = {
            "lacks columns that were fitted": Counter(wanted) - Counter(given),
            "has columns that were not fitted": Counter(given) - Counter(wanted),
            "repeats names, and has another order": Counter(given) - Counter(set(given)),
        }
        if found := [f"{fault}: {_some(list(names))}" for fault, names in faults.items() if names]:
            raise ValueError(f"the table {'; and it '.join(found)}")
        return frame.iloc[:, pd.Index(given).get_indexer(wanted)]


def _holds_numbers(frame: pd.DataFrame) -> NDArray[np.bool_]:
    return np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)


def _categories(column: pd.Series) -> pd.Series:
    """pandas writes the code 1 as 1.0 in a file where its column has a gap."""
    return as_words(column).replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def _fit_column(column: pd.Series) -> Column:
    name, kind = str(column.name), kind_of(column)
    if column.dtype.kind == "c":
        raise ValueError(f"column {name!r} holds complex numbers; give their two parts as columns")
    if kind != "category":
        return Column(name, kind)
    words = _categories(column)
    counts = words[words != ""].value_counts().sort_index()
    if counts.tolist() == [len(column)]:
        return Column(name, "constant")
    if 2 * (counts == 1).sum() > counts.sum() and column.dtype != "category":
        return Column(name, "text")
    kept = tuple(sorted(counts.nlargest(_MOST_CATEGORIES).index))
    gaps = int((words == "").sum())
    return Column(name, kind, gaps, categories=kept, rare=len(counts) - len(kept))


def _measure(frame: pd.DataFrame, inputs: list[Column]) -> tuple[list[int], NDArray[np.float64]]:
    """The places of the columns that give one number each, and those numbers, with NaN in gaps."""
    measured = [i for i, column in enumerate(inputs) if column.kind in _MEASURED]
    part = frame.iloc[:, measured]
    plain = _holds_numbers(part) & np.array([inputs[i].kind == "number" for i in measured], bool)
    values = np.empty(part.shape)
    values[:, plain] = part.iloc[:, plain].to_numpy(np.float64, na_value=np.nan)
    for i in np.flatnonzero(~plain):
        values[:, i] = as_numbers(part.iloc[:, i], inputs[measured[i]].kind)
    if np.isinf(values).any():
        row, i = np.argwhere(np.isinf(values))[0]
        raise CellError(part.columns[i], part.index[row], f"{values[row, i]} is no finite number")
    return measured, values


def _treatment(column: Column, briefly: bool) -> str:
    if column.kind in _LEFT_OUT:
        return _LEFT_OUT[column.kind]
    gaps = "gaps" if briefly else _gaps(column.gaps)
    if column.kind in _MEASURED:
        median = "the median" if briefly else f"the median, {column.fill:g}"
        text = _MEASURED[column.kind]
        return f"{text}; {gaps} filled with {median}" if column.gaps else text
    text = "categories" if briefly else f"categories ({_some(list(column.categories))})"
    text += ", as a column of 0 and 1 each"
    uncoded = [gaps] if column.gaps else []
    if column.rare:
        uncoded.append(f"all but the {_MOST_CATEGORIES} commonest")
    return f"{text}; 0 for {' and '.join(uncoded)}" if uncoded else text


def _gaps(count: int) -> str:
    return "1 gap" if count == 1 else f"{count:,} gaps"


def _some(names: list[str]) -> str:
    if len(names) > _MOST_LISTED:
        return f"{_some(names[:4])} and {len(names) - 4:,} more"
    return ", ".join(" ".join(name.split())[:40] for name in names)
