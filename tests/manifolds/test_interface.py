"""The small interface: its laws, and everything that asks for no more, on every manifold."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import hypermath as hm

from ..sphere import Sphere, disguised
from ..support import F64, HYPERBOLIC, close

N = 6
MANIFOLDS = {name: partial(model, 0.7) for name, model in HYPERBOLIC.items()} | {
    "euclidean": hm.Euclidean,
    "sphere": Sphere,
    "k = 0": hm.Stereographic,
    "k > 0": partial(hm.Stereographic, 0.7),
    "mixed": lambda: hm.Product((hm.Stereographic(2), 3), (hm.Stereographic(-1), 3)),
    "product": lambda: hm.Product((hm.Lorentz(0.7), 2), (hm.Euclidean(), 1), (Sphere(), 3)),
    "nested": lambda: hm.Product(
        (hm.Product((hm.Klein(2), 2), (hm.HalfSpace(0.5), 2)), 4), (hm.PoincareBall(), 2)
    ),
}
OPTIMIZERS = {
    "sgd": partial(hm.optim.RiemannianSGD, lr=0.05, momentum=0.5),
    "adam": partial(hm.optim.RiemannianAdam, lr=0.1, betas=(0.5, 0.99)),
}


@pytest.fixture(params=MANIFOLDS)
def m(request):
    return MANIFOLDS[request.param]()


def points(m, *shape):
    return m.random_normal(*shape, N, std=0.3, dtype=F64)


def train(optimizer, loss, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


@pytest.mark.quick_for("ball", "euclidean", "sphere", "k > 0", "product")
def test_the_laws(m):
    x, y, z = points(m, 3, 4)
    u, v = m.logmap(x, y), m.logmap(x, z)
    assert m.check_point(x).all() and not m.check_point(x * torch.nan).any()
    close(m.expmap(x, u), y)
    close(m.norm(x, u), m.dist(x, y))
    close(m.dist2(x, y, keepdim=True), m.inner(x, u, keepdim=True))
    close(m.inner(y, m.transp(x, y, u), m.transp(x, y, v)), m.inner(x, u, v))
    close(m.dist(x, m.geodesic(0.25, x, y)), m.dist(x, y) / 4)
    close(m.dist0(x), m.dist(m.origin(N, dtype=F64), x))
    close(m.expmap0(m.logmap0(x)), x)
    close(m.cdist(x, y[:3]), m.dist(x[:, None], y[:3]))
    close(m.cdist(x), m.dist(x[:, None], x))
    close(m.projx(x), x)
    close(m.proju(x, u), u)
    (gradient,) = torch.autograd.grad(m.dist2(x.requires_grad_(), y).sum(), x)
    close(m.egrad2rgrad(x, gradient), -2 * u)


@pytest.mark.quick_for("ball", "sphere", "product")
@pytest.mark.parametrize("make", OPTIMIZERS)
@pytest.mark.parametrize("sparse", [False, True])
def test_an_embedding_trains_to_its_targets(m, make, sparse):
    table = hm.nn.Embedding(5, N, padding_idx=0, manifold=m, sparse=sparse, std=0.1)
    rows, targets = torch.arange(4), points(m, 4).float()
    optimizer, untouched = OPTIMIZERS[make](table.parameters()), table.weight[4].clone()
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
    for _ in range(12):
        train(optimizer, lambda: m.dist2(table(rows), targets).sum(), 8)
        schedule.step()
    assert m.dist(table(rows), targets)[1:].max() < 0.02 and m.dist0(table(rows)[0]) < 1e-6
    assert m.check_point(table(rows)).all()
    close(table.weight[4], untouched, 1e-5)


def test_an_embedding_survives_copies_and_gives_back_pretrained_points(m):
    x, rows = points(m, 4), torch.arange(4)
    table = hm.nn.Embedding.from_pretrained(x, manifold=m)
    loaded = hm.nn.Embedding(4, N, manifold=copy.deepcopy(m)).to("meta")
    loaded.load_state_dict(table.state_dict(), assign=True)
    for other in (table, loaded, pickle.loads(pickle.dumps(table)), copy.deepcopy(table).float()):
        assert type(other.weight) is hm.ManifoldParameter and other.embedding_dim == N
        close(other(rows), x, 1e-6)


@pytest.mark.quick_for("lorentz", "k > 0", "product")
@pytest.mark.parametrize(
    "make",
    [
        partial(hm.optim.RiemannianSGD, momentum=0.9, nesterov=True, maximize=True),
        partial(hm.optim.RiemannianAdam, amsgrad=True),
        partial(hm.optim.RiemannianAdam, decoupled_weight_decay=True),
    ],
    ids=["sgd", "adam", "adamw"],
)
def test_steps_by_the_small_interface_equal_a_manifolds_own(m, make):
    start, targets = points(m, 2, 4)
    ends = []
    for manifold in (m, disguised(m)):
        x = hm.ManifoldParameter(start.clone(), manifold)
        train(make([x], 0.01, weight_decay=0.5), lambda x=x: m.dist2(x, targets).sum(), 5)
        ends.append(x.data)
    close(*ends)
    assert m.dist(ends[0], start).min() > 0.01


def test_sgd_in_flat_space_is_torchs():
    start = torch.randn(3, 2)
    ours, theirs = hm.ManifoldParameter(start.clone(), hm.Euclidean()), start.requires_grad_()
    for x, make in ((ours, hm.optim.RiemannianSGD), (theirs, torch.optim.SGD)):
        train(make([x], 0.1, momentum=0.9, weight_decay=0.1), lambda x=x: x.sin().sum(), 5)
    close(ours.data, theirs.data, 1e-6)
    close(ours.grad, theirs.grad, 1e-6)


def test_knn(m):
    queries, x = points(m, 5).requires_grad_(), points(m, 30)
    expected = m.dist(queries[:, None], x).topk(4, largest=False)
    distances, indices = hm.neighbors.knn(queries, x, m, 4)
    assert indices.equal(expected.indices) and distances.requires_grad
    close(distances, expected.values)


@pytest.mark.parametrize("method", ["single", "average", "complete", "ward"])
def test_linkage(m, method):
    x = points(m, 30)
    expected = hierarchy.linkage(squareform(m.dist(x[:, None], x), checks=False), method)
    np.testing.assert_allclose(hm.cluster.linkage(x, m, method), expected, atol=1e-10)


@pytest.mark.quick_for("ball", "sphere", "product")
def test_the_weighted_logs_cancel_at_the_frechet_mean(m):
    x, weights = points(m, 3, 20), torch.rand(3, 20, dtype=F64).softmax(-1)
    mean = hm.stats.frechet_mean(x, m, weights)
    pull = (weights[..., None] * m.logmap(mean[:, None], x)).sum(1)
    assert m.norm(mean, pull).max() < 1e-12
    close(hm.stats.frechet_variance(x, m, weights), (weights * m.dist2(mean[:, None], x)).sum(1))
    close(hm.stats.frechet_mean(x[0, :1].float(), m), x[0, 0], 1e-6)


@pytest.mark.parametrize("std", [0, 1e-6, 0.5, 4])
def test_the_descent_finds_newtons_mean_and_its_derivatives(std):
    lorentz = hm.Lorentz(store_time=False)
    v = torch.randn(4, 3, dtype=F64) * std
    x = lorentz.from_euclidean(torch.cat([v, -v, 0 * v[:1]])).requires_grad_()  # symmetric
    weights = torch.tensor([1.0] * 8 + [2.0], dtype=F64, requires_grad=True)

    def derivatives(manifold):
        mean = hm.stats.frechet_mean(x, manifold, weights)
        first = torch.autograd.grad(mean[0], (x, weights), create_graph=True)
        return mean, first, torch.autograd.grad(first[0].square().sum(), x)

    found, expected = derivatives(disguised(lorentz)), derivatives(lorentz)
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-7)


def test_the_descent_says_when_it_has_not_converged():
    flat = disguised(hm.Lorentz())
    with pytest.warns(RuntimeWarning, match="not converged in 2 steps") as caught:
        hm.stats.frechet_mean(flat.random_normal(9, 3, std=3), flat, max_steps=2)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("other", ["euclidean", "sphere", "product"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, m: hm.convert(x, m, hm.Lorentz()),
        lambda x, m: hm.convert(x, hm.Lorentz(), m),
        lambda x, m: hm.cluster.linkage(x, m, "lca"),
        lambda x, m: hm.cluster.linkage(x, m, "lorentz_ward"),
        lambda x, m: hm.cluster.dasgupta_loss(x, m),
        lambda x, m: hm.cluster.lca_contrastive_loss(x, x, m),
        lambda x, m: hm.cluster.HypHC(manifold=m).fit(np.ones((3, 3))),
        lambda x, m: hm.decomposition.HoroPCA(2, m).fit(x),
        lambda x, m: hm.decomposition.horospherical_projection(x, x[:1], m),
        lambda x, m: hm.nn.ExpMap(m),
        lambda x, m: hm.plot.disk(x, m),
    ],
)
def test_a_hyperbolic_function_names_what_it_needs(call, other):
    manifold = MANIFOLDS[other]()
    with pytest.raises(TypeError, match=f"hyperbolic Manifold.*got {type(manifold).__name__}"):
        call(points(manifold, 4), manifold)


def test_a_subclass_is_told_what_it_lacks_and_its_bad_points_are_named():
    with pytest.raises(TypeError, match="check_point"):
        type("Partial", (hm.RiemannianManifold,), {})()
    with pytest.raises(ValueError, match=r"data\[0\] is not a point of this Sphere"):
        hm.ManifoldParameter(torch.ones(2, 3), Sphere())


def test_a_textbook_sphere_gets_its_mean_or_an_error_that_names_its_nan():
    class Textbook(Sphere):
        def dist(self, x, y, keepdim=False):
            return (x * y).sum(-1, keepdim=keepdim).acos()  # NaN where rounding passes 1

        def logmap(self, x, y):
            way = self.proju(x, y - x)
            return way / way.norm(dim=-1, keepdim=True) * Sphere.dist(self, x, y, keepdim=True)

    x = Sphere().random_normal((200, 2), std=0.3)
    close(hm.stats.frechet_mean(x, Textbook()), hm.stats.frechet_mean(x, Sphere()), 1e-6)
    with pytest.raises(ValueError, match=r"Textbook\.dist gave NaN"):
        hm.neighbors.knn(x, x, Textbook(), 1)
    with pytest.raises(ValueError, match=r"Textbook\.dist gave NaN"):
        hm.cluster.linkage(x.repeat(2, 1), Textbook(), "single")


def test_a_nan_distance_is_no_perfect_precision():
    class Broken(Sphere):
        def dist(self, x, y, keepdim=False):
            return super().dist(x, y, keepdim) * torch.nan

    with pytest.raises(ValueError, match=r"Broken\.dist gave NaN"):
        hm.stats.mean_average_precision(Sphere().random_normal((3, 2)), [[0, 1]], Broken())
