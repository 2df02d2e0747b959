"""The layers, estimators and runs that each release stored give the answers that they gave."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypermath.examples.clustering import HierarchicalAutoencoder

import hypermath as hm

from ..support import close
from . import release, stored

FOLDERS = sorted(Path(__file__).parent.glob("release-*"))
BETWEEN = Path(__file__).with_name("format-2")  # what was stored between releases


def stored_among(names):
    """A release has only what existed at its time."""
    paths = [folder / f"{name}.pickle" for folder in (*FOLDERS, BETWEEN) for name in names]
    return pytest.mark.parametrize(
        "path", list(filter(Path.exists, paths)), ids=lambda path: f"{path.parent.name}-{path.stem}"
    )


def test_this_version_has_stored_every_layer_with_weights_and_every_estimator():
    folder = Path(__file__).with_name(f"release-{hm.__version__}")
    names = {path.stem for own in (folder, BETWEEN) for path in own.glob("*.pickle")}
    assert names >= {*release.LAYERS, *release.ESTIMATORS}
    first = {type(layer).__name__ for layer in stored.model()}
    first |= {"HoroPCA", "PGA", "TangentPCA", "HypHC"}
    weightless = {"LogMap", "LorentzActivation", "LorentzAvgPool2d", "LorentzAdaptiveAvgPool2d"}
    weightless |= {"KeyValueCache"}
    for part in (hm.nn, hm.cluster, hm.decomposition, hm.embedding, hm.neighbors):
        classes = {name for name in part.__all__ if isinstance(getattr(part, name), type)}
        assert classes <= names | first | weightless


@stored_among(release.LAYERS)
def test_a_layer_opens_from_its_pickle_and_its_state_dict_and_trains_on(path):
    (build, call), saved = release.LAYERS[path.stem], torch.load(path.with_suffix(".pt"))
    layers, later = (pickle.loads(path.read_bytes()), build().double().eval()), []
    layers[1].load_state_dict(saved["model"])
    for layer in layers:
        close(call(layer).detach(), saved["outputs"])
        optimizer = release.optimizer_of(layer)
        optimizer.load_state_dict(torch.load(path.with_suffix(".pt"))["optimizer"])
        later.append(release.step(layer, call, optimizer))
    close(*later, 1e-7)
    assert not later[0].allclose(saved["outputs"])


@stored_among(release.ESTIMATORS)
def test_an_estimator_answers_as_it_did(path):
    model, answers = pickle.loads(path.read_bytes())
    if isinstance(model, hm.embedding.HierarchyEmbedding):
        assert model.add([("novel", "node 1")]).is_ancestor("novel", "node 0")
        children, ancestors = model.nodes_[model.links_.T]
        assert model.is_ancestor(children, ancestors).all()
        assert not model.is_ancestor(ancestors, children).any()
    np.testing.assert_allclose(release.ESTIMATORS[path.stem][1](model), answers, 1e-5, 1e-5)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_interrupted_hierarchy_resumes(folder):
    saved = torch.load(folder / "epoch.pt")
    model = hm.embedding.HierarchyEmbedding(3, random_state=0, epochs=4)
    close(saved["points"], model.fit(release.PAIRS, resume=saved["state"]).embedding_, 1e-3)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_clustering_run_opens_as_an_estimator(folder):
    model = HierarchicalAutoencoder.load(folder / "run")
    np.testing.assert_allclose(model.transform(release.FRAME), model.embedding_, atol=1e-5)
    clusters = pd.read_csv(folder / "run" / "clusters.csv")["cluster"]
    np.testing.assert_array_equal(model.predict(release.FRAME) + 1, clusters)
