"""Errors against mpmath, in float32 and float64, beside the floor, the textbook and the peers.

It answers: up to which radius is float32 enough, for this operation and this tolerance?
"""

import argparse
import json
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import buildup
import naive
import numpy as np
import peers
import torch
from matplotlib.figure import Figure

import hypermath as hm

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # the oracle lives with the tests

from tests.oracle import contract
from tests.oracle.gradients import GradientTrial

OURS, LIMIT, LONG = "hypermath", 16, 64
MODELS = {
    "ball": hm.PoincareBall,
    "lorentz": hm.Lorentz,
    "klein": hm.Klein,
    "half-space": hm.HalfSpace,
}
WITH_PEERS = "ball", "lorentz"
OPERATIONS = [
    name for name, twin in contract.OPERATIONS.items() if twin.call or hasattr(hm.Manifold, name)
]
CORE = ["dist", "expmap", "logmap", "transp", "norm"]
BEYOND = {("ball", "float32"): [14], ("lorentz", "float32"): [14, 16, 19]}
BEYOND |= {("ball", "float64"): [34], ("lorentz", "float64"): [34, 38]}
Record = dict[str, Any]


class Place(NamedTuple):
    model: str
    dtype: str
    c: float
    radius: float
    in_contract: bool
    gradients: bool


def measure(place: Place, operations: list[str], dimension: int) -> list[Record]:
    """Each contender's error on each pair, and the floor.

    The floor of a gradient or of a long vector is dear, so its tries stop once all contenders are
    within 4. That can only overstate. Long vectors have no other contender.
    """
    torch.set_num_threads(1)
    manifold, dtype = MODELS[place.model](place.c), getattr(torch, place.dtype)
    others = {}
    # With a stored time they differentiate by the ambient coordinates, which is another gradient.
    if (
        place.model in WITH_PEERS
        and dimension <= LONG
        and not (place.gradients and manifold.store_time)
    ):
        others = {"textbook": naive.operations(manifold), **peers.operations(manifold, dtype)}
    dear = place.gradients or dimension > LONG
    rng = np.random.default_rng(list(f"{place.c} {place.radius}".encode()))
    records = []
    for pair in contract.PAIRS:
        geometry = contract.geometry_of(manifold)
        case = contract.make_case(geometry, dtype, place.radius, pair, rng, dimension)
        for name in operations:
            trial = (GradientTrial if place.gradients else contract.Trial)(
                manifold, name, case, dtype
            )
            if place.gradients and not trial.exists():
                continue
            errors = {OURS: trial.error(trial.run())}
            errors |= {
                k: trial.error(trial.run(known[name]))
                for k, known in others.items()
                if name in known
            }
            size = trial.deviation(trial.answer * 0) if trial.operation.result != "point" else 1
            facts = {
                "operation": name,
                "pair": pair,
                "floor": float(trial.floor(max(errors.values()) / 4 if dear else None)),
                "size": float(size),
            }
            records.append(
                place._asdict() | facts | {"errors": {k: float(e) for k, e in errors.items()}}
            )
    return records


def grouped(records: Iterable[Record], *keys: str) -> dict[tuple[Any, ...], list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[tuple(record[key] for key in keys)].append(record)
    return groups


def floors(records: Iterable[Record], contender: str = OURS) -> list[float]:
    return [r["errors"][contender] / r["floor"] for r in records if contender in r["errors"]]


def enough_up_to(records: list[Record], tolerance: float) -> str:
    """The last radius before an error first passes the tolerance, which is relative above 1."""
    last = "-"
    for (radius,), rows in sorted(grouped(records, "radius").items()):
        if any(r["errors"][OURS] > tolerance * max(1, r["size"]) for r in rows):
            return last
        last = f"{radius:g}"
    return last if last == "-" else f"{last}+"


def nearest_one(curvatures: Iterable[float]) -> float:
    return min(curvatures, key=lambda c: abs(math.log(c)))


def print_report(records: list[Record], tolerance: float) -> None:
    print(f"Worst errors in floors, and the radius up to which float32 is within {tolerance:g}")
    c = nearest_one(r["c"] for r in records)
    print(f"at c = {c:g}. A + marks the last radius that was tried.")
    titles = "float32", "float64", "gradient 32", "gradient 64", "radius"
    print(f"{'':<33}" + "".join(f"{title:>12}" for title in titles))
    for (model, name), rows in grouped(records, "model", "operation").items():
        parts = grouped((r for r in rows if r["in_contract"]), "gradients", "dtype")
        columns = product((False, True), ("float32", "float64"))
        cells = [f"{max(floors(parts[key])):.3g}" if key in parts else "-" for key in columns]
        unit = [r for r in rows if r["dtype"] == "float32" and not r["gradients"] and r["c"] == c]
        print(
            f"{model:<11}{name:<22}"
            + "".join(f"{cell:>12}" for cell in [*cells, enough_up_to(unit, tolerance)])
        )
    on_grid = [r for r in records if r["in_contract"]]
    for (gradients,), rows in grouped(on_grid, "gradients").items():
        ratios, kind = floors(rows), "Gradients" if gradients else "Values"
        beyond = sum(ratio > LIMIT for ratio in ratios)
        print(f"\n{kind}: {beyond} of {len(ratios):,} beyond {LIMIT}; worst {max(ratios):.3g}")
        core = ", ".join(name for name in CORE if any(r["operation"] == name for r in rows))
        for contender in (OURS, "textbook", "geoopt", "HypLL"):
            if ratios := floors((r for r in rows if r["operation"] in CORE), contender):
                share = np.mean(np.array(ratios) <= LIMIT)
                print(f"  {contender:<10} {share:7.1%} within {LIMIT} floors, over {core}")


def draw(records: list[Record], dtype: str, gradients: bool, path: Path) -> None:
    chosen = [r for r in records if (r["dtype"], r["gradients"]) == (dtype, gradients)]
    chosen.sort(key=lambda r: (r["model"], r["operation"]))
    panels = grouped((r for r in chosen if r["operation"] in CORE[:4]), "model", "operation")
    if not panels:
        return
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    models = len({model for model, _ in panels})
    axes = figure.subplots(models, len(panels) // models, sharex="row", sharey=True, squeeze=False)
    styles = {"textbook": "C1:", "geoopt": "C2--", "HypLL": "C4-.", OURS: "C0o-"}
    for ax, ((model, name), rows) in zip(axes.flat, panels.items(), strict=True):
        radii, groups = zip(*sorted(grouped(rows, "radius").items()), strict=True)
        floor = [max(r["floor"] for r in group) for group in groups]
        ax.fill_between(np.ravel(radii), 1e-20, floor, color="0.88", label="floor")
        for contender, style in styles.items():
            if contender in rows[0]["errors"]:
                worst = [min(1e2, max(r["errors"][contender] for r in group)) for group in groups]
                ax.plot(radii, worst, style, markersize=3, label=contender)
        lowest = torch.finfo(getattr(torch, dtype)).eps / (1e4 if gradients else 10)
        ax.set(yscale="log", ylim=(lowest, 3e2), title=f"{model}: {name}")
    figure.supxlabel("distance from the origin, in units of 1/√c")
    figure.supylabel(f"worst {dtype} error{' of the gradient' * gradients} (NaN at the top)")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False
    )
    figure.savefig(path, dpi=110)


def places(args: argparse.Namespace) -> Iterable[Place]:
    for model, dtype in product(args.models, ("float32", "float64")):
        radii = contract.radii_of(MODELS[model](), getattr(torch, dtype))
        last = float(MODELS[model]().max_radius(getattr(torch, dtype)))
        given = [radius for radius in args.radii or () if radius < last]
        grid = given if args.radii else radii[:: 2 if args.quick else 1]
        for c, radius in product(args.curvatures, grid):
            yield Place(model, dtype, c, radius, radius <= radii[-1], False)
        for radius in () if args.quick or args.radii else BEYOND.get((model, dtype), ()):
            yield Place(model, dtype, nearest_one(args.curvatures), radius, False, False)
        for radius in (given if args.radii else grid[::2]) if args.gradients else ():
            yield Place(model, dtype, args.curvatures[-1], radius, radius <= radii[-1], True)


def run(place: Place, args: argparse.Namespace) -> list[Record]:
    """Central differences cost an evaluation a coordinate, so gradients take three dimensions."""
    return measure(place, args.operations, 3 if place.gradients else args.dimension)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="five operations at c = 1, on fewer radii")
    add(
        "--models",
        nargs="+",
        choices=list(MODELS),
        default=WITH_PEERS,
        help="ball and lorentz by default",
    )
    add("--operations", nargs="+", choices=OPERATIONS, metavar="NAME")
    add("--tolerance", type=float, default=1e-4, help="the error that you accept (%(default)s)")
    add("--curvatures", nargs="+", type=float, help="0.125, 1 and 3 by default")
    add("--radii", nargs="+", type=float, help="in place of the grid's, where the dtype reaches")
    add("--dimension", type=int, default=5, help="(%(default)s)")
    add("--no-gradients", dest="gradients", action="store_false")
    add("--jobs", type=int, default=2, help="processes (%(default)s)")
    add("--out", type=Path, default=Path("runs/precision"), help="(%(default)s)")
    args = parser.parse_args()
    args.operations = args.operations or (CORE if args.quick else OPERATIONS)
    args.curvatures = args.curvatures or ([1] if args.quick else [0.125, 1, 3])
    if args.radii and not 0 <= min(args.radii) <= 12:
        parser.error("--radii must be at least 0, and include one up to 12")
    if min(args.curvatures) <= 0 or min(args.dimension, args.jobs) < 1:
        parser.error("--curvatures, --dimension and --jobs must be positive")
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        job: Callable[[Place], list[Record]] = partial(run, args=args)
        records = [record for part in pool.map(job, places(args)) for record in part]
    print_report(records, args.tolerance)
    accumulated = buildup.measure(30 if args.quick else 200)
    print("\nErrors that build up in float32:")
    for row in accumulated:
        print(
            f"  {row['case']:<42}"
            + "  ".join(f"{k} {v:.1e}" for k, v in row.items() if k != "case")
        )
    args.out.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"cases": records, "buildup": accumulated})
    (args.out / "precision.json").write_text(text.replace(json.dumps(math.inf), "null") + "\n")
    for dtype, gradients in product(("float32", "float64"), (False, True)):
        draw(records, dtype, gradients, args.out / f"{dtype}{'-gradients' * gradients}.png")
    print(f"\nThe cases and the plots are in {args.out}.")


if __name__ == "__main__":
    main()
