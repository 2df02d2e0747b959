"""The manifolds' methods with their backward passes, beside the same in flat space.

Where flat space has nothing to do, the twin is an elementwise product of the same tensors.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.linalg import vector_norm

import hypermath as hm

from ..workloads import call
from .contest import BALL, LORENTZ, Contest, Entry, Size

_SET = 1024  # points on each side of all pairs


def _dot(u: Tensor, v: Tensor) -> Tensor:
    return (u * v).sum(-1)


def _norm(x: Tensor) -> Tensor:
    return vector_norm(x, dim=-1)


def _doubled(x: Tensor) -> Tensor:
    return 2 * x


def _foot(p: Tensor, x: Tensor, y: Tensor) -> Tensor:
    step = y - x
    return x + (_dot(p - x, step) / _dot(step, step)).clamp(0, 1).unsqueeze(-1) * step


def _lca(x: Tensor, y: Tensor) -> Tensor:
    return _foot(x.new_zeros(()), x, y)


def _angle(x: Tensor, y: Tensor) -> Tensor:
    return torch.cosine_similarity(x, y - x, -1).acos()


def _aperture(x: Tensor) -> Tensor:
    return (0.1 / _norm(x)).clamp_max(1).asin()


def _all_cones(x: Tensor, y: Tensor) -> Tensor:
    cosines = (x @ y.mT - _dot(x, x)[:, None]) / (_norm(x)[:, None] * torch.cdist(x, y))
    return (cosines.acos() - _aperture(x)[:, None]).relu()


def _all_depths(x: Tensor, y: Tensor) -> Tensor:
    return (_dot(x, x)[:, None] * _dot(y, y) - (x @ y.mT).square()).sqrt() / torch.cdist(x, y)


# x, y: points.  v: a vector at x.  w: one at the origin.  e: features.  t: a number a row.
# m: a rotation.  h: n / 2 angles.  a: weights for each point.  Capitals are sets for all pairs.
_FLAT: dict[str, tuple[str, Callable[..., Tensor]]] = {
    "dist": ("xy", lambda x, y: _norm(y - x)),
    **dict.fromkeys(["dist2", "lorentzian_dist2"], ("xy", lambda x, y: (y - x).square().sum(-1))),
    **dict.fromkeys(["dist0", "time"], ("x", _norm)),
    **dict.fromkeys(["logmap0", "to_euclidean", "projx", "space"], ("x", _doubled)),
    **dict.fromkeys(["from_euclidean", "from_space"], ("e", _doubled)),
    **dict.fromkeys(["logmap", "mobius_add", "boost"], ("xy", torch.mul)),
    **dict.fromkeys(["expmap", "transp0back", "egrad2rgrad", "proju"], ("xv", torch.mul)),
    **dict.fromkeys(["mobius_matvec", "rotate"], ("mx", lambda m, x: x @ m.mT)),
    "givens": ("xh", lambda x, h: x[:, : 2 * h.shape[1]] * torch.cat([h.cos(), h.sin()], -1)),
    "expmap0": ("w", _doubled),
    "transp": ("xyv", torch.addcmul),
    "transp0": ("xw", torch.mul),
    "gyration": ("xyy", torch.addcmul),
    "inner": ("xvv", lambda x, u, v: _dot(x * u, v)),
    "norm": ("xv", lambda x, v: _norm(x * v)),
    "minkowski_inner": ("xy", _dot),
    "busemann": ("ex", lambda e, x: _dot(e, x) / _norm(e)),
    "dist2plane": ("yxv", lambda y, x, v: _dot(y - x, v).abs() / _norm(v)),
    "geodesic": ("txy", lambda t, x, y: x.lerp(y, t)),
    "mobius_scalar_mul": ("tx", torch.mul),
    "project_to_geodesic": ("yxy", _foot),
    "lca": ("xy", _lca),
    "lca_depth": ("xy", lambda x, y: _norm(_lca(x, y))),
    "exterior_angle": ("xy", _angle),
    "cone_half_aperture": ("x", _aperture),
    "cone_energy": ("xy", lambda x, y: (_angle(x, y) - _aperture(x)).relu()),
    "centroid": ("x", lambda x: (2 * x).mean(0)),
    "aggregate": ("AX", torch.matmul),
    "cdist": ("XY", torch.cdist),
    "pairwise_lca_depth": ("XY", _all_depths),
    "pairwise_cone_energy": ("XY", _all_cones),
    "pairwise_busemann": ("EX", lambda e, x: e @ x.mT / _norm(e)[:, None]),
}


def _twin_of(name: str) -> tuple[str, Callable[..., Tensor]]:
    """A method that is not listed has its kinds from its signature, and a product as its twin."""
    if name in _FLAT:
        return _FLAT[name]
    _, *parameters = inspect.signature(getattr(hm.Manifold, name)).parameters.values()
    kinds = (
        p.name if p.name in ("x", "v", "t") else "y" for p in parameters if p.default is p.empty
    )
    return "".join(kinds), lambda first, *others: reduce(torch.mul, others or [2], first)


def _arguments(manifold: Any, kinds: str, size: Size) -> tuple[list[Tensor], list[Tensor]]:
    """Ours, and the twin's."""

    def point() -> Tensor:
        return manifold.from_euclidean(size.features())

    x = point()
    plain: dict[str, Callable[[], Tensor]] = {
        "t": lambda: torch.rand(size.rows, 1),
        "m": lambda: torch.linalg.qr(size.features(size.n)).Q,
        "h": lambda: torch.rand(size.rows, size.n // 2),
        "a": lambda: torch.rand(size.rows, size.rows),
    }
    curved: dict[str, Callable[[], Tensor]] = {
        "x": lambda: x,
        "y": point,
        "v": lambda: manifold.logmap(x, point()),
        "w": lambda: manifold.logmap0(point()),
    }
    flat = [plain.get(kind, size.features)() for kind in kinds]
    return [curved[k]() if k in curved else own for k, own in zip(kinds, flat)], flat


def _method(name: str, size: Size) -> Iterator[Contest]:
    kinds, twin = _twin_of(name)
    size = size.at_most(_SET) if kinds.isupper() else size
    for manifold in (model for model in (BALL, LORENTZ) if hasattr(model, name)):
        ours, flat = _arguments(manifold, kinds.lower(), size)
        jobs = call(getattr(manifold, name), ours, True), call(twin, flat, True)
        yield Contest(f"{type(manifold).__name__}, {size}", jobs[0], "the flat form", jobs[1])


def _without_gradient(name: str, size: Size) -> Iterator[Contest]:
    for manifold in (BALL, LORENTZ):
        (x, v), (e, _) = _arguments(manifold, "xv", size)
        calls: dict[str, tuple[Any, Any]] = {
            "check_point": ([x], lambda e=e: e.isfinite().all(-1)),
            "check_vector": ([x, v], lambda e=e: (e * e).isfinite().all(-1)),
            "origin": (size, e.clone),
            "random_normal": (size, partial(torch.randn_like, e)),
        }
        arguments, twin = calls[name]
        ours = partial(getattr(manifold, name), *arguments)
        yield Contest(f"{type(manifold).__name__}, {size}", ours, "the flat form", twin)


def _chain(manifold: Any, x: Tensor, y: Tensor) -> Tensor:
    return manifold.dist(manifold.expmap(x, manifold.logmap(x, y) / 2), y)


def _model(make: Callable[[int], hm.RiemannianManifold], size: Size) -> Iterator[Contest]:
    """A manifold's main operations, one after the other."""
    manifold = make(size.n)
    points = [manifold.random_normal(*size, std=size.n**-0.5) for _ in "xy"]
    twin = call(lambda x, y: _norm(y - (x + (y - x) / 2)), points, True)
    yield Contest(f"{size}", call(partial(_chain, manifold), points, True), "the flat form", twin)


def _fuse(size: Size) -> Iterator[Contest]:
    points, chain = _arguments(BALL, "xy", size)[0], partial(_chain, BALL)
    ours, twin = (call(function, points, True) for function in (hm.fuse(chain), chain))
    yield Contest(f"{size}", ours, "the same, not fused", twin)


def _convert(size: Size) -> Iterator[Contest]:
    points, flat = _arguments(BALL, "x", size)
    ours = call(lambda x: hm.convert(x, BALL, LORENTZ), points, True)
    yield Contest(f"{size}", ours, "the flat form", call(_doubled, flat, True))


def _rank_one(size: Size) -> Iterator[Contest]:
    def textbook(u: Tensor, v: Tensor, b: Tensor) -> Tensor:
        return b / 3 - u / 3 * (_dot(v, b) / (3 + _dot(v, u))).unsqueeze(-1)

    vectors = [size.features() for _ in "uvb"]
    ours = call(partial(hm.linalg.sherman_morrison_solve, 3.0), vectors, True)
    yield Contest(f"{size}", ours, "the textbook form", call(textbook, vectors, True))


_METHODS = [name for name in vars(hm.Manifold) if not name.startswith("_") and name != "max_radius"]
_MODELS: dict[str, Callable[[int], hm.RiemannianManifold]] = {
    "PoincareBall": lambda n: BALL,
    "Lorentz": lambda n: LORENTZ,
    "Klein": lambda n: hm.Klein(),
    "HalfSpace": lambda n: hm.HalfSpace(),
    "Stereographic": lambda n: hm.Stereographic(0.5),
    "Euclidean": lambda n: hm.Euclidean(),
    "Product": lambda n: hm.Product((BALL, n // 2), (hm.Euclidean(), n - n // 2)),
}

ENTRIES: dict[str, Entry] = {
    **{name: partial(_method, name) for name in (*_FLAT, *_METHODS)},
    **{
        name: partial(_without_gradient, name)
        for name in ("check_point", "check_vector", "origin", "random_normal")
    },
    **{name: partial(_model, make) for name, make in _MODELS.items()},
    "fuse": _fuse,
    "convert": _convert,
    "linalg.sherman_morrison_solve": _rank_one,
}
THROUGH = {"join": "Product", "split": "Product"}
