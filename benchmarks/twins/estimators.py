"""Estimators, statistics, searches and losses, beside scikit-learn, SciPy or the textbook form."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from torch import Tensor, nn
from torch.nn import functional

import hypermath as hm

from ..timing import Job
from ..workloads import call, forward_and_backward
from .contest import BALL, Contest, Entry, Size

Jobs = tuple[Job, Job]
ENTRIES: dict[str, Entry] = {}


def _entry(name: str, against: str, most: int = 1 << 30) -> Callable[[Callable[..., Jobs]], None]:
    """Enter a function of at most so many points, and of the features that they were made from."""

    def contests(jobs: Callable[[Tensor, Tensor], Jobs], size: Size) -> Iterator[Contest]:
        flat = size.at_most(most).features()
        ours, twin = jobs(BALL.from_euclidean(flat), flat)
        yield Contest(f"{size.at_most(most)}", ours, against, twin)

    return lambda jobs: ENTRIES.update({name: partial(contests, jobs)})


def _sklearn(path: str, *arguments: Any, **options: Any) -> Any:
    module, name = path.split(".")
    return getattr(import_module(f"sklearn.{module}"), name)(*arguments, **options)


def _array(x: Tensor) -> Any:
    return x.numpy(force=True)


def _tree_of(count: int) -> Any:
    """Each node of a binary tree, with its parent."""
    children = np.arange(1, count)
    return np.stack([children, (children - 1) // 2], 1)


def _trained(steps: int, table: Tensor, loss: Callable[[Tensor], Tensor]) -> None:
    table = table.clone().requires_grad_()
    optimizer = torch.optim.Adam([table])
    for _ in range(steps):
        optimizer.zero_grad()
        loss(table).backward()
        optimizer.step()


def _triplet_loss(x: Tensor, similarities: Tensor) -> Tensor:
    first = torch.randint(len(x), (4096, 3), device=x.device)
    pairs = first, first.roll(1, 1)
    return -(similarities[pairs] * (x @ x.mT)[pairs].softmax(1)).mean()


# Clusters


@_entry("cluster.KMeans", "scikit-learn's")
def _(x: Tensor, flat: Tensor) -> Jobs:
    twin = _sklearn("cluster.KMeans", 8, n_init=2, random_state=0)
    return partial(hm.cluster.KMeans(8, BALL, 0, n_init=2).fit, x), partial(twin.fit, _array(flat))


def _linkages(size: Size) -> Iterator[Contest]:
    flat = size.at_most(2048).features()
    twins = {"average": "average", "single": "single", "lca": "single", "lorentz_ward": "ward"}
    for method, twin in twins.items():
        ours = partial(hm.cluster.linkage, BALL.from_euclidean(flat), BALL, method)
        theirs = partial(hierarchy.linkage, _array(flat), twin)
        yield Contest(f"{method}, {size.at_most(2048)}", ours, f"SciPy's {twin}", theirs)


ENTRIES["cluster.linkage"] = _linkages


@_entry("cluster.HypHC", "as many steps in flat space", 256)
def _(x: Tensor, flat: Tensor) -> Jobs:
    similarities = (-torch.cdist(flat, flat)).exp()
    loss = partial(_triplet_loss, similarities=similarities)
    ours = hm.cluster.HypHC(0, steps=100, n_init=1, refine=False)
    return partial(ours.fit, similarities), partial(_trained, 100, flat[:, :8], loss)


@_entry("cluster.dasgupta_loss", "the flat form", 512)
def _(x: Tensor, flat: Tensor) -> Jobs:
    similarities = (-torch.cdist(flat, flat)).exp()
    ours = call(lambda x: hm.cluster.dasgupta_loss(x, BALL, similarities), [x], True)
    return ours, call(partial(_triplet_loss, similarities=similarities), [flat], True)


@_entry("cluster.lca_contrastive_loss", "the same of distances", 1024)
def _(x: Tensor, flat: Tensor) -> Jobs:
    def twin(x: Tensor, y: Tensor) -> Tensor:
        return -(-torch.cdist(x, y)).log_softmax(1).diagonal().mean()

    ours = partial(hm.cluster.lca_contrastive_loss, manifold=BALL)
    return call(ours, x.chunk(2), True), call(twin, flat.chunk(2), True)


@_entry("cluster.dasgupta_cost", "SciPy's cophenet", 2048)
def _(x: Tensor, flat: Tensor) -> Jobs:
    tree, similarities = hierarchy.ward(_array(flat)), _array((-torch.cdist(flat, flat)).exp())
    ours = partial(hm.cluster.dasgupta_cost, tree, similarities)
    return ours, partial(hierarchy.cophenet, tree, pdist(_array(flat)))


@_entry("cluster.dendrogram_purity", "SciPy's to_tree", 2048)
def _(x: Tensor, flat: Tensor) -> Jobs:
    tree, labels = hierarchy.ward(_array(flat)), np.arange(len(x)) % 10
    return partial(hm.cluster.dendrogram_purity, tree, labels), partial(hierarchy.to_tree, tree)


# Reductions


def _reduction(name: str, x: Tensor, flat: Tensor) -> Jobs:
    ours, twin = getattr(hm.decomposition, name)(2, BALL, 0), _sklearn("decomposition.PCA", 2)
    return partial(ours.fit_transform, x), partial(twin.fit_transform, _array(flat))


for _name in ("HoroPCA", "PGA", "BSA", "TangentPCA"):
    _entry(f"decomposition.{_name}", "scikit-learn's PCA")(partial(_reduction, _name))


@_entry("decomposition.horospherical_projection", "the flat form")
def _(x: Tensor, flat: Tensor) -> Jobs:
    axes = torch.eye(2, x.shape[1])
    ours = partial(hm.decomposition.horospherical_projection, manifold=BALL)
    return call(ours, [x, axes], True), call(functional.linear, [flat, axes], True)


# Embeddings


@_entry("embedding.MDS", "scikit-learn's SMACOF", 192)
def _(x: Tensor, flat: Tensor) -> Jobs:
    distances = _array(hm.Euclidean().cdist(flat.double()))
    twin = partial(_sklearn, "manifold.smacof", distances, n_init=6, eps=1e-6, random_state=0)
    return partial(hm.embedding.MDS(2, BALL, 0).fit, distances), twin


@_entry("embedding.DiskMap", "scikit-learn's t-SNE", 256)
def _(x: Tensor, flat: Tensor) -> Jobs:
    ours, twin = hm.embedding.DiskMap(random_state=0), _sklearn("manifold.TSNE", random_state=0)
    return partial(ours.fit, _array(flat)), partial(twin.fit, _array(flat))


@_entry("embedding.HierarchyEmbedding", "as many steps in flat space", 2048)
def _(x: Tensor, flat: Tensor) -> Jobs:
    ours = hm.embedding.HierarchyEmbedding(10, BALL, random_state=0, epochs=30)

    def loss(table: Tensor) -> Tensor:
        others = functional.embedding(torch.randint(len(x), (len(x), 16), device=x.device), table)
        return (table.unsqueeze(1) - others).norm(dim=-1).log_softmax(1)[:, 0].mean()

    return partial(ours.fit, _tree_of(len(x))), partial(_trained, 30, flat[:, :10], loss)


@_entry("embedding.ranking_loss", "the flat form", 2048)
def _(x: Tensor, flat: Tensor) -> Jobs:
    edges = _tree_of(len(x))
    links = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), (len(x), len(x)))
    nodes, parents = torch.tensor(edges[: len(x) // 4].T)
    ours = call(lambda x: hm.embedding.ranking_loss(x.__getitem__, nodes, links, BALL), [x], True)
    twin = call(
        lambda x: functional.cross_entropy(-torch.cdist(x[nodes], x), parents), [flat], True
    )
    return ours, twin


# Statistics


@_entry("stats.frechet_mean", "ten steps of descent")
def _(x: Tensor, flat: Tensor) -> Jobs:
    return partial(hm.stats.frechet_mean, x, BALL), partial(_descended, flat)


@_entry("stats.frechet_variance", "ten steps of descent")
def _(x: Tensor, flat: Tensor) -> Jobs:
    ours = partial(hm.stats.frechet_variance, x, BALL)
    return ours, lambda: (flat - _descended(flat)).square().sum(1).mean()


def _descended(x: Tensor) -> Tensor:
    mean = x[0]
    for _ in range(10):
        mean = mean + (x - mean).mean(0)
    return mean


@_entry("stats.delta_hyperbolicity", "the textbook form", 512)
def _(x: Tensor, flat: Tensor) -> Jobs:
    d = BALL.cdist(x)

    def textbook() -> Tensor:
        g = (d[0] + d[0, :, None] - d) / 2
        return torch.stack([(row.minimum(g).amax(1) - row).max() for row in g]).max()

    return partial(hm.stats.delta_hyperbolicity, d), textbook


@_entry("stats.distortion", "the textbook form", 1024)
def _(x: Tensor, flat: Tensor) -> Jobs:
    before, after = hm.Euclidean().cdist(flat), BALL.cdist(x)
    ours = partial(hm.stats.distortion, before, after)
    return ours, lambda: ((after - before).abs() / before).nanmean()


@_entry("stats.mean_average_precision", "ranks in flat space", 2048)
def _(x: Tensor, flat: Tensor) -> Jobs:
    edges = _tree_of(len(x))
    parents = torch.tensor(edges[:, 1:])

    def twin() -> Tensor:
        distances = torch.cdist(flat[1:], flat)
        return (distances < distances.gather(1, parents)).sum(1).reciprocal().mean()

    return partial(hm.stats.mean_average_precision, x, edges, BALL), twin


@_entry("distributions.WrappedNormal", "torch's Normal")
def _(x: Tensor, flat: Tensor) -> Jobs:
    def density(kind: Callable[..., Any], loc: Tensor, scale: Tensor) -> Tensor:
        distribution = kind(loc, scale)
        return distribution.log_prob(distribution.rsample())

    scale, wrapped = torch.full_like(x, 0.1), partial(hm.distributions.WrappedNormal, manifold=BALL)
    twin = call(partial(density, torch.distributions.Normal), [flat, scale], True)
    return call(partial(density, wrapped), [x, scale], True), twin


@_entry("precision.audit", "both passes in both dtypes", 4096)
def _(x: Tensor, flat: Tensor) -> Jobs:
    n = x.shape[1]
    single, double = (
        nn.Sequential(hm.nn.ExpMap(BALL), hm.nn.PoincareLinear(n, n, manifold=BALL)).to(dtype)
        for dtype in (torch.float32, torch.float64)
    )

    def twin() -> None:
        forward_and_backward(single, flat)
        forward_and_backward(double, flat.double())

    return partial(hm.precision.audit, single, flat), twin


# Searches


def _flat_search(flat: Tensor) -> Job:
    return lambda: torch.cdist(flat[:256], flat).topk(10, largest=False)


@_entry("neighbors.knn", "cdist and topk")
def _(x: Tensor, flat: Tensor) -> Jobs:
    return partial(hm.neighbors.knn, x[:256], x, BALL, 10), _flat_search(flat)


@_entry("neighbors.Index", "cdist and topk")
def _(x: Tensor, flat: Tensor) -> Jobs:
    return partial(hm.neighbors.Index(x, BALL).query, x[:256], 10), _flat_search(flat)


@_entry("neighbors.ApproximateIndex", "one graph of FAISS")
def _(x: Tensor, flat: Tensor) -> Jobs:
    def graph(width: int) -> Any:
        return import_module("faiss").IndexHNSWFlat(width, 32)

    ours, twin = hm.neighbors.ApproximateIndex(x, BALL, graph), graph(flat.shape[1])
    twin.add(_array(flat))
    return partial(ours.query, x[:256], 10), partial(twin.search, _array(flat[:256]), 10)


@_entry("neighbors.rescore", "the flat form")
def _(x: Tensor, flat: Tensor) -> Jobs:
    rows = torch.randint(len(x), (len(x[:256]), 50))
    ours = partial(hm.neighbors.rescore, x[:256], x, BALL, 10, rows)
    return ours, lambda: (flat[:256, None] - flat[rows]).norm(dim=-1).topk(10, largest=False)


def _keys(name: str, x: Tensor, flat: Tensor) -> Jobs:
    ours = partial(getattr(hm.neighbors, name), x, BALL)
    return ours, lambda: torch.cat([2 * flat, flat.square().sum(1, keepdim=True)], 1)


for _name in ("inner_product_keys", "inner_product_queries"):
    _entry(f"neighbors.{_name}", "the flat form")(partial(_keys, _name))
