"""The wrapped normal distribution."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution, constraints

from .._core.checks import check_floating
from .._core.dtypes import cast, result_dtype, widen, working_dtype
from .._core.modes import is_traced
from .._core.scalars import sinhc
from .._core.validation import require
from ..manifolds import Euclidean, Manifold, Product, RiemannianManifold
from ..manifolds._checks import check_manifold
from ..manifolds._operations import LOG_AT_ORIGIN


class _OnManifold(constraints.Constraint):
    event_dim = 1

    def __init__(self, manifold: RiemannianManifold) -> None:
        self.manifold = manifold

    def check(self, value: Tensor) -> Tensor:
        return self.manifold.check_point(value)

    def __repr__(self) -> str:
        return f"points of {self.manifold!r}"


class WrappedNormal(Distribution):
    r"""A normal vector v at the origin, transported to ``loc`` and exponentiated there.

    With respect to the Riemannian volume, and with :math:`r = \sqrt c\,\|v\|`, its density is
    (Nagano et al., 2019)

    .. math:: \log p(x) = \log \mathcal N(v; 0, \Sigma) - (n - 1) \log \frac{\sinh r}{r}

    ``manifold`` may also be :class:`~hypermath.Euclidean`, which has no last term, or a
    :class:`~hypermath.Product` of these, in which each hyperbolic factor has its own.

    Args:
        loc: points ``(..., n)``, with their time if it is stored.
        scale: lengths, alike in all models. A number, or deviations that broadcast to
            ``(..., n)``. With one more axis than ``loc`` and the shape ``(..., n, n)``, it is the
            lower-triangular factor L of :math:`\Sigma = L L^T`.

    >>> ball = hm.PoincareBall()
    >>> normal = hm.distributions.WrappedNormal(ball.origin(2), 1.0, manifold=ball)
    >>> normal.log_prob(torch.tensor([0.46212, 0.0]))
    tensor(-2.4993)
    """

    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        scale: float | Tensor,
        manifold: RiemannianManifold,
        validate_args: bool | None = None,
    ) -> None:
        _check_wrappable(manifold)
        manifold._check_shapes("WrappedNormal", {"loc": loc})
        if isinstance(scale, (int, float)):
            scale = loc.new_full((), scale)
        check_floating("WrappedNormal", "scale", scale, 0)
        n = manifold._dimension(loc.shape[-1])
        self._full = scale.dim() == loc.dim() + 1 and scale.shape[-2:] == (n, n)
        event = (n, n) if self._full else (n,)
        try:
            batch = torch.broadcast_shapes(loc.shape[:-1], scale.shape[: -len(event)])
            self.scale = scale.expand(*batch, *event)
        except RuntimeError:
            raise ValueError(
                f"WrappedNormal: for loc of shape {tuple(loc.shape)}, scale must broadcast to "
                f"(..., {n}), or have {loc.dim() + 1} axes and end in ({n}, {n}); got shape "
                f"{tuple(scale.shape)}"
            ) from None
        self.loc, self.manifold = loc.expand(*batch, -1), manifold
        unreadable = is_traced() or loc.is_meta
        super().__init__(batch, loc.shape[-1:], False if unreadable else validate_args)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        scale = constraints.lower_cholesky if self._full else constraints.positive
        return {"loc": self.support, "scale": scale}

    @property
    def support(self) -> constraints.Constraint:
        return _OnManifold(self.manifold)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def mean(self) -> Tensor:
        """The Fréchet mean, which by symmetry is ``loc``."""
        return self.loc

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> "WrappedNormal":
        loc = self.loc.expand(*batch_shape, -1)
        scale = self.scale.expand(*batch_shape, *self.scale.shape[len(self.batch_shape) :])
        return WrappedNormal(loc, scale, self.manifold, self._validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Points of shape ``(*sample_shape, *batch_shape, n)``, differentiable in the arguments."""
        dtype = result_dtype(self.loc, self.scale)
        shape = *sample_shape, *self.batch_shape, self.scale.shape[-1]
        noise = torch.randn(shape, dtype=working_dtype(dtype), device=self.loc.device)
        v = (self.scale * noise.unsqueeze(-2)).sum(-1) if self._full else self.scale * noise
        return _wrapped(self.manifold, self.loc, cast(v, dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        """The log density with respect to the Riemannian volume, one number a point."""
        manifold = self.manifold
        manifold._check("WrappedNormal.log_prob", {"loc": self.loc, "value": value})
        if self._validate_args and not is_traced():
            valid = manifold.check_point(value)
            require("WrappedNormal.log_prob", "value", valid, f"is not a point of {manifold!r}")
        dtype = result_dtype(value, self.loc, self.scale)
        work = working_dtype(dtype)
        v, stretch = _unwrapped(manifold, cast(self.loc, work), cast(value, work))
        scale = cast(self.scale, work)
        if self._full:
            white = torch.linalg.solve_triangular(scale, v.unsqueeze(-1), upper=False).squeeze(-1)
            scale = scale.diagonal(dim1=-2, dim2=-1)
        else:
            white = v / scale
        normal = -(white.square() / 2 + scale.log() + math.log(2 * math.pi) / 2).sum(-1)
        return cast(normal - stretch, dtype)


def _check_wrappable(manifold: object) -> None:
    """On a sphere, many vectors reach one point, and the density has no closed form."""
    if isinstance(manifold, Product):
        for factor in manifold.factors:
            _check_wrappable(factor)
    elif isinstance(manifold, Manifold):
        check_manifold("WrappedNormal", "manifold", manifold)
    elif not isinstance(manifold, Euclidean):
        raise TypeError(
            "WrappedNormal: manifold must be a hyperbolic Manifold, Euclidean, or a Product of "
            f"those, got {type(manifold).__name__}"
        )


def _wrapped(manifold: RiemannianManifold, loc: Tensor, v: Tensor) -> Tensor:
    if isinstance(manifold, Product):
        vectors = v.split_with_sizes(manifold.dimensions, -1)
        return manifold.join(*map(_wrapped, manifold.factors, manifold.split(loc), vectors))
    if isinstance(manifold, Manifold):
        return manifold.mobius_add(loc, manifold.from_euclidean(v))
    return manifold.expmap(loc, v)


def _unwrapped(manifold: RiemannianManifold, loc: Tensor, x: Tensor) -> tuple[Tensor, Tensor | int]:
    """The v that :func:`_wrapped` takes to x, and the log of how far that stretches volumes."""
    if isinstance(manifold, Product):
        parts = list(map(_unwrapped, manifold.factors, manifold.split(loc), manifold.split(x)))
        return torch.cat([v for v, _ in parts], -1), sum(stretch for _, stretch in parts)
    if not isinstance(manifold, Manifold):
        return manifold.logmap(loc, x), 0
    v = manifold._run(LOG_AT_ORIGIN, loc, x)
    r_square = widen(v).square().sum(-1) * manifold._wide_c(v)
    return v, (v.shape[-1] - 1) * sinhc(r_square, stop=math.inf).log()
