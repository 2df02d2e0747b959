"""geoopt's functions of a curvature k of either sign, by :class:`hypermath.Stereographic`.

k is a number or a tensor, and gets its gradient. Several of them broadcast against the points, with
the size 1 along ``dim``.
"""

from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

import torch
from torch import Tensor

from ....._core.dtypes import cast, widen
from ....._geometry import ratios
from ..._missing import explain_missing, same_remedy
from .._arguments import Number, as_tensor, per_point
from ._model import Model
from ._model import weighted_midpoint as weighted_midpoint

_call = Model.call

tanh, arsinh = torch.tanh, torch.asinh


def artanh(x: Tensor) -> Tensor:
    """From ±1 on, it is finite, as scripts expect."""
    last = 1 - max(1e-7, torch.finfo(x.dtype).eps)
    return torch.where(x.abs() < 1, x, x.clamp(-last, last)).atanh()


def tan_k(x: Tensor, k: Number) -> Tensor:
    return Model(as_tensor(k, x)).expmap0(x.unsqueeze(-1)).squeeze(-1)


def artan_k(x: Tensor, k: Number) -> Tensor:
    return Model(as_tensor(k, x)).logmap0(x.unsqueeze(-1)).squeeze(-1)


def sin_k(x: Tensor, k: Number) -> Tensor:
    return cast(x * ratios.sinhc(widen(x).square() * -k), x.dtype)


def arsin_k(x: Tensor, k: Number) -> Tensor:
    q = widen(x).square() * -k
    return cast(x * ratios.asinhc(q, (1 + q).sqrt()), x.dtype)


def project(x: Tensor, *, k: Number, dim: int = -1, eps: float = -1) -> Tensor:
    """For k < 0, x pulled back to the share 1 - eps of the ball's radius if it is beyond that."""
    usual = 1e-5 if x.dtype == torch.float64 else max(4e-3, 2 * torch.finfo(x.dtype).eps)
    square = widen(x).square().sum(dim, keepdim=True) * -k / (1 - (usual if eps < 0 else eps)) ** 2
    return cast(x * square.masked_fill(square <= 1, 1).rsqrt(), x.dtype)


def lambda_x(x: Tensor, *, k: Number, keepdim: bool = False, dim: int = -1) -> Tensor:
    """The conformal factor 2 / (1 + k‖x‖²)."""
    return _call(Model.conformal_factor, k, dim, x, keepdim=keepdim)


def inner(
    x: Tensor,
    u: Tensor,
    v: Tensor | None = None,
    *,
    k: Number,
    keepdim: bool = False,
    dim: int = -1,
) -> Tensor:
    return _call(Model.inner, k, dim, x, u, u if v is None else v, keepdim=keepdim)


def norm(x: Tensor, u: Tensor, *, k: Number, keepdim: bool = False, dim: int = -1) -> Tensor:
    return _call(Model.norm, k, dim, x, u, keepdim=keepdim)


def dist(x: Tensor, y: Tensor, *, k: Number, keepdim: bool = False, dim: int = -1) -> Tensor:
    return _call(Model.dist, k, dim, x, y, keepdim=keepdim)


def dist0(x: Tensor, *, k: Number, keepdim: bool = False, dim: int = -1) -> Tensor:
    return _call(Model.dist0, k, dim, x, keepdim=keepdim)


def dist2plane(
    x: Tensor,
    p: Tensor,
    a: Tensor,
    *,
    k: Number,
    keepdim: bool = False,
    signed: bool = False,
    scaled: bool = False,
    dim: int = -1,
) -> Tensor:
    """The distance from x to the plane through p with the normal a, times ‖a‖ if ``scaled``."""
    found = _call(partial(Model.signed_dist2plane, scaled=scaled), k, dim, x, p, a, keepdim=keepdim)
    return found if signed else found.abs()


def expmap(x: Tensor, u: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.expmap, k, dim, x, u)


def expmap0(u: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.expmap0, k, dim, u)


def logmap(x: Tensor, y: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.logmap, k, dim, x, y)


def logmap0(y: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.logmap0, k, dim, y)


def geodesic(t: Number, x: Tensor, y: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.geodesic, k, dim, per_point("t", t, dim, x, y), x, y)


def geodesic_unit(t: Number, x: Tensor, u: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    """The point at the distance t from x, in the direction of u."""
    return _call(Model.geodesic_unit, k, dim, per_point("t", t, dim, x, u), x, u)


def parallel_transport(x: Tensor, y: Tensor, v: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.transp, k, dim, x, y, v)


def parallel_transport0(y: Tensor, v: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.transp0, k, dim, y, v)


def parallel_transport0back(x: Tensor, v: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.transp0back, k, dim, x, v)


def egrad2rgrad(x: Tensor, grad: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.egrad2rgrad, k, dim, x, grad)


def antipode(x: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    """On a sphere, the farthest point from x. Elsewhere, and for the origin, it is -x."""
    return _call(Model.antipode, k, dim, x)


def gyration(a: Tensor, b: Tensor, u: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.gyration, k, dim, a, b, u)


def mobius_add(x: Tensor, y: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.mobius_add, k, dim, x, y)


def mobius_sub(x: Tensor, y: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return mobius_add(x, -y, k=k, dim=dim)


def mobius_coadd(x: Tensor, y: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    """x ⊞ y, which is twice their midpoint."""
    return mobius_scalar_mul(2, geodesic(0.5, x, y, k=k, dim=dim), k=k, dim=dim)


def mobius_cosub(x: Tensor, y: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return mobius_coadd(x, -y, k=k, dim=dim)


def mobius_scalar_mul(r: Number, x: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return _call(Model.mobius_scalar_mul, k, dim, per_point("r", r, dim, x), x)


def mobius_pointwise_mul(w: Tensor, x: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    return mobius_fn_apply(w.mul, x, k=k, dim=dim)


def mobius_matvec(m: Tensor, x: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    """m ⊗ x. A batch of matrices needs the coordinates last."""
    if m.dim() > 2 and dim not in (-1, x.dim() - 1):
        raise ValueError(
            f"mobius_matvec: a batch of matrices needs dim=-1, got dim={dim} and m of shape "
            f"{tuple(m.shape)}; move the axis last"
        )
    return _call(partial(Model.matvec, m=m), k, dim, x)


def mobius_fn_apply(
    fn: Callable[..., Tensor], x: Tensor, *args: Any, k: Number, dim: int = -1, **kwargs: Any
) -> Tensor:
    """``fn``, with any further arguments, applied in the origin's tangent space."""
    return expmap0(fn(logmap0(x, k=k, dim=dim), *args, **kwargs), k=k, dim=dim)


def mobius_fn_apply_chain(x: Tensor, *fns: Callable[..., Any], k: Number, dim: int = -1) -> Tensor:
    chained = partial(reduce, lambda u, fn: fn(u), fns)
    return mobius_fn_apply(chained, x, k=k, dim=dim) if fns else x


def mobiusify(fn: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return wraps(fn)(lambda x, *args, **kwargs: mobius_fn_apply(fn, x, *args, **kwargs))


def sproj(x: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    """From the sphere or the hyperboloid, whose time comes last here."""
    space, time = x.split([x.shape[dim] - 1, 1], dim)
    return space / (1 + (k * k) ** 0.25 * time)


def inv_sproj(x: Tensor, *, k: Number, dim: int = -1) -> Tensor:
    factor = lambda_x(x, k=k, keepdim=True, dim=dim)
    return torch.cat([factor * x, (factor - 1) / (k * k) ** 0.25], dim)


_SERIES = "tan_k_zero_taylor artan_k_zero_taylor sin_k_zero_taylor arsin_k_zero_taylor"

__getattr__ = explain_missing(
    __name__,
    same_remedy(f"{_SERIES} abs_zero_grad", "tan_k and its kin are exact at and near k = 0"),
)
