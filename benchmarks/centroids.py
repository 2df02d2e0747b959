"""How far out attention and ``aggregate`` are good, by their distance from float64's centroid."""

import argparse
from collections.abc import Iterator
from itertools import product

import torch
from hypermath.benchmarks.report import Row, report
from torch.nn.functional import normalize

import hypermath as hm

LORENTZ = hm.Lorentz()
RADII, SPREADS = (1, 2, 3, 4, 6, 8, 12), (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 100)
POINTS, DIMENSION = 128, 64


def errors(radius: float, dtype: torch.dtype) -> dict[str, float]:
    """Of a group for each spread, weighted by its own attention."""
    generator, shape = torch.Generator().manual_seed(0), (len(SPREADS), POINTS + 1, DIMENSION)
    noise = normalize(torch.randn(shape, dtype=torch.float64, generator=generator), dim=-1)
    directions = noise[:, :1] + torch.tensor(SPREADS)[:, None, None] * noise[:, 1:]
    x = LORENTZ.from_euclidean(radius * normalize(directions, dim=-1)).to(dtype)
    squares = 4 * (LORENTZ.cdist(x.double()) / 2).sinh().square()
    weights = (-squares / DIMENSION**0.5).softmax(-1)
    narrow = weights.to(dtype)
    found = {
        "Attention": (hm.nn.functional.lorentz_attention(x, x, x, manifold=LORENTZ), weights),
        "``aggregate``": (LORENTZ.aggregate(narrow, x), narrow.double()),
    }
    return {
        name: float(LORENTZ.dist(y.double(), LORENTZ.centroid(x.double()[:, None], w)).max())
        for name, (y, w) in found.items()
    }


def rows() -> Iterator[Row]:
    dtypes = "bfloat16", "float32", "float64"
    worst = {(r, dtype): errors(r, getattr(torch, dtype)) for r, dtype in product(RADII, dtypes)}
    for dtype, name in product(dtypes, ("Attention", "``aggregate``")):
        cells = {f"r = {radius}": f"{worst[radius, dtype][name]:.0e}" for radius in RADII}
        yield {"Function": f"{name}, {dtype}", **cells}


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    report("centroids", rows())
