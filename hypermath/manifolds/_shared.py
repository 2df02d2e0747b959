"""One manifold that many layers share, through torch's stacks and through loading."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from .._core.callers import locals_of, warn_caller


class Shared(nn.Module):
    """Torch tells a module neither why it is copied nor who holds it, so this asks its callers."""

    _raw_name: ClassVar[str]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """``nn.TransformerEncoder`` clones its layer, and those clones belong to one model."""
        if locals_of("_get_clones") is not None:
            return self
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Where the state has several c for this one manifold, each gets a manifold of its own."""
        call, target = locals_of("load_state_dict") or {}, self
        model, whole = call.get("self"), call.get("state_dict")
        if isinstance(model, nn.Module) and isinstance(whole, Mapping):
            target = self._split(model, whole, prefix[:-1])
        super(Shared, target)._load_from_state_dict(state_dict, prefix, *args)

    def _split(self, model: nn.Module, state: Mapping[str, Any], place: str) -> "Shared":
        """The manifold that is at ``place`` afterwards. The outermost holder keeps this one."""
        if not place or next(self._places(model), None) != place:
            return self  # the first place has seen to all of them
        groups: dict[str, list[str]] = {}
        first: dict[str, Any] = {}  # it stands in for a key that was left out as a duplicate
        for name in sorted(self._places(model), key=lambda name: name.count(".")):
            stored = {key: state.get(f"{name}.{key}") for key in ("_extra_state", self._raw_name)}
            own = {
                key: x.tolist() for key, x in stored.items() if type(x) is Tensor and not x.is_meta
            }
            first = own | first
            changes = {key: value for key, value in own.items() if str(value) != str(first[key])}
            groups.setdefault(str(changes), []).append(name)
        for names in list(groups.values())[1:]:
            twin = copy.deepcopy(self)
            for name in names:
                model.set_submodule(name, twin)
        if len(groups) > 1:
            warn_caller(
                f"load_state_dict: the state has {len(groups)} values of c for layers that share "
                "one manifold, so they now have a manifold for each; if c is learnable, make the "
                "optimizer after loading"
            )
        return model.get_submodule(place)  # type: ignore[return-value]

    def _places(self, model: nn.Module) -> Iterator[str]:
        return (name for name, part in model.named_modules(remove_duplicate=False) if part is self)
