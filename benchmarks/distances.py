"""MDS of the primates' phylogeny, beside Euclidean MDS. It needs DendroPy and scikit-learn."""

import argparse
import os
import time
from pathlib import Path

import dendropy
import numpy as np
import torch
from hypermath.benchmarks.timing import hardware
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.manifold import smacof

import hypermath as hm


def time_random_tree(count: int) -> None:
    """Each node hangs from an earlier one."""
    children = np.arange(1, count)
    parents = np.random.default_rng(0).integers(children)
    edges = coo_array((np.ones(count - 1), (children, parents)), (count, count))
    distances, start = shortest_path(edges.tocsr(), directed=False), time.perf_counter()
    stress = hm.embedding.MDS(8, random_state=0).fit(distances).stress_
    seconds = time.perf_counter() - start
    print(f"A random tree of {count:,} nodes, 8 dimensions: stress {stress:.4f}, {seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=os.environ.get("HYPERMATH_DATA"), help="holds phylogenies/")
    add("--dims", type=int, nargs="+", default=[2, 8])
    add("--nodes", type=int, nargs="*", default=[1000], help="of random trees to time too")
    args = parser.parse_args()
    if args.data is None:
        parser.error("it needs --data or HYPERMATH_DATA")
    tree = dendropy.Tree.get(path=args.data / "phylogenies" / "primates.nwk", schema="newick")
    between, taxa = tree.phylogenetic_distance_matrix(), tree.taxon_namespace
    distances = np.array([[between(a, b) for b in taxa] for a in taxa])
    size = np.linalg.norm(distances)
    print(hardware("cpu"))
    for dimension in args.dims:
        flat = smacof(distances, n_components=dimension, n_init=4, eps=1e-9, random_state=0)[0]
        stress = np.linalg.norm(cdist(flat, flat) - distances) / size
        print(f"{dimension} dimensions, Euclidean: stress {stress:.4f}")
        for factor in (1, 1000):
            start = time.perf_counter()
            fitted = hm.embedding.MDS(dimension, random_state=0).fit(factor * distances)
            seconds, scale = time.perf_counter() - start, fitted.scale_ * factor
            found = fitted.manifold_.cdist(torch.tensor(fitted.embedding_)).numpy()
            print(
                f"{dimension} dimensions, distances times {factor}: stress "
                f"{np.linalg.norm(found / scale - distances) / size:.4f}, scale {scale:.4f} / "
                f"{factor}, {seconds:.1f} s",
                flush=True,
            )
    for count in args.nodes:
        time_random_tree(count)


if __name__ == "__main__":
    main()
