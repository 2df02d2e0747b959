"""Count what a job asks of a GPU. On the meta device that takes no time, and is exact."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from hypermath._core import torch_private
from hypermath._engine import kernels
from hypermath._engine.gpu.launch import GpuLaunch

from .timing import Job

_FREE = "_unsafe_view", "lift_fresh", "empty", "new_empty", "_record_function", "resize_"
_READS = {"_local_scalar_dense", "equal"}


@dataclass
class Counts:
    """Views, bare allocations and single numbers on the host are free. All else is a launch."""

    by_name: Counter[str] = field(default_factory=Counter)
    bytes_written: int = 0
    host_reads: int = 0
    copies_to_device: int = 0

    @property
    def calls(self) -> int:
        return self.by_name.total()

    def totals(self) -> dict[str, int]:
        moved = {"host reads": self.host_reads, "copies": self.copies_to_device}
        return {"calls": self.calls, "bytes written": self.bytes_written, **moved}

    def __str__(self) -> str:
        return f"{self.calls:,} calls, {self.bytes_written / 1e6:,.1f} MB, {self.host_reads} reads"


def _tensors(tree: Any) -> list[Tensor]:
    if isinstance(tree, list | tuple):
        return [leaf for branch in tree for leaf in _tensors(branch)]
    return [tree] if isinstance(tree, Tensor) else []


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts = Counts()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, counts, inputs = op.overloadpacket.__name__, self.counts, _tensors(args)
        if op.is_view or name.startswith(_FREE):
            return op(*args, **kwargs or {})
        if name in _READS and inputs[0].is_meta:
            counts.by_name[name] += 1
            counts.host_reads += 1
            return torch.zeros((), dtype=inputs[0].dtype).item()
        result = op(*args, **kwargs or {})
        outputs = _tensors(args[0] if result is None else result)
        if all(x.is_cpu and not x.dim() for x in inputs + outputs):
            return result
        counts.by_name[name] += 1
        counts.bytes_written += sum(tensor.nbytes for tensor in outputs)
        if any(tensor.is_meta for tensor in outputs):  # a lone number goes along with a launch
            copies = name in ("_to_copy", "copy_")
            counts.copies_to_device += any(x.is_cpu and (copies or x.dim() > 0) for x in inputs)
        return result


@contextmanager
def meta_as_cuda(start: Callable[[GpuLaunch, Sequence[Tensor]], None]) -> Iterator[None]:
    """Meta tensors take the GPU's route, on which ``start`` stands in for each kernel."""

    class MetaLaunch(GpuLaunch):
        can_build = staticmethod(lambda: True)
        __call__ = GpuLaunch.run

        def _built(self, signature: Any, build: Any) -> None:
            return None

        def start(self, tensors: Sequence[Tensor], *_: Any) -> None:
            start(self, tensors)

    with (
        patch.dict(kernels.BACKENDS, meta=MetaLaunch),
        patch.object(kernels, "_launches", {}),
        patch.object(torch_private, "dispatch_modes", lambda: 0),
    ):
        yield


def count(job: Job, with_kernels: bool = True) -> Counts:
    """The counts of a job's second run, as the first may set up state."""

    def start(launch: GpuLaunch, tensors: Sequence[Tensor]) -> None:
        mode.counts.by_name["kernel"] += 1
        mode.counts.bytes_written += sum(x.nbytes for x in tensors[len(launch.program.operands) :])

    with meta_as_cuda(start) if with_kernels else nullcontext():
        for _ in range(2):
            with _Counting() as mode:
                job()
    return mode.counts
