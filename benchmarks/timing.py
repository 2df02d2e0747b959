"""Time contenders in turn, so that a change in the machine's pace hits them all alike."""

import argparse
import platform
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.profiler import ProfilerActivity, profile

T = TypeVar("T")
Job = Callable[[], object]
Times = dict[str, list[float]]

_BURST_SECONDS = 0.02


def usable_device(name: str) -> str:
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError):
        raise argparse.ArgumentTypeError(f"this torch has no usable device {name!r}") from None
    return name


def hardware(device: str) -> str:
    name = platform.processor() or platform.machine()
    if device.startswith("cuda"):
        name = torch.cuda.get_device_name(device)
    elif (info := Path("/proc/cpuinfo")).exists():
        models = [line for line in info.read_text().splitlines() if line.startswith("model name")]
        name = models[0].split(": ")[1] if models else name
    threads = f"{count} threads" if (count := torch.get_num_threads()) > 1 else "1 thread"
    return f"{name}, {threads}, torch {torch.__version__}"


def _seconds(job: Job, calls: int) -> float:
    def now() -> float:
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        return time.perf_counter()

    start = now()
    for _ in range(calls):
        job()
    return (now() - start) / calls


def interleave(jobs: dict[str, Job], rounds: int) -> Times:
    """Seconds a call in each round. The warm-up lets compilers and TorchScript settle."""
    calls = {}
    for name, job in jobs.items():
        job()
        if (once := _seconds(job, 1)) < 10 * _BURST_SECONDS:
            once = _seconds(job, 3)
        calls[name] = max(1, round(_BURST_SECONDS / once))
    times: Times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            times[name].append(_seconds(job, calls[name]))
    return times


def ratio(top: list[float], bottom: list[float]) -> dict[str, float]:
    """The median over the rounds, and the least and the greatest."""
    ratios = [a / b for a, b in zip(top, bottom, strict=True)]
    return {"median": statistics.median(ratios), "least": min(ratios), "most": max(ratios)}


def show(spread: dict[str, float]) -> str:
    return f"{spread['median']:.2f} ({spread['least']:.2f} to {spread['most']:.2f})"


def peak_bytes(job: Job, device: str) -> int:
    """The most tensor memory that the job holds at once, beyond what was there before."""
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        job()
        return torch.cuda.max_memory_allocated(device) - before
    with profile(
        activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True
    ) as profiler:
        job()
    trace: Any = profiler.profiler
    events = sorted(trace.kineto_results.events(), key=lambda event: event.start_ns())
    held = peak = 0
    for event in events:
        if event.name() == "[memory]":
            held += event.nbytes()
            peak = max(peak, held)
    return peak


def peak_resident_bytes() -> int:
    """The most memory that this process has held, Python and torch included."""
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def timed(job: Callable[[], T]) -> tuple[T, float]:
    """The job's result, and its seconds."""
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def alone(job: Callable[..., T], *arguments: object) -> T:
    """Run the job in a process, and so with a peak memory, of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def saved_bytes(model: torch.nn.Module, x: torch.Tensor) -> int:
    """The activations that a forward pass keeps for the backward pass."""
    sizes: dict[int, int] = {}

    def count(tensor: torch.Tensor) -> torch.Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        model(x)
    for parameter in model.parameters():
        sizes.pop(parameter.untyped_storage().data_ptr(), None)
    return sum(sizes.values())
