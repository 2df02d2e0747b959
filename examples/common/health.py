"""Whether a training run has gone wrong beyond repair."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_PROBED = 256
_COLLAPSED = 1e-3  # of the first spread


class Health:
    """Watches a model's numbers, and the spread of the points of some of its ``count`` items."""

    def __init__(
        self, model: nn.Module, probe: Callable[[Tensor], Tensor] | None, count: int
    ) -> None:
        self.model, self.probe = model, probe
        self.items = torch.linspace(0, count - 1, min(count, _PROBED), device="cpu").long()
        self.least_spread = _COLLAPSED * self._spread()

    def fault(self, loss: Tensor) -> str | None:
        if not loss.isfinite():
            return f"the loss is {float(loss)}"
        # The last step may have done harm that no loss has shown yet.
        if not all(x.isfinite().all() for x in (*self.model.parameters(), *self.model.buffers())):
            return "the weights are no longer finite"
        spread = self._spread()
        if not spread.isfinite():
            return "the points are no longer finite"
        return "all points have fallen together" if spread < self.least_spread else None

    def _spread(self) -> Tensor:
        if self.probe is None:
            return torch.zeros(())
        training = self.model.training
        with torch.no_grad():
            self.model.eval()
            rows = self.probe(self.items)
        self.model.train(training)
        return (rows - rows[0]).abs().max()
