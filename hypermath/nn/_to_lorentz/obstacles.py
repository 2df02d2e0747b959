"""What ``to_lorentz`` cannot convert, and the one message that says so."""

import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn

from .calls import euclidean_calls
from .twins import TWINS, space_norms

# Calls for which there is a Lorentz layer to use instead. Others can only be announced.
_REPLACEABLE = re.compile(r"mean|^sum$|avg_pool|conv|linear|norm|cubic|area")
_USE_MODULE = "only layers are converted, such as nn.AdaptiveAvgPool2d for a mean over pixels"


class Obstacle(NamedTuple):
    reason: str
    refused: bool = True
    """Whether it stops a conversion that does not keep the function."""


def own_obstacles(module: nn.Module, keep_function: bool) -> Iterator[Obstacle]:
    """The Euclidean work that a user's module does itself, besides calling its children."""
    if not isinstance(module, space_norms(keep_function)):
        if names := [name for name, _ in module.named_parameters(recurse=False)]:
            yield Obstacle(f"it has parameters of its own ({', '.join(names)}), outside any layer")
        elif names := _own_tensors(module):
            reason = f"it has tensors of its own ({', '.join(names)}), as a frozen batch norm has"
            yield Obstacle(reason, refused=False)
    if names := _stray_layers(module):
        reason = f"it holds layers in plain containers ({', '.join(names)}); use nn.ModuleList"
        yield Obstacle(reason, refused=False)
    if getattr(module.forward, "__func__", None) is nn.Module.forward:
        return
    traced, possible, unread = euclidean_calls(module)
    if keep_function:  # as nn.BatchNorm2d then does, it acts on the space coordinates
        traced, possible = traced - {"batch_norm"}, possible - {"batch_norm"}
    replaceable = set(filter(_REPLACEABLE.search, traced))
    if replaceable:
        yield Obstacle(f"its forward calls {_listed(replaceable)}; {_USE_MODULE}")
    if others := traced - replaceable:
        yield Obstacle(f"its forward calls {_listed(others)}", refused=False)
    if possible:
        yield Obstacle(f"its forward may call {_listed(possible)}", refused=False)
    if unread:
        reason = "could not read the forward; check that it calls no pooling, norm or convolution"
        yield Obstacle(reason, refused=False)


def _own_tensors(module: nn.Module) -> list[str]:
    own = [*module.named_buffers(recurse=False), *vars(module).items()]
    return [name for name, x in own if isinstance(x, Tensor) and x.is_floating_point()]


def _stray_layers(module: nn.Module) -> list[str]:
    """The lists and the like that would still hold Euclidean layers after the conversion."""
    registered = set(module.modules())

    def is_stray(value: Any, depth: int = 2) -> bool:
        if isinstance(value, nn.Module):
            # A registered block is converted in place, but a registered layer is replaced.
            parts = [value] if value in registered else value.modules()
            return any(type(part) in TWINS for part in parts)
        entries = list(value.values()) if isinstance(value, dict) else value
        is_container = depth > 0 and isinstance(entries, list | tuple)
        return is_container and any(is_stray(entry, depth - 1) for entry in entries)

    return [name for name, value in vars(module).items() if name != "_modules" and is_stray(value)]


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))


class ObstacleReport:
    """Gathers obstacles. Modules of one class with the same one share a line."""

    def __init__(self) -> None:
        self.places: dict[tuple[str, Obstacle], list[str]] = {}

    def add(self, module: nn.Module, name: str, obstacle: Obstacle) -> None:
        place = repr(name) if name else "the model"
        self.places.setdefault((type(module).__name__, obstacle), []).append(place)

    def deliver(self, lenient: bool) -> None:
        """Raise one error or give one warning. If ``lenient``, no obstacle is refused."""
        lines = "".join(
            f"\n- {', '.join(places)} ({kind}): {obstacle.reason}"
            for (kind, obstacle), places in self.places.items()
        )
        if not lenient and any(obstacle.refused for _, obstacle in self.places):
            raise ValueError(
                f"to_lorentz cannot convert these parts:{lines}\nChange them, or convert only the "
                "other parts, as in model.layer1 = to_lorentz(model.layer1). With "
                "keep_function=True, Euclidean parts stay as they are among the converted ones."
            )
        if lines:
            warnings.warn(f"to_lorentz left Euclidean work in these parts:{lines}", stacklevel=3)
