"""Warnings that point at the user's line, however many wrappers lie between."""

import inspect
import traceback
import warnings
from itertools import takewhile


def warn_caller(message: str) -> None:
    """Give a ``RuntimeWarning`` at the nearest code that is neither ours nor torch's."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    inside = list(takewhile(lambda name: name.startswith(("hypermath.", "torch.")), modules))
    warnings.warn(message, RuntimeWarning, stacklevel=len(inside) + 1)
