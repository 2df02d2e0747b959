"""How torch's and Lightning's tools for batch norms reach a hyperbolic one."""

from typing import Any

from torch import nn

from .._core.torch_private import BatchNormBase

_SHARED = {
    *("num_features", "eps", "momentum", "affine", "track_running_stats", "training"),
    *("weight", "bias", "running_mean", "running_var", "num_batches_tracked"),
}


class StandIn(BatchNormBase):
    """A child of a hyperbolic batch norm, whose attributes are those of its parent.

    The tools look for torch's base class. If the layer itself had it, ``convert_sync_batchnorm``
    would put a Euclidean layer in its place. It replaces this child instead, which the parent sees.
    """

    def __init__(self, layer: nn.Module) -> None:
        nn.Module.__init__(self)  # the base would make tensors of its own
        del self.training
        vars(self)["layer"] = layer  # not as a child

    def __getattr__(self, name: str) -> Any:
        return getattr(self.layer, name) if name in _SHARED else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SHARED and "layer" in vars(self):
            setattr(self.layer, name, value)
        else:
            super().__setattr__(name, value)

    def reset_running_stats(self) -> None:
        self.layer.reset_running_stats()

    def reset_parameters(self) -> None:
        self.layer.reset_parameters()

    def forward(self, input: Any) -> Any:
        return self.layer(input)

    def extra_repr(self) -> str:
        return ""

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        """It has no state. The base would add a count of batches to an old state dict."""
