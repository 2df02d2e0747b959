"""Turn LLVM IR into code in this process, and run it on torch's own threads."""

import ctypes
import os
import platform
import threading
from collections.abc import Callable
from functools import cache
from itertools import count
from pathlib import Path

import torch

ParallelFor = Callable[[int, int, int, int, bytes], object]
"""Of the first task, the last, the least number of them for a thread, a kernel and its context."""

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_char_p)
_lock = threading.Lock()


class Machine:
    """This processor, as LLVM knows it. The code that it builds stays for the process's life."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm

        if llvm.llvm_version_info < (20,):
            llvm.initialize()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        if "sse2" in features and not (features["fma"] and features["f16c"]):
            raise RuntimeError(f"this {platform.machine()} processor lacks FMA or F16C")
        target = llvm.Target.from_triple(llvm.get_process_triple())
        options = {"cpu": llvm.get_host_cpu_name(), "features": features.flatten(), "jit": True}
        self._llvm = llvm
        self._unoptimized, self._optimized = (
            target.create_target_machine(opt=k, **options) for k in (0, 1)
        )
        llvm.check_jit_execution()
        # The engine would own and free the machine that it is given.
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), target.create_target_machine(**options)
        )
        self._names = (f"hypermath_kernel_{number}" for number in count())
        self.has_wide_registers = bool(features.get("avx512f"))

    def build(self, source: Callable[[str], str], unoptimized: bool) -> int:
        """The address of the function that ``source(name)`` defines.

        Unoptimized code takes a third of the time to build, and up to twice the time to run.
        """
        target = self._unoptimized if unoptimized else self._optimized
        with _lock:
            name = next(self._names)
            # In a context of its own, a module takes its constants along when it goes.
            with (
                self._llvm.create_context() as context,
                self._llvm.parse_assembly(source(name), context) as module,
            ):
                module.triple = target.triple
                module.data_layout = str(target.target_data)
                code = target.emit_object(module)
            self._engine.add_object_file(self._llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            return self._engine.get_function_address(name)


@cache
def _machine() -> Machine:
    return Machine()


def machine() -> Machine:
    with _lock:
        return _machine()


def _on_this_thread(first: int, last: int, grain: int, kernel: int, context: bytes) -> None:
    _KERNEL(kernel)(first, last, context)


_forked = False


@cache
def parallel_for() -> ParallelFor:
    """``torch_parallel_for``, which torch's stable C interface has from 2.10 on.

    OpenMP's threads do not survive a fork, and a child that asks for them waits for ever.
    """
    folder = Path(torch.__file__).with_name("lib")
    paths = [path for path in folder.glob("*torch_cpu.*") if path.suffix != ".lib"]
    parallel = paths and getattr(ctypes.CDLL(str(paths[0])), "torch_parallel_for", None)
    if _forked or not parallel:
        return _on_this_thread
    parallel.argtypes = [*[ctypes.c_int64] * 3, ctypes.c_void_p, ctypes.c_char_p]
    return parallel


def _after_fork() -> None:
    global _forked
    _forked = True
    parallel_for.cache_clear()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork
    )
