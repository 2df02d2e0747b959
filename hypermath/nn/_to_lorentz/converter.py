"""Walk a copy of the model, and put each layer's twin in its place."""

import copy

import torch
from torch import nn

from ..._core.torch_private import has_forward_hooks
from ...manifolds import Lorentz, Manifold
from ...manifolds._checks import check_manifold
from .._space import LorentzActivation
from .obstacles import Obstacle, ObstacleReport, own_obstacles
from .twins import ACTIVATIONS, TWINS, is_unchanged, make_twin

_CONTAINERS = {nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.Module}


def to_lorentz(
    model: nn.Module,
    manifold: Lorentz | None = None,
    head: str | int | None = None,
    keep_function: bool = False,
) -> nn.Module:
    """A hyperbolic copy of an ordinary CNN, or of a part of one.

    The copy works on space coordinates, where ``+``, ``torch.cat``, ``torch.flatten`` and zero
    padding already are the Lorentz operations, and any input is a valid point. Convolution and
    linear weights carry over. Max pooling, dropout, ``LayerNorm`` and ``GroupNorm`` act on the
    space coordinates, as activations do. :doc:`/networks` has a table of all layers.

    Args:
        model: it is left unchanged.
        manifold: a ``Lorentz(store_time=False)`` for all layers to share; c = 1 by default.
        head: the ``nn.Linear`` that becomes a :class:`LorentzMLR`, by its name in
            ``named_modules`` or its place in a ``Sequential``. Its weight carries over. Its bias,
            which is now a distance, starts at zero.
        keep_function: whether the copy starts with the model's outputs, for fine-tuning. Batch
            norms then stay, on the space coordinates. Average pooling, linear upsampling and the
            head each get a learned ``gate``, which leads from the Euclidean layer at 0 to the
            Lorentz one at 1. Otherwise the copy is fully hyperbolic at once, and needs training:
            its batch norms keep only their shift and their typical gain.

    Raises:
        ValueError: with every part that has no faithful Lorentz form.

    Warns:
        UserWarning: once, with every part whose Euclidean work stays in the copy. With
            ``keep_function``, that includes the Euclidean parts that would be refused.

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
    converter = _Converter(model, manifold, None if head is None else modules[head], keep_function)
    result = converter.convert(model, "")
    converter.report.deliver(lenient=keep_function and not converter.must_refuse)
    return result


class _Converter:
    def __init__(
        self, model: nn.Module, manifold: Lorentz, head: nn.Module | None, keep_function: bool
    ) -> None:
        self.manifold, self.head, self.keep_function = manifold, head, keep_function
        self.converted: dict[nn.Module, nn.Module] = {}  # a shared module stays shared
        self.report = ObstacleReport()
        self.must_refuse = False  # whether there is an obstacle that cannot simply stay
        # A layer without weights takes its dtype and device from the one before it.
        weights = (weight for weight in model.parameters() if weight.is_floating_point())
        self.latest_weight = next(weights, torch.empty(0, requires_grad=True))

    def convert(self, module: nn.Module, name: str) -> nn.Module:
        if module not in self.converted:
            result = self._replacement(module, name)
            result.training = module.training
            self.converted[module] = result
        return self.converted[module]

    def _replacement(self, module: nn.Module, name: str) -> nn.Module:
        kind = type(module)
        if is_unchanged(module, self.keep_function):
            return module
        if kind in ACTIVATIONS:
            return LorentzActivation(module, manifold=self.manifold, dim=-1)
        if kind in TWINS:
            return self._twin(module, name)
        if kind.__module__.startswith("hypermath.nn") or isinstance(module, Manifold):
            its_manifold = getattr(module, "manifold", module)
            if isinstance(its_manifold, Lorentz) and not its_manifold.store_time:
                return module
            self.must_refuse = True
            return self._leave(module, name, "it does not work on Lorentz space coordinates")
        if kind not in _CONTAINERS and kind.__module__.startswith("torch."):
            # Its children stay too, since torch's fused paths read their weights directly.
            reason = "it has no Lorentz form"
            if next(module.children(), None) is not None:
                reason += ", and its layers are not converted; if it only wraps a model, pass that"
            return self._leave(module, name, reason)
        for obstacle in own_obstacles(module, self.keep_function):
            self.report.add(module, name, obstacle)
        for key, child in list(module.named_modules(remove_duplicate=False)):
            if key and "." not in key:  # named_children would list a shared child only once
                module.add_module(key, self.convert(child, f"{name}.{key}".lstrip(".")))
        return module

    def _twin(self, module: nn.Module, name: str) -> nn.Module:
        if has_forward_hooks(module) or "forward" in vars(module):
            return self._leave(module, name, "its hooks would be lost; add them after converting")
        self.latest_weight = next(module.parameters(), self.latest_weight)
        is_head = module is self.head
        try:
            return make_twin(module, self.manifold, is_head, self.keep_function, self.latest_weight)
        except ValueError as error:
            return self._leave(module, name, str(error))

    def _leave(self, module: nn.Module, name: str, reason: str) -> nn.Module:
        self.report.add(module, name, Obstacle(reason))
        self.must_refuse |= not name  # nothing at all would be converted
        return module
