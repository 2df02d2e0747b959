"""Table 1 of the clustering paper: four embedded graphs, reduced from 10 dimensions to 2."""

import argparse
import math
import os
import time
from pathlib import Path

import numpy as np
import torch
from hypermath.benchmarks.timing import hardware, peak_resident_bytes

import hypermath as hm
from hypermath.decomposition import BSA, PGA, HoroPCA, TangentPCA

GRAPHS = "smalltree", "phylo-tree", "bio-diseasome", "ca-CSphd"
BALL = hm.PoincareBall()


def scores(x: torch.Tensor, y: torch.Tensor, manifold: hm.Manifold) -> list[float]:
    distortion = hm.stats.distortion(manifold.cdist(x), manifold.cdist(y))
    return [float(distortion), float(hm.stats.frechet_variance(y, manifold))]


def report(
    name: str,
    kind: type[HoroPCA | PGA | TangentPCA | BSA],
    x: torch.Tensor,
    manifold: hm.Manifold,
    seeds: int,
) -> None:
    rows = []
    for seed in range(seeds):
        start = time.perf_counter()
        y = kind(2, manifold, random_state=seed).fit_transform(x)
        seconds = time.perf_counter() - start
        rows.append([*scores(x, y, manifold), seconds])
    mean, deviation, most = np.mean(rows, 0), np.std(rows, 0), np.max(rows, 0)
    print(
        f"{name:<14}{kind.__name__:<11}{manifold!r:<19}"
        f"distortion {mean[0]:.3f} ± {deviation[0]:.3f}  "
        f"variance {mean[1]:7.3f} ± {deviation[1]:.3f}  slowest fit {most[2]:.1f} s",
        flush=True,
    )


def published_foot(x: torch.Tensor, frame: torch.Tensor) -> torch.Tensor:
    """The projection behind the table's PGA and BSA, which stops short for far points.

    It is the midpoint of x and its mirror image, with their distance cut to 2 atanh(1 - 1e-5).
    """
    mirrored = 2 * x @ frame.T @ frame - x
    reach = math.atanh(1 - 1e-5) / BALL.dist(x, mirrored, keepdim=True).clamp_min(1e-300)
    return BALL.geodesic(reach.clamp_max(0.5), x, mirrored)


def published_pga(x: torch.Tensor, seed: int) -> torch.Tensor:
    """One direction after the other, each by 500 Adam steps from one random start."""
    frame, generator = x.new_zeros(0, x.shape[1]), torch.Generator().manual_seed(seed)
    for _ in range(2):
        row = torch.randn(1, x.shape[1], dtype=x.dtype, generator=generator, requires_grad=True)
        optimizer = torch.optim.Adam([row], 0.05)
        for _ in range(500):
            optimizer.zero_grad()
            both = torch.linalg.qr(torch.cat([frame, row]).T).Q.T
            (-BALL.dist0(published_foot(x, both)).square().mean()).backward()
            optimizer.step()
        frame = both.detach()
    return frame


def report_as_published(name: str, x: torch.Tensor, seeds: int) -> None:
    """BSA is scored there by the subspace through the mean and all three of its ideal points."""
    centred = BALL.mobius_add(-hm.stats.frechet_mean(x, BALL), x)
    for kind in ("PGA", "BSA"):
        rows = []
        for seed in range(seeds):
            found = (
                published_pga(centred, seed)
                if kind == "PGA"
                else BSA(2, BALL, seed).fit(x).components_
            )
            rows.append(scores(x, published_foot(centred, found), BALL))
        distortion, variance = np.mean(rows, 0)
        print(
            f"{name:<14}{kind:<11}distortion {distortion:.3f}  variance {variance:7.3f}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("HYPERMATH_DATA")
    parser.add_argument("--data", type=Path, default=data, help="holds tree-embeddings/")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--million", action="store_true", help="time a million random points instead"
    )
    parser.add_argument(
        "--as-published", action="store_true", help="PGA and BSA as the paper's code scores them"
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
        if args.as_published:
            report_as_published(name, x, args.seeds)
            continue
        for kind in (HoroPCA, PGA, TangentPCA, BSA):
            report(name, kind, x, BALL, args.seeds)
        rescaled = hm.convert(x, BALL, hm.Lorentz()) / 0.1**0.5
        report(name, HoroPCA, rescaled, hm.Lorentz(0.1), args.seeds)


if __name__ == "__main__":
    main()
