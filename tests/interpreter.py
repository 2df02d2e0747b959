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


def interpret():
    """Triton reads the variable when it is imported, so this holds for the whole process."""
    os.environ["TRITON_INTERPRET"] = "1"
    kernels.BACKENDS["cpu"] = Interpreted
