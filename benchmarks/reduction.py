"""Table 1 of the clustering paper: four embedded graphs, reduced from 10 dimensions to 2."""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import torch
from timing import hardware, peak_resident_bytes

import hypermath as hm
from hypermath.decomposition import PGA, HoroPCA, TangentPCA

GRAPHS = "smalltree", "phylo-tree", "bio-diseasome", "ca-CSphd"
BALL = hm.PoincareBall()


def report(
    name: str,
    kind: type[HoroPCA | PGA | TangentPCA],
    x: torch.Tensor,
    manifold: hm.Manifold,
    seeds: int,
) -> None:
    rows = []
    for seed in range(seeds):
        start = time.perf_counter()
        y = kind(2, manifold, random_state=seed).fit_transform(x)
        seconds = time.perf_counter() - start
        distortion = hm.stats.distortion(manifold.cdist(x), manifold.cdist(y))
        rows.append([float(distortion), float(hm.stats.frechet_variance(y, manifold)), seconds])
    mean, deviation, most = np.mean(rows, 0), np.std(rows, 0), np.max(rows, 0)
    print(
        f"{name:<14}{kind.__name__:<11}{manifold!r:<19}"
        f"distortion {mean[0]:.3f} ± {deviation[0]:.3f}  "
        f"variance {mean[1]:7.3f} ± {deviation[1]:.3f}  slowest fit {most[2]:.1f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("HYPERMATH_DATA")
    parser.add_argument("--data", type=Path, default=data, help="holds tree-embeddings/")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--million", action="store_true", help="time a million random points instead"
    )
    args = parser.parse_args()
    print(hardware("cpu"))
    if args.million:
        x, start = BALL.random_normal(1_000_000, 10), time.perf_counter()
        HoroPCA(2, BALL, random_state=0).fit(x).transform(x)
        print(f"{time.perf_counter() - start:.1f} s, {peak_resident_bytes() / 1e9:.2f} GB in all")
        return
    if args.data is None or not (args.data / "tree-embeddings").is_dir():
        parser.error("--data or HYPERMATH_DATA must name a folder that holds tree-embeddings/")
    for name in GRAPHS:
        x = torch.from_numpy(np.load(args.data / "tree-embeddings" / f"{name}_10_poincare.npy"))
        for kind in (HoroPCA, PGA, TangentPCA):
            report(name, kind, x, BALL, args.seeds)
        rescaled = hm.convert(x, BALL, hm.Lorentz()) / 0.1**0.5
        report(name, HoroPCA, rescaled, hm.Lorentz(0.1), args.seeds)


if __name__ == "__main__":
    main()
