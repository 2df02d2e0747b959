"""Errors against mpmath in each dtype, beside the floor, the textbook and the peers.

It answers: up to which radius is float32 enough, for this operation and this tolerance?
"""

import argparse
import json
import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import torch

from hypermath import require_extra

try:
    require_extra("benchmarks", "mpmath", "matplotlib", "tqdm")
except ModuleNotFoundError as error:
    raise SystemExit(f"error: {error}") from None

from hypermath.benchmarks.accuracy import (
    CORE,
    DTYPES,
    HALVES,
    MODELS,
    OPERATIONS,
    WITH_PEERS,
    Place,
    Record,
    measure,
)
from hypermath.benchmarks.buildup import measure_buildup
from hypermath.benchmarks.findings import draw, nearest_one, print_shares, print_table
from hypermath.benchmarks.peers import say_who_is_missing
from hypermath.benchmarks.precision_tables import buildup, reach, shares, worst
from hypermath.benchmarks.report import renew
from hypermath.benchmarks.timing import hardware, usable_device
from tqdm import tqdm

from hypermath.testing.contract import radii_of

BEYOND = {("ball", "float32"): [14], ("lorentz", "float32"): [14, 16, 19]}
BEYOND |= {("ball", "float64"): [34], ("lorentz", "float64"): [34, 38]}


def places(args: argparse.Namespace) -> Iterable[Place]:
    for model, dtype in product(args.models, args.dtypes):
        radii = radii_of(MODELS[model](), getattr(torch, dtype))
        last = float(MODELS[model]().max_radius(getattr(torch, dtype)))
        given = [radius for radius in args.radii or () if radius < last]
        given = [radius for radius in given if dtype not in HALVES or radius <= radii[-1]]
        grid = given if args.radii else radii[:: 2 if args.quick else 1]
        for c, radius in product(args.curvatures, grid):
            yield Place(model, dtype, c, radius, radius <= radii[-1], False)
        for radius in () if args.quick or args.radii else BEYOND.get((model, dtype), ()):
            yield Place(model, dtype, nearest_one(args.curvatures), radius, False, False)
        for radius in (given if args.radii else grid[::2]) if args.gradients else ():
            yield Place(model, dtype, args.curvatures[-1], radius, radius <= radii[-1], True)


def run(place: Place, args: argparse.Namespace) -> list[Record]:
    """Central differences cost an evaluation a coordinate, so gradients take three dimensions."""
    return measure(place, args.operations, 3 if place.gradients else args.dimension, args.device)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m hypermath.benchmarks.precision", description=__doc__
    )
    add = parser.add_argument
    add("--quick", action="store_true", help="five operations at c = 1, on fewer radii")
    add(
        "--models",
        nargs="+",
        choices=list(MODELS),
        default=WITH_PEERS,
        help="ball and lorentz by default",
    )
    add("--dtypes", nargs="+", choices=DTYPES, default=DTYPES, help="all by default")
    add("--device", type=usable_device, default="cpu", help="such as cuda (%(default)s)")
    add("--operations", nargs="+", choices=OPERATIONS, metavar="NAME")
    add("--tolerance", type=float, default=1e-4, help="the error that you accept (%(default)s)")
    add("--curvatures", nargs="+", type=float, help="0.125, 1 and 3 by default")
    add("--radii", nargs="+", type=float, help="in place of the grid's, where the dtype reaches")
    add("--dimension", type=int, default=5, help="(%(default)s)")
    add("--no-gradients", dest="gradients", action="store_false")
    add("--jobs", type=int, default=2, help="processes (%(default)s)")
    add("--out", type=Path, default=Path("runs/precision"), help="(%(default)s)")
    args = parser.parse_args(argv)
    args.operations = args.operations or (CORE if args.quick else OPERATIONS)
    args.curvatures = args.curvatures or ([1] if args.quick else [0.125, 1, 3])
    if args.radii and not 0 <= min(args.radii) <= 12:
        parser.error("--radii must be at least 0, and include one up to 12")
    numbers = *args.curvatures, args.tolerance, args.dimension, args.jobs
    if not all(0 < number < math.inf for number in numbers):
        parser.error("--curvatures, --tolerance, --dimension and --jobs must be positive")
    if args.device.startswith("mps") and "float64" in args.dtypes:
        print(f"{args.device} has no float64, which is left out.")
        args.dtypes = [dtype for dtype in args.dtypes if dtype != "float64"]
    if not list(places(args)):
        parser.error("no case is left: these --dtypes end before these --radii")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out cannot be made: {error}")
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args = parse(argv)
    print(hardware(args.device))
    say_who_is_missing()
    grid = list(places(args))
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        parts = tqdm(pool.map(partial(run, args=args), grid), "against mpmath", len(grid))
        records = [record for part in parts for record in part]
    accumulated = measure_buildup(30 if args.quick else 200, args.device)
    print("\nErrors that build up in float32:")
    for row in accumulated:
        errors = "  ".join(f"{k} {v:.1e}" for k, v in row.items() if k != "case")
        print(f"  {row['case']:<42}{errors}")
    print_shares(records)
    print_table(records, args.tolerance)
    tables = {"worst": worst(records), "shares": shares(records), "buildup": buildup(accumulated)}
    for name, rows in (tables | {"reach": reach(records, args.tolerance)}).items():
        renew(f"{args.out.name}-{name}", rows, hardware(args.device))
    text = json.dumps({"hardware": hardware(args.device), "cases": records, "buildup": accumulated})
    (args.out / "precision.json").write_text(text.replace(json.dumps(math.inf), "null") + "\n")
    for dtype, gradients in product(args.dtypes, (False, True)):
        draw(records, dtype, gradients, args.out / f"{dtype}{'-gradients' * gradients}.png")
    print(f"\nThe cases are in {args.out / 'precision.json'}, with a plot of each dtype beside it.")


if __name__ == "__main__":
    main()
