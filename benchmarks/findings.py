"""The precision benchmark's cases as a table and as plots."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from .accuracy import CONTENDERS, CORE, DTYPES, HALVES, LIMIT, OURS, Record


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


def on_grid(records: list[Record]) -> list[Record]:
    """The cases that the accuracy contract covers."""
    return [r for r in records if r["in_contract"] and r["dtype"] not in HALVES]


def share_within(records: list[Record], contender: str) -> float | None:
    """The share of the main operations' cases that keep the contract, if it has any."""
    ratios = floors((r for r in records if r["operation"] in CORE), contender)
    return float(np.mean(np.array(ratios) <= LIMIT)) if ratios else None


def print_shares(records: list[Record]) -> None:
    for (gradients,), rows in grouped(on_grid(records), "gradients").items():
        ratios, kind = floors(rows), "Gradients" if gradients else "Values"
        beyond = sum(ratio > LIMIT for ratio in ratios)
        count = f"{beyond} of {len(ratios):,} beyond {LIMIT}"
        print(f"\n{kind} in float32 and float64: {count}; worst {max(ratios):.3g}")
        core = ", ".join(name for name in CORE if any(r["operation"] == name for r in rows))
        for contender in CONTENDERS:
            if (share := share_within(rows, contender)) is not None:
                print(f"  {contender:<10} {share:7.1%} within {LIMIT} floors, over {core}")


def print_table(records: list[Record], tolerance: float) -> None:
    c = nearest_one(r["c"] for r in records)
    print(
        "\nThe worst errors of values, then of gradients, in floors. A floor is the error that\n"
        "rounding the inputs and the result causes by itself. Up to the radius, float32 is within\n"
        f"{tolerance:g} at c = {c:g}; a + marks the last radius that was tried.\n"
    )
    dtypes = [dtype for dtype in DTYPES if any(r["dtype"] == dtype for r in records)]
    lines = [["", "", *dtypes, "radius"]]
    for (model, name), rows in grouped(records, "model", "operation").items():
        parts = grouped((r for r in rows if r["in_contract"]), "dtype", "gradients")
        cells = [
            ", ".join(
                f"{max(floors(parts[dtype, kind])):.2f}" if (dtype, kind) in parts else "-"
                for kind in (False, True)
            )
            for dtype in dtypes
        ]
        unit = [r for r in rows if r["dtype"] == "float32" and not r["gradients"] and r["c"] == c]
        lines.append([model, name, *cells, enough_up_to(unit, tolerance)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(map(str.ljust, line, widths)).rstrip())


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
        keys, groups = zip(*sorted(grouped(rows, "radius").items()), strict=True)
        radii = np.ravel(keys)
        floor = [max(r["floor"] for r in group) for group in groups]
        ax.fill_between(radii, 1e-20, floor, color="0.88", label="floor")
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
