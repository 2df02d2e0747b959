"""Torch's encoder around our layer: one c, its copies, and training with the default dropout."""

import copy

import pytest
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel

import hypermath as hm

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")


class TokenModel(nn.Module):
    def __init__(self, lorentz, tokens=16, width=16):
        super().__init__()
        layer = hm.nn.LorentzTransformerEncoderLayer(
            width, 4, 32, batch_first=True, manifold=lorentz
        )
        self.table, self.places = nn.Embedding(tokens, width), nn.Parameter(torch.zeros(12, width))
        self.stack, self.enter = nn.TransformerEncoder(layer, 2), hm.nn.ExpMap(lorentz)
        self.head = hm.nn.LorentzMLR(width, tokens, manifold=lorentz)

    def forward(self, tokens):
        return self.head(self.stack(self.enter(self.table(tokens) + self.places), is_causal=True))


def manifolds(model):
    return {part for part in model.modules() if isinstance(part, hm.Manifold)}


def losses(model, steps):
    """Of Adam at 0.01, on predicting the next of tokens that count in threes."""
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(steps):
        tokens = (torch.randint(16, (8, 1)) + 3 * torch.arange(13)) % 16
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).mT, tokens[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def test_a_token_model_trains_with_the_default_dropout():
    model = TokenModel(hm.Lorentz(learnable=True))
    first, *_, last = losses(model, 40)
    assert last < first / 4 and all(weight.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("learnable", [False, True])
def test_a_stack_shares_the_manifold_and_nothing_else(learnable):
    lorentz = hm.Lorentz(learnable=learnable)
    model = TokenModel(lorentz)
    assert manifolds(model) == {lorentz}
    first, second = (set(layer.parameters()) for layer in model.stack.layers)
    assert first & second == set(lorentz.parameters())


def test_so_does_a_stack_of_the_users_own_blocks():
    ball = hm.PoincareBall(learnable=True)
    block = nn.Sequential(hm.nn.PoincareLinear(4, 4, manifold=ball))
    for kind in (nn.TransformerEncoder, nn.TransformerDecoder):
        assert manifolds(kind(block, 3)) == {ball}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, AveragedModel])
def test_a_copy_has_one_manifold_of_its_own(duplicate):
    lorentz = hm.Lorentz(0.7, learnable=True)
    model = TokenModel(lorentz)
    for part in (model, model.stack, model.stack.layers[0]):
        (own,) = manifolds(duplicate(part))
        assert own.c == lorentz.c and own.raw_c.data_ptr() != lorentz.raw_c.data_ptr()


def test_a_state_of_one_c_keeps_the_manifold_whole():
    lorentz = hm.Lorentz(learnable=True)
    model, state = TokenModel(lorentz), TokenModel(hm.Lorentz(0.3, learnable=True)).state_dict()
    del state["head.manifold.raw_c"]  # as tools that drop tied weights do
    model.load_state_dict(state, strict=False)
    assert manifolds(model) == {lorentz} and lorentz.c == 0.3


@pytest.mark.parametrize("learnable", [False, True])
def test_a_state_with_a_c_for_each_layer_loads_whole(learnable):
    saved, tokens = TokenModel(hm.Lorentz(learnable=learnable)).eval(), torch.randint(16, (2, 12))
    saved.stack.layers = nn.ModuleList(map(copy.deepcopy, saved.stack.layers))
    for layer, value in zip(saved.stack.layers, (0.5, 2.0), strict=True):
        if learnable:
            layer.manifold.raw_c.data.fill_(value)
        else:
            layer.manifold.c = value
    lorentz = hm.Lorentz(learnable=learnable)
    model = TokenModel(lorentz).eval()
    with pytest.warns(RuntimeWarning, match="3 values of c"):
        model.load_state_dict(saved.state_dict())
    assert model(tokens).equal(saved(tokens))
    assert len(manifolds(model)) == 3 and model.head.manifold is lorentz
