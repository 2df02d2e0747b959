"""The progress bar of ``verbose=True``."""

from collections.abc import Iterable
from typing import TypeVar

from .extras import require_extra

T = TypeVar("T")


def progress(steps: Iterable[T], title: str, verbose: bool) -> Iterable[T]:
    if not verbose:
        return steps
    require_extra("progress", "tqdm")
    from tqdm import tqdm

    return tqdm(steps, title, mininterval=0.5)
