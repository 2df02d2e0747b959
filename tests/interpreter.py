"""Send CPU tensors down the GPU's route, to Triton's interpreter."""

import os

import numpy as np

from hypermath._engine import kernels
from hypermath._engine.gpu.launch import GpuLaunch


class Interpreted(GpuLaunch):
    can_build = staticmethod(lambda: True)

    def start(self, *arguments):
        with np.errstate(all="ignore"):
            super().start(*arguments)


def fused(a, b, c):
    """The interpreter rounds a product before it adds, which no card does."""
    total, rest = c.astype(np.longdouble), a
    for dropped in (42, 31, 20, 9, 0):  # 11 bits times 53 fit a long double
        part = (a.view(np.int64) >> dropped << dropped).view(np.float64) - (a - rest)
        total, rest = total + part.astype(np.longdouble) * b, rest - part
    return np.where(np.isfinite(total), total, a * b + c).astype(np.float64)


def interpret():
    """Triton reads the variable when it is imported, so this holds for the whole process."""
    os.environ["TRITON_INTERPRET"] = "1"
    from triton.runtime.interpreter import InterpretedFunction, InterpreterBuilder, TensorHandle

    InterpreterBuilder.create_fma = lambda _, a, b, c: TensorHandle(
        fused(a.data, b.data, c.data), c.dtype.scalar
    )
    # It would patch its whole language again for each sum, which takes a third of the time.
    call, seen = InterpretedFunction.__call__, set()
    InterpretedFunction.__call__ = lambda own, *args, **kwargs: (
        own.rewrite()(*args, **kwargs)
        if own in seen
        else seen.add(own) or call(own, *args, **kwargs)
    )
    kernels.BACKENDS["cpu"] = Interpreted
