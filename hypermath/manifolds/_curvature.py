"""The curvature of a manifold: fixed, learned, or a tensor of the user's."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from .._core.callers import locals_of
from .._core.checks import check_floating, check_positive
from .._core.dtypes import cast, wide_dtype, widen
from .._core.elementary import asinh
from .._core.loading import FLAG, Loadable
from .._core.modes import is_differentiable, is_traced
from .._core.scalars import with_value
from .._core.torch_private import in_func_transform, is_exporting, version
from ._swapping import SwapTable

Bounds = tuple[float, float]

_GIVEN = "_given_c"


class _Held(NamedTuple):
    """The buffer as the manifold made it, and its value on the host."""

    buffer: Tensor
    version: object
    host: Tensor

    def is_current(self) -> bool:
        return self.buffer.is_cpu or self.buffer.is_meta or version(self.buffer) == self.version

    def value(self) -> Tensor:
        return self.host if self.is_current() else self.buffer.cpu().double().reshape(())


class Curved(Loadable):
    """A module with one number, here called c, that sets its curvature.

    The given c is a buffer, as ``torch.func`` and the parallel wrappers see nothing else. It
    follows the module's device and never its dtype, and is saved as extra state. While nothing has
    swapped or written that buffer, c is read from the host, where it suits points on any device.
    A tensor that is more than one constant is kept as it is, as a parameter or a buffer.
    """

    store_time: bool
    _symbol: ClassVar[str]  # the name of the number, and of a tensor in its place
    _raw_name: ClassVar[str]  # that of the parameter which moves a learnable one
    _is_tensor = False

    def __init__(self, c: float | Tensor, learnable: bool) -> None:
        super().__init__()
        shape = c.shape if isinstance(c, Tensor) and c.numel() != 1 else (1,)
        raw = nn.Parameter(torch.zeros(shape)) if learnable else None
        self.register_parameter(self._raw_name, raw)
        self._install(_on_host(1.0), _real(torch.empty(0).device))
        self._assign(c)

    @abstractmethod
    def _learned(self, given: Tensor, raw: Tensor) -> Tensor:
        """The number for this value of its parameter. At raw = 0 it is the given one."""

    @abstractmethod
    def _flaws(self, c: Tensor) -> Tensor:
        """0 where c is valid, and NaN elsewhere."""

    @abstractmethod
    def _as_number(self, c: object) -> float:
        """A valid number, or an error."""

    @abstractmethod
    def _model_class(self) -> type:
        """The library's class, of which this may be a user's subclass."""

    @property
    def learnable(self) -> bool:
        """Whether the curvature is trained with the model."""
        return self._raw() is not None or (self._is_tensor and self._tensor().requires_grad)

    def _raw(self) -> Any:
        # A module looks for a parameter slowly, and most have none.
        absent = self._parameters.get(self._raw_name, self) is None
        return None if absent else getattr(self, self._raw_name)

    def _value(self) -> Tensor:
        given = self._tensor_value() if self._is_tensor else self._given()
        if (raw := self._raw()) is None:
            return given
        self._restrain(raw, given)
        wide = wide_dtype(raw.device)
        return self._learned(given.to(wide), raw.to(wide).reshape(given.shape))

    def _c_beside(self, x: Tensor) -> Tensor:
        """c for the points x. One on the host suits any device, and a learned one follows them."""
        c = getattr(self, self._symbol)
        return c if c.is_cpu or c.device == x.device else widen(c.to(x.device))

    def _wide_c(self, x: Tensor) -> Tensor:
        """The same in the widest dtype of their device, for arithmetic outside a formula."""
        return cast(self._c_beside(x), wide_dtype(x.device))

    def _restrain(self, raw: Tensor, given: Tensor) -> None:
        """Undo any steps that the parameter should not have taken."""

    def _assign(self, c: float | Tensor) -> None:
        is_tensor, name = isinstance(c, Tensor) and not _is_constant(c), self._symbol
        if isinstance(c, Tensor) and is_tensor:
            self._check_tensor(c)
        else:
            self._require_raw_fits(())
            self._hold(self._checked_c(c), self._extra_state.device)
        if self._is_tensor:
            (self._parameters if name in self._parameters else self._buffers).pop(name)
        self._is_tensor = is_tensor
        if isinstance(c, nn.Parameter):
            vars(self).update(_parameters=SwapTable({**self._parameters, name: c}))
        elif isinstance(c, Tensor) and is_tensor:
            self._buffers[name] = c
        self.reset_parameters()

    def _tensor(self) -> Tensor:
        table: Any = self._parameters if self._symbol in self._parameters else self._buffers
        return table[self._symbol]

    def _tensor_value(self) -> Tensor:
        """Layers take one number unchecked, so it is NaN here. Operations see to many."""
        c = self._tensor()
        return c if c.numel() != 1 else widen(c.squeeze()) + self._flaws(c.squeeze())

    def _has_many_c(self) -> bool:
        return self._is_tensor and self._tensor().numel() != 1

    def _check_tensor(self, c: Tensor) -> None:
        owner, name = type(self).__name__, self._symbol
        check_floating(owner, name, c, 0)
        if self._raw() is not None and c.requires_grad:
            raise TypeError(
                f"{owner}: this {name} has a gradient of its own; leave out learnable=True"
            )
        self._require_raw_fits(c.shape if c.numel() != 1 else ())

    def _require_raw_fits(self, shape: tuple[int, ...]) -> None:
        if (raw := self._raw()) is not None and raw.shape != (shape or (1,)):
            raise ValueError(
                f"{type(self).__name__}: a learnable {self._symbol} keeps its shape, "
                f"{tuple(raw.shape)}; got {tuple(shape)}"
            )

    def reset_parameters(self) -> None:
        """Put a learnable curvature back to the value that it was given."""
        if (raw := self._raw()) is not None:
            nn.init.zeros_(raw)

    def get_extra_state(self) -> Tensor:
        """The given c, ``store_time``, and the bytes of the model's name. Format 1 has c alone."""
        c, name = self._given_copy().reshape(1), self._model_class().__name__
        return torch.cat([c, c.new_tensor([self.store_time, *name.encode()])])

    def set_extra_state(self, state: Tensor) -> None:
        self._check_extra_state(state, holds_points=False)
        if not state.is_meta:
            device = self._extra_state.device if state.is_cpu else state.device
            self._hold(self._checked_c(state.flatten()[0]), _real(device))

    def _check_extra_state(self, state: Tensor, holds_points: bool) -> None:
        """Weights mean the same with and without a stored time, and points do not."""
        if state.is_meta or state.numel() == 1:
            return
        timed, *letters = state[1:].round().int().tolist()  # a weight average may have rounded them
        saved, own = bytes(letters).decode(), self._model_class().__name__
        if saved == own and holds_points and timed != self.store_time:
            saved, own = (f"{own}(store_time={bool(on)})" for on in (timed, self.store_time))
        if saved != own:
            raise ValueError(
                f"load_state_dict: the state was saved on {saved}, and this model is on {own}, "
                f"where the same numbers mean other points; build the model on {saved}, and take "
                "its points to another manifold with hm.convert"
            )

    def extra_repr(self) -> str:
        c = getattr(self, self._symbol).detach()
        number = self._held.host if c.is_meta else c
        shown = f"a tensor of shape {tuple(c.shape)}" if c.dim() else f"{float(number):g}"
        return f"{self._symbol}={shown}" + (", learnable=True" if self.learnable else "")

    def _checked_c(self, c: float | Tensor) -> Tensor:
        return _on_host(self._as_number(c.item() if isinstance(c, Tensor) else c))

    # The buffer, and its value on the host.

    def _given(self) -> Tensor:
        buffer: Any = self._buffers[_GIVEN]
        held = self._held
        if buffer.is_meta or (not is_compiling() and buffer is held.buffer and held.is_current()):
            return held.host
        # A copy, as DistributedDataParallel writes to buffers between forward and backward.
        # It is a whole extra state if functional_call got a state dict.
        return widen(buffer).flatten()[0].clone()

    def _given_copy(self) -> Tensor:
        return self._given().detach().to("cpu", copy=True).double()

    def _install(self, c: Tensor, device: torch.device) -> None:
        if not is_compiling():
            vars(self).update(_buffers=SwapTable(self._buffers))
            if self._raw() is not None or self._symbol in self._parameters:
                vars(self).update(_parameters=SwapTable(self._parameters))
        self.register_buffer(_GIVEN, None, persistent=False)
        self._hold(c, device)

    def _hold(self, c: Tensor, device: torch.device) -> None:
        if is_compiling():  # made in a forward pass, where it has no memory and no version
            self._buffers[_GIVEN], self._held = c, _Held(c, None, c)
            return
        with torch.inference_mode(False):  # training must be able to save it later
            host = c.clone()
            # On the CPU they share memory, so that c follows any write to the buffer.
            # It has an axis, as a 0-d float64 input makes the compiler trace a model twice.
            buffer = host.data.reshape(1).to(wide_dtype(device)).to(device)
        self._buffers[_GIVEN], self._held = buffer, _Held(buffer, version(buffer), host)
        self._forget_swaps()

    def _forget_swaps(self) -> None:
        for table in (self._parameters, self._buffers):
            if isinstance(table, SwapTable):
                table.forget_swaps()

    @property
    def _extra_state(self) -> Tensor:
        """The buffer by its key in a state dict, for a ``functional_call`` with one."""
        return self._buffers[_GIVEN]  # type: ignore[return-value]

    @_extra_state.setter
    def _extra_state(self, c: Tensor) -> None:
        # For a key that its checkpoint lacks, from_pretrained assigns empty memory.
        if is_compiling() or locals_of("from_pretrained") is None:
            self._buffers[_GIVEN] = c

    # What torch and other tools do to a module. Layers share this one, so none may wipe it.

    def __setattr__(self, name: str, value: Any) -> None:
        if name == _GIVEN:  # from_pretrained assigns empty memory, and replicate an equal copy
            self._hold(self._held.value(), value.device)
        elif name == self._symbol:  # a module would take a parameter for a new attribute
            object.__setattr__(self, name, value)
        elif name == FLAG:  # it is not kept, so that the next model to load sets it again
            self._hold(self._held.value(), self._extra_state.device)
            self._initialize_unwritten()
        else:
            super().__setattr__(name, value)
            if isinstance(value, nn.Parameter):
                self._forget_swaps()

    def _may_be_raw(self, name: str) -> bool:
        return name == self._raw_name  # a manifold may have been made outside the meta device

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        given, raw = self._given_copy(), self._raw()
        learned = None if raw is None or raw.is_meta else raw.detach().clone()
        device = fn(torch.empty(0, device=_real(self._extra_state.device))).device
        self._buffers[_GIVEN], many = None, self._buffers.pop(self._symbol, None)
        try:
            super()._apply(fn, recurse)
        finally:
            if many is not None:
                self._buffers[self._symbol] = fn(many) if many.is_meta else many.to(device)
            self._hold(given, device)
        if self._raw() is not None:  # after to_empty, it is raw memory
            if learned is None:
                self._raw().data.zero_()
            else:
                self._raw().data.copy_(learned)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """safetensors refuses shared memory, so the parameter's later keys get copies."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        own, name = prefix + self._raw_name, self._raw_name
        raw = destination.get(own)
        if type(raw) is Tensor and not (keep_vars or raw.is_meta):
            others = (t for key, t in destination.items() if key.endswith(name) and key != own)
            if any(type(t) is Tensor and t.data_ptr() == raw.data_ptr() for t in others):
                destination[own] = raw.clone()

    def __getstate__(self) -> dict[str, Any]:
        """Plain tables, with c as an attribute. An empty tensor lets ``map_location`` move it."""
        state = super().__getstate__()
        state["_parameters"], state["_buffers"] = dict(self._parameters), dict(self._buffers)
        state["_place"] = torch.empty(0, device=state["_buffers"].pop(_GIVEN).device)
        if self._symbol in self._buffers:  # a result's history can be neither copied nor saved
            state["_buffers"][self._symbol] = self._tensor().detach()
        del state["_held"]
        return state | {_GIVEN: self._given_copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        given, place = state.pop(_GIVEN), state.pop("_place", None)
        super().__setstate__(state)
        host = _on_host(torch.nan) if given.is_meta else given.cpu()  # map_location lost its value
        self._install(host, (given if place is None else place).device)


class NegativelyCurved(Curved):
    """Its curvature is ``-c``, and c stays positive."""

    raw_c: nn.Parameter | None
    _symbol, _raw_name = "c", "raw_c"
    _bounds: Bounds | None = None  # also for pickles that have none

    def __init__(self, c: float | Tensor, learnable: bool, *, bounds: Bounds | None = None) -> None:
        if bounds is not None:
            self._bounds = _as_bounds(type(self).__name__, bounds, learnable)
        super().__init__(c, learnable)

    @property
    def bounds(self) -> Bounds | None:
        """The least and the greatest value of a learnable c, if it has any."""
        return self._bounds

    @property
    def c(self) -> Tensor:
        """Minus the curvature. One number is a 0-d float64 tensor. Assign to it to change it."""
        return self._value()

    @c.setter
    def c(self, c: float | Tensor) -> None:
        self._assign(c)

    def _c_or_number(self) -> Tensor | float:
        """A fixed c as a number, with which arithmetic costs no tensor call."""
        c = self.c
        return c.tolist() if not is_traced() and c is self._held.host else c  # type: ignore[return-value]

    def _restrain(self, raw: Tensor, given: Tensor) -> None:
        if self._bounds is not None:
            _pull_back(raw, given, self._bounds)

    def _learned(self, given: Tensor, raw: Tensor) -> Tensor:
        # Always positive, linear upwards and like 1 / |raw| downwards: no training run can
        # overflow or underflow it, and at raw = 0 it is the given c in every dtype.
        c = given * asinh(raw).exp()
        # A plain clamp has no gradient at a bound, and c would stay there for good.
        return c if self._bounds is None else with_value(c, c.clamp(*self._bounds))

    def _flaws(self, c: Tensor) -> Tensor:
        return flaws(c)

    def _as_number(self, c: object) -> float:
        owner = type(self).__name__
        value = check_positive(owner, "c (the curvature is -c)", c)
        if self._bounds is not None and not self._bounds[0] <= value <= self._bounds[1]:
            raise ValueError(f"{owner}: c must lie within bounds={self._bounds}, got {value}")
        return value

    def _model_class(self) -> type:
        return next(model for model in type(self).__mro__ if "_chart" in vars(model))

    def extra_repr(self) -> str:
        bounds = "" if self._bounds is None else ", bounds=({:g}, {:g})".format(*self._bounds)
        return super().extra_repr() + bounds


def _is_constant(c: Tensor) -> bool:
    return not (isinstance(c, nn.Parameter) or c.numel() != 1 or is_differentiable(c))


def flaws(c: Tensor) -> Tensor:
    """0 where c is positive and finite, and NaN elsewhere."""
    return torch.zeros_like(c).masked_fill(~((c > 0) & (c < torch.inf)), torch.nan)


def _on_host(c: float) -> Tensor:
    return torch.tensor(c, dtype=torch.float64, device="cpu")


def _real(device: torch.device) -> torch.device:
    """No state dict holds the buffer, so nothing would take it off the meta device."""
    return torch.device("cpu") if device.type == "meta" else device


def _pull_back(raw: Tensor, given: Tensor, bounds: Bounds) -> None:
    """Undo steps past a bound. Else c would need as many steps to leave it again."""
    if not isinstance(raw, nn.Parameter) or in_func_transform() or is_exporting():
        return  # then raw is the caller's tensor, or no real one
    ratios = [bound / given for bound in bounds]
    beyond = 1 + 2 * torch.finfo(raw.dtype).eps  # so that c is the bound itself
    least, most = ((ratio - 1 / ratio) / 2 * beyond for ratio in ratios)
    raw.data.copy_(raw.data.maximum(least).minimum(most))


def _as_bounds(owner: str, bounds: object, learnable: bool) -> Bounds:
    if not isinstance(bounds, (tuple, list)) or len(bounds) != 2:
        raise TypeError(f"{owner}: bounds must be a pair (least, greatest), got {bounds!r}")
    least, greatest = (check_positive(owner, "each of bounds", bound) for bound in bounds)
    if least >= greatest:
        raise ValueError(f"{owner}: bounds must be (least, greatest) and rise, got {bounds!r}")
    if not learnable:
        raise ValueError(f"{owner}: bounds limit a learnable c; pass learnable=True, or no bounds")
    return least, greatest
