"""Operations that act on the space coordinates as they would on Euclidean features."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from .._core import modes, torch_private
from .._core.checks import check_broadcast, check_floating
from .._core.dtypes import result_dtype
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._geometry.hyperboloid import stored
from ..manifolds import Lorentz
from ..manifolds._checks import check_manifold
from ..manifolds._watching import watchable
from ._base import LorentzModule, check_callable
from ._features import from_rows, points_of, space_of, to_rows


def _coordinate_axis(layer: str, x: Tensor, manifold: Lorentz, dim: int | None) -> int:
    """Axis 1 by default. With three axes and a stored time, a guess could be silently wrong."""
    if dim is not None:
        return dim
    check_manifold(layer, "manifold", manifold, Lorentz)
    check_floating(layer, "x", x)
    if x.dim() == 3 and manifold.store_time:
        raise ValueError(
            f"{layer}: for x of shape {tuple(x.shape)}, pass dim=1 if it is (N, C, L), or dim=-1 "
            "if the coordinates come last"
        )
    return min(1, x.dim() - 1)


@watchable(gives="dim")
def lorentz_activation(
    x: Tensor,
    activation: Callable[[Tensor], Tensor] = torch.relu,
    *,
    manifold: Lorentz,
    dim: int | None = None,
) -> Tensor:
    """:class:`~hypermath.nn.LorentzActivation`, on the coordinates along ``dim``.

    >>> lorentz = hm.Lorentz()
    >>> x = lorentz.random_normal(8, 4)
    >>> hm.nn.functional.lorentz_activation(x, torch.tanh, manifold=lorentz).shape
    torch.Size([8, 5])
    """
    dim = _coordinate_axis("LorentzActivation", x, manifold, dim)
    space = space_of("LorentzActivation", x, manifold, dim)
    # On the CPU, the compiler's own ReLU takes longer than a convolution to store its mask.
    if (manifold.store_time or modes.is_merely_compiled()) and _is_relu(activation):
        tensors = to_rows(x, dim), manifold.c
        return from_rows(_relu((manifold.store_time,), result_dtype(x), tensors), dim)
    return points_of(activation(space), manifold, dim)


def _is_relu(activation: object) -> bool:
    """Whether it is ReLU, and nothing would miss its call."""
    if type(activation) is nn.ReLU:
        return not torch_private.is_hooked(activation)
    return activation is torch.relu or activation is nn.functional.relu


@Formula
def _relu(dtype: torch.dtype, timed: bool, x: Tensor, c: Tensor) -> Tensor:
    return stored(Algebra(c, dtype, timed), x[..., int(timed) :].relu())


@watchable(gives="dim")
def lorentz_add(x: Tensor, y: Tensor, *, manifold: Lorentz, dim: int | None = None) -> Tensor:
    """The residual connection: add the space coordinates, which lie on the axis ``dim`` of x.

    >>> lorentz = hm.Lorentz()
    >>> x = lorentz.from_space(torch.tensor([[0.375]]))
    >>> hm.nn.functional.lorentz_add(x, x, manifold=lorentz)
    tensor([[1.2500, 0.7500]])
    """
    dim = _coordinate_axis("lorentz_add", x, manifold, dim)
    first = space_of("lorentz_add", x, manifold, dim)
    dim = dim - x.dim() if dim >= 0 else dim  # counted from the end, as broadcasting does
    second = space_of("lorentz_add", y, manifold, dim, first.shape[dim])
    if not manifold.store_time:
        return points_of(first + second, manifold, dim)
    tensors = to_rows(x, dim), to_rows(y, dim), manifold.c
    check_broadcast("lorentz_add", {"x": tensors[0], "y": tensors[1]})
    return from_rows(_timed_sum((), result_dtype(x, y), tensors), dim)


@Formula
def _timed_sum(dtype: torch.dtype, x: Tensor, y: Tensor, c: Tensor) -> Tensor:
    return stored(Algebra(c, dtype, True), x[..., 1:] + y[..., 1:])


@watchable(gives="dim")
def lorentz_cat(tensors: Sequence[Tensor], dim: int | None = None, *, manifold: Lorentz) -> Tensor:
    """Join points into one of a higher dimension. Their coordinates lie on the axis ``dim``.

    >>> lorentz = hm.Lorentz()
    >>> parts = [lorentz.origin(4, 2), lorentz.origin(4, 3)]
    >>> hm.nn.functional.lorentz_cat(parts, manifold=lorentz).shape
    torch.Size([4, 6])
    """
    dim = _coordinate_axis("lorentz_cat", tensors[0], manifold, dim)
    spaces = [space_of("lorentz_cat", x, manifold, dim) for x in tensors]
    return points_of(torch.cat(spaces, dim), manifold, dim)


@watchable(gives=1)
def lorentz_flatten(
    x: Tensor, start_dim: int = 1, end_dim: int = -1, *, manifold: Lorentz
) -> Tensor:
    """:class:`~hypermath.nn.LorentzFlatten` on ``(N, C, ...)``.

    >>> lorentz = hm.Lorentz(store_time=False)
    >>> x = torch.randn(2, 3, 8, 8)
    >>> hm.nn.functional.lorentz_flatten(x, manifold=lorentz).shape
    torch.Size([2, 192])
    """
    space = space_of("LorentzFlatten", x, manifold, 1)
    if start_dim % x.dim() == 0:
        raise ValueError(
            f"LorentzFlatten: start_dim={start_dim} would merge the batch into the coordinates; it "
            "must be at least 1"
        )
    return points_of(space.flatten(start_dim, end_dim), manifold, 1)


@watchable(gives=1)
def lorentz_unflatten(x: Tensor, dim: int, sizes: Sequence[int], *, manifold: Lorentz) -> Tensor:
    """:class:`~hypermath.nn.LorentzUnflatten` on ``(N, C, ...)``.

    >>> lorentz = hm.Lorentz(store_time=False)
    >>> x = torch.randn(2, 192)
    >>> hm.nn.functional.lorentz_unflatten(x, 1, (3, 8, 8), manifold=lorentz).shape
    torch.Size([2, 3, 8, 8])
    """
    space = space_of("LorentzUnflatten", x, manifold, 1)
    if dim % x.dim() == 0:
        raise ValueError(
            f"LorentzUnflatten: dim={dim} would move the coordinates off axis 1; it must be at "
            "least 1"
        )
    return points_of(space.unflatten(dim, tuple(sizes)), manifold, 1)


class LorentzActivation(LorentzModule):
    """Apply a function, ReLU by default, to the space coordinates on the axis ``dim``.

    This is Equation 13 of Bdeir et al. (2024). Dropout and max pooling can be wrapped alike.
    ``dim`` is 1 by default, but must be given for three axes with a stored time.

    >>> lorentz = hm.Lorentz()
    >>> hm.nn.LorentzActivation(manifold=lorentz)(lorentz.from_space(torch.tensor([[0.75, -1.0]])))
    tensor([[1.2500, 0.7500, 0.0000]])
    """

    def __init__(
        self,
        activation: Callable[[Tensor], Tensor] | None = None,
        *,
        manifold: Lorentz,
        dim: int | None = None,
    ) -> None:
        super().__init__(manifold)
        check_callable("LorentzActivation", "activation", activation)
        self.activation, self.dim = nn.ReLU() if activation is None else activation, dim

    def forward(self, x: Tensor) -> Tensor:
        return lorentz_activation(x, self.activation, manifold=self.manifold, dim=self.dim)


class LorentzFlatten(LorentzModule):
    """Concatenate the pixels of ``(N, C, ...)`` into one point, in ``nn.Flatten``'s order.

    >>> lorentz = hm.Lorentz()
    >>> hm.nn.LorentzFlatten(manifold=lorentz)(lorentz.origin(2, 5, 5, 3).movedim(-1, 1)).shape
    torch.Size([2, 76])
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1, *, manifold: Lorentz) -> None:
        super().__init__(manifold)
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Tensor) -> Tensor:
        return lorentz_flatten(x, self.start_dim, self.end_dim, manifold=self.manifold)

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class LorentzUnflatten(LorentzModule):
    """The inverse of :class:`LorentzFlatten`. ``unflattened_size`` counts no time coordinate.

    >>> lorentz = hm.Lorentz()
    >>> hm.nn.LorentzUnflatten(1, (3, 5, 5), manifold=lorentz)(lorentz.origin(2, 75)).shape
    torch.Size([2, 4, 5, 5])
    """

    def __init__(self, dim: int, unflattened_size: Sequence[int], *, manifold: Lorentz) -> None:
        super().__init__(manifold)
        self.dim, self.unflattened_size = dim, tuple(unflattened_size)

    def forward(self, x: Tensor) -> Tensor:
        return lorentz_unflatten(x, self.dim, self.unflattened_size, manifold=self.manifold)

    def extra_repr(self) -> str:
        return f"dim={self.dim}, unflattened_size={self.unflattened_size}"
