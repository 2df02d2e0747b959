"""The residual connection of LResNet."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .._core.checks import check_broadcast
from .._core.dtypes import result_dtype
from .._core.elementary import sigmoid
from .._core.loading import Loadable
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._geometry.hyperboloid import stored
from .._geometry.means import between
from ..manifolds import Lorentz
from ..manifolds._watching import watchable
from ._base import LorentzModule, check_callable
from ._features import check_features, space_of

_LAYER = "LorentzResidual"


@watchable(gives=-1)
def lorentz_residual(x: Tensor, y: Tensor, log_ratio: Tensor, manifold: Lorentz) -> Tensor:
    first = space_of(_LAYER, x, manifold, -1)
    check_features(_LAYER, y, manifold, -1, first.shape[-1])
    check_broadcast(_LAYER, {"x": x, "y": y})
    return _centroid((manifold.store_time,), result_dtype(x, y), (x, y, log_ratio, manifold.c))


@Formula
def _centroid(
    dtype: torch.dtype, timed: bool, x: Tensor, y: Tensor, log_ratio: Tensor, c: Tensor
) -> Tensor:
    alg, weights = Algebra(c, dtype, timed), (sigmoid(-log_ratio), sigmoid(log_ratio))
    return stored(alg, between(alg, x[..., int(timed) :], y[..., int(timed) :], *weights))


class LorentzResidual(LorentzModule, Loadable):
    r"""The centroid of a point x and a branch's result y, with a learned ratio of weights.

    .. math:: z / \sqrt{-c \langle z, z \rangle}, \qquad z = x + e^\rho\, y

    This is the connection of He et al. (2025). ρ, ``log_ratio``, starts at 0. Call it as
    ``residual(x, y)``, or give it the ``branch`` and call it as ``residual(x)``. The coordinates
    lie on the last axis.

    >>> lorentz = hm.Lorentz()
    >>> block = hm.nn.LorentzResidual(hm.nn.LorentzLinear(4, 4, manifold=lorentz), manifold=lorentz)
    >>> block(lorentz.random_normal(8, 4)).shape
    torch.Size([8, 5])
    """

    def __init__(
        self,
        branch: Callable[[Tensor], Tensor] | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        manifold: Lorentz,
    ) -> None:
        super().__init__(manifold)
        check_callable(_LAYER, "branch", branch)
        self.branch = branch
        self.log_ratio = nn.Parameter(torch.zeros(1, device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.log_ratio)

    def forward(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        if y is None and self.branch is not None:
            y = self.branch(x)
        elif y is None or self.branch is not None:
            raise TypeError(
                f"{_LAYER}: give either a branch to the layer, or its result y to the call"
            )
        return lorentz_residual(x, y, self.log_ratio, self.manifold)
