"""MDS of the primates' phylogeny, beside Euclidean MDS. It needs DendroPy and scikit-learn."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dendropy
import numpy as np
import torch
from hypermath.benchmarks.report import Row, report
from hypermath.benchmarks.timing import timed
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.manifold import smacof

import hypermath as hm


def random_tree(count: int) -> Any:
    """The distances in a tree in which each node hangs from an earlier one."""
    children = np.arange(1, count)
    parents = np.random.default_rng(0).integers(children)
    edges = coo_array((np.ones(count - 1), (children, parents)), (count, count))
    return shortest_path(edges.tocsr(), directed=False)


def primates(data: Path) -> Any:
    tree = dendropy.Tree.get(path=data / "phylogenies" / "primates.nwk", schema="newick")
    between, taxa = tree.phylogenetic_distance_matrix(), tree.taxon_namespace
    return np.array([[between(a, b) for b in taxa] for a in taxa])


def embed(name: str, distances: Any, dimension: int) -> Row:
    def stress(found: Any) -> str:
        return f"{np.linalg.norm(found - distances) / np.linalg.norm(distances):.4f}"

    fitted, seconds = timed(lambda: hm.embedding.MDS(dimension, random_state=0).fit(distances))
    flat = smacof(distances, n_components=dimension, n_init=4, eps=1e-9, random_state=0)[0]
    curved = fitted.manifold_.cdist(torch.tensor(fitted.embedding_)).numpy() / fitted.scale_
    return {
        "Distances": name,
        "Dimensions": str(dimension),
        "Stress": stress(curved),
        "Euclidean stress": stress(cdist(flat, flat)),
        "Seconds": f"{seconds:.1f}",
    }


def rows(args: argparse.Namespace) -> Iterator[Row]:
    distances = primates(args.data)
    for dimension in args.dims:
        yield embed("233 primates", distances, dimension)
    yield embed("The same, times 1,000", 1000 * distances, args.dims[-1])
    for count in args.nodes:
        yield embed(f"A random tree of {count:,} nodes", random_tree(count), args.dims[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=os.environ.get("HYPERMATH_DATA"), help="holds phylogenies/")
    add("--dims", type=int, nargs="+", default=[2, 8])
    add("--nodes", type=int, nargs="*", default=[1000], help="of random trees to time too")
    args = parser.parse_args()
    if args.data is None:
        parser.error("it needs --data or HYPERMATH_DATA")
    report("distances", rows(args))


if __name__ == "__main__":
    main()
