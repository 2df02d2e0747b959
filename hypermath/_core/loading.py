"""Check a state before a layer loads it, and initialise what a checkpoint lacks.

Hugging Face's ``from_pretrained`` builds a model on the meta device and assigns each tensor: a
flagged one from the checkpoint, or else an empty one. It then initialises the layers that it knows,
and sets the flag on every module.
"""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from .torch_private import version

FLAG = "_is_hf_initialized"


def is_loaded(tensor: Tensor) -> bool:
    """Whether ``from_pretrained`` took this tensor from a checkpoint."""
    return vars(tensor).get(FLAG, False)


def check_state(module: nn.Module, state: dict[str, Any], prefix: str, holds_points: bool) -> None:
    """Let the module's manifolds refuse a state now, as torch loads them after its own tensors."""
    for name, part in module.named_modules(prefix=prefix[:-1]):
        key = f"{name}._extra_state".lstrip(".")
        if isinstance(part, Loadable) and key in state:
            part._check_extra_state(state[key], holds_points)


class Loadable(nn.Module):
    """When that flag is set, it initialises each tensor that was assigned and never written."""

    if TYPE_CHECKING:  # a real method would hide that of a torch.nn twin among the bases

        def reset_parameters(self) -> None: ...

    def __setattr__(self, name: str, value: Any) -> None:
        if name == FLAG:
            self._initialize_unwritten()
        elif isinstance(value, Tensor) and self._may_be_raw(name) and not is_loaded(value):
            vars(self).setdefault("_assigned", {})[name] = id(value), version(value)
        super().__setattr__(name, value)

    def _may_be_raw(self, name: str) -> bool:
        """Whether a tensor that is assigned to this name could be an empty one."""
        replaced = self._own_tensors().get(name)
        return replaced is not None and replaced.is_meta

    def _own_tensors(self) -> dict[str, Tensor]:
        own = {**self._parameters, **self._buffers}
        return {name: tensor for name, tensor in own.items() if tensor is not None}

    def _initialize_unwritten(self) -> None:
        assigned, own = vars(self).pop("_assigned", {}), self._own_tensors()
        written = [t for name, t in own.items() if assigned.get(name) != (id(t), version(t))]
        if len(written) < len(own):
            with torch.no_grad():
                values = [tensor.clone() for tensor in written]
                self.reset_parameters()
                for tensor, value in zip(written, values, strict=True):
                    tensor.copy_(value)

    def _check_extra_state(self, state: Any, holds_points: bool) -> None:
        """Raise if this extra state comes from a module of another kind."""

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        check_state(self, state_dict, prefix, holds_points=False)
        super()._load_from_state_dict(state_dict, prefix, *args)
        vars(self).pop("_assigned", None)  # with assign=True, those tensors have their values
