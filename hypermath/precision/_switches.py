"""torch's switches that let float32 products round their factors."""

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
