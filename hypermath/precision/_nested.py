"""The tensors within the containers that models take and return."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import Tensor


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from tensors_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from tensors_in([getattr(value, field.name) for field in dataclasses.fields(value)])


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply ``function`` to the items of plain lists, tuples and dicts, at any depth."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind([map_nested(function, item) for item in value])
    if kind is dict:
        return {key: map_nested(function, item) for key, item in value.items()}
    return function(value)
