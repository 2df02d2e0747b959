"""HierarchyEmbedding: the forms that pairs and names come in, and what is refused."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

import hypermath as hm
from hypermath.embedding import HierarchyEmbedding
from hypermath.embedding._hierarchy import dag

from .hierarchies import random_tree, truth

PAIRS = [("cat", "mammal"), ("dog", "mammal"), ("mammal", "animal"), ("eel", "animal")]


def fit(pairs, **options):
    return HierarchyEmbedding(**{"n_components": 3, "random_state": 0, "epochs": 2} | options).fit(
        pairs
    )


@pytest.mark.parametrize(
    "pairs",
    [
        np.array(PAIRS),
        pd.DataFrame(PAIRS),
        pd.DataFrame([*PAIRS, ("animal", None)], columns=["name", "parent"]),
        pd.DataFrame([*PAIRS, ("animal", None)], dtype="string"),
        pd.DataFrame([pair[::-1] for pair in PAIRS], columns=["Parent", "Child"]),
        dict(PAIRS).items(),
        [*PAIRS[::-1], PAIRS[0], ["cat", "animal"], ("cat", "cat"), ("animal", "")],
    ],
)
def test_every_form_of_one_hierarchy_gives_the_same_points(pairs):
    model, expected = fit(pairs), fit(PAIRS)
    assert model.nodes_.tolist() == ["animal", "cat", "dog", "eel", "mammal"]
    assert model.edges_.tolist() == [[1, 4], [2, 4], [3, 0], [4, 0]]
    assert np.array_equal(model.embedding_, expected.embedding_)


@pytest.mark.parametrize(
    ("child", "parent", "either_order"),
    [
        *((name, "group", False) for name in ("parenteral_drug", "TransparentItem", "apparent")),
        *((name, "group", False) for name in ("parental leave", "parenthesis", "superclassic")),
        ("drug", "childhood_disease", False),
        ("parent", "grandparent", False),
        ("parent_company", "ultimate_parent", False),
        *(("id", name, True) for name in ("parent_id", "parentId", "PARENTID", "Parents")),
        ("tax_id", "parent_tax_id", True),
        ("company", "parentcompany", True),
        ("unit", "parent organisation", True),
        ("subcategory", "category", True),
        ("term", "subClassOf", True),
        ("parent_of", "name", True),
    ],
)
def test_headings_are_read_as_whole_words(child, parent, either_order):
    frame = pd.DataFrame(PAIRS, columns=[child, parent])
    for given in [frame, frame[[parent, child]]][: 1 + either_order]:
        model = fit(given)
        assert set(map(tuple, model.nodes_[model.edges_])) == set(PAIRS)


def test_a_heading_that_the_rows_contradict_is_refused():
    with pytest.raises(ValueError, match="name the columns 'child' and 'parent'"):
        fit(pd.DataFrame(PAIRS, columns=["single_parent_family", "group"]))


@pytest.mark.parametrize("objective", ["distance", "cones"])
def test_a_dag_and_its_closure_give_the_same_points(objective):
    pairs = random_tree(80) + random_tree(80, seed=1)[::3]
    direct, closed = (fit(x, objective=objective) for x in (pairs, np.argwhere(truth(pairs))))
    assert np.array_equal(direct.embedding_, closed.embedding_)


def test_cones_close_a_list_of_edges_despite_some_indirect_pairs():
    edges = [(i, (i - 1) // 2) for i in range(1, 200)]
    stray = [(i, 0) for i in range(100, 200)]
    assert fit(edges + stray[:20], objective="cones").closure_
    assert not fit(edges + stray, objective="cones").closure_
    assert (
        fit(edges + stray).closure_ and fit(edges + stray, objective="cones", closure=True).closure_
    )


def test_names_that_are_not_text():
    model = fit(pd.DataFrame({"id": [1, 2, 3, 9], "parent_id": [None, 1, 2, None]}))
    assert repr(model.nodes_.tolist()) == "[1, 2, 3, 9]" and len(model.links_) == 3
    rows = torch.tensor([[1, 0], [2, 1]])
    for pairs in (rows, list(rows), zip(*rows.T, strict=True)):
        assert fit(pairs).entailment(*rows.T).shape == (2,)
    model = fit([(("a", 1), ("a",)), (("a",), 7)])
    assert model.entailment(("a", 1), [("a",), 7]).shape == (2,)
    small, large = frozenset("a"), frozenset("ab")
    assert fit([(small, large)]).entailment(small, large).shape == ()


def test_names_broadcast():
    model = fit(PAIRS, n_components=2, objective="cones")
    assert model.is_ancestor("cat", "animal") and not model.is_ancestor("cat", "cat")
    assert model.is_ancestor(pd.Series(["dog", "eel"]), "mammal").tolist() == [True, False]
    assert model.is_ancestor([["cat"], ["eel"]], ["mammal", "animal"]).tolist() == [[1, 1], [0, 1]]
    with pytest.raises(ValueError, match="the lists in children must be of one length"):
        model.entailment([["cat"], []], "dog")
    assert isinstance(model.entailment("cat", "dog"), float)
    assert model.entailment([], "dog").shape == (0,)
    with pytest.raises(ValueError, match=r"must broadcast, got the shapes \(2,\) and \(3,\)"):
        model.entailment(["cat"] * 2, ["dog"] * 3)
    with pytest.raises(ValueError, match="ancestors holds 'fish', which is not among nodes_"):
        model.is_ancestor("eel", ["animal", "fish"])
    with pytest.raises(ValueError, match=r"the node is named 1$"):
        fit([(1, 0)]).entailment("1", 0)
    with pytest.raises(ValueError, match="not fitted"):
        clone(model).add(PAIRS)


@pytest.mark.parametrize(
    ("pairs", "error", "message"),
    [
        ([*PAIRS, ("animal", "dog")], ValueError, "'animal' -> 'dog' -> 'mammal' -> 'animal'"),
        ([(i, (i + 1) % 100) for i in range(100)], ValueError, r"9 -> \(89 more\) -> 99 -> 0;"),
        ([], ValueError, "two different names"),
        ([("a", "a")], ValueError, "two different names"),
        ([("a", "b"), (None, "b")], ValueError, r"pairs\[1\] has no child"),
        ([("a", "b"), "cd"], ValueError, r"pairs\[1\] is 'cd'"),
        (np.zeros((2, 5), int), ValueError, r"got shape \(2, 5\)"),
        (dict(PAIRS), TypeError, r"\.items\(\)"),
        ("edges.tsv", TypeError, "got str"),
        ([(["a"], "b")], TypeError, "hashable"),
        ([("2", 1.0), ("1", 0.0)], ValueError, "both 1.0 and '1'"),
        (pd.DataFrame([(2**60, None), (2**60 + 1, 2**60 + 2)], dtype=float), ValueError, "Int64"),
        ([(i + 1, i) for i in range(7000)], ValueError, "over 20,000,000 pairs"),
    ],
)
def test_bad_pairs(pairs, error, message):
    with pytest.raises(error, match=message):
        fit(pairs)


def test_the_limit_counts_the_ancestors_of_second_parents(monkeypatch):
    monkeypatch.setattr(dag, "MOST_LINKS", 50)
    with pytest.raises(ValueError, match="over 50 pairs"):
        fit([(child, parent) for child in range(10, 20) for parent in range(10)])


@pytest.mark.parametrize(
    "option",
    [
        {"n_components": 1},
        {"manifold": hm.Euclidean()},
        {"objective": "cone"},
        {"closure": "no"},
        {"epochs": 0},
        {"lr": -1},
        {"dtype": torch.float16},
        {"random_state": "seed"},
    ],
)
def test_bad_arguments(option):
    with pytest.raises((TypeError, ValueError), match=f"HierarchyEmbedding: {next(iter(option))}"):
        fit(PAIRS, **option)


def test_a_new_node_may_not_relate_two_old_ones():
    with pytest.raises(ValueError, match=r"\('cat', 'dog'\) is a new pair of two old nodes"):
        fit(PAIRS).add([("cat", "pet"), ("pet", "friend"), ("friend", "dog")])
