"""The link prediction example and the vision transformers."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
import torch
from hypermath.examples.classification.main import main as classify
from hypermath.examples.classification.transformer import TRANSFORMERS, VisionTransformer
from hypermath.examples.common.cli import InputError
from hypermath.examples.common.run import Run
from hypermath.examples.link_prediction import graphs
from hypermath.examples.link_prediction.main import build_parser
from hypermath.examples.link_prediction.main import main as predict
from hypermath.examples.link_prediction.models import Encoder

import hypermath as hm

GROUPS = np.arange(60) % 6
PAIRS = np.argwhere(np.triu(np.random.default_rng(0).random((60, 60)) < 0.7, 1))
EDGES = PAIRS[GROUPS[PAIRS[:, 0]] == GROUPS[PAIRS[:, 1]]]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Six groups that are linked only within, and features that tell the groups."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edges.csv").write_text("".join(f"=n{a},=n{b}\n" for a, b in EDGES))
    rows = [f"=n{i},{1000 * (g % 2)},{g // 2},7" for i, g in enumerate(GROUPS)]
    (tmp_path / "features.csv").write_text("\n".join(["name,a,b,c", *reversed(rows)]))
    return tmp_path


@pytest.mark.parametrize("manifold", ["lorentz", "poincare", "euclidean"])
@pytest.mark.parametrize("features", ["", "--features features.csv"])
def test_missing_links_lie_within_the_groups(files, manifold, features):
    flags = f"edges.csv {features} --manifold {manifold} --epochs 8 --links 20 --out run"
    assert predict(flags.split())["auc"] > 0.95
    with (files / "run/links.csv").open(encoding="utf-8-sig") as file:
        _, *rows = csv.reader(file)
    pairs = {tuple(sorted(int(name.removeprefix("'=n")) for name in row[:2])) for row in rows}
    assert len(pairs) == 20 and not pairs & set(map(tuple, EDGES.tolist()))
    assert all(GROUPS[a] == GROUPS[b] for a, b in pairs)
    assert len(np.load("run/embeddings.npy")) == len(np.load("run/names.npy")) == 60


def test_the_features_may_have_other_columns_in_any_order(files):
    def read(flags):
        return graphs.load_graph(build_parser().parse_args(["edges.csv", *flags.split()]))

    rows = [f"{1000 * (g % 2)},{g // 2},checked,7,=n{i}" for i, g in enumerate(GROUPS)]
    (files / "moved.csv").write_text("\n".join(["a,b,remarks,c,name", *rows]))
    frame = pd.read_csv("features.csv")
    frame.to_csv("indexed.csv")
    frame.set_index("name").to_parquet("indexed.parquet")
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame(EDGES).to_excel(book, sheet_name="edges")
        frame.assign(name=frame["name"].str[2:].astype(int)).to_excel(book, sheet_name="nodes")
    expected = read("--features features.csv").features
    for flags in ("moved.csv --name-column name", "indexed.csv", "indexed.parquet"):
        assert np.array_equal(read(f"--features {flags}").features, expected)
    flags = ["book.xlsx", "--sheet", "edges", "--features", "book.xlsx"]
    with pytest.raises(InputError, match="choose one with --features-sheet"):
        graphs.load_graph(build_parser().parse_args(flags))
    graph = graphs.load_graph(build_parser().parse_args([*flags, "--features-sheet", "2"]))
    assert np.array_equal(graph.features, expected) and len(graph.edges) == len(EDGES)


def test_no_held_out_edge_carries_a_message_or_counts_in_a_degree(files, monkeypatch):
    folder, calls, forward = files / "graphs" / "airport", [], Encoder.forward
    folder.mkdir(parents=True)
    np.savez(folder / "features.npz", features=np.eye(6)[GROUPS])
    lines = "".join(f"{a}\t{b}\n" for a, b in EDGES)
    (folder / "edges.tsv.gz").write_bytes(gzip.compress(lines.encode()))
    monkeypatch.setattr(Encoder, "forward", lambda *a: calls.append(a[1:]) or forward(*a))
    predict(["--dataset", "airport", "--data", ".", "--epochs", "2", "--out", "run"])
    split = graphs.split_edges(graphs.AttributedGraph(list(range(60)), EDGES, None), 0)
    train, validation, test = (set(graphs.keys_of(pairs, 60).tolist()) for pairs in split)
    assert len(train | validation | test) == sum(map(len, split))
    assert len(set(graphs.keys_of(torch.tensor(EDGES), 60).tolist()) & test) == len(test) / 2
    for features, edges in calls[:-1]:  # the last call writes the outputs, from all edges
        assert set(graphs.keys_of(edges, 60).tolist()) <= train
        assert (
            features[:, 6:12].argmax(1).equal(edges.flatten().bincount(minlength=60).clamp_max(5))
        )


def test_a_broken_run_resumes_to_the_same_result(files, monkeypatch):
    flags, save = ["edges.csv", "--epochs", "4", "--dropout", "0.2", "--out"], Run.save
    predict([*flags, "whole"])

    def interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "save", interrupt)
        predict([*flags, "broken"])
    predict([*flags, "broken"])
    assert np.array_equal(np.load("whole/embeddings.npy"), np.load("broken/embeddings.npy"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("edges.csv --features short.csv", "has no row for the node '=n0'"),
        ("edges.csv --features twice.csv", "two rows for the node '=n0'"),
        ("few.csv --header no", "the graph has 2 edges"),
        ("edges.csv --dataset cora", "not both"),
        ("--features features.csv", "needs a file of edges"),
        ("--dataset cora --data .", "must hold features.npz"),
        ("edges.csv --batch-size 500", "half of the training edges"),
        ("edges.csv --dropout 1", "under 1"),
    ],
)
def test_bad_input_is_named_before_any_output(files, flags, message):
    *rows, last = (files / "features.csv").read_text().splitlines(keepends=True)
    (files / "short.csv").write_text("".join(rows))
    (files / "twice.csv").write_text("".join([*rows, last, "\n", last]))
    (files / "few.csv").write_text("a,b\nb,c\n")
    with pytest.raises(InputError, match=message):
        predict([*flags.split(), "--out", "run"])
    assert not (files / "run").exists()


@pytest.mark.quick_for("lorentz-vit")
@pytest.mark.parametrize("model", TRANSFORMERS)
def test_each_transformer_learns(model, bars, tmp_path):
    flags = f"--model {model} --data {bars} --out {tmp_path} --embedding-dim 16 --batch-size 16"
    assert classify([*flags.split(), "--epochs", "4"])["accuracy"] > 0.9
    with pytest.raises(InputError, match="is for the ResNets"):
        classify([*flags.split(), "--hyperbolicity"])


@pytest.mark.slow
def test_a_transformer_sees_the_last_pixel_of_any_image():
    images = torch.randn(2, 3, 9, 14, requires_grad=True)
    VisionTransformer(images.shape[1:], 5, hm.Lorentz())(images).sum().backward()
    assert images.grad[..., -1, -1].ne(0).all()
