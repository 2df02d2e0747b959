"""Grouped heads, torch's causal masks, a scale and a c for each head, and rotary positions."""

import pytest
import torch
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

import hypermath as hm
from hypermath.nn._attention import products
from hypermath.nn._attention.rotary import RotaryTable, with_positions
from hypermath.nn.functional import lorentz_attention

from ..support import F64, close
from . import literal
from .test_attention import C, ambient, assert_same, literal_heads, points, shaken
from .test_attention_far import COMPILERS, TRACES, assert_right, by_pairs, group


@pytest.mark.parametrize(("queries", "keys"), [(3, 5), (5, 5), (5, 3), (1, 4)])
@pytest.mark.parametrize("make", [causal_lower_right, causal_upper_left])
@pytest.mark.filterwarnings("ignore:Lower right causal bias")
def test_torchs_causal_masks_are_their_triangles(lorentz, make, queries, keys):
    q, k = points(lorentz, 2, queries, 4), points(lorentz, 2, keys, 4)
    offset = keys - queries if make is causal_lower_right else 0
    mask, seen = make(queries, keys), torch.ones(queries, keys, dtype=torch.bool).tril(offset)
    close(*(lorentz_attention(q, k, k, own, manifold=lorentz) for own in (mask, seen)))
    layer = hm.nn.LorentzMultiheadAttention(4, 2, batch_first=True, dtype=F64, manifold=lorentz)
    close(*(layer(q, k, k, attn_mask=own)[0] for own in (mask, ~seen)))


def test_neighbouring_heads_share_their_keys_and_values(lorentz):
    q, k, v = (points(lorentz, 2, heads, 5, 4) for heads in (6, 2, 3))
    shared = q, k[:, [0, 0, 0, 1, 1, 1]], v[:, [0, 0, 1, 1, 2, 2]]
    expected = literal.attention(*(ambient(x, lorentz) for x in shared), 0.5, 0, C)
    found = lorentz_attention(q, k, v, enable_gqa=True, manifold=lorentz)
    assert_same(found, expected, [q, k, v], lorentz)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("shape", [(), (1,), (3,), (3, 1, 1), (2, 3, 1, 1)], ids=str)
def test_a_tensor_scale_gets_its_gradient(lorentz, shape, plain, monkeypatch):
    monkeypatch.setattr(products, "_LARGE", 0)
    x, scale = points(lorentz, 2, 3, 5, 4), torch.rand(shape, dtype=F64, requires_grad=True)
    with hm.reference_mode(plain):
        found = lorentz_attention(x, x, x, scale=scale, manifold=lorentz)
    column = scale.view(-1, 1, 1) if scale.dim() == 1 else scale
    expected = literal.attention(*[ambient(x, lorentz)] * 3, column, 0, C)
    assert_same(found, expected, [x, scale], lorentz)


class ByHead(torch.nn.Module):
    def __init__(self, store_time):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor([0.3, 1.0, 2.0]))
        self.c = torch.nn.Parameter(torch.tensor([0.25, 1.0, 3.0]))
        self.manifold = hm.Lorentz(self.c, store_time=store_time)

    def forward(self, x):
        return lorentz_attention(x, x, x, scale=self.scale, manifold=self.manifold)


@pytest.mark.filterwarnings("ignore:The .grad attribute")
@pytest.mark.parametrize("trace", ["eager", *COMPILERS, "vmap"])
def test_each_head_has_its_own_c_and_scale_at_any_radius(trace):
    module, traced = ByHead(store_time=trace == "eager"), None
    heads = [hm.Lorentz(c, store_time=module.manifold.store_time) for c in module.c.double()]
    for radius in (0, 5, 12):
        x = torch.stack([group(own, radius, 2, 12, 8) for own in heads], 1).detach()
        if traced is None:
            traced = module if trace == "eager" else TRACES[trace](module, x)
        x.requires_grad_()
        for place, own in enumerate(heads):
            own, z = hm.Lorentz(module.c[place], store_time=own.store_time), x[:, place].double()
            squares = own.lorentzian_dist2(z.unsqueeze(-2), z.unsqueeze(-3))
            bias = squares * (8**-0.5 - module.scale[place].double())
            leaves = [x] if trace == "export" else [x, module.scale, module.c]
            assert_right(own, traced(x)[:, place], by_pairs(own, z, z, z, bias), leaves, radius)


def test_a_bad_c_spoils_its_own_head_only():
    lorentz, x = hm.Lorentz(torch.tensor([1.0, -1.0]), store_time=False), torch.randn(5, 3)
    found = lorentz_attention(x, x, x, manifold=lorentz)
    close(found[0], literal.attention(*[literal.point(x, 1)] * 3, 3**-0.5, 0, 1)[:, 1:], 1e-5)
    assert found[1].isnan().all()
    with hm.validate():
        with pytest.raises(ValueError, match=r"c\[1\] must"):
            lorentz_attention(x, x, x, manifold=lorentz)
        lorentz = hm.Lorentz(torch.tensor([1.0, 2.0]))
        x = lorentz.from_space(torch.randn(5, 2, 3)).transpose(0, 1)
        found = lorentz_attention(x, x, x, manifold=lorentz)
    close(found[1], literal.attention(*[x[1]] * 3, 3**-0.5, 0, 2), 1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"attn_mask": causal_lower_right(3, 5)}, "causal for 3 queries and 5 keys"),
        ({"scale": torch.ones(5)}, "one entry for each head"),
        ({"scale": torch.ones(4, 5, 1)}, "one entry for each head"),
        ({"k": torch.ones(3, 5, 4), "enable_gqa": True}, "must divide those of q"),
        ({"manifold": hm.Lorentz(torch.ones(3), store_time=False)}, "broadcast"),
    ],
)
def test_bad_arguments_are_named(change, message):
    given = dict.fromkeys("qkv", torch.ones(4, 5, 4)) | {"manifold": hm.Lorentz(store_time=False)}
    with pytest.raises(ValueError, match=message):
        lorentz_attention(**given | change)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"num_kv_heads": 3}, ValueError, "must divide num_heads"),
        ({"num_kv_heads": 0}, ValueError, "num_kv_heads"),
        ({"rotary": 500.0}, TypeError, "True or False"),
        ({"rotary": True, "add_bias_kv": True}, ValueError, "no position"),
    ],
)
def test_bad_options_of_the_layer_are_named(options, error, message):
    with pytest.raises(error, match=message):
        hm.nn.LorentzMultiheadAttention(8, 4, manifold=hm.Lorentz(), **options)


@pytest.mark.parametrize("n", [1, 4, 5])
@pytest.mark.parametrize(("kv_heads", "rotary"), [(4, True), (2, True), (1, False)])
def test_groups_and_positions_are_the_literal_formula(lorentz, n, kv_heads, rotary):
    options = {"num_kv_heads": kv_heads, "rotary": rotary, "add_bias_kv": not rotary}
    layer = hm.nn.LorentzMultiheadAttention(4 * n, 4, batch_first=True, manifold=lorentz, **options)
    q, k = points(lorentz, 2, 3, 4 * n), points(lorentz, 2, 5, 4 * n)
    found, _ = shaken(layer)(q, k, k)
    expected = literal_heads(layer, *(ambient(x, lorentz) for x in (q, k, k)), torch.zeros(3, 5))
    assert layer.k_proj.out_features == kv_heads * n
    assert_same(found, expected, [q, k, *layer.parameters()], lorentz)


@pytest.mark.parametrize("shift", [1, 5000])
def test_shifting_all_positions_changes_no_weight(lorentz, shift):
    layer = hm.nn.LorentzMultiheadAttention(16, 2, manifold=lorentz, rotary=True)
    x, cache = lorentz.from_space(torch.randn(6, 16)), hm.nn.KeyValueCache()
    before = lorentz.origin(shift, 16)
    layer(x[:1], before, before, torch.ones(shift, dtype=torch.bool), cache=cache)
    weights = layer(x, x, x, cache=cache)[1]
    close(weights[:, shift:], layer(x, x, x)[1], 1e-6)
    assert not weights[:, shift:].allclose(layer(*[x.flip(0)] * 3)[1].flip(0, 1), atol=1e-3)


def test_far_positions_keep_their_digits():
    x, upcoming = torch.randn(1, 40, 1, 8), RotaryTable()
    for first in (10**7, 10**7 + 20, 10**7 + 40, 3):
        (found,) = with_positions(upcoming, first, x)
        close(found[0, :, 0].double(), literal.rotary(x[0, :, 0].double(), first), 3e-7)
