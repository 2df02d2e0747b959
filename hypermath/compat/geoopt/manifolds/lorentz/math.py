"""geoopt's functions on the hyperboloid -x0² + ‖x‖² = -k, by :class:`hypermath.Lorentz`.

k is a number or a tensor, and gets its gradient. Several of them broadcast against the points, with
the size 1 along ``dim``.
"""

import torch
from torch import Tensor

from ....._core.dtypes import cast
from ....._core.scalars import root
from .._arguments import Number, per_point
from ..stereographic.math import lambda_x
from ._model import Model

_call = Model.call


def arcosh(x: Tensor) -> Tensor:
    """Under 1, where rounding puts a Gram matrix's diagonal, it is 0."""
    return 2 * root((x - 1) / 2).asinh()


def inner(u: Tensor, v: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:
    """The Minkowski product of any u and v."""
    return _call(Model.minkowski_inner, 1.0, dim, u, v, keepdim=keepdim)


def inner0(v: Tensor, *, k: Number, keepdim: bool = False, dim: int = -1) -> Tensor:
    """The Minkowski product of the origin and v."""
    return _call(lambda m, v: cast(-v[..., 0] / m.c.sqrt(), v.dtype), k, dim, v, keepdim=keepdim)


def norm(u: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:
    return root(inner(u, u, keepdim=keepdim, dim=dim))


def dist(x: Tensor, y: Tensor, *, k: Number, keepdim: bool = False, dim: int = -1) -> Tensor:
    return _call(Model.dist, k, dim, x, y, keepdim=keepdim)


def dist0(x: Tensor, *, k: Number, keepdim: bool = False, dim: int = -1) -> Tensor:
    return _call(Model.dist0, k, dim, x, keepdim=keepdim)


def project(x: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.projx, k, dim, x)


def project_polar(x: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    """From a unit direction, followed by a distance from the origin."""
    direction, radius = x.split([x.shape[dim] - 1, 1], dim)
    return _call(Model.from_space, k, dim, direction * (radius / k**0.5).sinh() * k**0.5)


def project_u(x: Tensor, v: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.tangent, k, dim, x, v)


def expmap(x: Tensor, u: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.expmap, k, dim, x, u)


def expmap0(u: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    """As in geoopt, a time in u shortens the step."""
    return _call(Model.from_origin, k, dim, u)


def logmap(x: Tensor, y: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.logmap, k, dim, x, y)


def logmap0(y: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.logmap0, k, dim, y)


def logmap0back(x: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    """The vector at x that :func:`expmap` takes to the origin."""
    return logmap(x, project(torch.zeros_like(x), k=k, dim=dim), k=k, dim=dim)


def egrad2rgrad(x: Tensor, grad: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.egrad2rgrad, k, dim, x, grad)


def parallel_transport(x: Tensor, y: Tensor, v: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.transp, k, dim, x, y, v)


def parallel_transport0(y: Tensor, v: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.transp0, k, dim, y, v)


def parallel_transport0back(x: Tensor, v: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.transp0back, k, dim, x, v)


def geodesic_unit(t: Number, x: Tensor, u: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    """The point at the distance t from x, in the direction of u."""
    return _call(Model.geodesic_unit, k, dim, per_point("t", t, dim, x, u), x, u)


def lorentz_to_poincare(x: Tensor, k: Number, dim: int = -1) -> Tensor:
    """To the unit ball, whatever k is."""
    time, space = x.split([1, x.shape[dim] - 1], dim)
    return space / (time + k**0.5)


def poincare_to_lorentz(x: Tensor, k: Number, dim: int = -1, eps: float = 1e-6) -> Tensor:
    """From the unit ball. ``eps`` has no effect, as it would take the points off the sheet."""
    return _call(Model.from_space, k, dim, lambda_x(x, k=-1.0, keepdim=True, dim=dim) * x * k**0.5)
