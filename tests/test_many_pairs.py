"""All pairs by a matrix product, the memory of flat ``cdist``, and ``aggregate`` far out."""

import math

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.nn.functional import normalize
from torch.utils._python_dispatch import TorchDispatchMode

import hypermath as hm
from hypermath._core import dtypes
from hypermath._engine import tiles
from hypermath._engine.op import REGISTRY
from hypermath.manifolds import _aggregation

from .routes import Products
from .sphere import Sphere
from .support import ALL_PAIRS, F64, HYPERBOLIC, close


def awkward_features(count, n):
    """Two sets. On their diagonal lie equal, near, opposite and parallel pairs, and the origin."""
    u, v = normalize(torch.randn(2, count, n), dim=-1) * (0.1 + 5 * torch.rand(2, count, 1))
    v[0::8], v[1::8], v[2::8], v[3::8] = u[0::8], -u[1::8], u[2::8] / 2, -u[3::8] / 3
    v[4::8] = u[4::8] + torch.logspace(-5, -2, len(u[4::8]))[:, None] * v[4::8]
    u[5], v[6] = 0, 0
    return u, v


@pytest.mark.parametrize("name", ALL_PAIRS)
@pytest.mark.parametrize("model", HYPERBOLIC)
@pytest.mark.parametrize("sets", ["awkward", "one cluster", "one set"])
def test_the_matrix_product_gives_the_row_wise_operation(name, model, sets, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_NUMBERS", 16 * 16)
    manifold, (u, v) = HYPERBOLIC[model](0.7, learnable=True), awkward_features(40, 17)
    if sets == "one cluster":
        u, v = u[0] + 1e-4 * u, u[0] + 1e-4 * v
    x, y = (manifold.from_euclidean(w).detach().requires_grad_() for w in (u, v))
    if name == "pairwise_busemann":
        x = torch.where(u.any(-1, True), u, 1).requires_grad_()
    given = [x, y]
    if sets == "one set" and name in ("cdist", "pairwise_lca_depth"):
        given = [x := torch.cat([x[:20], y[:20]]).detach().requires_grad_()]
    elif sets == "one set":
        given = [x, y[:9].detach().requires_grad_()]  # these have no such form: take few points
    with Products() as seen:
        getattr(manifold, name)(*given)
    assert len(seen.dtypes) > 1 and set(seen.dtypes) == {F64}
    found = getattr(manifold, name)(*given)
    expected = getattr(manifold, REGISTRY[name].pairs_of.name)(x[:, None], given[-1])
    torch.testing.assert_close(found, expected, rtol=2**-23, atol=1e-9)
    assert not found[expected == 0].any() or name != "cdist"
    smooth = expected.abs() > 1e-5 if name == "pairwise_lca_depth" else 1  # opposite is a kink
    weights, leaves = torch.rand_like(found) * smooth, [*given, manifold.raw_c]
    for ours, wanted in zip(*(torch.autograd.grad(d, leaves, weights) for d in (found, expected))):
        assert ((ours - wanted).norm(dim=-1) <= 1e-6 * wanted.norm(dim=-1) + 1e-7).all()


@pytest.mark.parametrize("model", ["ball", "lorentz"])
@pytest.mark.parametrize("n", [64, 300])
def test_equal_points_are_exact_where_no_value_can_be_read(model, n):
    manifold = HYPERBOLIC[model](0.7)
    signs = normalize(torch.randn(100, n).sign(), dim=-1)  # their sums round to one side
    x = manifold.from_euclidean(torch.linspace(1, 12, 100)[:, None] * signs)
    for method in (manifold.cdist, manifold.pairwise_cone_energy):
        assert not torch.vmap(method)(x[None], x[None].clone())[0].diagonal().any()


@pytest.mark.parametrize(
    ("points", "n", "products"), [(9, 17, 1), (8, 17, 0), (9, 16, 0), (600, 5, 1), (600, 4, 0)]
)
def test_few_points_and_few_coordinates_need_no_product(points, n, products, monkeypatch):
    ball, seen = hm.PoincareBall(), []
    multiply = torch.Tensor.__matmul__
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: seen.append(a) or multiply(a, b))
    ball.cdist(ball.random_normal(points, n), ball.random_normal(30, n))
    assert len(seen) == products


@pytest.mark.parametrize(
    ("manifold", "compiled"),
    [
        (hm.Euclidean(), False),
        pytest.param(hm.Euclidean(), True, marks=pytest.mark.slow),
        (hm.Product((hm.Lorentz(), 32), (hm.Euclidean(), 32)), False),
        (Sphere(), False),
    ],
    ids=["flat", "compiled", "product", "own"],
)
def test_cdist_keeps_memory_like_its_result(manifold, compiled):
    x, y = (manifold.random_normal(200, 64, std=0.1).requires_grad_() for _ in "xy")
    cdist, kept = manifold.cdist, {}
    if compiled:
        cdist = torch.compile(cdist, backend="aot_eager", fullgraph=True)

    def pack(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        found = cdist(x, y)
    assert sum(kept.values()) < 16 * found.nbytes
    expected, weights = manifold.dist(x[:, None], y), torch.randn_like(found)
    close(found, expected, 1e-5)
    gradients = (torch.autograd.grad(d, [x, y], weights) for d in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


class LargestOnApple(TorchDispatchMode):
    """The most numbers that a call holds, where ``torch.cdist`` holds every difference."""

    numbers = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            each = args[0].shape[-1] if "cdist" in str(func) else 1
            self.numbers = max(self.numbers, result.numel() * each)
        return result


@pytest.mark.parametrize(
    ("manifold", "mapped"),
    [
        (hm.PoincareBall(), False),
        (hm.Product((hm.Lorentz(), 64), (hm.Euclidean(), 64)), False),
        (hm.Euclidean(), False),
        (hm.Euclidean(), True),
    ],
    ids=["ball", "product", "flat", "flat under vmap"],
)
def test_cdist_takes_memory_like_its_result_on_a_device_like_apples(manifold, mapped, monkeypatch):
    monkeypatch.setattr(dtypes, "_WITHOUT_FLOAT64", ("meta",))
    x = manifold.origin(1, 400, 128, device="meta").requires_grad_()
    with LargestOnApple() as largest:
        (torch.vmap(manifold.cdist) if mapped else manifold.cdist)(x).sum().backward()
    assert 400**2 <= largest.numbers < 16 * 400**2


@pytest.mark.parametrize("shapes", [((5,), (4,)), ((2, 1, 5), (3, 4)), ((0,), (4,))])
@pytest.mark.parametrize("reference", [False, True])
def test_flat_cdist_has_derivatives_of_every_kind(shapes, reference, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_NUMBERS", 24)
    inputs = [torch.randn(*shape, 3, dtype=F64, requires_grad=True) for shape in shapes]
    cdist = hm.Euclidean().cdist
    with hm.reference_mode(reference):
        assert gradcheck(cdist, inputs, check_forward_ad=True, check_batched_grad=True)
        assert gradgradcheck(cdist, inputs, fast_mode=True)


def test_flat_cdist_is_exact_for_near_pairs_and_may_be_changed_in_place():
    x = (1e6 + 1e-6 * torch.randn(6, 3, dtype=F64)).requires_grad_()
    flat = hm.Euclidean()
    results = flat.cdist(x).mul_(2), 2 * flat.dist(x[:, None], x)
    close(*(torch.autograd.grad(d.sum(), x)[0] for d in results), 1e-13)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("shapes", [((), ()), ((2,), ()), ((2, 1), (3,)), ((3,), (2, 1))])
@pytest.mark.parametrize("radius", [8, 25])
def test_aggregate_of_far_float64_points(lorentz, radius, shapes, sparse):
    centre = lorentz.from_euclidean(radius / 0.7**0.5 * normalize(torch.randn(4, dtype=F64), dim=0))
    x = lorentz.mobius_add(centre, lorentz.random_normal(*shapes[1], 6, 4, dtype=F64))
    weights = torch.rand(*shapes[0], 5, 6, dtype=F64).triu()
    found = lorentz.aggregate(weights.to_sparse() if sparse else weights, x)
    points = x.unsqueeze(-3).expand(*found.shape[:-1], -1, -1)
    expected = lorentz.centroid(points, weights.expand(points.shape[:-1]))
    assert lorentz.dist(found, expected).max() < 16 * 2**-52 * math.cosh(radius + 2)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_far_route_of_aggregate_is_the_same_function(sparse, monkeypatch):
    lorentz = hm.Lorentz(0.7, learnable=True).double()
    weights = torch.tensor([[0, 0], [1e-100, 2e-100], [1, 2]], dtype=F64, requires_grad=True)
    x, outcomes = lorentz.random_normal(2, 3, dtype=F64).detach().requires_grad_(), []
    for near in (math.inf, 0):
        monkeypatch.setattr(_aggregation, "_NEAR", near)
        y = lorentz.aggregate(weights.to_sparse() if sparse else weights, x)
        outcomes.append([y, *torch.autograd.grad(y[1:].sin().sum(), [weights, x, lorentz.raw_c])])
    torch.testing.assert_close(*outcomes, rtol=1e-10, atol=1e-10)


def test_a_far_node_without_neighbours_keeps_its_message():
    lorentz = hm.Lorentz()
    conv = hm.nn.GraphConv(4, 4, dtype=F64, manifold=lorentz)
    torch.nn.init.eye_(conv.weight)
    x = lorentz.from_euclidean(22 * normalize(torch.randn(20, 4, dtype=F64)))
    assert lorentz.dist(conv(x, torch.zeros(2, 0).long()), x).max() < 1e-4
