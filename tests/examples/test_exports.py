"""Files shaped like real exports. The reader makes up no node, no parent and no direction."""

import shlex

import pandas as pd
import pytest
from hypermath.examples.common.cli import InputError
from hypermath.examples.readers.edges import read_graph
from hypermath.examples.taxonomy.main import build_parser

DIAMOND = "b<a c<a d<b d<c e<b"
TREE = "b<a c<a d<b e<b"
ROWS = "b,a\nc,a\nd,b\ne,b\n"
SWAPPED = "a,b\na,c\nb,d\nb,e\n"
LINEAGES = ["k__A; p__B; c__C", "k__A; p__B; c__D", "k__A; p__E; c__", "k__A; p__B"]
RANKS = "p__B<k__A p__E<k__A c__C<p__B c__D<p__B"
TIERS = "Unique ID\tParent\tName\tTier 1\tTier 2\n1\t\ta\ta\t\n2\t1\tb\ta\tb\n3\t1\tc\ta\tc\n"
ZONES = "n1<N s1<S n2<N ash<n1 box<s1 elm<n2 fir<n1"
PLACES = "zone,district,name\nN,n1,ash\nS,s1,box\n,,cedar\nN,n2,elm\nN,n1,fir\n"
SORTED = "zone,district,name\nN,n1,ash\nN,n1,fir\nN,n2,elm\nS,s1,box\n,,cedar\n"
RISING = "item,rack,hall\nash,n1,N\nbox,s1,S\nelm,n2,N\nfir,n1,N\n"


@pytest.fixture
def read(tmp_path):
    """The edges as in TREE, and any lone nodes."""

    def read(source, flags=""):
        path = tmp_path / "file" if isinstance(source, str) else source
        if isinstance(source, str):
            path.write_text(source, encoding="utf-8")
        names, edges = read_graph(path, build_parser().parse_args(shlex.split(flags)))
        lone = {name for node, name in enumerate(names) if node not in edges}
        return {f"{names[a]}<{names[b]}".replace(" ", "~") for a, b in edges} | lone

    return read


@pytest.mark.parametrize("header", ["", "child,parent\n", "term,Parents\n", "name,is_a\n"])
@pytest.mark.parametrize("cell", ["b|c", "b | c", "b|c|", "b;c", "b; c", "b,c", "b, c", "b\nc"])
def test_several_parents_in_a_cell(read, header, cell):
    assert read(f'{header}b,a\nc,a\nd,"{cell}"\ne,b') == set(DIAMOND.split())


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_column_of_lists(read, tmp_path, name):
    frame = pd.DataFrame({"id": [*"abcde"], "parents": [[], ["a"], ["a"], ["b", "c"], ["b"]]})
    getattr(frame, f"to_{name[2:]}")(tmp_path / name, index=False)
    assert read(tmp_path / name) == set(DIAMOND.split())


@pytest.mark.parametrize("mark", ["; ", ";", "|"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{1}"),
        ("", "{1};"),
        ("Taxon\n", "{1}"),
        ("", "GCF_{0}\t{1}"),
        ("Feature ID,Taxon\n", "f{0},{1}"),
        ("id,name\n", "f{0},{1}"),
        ("Feature ID\tTaxon\tConfidence\n#q2:types\tcategorical\tnumeric\n", "f{0}\t{1}\t0.9"),
        ("# Constructed from biom file\n#OTU ID\tgut\tskin\ttaxonomy\n", "{0}\t5.0\t1.0\t{1}"),
    ],
)
def test_lineages(read, header, row, mark):
    rows = [row.format(i, lineage.replace("; ", mark)) for i, lineage in enumerate(LINEAGES)]
    assert read(header + "\n".join(rows)) == set(RANKS.split())


@pytest.mark.parametrize("flags", ["", "--header yes", "--edge-columns 1,2"])
@pytest.mark.parametrize("titles", ["Keys\t\t\tTiers\t", "Keys\tKeys\tKeys\tTiers\tTiers"])
def test_the_titles_of_groups_above_the_header(read, titles, flags):
    assert read(f"{titles}\n{TIERS}", flags) == {"2<1", "3<1"}


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        (
            "Class ID,Preferred Label,Synonyms,Obsolete,Parents,Old parent\n"
            'o/1,a,x|y,FALSE,owl#Thing,\no/2,"b, raw",,FALSE,o/1,\no/3,c,,FALSE,o/1|o/2,o/2',
            "a<owl#Thing b,~raw<a c<a c<b,~raw",
        ),
        (
            "ID\tLABEL\tSubClass Of\nX:1\ta\t\nX:2\tb, raw\ta\nX:3\tc\ta|b, raw",
            "b,~raw<a c<a c<b,~raw",
        ),
        ("id\tname\tis_a\nX:1\ta\t\nX:2\tb\tX:1 ! a\nX:3\tc\tX:1 ! a|X:2 ! b", "b<a c<a c<b"),
        ("child,parent\nb,a\nc,b|x", "b<a c<b c<x"),
        ("child,parent_1,parent_2\nb,a,\nc,,a\nd,b,c\ne,b,", DIAMOND),
        ('"b, x",a\n"c, y",a\nd,"b, x, c, y"', "b,~x<a c,~y<a d<b,~x d<c,~y"),
        # Names that only look like lists
        ('b,"Arts, Crafts"\nc,b\nd,b', "b<Arts,~Crafts c<b d<b"),
        ('b,"b, c"\nc,"b, c"\nd,b', "b<b,~c c<b,~c d<b"),
        ('b,a\nc,a\n"b, c",a\nd,"b, c"', "b<a c<a b,~c<a d<b,~c"),
        ('b,"Salt, fine"\nc,b\nd,"b,c"\ne,b', "b<Salt,~fine c<b d<b d<c e<b"),
        ("gi|2\tgi|1\ngi|3\tgi|1\ngi|4\tgi|2", "gi|2<gi|1 gi|3<gi|1 gi|4<gi|2"),
        ("id,parent\n{b},{a}\n{c},{a}", "{b}<{a} {c}<{a}"),
        # Headings
        *((f"{header}\n{ROWS}", TREE) for header in ("name,child_of", "name,reports_to")),
        *((f"{header}\n{SWAPPED}", TREE) for header in ("name,parent_of", "name,children")),
        (f"Links,Meta\nparent,child\n{SWAPPED}", TREE),
        (f"parentid,id\n{SWAPPED}", TREE),
        ("parenteral_drug,group,mg\n" + ROWS.replace("\n", ",5\n"), TREE),
        ("id,child_age,parent_id\n1,2,\n2,7,1\n3,1,1", "2<1 3<1"),
        ("id,child_count,parent_id\n1,2,\n2,0,1\n3,0,1", "2<1 3<1"),
        ("| child | parent |\n|:--|--:|\n| b | a |\n| c | a |", "b<a c<a"),
        (f"child,parent\n{ROWS},\nSource: our survey,", TREE),
        # No parent
        *((f"name,manager\na,{gap}\nx,{gap}\n{ROWS}", f"{TREE} x") for gap in ("-", "N/A", "None")),
        ("name,manager\nb,Nat\nc,b\nd,b", "b<Nat c<b d<b"),
        ("id,parent_id\n1,0\n2,1\n3,1", "2<1 3<1"),
        ("id,parent_id\n1,-1\n2,1\n3,-1", "2<1 3"),
        ("child,parent\n1,0\n2,1\n3,1", "1<0 2<1 3<1"),
        ("child,parent\n100000,7\n8,1e+05\n9,1e+05", "100000<7 8<100000 9<100000"),
        # Levels and paths
        (PLACES.replace("zone", "region"), f"{ZONES} cedar"),
        (PLACES.replace(",,cedar", ",n2,cedar"), f"{ZONES} cedar<n2"),
        ("l1,l2,l3\na,b,d\n,,e\na,c,f\n,,g", f"{TREE} f<c g<c"),
        ("level 1,level 2,level 3\nd,b,a\ne,b,a\nf,c,a", f"{TREE} f<c"),
        ("l1,l2,price\na,b,$5\na,c,n/a\nTotal,,5", "b<a c<a"),
        ("country,city,shop,opened\na,b,d,2020-01-05\na,b,e,2021-03-04\na,c,,", TREE),
        ("a\n\tb\n\t\td\n\t\te\n\tc", TREE),
        ("a\n\tb x\n\tc y", "b~x<a c~y<a"),
        ('a\n\tb\n\t\tc\n\t""', "b<a c<b"),
        ("category,subcategory\na,b\n,c\nd,e", "b<a c<a e<d"),
        ("a > b\na > c\n\nSource: our shop", "b<a c<a"),
        ("Kingdom;Phylum;Class\nk__A;p__B;c__C\nk__A;p__B;c__D\nk__A;p__E;c__", RANKS),
        ("Kingdom,Phylum,Class\na,b,d\na,b,e\na,c,NA", TREE),
        ("class_code,class,genus,description\nG,a,b,x\nG,a,c,y\nH,d,e,z", "b<a c<a e<d"),
        (
            "OTU\tSize\tTaxonomy\no1\t5\ta(100);b(99);d(80);\no2\t3\ta(100);b(100);e(97);",
            "b<a d<b e<b",
        ),
    ],
)
def test_what_an_export_means(read, text, edges):
    assert read(text) == set(edges.split())


@pytest.mark.parametrize(
    ("text", "line", "flags", "edges"),
    [
        (SWAPPED, 1, "--edge-columns 2,1", TREE),
        (f"source,target\n{SWAPPED}", 2, "--edge-columns 2,1", TREE),
        (f"parent_drug,node_name\n{ROWS}", 2, "--edge-columns 1,2", TREE),
        ("1\tis\t2\n3\tis\t2\n2\thas\t4", 1, "--edge-columns 1,3", "1<2 3<2 2<4"),
        ("id,name\n1,a\n2,b\n3,c", 1, "--edge-columns", None),
        ("code,text\n1,a\n2,b\n3,c", 2, "--edge-columns", None),
        ('b,a\nc,a\nd,"b, x"', 3, "--list-separator ','", "b<a c<a d<b d<x"),
        ('b,a\nc,a\nd,"b, x"', 3, "--list-separator none", "b<a c<a d<b,~x"),
        ("b,a\nc,a\nd,b c\ne,b", 3, "--list-separator 'space'", DIAMOND),
        ("parent,children\na,b|c\nb,d|e\nc,", 2, "--list-separator '|'", TREE),
        ('sku,path\n1,"a > b, x > y"\n2,x > z', 2, "--list-separator ','", "b<a y<x z<x"),
        ("id\tnode\n1\ta;b;d\n2\ta;b;e\n3\ta;c", 2, "--edge-columns", None),
        ("a;b;d\na;b;e\na;c", 3, "--separator tab", TREE),
        ("id,parent_id\n1,0\n2,1\n3,0", 2, "--gap 0", "2<1 3"),
        ("id,parent_id\n1,0\n2,1\n3,0", 2, "--gap ''", "1<0 2<1 3<0"),
        (f"name,parent\na,NA\nx,NA\n{ROWS}", 2, "--gap NA", f"{TREE} x"),
        ("region,country,city\nNA,b,d\nNA,b,e\nNA,c,f", 2, "--gap ''", "b<NA c<NA d<b e<b f<c"),
        ("parent,child\na,b\n,c\nb,d\n,e", 3, "--fill-down yes", TREE),
        ("Kante,,Rest\nKind,Eltern,Art\n" + ROWS.replace("\n", ",x\n"), 1, "--skip-line 1", None),
        ("a\n  b\n    d x\n    e y\n  c z", 2, "indent each level by a tab", None),
        ("name,level\na,1\nb,2\nc,2", 1, "--edge-columns", None),
        ("1,a/b\n2,a/b\n3,a/c", 1, "--edge-columns 2", "b<a c<a"),
        (SORTED, 6, "--fill-down no", f"{ZONES} cedar"),
        (SORTED, 6, "--fill-down yes", f"{ZONES} cedar<s1"),
        ("id,parent\nKennung,Oberbegriff\n2,1\n3,1", 2, "--skip-line 2", "2<1 3<1"),
        (f"child,parent\nNode name,Parent name\n{ROWS}", 2, "--skip-line 2", TREE),
        ("child,parent\nDairy,Food\nMilk,dairy", 3, "--keep-lookalikes", "Dairy<Food Milk<dairy"),
        ("Food > a\nfood > b", 2, "--keep-lookalikes", "a<Food b<food"),
        ("child,parent\n2,1\nn/a,1", 3, "the name is missing", None),
        ("child,parent\n01,\n02,1\n03,1", 3, "spell them alike", None),
    ],
)
def test_a_doubt_names_the_line_and_a_flag_that_works(read, text, line, flags, edges):
    with pytest.raises(InputError, match=f"line {line}\\b") as refusal:
        read(text)
    assert flags in str(refusal.value)
    if edges:
        assert read(text, flags) == set(edges.split())


@pytest.mark.parametrize(
    "text",
    [
        RISING.replace(",N", ",is_a").replace(",S", ",is_a"),
        RISING.replace("item,rack", "child,rack"),
    ],
)
def test_edges_with_a_remark_are_no_levels(read, text):
    assert read(text, "--header yes") == {"ash<n1", "box<s1", "elm<n2", "fir<n1"}


def test_levels_that_start_with_the_lowest_are_not_cut_to_edges(read):
    with pytest.raises(InputError, match=r"line 1: .*columns 1,2,3 for levels.*1,2 for edges"):
        read(RISING, "--header yes")
    assert read(RISING, "--header yes --edge-columns 1,2,3") == set(ZONES.split())


def test_an_orphan_among_levels_that_start_with_the_lowest(read):
    text = "".join(",".join(line.split(",")[::-1]) + "\n" for line in PLACES.splitlines())
    assert read(text, "--edge-columns name,district,zone") == {*ZONES.split(), "cedar"}


def test_a_graph_without_a_direction_may_have_any_number_of_roots(read):
    assert read(SWAPPED, "--undirected") == {"a<b", "a<c", "b<d", "b<e"}
