"""Exact search against FAISS's flat index, and the recall of FAISS with exact rescoring."""

import argparse
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import torch
from hypermath.benchmarks.groups import tight_groups
from hypermath.benchmarks.report import Row, report
from hypermath.benchmarks.timing import interleave, peak_bytes, ratio, show, timed
from torch import Tensor

import hypermath as hm
from hypermath.neighbors import Index, inner_product_keys, inner_product_queries, rescore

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


def recall(args: argparse.Namespace) -> Iterator[Row]:
    for name, x in point_sets(args.count or 20_000, args):
        queries, points, row = x[:500], x[500:], {"Points": name}
        keys, asked = inner_product_keys(points, BALL), inner_product_queries(queries, BALL)
        farthest = Index(points, BALL).query(queries, K)[0][:, -1:]
        for kind in ("Flat", "HNSW32"):
            index = faiss.index_factory(keys.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
            index.add(keys.numpy())
            if kind != "Flat":
                faiss.ParameterSpace().set_index_parameter(index, "efSearch", 20 * K)
            for candidates in (K, 10 * K) if kind == "Flat" else (10 * K,):
                found = rescore(
                    queries, points, BALL, K, index.search(asked.numpy(), candidates)[1]
                )
                share = (found[0] <= farthest).double().mean()  # ties count as found
                row[f"{kind}, {candidates} candidates"] = f"{share:.3f}"
        yield row


def main() -> None:
    parts = {part.__name__: part for part in (exact, recall)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=list(parts))
    add("--count", type=int, help="of points (a million for exact, 20,000 for recall)")
    add("--dim", type=int, default=32, help="(%(default)s)")
    add("--points", type=Path, help="a .npy file of your own points in the unit ball, instead")
    args = parser.parse_args()
    report(f"search-{args.part}", parts[args.part](args), beside=f"FAISS {faiss.__version__}")


if __name__ == "__main__":
    main()
