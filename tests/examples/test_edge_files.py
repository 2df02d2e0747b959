"""Graphs and hierarchies, as databases, spreadsheets and pandas write them."""

import io

import pandas as pd
import pytest
from hypermath.examples.common.cli import InputError
from hypermath.examples.readers.edges import read_graph
from hypermath.examples.taxonomy.main import build_parser

FOOD = {("Dairy", "Food"), ("Milk", "Dairy"), ("Blue cheese", "Dairy"), ("Fruit", "Food")}
IDS = {("2", "1"), ("3", "2"), ("4", "2"), ("5", "1")}
KEYED = "id,name,parent_id\n1,Food,\n2,Dairy,1\n3,Milk,2\n4,Blue cheese,2\n5,Fruit,1\n"
LEVELS = "Food,Dairy,Milk\nFood,Dairy,Blue cheese\nFood,Fruit,\n"
PATHS = LEVELS.replace(",\n", "\n").replace(",", " > ")
KEYS = pd.read_csv(io.StringIO(KEYED))
ENDS = pd.DataFrame(sorted(FOOD), columns=["source", "target"])


@pytest.fixture
def read(tmp_path):
    def read(source, flags=""):
        path = tmp_path / "file" if isinstance(source, str) else source
        if isinstance(source, str):
            path.write_text(source, encoding="utf-8")
        names, edges = read_graph(path, build_parser().parse_args(flags.split()))
        assert set(edges.ravel()) == set(range(len(names)))
        return {(names[a], names[b]) for a, b in edges}

    return read


@pytest.mark.parametrize(
    "text",
    [
        ENDS.to_csv(),
        ENDS.to_csv(index=False) * 2,
        ENDS.to_csv(index_label=False),
        ENDS.to_csv(index_label="id"),
        ENDS[["target", "source"]].to_csv(index=False),
        ENDS.set_axis([0, 1], axis=1).to_csv(),
        ENDS.set_axis([0, 1], axis=1).to_csv(index=False),
        ENDS.to_csv(index=False) + "Food,NULL",
        ENDS.to_csv(index=False) + "Food,NA",
        KEYED,
        KEYED.replace("Food,", "Food,0"),
        KEYS.to_csv(),
        KEYS[["parent_id", "name", "id"]].to_csv(index=False, na_rep="NULL"),
        LEVELS,
        "Food,,\n" + LEVELS,
        "Level 1,Level 2,Level 3\n" + LEVELS,
        "category,subcategory,item,price\n" + LEVELS.replace("\n", ",2.5\n"),
        "department,aisle,item\nFood,Dairy,Milk\n,,Blue cheese\n,Fruit,Fruit",
        "Food\t\t\n\tDairy\t\n\t\tMilk\n\t\tBlue cheese\n\tFruit\t",
        PATHS,
        "Categories\nFood\n" + PATHS,
        PATHS.replace(" > ", ">"),
        PATHS.replace(" > ", "/"),
        "".join(f"{i} - {line}\n" for i, line in enumerate(PATHS.splitlines())),
        pd.DataFrame({"path": PATHS.splitlines()}).to_csv(),
        pd.DataFrame({"category": PATHS.splitlines(), "n": 3}).to_csv(index=False),
    ],
)
def test_one_hierarchy_in_many_layouts(read, text):
    assert read(text) == FOOD


@pytest.mark.parametrize("gap", ["", "NULL", "NA", "\\N", "None"])
def test_parents_that_pandas_wrote_as_floats(read, gap):
    assert read(KEYS[["id", "parent_id"]].to_csv(index=False, na_rep=gap)) == IDS


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.parquet"])
def test_other_formats(read, tmp_path, name):
    write = {"gz": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[name.split(".")[-1]]
    for frame, expected in ((KEYS.set_index("id"), FOOD), (KEYS[["id", "parent_id"]], IDS)):
        getattr(frame, write)(tmp_path / name)
        assert read(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("text", "flags", "edges"),
    [
        (KEYED, "--edge-columns id,parent_id", IDS),
        (KEYS[["id", "parent_id", "name"]].to_csv(index=False), "", IDS),
        ("x,a,b\ny,a,c", "--edge-columns 3,2 --header no", {("b", "a"), ("c", "a")}),
        ("node1,node2,type\nb,a,is\nc,a,is", "", {("b", "a"), ("c", "a")}),
        ("node1,node2,w\n1,0,1\n2,0,1", "", {("1", "0"), ("2", "0")}),
        ("country,city\nPeru,Lima\nPeru,Ica", "", {("Lima", "Peru"), ("Ica", "Peru")}),
        (
            "id,parent_id,valid_from,valid_to\n2,1,2001,2002\n3,1,2001,2003",
            "",
            {("2", "1"), ("3", "1")},
        ),
        ("employee,manager,from,to\nb,a,2001,2002\nc,b,2001,2003", "", {("b", "a"), ("c", "b")}),
        (ENDS.to_csv(index_label=False), "--header yes", FOOD),
        ("0,1\n0,1\n2,1", "--header yes", {("0", "1"), ("2", "1")}),
        ("0,1\nb,a\n0,1\nc,a", "--header yes", {("b", "a"), ("c", "a")}),
        ("child,parent\n2.0,1\n3.0,2", "", {("2", "1"), ("3", "2")}),
        ("US,NA\nCA,NA\nFR,EU", "", {("US", "NA"), ("CA", "NA"), ("FR", "EU")}),
        ("US,NA\nCA,NA\nNY,US", "", {("US", "NA"), ("CA", "NA"), ("NY", "US")}),
        ("1.1\t1.0\n1.0\t1", "", {("1.1", "1.0"), ("1.0", "1")}),
        ("x/a x/b\nx/b x/c", "", {("x/a", "x/b"), ("x/b", "x/c")}),
        ("a > b > c\ta > b\na > b\ta", "", {("a > b > c", "a > b"), ("a > b", "a")}),
        ("a > x, y\nb > z\nb > w", "", {("x, y", "a"), ("z", "b"), ("w", "b")}),
        ("a > Other\nb > Other", "", {("a > Other", "a"), ("b > Other", "b")}),
        ("id,name,parent\n1,a,\n2,b,1\n3,b,1", "", {("b (2)", "a"), ("b (3)", "a")}),
    ],
)
def test_names_are_kept_apart(read, text, flags, edges):
    assert read(text, flags) == edges


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,name,boss\n1,Ann,\n2,Bo,1", "line 1: cannot tell .*--edge-columns"),
        (",name,parent\n0,a,\n1,b,0", "line 1: cannot tell .*--edge-columns"),
        ("Milk\tFood > Dairy\nBrie\tFood > Dairy", "line 1: column 2 holds paths.*--edge-columns"),
        ("parent,child\nperson,parent\nperson,adult", "line 1: .*--header"),
        ("edge_id,u,v\n0,1,2\n1,2,3", "line 1: cannot tell .*--edge-columns"),
        ("1,a,0\n2,b,1\n3,a,1", "line 1: the columns may be an id.*--edge-columns"),
        (",a,b,c\na,0,1,0\nb,1,0,1\nc,0,1,0", "line 1 heads a matrix"),
        (KEYED + "2,Meat,1", "line 7: the id 2 is named both 'Dairy' and 'Meat'.*--edge-columns"),
        ("a/\nb/", "no edge"),
        ("cat\ndog", "line 1: there is only one column"),
    ],
)
def test_an_ambiguous_graph_names_the_line_and_the_flag(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_googles_paths_give_its_edges(read, data):
    edges = read(data / "google-taxonomy" / "edges.tsv.gz")
    paths = read(data / "google-taxonomy" / "taxonomy-with-ids.en-US.txt.gz")
    assert paths == {edge for edge in edges if edge[1] != "ROOT"}


def test_a_chain_of_command_beside_departments_is_no_table_of_levels(read):
    rows = [(f"boss {i}", "chief", f"unit {i}") for i in range(3)]
    rows += [(f"clerk {i}", f"boss {i % 3}", f"unit {i % 3}") for i in range(12)]
    text = pd.DataFrame(rows, columns=["employee", "boss", "department"]).to_csv(index=False)
    assert read(text, "--header yes") == {row[:2] for row in rows}
