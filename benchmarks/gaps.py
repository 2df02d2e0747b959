"""Every public operation, layer, optimizer and estimator beside its twin, sorted by the gap."""

import statistics
import warnings
from typing import Any

import torch
from hypermath.benchmarks.timing import interleave, ratio, show
from hypermath.benchmarks.twins import ENTRIES, Size

_ROUNDS = 3  # at most, as there are hundreds of contests


def sizes(shrink: int) -> dict[str, Size]:
    return {"small": Size(64, 16), "large": Size(max(64, 16_384 // shrink), 64)}


def measure(name: str, size: Size, rounds: int, device: str) -> list[dict[str, Any]]:
    results = []
    with torch.device(device):
        contests = list(ENTRIES[name](size))
    for contest in contests:
        with warnings.catch_warnings(action="ignore"):  # a twin may stop before it converges
            times = interleave({"ours": contest.ours, "twin": contest.twin}, rounds)
        results.append(
            {
                "name": name,
                "input": contest.input,
                "twin": contest.against,
                "seconds": {"hypermath": statistics.median(times["ours"])},
                "gap": ratio(times["ours"], times["twin"]),
            }
        )
    return results


def report(shrink: int, rounds: int, device: str) -> list[dict[str, Any]]:
    """All contests, from the widest gap on."""
    from tqdm import tqdm

    results = [
        result
        for name in tqdm(ENTRIES, "gaps", leave=False)
        for size in sizes(shrink).values()
        for result in measure(name, size, min(rounds, _ROUNDS), device)
    ]
    results.sort(key=lambda result: -result["gap"]["median"])
    for result in results:
        print(
            f"{result['name']:<42}{result['input']:<30}{1e3 * result['seconds']['hypermath']:10.3f}"
            f" ms  {show(result['gap'])} times {result['twin']}"
        )
    return results
