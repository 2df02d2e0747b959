"""Convert an ordinary convolutional network."""

import copy
import math
import re
import warnings
from typing import Any, NoReturn

import torch
from torch import nn

from .._core.torch_private import has_forward_hooks
from ..manifolds import Lorentz, Manifold
from ..manifolds.internal import check_manifold
from ._batchnorm import LorentzBatchNorm1d, LorentzBatchNorm2d
from ._conv import LorentzConv1d, LorentzConv2d, LorentzConvTranspose2d
from ._hyperplanes import LorentzMLR
from ._linear import LorentzLinear
from ._pooling import LorentzAdaptiveAvgPool2d, LorentzAvgPool2d
from ._space import LorentzActivation, LorentzFlatten, LorentzUnflatten

_CONVOLUTION = "in_channels out_channels kernel_size stride padding dilation groups padding_mode"
_BATCH_NORM = "num_features eps momentum affine track_running_stats"
_POOLING = "kernel_size stride padding ceil_mode count_include_pad divisor_override"

# Each Lorentz layer, and the attributes of its twin that are its arguments.
_TWINS: dict[type, tuple[type[nn.Module], str]] = {
    nn.Linear: (LorentzLinear, "in_features out_features"),
    nn.Conv1d: (LorentzConv1d, _CONVOLUTION),
    nn.Conv2d: (LorentzConv2d, _CONVOLUTION),
    nn.ConvTranspose2d: (LorentzConvTranspose2d, f"{_CONVOLUTION} output_padding"),
    nn.BatchNorm1d: (LorentzBatchNorm1d, _BATCH_NORM),
    nn.BatchNorm2d: (LorentzBatchNorm2d, _BATCH_NORM),
    nn.AvgPool2d: (LorentzAvgPool2d, _POOLING),
    nn.AdaptiveAvgPool2d: (LorentzAdaptiveAvgPool2d, "output_size"),
    nn.Flatten: (LorentzFlatten, "start_dim end_dim"),
    nn.Unflatten: (LorentzUnflatten, "dim unflattened_size"),
}
_ACTIVATIONS = {
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.RReLU, nn.ELU, nn.CELU, nn.SELU, nn.GELU),
    *(nn.SiLU, nn.Mish, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Hardtanh),
    *(nn.Hardswish, nn.Hardsigmoid),
}
# On space coordinates these already are what a Lorentz network would do.
_UNCHANGED = {
    *(nn.Identity, nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.MaxPool1d, nn.MaxPool2d),
    *(nn.AdaptiveMaxPool1d, nn.AdaptiveMaxPool2d, nn.ZeroPad1d, nn.ZeroPad2d),
    *(nn.UpsamplingNearest2d, nn.Softmax, nn.LogSoftmax),
}
_CONTAINERS = {nn.Sequential, nn.ModuleList, nn.ModuleDict}
# A forward method that calls one of these would stay Euclidean without a sign.
_EUCLIDEAN_CALLS = re.compile(r"mean|^sum$|avg_pool|conv|linear|norm|cubic|area")
_PART = "convert only the other parts, as in model.layer1 = to_lorentz(model.layer1)"


def to_lorentz(
    model: nn.Module, manifold: Lorentz | None = None, head: str | int | None = None
) -> nn.Module:
    """A fully hyperbolic copy of an ordinary CNN, or of a part of one.

    The copy works on space coordinates, where ``+``, ``torch.cat``, ``torch.flatten`` and zero
    padding already are the Lorentz operations, and any input is a valid point. Convolution and
    linear weights carry over. Batch norms keep their shift and their typical gain, and start with
    fresh statistics. Max pooling and dropout act on the space coordinates, as activations do.

    Args:
        model: it is left unchanged.
        manifold: a ``Lorentz(store_time=False)`` for all layers to share; c = 1 by default.
        head: the ``nn.Linear`` that becomes a :class:`LorentzMLR`, by its name in
            ``named_modules`` or its place in a ``Sequential``. Its weight carries over. Its bias,
            which is now a distance, starts at zero.

    Raises:
        ValueError: for a module that has no faithful Lorentz form, with its name and a remedy.

    >>> cnn = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(),
    ...                     nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10))
    >>> hm.nn.to_lorentz(cnn, head="5")(torch.randn(2, 3, 9, 9)).shape
    torch.Size([2, 10])
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"to_lorentz: model must be an nn.Module, got {type(model).__name__}")
    if isinstance(manifold, str):
        raise TypeError(f"to_lorentz: manifold must be a Lorentz object; pass head={manifold!r}")
    head = str(head) if isinstance(head, int) else head
    manifold = Lorentz(store_time=False) if manifold is None else manifold
    check_manifold("to_lorentz", "manifold", manifold, Lorentz)
    if manifold.store_time:
        raise ValueError(
            "to_lorentz: manifold must be a Lorentz(store_time=False), since the model's own `+` "
            "and flatten would corrupt a stored time"
        )
    model = copy.deepcopy(model, {id(manifold): manifold})
    modules = dict(model.named_modules(remove_duplicate=False))
    if head is not None and type(modules.get(head)) is not nn.Linear:
        linears = [name for name, module in modules.items() if type(module) is nn.Linear]
        raise ValueError(f"to_lorentz: head must name an nn.Linear, one of {linears}; got {head!r}")
    return _Converter(manifold, None if head is None else modules[head]).convert(model, "")


class _Converter:
    def __init__(self, manifold: Lorentz, head: nn.Module | None) -> None:
        self.manifold, self.head = manifold, head
        self.converted: dict[nn.Module, nn.Module] = {}  # a shared module stays shared

    def convert(self, module: nn.Module, name: str) -> nn.Module:
        if module not in self.converted:
            result = self._replacement(module, name)
            result.training = module.training
            self.converted[module] = result
        return self.converted[module]

    def _replacement(self, module: nn.Module, name: str) -> nn.Module:
        kind = type(module)
        if kind in _UNCHANGED or (kind is nn.Upsample and str(module.mode).startswith("nearest")):
            return module
        if kind in _ACTIVATIONS:
            return LorentzActivation(module, manifold=self.manifold, dim=-1)
        if kind in _TWINS:
            return self._twin(module, name)
        if kind.__module__.startswith("hypermath.nn") or isinstance(module, Manifold):
            own: Any = getattr(module, "manifold", module)
            if isinstance(own, Lorentz) and not own.store_time:
                return module
            _refuse(module, name, "it does not work on Lorentz space coordinates", _PART)
        _check_container(module, name)
        for key, child in list(module.named_modules(remove_duplicate=False)):
            if key and "." not in key:  # named_children would list a shared child only once
                module.add_module(key, self.convert(child, f"{name}.{key}".lstrip(".")))
        return module

    def _twin(self, module: Any, name: str) -> nn.Module:
        if has_forward_hooks(module):
            _refuse(module, name, "its hooks would be lost", "add them to the converted model")
        kind, names = _TWINS[type(module)]
        arguments = {key: getattr(module, key) for key in names.split()}
        if hasattr(module, "bias"):
            like = [*module.parameters(), *module.buffers(), torch.empty(0)][0]
            arguments |= {
                "bias": module.bias is not None,
                "device": like.device,
                "dtype": like.dtype,
            }
        if module is self.head:
            # Batch norm leaves a point with a norm near 1, where its twin leaves √n.
            kind, arguments["scale"] = LorentzMLR, math.sqrt(arguments["in_features"])
        try:
            with torch.random.fork_rng(devices=[]):  # the weights drawn here are replaced
                layer: Any = kind(**arguments, manifold=self.manifold)
        except ValueError as error:
            _refuse(module, name, str(error), f"use the default there, or {_PART}")
        _carry_weights(module, layer)
        return layer


def _carry_weights(source: Any, layer: Any) -> None:
    if getattr(source, "weight", None) is None:
        return
    if isinstance(layer, LorentzBatchNorm1d | LorentzBatchNorm2d):
        gain = source.weight.detach().square().mean().sqrt().reshape(1)
        layer.weight = nn.Parameter(gain, source.weight.requires_grad)
    else:
        layer.weight = source.weight
    if isinstance(layer, LorentzMLR):  # its bias is a distance, and starts at zero
        if layer.bias is not None:
            layer.bias.requires_grad_(source.bias.requires_grad)
        return
    layer.bias = source.bias
    if hasattr(layer, "time_weight"):
        layer.time_weight.requires_grad_(source.weight.requires_grad)


def _check_container(module: nn.Module, name: str) -> None:
    """Refuse a module that does Euclidean work of its own, besides calling its children."""
    kind = type(module)
    if kind in _CONTAINERS:
        return
    if kind.__module__.startswith("torch."):
        remedy = f"replace it by an activation or one of {', '.join(k.__name__ for k in _TWINS)}"
        _refuse(module, name, "it has no Lorentz form", f"{remedy}, or {_PART}")
    if next(module.parameters(recurse=False), None) is not None:
        _refuse(module, name, "it has parameters of its own", f"move them into layers, or {_PART}")
    if kind.forward is nn.Module.forward:
        return
    for call in _own_calls(module, name):
        if _EUCLIDEAN_CALLS.search(call):
            remedy = "use the module instead, such as nn.AdaptiveAvgPool2d for a mean over pixels"
            _refuse(module, name, f"its forward calls {call}, which would stay Euclidean", remedy)


def _own_calls(module: nn.Module, name: str) -> list[str]:
    """The names of the functions and tensor methods that the module's own forward calls."""

    class ShallowTracer(torch.fx.Tracer):
        def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
            return True

    try:
        nodes = ShallowTracer().trace(copy.deepcopy(module)).nodes
    except Exception as error:  # a user's forward can fail on symbolic input in any way
        warnings.warn(
            f"to_lorentz: could not read the forward of {_describe(module, name)} ({error}). Its "
            "layers are converted; check that it calls no functional pooling, norm or convolution",
            stacklevel=2,
        )
        return []
    calls = [node for node in nodes if node.op in ("call_function", "call_method")]
    names = [getattr(node.target, "__name__", str(node.target)) for node in calls]
    modes = [node.kwargs.get("mode") for node in calls]
    return [f"{n} ({m})" if n == "interpolate" else n for n, m in zip(names, modes, strict=True)]


def _describe(module: nn.Module, name: str) -> str:
    return f"{name!r} ({type(module).__name__})" if name else f"the model ({type(module).__name__})"


def _refuse(module: nn.Module, name: str, reason: str, remedy: str) -> NoReturn:
    raise ValueError(f"to_lorentz cannot convert {_describe(module, name)}: {reason}; {remedy}")
