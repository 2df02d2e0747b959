"""Trees in Newick, from the file to the points that keep their branch lengths."""

import gzip
import sys

import numpy as np
import pytest
import torch
from hypermath.examples.common.cli import InputError
from hypermath.examples.readers.newick import holds_a_tree, read_tree
from hypermath.examples.taxonomy import phylogeny
from hypermath.examples.taxonomy.main import build_parser
from hypermath.examples.taxonomy.main import main as embed
from scipy.cluster import hierarchy

import hypermath as hm

TREE = "((a:1,b:2):1,(c:3,d:1):2);\n"
NEXUS = "#NEXUS\nbegin trees;\ntranslate 1 a, 2 b, 3 c, 4 d;\ntree t = {}end;"
NAMES = ["a + c", "a + b", "a", "b", "c + d", "c", "d"]


@pytest.fixture
def read(tmp_path):
    def read(text, flags="", name="tree.nwk"):
        content = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if ".gz" in name else content)
        args = build_parser().parse_args(flags.split())
        return read_tree(tmp_path / name, args) if holds_a_tree(tmp_path / name, args) else None

    return read


@pytest.mark.parametrize("name", ["a.nwk", "a.NWK.gz", "RAxML_bestTree.run"])
@pytest.mark.parametrize(
    "text",
    [
        TREE,
        "\ufeff" + TREE.replace(",", ",\r\n  "),
        "[&R] " + TREE.replace(":", "[&rate={1,2}; it's (so)]:"),
        TREE.replace(":1,", ":1E0[&&NHX:S=x],").replace(";", ":-1;"),
        NEXUS.format(TREE.translate(str.maketrans("abcd", "1234"))),
    ],
)
def test_a_tree_reads_the_same_however_it_was_saved(read, text, name):
    (names, edges), lengths, _ = read(text, name=name)
    assert (names, lengths.tolist()) == (NAMES, [1, 1, 2, 2, 3, 1])
    assert edges.tolist() == [[1, 0], [2, 1], [3, 1], [4, 0], [5, 4], [6, 4]]


@pytest.mark.parametrize("text", ["a,b\nc,b", "(none);a;\n(none);b;", "(a, b),c\n(d, e),c"])
def test_a_table_is_no_tree(read, text):
    assert read(text, name="a.tree") is None


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("('it''s (a), b;',sea_lion,été)root;", "root|it's (a), b;|sea_lion|été"),
        ("((a,b)95,(c,d)80.5/95);", "a + c|95 (a + b)|a|b|80.5/95 (c + d)|c|d"),
        ("((a,b)9605,c)1;", "1|9605|a|b|c"),
        ("((a,b)x,(c)x)top;", "top|x (a + b)|a|b|x (above c)|c"),
        ("((a,b)a,c)top;", "top|a (a + b)|a|b|c"),
        ("(a,A,a,'a (2)')top;", "top|a (2) (2)|A|a (4)|a (2) (5)"),
        ("(,,a)top;", "top|unnamed (2)|unnamed (3)|a"),
    ],
)
def test_every_node_gets_a_name_of_its_own(read, text, names):
    tree = read(text)
    assert tree.graph.names == names.split("|") and tree.lengths is None


@pytest.mark.parametrize(
    ("text", "message", "flags", "lengths"),
    [
        ("(a:1,b:-0.5);", "'b' has the length -0.5", "--clip-lengths", [1, 0]),
        ("(a,b:2);", "'a' has no length", "--clip-lengths", [0, 2]),
        ("(a:1,b:nan);", "'b' has the length nan", "--ignore-lengths", None),
        ("(a:0,b:-1);", "'b' has the length -1", "--ignore-lengths", None),
        ("(a:1,b:2);\n(a:3,b:4);", "holds 2 trees", "--tree 2", [3, 4]),
    ],
)
def test_a_doubt_names_a_flag_that_works(read, text, message, flags, lengths):
    with pytest.raises(InputError, match=f"{message}.*{flags.split()[0]}"):
        read(text)
    found = read(text, flags).lengths
    assert found is None if lengths is None else found.tolist() == lengths


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a;",
        "((a,b),",
        "((a,b),c",
        "(a,b));",
        "(a:x,b);",
        "('a,b);",
        "(a b,c);",
        "#NEXUS\nbegin",
    ],
)
def test_a_damaged_tree_is_named(read, text):
    with pytest.raises(InputError, match=r"tree\.nwk"):
        read(text)


def test_a_deep_tree(read):
    limit = sys.getrecursionlimit()
    tree = read("(" * 3000 + "a:1" + "".join(f",b{i}:1):1" for i in range(3000)) + ";")
    assert len(tree.graph.names) == 6001 and sys.getrecursionlimit() == limit


def test_the_published_trees(data):
    args = build_parser().parse_args([])
    for name, nodes, zeros in (("primates", 403, 0), ("geba_bacteria", 1439, 112)):
        tree = read_tree(data / "phylogenies" / f"{name}.nwk", args)
        assert (len(set(tree.graph.names)), (tree.lengths == 0).sum()) == (nodes, zeros)


def test_a_run_keeps_the_lengths_and_knows_them_again(tmp_path):
    (tmp_path / "t.nwk").write_text(TREE.replace("d:1", "d:0"))
    flags = f"{tmp_path}/t.nwk --out {tmp_path}/out --dim 2".split()
    metrics, points = embed(flags), torch.from_numpy(np.load(tmp_path / "out/embeddings.npy"))
    assert (metrics["nodes"], metrics["edges"]) == (7, 6) and metrics["distortion"] < 0.1
    from_a = hm.PoincareBall().dist(points[2], points) / metrics["scale"]
    np.testing.assert_allclose(from_a, [2, 1, 0, 3, 4, 7, 4], atol=0.3)
    assert points[4].equal(points[6])
    (tmp_path / "out/embeddings.npy").unlink()
    assert embed(flags)["distortion"] == metrics["distortion"]
    (tmp_path / "t.nwk").write_text(TREE)
    with pytest.raises(InputError, match="differs in data"):
        embed(flags)
    assert "distortion" not in embed([*flags, "--ignore-lengths", "--overwrite", "--epochs", "2"])


def test_a_clustering_tree_that_is_too_large_for_all_pairs(read, monkeypatch):
    linkage = hierarchy.linkage(np.random.default_rng(0).normal(size=(60, 4)), "ward")
    names = [f"item_{i}, it's" for i in range(60)]
    tree, ball = read(hm.cluster.to_newick(linkage, names)), hm.PoincareBall()
    monkeypatch.setattr(phylogeny, "_MOST", 60)
    points = phylogeny.embed(tree, ball, build_parser().parse_args(["--dim", "5"]))
    leaves = points[[tree.graph.names.index(name) for name in names]].double()
    found = ball.cdist(leaves)[np.triu_indices(60, 1)].numpy()
    found /= phylogeny.scores(tree, points, ball)["scale"]
    assert np.abs(found / (2 * hierarchy.cophenet(linkage)) - 1).mean() < 0.03
