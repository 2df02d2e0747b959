"""The laws of geometry. Each gets a manifold, three of its points in float64, and ``agree``."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from ..manifolds import (
    HalfSpace,
    Klein,
    Lorentz,
    Manifold,
    PoincareBall,
    RiemannianManifold,
    convert,
)
from ._case import Case, points_of, unit_of

Law = Callable[..., None]


class Agree:
    """Asserts that two lengths, or two sets of coordinates, are equal to within a tolerance."""

    def __init__(self, tolerance: float, unit: float) -> None:
        self.tolerance, self.unit = tolerance, unit

    def __call__(self, claim: str, found: Tensor, expected: Tensor | float = 0.0) -> None:
        expected = torch.as_tensor(expected, dtype=found.dtype)
        if expected.dim():
            require(f"{claim}, in shape", found.shape == expected.shape)
        gap = (found - expected).abs().max()
        allowed = self.tolerance * (self.unit + expected.abs().max())
        require(f"{claim}: they are {gap:.3g} apart", gap <= allowed)

    def at_most(self, claim: str, found: Tensor, bound: Tensor) -> None:
        self(claim, found.maximum(bound), bound)


def require(claim: str, holds: Tensor | bool) -> None:
    if not torch.as_tensor(holds).all():
        raise AssertionError(f"expected {claim}")


def points_are_valid(m: RiemannianManifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree) -> None:
    require("check_point of expmap's results", m.check_point(torch.stack([x, y, z])))
    require("check_point to refuse NaN", ~m.check_point(x * torch.nan))
    agree("projx(x) = x", m.projx(x), x)
    require("check_point of projx's results", m.check_point(m.projx(x * 1.001)))


def distance_is_a_metric(
    m: RiemannianManifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree
) -> None:
    require("dist(x, x) = 0", m.dist(x, x) == 0)
    if (x - y).abs().max() > agree.tolerance * agree.unit:
        require("dist(x, y) > 0", m.dist(x, y) > 0)
    agree("dist(x, y) = dist(y, x)", m.dist(x, y), m.dist(y, x))
    agree.at_most("the triangle inequality", m.dist(x, z), m.dist(x, y) + m.dist(y, z))


def exp_and_log_are_inverse(
    m: RiemannianManifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree
) -> None:
    v = m.logmap(x, y)
    agree("proju(x, logmap(x, y)) = logmap(x, y)", m.proju(x, v), v)
    agree("expmap(x, logmap(x, y)) = y", m.expmap(x, v), y)
    agree("norm(x, logmap(x, y)) = dist(x, y)", m.norm(x, v), m.dist(x, y))
    agree("expmap0(logmap0(z)) = z", m.expmap0(m.logmap0(z)), z)


def geodesics_keep_their_pace(
    m: RiemannianManifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree
) -> None:
    p, d = m.geodesic(0.3, x, y), m.dist(x, y)
    agree("dist(x, geodesic(t, x, y)) = t dist(x, y)", m.dist(x, p), 0.3 * d)
    agree("dist(geodesic(t, x, y), y) = (1 - t) dist(x, y)", m.dist(p, y), 0.7 * d)


def transport_is_an_isometry(
    m: RiemannianManifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree
) -> None:
    u, v = m.logmap(x, y), m.logmap(x, z)
    moved = m.transp(x, y, v)
    agree("transp(x, y, v) tangent at y", m.proju(y, moved), moved)
    agree("transp to keep lengths", m.norm(y, moved), m.norm(x, v))
    products = m.inner(y, m.transp(x, y, u), moved), m.inner(x, u, v)
    agree("transp to keep inner products", *(own / agree.unit for own in products))
    agree("transp(x, y, logmap(x, y)) = -logmap(y, x)", m.transp(x, y, u), -m.logmap(y, x))
    agree("transp(y, x, transp(x, y, v)) = v", m.transp(y, x, moved), v)


def gradients_follow_the_metric(
    m: RiemannianManifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree
) -> None:
    with torch.enable_grad():
        leaf = x.clone().requires_grad_()
        (at_equal,) = torch.autograd.grad(m.dist(leaf, x), leaf)
        (by_x,) = torch.autograd.grad(m.dist2(leaf, y), leaf)
    require("a finite gradient of dist(x, x)", at_equal.isfinite())
    agree(
        "egrad2rgrad of dist2's gradient = -2 logmap", m.egrad2rgrad(x, by_x), -2 * m.logmap(x, y)
    )


def leading_axes_broadcast(
    m: RiemannianManifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree
) -> None:
    rows, columns = torch.stack([x, y]), torch.stack([x, y, z])
    calls: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "dist": lambda a, b: m.dist(a, b, keepdim=True),
        "logmap": m.logmap,
        "expmap": lambda a, b: m.expmap(a, m.logmap(a, b) / 2),
        "transp": lambda a, b: m.transp(a, b, m.logmap(a, z)),
        "inner": lambda a, b: m.inner(a, m.logmap(a, b), keepdim=True) / agree.unit,
    }
    for name, call in calls.items():
        each = torch.stack([torch.stack([call(a, b) for b in columns]) for a in rows])
        agree(f"{name} of a batch = {name} of each row", call(rows[:, None], columns), each)
    agree("cdist = dist of each pair", m.cdist(rows, columns), m.dist(rows[:, None], columns))


def curvature_is_minus_c(m: Manifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree) -> None:
    a, b, c = (m.dist(*ends) / agree.unit for ends in ((x, y), (x, z), (y, z)))
    overlap = m.inner(x, m.logmap(x, y), m.logmap(x, z)) / agree.unit**2
    stretch = torch.stack([a, b]).sinh().div(torch.stack([a, b])).nan_to_num(1).prod()
    cosh = a.cosh() * b.cosh() - stretch * overlap
    agree("the law of cosines", cosh * agree.unit, c.cosh() * agree.unit)


def the_origin_is_a_frame(m: Manifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree) -> None:
    v = m.logmap(x, z)
    agree("dist0(z) = ‖to_euclidean(z)‖", m.dist0(z), m.to_euclidean(z).norm())
    require("check_vector of logmap's results", m.check_vector(x, v))
    agree("transp0(x, transp0back(x, v)) = v", m.transp0(x, m.transp0back(x, v)), v)
    moved = m.expmap(x, m.transp0(x, m.logmap0(y)))
    agree("x ⊕ y = expmap(x, transp0(x, logmap0(y)))", m.dist(m.mobius_add(x, y), moved))


def translations_are_isometries(m: Manifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree) -> None:
    add = m.mobius_add
    agree("dist(z ⊕ x, z ⊕ y) = dist(x, y)", m.dist(add(z, x), add(z, y)), m.dist(x, y))
    turned = add(add(x, y), m.gyration(x, y, z))
    agree("x ⊕ (y ⊕ z) = (x ⊕ y) ⊕ gyr[x, y] z", m.dist(add(x, add(y, z)), turned))


def models_agree(m: Manifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree) -> None:
    for model in (PoincareBall, Lorentz, Klein, HalfSpace):
        other = model(float(m.c))
        a, b, c = convert(torch.stack([x, y, z]), m, other)
        claim = f"the same result in {model.__name__} from"
        agree(f"{claim} dist", other.dist(a, b), m.dist(x, y))
        agree(f"{claim} to_euclidean", other.to_euclidean(c), m.to_euclidean(z))
        # The LCA of a near pair is ill-conditioned, so it gets the third point.
        for name, count in (("lca", 2), ("mobius_add", 2), ("gyration", 3)):
            theirs = convert(getattr(other, name)(*(a, c, b)[:count]), other, m)
            agree(f"{claim} {name}", theirs, getattr(m, name)(*(x, z, y)[:count]))


def lengths_scale_with_c(m: Manifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree) -> None:
    at_one = copy.deepcopy(m)
    at_one.c = 1
    for name in ("dist", "logmap", "lca", "lca_depth", "mobius_add"):
        scaled = getattr(at_one, name)(x / agree.unit, z / agree.unit) * agree.unit
        agree(f"{name} at c = {name} at 1, rescaled", getattr(m, name)(x, z), scaled)


def _segment(m: Manifold, x: Tensor, y: Tensor) -> Tensor:
    return m.geodesic(torch.linspace(0, 1, 101, dtype=x.dtype), x, y)


def lca_is_the_shallowest_point(m: Manifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree) -> None:
    ancestor, depth = m.lca(x, y), m.lca_depth(x, y)
    agree("lca on the segment", m.dist(x, ancestor) + m.dist(ancestor, y), m.dist(x, y))
    agree("dist0(lca) = lca_depth", m.dist0(ancestor), depth)
    agree("pairwise_lca_depth = lca_depth", m.pairwise_lca_depth(torch.stack([x, y]))[0, 1], depth)
    agree.at_most("no shallower point on the segment", depth, m.dist0(_segment(m, x, y)).min())


def projection_is_orthogonal(m: Manifold, x: Tensor, y: Tensor, z: Tensor, agree: Agree) -> None:
    foot = m.project_to_geodesic(z, x, y)
    along = m.logmap(foot, x) - m.logmap(foot, y)
    agree("a right angle at the foot", m.inner(foot, m.logmap(foot, z), along) / agree.unit)
    nearest = m.dist(z, m.project_to_geodesic(z, x, y, segment=True))
    agree.at_most("no nearer point on the segment", nearest, m.dist(z, _segment(m, x, y)).min())


RIEMANNIAN: list[Law] = [
    points_are_valid,
    distance_is_a_metric,
    exp_and_log_are_inverse,
    geodesics_keep_their_pace,
    transport_is_an_isometry,
    gradients_follow_the_metric,
    leading_axes_broadcast,
]
HYPERBOLIC: list[Law] = [
    curvature_is_minus_c,
    the_origin_is_a_frame,
    translations_are_isometries,
    models_agree,
    lengths_scale_with_c,
    lca_is_the_shallowest_point,
    projection_is_orthogonal,
]


def laws_of(manifold: RiemannianManifold) -> dict[str, Law]:
    own = RIEMANNIAN + HYPERBOLIC if isinstance(manifold, Manifold) else RIEMANNIAN
    return {law.__name__: law for law in own}


@torch.no_grad()
def try_law(law: Law, manifold: RiemannianManifold, case: Case, tolerance: float) -> None:
    law(manifold, *points_of(manifold, case), Agree(tolerance, unit_of(manifold)))
