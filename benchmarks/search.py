"""Exact search against FAISS's flat index, and the recall of searches through FAISS."""

import argparse
import os
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import torch
from hypermath.benchmarks.groups import tight_groups
from hypermath.benchmarks.hierarchies import NOUNS, read
from hypermath.benchmarks.report import Row, report
from hypermath.benchmarks.timing import interleave, peak_bytes, ratio, show, timed
from torch import Tensor

import hypermath as hm
from hypermath.neighbors import (
    ApproximateIndex,
    Index,
    inner_product_keys,
    inner_product_queries,
    rescore,
)

Found = tuple[Tensor, Tensor]

BALL, K = hm.PoincareBall(), 10


def point_sets(count: int, args: argparse.Namespace) -> Iterator[tuple[str, Tensor]]:
    """Float32 points of the unit ball, in a random order."""
    torch.manual_seed(0)
    if args.points:
        x = torch.from_numpy(np.load(args.points))
        yield args.points.name, x[torch.randperm(len(x))]
        return
    directions = torch.nn.functional.normalize(torch.randn(count, args.dim))
    yield "Radii from 0 to 6", BALL.from_euclidean(directions * 6 * torch.rand(count, 1))
    yield "Radius 10", BALL.from_euclidean(10 * directions)
    for radius in (4, 6, 10):
        yield f"Groups at radius {radius}", tight_groups(BALL, count, args.dim, radius, 0.1)


def exact(args: argparse.Namespace) -> Iterator[Row]:
    for name, x in point_sets(args.count or 1_000_000, args):
        index, prepared = timed(partial(Index, x, BALL))
        flat = faiss.IndexFlatIP(x.shape[1])
        flat.add(x.numpy())
        jobs = {
            "ours": partial(index.query, x[:1], K),
            "flat": partial(flat.search, x[:1].numpy(), K),
        }
        times = interleave(jobs, 15)
        ours, theirs = (1e3 * statistics.median(seconds) for seconds in times.values())
        queries = x[:240]
        (_, found), batched = timed(partial(index.query, queries, K))
        true = torch.cat([BALL.cdist(queries[:12].double(), b.double()) for b in x.split(2**16)], 1)
        same = found[:12].equal(true.sort(stable=True).indices[:, :K])
        yield {
            "Points": name,
            "Preparing, s": f"{prepared:.1f}",
            "One query, ms": f"{ours:.1f}",
            "FAISS, ms": f"{theirs:.1f}",
            "Ratio": show(ratio(*times.values())),
            "In a batch, ms": f"{1e3 * batched / len(queries):.1f}",
            "MB": f"{peak_bytes(partial(index.query, queries, K), 'cpu') / 1e6:.0f}",
            "Exact": "Yes" if same else "No",
        }


def nouns(data: Path) -> Tensor:
    model = hm.embedding.HierarchyEmbedding(random_state=0).fit(read(data / NOUNS))
    return torch.from_numpy(model.embedding_)[torch.randperm(len(model.nodes_))]


def through_one_index(kind: str, points: Tensor, queries: Tensor, by_product: bool) -> Found:
    """Rescore 100 candidates, by inner products or by the ball's coordinates."""
    keys, asked, metric = points, queries, faiss.METRIC_L2
    if by_product:
        keys, asked = inner_product_keys(points, BALL), inner_product_queries(queries, BALL)
        metric = faiss.METRIC_INNER_PRODUCT
    index = faiss.index_factory(keys.shape[1], kind, metric)
    index.add(keys.float().numpy())
    if kind != "Flat":
        faiss.ParameterSpace().set_index_parameter(index, "efSearch", 20 * K)
    return rescore(queries, points, BALL, K, index.search(asked.float().numpy(), 10 * K)[1])


def graph(width: int) -> faiss.Index:
    index = faiss.IndexHNSWFlat(width, 32)
    index.hnsw.efSearch = 100
    return index


def recall(args: argparse.Namespace) -> Iterator[Row]:
    sets = list(point_sets(args.count or 20_000, args))
    if args.data and not args.points:
        sets.append(("WordNet's nouns", nouns(args.data)))
    for name, x in sets:
        queries, points = x[:500], x[500:]
        jobs = {
            "ours": partial(ApproximateIndex(points, BALL, graph).query, queries, K),
            "exact": partial(Index(points, BALL).query, queries, K),
        }
        found = {
            "``ApproximateIndex``": jobs["ours"](),
            "One graph of the ball": through_one_index("HNSW32", points, queries, False),
            "One graph of products": through_one_index("HNSW32", points, queries, True),
            "All products": through_one_index("Flat", points, queries, True),
        }
        farthest = jobs["exact"]()[0][:, -1:]  # ties count as found
        shares = {way: f"{(d <= farthest).double().mean():.3f}" for way, (d, _) in found.items()}
        ours, exact = map(statistics.median, interleave(jobs, 3).values())
        yield {"Points": name, **shares, "Time over ``Index``": f"{ours / exact:.2f}"}


def main() -> None:
    parts = {part.__name__: part for part in (exact, recall)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=list(parts))
    add("--count", type=int, help="of points (a million for exact, 20,000 for recall)")
    add("--dim", type=int, default=32, help="(%(default)s)")
    add("--points", type=Path, help="a .npy file of your own points in the unit ball, instead")
    add("--data", type=Path, default=os.environ.get("HYPERMATH_DATA"), help="holds wordnet/")
    args = parser.parse_args()
    report(f"search-{args.part}", parts[args.part](args), beside=f"FAISS {faiss.__version__}")


if __name__ == "__main__":
    main()
