"""A module's table of tensors that ``functional_call`` restores, though layers share the module.

Torch swaps a tensor in once for each path to the module, and afterwards writes back what each swap
displaced, in the same order. For two paths to the tensor t, that is ``a, b`` and then ``t, a``,
which would leave ``a`` in place for good.
"""

from typing import Any


class SwapTable(dict[str, Any]):
    """After a displaced tensor returns, it ignores the writes that repeat the swaps since."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.forget_swaps()

    def forget_swaps(self) -> None:
        """Take the present tensors as the module's own, and forget those before them."""
        self.displaced: dict[str, list[Any]] = {}
        self.undone: dict[str, list[Any]] = {}  # all but the last are about to be repeated

    def __setitem__(self, name: str, tensor: Any) -> None:
        undone = self.undone.pop(name, [])
        if undone and undone[0] is tensor:
            self._expect(name, undone[1:])
            return
        if name in self:
            history = [*self.displaced.get(name, []), super().__getitem__(name)]
            places = [place for place, earlier in enumerate(history) if earlier is tensor]
            if places and history[-1] is not tensor:
                self._expect(name, history[places[-1] + 1 :])
                history = history[: places[-1]]
            self.displaced[name] = history
        super().__setitem__(name, tensor)

    def __getitem__(self, name: str) -> Any:
        """What torch reads before a repeat goes into the caller's dict, so it is the caller's."""
        undone = self.undone.get(name)
        return undone[0] if undone and undone[0] is not undone[-1] else super().__getitem__(name)

    def items(self) -> Any:
        """A call begins by listing the tensors, so no repeat of an earlier call is still due."""
        if self.undone:
            self.undone = {}
        return super().items()

    def _expect(self, name: str, undone: list[Any]) -> None:
        if len(undone) > 1:
            self.undone[name] = undone
