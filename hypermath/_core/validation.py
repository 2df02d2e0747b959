"""The switch that turns NaN rows into errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from .modes import Switch, is_traced

_validation = Switch()


@contextmanager
def validate(enabled: bool = True) -> Iterator[None]:
    """Check the values of every manifold operation's inputs, in this thread.

    Outside it, a point that is NaN or off the manifold gives NaN in its own row. Inside it, that
    raises a ``ValueError`` which names the operation, the argument and the first bad index. The
    checks wait for the device, and are skipped under compile, export and ``torch.func``.

    >>> with hm.validate():
    ...     hm.PoincareBall().dist0(torch.tensor([[0.5, 0.0], [1.5, 0.0]]))
    Traceback (most recent call last):
    ValueError: dist0: x[1] lies outside the ball ...
    """
    with _validation.set(enabled):
        yield


def is_validating() -> bool:
    return not torch.compiler.is_compiling() and _validation.on and not is_traced()


def require(operation: str, name: str, valid: Tensor, problem: str) -> None:
    """Raise for the first row that is not ``valid``."""
    if valid.is_meta or bool(valid.all()):
        return
    index = ", ".join(str(i) for i in (~valid).nonzero()[0].tolist())
    raise ValueError(f"{operation}: {name}{f'[{index}]' if index else ''} {problem}")


def require_finite(operation: str, name: str, x: Tensor) -> None:
    problem = "holds NaN or infinity; drop that row, or find the step that produced it"
    require(operation, name, x.isfinite().all(-1), problem)
