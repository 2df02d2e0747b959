"""Format 2 names the model in a state dict, and keeps a master of a table in half precision."""

import pickle
from pathlib import Path

import pytest
import torch

import hypermath as hm

from ..support import close

FIRST, SECOND = (Path(__file__).with_name(f"format-{number}") for number in (1, 2))


def build(model=hm.PoincareBall):
    table = hm.nn.Embedding(4, 2, manifold=model(0.3), std=0.5, dtype=torch.bfloat16)
    return table, hm.optim.RiemannianAdam(table.parameters())


def step(table, optimizer):
    optimizer.zero_grad()
    table(torch.arange(4)).sum().backward()
    optimizer.step()
    return optimizer.state[table.weight]["master"]


def test_a_table_in_half_precision_continues_from_its_master():
    saved, (table, optimizer) = torch.load(SECOND / "half-table.pt"), build()
    table.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    assert table.manifold.get_extra_state().equal(saved["model"]["manifold._extra_state"])
    close(step(table, optimizer), saved["after one more step"], 1e-6)
    with pytest.raises(ValueError, match="saved on PoincareBall"):
        build(hm.Klein)[0].load_state_dict(saved["model"])


def test_pickled_points_keep_their_guard():
    module = pickle.loads((SECOND / "bare-points.pickle").read_bytes())
    assert module[0].tolist() == [0.5, 0.25]
    assert type(module.to("meta")[0]) is hm.ManifoldParameter


def test_a_table_that_format_1_pickled_gains_the_guard():
    table = pickle.loads((FIRST / "objects.pickle").read_bytes())["table"]
    state = table.state_dict() | {"manifold._extra_state": hm.HalfSpace().get_extra_state()}
    state["weight"], before = torch.zeros_like(table.weight), table.weight.detach().clone()
    with pytest.raises(ValueError, match="saved on HalfSpace"):
        table.load_state_dict(state)
    assert table.weight.equal(before)


def test_a_table_whose_k_was_learned_through_zero_opens():
    saved = torch.load(SECOND / "stereographic.pt", weights_only=False)
    loaded = hm.nn.Embedding(4, 2, manifold=hm.Stereographic(learnable=True))
    loaded.load_state_dict(saved["state"])
    for table in (loaded, saved["table"]):
        assert table.manifold.k == -0.25
        close(table(torch.arange(4)), saved["points"], 1e-6)
        close(table.manifold.cdist(saved["points"]), saved["distances"], 1e-6)
    with pytest.raises(ValueError, match="saved on Stereographic"):
        build()[0].load_state_dict(saved["state"])


def test_pickles_of_geoopts_classes_open():
    for x, distance in pickle.loads((SECOND / "geoopt-classes.pickle").read_bytes()):
        for own in (x, pickle.loads(pickle.dumps(x))):
            close(own.manifold.dist(own[0], own[1]), distance, 1e-6)
