"""Torch's switches that let float32 products round their factors to TF32 or bfloat16."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import torch

_NAMES = "cudnn.conv", "cudnn.rnn", "cuda.matmul", "mkldnn.conv", "mkldnn.rnn", "mkldnn.matmul"


def _switch(name: str) -> Any:
    return attrgetter(name)(torch.backends)


def lowered() -> list[str]:
    """Their names under ``torch.backends``."""
    return [name for name in _NAMES if _switch(name).fp32_precision in ("tf32", "bf16")]


@contextmanager
def full_precision() -> Iterator[None]:
    before = [(switch, switch.fp32_precision) for switch in map(_switch, lowered())]
    try:
        for switch, _ in before:
            switch.fp32_precision = "ieee"
        yield
    finally:
        for switch, setting in before:
            switch.fp32_precision = "none"  # so that one which followed a wider switch does again
            if switch.fp32_precision != setting:
                switch.fp32_precision = setting


def advice(error: float, tolerance: float) -> tuple[str, ...]:
    """For a run whose error falls to ``error`` once products keep all of float32's bits."""
    verdict = "and float32 is enough" if error <= tolerance else "which is still too much"
    return (
        "Products or convolutions round their factors to TF32 or bfloat16, as cuDNN's do by "
        f"default. Without that the error is {error:.1e}, {verdict}. To turn it off:",
        *(f'- torch.backends.{name}.fp32_precision = "ieee"' for name in lowered()),
    )
