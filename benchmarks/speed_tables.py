"""The speed benchmark's results as the manual's tables."""

import statistics
from collections.abc import Iterator
from typing import Any

from hypermath.benchmarks.report import Row
from hypermath.benchmarks.timing import show

Result = dict[str, Any]

_LEAST_BYTES = 1000
_COUNTED = "ResNet-18, channels default", "ball RiemannianAdam"
_COUNTED_LAYERS = "LorentzConv2d", "LorentzBatchNorm2d", "LorentzMLR"


def _memory(result: Result, other: str) -> str:
    peaks = result.get("peak bytes", {})
    if peaks.get(other, 0) < _LEAST_BYTES:  # a rival that works in place gives no ratio
        return ""
    return f"{peaks['hypermath'] / peaks[other]:.2f}"


def _milliseconds(result: Result) -> str:
    milliseconds = 1e3 * result["seconds"]["hypermath"]
    return f"{milliseconds:,.0f}" if milliseconds >= 10 else f"{milliseconds:.2f}"


def _operations(results: list[Result]) -> Iterator[Row]:
    for result in results:
        if mean := result.get("geometric mean"):
            yield {"Operation": "**Geometric mean**", "Time": f"**{mean:.1f} times as fast**"}
        elif peer := result.get("fastest peer"):
            (model, name), ratios = result["name"].split(), result["ratios"]
            row = {"Operation": f"{model.capitalize()} ``{name}``", "ms": _milliseconds(result)}
            row |= {"Time": show(ratios[peer]), "Peak memory": _memory(result, peer)}
            for other in ratios:
                if other == "product":
                    row["Time over a product's"] = f"{ratios[other]['median']:.1f}"
                elif other.startswith("compiled"):
                    row["Time over the compiled peer's"] = show(ratios[other])
            yield row


def _mean_and_worst(ratios: list[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.1f} ({max(ratios):.1f})"


def _sizes(results: list[Result]) -> Iterator[Row]:
    for result in results:
        row = {"Points": result["name"]}
        for heading, key in (
            ("Times as fast as the peer", "both"),
            ("Without gradients", "forward"),
        ):
            row[heading] = f"{result[key]['geometric mean']:.1f} ({result[key]['least']:.1f})"
        yield row | {"Time over a product's": _mean_and_worst(result["products"])}


def _models(results: list[Result]) -> Iterator[Row]:
    for result in results:
        cells = {f"With c {key}": _mean_and_worst(result[key]) for key in ("fixed", "learned")}
        yield {"Operation": f"``{result['name']}``"} | cells


def _comparisons(results: list[Result]) -> Iterator[Row]:
    for result in results:
        name = result["name"][0].upper() + result["name"][1:]
        if "seconds" not in result:
            yield {"Job": name, "Against": "its result", "Peak memory": f"{result['times']:.2f}"}
            continue
        job = {"Job": name, "ms": _milliseconds(result)}
        if not result["ratios"]:
            peak = result.get("peak bytes", {}).get("hypermath")
            yield job | {"Peak memory": f"{peak / 1e6:,.0f} MB" if peak else ""}
        for other, ratio in result["ratios"].items():
            memory = _memory(result, other)
            yield job | {"Against": other, "Time": show(ratio), "Peak memory": memory}


def _resnet(results: list[Result]) -> Iterator[Row]:
    for result in (result for result in results if not result["name"].startswith("Euclidean")):
        step, kept = show(result["step"]), f"{result['activations']:.2f}"
        yield {"Network": result["name"], "Time": step, "Saved activations": kept}


def _counts(results: list[Result]) -> Iterator[Row]:
    for result in (r for r in results if r["name"] in (*_COUNTED, *_COUNTED_LAYERS)):
        row = {"Job": result["name"]}
        for heading, key in (("Our", "hypermath"), ("The twin's", "Euclidean")):
            row[f"{heading} calls"] = f"{result[key]['calls']:,}"
            row[f"{heading} megabytes"] = f"{result[key]['bytes written'] / 1e6:,.0f}"
        yield row


def _compiling(results: list[Result]) -> Iterator[Row]:
    for result in results:
        first, later = f"{result['first step']:.0f} s", result["step"] / results[0]["step"]
        yield {"Network": result["name"], "First step": first, "Later steps": f"{later:.2f}"}


def _gaps(results: list[Result]) -> Iterator[Row]:
    """The ten names with the widest gaps, from results that are sorted by them."""
    worst: dict[str, Result] = {}
    for result in results:
        worst.setdefault(result["name"], result)
    for name, result in [*worst.items()][:10]:
        row = {"Name": f"``{name}``", "Input": result["input"], "ms": _milliseconds(result)}
        yield row | {"Against": result["twin"], "Time": show(result["gap"])}


def table_of(part: str, results: list[Result]) -> list[Row]:
    layouts = dict.fromkeys(["large", "small", "compiled", "others"], _operations)
    layouts |= {"sizes": _sizes, "models": _models, "gaps": _gaps}
    layouts |= {"resnet": _resnet, "counts": _counts, "compiling": _compiling}
    return list(layouts.get(part, _comparisons)(results))
