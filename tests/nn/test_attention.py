"""Attention, the norms, the residual and the encoder layer, against their literal formulas."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional

import hypermath as hm
from hypermath.nn._attention import products
from hypermath.nn.functional import lorentz_attention

from ..support import F64, close
from . import literal

C = 0.7


def points(manifold, *shape):
    return manifold.random_normal(*shape, std=0.5, dtype=F64).requires_grad_()


def ambient(x, manifold):
    return literal.point(manifold.space(x), C)


def assert_same(fast, slow, inputs, manifold):
    literal.assert_same(fast.movedim(-1, 1), slow.movedim(-1, 1), inputs, manifold)


def shaken(layer):
    for parameter in layer.double().parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return layer


def masks(kind):
    """The options of a call on 5 queries and 5 keys, and what they add to the logits."""
    allowed = (torch.rand(3, 5, 5) < 0.6) | torch.eye(5, dtype=torch.bool)
    added, later = torch.randn(5, 5, dtype=F64), torch.full((5, 5), -math.inf).triu(1)
    return {
        "none": ({}, 0),
        "boolean": ({"attn_mask": allowed}, allowed.log()),
        "floating": ({"attn_mask": added}, added),
        "causal": ({"is_causal": True}, later),
        "both": ({"attn_mask": allowed, "is_causal": True}, later + allowed.log()),
    }[kind]


@pytest.mark.parametrize("route", ["fused", "in parts", "plain"])
@pytest.mark.parametrize("kind", ["none", "boolean", "floating", "causal", "both"])
def test_attention_is_the_literal_formula(lorentz, kind, route, monkeypatch):
    if route == "in parts":
        monkeypatch.setattr(products, "_LARGE", 0)
    inputs, (options, bias) = [points(lorentz, 2, 3, 5, n) for n in (4, 4, 6)], masks(kind)
    with hm.reference_mode(route == "plain"):
        found = lorentz_attention(*inputs, **options, manifold=lorentz)
    expected = literal.attention(*(ambient(x, lorentz) for x in inputs), 0.5, bias, C)
    assert_same(found, expected, inputs, lorentz)


@pytest.mark.parametrize(
    "shapes", [[(3,), (5,), (5,)], [(2, 3), (5,), (5,)], [(2, 1, 2, 3), (4, 1, 5), (1, 5)]]
)
def test_leading_axes_broadcast(lorentz, shapes):
    inputs = [points(lorentz, *shape, 4) for shape in shapes]
    expected = literal.attention(*(ambient(x, lorentz) for x in inputs), 2, 0, C)
    assert_same(lorentz_attention(*inputs, scale=2, manifold=lorentz), expected, inputs, lorentz)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("floating", [False, True])
def test_a_query_that_sees_nothing_gives_the_origin(lorentz, plain, floating):
    x, mask = points(lorentz, 2, 4, 3), torch.ones(4, 4, dtype=torch.bool)
    mask[1] = False
    with hm.reference_mode(plain):
        y = lorentz_attention(x, x, x, mask.log() if floating else mask, manifold=lorentz)
    assert lorentz.space(y)[:, 1].eq(0).all() and lorentz.space(y)[:, 0].ne(0).all()
    assert torch.autograd.grad(y.sum(), x)[0].isfinite().all()
    assert lorentz.space(lorentz_attention(x, x[:, :0], x[:, :0], manifold=lorentz)).eq(0).all()


def test_dropout_leaves_out_keys_and_shrinks_nothing(lorentz):
    q, keys = points(lorentz, 200, 3), points(lorentz, 2, 3)
    y = lorentz_attention(q, keys, keys, dropout_p=0.5, manifold=lorentz)
    outcomes = [*keys, 0, lorentz_attention(q, keys, keys, manifold=lorentz)]
    hits = torch.stack([(lorentz.space(y - x)).norm(dim=-1) < 1e-9 for x in outcomes])
    assert hits.sum(0).eq(1).all() and hits.sum(1).gt(25).all()


@pytest.mark.parametrize(("radius", "limit"), [(1e-3, 1e-9), (1, 1e-6), (3, 1e-4)])
def test_float32_holds_the_manuals_radii(radius, limit):
    lorentz = hm.Lorentz()
    directions = functional.normalize(1 + 0.1 * torch.randn(3, 64, 16), dim=-1)
    inputs = lorentz.from_euclidean(radius * directions)
    exact = literal.attention(*literal.point(inputs[..., 1:].double(), 1), 0.25, 0, 1)
    assert lorentz.dist(lorentz_attention(*inputs, manifold=lorentz).double(), exact).max() < limit


def test_attention_keeps_no_matrix_of_weights():
    lorentz, sizes = hm.Lorentz(), []
    x = lorentz.random_normal(2, 300, 8).requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), lambda t: t):
        lorentz_attention(x, x, x, is_causal=True, manifold=lorentz)
    assert 0 < max(sizes) < 2 * x.numel()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"k": torch.ones(5, 3)}, ValueError, "q and k must have one dimension"),
        ({"v": torch.ones(4, 4)}, ValueError, "k and v one length"),
        ({"q": torch.ones(4)}, ValueError, "q must have"),
        ({"attn_mask": torch.ones(5, 5).long()}, TypeError, "boolean or floating"),
        ({"attn_mask": torch.ones(2, 5, 5)}, ValueError, "must broadcast to"),
        ({"dropout_p": 1.5}, ValueError, "dropout_p"),
        ({"manifold": hm.PoincareBall()}, TypeError, "manifold must be a"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    given = dict.fromkeys("qkv", torch.ones(5, 4)) | {"manifold": hm.Lorentz(store_time=False)}
    with pytest.raises(error, match=message):
        lorentz_attention(**given | change)


def literal_heads(layer, query, key, value, bias):
    """Batch first, on ambient points."""
    q, k, v = (
        literal.linear(x, part, C)[..., 1:]
        for x, part in ((query, layer.q_proj), (key, layer.k_proj), (value, layer.v_proj))
    )
    if layer.bias_k is not None:
        k = torch.cat([k, layer.bias_k.expand(len(k), 1, -1)], 1)
        v = torch.cat([v, layer.bias_v.expand(len(v), 1, -1)], 1)
    k, v = (functional.pad(x, (0, 0, 0, int(layer.add_zero_attn))) for x in (k, v))
    bias = functional.pad(bias, (0, k.shape[1] - key.shape[1]))
    size = layer.embed_dim // layer.num_heads
    heads, (q, k, v) = [], (x.split(size, -1) for x in (q, k, v))
    for place, own in enumerate(q):
        group = place * len(k) // len(q)
        pair = [literal.rotary(x) if layer.rotary else x for x in (own, k[group])]
        head = (literal.point(x, C) for x in (*pair, v[group]))
        heads.append(literal.attention(*head, size**-0.5, bias, C)[..., 1:])
    return literal.linear(literal.point(torch.cat(heads, -1), C), layer.out_proj, C)


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("extra", [False, True])
def test_multihead_attention_is_the_literal_formula(lorentz, extra, need_weights):
    arguments = 6, 2, 0.0, True, extra, extra, 3, 4
    layer = shaken(hm.nn.LorentzMultiheadAttention(*arguments, manifold=lorentz))
    inputs = [points(lorentz, 5, 2, n) for n in (6, 3, 4)]
    padding = torch.tensor([[False] * 5, [False, True, False, False, True]])
    found, weights = layer(*inputs, padding, need_weights, is_causal=True)
    bias = masks("causal")[1] + (~padding).log()[:, None]
    expected = literal_heads(layer, *(ambient(x, lorentz).transpose(0, 1) for x in inputs), bias)
    assert_same(found, expected.transpose(0, 1), [*inputs, *layer.parameters()], lorentz)
    assert (weights is not None) == need_weights


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("average", [False, True])
def test_shapes_and_masks_are_those_of_the_twin(batch, batch_first, average):
    options = {"embed_dim": 6, "num_heads": 3, "batch_first": batch_first, "add_zero_attn": True}
    ours = hm.nn.LorentzMultiheadAttention(**options, manifold=hm.Lorentz(store_time=False))
    q, k = (torch.randn(*((*batch, n) if batch_first else (n, *batch)), 6) for n in (4, 5))
    call = {
        "attn_mask": torch.rand(3 * math.prod(batch), 4, 5) < 0.4,
        "key_padding_mask": torch.rand(*batch, 5) < 0.3,
        "average_attn_weights": average,
    }
    (y, weights), twin = ours(q, k, k, **call), nn.MultiheadAttention(**options)(q, k, k, **call)
    assert y.shape == twin[0].shape and (weights == 0).equal(twin[1] == 0)
    close(weights.sum(-1), twin[1].sum(-1), 1e-5)


@pytest.mark.parametrize("name", ["LayerNorm", "RMSNorm"])
def test_a_norm_is_its_twin_on_the_space_coordinates(lorentz, name):
    layer = shaken(getattr(hm.nn, f"Lorentz{name}")((3, 4), 1e-3, manifold=lorentz))
    x = points(lorentz, 2, 3, 4)
    space = lorentz.space(x)
    space = space - space.mean((1, 2), keepdim=True) * (name == "LayerNorm")
    space = space / (space.square().mean((1, 2), keepdim=True) + 1e-3).sqrt() * layer.weight
    expected = literal.point(space + getattr(layer, "bias", 0), C)
    assert_same(layer(x), expected, [x, *layer.parameters()], lorentz)
    close(torch.func.vmap(layer)(x), layer(x))


def test_the_residual_is_the_literal_formula(lorentz):
    branch = hm.nn.LorentzLinear(3, 3, manifold=lorentz)
    layer, x = shaken(hm.nn.LorentzResidual(branch, manifold=lorentz)), points(lorentz, 4, 3)
    start = ambient(x, lorentz)
    expected = literal.residual(start, literal.linear(start, branch, C), layer, C)
    assert_same(layer(x), expected, [x, *layer.parameters()], lorentz)
    with pytest.raises(TypeError, match="either a branch"):
        layer(x, x)


def test_the_residual_of_a_far_point_and_itself_is_that_point(lorentz):
    x = lorentz.from_euclidean(torch.tensor([9.0, 12.0]))
    close(hm.nn.LorentzResidual(manifold=lorentz)(x, x), x, 2e-7)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_encoder_layer_is_the_literal_formula(lorentz, norm_first):
    options = {"batch_first": True, "norm_first": norm_first, "manifold": lorentz}
    layer = shaken(hm.nn.LorentzTransformerEncoderLayer(6, 2, 7, **options)).eval()
    src, mask = points(lorentz, 2, 5, 6), torch.randn(5, 5, dtype=F64)

    def norm(x, part):
        return literal.point(functional.layer_norm(x[..., 1:], [6], part.weight, part.bias), C)

    def feed_forward(x):
        hidden = literal.point(literal.linear(x, layer.linear1, C)[..., 1:].relu(), C)
        return literal.linear(hidden, layer.linear2, C)

    x = ambient(src, lorentz)
    for branch, part, residual in (
        (lambda x: literal_heads(layer.self_attn, x, x, x, mask), layer.norm1, layer.residual1),
        (feed_forward, layer.norm2, layer.residual2),
    ):
        x = literal.residual(x, branch(norm(x, part) if norm_first else x), residual, C)
        x = x if norm_first else norm(x, part)
    assert_same(layer(src, mask), x, [src, *layer.parameters()], lorentz)
    assert not layer.train()(src, mask).allclose(layer(src, mask))


def test_torchs_encoder_stacks_the_layer_and_keeps_causality(lorentz):
    layer = hm.nn.LorentzTransformerEncoderLayer(6, 2, 7, 0.0, batch_first=True, manifold=lorentz)
    stack = nn.TransformerEncoder(layer.double(), 2, enable_nested_tensor=False).eval()
    x, mask = points(lorentz, 2, 5, 6), nn.Transformer.generate_square_subsequent_mask(5, dtype=F64)
    with torch.no_grad():
        close(stack(x, mask)[:, :3], stack(x[:, :3], mask[:3, :3]))


@pytest.mark.parametrize("dropout", [0.0, 0.2])
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_hooks_see_every_projection_and_change_no_result(lorentz, activation, dropout):
    layer = hm.nn.LorentzTransformerEncoderLayer(6, 2, 7, dropout, activation, manifold=lorentz)
    layer, x, seen = shaken(layer), points(lorentz, 5, 2, 6), []
    with torch.random.fork_rng():
        bare = layer(x)
    for part in layer.modules():
        if isinstance(part, hm.nn.LorentzLinear):
            part.register_forward_hook(lambda _, given, y: seen.append(lorentz.check_point(y)))
    hooked, leaves = layer(x), [x, *layer.parameters()]
    assert len(seen) == 6 and all(valid.all() for valid in seen)
    found, expected = ((y, torch.autograd.grad(y.sin().sum(), leaves)) for y in (bare, hooked))
    torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-10)
