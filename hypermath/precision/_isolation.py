"""Put back what running a user's code changes, apart from its tensors."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn


class ModuleSnapshot:
    """The attributes of modules, such as a counter or a buffer that ``forward`` assigns anew."""

    def __init__(self) -> None:
        self._kept: dict[nn.Module, dict[str, Any]] = {}
        self._contents: list[tuple[Any, Any]] = []

    def keep(self, root: nn.Module) -> None:
        for module in () if root in self._kept else root.modules():
            if any(map(nn.parameter.is_lazy, module.parameters(recurse=False))):
                raise ValueError("audit: the model has lazy parameters; run it once first")
            if module not in self._kept:
                self._kept[module] = attributes = dict(vars(module))
                containers = [v for v in attributes.values() if isinstance(v, dict | list | set)]
                self._contents += [(container, container.copy()) for container in containers]

    def restore(self) -> None:
        for module, attributes in self._kept.items():
            vars(module).clear()
            vars(module).update(attributes)
        for container, content in self._contents:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(content)


@contextmanager
def isolated() -> Iterator[ModuleSnapshot]:
    """Eager code with gradients and no autocast, after which all random states are as before."""
    snapshot, accelerator = ModuleSnapshot(), torch.accelerator.current_accelerator(True)
    devices = range(torch.accelerator.device_count()) if accelerator else ()
    with ExitStack() as stack:
        stack.callback(snapshot.restore)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        kind = accelerator.type if accelerator else "cpu"
        stack.enter_context(torch.random.fork_rng(devices, device_type=kind))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for name in {"cpu", kind}:
            stack.enter_context(torch.autocast(name, enabled=False))
        if "torch._dynamo" in sys.modules:  # else nothing is compiled, and its import takes seconds
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield snapshot
