"""Attention far from the origin, on each of its routes."""

import math
from functools import partial

import mpmath
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import normalize

import hypermath as hm
from hypermath._core.products import SlicedProduct
from hypermath._engine import weighted
from hypermath.manifolds import _far_sums
from hypermath.nn._attention import bounds, far, products, routes
from hypermath.nn._attention.weights import draw_dropped
from hypermath.nn.functional import lorentz_attention

from ..precision.test_settings import CutProducts
from ..support import F64, close

F32 = torch.float32
LATER = torch.full((12, 12), -math.inf).triu(1)


def group(manifold, radius, *shape, dtype=F32):
    """Points near enough to share their attention, at a radius in units of 1/√c."""
    unit, n = float(manifold.c.detach()) ** -0.5, shape[-1]
    centre = manifold.from_euclidean(radius * unit * normalize(torch.randn(n, dtype=F64), dim=0))
    x = manifold.mobius_add(
        centre, manifold.random_normal(*shape, std=min(1, unit) * n**-0.5, dtype=F64)
    )
    return x.detach().to(dtype).requires_grad_()


def scattered(manifold, radius, *shape, dtype=F32):
    v = radius * manifold.c**-0.5 * normalize(torch.randn(shape, dtype=F64), dim=-1)
    return manifold.from_euclidean(v).detach().to(dtype).requires_grad_()


def by_pairs(manifold, q, k, v, bias=0):
    """From the row-wise operations in float64, which the accuracy contract covers."""
    q, k, v = (x.double() for x in (q, k, v))
    squares = manifold.lorentzian_dist2(q.unsqueeze(-2), k.unsqueeze(-3))
    weights = (bias - squares / manifold.space(q).shape[-1] ** 0.5).softmax(-1)
    return manifold.centroid(v.unsqueeze(-3).expand(*weights.shape, -1), weights)


def assert_right(manifold, found, expected, leaves, radius):
    """Within a few roundings of a point out there, or within what the fast route leaves."""
    eps = torch.finfo(found.dtype).eps
    limit = eps * 8 * math.cosh(radius + 1) + {F32: 1e-4, F64: 1e-11}.get(found.dtype, 0)
    assert (manifold.dist(found.double(), expected) * manifold.c.sqrt()).max() < limit
    weights = torch.randn_like(found)
    ours, exact = (torch.autograd.grad(y, leaves, weights.to(y)) for y in (found, expected))
    for own, right in zip(ours, exact, strict=True):
        tolerance = 16 * limit if found.dtype == F64 else max(1e-3, 2 * eps)
        assert (own - right).double().norm() <= tolerance * right.double().norm()


@pytest.mark.parametrize("c", [1e-3, 1.0, 30.0])
@pytest.mark.parametrize(
    ("dtype", "radius"),
    [
        *((F32, radius) for radius in (0, 2, 4, 6, 9, 14, 19)),
        *((F64, radius) for radius in (2, 6, 14, 25)),
        (torch.bfloat16, 9),
        (torch.float16, 4),
    ],
    ids=str,
)
def test_values_and_gradients_at_any_radius(c, dtype, radius):
    for store_time, make, own in ((True, group, False), (False, scattered, True)):
        lorentz = hm.Lorentz(c, store_time=store_time)
        x = make(lorentz, radius, 3, 2, 12, 8, dtype=dtype)
        inputs = [x[0]] * 3 if own else list(x)
        found = lorentz_attention(*inputs, is_causal=own, manifold=lorentz)
        expected = by_pairs(lorentz, *(z.double() for z in inputs), LATER if own else 0)
        assert_right(lorentz, found, expected, [x], radius)


@pytest.mark.parametrize("far", range(3))
def test_one_far_input_among_near_ones(lorentz, far):
    inputs = [group(lorentz, 9 * (place == far), 12, 8) for place in range(3)]
    found = lorentz_attention(*inputs, manifold=lorentz)
    assert lorentz.dist(found.double(), by_pairs(lorentz, *inputs)).max() < 3e-3


def test_float64_is_within_a_few_floors_of_mpmath():
    lorentz = hm.Lorentz(store_time=False)
    x = group(lorentz, 25, 6, 4, dtype=F64).detach()
    with mpmath.workdps(80):
        rows = mpmath.matrix([[mpmath.sqrt(1 + mpmath.fdot(r, r)), *r] for r in x.tolist()])
        products = rows * mpmath.diag([-1, 1, 1, 1, 1]) * rows.T
        sums = (products.apply(mpmath.exp) * rows).tolist()
        exact = [[float(v / mpmath.sqrt(t * t - mpmath.fdot(s, s))) for v in s] for t, *s in sums]
    found = lorentz_attention(x, x, x, manifold=lorentz)
    assert lorentz.dist(found, torch.tensor(exact, dtype=F64)).max() < 8 * 2**-52 * x.norm(dim=1)[0]


@pytest.mark.parametrize("n", [64, 128])
def test_random_normal_points(n):
    lorentz = hm.Lorentz()
    q, k, v = lorentz.random_normal(3, 2, 32, n)
    for inputs in ((q, q, q), (q, k, v)):
        found = lorentz_attention(*inputs, manifold=lorentz)
        assert lorentz.dist(found.double(), by_pairs(lorentz, *inputs)).max() < 0.01


@pytest.mark.parametrize("n", [2, 1024])
def test_a_lone_point_comes_back_from_the_last_radius(n):
    lorentz = hm.Lorentz(store_time=False)
    for dtype, radius in ((F32, 20), (F64, 170)):
        x = scattered(lorentz, radius, 12, n, dtype=dtype)
        y = lorentz_attention(x, x, x, manifold=lorentz)
        assert y.equal(x) and torch.autograd.grad(y.sum(), x)[0].eq(1).all()


@pytest.mark.parametrize("mask", [None, (40, 40), (1, 40)])
@pytest.mark.parametrize("is_causal", [False, True])
def test_blocks_of_queries_keep_no_matrix_of_weights(mask, is_causal, monkeypatch):
    monkeypatch.setattr(far, "_BLOCK_PAIRS", 0)
    lorentz, sizes = hm.Lorentz(0.7, learnable=True), []
    x, added = group(lorentz, 10, 3, 40, 4), mask and torch.randn(mask, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()) or t, lambda t: t
    ):
        found = lorentz_attention(x, x, x, added, is_causal=is_causal, manifold=lorentz)
    bias = torch.full((40, 40), -math.inf if is_causal else 0.0).triu(1) + (added if mask else 0)
    leaves = [x, lorentz.raw_c, *([added] if mask else [])]
    assert_right(lorentz, found, by_pairs(lorentz, x, x, x, bias), leaves, 10)
    assert max(sizes) < 3 * 40 * 40 / 2


def test_derivatives_of_every_kind(monkeypatch):
    monkeypatch.setattr(bounds, "_LIMITS", {(F64, F64): 0})
    lorentz = hm.Lorentz(0.7, learnable=True, store_time=False).double()
    x = torch.randn(4, 3, dtype=F64) * torch.arange(4)[:, None]

    def function(x, _):
        return lorentz_attention(x, x, x, is_causal=True, manifold=lorentz)

    inputs = x.requires_grad_(), lorentz.raw_c
    assert gradcheck(function, inputs) and gradgradcheck(function, inputs, fast_mode=True)
    assert gradcheck(partial(function, _=None), [x], check_forward_ad=True)


@pytest.mark.parametrize("radius", [1, 3.5, 9, 15])
@pytest.mark.parametrize("make", [group, scattered])
def test_dropout_gives_the_centroid_of_the_keys_that_are_left(lorentz, make, radius):
    x = make(lorentz, radius, 4, 12, 8)
    with torch.random.fork_rng():
        dropped = draw_dropped(0.3, x, x)
    found = lorentz_attention(x, x, x, dropout_p=0.3, manifold=lorentz)
    assert_right(lorentz, found, by_pairs(lorentz, x, x, x, (~dropped).log()), [x], radius)


@pytest.mark.parametrize("hidden", [-math.inf, -1e4, torch.finfo(F32).min])
def test_dropout_uncovers_no_masked_key(lorentz, hidden):
    x = group(lorentz, 1, 50, 12, 4)
    y = lorentz_attention(x, x, x, LATER.clamp_min(hidden), 0.5, manifold=lorentz)
    assert lorentz.space(y)[:, 0].eq(0).all(-1).any()
    assert torch.autograd.grad(y[:, 0].sum(), x)[0][:, 1:].eq(0).all()


@pytest.mark.parametrize("radius", [0.5, 3.5, 10])
@pytest.mark.parametrize("exact", [False, True])
def test_the_kernels_own_dropout_stays_finite(lorentz, exact, radius, monkeypatch):
    monkeypatch.setattr(routes, "_WITHOUT_FUSED_DROPOUT", ())
    x = scattered(lorentz, radius, 8, 32, 8)
    y = lorentz_attention(x, x, x, dropout_p=0.1, manifold=lorentz, exact=exact)
    assert y.isfinite().all() and torch.autograd.grad(y.sum(), x)[0].isfinite().all()
    assert not y.allclose(lorentz_attention(x, x, x, manifold=lorentz, exact=exact))


def heads(lorentz, **options):
    """One head, whose projections change nothing."""
    layer = hm.nn.LorentzMultiheadAttention(
        8, 1, bias=False, batch_first=True, manifold=lorentz, **options
    )
    for part in (layer.q_proj, layer.k_proj, layer.v_proj, layer.out_proj):
        torch.nn.init.eye_(part.weight)
    return layer


@pytest.mark.parametrize("radius", [1, 5, 12])
def test_the_weights_under_dropout_are_scaled_as_the_twins(lorentz, radius):
    layer, x = heads(lorentz, dropout=0.25), group(lorentz, radius, 2, 12, 8)
    y, weights = layer(x, x, x)
    close(weights, layer.eval()(x, x, x)[1] * (weights != 0) / 0.75, 1e-6)
    assert 0.1 < weights.eq(0).float().mean() < 0.4
    assert lorentz.dist(y, lorentz.aggregate(weights, x)).max() < 1e-6 * math.cosh(radius + 2)


def test_the_inexact_route_is_a_choice(lorentz):
    x = group(lorentz, 9, 2, 12, 8)
    errors = [
        lorentz.dist(layer(x, x, x)[0].double(), by_pairs(lorentz, x, x, x)).max()
        for layer in (heads(lorentz), heads(lorentz, exact=False))
    ]
    assert errors[0] < 0.01 < errors[1]


@pytest.fixture
def tf32():
    matmul = torch.backends.cuda.matmul
    previous, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    yield
    matmul.fp32_precision = previous


@pytest.mark.parametrize("radius", [1, 4, 12])
@pytest.mark.parametrize("route", ["fused", "broadcast", "learned mask", "plain"])
def test_neither_tf32_nor_autocast_rounds_attention(lorentz, route, radius, tf32):
    x, mask = (
        group(lorentz, radius, 2, 12, 8),
        LATER.clone().requires_grad_(route == "learned mask"),
    )
    keys = x[0] if route == "broadcast" else x
    with CutProducts(), hm.reference_mode(route == "plain"):
        with torch.autocast("cpu", torch.bfloat16):
            found = lorentz_attention(x, keys, keys, mask, manifold=lorentz)
        assert_right(lorentz, found, by_pairs(lorentz, x, keys, keys, LATER), [x], radius)


def test_near_points_stay_on_the_float32_kernel(lorentz, kernel_inputs):
    x = lorentz.from_space(torch.randn(2, 4, 32, 64))
    lorentz_attention(x, x, x, manifold=lorentz)
    assert [own.dtype for own in kernel_inputs] == [F32] * 3


class SelfAttention(torch.nn.Module):
    def __init__(self, manifold):
        super().__init__()
        self.manifold = manifold

    def forward(self, x):
        return lorentz_attention(x, x, x, is_causal=True, manifold=self.manifold)


TRACES = {
    "compile": lambda module, x: torch.compile(module, backend="aot_eager", fullgraph=True),
    "export": lambda module, x: torch.export.export(module, (x,)).module(),
    "make_fx": lambda module, x: make_fx(module)(x),
    "vmap": lambda module, x: torch.func.vmap(module),
}
COMPILERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("compile", "export")]
each_trace = pytest.mark.parametrize("trace", [*COMPILERS, "make_fx", "vmap"])


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # torch looks, and hides the warning
@each_trace
def test_a_graph_made_on_near_points_serves_far_ones(trace):
    lorentz = hm.Lorentz(0.7, learnable=True)
    traced = TRACES[trace](SelfAttention(lorentz), group(lorentz, 0, 2, 12, 8))
    for radius in (0, 5, 14):
        x = group(lorentz, radius, 2, 12, 8)
        leaves = [x] if trace in ("export", "make_fx") else [x, lorentz.raw_c]
        assert_right(lorentz, traced(x), by_pairs(lorentz, x, x, x, LATER), leaves, radius)


def test_an_audit_follows_far_attention_with_dropout(monkeypatch):
    monkeypatch.setattr(far, "_BLOCK_PAIRS", 0)
    lorentz = hm.Lorentz()
    layer, x = heads(lorentz, dropout=0.1), group(lorentz, 7, 2, 40, 8)
    assert hm.precision.audit(lambda x: layer(x, x, x, need_weights=False)[0], x).error < 1e-3


@pytest.mark.parametrize("radius", [1, 4])
def test_tf32_does_not_round_the_route_that_returns_weights(lorentz, radius, tf32):
    x, layer = group(lorentz, radius, 2, 12, 8), heads(lorentz)
    layer.q_proj = layer.k_proj = layer.v_proj = layer.out_proj = torch.nn.Identity()
    with CutProducts():
        found, _ = layer(x, x, x)
        assert_right(lorentz, found, by_pairs(lorentz, x, x, x), [x], radius)
        layer.exact = False
        assert lorentz.dist(layer(x, x, x)[0], found).max() > 1e-4


@pytest.fixture
def kernel_inputs(monkeypatch):
    seen, kernel = [], torch.nn.functional.scaled_dot_product_attention
    monkeypatch.setattr(
        torch.nn.functional,
        "scaled_dot_product_attention",
        lambda *args, **kwargs: seen.extend(args[:3]) or kernel(*args, **kwargs),
    )
    return seen


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("exact", [False, True])
def test_only_inexact_attention_follows_autocast(lorentz, exact, half, kernel_inputs):
    x = group(lorentz, 1, 2, 12, 8)
    with torch.autocast("cpu", half):
        found = lorentz_attention(x, x, x, LATER, manifold=lorentz, exact=exact)
    assert [own.dtype for own in kernel_inputs] == [F32 if exact else half] * 3
    assert found.dtype == F32 and lorentz.check_point(found).all()
    expected, eps = by_pairs(lorentz, x, x, x, LATER), torch.finfo(F32 if exact else half).eps
    assert lorentz.dist(found.double(), expected).max() < 2 * eps * math.cosh(2) ** 2
    for create_graph in (False, True):
        ours, right = (
            torch.autograd.grad(y.sum(), x, retain_graph=True, create_graph=create_graph)[0]
            for y in (found, expected)
        )
        assert (ours - right).norm() < 8 * eps * right.norm()


@pytest.mark.parametrize(("n", "m", "width"), [(62, 62, 64), (64, 64, 72), (63, 4, 64), (3, 9, 16)])
def test_a_devices_kernels_get_heads_of_one_aligned_size(lorentz, n, m, width, kernel_inputs):
    q, v = (torch.empty(2, 5, size + lorentz.store_time, device="meta") for size in (n, m))
    lorentz_attention(q, q, v, manifold=lorentz, exact=False)
    assert [(x.dim(), x.shape[-1], x.stride(-1)) for x in kernel_inputs] == [(4, width, 1)] * 3


@pytest.mark.slow
def test_attention_compiles_for_any_sizes(lorentz):
    module = SelfAttention(lorentz)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in ((2, 12, 8), (3, 7, 5)):
        x = group(lorentz, 1, *shape)
        close(compiled(x), module(x), 1e-6)


@pytest.mark.parametrize("radius", [4, 6, 9, 14, 19])
def test_products_from_float32_slices_keep_far_points_right(lorentz, radius, monkeypatch):
    """As on a card that is slow at float64."""
    seen = []

    def product(a, b, dtype):
        seen.append(dtype)
        return SlicedProduct.apply(a, b) if a.dtype == F64 != dtype else a @ b

    for module in (products, far, _far_sums, weighted):
        monkeypatch.setattr(module, "wide_product", product)
    x, layer = group(lorentz, radius, 2, 12, 8), heads(lorentz)
    layer.q_proj = layer.k_proj = layer.v_proj = layer.out_proj = torch.nn.Identity()
    found, weights = layer(x, x, x)
    assert_right(lorentz, found, by_pairs(lorentz, x, x, x), [x], radius)
    assert seen.count(F32) >= 2
    seen.clear()
    expected = lorentz.centroid(x.double().unsqueeze(1).expand(-1, 12, -1, -1), weights.double())
    error = lorentz.dist(lorentz.aggregate(weights, x).double(), expected).max()
    assert seen == [F32] and error < 1e-6 * math.cosh(radius + 1)
