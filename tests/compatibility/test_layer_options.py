"""Pickles of format 2 hold attention's ``exact``, and whether a linear layer stops its results."""

import pickle
from pathlib import Path

import torch

HERE = Path(__file__).parent


def test_layers_keep_their_options():
    stored = pickle.loads((HERE / "format-2" / "layer-options.pickle").read_bytes())
    assert not stored["attention"].exact
    torch.testing.assert_close(stored["converted"](stored["input"]), stored["output"])
    assert stored["output"].norm() > 1e10  # beyond the last radius


def test_older_layers_get_the_defaults():
    path = HERE / "release-0.2.0" / "LorentzTransformerEncoderLayer.pickle"
    layer = pickle.loads(path.read_bytes())
    assert layer.self_attn.exact and layer.linear1.stops
