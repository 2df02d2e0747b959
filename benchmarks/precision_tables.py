"""The precision benchmark's cases as the manual's tables."""

from collections.abc import Iterator
from typing import Any

from .accuracy import CONTENDERS, Record
from .findings import enough_up_to, floors, grouped, nearest_one, on_grid, share_within
from .report import Row

_REACH = (
    *("dist", "norm", "inner", "lca_depth", "logmap0", "logmap", "transp", "cdist"),
    *("from_euclidean", "geodesic", "centroid", "mobius_add", "expmap"),
)


def worst(records: list[Record]) -> Iterator[Row]:
    measured = (record for record in records if record["in_contract"])
    for (model, dtype), cases in grouped(measured, "model", "dtype").items():
        radii = [case["radius"] for case in cases]
        row = {"Model": f"{model.capitalize()}, {dtype}"}
        row["Radii"] = f"{min(radii):g} to {max(radii):g}"
        for (gradients,), part in grouped(cases, "gradients").items():
            error = max(floors(part))
            shown = f"{error:.1f}" if error < 1000 else f"{error:.0e}"
            row["Gradients" if gradients else "Values"] = f"{shown}, of {len(part):,}"
        yield row


def shares(records: list[Record]) -> Iterator[Row]:
    for contender in CONTENDERS:
        row = {"Formulas": contender}
        for (gradients,), cases in grouped(on_grid(records), "gradients").items():
            if (share := share_within(cases, contender)) is not None:
                row["Gradients" if gradients else "Values"] = f"{share:.0%}"
        yield row


def reach(records: list[Record], tolerance: float) -> Iterator[Row]:
    """Operations that reach equally far share a row."""
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    c = nearest_one(record["c"] for record in records)
    values = grouped(records, "dtype", "gradients", "c").get(("float32", False, c), [])
    for name in _REACH:
        models = grouped((r for r in values if r["operation"] == name), "model").items()
        radii = tuple((m.capitalize(), enough_up_to(cases, tolerance)) for (m,), cases in models)
        alike.setdefault(radii, []).append(f"``{name}``")
    for radii, names in alike.items():
        yield {"Operation": ", ".join(names), **dict(radii)}


def buildup(results: list[dict[str, Any]]) -> Iterator[Row]:
    for result in results:
        errors = {key: result[key] for key in CONTENDERS if key in result}
        cells = {key: f"{error:.1e}".replace("inf", "not finite") for key, error in errors.items()}
        yield {"Case": result["case"].capitalize(), **cells}
