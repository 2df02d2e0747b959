"""DataFrames as notebooks hold them."""

import datetime
import decimal
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypermath.examples.common.encoding import Encoding

DAYS = ["1970-01-02", None, "1970-01-04", "1970-01-09"]
NUMBERS, BOOLEANS = [[1], [3], [3], [8]], [[1], [1], [0], [1]]
CATEGORIES = [[0, 1], [0, 0], [1, 0], [0, 1]]
COLUMNS = {
    "float": ([1, np.nan, 3, 8], NUMBERS),
    "nullable": (pd.array([1, None, 3, 8], "Int64"), NUMBERS),
    "arrow": (pd.array([1, None, 3, 8], "int64[pyarrow]"), NUMBERS),
    "sparse": (pd.arrays.SparseArray([1, np.nan, 3, 8]), NUMBERS),
    "objects": ([decimal.Decimal(1), None, 3.0, "8"], NUMBERS),
    "numerals": (["1", "n/a", " 3", "8.0"], NUMBERS),
    "bool": ([True, True, False, True], BOOLEANS),
    "boolean": (pd.array([True, None, False, True], "boolean"), BOOLEANS),
    "truths": ([True, None, False, True], BOOLEANS),
    "answers": (["Yes", "", "no", "yes"], BOOLEANS),
    "datetime": (pd.to_datetime(DAYS), NUMBERS),
    "zoned": (pd.to_datetime(DAYS, utc=True).tz_convert("Asia/Tokyo"), NUMBERS),
    "period": (pd.PeriodIndex(DAYS, freq="h"), NUMBERS),
    "dates": ([day and datetime.date.fromisoformat(day) for day in DAYS], NUMBERS),
    "written dates": (DAYS, NUMBERS),
    "day first": (["02/01/1970", None, "04/01/1970", "14/01/1970"], [[1], [3], [3], [13]]),
    "timedelta": (pd.to_timedelta([1, None, 3, 8], unit="s"), NUMBERS),
    "clock": (["0:01", None, "00:00:03", "0:00:01"], [[60], [3], [3], [1]]),
    "noon": (["12:01 AM", None, "1:00:00 pm", "12:00PM"], [[60], [43_200], [46_800], [43_200]]),
    "object": (np.array(["b", None, "NA", "b"], object), CATEGORIES),
    "string": (pd.array(["b", None, "a", "b"], "string"), CATEGORIES),
    "category": (pd.Categorical([7, None, 5, 7]), CATEGORIES),
    "adverbs": (["today", None, "now", "today"], CATEGORIES),
    "lists": ([[2], None, [1], [2]], CATEGORIES),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_every_dtype(name):
    column, expected = COLUMNS[name]
    frame = pd.DataFrame({0: column}).set_axis([5, 5, 2, 1])
    encoding = Encoding.fit(frame)
    assert encoding.transform(frame).tolist() == expected
    assert encoding.transform(frame[1:2]).tolist() == expected[1:2]
    assert encoding.indicators.all() == (expected in (BOOLEANS, CATEGORIES))


def test_numbers_stay_as_they_are():
    values = np.random.default_rng(0).normal(size=(5, 300))
    frame = pd.DataFrame(values, columns=[7, 7, *range(298, 0, -1)])
    encoding = Encoding.fit(frame)
    assert np.array_equal(encoding.transform(frame), values)
    assert encoding.describe() == ["7, 7, 298, 297 and 296 more: numbers"]


@pytest.fixture
def frame():
    return pd.DataFrame(
        {"id": list("pqrs"), "coat": list("abab"), "void": np.nan, "legs": [2, 4, None, 8]}
    )


def test_a_stored_encoding_applies_to_new_rows(frame):
    encoding, file = Encoding.fit(frame), io.BytesIO()
    assert encoding.columns == ["coat=a", "coat=b", "legs"]
    assert encoding.describe() == [
        "id: names or free text, so left out",
        "coat: categories (a, b), as a column of 0 and 1 each",
        "void: no values, so left out",
        "legs: numbers; 1 gap filled with the median, 4",
    ]
    torch.save(encoding.state(), file)
    file.seek(0)
    new = pd.DataFrame({"legs": [None, 6], "void": 1, "coat": ["b", "new"], "id": "t"})
    for stored in (
        Encoding.from_state(torch.load(file, weights_only=True)),
        pickle.loads(pickle.dumps(encoding)),
    ):
        assert stored.transform(new).tolist() == [[0, 1, 4], [0, 0, 6]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.drop(columns="legs"), "lacks columns that were fitted: legs"),
        (lambda frame: frame.assign(tail=1), "not fitted: tail"),
        (lambda frame: frame.assign(legs=[1, 2, np.inf, 3]), "'legs', row 2: inf is no finite"),
        (lambda frame: frame.assign(legs="many"), "'legs', row 0: 'many' is no number"),
    ],
)
def test_new_rows_that_do_not_fit(frame, spoil, message):
    with pytest.raises(ValueError, match=message):
        Encoding.fit(frame).transform(spoil(frame))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1", "2", "3o"], "row 2: '3o' is no number"),
        (["01/02/2024", "03/04/2024"], "row 0: .* the day or the month"),
        ([1j, 2j], "complex"),
        (["a", "b"], "no column is left"),
        ([], "needs rows"),
    ],
)
def test_columns_that_cannot_be_fitted(column, message):
    with pytest.raises(ValueError, match=message):
        Encoding.fit(pd.DataFrame({"x": column}))


def test_only_the_commonest_categories_get_columns():
    frame = pd.DataFrame({"town": [f"t{i}" for i in range(80)] * 2 + ["t79"]})
    encoding = Encoding.fit(frame)
    assert len(encoding.columns) == 50 and "town=t79" in encoding.columns
    assert "all but the 50 commonest" in encoding.describe()[0]


def test_minutes_beside_hours_are_not_guessed():
    with pytest.raises(ValueError, match="in 59:30, the hours or the minutes may come first"):
        Encoding.fit(pd.DataFrame({"time": ["1:02:03", "59:30", "1:10:00"]}))
