"""A stand-in accelerator that computes on the CPU, as a real backend of torch's.

It has CUDA's rules of placement: no mixing with host tensors, bar those without axes and indices,
no NumPy, and no host generator. torch cannot forget a backend, so use it in a process of its own.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from hypermath._core import dtypes

NAME = "pretend"
IS_POSSIBLE = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")

aten = torch.ops.aten
_INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_
_READING = aten._local_scalar_dense, aten.nonzero, aten.equal
_NOT_ON_APPLE = aten._linalg_eigh, aten.linalg_qr, aten._linalg_svd

transfers = []
"""The calls that have copied between the host and the device, or waited for a value."""

_libraries = []


def _is_apple():
    return NAME in dtypes._WITHOUT_FLOAT64


@contextmanager
def like_apple():
    """Without float64 and without decompositions, as ``mps`` is."""
    with mock.patch.object(dtypes, "_WITHOUT_FLOAT64", (NAME,)):
        yield


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if _is_apple() and values.dtype == torch.float64:
            raise TypeError("this device has no float64")
        own = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            values.stride(),
            values.storage_offset(),
            dtype=values.dtype,
            device=f"{NAME}:0",
        )
        own.values_ = values
        return own

    def __repr__(self):
        return f"OnDevice({self.values_})"

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("a tensor on the device has no array; use cpu()")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs, call = dict(kwargs or {}), func.overloadpacket
        if _is_apple() and call in _NOT_ON_APPLE:
            raise NotImplementedError(f"this device has no {call}")
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"{func} got a generator of the host")
        leaves = "device" in kwargs and kwargs["device"].type != NAME
        hosts = [x for x in tree_leaves((args, kwargs)) if _is_host(x) and x.dim()]
        if hosts or leaves or call in _READING:
            transfers.append(str(func))
        if call in _INDEXING and not _is_host(args[0]):
            hosts = [x for x in hosts if not any(x is index for index in args[1])]
        if hosts and call is not aten.copy_:
            raise RuntimeError(f"{func} got tensors on two devices")
        if "device" in kwargs:
            kwargs["device"] = torch.device("cpu")
        given = {id(_values(x)): x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)}
        result = func(*tree_map(_values, args), **tree_map(_values, kwargs))
        if func._schema.is_mutable:
            return tree_map_only(torch.Tensor, lambda x: _written(given.get(id(x)), x), result)
        return result if leaves else tree_map_only(torch.Tensor, OnDevice, result)


def _is_host(x):
    return isinstance(x, torch.Tensor) and not isinstance(x, OnDevice)


def _values(x):
    return x.values_ if isinstance(x, OnDevice) else x


def _written(target, values):
    """The target of a write, which may have changed its shape."""
    if target is None:
        return OnDevice(values)
    if isinstance(target, OnDevice) and target.shape != values.shape:
        with torch.no_grad():
            target.data = OnDevice(values)
    return target


def _empty(size, stride=None, *, dtype=None, memory_format=None, **_):
    if stride is None:
        return OnDevice(torch.empty(size, dtype=dtype, device="cpu", memory_format=memory_format))
    return OnDevice(torch.empty_strided(size, stride, dtype=dtype, device="cpu"))


def _copy(source, target, non_blocking=False):
    transfers.append("copy")
    _values(target).copy_(_values(source))
    return target


class _Module(backend_registration._DummyBackendModule if IS_POSSIBLE else object):
    """The device draws from the host's generator."""

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
    library = torch.library.Library("aten", "IMPL")
    for name, function in (
        ("empty.memory_format", _empty),
        ("empty_strided", _empty),
        ("_copy_from", _copy),
    ):
        library.impl(name, function, "PrivateUse1")
    _libraries.append(library)
    return torch.device(NAME, 0)
