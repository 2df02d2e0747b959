"""What the first format stored keeps loading."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypermath.examples.clustering.main import main as cluster
from hypermath.examples.taxonomy.main import main as embed

import hypermath as hm

from ..support import close
from . import stored

FOLDERS = pytest.mark.parametrize(
    "folder", [Path(__file__).with_name("format-1")], ids=lambda f: f.name
)


@FOLDERS
@pytest.mark.parametrize("name", stored.OPTIMIZERS)
def test_a_model_and_its_optimizer_continue(folder, name):
    saved, network = torch.load(folder / f"{name}.pt", weights_only=True), stored.model()
    optimizer = stored.OPTIMIZERS[name](network)
    network.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    close(stored.step_and_predict(network, optimizer), saved["after one more step"], 1e-7)


def test_a_state_dict_differs_from_the_first_format_only_in_the_size_of_its_extra_states():
    def layout(state):
        return [(name, x.dtype, "_extra_state" in name or x.shape) for name, x in state.items()]

    saved = torch.load(Path(__file__).with_name("format-1") / "adam.pt", weights_only=True)
    assert layout(stored.model().state_dict()) == layout(saved["model"])


@FOLDERS
def test_a_pickled_model_continues_and_gains_what_newer_ones_have(folder):
    saved = pickle.loads((folder / "model.pickle").read_bytes())
    network, new = saved["model"], stored.model()
    optimizer = stored.OPTIMIZERS["sgd"](network)
    close(stored.step_and_predict(network, optimizer), saved["after one more step"], 1e-7)
    for listing in (torch.nn.Module.named_buffers, torch.nn.Module.named_modules):
        assert dict(listing(network)).keys() == dict(listing(new)).keys()


@FOLDERS
def test_pickled_estimators_and_parameters(folder):
    saved = pickle.loads((folder / "objects.pickle").read_bytes())
    for estimator, expected in saved["reductions"]:
        np.testing.assert_allclose(estimator.transform(saved["points"]), expected, atol=1e-12)
    assert (
        hm.cluster.dasgupta_cost(saved["hyphc"].linkage_, np.ones((4, 4))) == saved["hyphc"].cost_
    )
    close(saved["table"](torch.arange(3)).data, saved["rows"], 1e-6)
    assert type(saved["table"].weight) is hm.ManifoldParameter


@FOLDERS
def test_a_clustering_checkpoint_embeds_the_same(folder, tmp_path):
    model, rows = str(folder / "clustering.pt"), str(folder / "rows.npy")
    cluster(["--model", model, "--input", rows, "--out", str(tmp_path / "out")])
    np.testing.assert_allclose(
        np.load(tmp_path / "out/embeddings.npy"), np.load(folder / "embeddings.npy"), atol=1e-5
    )


@FOLDERS
def test_an_interrupted_run_still_resumes(folder, tmp_path):
    shutil.copy(folder / "taxonomy.pt", tmp_path / "checkpoint.pt")
    embed(f"--epochs 3 --out {tmp_path}".split())
    np.testing.assert_allclose(
        np.load(tmp_path / "embeddings.npy"), np.load(folder / "taxonomy.npy"), atol=1e-5
    )
