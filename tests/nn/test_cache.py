"""The decoder layer and the stacks, and generating with a cache."""

import copy
from itertools import accumulate, pairwise

import pytest
import torch
from torch import nn
from torch.nn import functional

import hypermath as hm
from hypermath.nn import KeyValueCache

from ..support import F64, close
from . import literal
from .test_attention import C, ambient, assert_same, literal_heads, masks, points, shaken
from .test_attention_far import LATER, assert_right, by_pairs, group, heads

PIECES = [[40], [1] * 40, [5, 1, 0, 1, 20, 2, 11], [0, 39, 1]]


def spans(pieces):
    return [slice(*ends) for ends in pairwise(accumulate(pieces, initial=0))]


def stack_of(lorentz, kind="Encoder", **options):
    options = {"batch_first": True, "num_kv_heads": 2, "rotary": True} | options
    make = getattr(hm.nn, f"LorentzTransformer{kind}Layer")
    layer = make(16, 4, 8, manifold=lorentz, **options)
    norm = hm.nn.LorentzLayerNorm(16, manifold=lorentz)
    return shaken(getattr(hm.nn, f"LorentzTransformer{kind}")(layer, 2, norm)).eval()


def generate(stack, x, pieces, cache=None):
    cache = cache or KeyValueCache()
    return torch.cat([stack(x[:, own], is_causal=True, cache=cache) for own in spans(pieces)], 1)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_decoder_layer_is_the_literal_formula(lorentz, norm_first):
    options = {"batch_first": True, "norm_first": norm_first, "rotary": True, "manifold": lorentz}
    layer = shaken(hm.nn.LorentzTransformerDecoderLayer(6, 2, 7, **options)).eval()
    tgt, memory = points(lorentz, 2, 5, 6), points(lorentz, 2, 3, 6)
    mask, later, seen = torch.randn(5, 3, dtype=F64), masks("causal")[1], ambient(memory, lorentz)

    def norm(x, part):
        return literal.point(functional.layer_norm(x[..., 1:], [6], part.weight, part.bias), C)

    def feed_forward(x):
        hidden = literal.point(literal.linear(x, layer.linear1, C)[..., 1:].relu(), C)
        return literal.linear(hidden, layer.linear2, C)

    branches = (
        lambda x: literal_heads(layer.self_attn, x, x, x, later),
        lambda x: literal_heads(layer.multihead_attn, x, seen, seen, mask),
        feed_forward,
    )
    x = ambient(tgt, lorentz)
    for place, branch in enumerate(branches, 1):
        part, residual = getattr(layer, f"norm{place}"), getattr(layer, f"residual{place}")
        x = literal.residual(x, branch(norm(x, part) if norm_first else x), residual, C)
        x = x if norm_first else norm(x, part)
    found = layer(tgt, memory, memory_mask=mask, tgt_is_causal=True)
    assert_same(found, x, [tgt, memory, *layer.parameters()], lorentz)
    assert not layer.multihead_attn.rotary


@pytest.mark.parametrize("kind", ["Encoder", "Decoder"])
def test_a_stack_is_torchs_stack_of_the_layer_with_one_c(kind):
    lorentz = hm.Lorentz(learnable=True)
    stack = stack_of(lorentz, kind)
    assert {part for part in stack.modules() if isinstance(part, hm.Manifold)} == {lorentz}
    extra = {"enable_nested_tensor": False} if kind == "Encoder" else {}
    twin = getattr(nn, f"Transformer{kind}")(stack.layers[0], 2, stack.norm, **extra).eval()
    twin.load_state_dict(stack.state_dict())
    x, mask, padding = points(lorentz, 2, 5, 16), torch.randn(5, 5), torch.randn(2, 5)
    given = (x, mask, padding)
    if kind == "Decoder":
        given = x, x.flip(1), mask, mask.T, padding, padding.flip(0)
    close(stack(*given), twin(*given))
    assert not stack.layers[0].linear1.weight.equal(stack.layers[1].linear1.weight)


def test_a_stack_refuses_a_second_c_and_a_wrong_layer():
    layer = hm.nn.LorentzTransformerEncoderLayer(4, 2, 4, manifold=hm.Lorentz())
    hm.nn.LorentzTransformerEncoder(layer, 2, hm.nn.LorentzLayerNorm(4, manifold=hm.Lorentz()))
    for other in (hm.Lorentz(2.0), hm.Lorentz(learnable=True), hm.Lorentz(store_time=False)):
        with pytest.raises(ValueError, match="a stack has one c"):
            hm.nn.LorentzTransformerEncoder(layer, 2, hm.nn.LorentzLayerNorm(4, manifold=other))
    with pytest.raises(TypeError, match="must be a LorentzTransformerDecoderLayer"):
        hm.nn.LorentzTransformerDecoder(layer, 2)
    with pytest.raises(ValueError, match="num_layers"):
        hm.nn.LorentzTransformerEncoder(layer, 0)


@pytest.mark.parametrize(
    ("pieces", "options"),
    [
        *((pieces, {}) for pieces in PIECES),
        (PIECES[2], {"num_kv_heads": None, "rotary": False}),
        (PIECES[2], {"exact": False}),
    ],
)
def test_pieces_equal_the_whole_pass_with_its_gradients(lorentz, pieces, options):
    stack, x = stack_of(lorentz, **options), points(lorentz, 3, 40, 16)
    with torch.no_grad():
        close(generate(stack, x, pieces), stack(x, is_causal=True))
    found, expected = generate(stack, x, pieces), stack(x, is_causal=True)
    leaves = [x, *stack.parameters()]
    both = (torch.autograd.grad(y.sin().sum(), leaves) for y in (found, expected))
    torch.testing.assert_close(*both, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("pieces", PIECES[2:], ids=len)
@pytest.mark.parametrize("form", ["whole", "new", "only where needed"])
@torch.no_grad()
def test_padding_covers_all_keys_or_the_new_ones(lorentz, pieces, form):
    stack, x, cache = stack_of(lorentz), points(lorentz, 3, 40, 16), KeyValueCache()
    padding, found = torch.zeros(3, 40, dtype=torch.bool), []
    padding[0, 6:9] = padding[1, 30] = True
    padding[2, :3] = form != "only where needed"
    for own in spans(pieces):
        mask = padding[:, : own.stop] if form == "whole" else padding[:, own]
        mask = None if form == "only where needed" and not mask.any() else mask
        found.append(stack(x[:, own], None, mask, True, cache))
    close(torch.cat(found, 1), stack(x, None, padding, True))


@torch.no_grad()
def test_a_padded_prompt_continues_as_it_would_alone(lorentz):
    stack, x, cache = stack_of(lorentz), points(lorentz, 2, 12, 16), KeyValueCache()
    stack(x[:, :8], None, torch.arange(8) < torch.tensor([[0], [5]]), True, cache)
    close(generate(stack, x[:, 8:], [1] * 4, cache)[1], stack(x[1, 5:], is_causal=True)[3:])


@pytest.mark.parametrize("pieces", PIECES[2:], ids=len)
@pytest.mark.parametrize("memory_is_causal", [False, True])
@torch.no_grad()
def test_a_decoder_generates_and_projects_its_memory_once(lorentz, pieces, memory_is_causal):
    stack, cache, calls = stack_of(lorentz, "Decoder", batch_first=False), KeyValueCache(), []
    x, memory = points(lorentz, 40, 3, 16), points(lorentz, 9, 3, 16)
    options = {
        "memory_key_padding_mask": torch.arange(9) >= torch.tensor([[9], [4], [1]]),
        "memory_is_causal": memory_is_causal,
        "tgt_is_causal": True,
    }
    expected = stack(x, memory, **options)
    stack.layers[1].multihead_attn.k_proj.register_forward_hook(lambda *_: calls.append(1))
    found = [stack(x[own], memory, **options, cache=cache) for own in spans(pieces)]
    close(torch.cat(found), expected)
    assert len(calls) == 1 + (pieces[0] == 0) and cache.length == 40


@pytest.mark.parametrize("in_place", [False, True])
@torch.no_grad()
def test_another_memory_is_projected_anew(lorentz, in_place):
    layer, cache = stack_of(lorentz, "Decoder").layers[0], KeyValueCache()
    x, memory, other = points(lorentz, 3, 2, 5, 16)
    layer(x[:, :4], memory, tgt_is_causal=True, cache=cache)
    found = layer(x[:, 4:], memory.copy_(other) if in_place else other, cache=cache)
    close(found, layer(x, other, tgt_is_causal=True)[:, 4:])


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("extra", [False, True])
@torch.no_grad()
def test_masks_weights_and_extra_keys_under_a_cache(lorentz, need_weights, extra):
    arguments = 8, 4, 0.0, True, extra, extra
    layer = shaken(hm.nn.LorentzMultiheadAttention(*arguments, manifold=lorentz, num_kv_heads=2))
    x, mask, cache = points(lorentz, 7, 3, 8), torch.randn(12, 7, 7, dtype=F64), KeyValueCache()
    expected, weights = layer(x, x, x, attn_mask=mask, is_causal=True)
    for own in spans([3, 1, 3]):
        given = None, need_weights, mask[:, own, : own.stop]
        found, seen = layer(*[x[own]] * 3, *given, is_causal=True, cache=cache)
        close(found, expected[own])
        if need_weights:
            close(seen[..., : own.stop], weights[:, own, : own.stop])


@pytest.mark.parametrize(
    ("dtype", "radius"),
    [*((torch.float32, r) for r in (1, 5, 9, 15)), (F64, 14), (torch.bfloat16, 3)],
    ids=str,
)
@pytest.mark.parametrize("far", [slice(None), slice(0, 4), slice(6, 8)], ids=str)
def test_cached_attention_is_right_at_any_radius(lorentz, dtype, radius, far):
    """Far tokens come before near ones, or after them."""
    layer = heads(lorentz).to(dtype)
    x = group(lorentz, 0, 2, 12, 8, dtype=dtype).detach()
    x[:, far] = group(lorentz, radius, 2, 12, 8, dtype=dtype).detach()[:, far]

    def in_pieces():
        cache, options = KeyValueCache(), {"need_weights": False, "is_causal": True}
        parts = x.split([3, 1, 1, 2, 1, 4], 1)
        return torch.cat([layer(z, z, z, **options, cache=cache)[0] for z in parts], 1)

    with torch.no_grad():
        in_place = in_pieces()
    x.requires_grad_()
    found = in_pieces()
    close(in_place, found, 8 * torch.finfo(dtype).eps)
    assert_right(lorentz, found, by_pairs(lorentz, *[x.double()] * 3, LATER), [x], radius)


@pytest.mark.parametrize("radius", [1, 5])
@torch.no_grad()
def test_steps_move_the_keys_only_when_their_room_is_full(lorentz, radius, monkeypatch):
    layer, cache, addresses = heads(lorentz), KeyValueCache(), []
    kernel = functional.scaled_dot_product_attention
    monkeypatch.setattr(
        functional,
        "scaled_dot_product_attention",
        lambda q, k, *args, **kwargs: addresses.append(k) or kernel(q, k, *args, **kwargs),
    )
    for x in group(lorentz, radius, 1, 100, 8).split(1, 1):
        layer(x, x, x, need_weights=False, cache=cache)
    assert len(addresses) == 100 and len({k.data_ptr() for k in addresses}) <= 6


def test_modes_may_change_between_steps(lorentz):
    stack, x, cache = stack_of(lorentz), points(lorentz, 2, 8, 16), KeyValueCache()
    ways = [torch.inference_mode] * 2 + [torch.no_grad, torch.enable_grad, torch.no_grad]
    found = []
    for place, way in enumerate([*ways, hm.validate, hm.reference_mode, torch.no_grad]):
        with way():
            found.append(stack(x[:, place : place + 1], is_causal=True, cache=cache))
    found[3].sum().backward()
    close(torch.cat(found, 1), stack(x, is_causal=True))


@torch.no_grad()
def test_a_copy_of_the_cache_goes_its_own_way(lorentz):
    stack, cache = stack_of(lorentz), KeyValueCache()
    x, y = points(lorentz, 2, 2, 8, 16)
    y[:, :4] = x[:, :4]
    generate(stack, x, [3, 1], cache)
    other = copy.deepcopy(cache)
    for place in range(4, 8):
        for z, own in ((x, cache), (y, other)):
            found = stack(z[:, place : place + 1], cache=own)
            close(found[:, 0], stack(z, is_causal=True)[:, place])


@pytest.mark.parametrize("exact", [False, True])
@torch.no_grad()
def test_generating_under_autocast_and_in_an_empty_batch(lorentz, exact):
    stack, x = stack_of(lorentz, exact=exact).float(), points(lorentz, 2, 8, 16).float()
    with torch.autocast("cpu", torch.bfloat16):
        found = generate(stack, x, [4, 1, 3])
    assert found.dtype == torch.float32
    close(found, stack(x, is_causal=True), 0.15)
    assert generate(stack, x[:0], [4, 1, 3]).shape == (0, *x.shape[1:])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Encoder", "Decoder"])
@torch.no_grad()
def test_a_compiled_stack_generates(kind):
    lorentz, cache = hm.Lorentz(store_time=False), KeyValueCache()
    stack, x = stack_of(lorentz, kind), torch.randn(2, 16, 16, dtype=F64)
    del stack.layers[1]
    given = (None, None, True) if kind == "Encoder" else (x.flip(1), *[None] * 4, True)
    compiled = torch.compile(stack, backend="eager", fullgraph=True)
    found = [compiled(z.clone(), *given, cache=cache) for z in x.split([4, *[1] * 12], 1)]
    close(torch.cat(found, 1), stack(x, *given))


def test_transforms_and_an_audit_follow_a_cache(lorentz):
    stack, x = stack_of(lorentz), points(lorentz, 2, 6, 16)
    direction = torch.randn_like(x)
    runs = lambda x: generate(stack, x, [3, 1, 2]), lambda x: stack(x, is_causal=True)
    close(*(torch.func.jvp(run, (x,), (direction,))[1] for run in runs))
    stack.float()
    assert hm.precision.audit(runs[0], x.float()).error < 1e-3


@torch.no_grad()
def test_a_cache_serves_one_batch_and_one_stack(lorentz):
    stack, other, cache = stack_of(lorentz), stack_of(lorentz), KeyValueCache()
    x = points(lorentz, 3, 6, 16)
    stack(x[:, :4], is_causal=True, cache=cache)
    with pytest.raises(ValueError, match=r"holds a batch of 3 .* got a batch of 1"):
        stack(x[:1, 4:], cache=cache)
    for foreign in (other, other.layers[0], copy.deepcopy(stack)):
        with pytest.raises(ValueError, match="another stack"):
            foreign(x[:, 4:], cache=cache)
    with pytest.raises(ValueError, match=r"shape \(3, 6\) or \(3, 2\)"):
        stack(x[:, 4:], None, torch.zeros(3, 5), cache=cache)
    with pytest.raises(TypeError, match="must be a KeyValueCache"):
        stack(x, cache={})
    close(stack(x[:, 4:], is_causal=True, cache=cache), stack(x, is_causal=True)[:, 4:])


@torch.no_grad()
def test_a_cache_that_a_failed_call_left_half_filled_is_refused(lorentz):
    stack, x, cache = stack_of(lorentz, "Decoder"), points(lorentz, 3, 6, 16), KeyValueCache()
    with pytest.raises(ValueError, match="attn_mask must have the shape"):
        stack(x, x, memory_mask=torch.zeros(2, 2), cache=cache)
    with pytest.raises(ValueError, match="an earlier call failed"):
        stack(x, x, cache=cache)
