"""The arguments that a layer shares with its ``torch.nn`` twin."""

from collections.abc import Sequence
from typing import TypeVar

_T = TypeVar("_T")


def as_pair(value: _T | Sequence[_T]) -> tuple[_T, _T]:
    if not isinstance(value, Sequence):
        return value, value
    if len(value) not in (1, 2):
        raise ValueError(f"a size over two axes must be one number or two, got {tuple(value)}")
    return value[0], value[-1]


def refuse(layer: str, name: str, value: object, default: object, reason: str) -> None:
    """Refuse an argument of the ``torch.nn`` twin that has no meaning here."""
    if value != default:
        raise ValueError(f"{layer}: {name}={value!r} is not supported, because {reason}")
