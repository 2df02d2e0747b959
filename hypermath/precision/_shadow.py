"""Run code in one precision, on copies of every tensor that it finds ready-made.

A function may close over a model, so there is no list of weights to cast. Instead, each tensor that
the run has not made itself is exchanged for its shadow wherever it meets a torch function.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .._core.arrays import where_float64_is
from .._core.dtypes import wide_dtype
from ._convolution import float64_conv2d
from ._nested import map_nested, tensors_in

Function = Callable[..., Any]
Kinks = defaultdict[tuple[str, torch.Size], deque[Tensor]]
"""The float32 run's inputs to functions with a kink, in order, by function and shape."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# One seed gives other numbers in float64, so both runs draw in float32.
_DRAWS = _names(
    "rand randn rand_like randn_like normal normal_ uniform_ bernoulli bernoulli_ exponential_ "
    "cauchy_ log_normal_ geometric_ random_ multinomial poisson _standard_gamma _sample_dirichlet"
)
_DROPOUTS = _names("dropout dropout1d dropout2d dropout3d")
_KINKED = _names(
    "relu relu_ relu6 leaky_relu leaky_relu_ prelu hardtanh hardtanh_ hardsigmoid hardswish "
    "max_pool1d max_pool2d max_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"
)
_IN_FLOAT64: dict[Function, Function] = {Tensor.float: Tensor.double, torch.conv2d: float64_conv2d}
_REARRANGING = _names(
    "__get__ __getitem__ cat chunk clone concat contiguous cpu detach double expand flatten float "
    "movedim permute reshape split squeeze stack to transpose unbind unflatten unsqueeze view"
)


class Shadows(TorchFunctionMode):
    """Give float32 tensors the dtype ``dtype``, or with ``all_floats``, all floating tensors.

    Float64 numbers without axes, such as c, promote nothing and are left as they are. What
    lies on a device without float64 goes to the CPU, in both runs.
    """

    def __init__(self, dtype: torch.dtype, all_floats: bool, kinks: Kinks) -> None:
        super().__init__()
        self.dtype, self.all_floats, self.kinks = dtype, all_floats, kinks
        self.copies: dict[int, tuple[Tensor, Tensor]] = {}
        self.generators: dict[torch.Generator, Tensor] = {}
        # The steps whose results each tensor of this run holds, if it was only rearranged since.
        self.sources: Any = WeakIdKeyDictionary()
        self.paused = False

    def adopt(self, original: Tensor, is_input: bool = False) -> Tensor:
        """Make the shadow, a leaf of its own. An input's is always cast, and differentiable."""
        floating = original.is_floating_point()
        is_constant = original.dtype == torch.float64 and original.dim() == 0 and not is_input
        cast = floating and (is_input or self.all_floats or original.dtype == torch.float32)
        copy = where_float64_is(original.detach()).to(
            self.dtype if cast and not is_constant else original.dtype, copy=True
        )
        copy = copy.as_subclass(Tensor) if copy.layout == torch.strided else copy
        copy.requires_grad_(original.requires_grad or (is_input and floating))
        self.copies[id(original)] = original, copy
        self.sources[copy] = frozenset()
        return copy

    def exchange(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            if isinstance(value, torch.Generator):
                self.generators.setdefault(value, value.get_state())
            lacks = isinstance(value, torch.device) and wide_dtype(value) != torch.float64
            return torch.device("cpu") if lacks else value
        if value in self.sources:
            return value
        if id(value) in self.copies:
            return self.copies[id(value)][1]
        if value.grad_fn is None and torch.func.debug_unwrap(value, recurse=False) is value:
            return self.adopt(value)
        return self._promoted(value)  # from a custom function or a transform, which are not seen

    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if self.paused:
            return func(*args, **kwargs or {})
        args, kwargs = map_nested(self.exchange, args), map_nested(self.exchange, kwargs or {})
        name = getattr(func, "__name__", "")
        if name == "__get__":  # such as x.shape or x.mT
            result = func(*args)
            if not isinstance(result, Tensor):
                return result
        else:
            result = map_nested(self._promoted, self._call(name, func, args, kwargs))
        kept = tensors_in(args) if name in _REARRANGING else ()
        sources = frozenset().union(*(self.sources.get(x, ()) for x in kept))
        for x in tensors_in(result):
            if name.endswith("_") and not name.endswith("__"):
                self.sources[x] = sources
            else:
                self.sources.setdefault(x, sources)
        return result

    def _promoted(self, value: Any) -> Any:
        """What the code makes in the default dtype is the same constant in both runs."""
        if not isinstance(value, Tensor):
            return value
        value = where_float64_is(value)
        return value.to(self.dtype) if value.dtype == torch.float32 else value

    def _call(self, name: str, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        x: Any = args[0] if args else None
        if name in ("numpy", "__array__"):  # the audit made the inputs differentiable
            return func(x.detach(), *args[1:], **kwargs)
        if name in _DROPOUTS and x is not None:
            mask = func(torch.ones_like(x, dtype=torch.float32), *args[1:], **kwargs)
            return x.mul_(mask) if kwargs.get("inplace") else x * mask.to(x.dtype)
        if name in _DRAWS:
            result = func(*map_nested(_narrowed, args), **map_nested(_narrowed, kwargs))
            wide = torch.float64 in (kwargs.get("dtype"), getattr(x, "dtype", None))
            if name.endswith("_"):
                return x.copy_(result)
            return result.double() if wide and result.is_floating_point() else result
        if name in _KINKED and isinstance(x, Tensor) and x.requires_grad:
            return self._kinked(name, func, x, args[1:], kwargs)
        if self.dtype == torch.float64 and name != "view":
            func = _IN_FLOAT64.get(func, func)
            args, kwargs = map_nested(_widened, args), map_nested(_widened, kwargs)
        return func(*args, **kwargs)

    def _kinked(self, name: str, func: Function, x: Tensor, args: Any, kwargs: Any) -> Any:
        """Take the derivative on the side of the kink where float32 took it.

        Among a million activations, some lie within a rounding of 0. Either slope is as good there,
        but the choice alone would move every earlier gradient by a thousandth.
        """
        earlier = self.kinks[name, x.shape]
        if self.dtype == torch.float32:
            earlier.append(x.detach().clone())
        if self.dtype == torch.float32 or not earlier:
            return func(x, *args, **kwargs)
        slope = func((x - x.detach()).add_(earlier.popleft()), *args, **kwargs)
        own = x.detach().clone()
        value = func(own, *args, **kwargs)
        result = (slope - slope.detach()).add_(value.detach())
        return x.copy_(result) if value is own else result


def _widened(value: Any) -> Any:
    return torch.float64 if value is torch.float32 else value


def _narrowed(value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype == torch.float64:
        return value.float()
    return torch.float32 if value is torch.float64 else value
