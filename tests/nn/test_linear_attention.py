"""Linear attention against the centroid of all pairs' weights."""

import pytest
import torch

import hypermath as hm
from hypermath.nn._attention import linear
from hypermath.nn.functional import lorentz_linear_attention

from ..support import F64, close
from . import literal
from .test_attention import C, ambient, assert_same, points
from .test_attention_far import F32, TRACES, assert_right, each_trace, group, scattered


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(linear, "_CHUNK", 4)


def by_pairs(manifold, q, k, v, is_causal):
    weights = literal.linear_weights(manifold.space(q), manifold.space(k), is_causal)
    return manifold.centroid(v.unsqueeze(-3).expand(*weights.shape, -1), weights)


@pytest.mark.parametrize("chunk", [4, 64])
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    "shapes",
    [[(2, 150)] * 3, [(64,)] * 3, [(3, 1, 70), (2, 5), (5,)], [(5,), (70,), (2, 70)], [(1,)] * 3],
    ids=str,
)
def test_it_is_the_literal_formula(lorentz, shapes, is_causal, chunk, monkeypatch):
    monkeypatch.setattr(linear, "_CHUNK", chunk)
    q, k, v = (points(lorentz, *shape, n) for shape, n in zip(shapes, (4, 4, 3), strict=True))
    weights = literal.linear_weights(lorentz.space(q), lorentz.space(k), is_causal)
    expected = literal.centroid(weights.unsqueeze(-1) * ambient(v, lorentz).unsqueeze(-3), C)
    found = lorentz_linear_attention(q, k, v, is_causal, manifold=lorentz)
    assert_same(found, expected, [q, k, v], lorentz)


@pytest.mark.usefixtures("short_chunks")
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("make", [group, scattered])
@pytest.mark.parametrize(
    ("dtype", "radius"),
    [*((F32, r) for r in (0.1, 8.5, 14, 19)), *((F64, r) for r in (3, 6, 14, 25))],
    ids=str,
)
def test_values_and_gradients_at_any_radius(lorentz, dtype, radius, make, is_causal):
    x = make(lorentz, radius, 3, 2, 22, 8, dtype=dtype)
    found = lorentz_linear_attention(*x, is_causal, manifold=lorentz)
    assert_right(lorentz, found, by_pairs(lorentz, *x.double(), is_causal), [x], radius)


@pytest.mark.usefixtures("short_chunks")
@pytest.mark.parametrize("is_causal", [False, True])
def test_far_values_broadcast_and_no_keys_give_the_origin(lorentz, is_causal):
    q, k, v = points(lorentz, 3, 1, 14, 4), points(lorentz, 6, 4), group(lorentz, 9, 2, 6, 3)
    v = lorentz.from_space(lorentz.space(v).double())
    with hm.validate():
        found = lorentz_linear_attention(q, k, v, is_causal, manifold=lorentz)
    expected = by_pairs(lorentz, q.expand(3, 2, -1, -1), k, v, is_causal)
    assert lorentz.dist(found, expected).max() < 1e-10
    found = lorentz_linear_attention(q, k[:0], v[:, :0], is_causal, manifold=lorentz)
    assert found.shape == expected.shape and lorentz.space(found).eq(0).all()


@pytest.mark.parametrize("is_causal", [False, True])
def test_what_it_keeps_grows_as_the_length(is_causal):
    lorentz = hm.Lorentz()

    def kept(length):
        x, sizes = lorentz.random_normal(length, 8).requires_grad_(), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            lorentz_linear_attention(x, x, x, is_causal, manifold=lorentz)
        return sum(sizes)

    assert 9 < kept(5120) / kept(512) < 10.1


class Causal(torch.nn.Module):
    def __init__(self, manifold):
        super().__init__()
        self.manifold = manifold

    def forward(self, x):
        return lorentz_linear_attention(x, x, x, True, manifold=self.manifold)


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # torch looks, and hides the warning
@each_trace
def test_a_graph_made_on_near_points_serves_far_ones(trace):
    lorentz = hm.Lorentz(0.7, learnable=True)
    traced = TRACES[trace](Causal(lorentz), group(lorentz, 0, 2, 70, 8))
    for radius in (0, 12) if trace == "export" else (0, 12, 19):
        x = group(lorentz, radius, 2, 70, 8)
        leaves = [x] if trace in ("export", "make_fx") else [x, lorentz.raw_c]
        expected = by_pairs(lorentz, *[x.double()] * 3, True)
        assert_right(lorentz, traced(x), expected, leaves, radius)


@pytest.mark.slow
def test_one_exported_graph_serves_every_length():
    module, sizes = Causal(hm.Lorentz()), [{1: torch.export.Dim.DYNAMIC}]
    x = module.manifold.random_normal(2, 200, 4)
    exported = torch.export.export(module, (x[:, :70].clone(),), dynamic_shapes=sizes).module()
    for length in (9, 128, 200):
        close(exported(x[:, :length]), module(x[:, :length]), 1e-6)


def test_bad_arguments_are_named():
    x, lorentz = torch.ones(5, 4), hm.Lorentz(store_time=False)
    with pytest.raises(ValueError, match="lorentz_linear_attention: q and k must have one"):
        lorentz_linear_attention(x, x[:, 1:], x, manifold=lorentz)
    with pytest.raises(TypeError, match="manifold must be a"):
        lorentz_linear_attention(x, x, x, manifold=hm.PoincareBall())
