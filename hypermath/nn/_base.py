"""What the layers share: a base class, and the checks of their constructors' arguments."""

from collections.abc import Sequence
from typing import TypeVar

from torch import nn

from ..manifolds import Lorentz
from ..manifolds._checks import check_manifold

_T = TypeVar("_T")


class LorentzModule(nn.Module):
    """A module that works on the Lorentz model alone."""

    def __init__(self, manifold: Lorentz) -> None:
        super().__init__()
        check_manifold(type(self).__name__, "manifold", manifold, Lorentz)
        self.manifold = manifold


def as_pair(value: _T | Sequence[_T]) -> tuple[_T, _T]:
    if not isinstance(value, Sequence):
        return value, value
    if len(value) not in (1, 2):
        raise ValueError(f"a size over two axes must be one number or two, got {tuple(value)}")
    return value[0], value[-1]


def refuse_argument(layer: str, name: str, value: object, default: object, reason: str) -> None:
    """Refuse an argument of the ``torch.nn`` twin that has no meaning here."""
    if value != default:
        raise ValueError(f"{layer}: {name}={value!r} is not supported, because {reason}")


def check_callable(layer: str, name: str, value: object) -> None:
    """None passes. A class, such as ``nn.ReLU`` without its parentheses, does not."""
    if isinstance(value, type) or not (value is None or callable(value)):
        raise TypeError(
            f"{layer}: {name} must be a function or a module such as nn.ReLU(), got {value!r}"
        )
