"""The time of ResNet-18's first compiled step, each in a process of its own with an empty cache."""

import os
import statistics
import tempfile
from typing import Any

import torch
from torch import nn

from . import workloads
from .timing import alone, interleave, timed

_WAYS = ("Euclidean", True), ("Lorentz", True), ("Lorentz", False)


def compile_layers(model: nn.Module) -> None:
    """Layers of one kind then share their compiled code, whatever their sizes."""
    for layer in model.modules():
        if type(layer).__module__.startswith("hypermath.nn") and hasattr(layer, "manifold"):
            layer.compile(fullgraph=True, dynamic=True)


def _measure(name: str, whole: bool, images: int, device: str) -> tuple[float, float]:
    """The seconds of the first step, and of a later one."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        model: Any = workloads.resnets()[name]
        if whole:
            model = torch.compile(model, fullgraph=True)
        else:
            compile_layers(model)
        step = workloads.training_step(model, torch.randn(images, 3, 32, 32, device=device))
        first = timed(step)[1]
        return first, statistics.median(interleave({"step": step}, 5)["step"])


def report(images: int, device: str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for name, whole in _WAYS:
        first, step = alone(_measure, name, whole, images, device)
        label = f"{name}, {'whole' if whole else 'layer by layer'}"
        rows.append({"name": label, "first step": first, "step": step})
        print(
            f"{label:<28}first step {first:4.0f} s, {first / rows[0]['first step']:.1f} times;  "
            f"later steps {step:.2f} s, {step / rows[0]['step']:.2f} times",
            flush=True,
        )
    return rows
