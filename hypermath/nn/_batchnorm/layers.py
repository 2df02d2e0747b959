"""The batch norm layers, and how torch's and Lightning's tools for batch norms reach them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn

from ..._core.checks import check_count, check_positive
from ..._core.dtypes import wide_dtype
from ..._core.torch_private import BatchNormBase
from ...manifolds import Lorentz, Manifold, PoincareBall
from ...manifolds._checks import check_manifold
from .._compile_once import CompilesOnce
from .._features import check_features
from .functions import lorentz_batch_norm, poincare_batch_norm


class _HyperbolicBatchNorm(CompilesOnce):
    _axes: tuple[int, ...]
    _model: type = Lorentz
    _function: Callable[..., Tensor] = staticmethod(lorentz_batch_norm)
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
        manifold: Manifold,
        sync: bool = False,
        process_group: Any = None,
    ) -> None:
        super().__init__()
        layer = type(self).__name__
        check_manifold(layer, "manifold", manifold, self._model)
        if momentum is not None and not 0 <= momentum <= 1:
            raise ValueError(f"{layer}: momentum must be None or in [0, 1], got {momentum}")
        self.num_features = check_count(layer, "num_features", num_features)
        self.eps = check_positive(layer, "eps", eps, zero=True)
        self.momentum, self.affine, self.track_running_stats = momentum, affine, track_running_stats
        self.manifold, self.process_group = manifold, process_group
        self.sync = sync or process_group is not None
        empty = partial(torch.empty, device=device, dtype=dtype)
        self.weight = nn.Parameter(empty(1)) if affine else None
        self.bias = nn.Parameter(empty(num_features)) if affine and bias else None
        for name, buffer in (
            ("running_mean", empty(num_features)),
            ("running_var", empty(1)),
            ("num_batches_tracked", empty((), dtype=torch.long)),
        ):
            self.register_buffer(name, buffer if track_running_stats else None)
        self.stand_in = BatchNormProxy(self)
        self.reset_parameters()

    def add_module(self, name: str, module: nn.Module | None) -> None:
        if name == "stand_in" and isinstance(module, nn.SyncBatchNorm):  # convert_sync_batchnorm
            self.sync, self.process_group = True, module.process_group
        else:
            super().add_module(name, module)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not hasattr(self, "stand_in"):  # an older pickle
            self.stand_in = BatchNormProxy(self)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        starts = (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)
        for buffer, value in starts:
            if buffer is not None:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        for parameter, value in ((self.weight, 1), (self.bias, 0)):
            if parameter is not None:
                nn.init.constant_(parameter, value)

    def forward(self, x: Tensor) -> Tensor:
        manifold, counter = self.manifold, self.num_batches_tracked
        check_features(type(self).__name__, x, manifold, 1, self.num_features, self._axes)
        running = self.running_mean, self.running_var
        training = self.training or running[0] is None
        momentum: float | Tensor = self.momentum or 0.0
        if training and not self.track_running_stats:
            running = None, None
        elif training and counter is not None:
            counter.add_(1)
            if self.momentum is None:
                momentum = 1 / counter.to(wide_dtype(x.device))
        state = *running, self.weight, self.bias, training, momentum, self.eps
        return self._function(x, *state, manifold=manifold, process_group=self._group())

    def _group(self) -> Any:
        if (
            self.sync
            and self.training
            and distributed.is_available()
            and distributed.is_initialized()
        ):
            return self.process_group or distributed.group.WORLD
        return None

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"track_running_stats={self.track_running_stats}, sync={self.sync}"
        )


class LorentzBatchNorm1d(_HyperbolicBatchNorm):
    """:class:`LorentzBatchNorm2d` on points ``(N, C)`` or sequences ``(N, C, L)``.

    >>> lorentz = hm.Lorentz()
    >>> y = hm.nn.LorentzBatchNorm1d(4, manifold=lorentz)(lorentz.random_normal(64, 4))
    >>> round(lorentz.dist0(y).square().mean().item(), 3)
    1.0
    """

    _axes = (2, 3)


class LorentzBatchNorm2d(_HyperbolicBatchNorm):
    r"""Recentre and rescale the pixels of ``(N, C, H, W)``: Equation 6 of Bdeir et al. (2024).

    .. math:: y = \exp_\beta\left(P_{0 \to \beta}\, \frac{\gamma}{\sqrt{\sigma^2 + \epsilon}}\,
        P_{\mu \to 0} \log_\mu x\right)

    μ is the batch's centroid, and σ² its mean squared geodesic distance to μ. γ is the one number
    ``weight``. β is ``from_euclidean(bias / √C)``: a whole pixel comes out with a norm near 1,
    where ``nn.BatchNorm2d`` leaves √C, and this lets ``bias`` learn at its twin's pace.
    ``running_mean`` holds space coordinates and ``running_var`` one number, both at c = 1.

    It takes the arguments of ``nn.BatchNorm2d``. With ``sync`` or a ``process_group``, training
    statistics are those of all processes together.

    >>> norm = hm.nn.LorentzBatchNorm2d(8, manifold=hm.Lorentz(store_time=False))
    >>> norm(torch.randn(4, 8, 5, 5)).shape
    torch.Size([4, 8, 5, 5])
    """

    _axes = (4,)


class PoincareBatchNorm2d(_HyperbolicBatchNorm):
    """The batch norm of van Spengler et al. (2023), about the midpoint of a map's pixels.

    The ball's midpoint is the hyperboloid's centroid, so this is :class:`LorentzBatchNorm2d` in the
    other model. It has the same arguments and state, and ``running_mean`` too holds the
    hyperboloid's space coordinates.

    >>> ball = hm.PoincareBall()
    >>> y = hm.nn.PoincareBatchNorm2d(8, manifold=ball)(0.1 * torch.randn(4, 8, 5, 5))
    >>> round(ball.dist0(y.movedim(1, -1)).square().mean().item(), 3)
    1.0
    """

    _axes = (4,)
    _model = PoincareBall
    _function = staticmethod(poincare_batch_norm)


def sync_batch_norm(model: nn.Module, process_group: Any = None) -> nn.Module:
    """Make every hyperbolic batch norm in ``model`` synchronise across processes, and return it.

    ``nn.SyncBatchNorm.convert_sync_batchnorm`` does the same, and converts torch's layers too.

    >>> hm.nn.sync_batch_norm(hm.nn.LorentzBatchNorm2d(8, manifold=hm.Lorentz())).sync
    True
    """
    for module in model.modules():
        if isinstance(module, _HyperbolicBatchNorm):
            module.sync, module.process_group = True, process_group
    return model


_PROXIED = {
    *("num_features", "eps", "momentum", "affine", "track_running_stats", "training"),
    *("weight", "bias", "running_mean", "running_var", "num_batches_tracked"),
}


class BatchNormProxy(BatchNormBase):
    """A child of a hyperbolic batch norm, whose attributes are those of its parent.

    The tools look for torch's base class. If the layer itself had it, ``convert_sync_batchnorm``
    would put a Euclidean layer in its place. It replaces this child instead, which the parent sees.
    """

    def __init__(self, layer: nn.Module) -> None:
        nn.Module.__init__(self)  # the base would make tensors of its own
        del self.training
        vars(self)["layer"] = layer  # not as a child

    def __getattr__(self, name: str) -> Any:
        return getattr(self.layer, name) if name in _PROXIED else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _PROXIED and "layer" in vars(self):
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
