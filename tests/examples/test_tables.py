"""Tables of every format, with names, categories, dates and gaps."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from hypermath.examples.clustering.main import build_parser
from hypermath.examples.common.cli import InputError
from hypermath.examples.readers.table import read_table

FRAME = pd.DataFrame(
    {
        "name": ["sea lion", "NA", "été", "007"],
        "weight": [1.125, None, 0.1 + 0.2, 1200],
        "coat": ["fur", "down", "fur", "down"],
        "tame": [True, False, False, True],
        "born": pd.to_datetime(["1970-01-02", "1970-01-03", "1970-01-05", "1970-01-31"]),
        "void": np.nan,
        "kind": [1, 1, 2, 2],
    }
)
VALUES = [[1.125, 0, 1, 1, 1], [1.125, 1, 0, 0, 2], [0.3, 0, 1, 0, 4], [1200, 1, 0, 1, 30]]
SIGNED = [[-1200.5, -5, -1], [-3, -6, -2], [4, 7, 3]]
WRITERS = {
    "a.csv": pd.DataFrame.to_csv,
    "a.csv.gz": pd.DataFrame.to_csv,
    "a.tsv": lambda frame, path, index: frame.to_csv(path, sep="\t", index=index),
    "de.csv": lambda frame, path, index: frame.to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y", index=index
    ),
    "a.xlsx": pd.DataFrame.to_excel,
    "a.parquet": pd.DataFrame.to_parquet,
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Read a file by its name, or else the text of one."""
    monkeypatch.chdir(tmp_path)

    def read(source, flags="", encoding=None):
        if "\n" in source:
            (tmp_path / "file").write_text(source, encoding="utf-8")
        path = tmp_path / ("file" if "\n" in source else source)
        return read_table(path, build_parser().parse_args(flags.split()), encoding)

    return read


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_alike(read, name, index, capsys):
    WRITERS[name](FRAME.set_axis([8, 3, 5, 1]), name, index=index)
    table = read(name, "--name-column name --label-column kind")
    np.testing.assert_allclose(table.values, VALUES, rtol=1e-15)
    assert table.columns == ["weight", "coat=down", "coat=fur", "tame", "born"]
    assert (table.names, table.labels.tolist()) == (FRAME["name"].tolist(), ["1", "1", "2", "2"])
    said = capsys.readouterr().out
    assert "weight: numbers; 1 gap filled with the median, 1.125" in said
    assert all(f"  {column}: " in said for column in ("coat", "tame", "born", "void"))


def test_a_quoted_line_is_no_comment_and_later_lines_keep_their_numbers(read):
    frame = pd.DataFrame({"a": range(100), "b": np.arange(100) ** 2, "note": "none"})
    frame.loc[19, "note"] = 'one\n# two, "three"\n\n# four'
    text = '# a comment, "with a stray quote\n' + frame.to_csv(index=False)
    assert read(text, "--ignore-column note").values.tolist() == frame[["a", "b"]].values.tolist()
    with pytest.raises(InputError, match=r"line 106, column 2 \(b\): 'l0' is no number"):
        read(text + "1,l0,none\n")


def test_floats_are_read_to_the_last_bit(read):
    values = np.random.default_rng(0).normal(size=(40, 4)) ** 9
    table = read(pd.DataFrame(values).to_csv())
    assert np.array_equal(table.values, values) and table.columns == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("text", "flags", "values"),
    [
        ("1,2,\n3,4,5\n6,7,8", "", [[1, 2, 6.5], [3, 4, 5], [6, 7, 8]]),
        ("a,Na\n1,2\n?,4\n5,n/a", "", [[1, 2], [3, 4], [5, 3]]),
        ("Unnamed: 0,a,b\n0,5,6\n1,7,8", "", [[5, 6], [7, 8]]),
        (",0,1\nx,5,6\ny,7,8", "", [[5, 6], [7, 8]]),
        ("country,2000,2010,2015\nx,1,5,2", "--header yes", [[1, 5, 2]]),
        ("n;sum\na;950\nb;1.200\nc;12.500", "--decimal ,", [[950], [1200], [12500]]),
        ("n;sum\na;950\nb;1.200\nc;1.012.500", "", [[950], [1200], [1012500]]),
        ("n,sum\na,950\nb,1.200", "", [[950], [1.2]]),
        ("a\tb\n1.200\t3.000\n5.125\t4.250", "", [[1.2, 3], [5.125, 4.25]]),
        ('a,b\n"$1,200.50",5%\n-$3,\n$4,7%', "", [[1200.5, 5], [-3, 6], [4, 7]]),
        ("n,a,b\nx,1,2\ny,3,4\nTotal,4,6", "", [[1, 2], [3, 4]]),
        ("n,a,b\nBP,1,2\nShell,3,4\nTotal,2,2", "", [[1, 2], [3, 4], [2, 2]]),
        ("n,a,b\nTotal,4,6\nx,1,2\ny,3,4", "", [[1, 2], [3, 4]]),
        ("n,a,b\nx,1,2\ny,3,4\nz,1,1\n,5,7", "", [[1, 2], [3, 4], [1, 1]]),
        ("n,a,b\nx,1,2\ny,3,4\nz,1,1\n,5,8", "", [[1, 2], [3, 4], [1, 1], [5, 8]]),
        ("n,a,b\nBP,1,2\nShell,0,4\nTotal,1,2", "", [[1, 2], [0, 4], [1, 2]]),
        ("n,a,b\n,-,---\nx,1,2\ny,3,5\n,,\nSource: us,,\n* a note,,", "", [[1, 2], [3, 5]]),
        ("a,b\n1,2\n3,5\n\n7,", "", [[1, 2], [3, 5], [7, 3.5]]),
        ("a,b\n1,2\na,b\n3,5", "", [[1, 2], [3, 5]]),
        ("0,1\n0,1\n1,0", "--header yes", [[0, 1], [1, 0]]),
        (",a\n,1\n,2", "", [[1], [2]]),
        (",Size,,Mass\nn,long,wide,dry\nx,1,2,3\ny,3,5,4", "", [[1, 2, 3], [3, 5, 4]]),
        ("Size,Size\nlong,wide\n1,2\n3,5", "--header yes", [[1, 2], [3, 5]]),
        ("n,a,b\n,kg,m\nx,1,2\ny,3,5", "--skip-line 2", [[1, 2], [3, 5]]),
        ("a,coat\n1,fur\n2,fur\n3,Fur", "--keep-lookalikes", [[1, 0, 1], [2, 0, 1], [3, 1, 0]]),
        ("a,genes\n1,Aa\n2,Aa\n3,AA", "", [[1, 0, 1], [2, 0, 1], [3, 1, 0]]),
        ("n,a,b\nu;v,1,2\nw;x,3,5", "", [[1, 2], [3, 5]]),
        ("n,Na\nx,1\ny,2", "", [[1], [2]]),
        ('a,b,c\n"($1,200.50)",5-,–1\n($3),6-,–2\n$4,7,3', "--header yes", SIGNED),
        ("(1),(2)\n5kg,1\u2009200\n7kg,3", "", [[5, 1200], [7, 3]]),
        ("age\tn\n" + "<18\t1\n>65\t2\n" * 2, "", [[1, 0, 1], [0, 1, 2]] * 2),
        ("b,b\n1,2\n4,6", "--category-column 2", [[1, 1, 0], [4, 0, 1]]),
        ("a,d\n1,02/01/1970\n2,03/01/1970", "--dates day-first", [[1, 1], [2, 2]]),
        ("a,d\n1,02/01/70\n2,03/01/70", "--dates month-first", [[1, 31], [2, 59]]),
        ("a,doors\n1,2\n2,4\n3,5+", "--category-column 2", np.c_[1:4, np.eye(3)].tolist()),
        (
            "cap,gill\nx,f\nx,g\nb,f\nb,g",
            "",
            [[0, 1, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0], [1, 0, 0, 1]],
        ),
        ("x,f\nx,g\nb,f\nb,g", "", [[0, 1, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0], [1, 0, 0, 1]]),
    ],
)
def test_what_a_file_means(read, text, flags, values):
    assert read(text, flags).values.tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("country,2000,2010,2015\nx,1,5,2\ny,7,3,4", "line 1 may hold years.*--header"),
        ("n,400,450.5\n" + "x,0.5,0.1\ny,0.2,0.3\n" * 5, "line 1 holds numbers in order.*--header"),
        (",5,9\nx,1,2\ny,7,3", "line 1 starts with an empty cell.*--header"),
        ("n;sum\na;950\nb;1.200\nc;12.500", r"line 3, column 2 \(sum\): in 1.200.*--decimal"),
        ("n\tsum\na\t950\nb\t1.200", "line 3.*--decimal"),
        ("a;b\n1.5;2\n2.5;3,5\n4;5", "line 3.*'3,5' is no number with the decimal mark"),
        ("a,d\n1,01/01/2024\n2,01/02/2024", r"line 3, column 2 \(d\).*--dates"),
        ("a,d\n1,2024-01-31\n2,2024-02-31\n3,2024-03-01", "line 3.*is no date"),
        ("a,b\n1,2\n2,4\n3,5+", "line 4.*--ignore-column 2 or --category-column 2"),
        ("a,b\n1,2 kg\n2,4 kg\n3,500 g", "line 4.*'500 g' is no number"),
        ('a,b\n1,2\n3,"4\n5,6', "line 3: a quote is left open"),
        ("a,b\n1,<0.5\n2,<0.7\n3,2.5", "line 2.*'<0.5' is no number.*--category-column 2"),
        ("a;b\n1;1,23,456\n2;2,34,567", "line 2.*is no number"),
        ("1,5 2,5\n3,5 4,5", "line 1.*'5 2' is no number"),
        ("a,b\n1,20%\n2,0.5\n3,7%", "line 3.*'0.5' is no number"),
        ("a,d\n1,1/14/70\n2,1/13/65", "line 3.*the year needs its century"),
        ("b,b\n1,2\n4,x\n5,6", "line 3, column 2.*--ignore-column 2"),
        ("a\n1\n2", "only one column"),
        ("a,coat\n1,fur\n2,fur\n3,Fur", "line 4: 'Fur' looks like 'fur'.*--keep-lookalikes"),
        ("0,1\n1.5,2.5\n3.5,0.2", "line 1 holds 0 and 1.*--header"),
        ("a,b\n1,1990\n2,1995-\n3,1991", "line 3.*'1995-' is no number"),
        ("n,a,b\n,kg,m\nx,1,2\ny,3,5", "line 2.*--skip-line 2"),
        (",Sales,,Costs,\nn,2019,2020,2019,2020\nx,1,2,3,4\ny,3,5,1,1", "line 2.*--skip-line 1"),
    ],
)
def test_an_ambiguous_table_names_the_line_and_the_flag(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("n,a,b\nx,1,2\ny,,4\nSource: us,,", "line 4 has only gaps for its features"),
        ("a,b\n1,90\n2,95-\n3,91", "column 2, amounts such as 95- count as negative"),
    ],
)
def test_a_doubtful_reading_is_announced(read, text, notice, capsys):
    assert len(read(text).values) == 3
    assert re.search(notice, capsys.readouterr().out)


def test_ids_and_free_text(read, capsys):
    rows = [f"{1001 + i},item {i},{i % 3},seen on day {i % 11}" for i in range(12)]
    table = read("\n".join(["id,item,size,note", *rows]))
    assert table.columns == ["size"] and table.names[:2] == ["item 0", "item 1"]
    assert "id, item, note: names or free text, so left out" in capsys.readouterr().out
    assert read("id,item,size,note\n7,new,5,x", "", table.encoding).values.tolist() == [[5]]


@pytest.mark.parametrize(("header", "ids"), [("", True), ("No.,a\n", True), ("day,a\n", False)])
def test_row_numbers_name_the_rows_and_measure_nothing(read, header, ids):
    table = read(header + "".join(f"{i},{i % 3}.5\n" for i in range(1, 13)))
    assert table.values[-1].tolist() == ([0.5] if ids else [12, 0.5])
    assert table.names == ([str(i) for i in range(1, 13)] if ids else None)


def test_an_earlier_encoding_types_the_columns(read, capsys):
    encoding = read("doors,a\n2,1\n4,5\nmore,3\nmore,\nmany,3", "--category-column 1").encoding
    table = read("a,doors\n,4\n7,6", "", encoding)
    assert table.values.tolist() == [[0, 1, 0, 0, 3], [0, 0, 0, 0, 7]]
    said = capsys.readouterr().out
    assert "a: 1 gap filled with the fitted" in said and "doors: no column codes 6" in said
    assert read("4,9\n", "", encoding).values.tolist() == [[0, 1, 0, 0, 9]]
    for text, message in (
        ("a,doors\nx,4", "line 2.*'x' is no number"),
        ("a,b\n1,4", "lacks.*doors"),
    ):
        with pytest.raises(InputError, match=message):
            read(text, "", encoding)


def test_the_sheets_of_a_workbook(read):
    numbers = pd.DataFrame({"a": [1.125, 2], "b": ["1,5", "2,5"]})
    for name, other in (("one.xlsx", numbers[["a"]]), ("two.xlsx", numbers)):
        with pd.ExcelWriter(name) as book:
            other.to_excel(book, sheet_name="Notes", index=False)
            numbers.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    with pytest.raises(InputError, match="Notes, Data; choose one with --sheet"):
        read("two.xlsx")
    for table in (read("one.xlsx"), read("two.xlsx", "--sheet data")):
        assert table.values.tolist() == [[1.125, 1.5], [2, 2.5]]


def test_the_index_of_a_parquet_file(read):
    frame = pd.DataFrame({"a": [1.5, 2], "code": pd.Categorical(["7", "8"])}, ["x", "y"])
    for saved in (frame, frame.rename_axis("name"), frame.set_axis([[1, 2], [3, 3]])):
        saved.to_parquet("a.parquet")
        table = read("a.parquet")
        assert table.columns == ["a", "code=7", "code=8"]
        assert table.names == [str(name) for name in saved.index.get_level_values(0)]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.xls", "a.parquet", "a.npy"])
@pytest.mark.parametrize("content", [b"", b"a,b\n1,2", gzip.compress(b"a,b\n1,2", mtime=0)[:-9]])
def test_a_damaged_file_is_named(read, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read(name)


def test_an_array(read):
    np.save("a.npy", np.array([[7, 1.5, 0], [8, 2.5, 1]], ">f4"))
    table = read("a.npy", "--name-column 1 --label-column -1")
    assert (table.values.tolist(), table.columns) == ([[1.5], [2.5]], None)
    assert (table.names, table.labels.tolist()) == (["7", "8"], [0, 1])


def test_a_header_from_r_may_be_confirmed(read):
    table = read('"a","b"\n"x",1,2\n"y",3,5\n', "--header yes")
    assert table.names == ["x", "y"] and table.columns == ["a", "b"]


def test_years_are_headings_and_not_places(read):
    encoding = read("n,2019,2020\nx,1,2\ny,3,5", "--header yes").encoding
    with pytest.raises(InputError, match="2019"):
        read("n,2021,2020\nx,1,2\ny,3,5", "--header yes", encoding)
