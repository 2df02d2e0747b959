"""The taxonomy example, from its flags to its files."""

import json

import numpy as np
import pytest
import torch
from hypermath.examples.common.cli import InputError
from hypermath.examples.common.run import Run
from hypermath.examples.taxonomy.instruments import builtin_graph
from hypermath.examples.taxonomy.main import main as embed

import hypermath as hm


def test_the_built_in_taxonomy_is_the_estimators(tmp_path):
    flags = f"--out {tmp_path} --manifold lorentz --curvature 2 --dim 5 --epochs 40 --lr 0.2"
    metrics, points = embed(flags.split()), np.load(tmp_path / "embeddings.npy")
    assert metrics["map"] > 0.95 and metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["manifold"], metrics["curvature"]) == ("lorentz", 2)
    model = hm.embedding.HierarchyEmbedding(5, hm.Lorentz(2), random_state=0, epochs=40, lr=0.2)
    assert np.array_equal(model.fit(builtin_graph().edges).embedding_, points)
    assert "double bass" in np.load(tmp_path / "names.npy")
    assert "double bass" in (tmp_path / "disk.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("last", "flags", "links"), [("n7,n0", "", 8), ("n7,n8", "--undirected", 16)]
)
def test_a_cycle_and_an_undirected_graph_train_in_batches(last, flags, links, tmp_path):
    (tmp_path / "edges.csv").write_text("".join(f"n{i},n{i + 1}\n" for i in range(7)) + last)
    flags += f" {tmp_path}/edges.csv --header no --out {tmp_path}/out --dim 2 --epochs 60"
    metrics = embed(flags.split())
    assert metrics["edges"] == links and metrics["map"] > 0.6  # chance gives under 0.5
    assert torch.load(tmp_path / "out/checkpoint.pt")["settings"]["batch_size"] == 200


@pytest.mark.quick_for("--batch-size 16")
@pytest.mark.parametrize("flags", ["--dtype float64", "--batch-size 16"])
def test_an_interrupted_run_resumes_exactly(flags, tmp_path, monkeypatch):
    flags, save = f"{flags} --epochs 6 --out {tmp_path}", Run.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    embed(f"{flags}/whole".split())
    with monkeypatch.context() as patch:
        patch.setattr(Run, "save", save_and_stop)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                embed(f"{flags}/broken".split())
    saved = torch.load(tmp_path / "broken/checkpoint.pt")
    assert (saved["epochs"].get("embedding") or saved["model"]["_extra_state"]["epoch"]) == 2
    embed(f"{flags}/broken".split())
    whole, broken = (np.load(tmp_path / f"{name}/embeddings.npy") for name in ("whole", "broken"))
    assert np.array_equal(whole, broken) and (whole.dtype == np.float64) == ("float64" in flags)


def test_swapped_columns_are_settled_by_a_flag_and_a_lone_node_is_kept(tmp_path):
    (tmp_path / "edges.csv").write_text("animal,cat\nanimal,dog\nanimal,eel\nstone,stone\n")
    flags = f"{tmp_path}/edges.csv --header no --out {tmp_path}/out --dim 2 --epochs 1"
    with pytest.raises(InputError, match=r"more roots.*--edge-columns 2,1"):
        embed(flags.split())
    embed(f"{flags} --edge-columns 2,1".split())
    names, points = (np.load(tmp_path / f"out/{name}.npy") for name in ("names", "embeddings"))
    assert sorted(names) == ["animal", "cat", "dog", "eel", "stone"] and len(points) == 5
