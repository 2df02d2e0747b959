import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import hypermath as hm
from hypermath._core import memory
from hypermath.cluster import _single, _ward, linkage

from ..nn import literal
from ..support import F64, tensor

METHODS = ["single", "average", "complete", "ward", "lca", "lorentz_ward"]


@pytest.mark.parametrize("method", METHODS[:5])
@pytest.mark.parametrize("far", [False, True])
def test_it_equals_scipy_on_the_full_matrix(manifold, method, far):
    x = manifold.random_normal(60, 3, dtype=F64)
    x = manifold.mobius_add(manifold.from_euclidean(tensor([9, 9, 9])), x) if far else x
    if method == "lca":
        matrix = manifold.dist0(x).max() - manifold.lca_depth(x[:, None], x)
    else:
        matrix = manifold.dist(x[:, None], x)
    expected = hierarchy.linkage(squareform(matrix, checks=False), method.replace("lca", "single"))
    found = linkage(x, manifold, method)
    np.testing.assert_allclose(hierarchy.cophenet(found), hierarchy.cophenet(expected), atol=1e-8)


def test_lorentz_ward_equals_brute_force(manifold):
    x = manifold.random_normal(25, 3, std=1.5, dtype=F64)
    sums = dict(enumerate(hm.convert(x, manifold, hm.Lorentz(0.7))))
    sizes, rows = dict.fromkeys(sums, 1), []

    def cost(pair):
        a, b = (sums[node] for node in pair)
        norms = [(-literal.minkowski(z, z) / 0.7).sqrt().item() for z in (a + b, a, b)]
        return 2 * (norms[0] - norms[1] - norms[2])

    for node in range(25, 49):
        a, b = min(combinations(sums, 2), key=cost)
        sizes[node] = sizes[a] + sizes[b]
        rows.append([a, b, max(cost((a, b)), rows[-1][2] if rows else 0), sizes[node]])
        sums[node] = sums.pop(a) + sums.pop(b)
    np.testing.assert_allclose(linkage(x, manifold, "lorentz_ward"), rows, rtol=1e-8)


def scattered(kind, count=120):
    """Space coordinates at c = 1, of the kinds that could mislead a bound."""
    space, noise = hm.Lorentz(store_time=False), torch.randn(count, 3, dtype=F64)
    directions = torch.nn.functional.normalize(torch.randn(5, 3, dtype=F64)).repeat(count // 5, 1)
    if kind == "all scales":
        x = space.from_euclidean(noise * torch.logspace(-9, 1, count, dtype=F64)[:, None])
        return torch.cat([x, 0 * x[:2], x[-3:]])
    if kind == "rays":
        return space.from_euclidean(directions * noise[:, :1])
    if kind == "chain":
        return space.from_euclidean(torch.logspace(-3, 1, count, dtype=F64)[:, None])
    radius, spread = kind
    return space.mobius_add(*map(space.from_euclidean, (radius * directions, spread * noise)))


KINDS = [(0, 1e-9), (4, 1e-2), (4, 1e-6), (18, 0.3), "all scales", "rays", "chain"]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_no_edge_that_matters_is_ruled_out(kind):
    space, x = hm.Lorentz(store_time=False), scattered(kind)
    depths = space.dist0(x).max() - space.lca_depth(x[:, None], x)
    for method, matrix in (("single", space.dist(x[:, None], x)), ("lca", depths)):
        expected = hierarchy.linkage(squareform(matrix, checks=False), "single")
        found, floor = linkage(x, space, method), 1e-14 * float(space.dist0(x).max())
        np.testing.assert_allclose(*map(hierarchy.cophenet, (found, expected)), 1e-7, floor)


@pytest.mark.parametrize("method", ["single", "lca"])
def test_few_edges_are_weighed_in_tight_groups(method, monkeypatch):
    kind, weighed = {"single": _single._DistanceEdges, "lca": _single._DepthEdges}[method], []
    weigh = kind._weigh
    monkeypatch.setattr(kind, "_weigh", lambda *a: weighed.append(len(a[-1])) or weigh(*a))
    linkage(scattered((4, 1e-2), 1000), hm.Lorentz(store_time=False), method)
    assert sum(weighed) < 0.15 * 1000**2 / 2


@pytest.mark.parametrize("remembered", [2, 24])
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_lorentz_ward_always_takes_the_cheapest_merge(kind, remembered, monkeypatch):
    monkeypatch.setattr(_ward, "_REMEMBERED", remembered)
    monkeypatch.setattr(_ward, "_FOLDS", 29)
    monkeypatch.setattr(_ward, "_GATHERED", 300)
    space, x = hm.Lorentz(store_time=False), scattered(kind)
    # A cluster's squared norm is the sum of cosh d over its ordered pairs. These lack the 1.
    sums = 2 * np.sinh(space.dist(x[:, None], x).numpy() / 2) ** 2
    nodes, sizes = list(range(len(x))), np.ones(len(x))

    def rise(excess, size):
        return excess / (np.sqrt(size**2 + excess) + size)

    for merge, row in enumerate(linkage(x, space, "lorentz_ward")):
        own, rises = sums.diagonal(), rise(sums.diagonal(), sizes)
        costs = rise(own[:, None] + own + 2 * sums, sizes[:, None] + sizes) - rises[:, None] - rises
        np.fill_diagonal(costs, np.inf)
        a, b = nodes.index(row[0]), nodes.index(row[1])
        assert costs[a, b] <= costs.min() * (1 + 1e-6)
        sums[a] += sums[b]
        sums[:, a] += sums[:, b]
        sizes[a], nodes[a] = sizes[a] + sizes[b], len(x) + merge
        sums, sizes = np.delete(np.delete(sums, b, 0), b, 1), np.delete(sizes, b)
        del nodes[b]


def test_lorentz_ward_is_the_same_far_from_the_origin():
    lorentz = hm.Lorentz()
    x = lorentz.random_normal(40, 3, dtype=F64)
    far = lorentz.mobius_add(lorentz.from_euclidean(tensor([10, 10, 10])), x)
    np.testing.assert_allclose(*(linkage(z, lorentz, "lorentz_ward") for z in (far, x)), rtol=1e-5)


def test_heights_rise_where_wards_cost_falls():
    angles = torch.arange(3, dtype=F64) * 2 * torch.pi / 3
    x = hm.Lorentz().from_euclidean(2 * torch.stack([angles.cos(), angles.sin()], 1))
    np.testing.assert_allclose(linkage(x, hm.Lorentz(), "lorentz_ward")[:, 2], 9.19, atol=0.005)


def test_lca_depth_picks_the_pair_that_dot_products_miss():
    tree = linkage([[0.9, 0], [0.2, 0], [0, 0.9]], hm.PoincareBall(), "lca")
    np.testing.assert_allclose(
        tree, [[0, 2, 2.944 - 0.874, 2], [1, 3, 2.944 - 0.405, 3]], atol=1e-3
    )


@pytest.mark.parametrize("method", METHODS)
def test_duplicates_and_the_origin_give_a_tree_that_scipy_accepts(method):
    ball = hm.PoincareBall()
    x = torch.cat([ball.origin(3, 2), ball.random_normal(4, 2).repeat(3, 1)])
    tree = linkage(x, ball, method)
    assert hierarchy.is_valid_linkage(tree) and hierarchy.is_monotonic(tree)
    assert sorted(hierarchy.dendrogram(tree, no_plot=True)["leaves"]) == list(range(15))
    assert linkage(x[-2:], ball, method).shape == (1, 4)
    if method != "lca":
        assert np.bincount(hierarchy.fcluster(tree, 1e-9, "distance"))[1:].tolist() == [3] * 5


def test_what_cannot_work_is_refused(monkeypatch):
    ball, x = hm.PoincareBall(), torch.zeros(100, 2)
    for bad, method, message in (
        (x, "median", "one of"),
        (x[:1], "ward", "at least 2"),
        (x + 1, "lca", "outside"),
    ):
        with pytest.raises(ValueError, match=message):
            linkage(bad, ball, method)
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e4)
    with pytest.raises(MemoryError, match=r"GB.*'lorentz_ward', 'single' or 'lca'"):
        linkage(x, ball, "ward")


@pytest.mark.parametrize("seed", range(8))
def test_lorentz_ward_cuts_into_as_many_clusters_as_asked(seed):
    lorentz = hm.Lorentz(0.7)
    x = lorentz.random_normal(100, 16, generator=torch.Generator().manual_seed(seed))
    tree = linkage(x, lorentz, "lorentz_ward")
    assert [hierarchy.fcluster(tree, k, "maxclust").max() for k in range(2, 21)] == [*range(2, 21)]


def test_lorentz_ward_counts_equal_points_without_searching_among_them(monkeypatch):
    lorentz, searches, cheapest = hm.Lorentz(), [], _ward._ClusterSums.cheapest
    x = lorentz.random_normal(6, 3, dtype=F64)[torch.randint(6, (200,))]
    jittered = lorentz.projx(x + 1e-9 * torch.randn_like(x))
    expected = linkage(jittered, lorentz, "lorentz_ward")
    monkeypatch.setattr(
        _ward._ClusterSums, "cheapest", lambda *a: searches.extend(a[1]) or cheapest(*a)
    )
    found = linkage(x, lorentz, "lorentz_ward")
    np.testing.assert_allclose(hierarchy.cophenet(found), hierarchy.cophenet(expected), atol=1e-5)
    assert len(searches) < 20
    assert not linkage(x[:1].repeat(50, 1), lorentz, "lorentz_ward")[:, 2].any()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(("kind", "field"), [("RLIMIT_AS", 0), ("RLIMIT_DATA", 5)])
def test_a_matrix_beyond_the_ulimit_is_refused_before_it_starts(kind, field, monkeypatch):
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[field]) * resource.getpagesize()
    limits = {getattr(resource, kind): used + 10**9}
    monkeypatch.setattr(resource, "getrlimit", lambda k: (limits.get(k, resource.RLIM_INFINITY),))
    hm.cluster.check_linkage_fits(5_000, "ward")
    with pytest.raises(MemoryError, match=r"needs 1\.2 GB of the 1\.0 GB"):
        linkage(torch.zeros(12_000, 2), hm.PoincareBall(), "ward")
