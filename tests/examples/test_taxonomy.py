"""The taxonomy example, from its flags to its files."""

import numpy as np
import torch
from hypermath.examples.taxonomy.embedding import reconstruction
from hypermath.examples.taxonomy.main import main as embed
from scipy import sparse

import hypermath as hm


def test_the_built_in_taxonomy(tmp_path):
    metrics = embed(f"--out {tmp_path} --manifold lorentz --dim 5 --epochs 300".split())
    assert metrics["map"] > 0.95
    assert np.load(tmp_path / "embeddings.npy").shape == (metrics["nodes"], 6)
    assert "double bass" in np.load(tmp_path / "names.npy")
    assert "double bass" in (tmp_path / "disk.html").read_text(encoding="utf-8")


def test_reconstruction_scores_by_hand():
    points, links = (
        torch.tensor([[0.0], [0.1], [0.2], [0.3]]),
        sparse.csr_array(([1, 1], ([0, 0], [1, 3])), (4, 4)),
    )
    assert reconstruction(points, hm.PoincareBall(), links) == {
        "map": (1 + 2 / 3) / 2,
        "mean_rank": 1.5,
    }


def test_swapped_columns_of_a_taxonomy_are_pointed_out(tmp_path, capsys):
    (tmp_path / "edges.csv").write_text("animal,cat\nanimal,dog\n")
    embed(f"{tmp_path}/edges.csv --out {tmp_path}/out --dim 2 --epochs 1".split())
    assert "Roots: 2 (cat, dog). Leaves: 1. If the parents come first" in capsys.readouterr().out
