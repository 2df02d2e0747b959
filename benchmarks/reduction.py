"""Table 1 of the clustering paper: four embedded graphs, reduced from 10 dimensions to 2."""

import argparse
import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from hypermath.benchmarks.published import REDUCTIONS
from hypermath.benchmarks.report import Row, report
from hypermath.benchmarks.timing import peak_resident_bytes, timed

import hypermath as hm
from hypermath.decomposition import BSA, PGA, HoroPCA, TangentPCA

GRAPHS = "smalltree", "phylo-tree", "bio-diseasome", "ca-CSphd"
BALL = hm.PoincareBall()


def scores(x: torch.Tensor, reduced: list[torch.Tensor]) -> str:
    """The mean distortion and the mean Fréchet variance of these reductions of x."""
    distortion = np.mean([hm.stats.distortion(BALL.cdist(x), BALL.cdist(y)) for y in reduced])
    variance = np.mean([hm.stats.frechet_variance(y, BALL) for y in reduced])
    return f"{distortion:.3f}, {variance:.2f}"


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


def as_published(method: str, x: torch.Tensor, seed: int) -> torch.Tensor:
    """BSA is scored there by the subspace through the mean and all three of its ideal points."""
    centred = BALL.mobius_add(-hm.stats.frechet_mean(x, BALL), x)
    if method == "PGA":
        return published_foot(centred, published_pga(centred, seed))
    return published_foot(centred, BSA(2, BALL, seed).fit(x).components_)


def ours(graphs: dict[str, torch.Tensor], seeds: range) -> Iterator[Row]:
    for kind in (HoroPCA, PGA, BSA, TangentPCA):
        row = {"Method": f"``{kind.__name__}``"}
        for name, x in graphs.items():
            row[name] = scores(x, [kind(2, BALL, seed).fit_transform(x) for seed in seeds])
        yield row
    for method, cells in REDUCTIONS.items():
        yield {"Method": f"The paper's {method}", **dict(zip(GRAPHS, cells, strict=True))}


def theirs(graphs: dict[str, torch.Tensor], seeds: range) -> Iterator[Row]:
    for method in ("PGA", "BSA"):
        row = {"Method": f"{method} as published"}
        for name, x in graphs.items():
            row[name] = scores(x, [as_published(method, x, seed) for seed in seeds])
        yield row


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
    if args.million:
        x = BALL.random_normal(1_000_000, 10)
        seconds = timed(lambda: HoroPCA(2, BALL, random_state=0).fit(x).transform(x))[1]
        cost = {"Seconds": f"{seconds:.0f}", "GB": f"{peak_resident_bytes() / 1e9:.1f}"}
        report("reduction-million", [{"Job": "HoroPCA of a million points", **cost}])
        return
    if args.data is None or not (args.data / "tree-embeddings").is_dir():
        parser.error("--data or HYPERMATH_DATA must name a folder that holds tree-embeddings/")
    paths = {name: args.data / "tree-embeddings" / f"{name}_10_poincare.npy" for name in GRAPHS}
    graphs = {name: torch.from_numpy(np.load(path)) for name, path in paths.items()}
    name, rows = ("reduction-as-published", theirs) if args.as_published else ("reduction", ours)
    report(name, rows(graphs, range(args.seeds)))


if __name__ == "__main__":
    main()
