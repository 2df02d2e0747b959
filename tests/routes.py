"""Choose the route that an operation takes, and see which it has taken."""

import math
from contextlib import contextmanager

import pytest
from torch.utils._python_dispatch import TorchDispatchMode

from hypermath._engine import kernels, tiles
from hypermath.manifolds import _pairs


@contextmanager
def small_is_large(enabled=True):
    """Give all pairs of a few short rows the matrix product and the tiles that large sets get."""
    with pytest.MonkeyPatch.context() as patch:
        if enabled:
            patch.setattr(_pairs, "_NARROW", 0)
            patch.setattr(_pairs, "_FEW", 0)
            patch.setattr(
                tiles.TiledPairs, "size", lambda own, given: math.prod(own.shape(given)) // 4
            )
        yield


@contextmanager
def kernels_run():
    """The program of each kernel that has run. It watches the call, and not the choice."""
    backend = kernels.BACKENDS["cpu"]
    run, call = [], backend.__call__

    def watched(launch, *rest):
        run.append(launch.program)
        return call(launch, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "__call__", watched)
        yield run


class Products(TorchDispatchMode):
    """Notes the dtype of each matrix product."""

    def __init__(self):
        super().__init__()
        self.dtypes = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__.endswith("mm"):
            self.dtypes.append(args[-1].dtype)
        return func(*args, **kwargs or {})
