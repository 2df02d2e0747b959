"""The checks that users run: they pass right manifolds, catch wrong ones, and say how to replay."""

import re

import mpmath
import pytest
import torch

import hypermath as hm
from hypermath.testing import Case, check_accuracy, check_laws

from .sphere import Sphere, dot

pytestmark = pytest.mark.usefixtures("no_kernels")


class TextbookSphere:
    def projx(self, x):
        return x / mpmath.norm(x)

    def proju(self, x, v):
        return v - x * (x @ v)

    def dist(self, x, y):
        return mpmath.acos(min(1, x @ y))

    def expmap(self, x, v):
        return x * mpmath.cos(mpmath.norm(v)) + v * mpmath.sinc(mpmath.norm(v))

    def logmap(self, x, y):
        return self.proju(x, y) / mpmath.sinc(self.dist(x, y))

    def transp(self, x, y, v):
        return v - (x + y) * (y @ v / (1 + x @ y))

    def inner(self, x, u, v):
        return u @ v

    def egrad2rgrad(self, x, g):
        return self.proju(x, g)


def altered(base, *arguments, **methods):
    return type("Altered", (base,), methods)(*arguments)


def failure(check, manifold, *textbook, **options):
    """The message, once the case that it prints has failed in the same way."""
    with pytest.raises(AssertionError) as drawn:
        check(manifold, *textbook, **options)
    case = eval(
        re.search(r"case=(Case\(.*\))", str(drawn.value))[1], {"Case": Case, "torch": torch}
    )
    with pytest.raises(AssertionError) as replayed:
        check(manifold, *textbook, case=case, **options)
    assert str(replayed.value) == str(drawn.value)
    return str(drawn.value)


WRONG_SPHERES = {
    "points_are_valid": {"check_point": lambda m, x: torch.ones_like(x[..., 0], dtype=torch.bool)},
    "distance_is_a_metric": {"dist": lambda m, x, y: Sphere.dist(m, x, y) ** 2},
    "exp_and_log_are_inverse": {"logmap": lambda m, x, y: m.proju(x, y - x)},
    "geodesics_keep_their_pace": {"geodesic": lambda m, t, x, y: m.projx(x.lerp(y, t))},
    "transport_is_an_isometry": {"transp": lambda m, x, y, v: m.proju(y, v)},
    "gradients_follow_the_metric": {"egrad2rgrad": lambda m, x, g: m.proju(x, g) / 4},
    "leading_axes_broadcast": {"proju": lambda m, x, v: v - (x * v).sum() * x},
}
WRONG_BALLS = {
    "curvature_is_minus_c": {"dist": lambda m, x, y: hm.PoincareBall(0.9).dist(x, y)},
    "the_origin_is_a_frame": {"mobius_add": lambda m, x, y: hm.Manifold.mobius_add(m, y, x)},
    "translations_are_isometries": {"gyration": lambda m, a, b, v: v},
    "models_agree": {"to_euclidean": lambda m, x: m.logmap0(x)},
    "lengths_scale_with_c": {"dist": lambda m, x, y: hm.Manifold.dist(m, x, y) * m.c.sqrt()},
    "lca_is_the_shallowest_point": {"lca": lambda m, x, y: m.geodesic(0.5, x, y)},
    "projection_is_orthogonal": {"project_to_geodesic": lambda m, p, x, y, segment=False: x},
}


@pytest.mark.parametrize("law", WRONG_SPHERES | WRONG_BALLS)
def test_each_law_catches_a_wrong_manifold(law):
    if law in WRONG_SPHERES:
        wrong = altered(Sphere, **WRONG_SPHERES[law])
    else:
        wrong = altered(hm.PoincareBall, 2, **WRONG_BALLS[law])
    options = {"laws": [law], "dimensions": [3], "examples": 200}  # few triangles are obtuse
    assert f"\n{law}: expected" in failure(check_laws, wrong, **options)


def test_a_method_that_raises_is_a_failure_with_its_case():
    wrong = altered(Sphere, transp=lambda m, x, y, v: v[7])
    message = failure(check_laws, wrong, laws=["transport_is_an_isometry"])
    assert "IndexError" in message and "dimension=2, radius=0.0, pair='equal'" in message


def test_a_sphere_against_its_textbook():
    worst = check_accuracy(Sphere(), TextbookSphere())
    assert len(worst) == 6 and 0 < max(worst.values()) < 16
    assert mpmath.mp.dps == 15
    cancelling = altered(Sphere, dist=acos_on_the_sphere)
    message = failure(check_accuracy, cancelling, TextbookSphere(), operations=["dist"])
    assert "dist: the value" in message


def acos_on_the_sphere(m, x, y, keepdim=False):
    return (x * y).sum(-1, keepdim).clamp(-1, 1).acos()


def acosh_in_the_ball(m, x, y):
    gaps = (1 - dot(x, x)) * (1 - dot(y, y))
    return torch.acosh(1 + 2 * dot(x - y, x - y) / gaps)[..., 0]


def acosh_on_the_hyperboloid(m, x, y):
    return torch.acosh((x[0] * y[0] - x[1:] @ y[1:]).clamp_min(1))


def detached(m, x, y):
    return hm.Manifold.dist(m, x, y.detach())


@pytest.mark.parametrize(
    ("model", "dist", "measured"),
    [
        (hm.PoincareBall, acosh_in_the_ball, "value|gradient"),
        (hm.Lorentz, acosh_on_the_hyperboloid, "value|gradient"),
        (hm.Lorentz, detached, "gradient"),
    ],
)
@pytest.mark.quick_for("acosh_on_the_hyperboloid")
def test_a_subclass_is_held_to_the_contract(model, dist, measured):
    options = {"operations": ["dist"], "dimensions": [2], "dtypes": [torch.float64]}
    assert check_accuracy(altered(model), examples=5, **options)["dist"] <= 16
    message = failure(check_accuracy, altered(model, dist=dist), **options)
    assert re.search(f"dist: the ({measured}) is .* floors off", message)


@pytest.mark.parametrize(
    "manifold", [hm.Lorentz(), hm.Lorentz(store_time=False), hm.HalfSpace(), hm.Stereographic(1)]
)
def test_every_public_operation_is_reached(manifold):
    worst = check_accuracy(manifold, case=Case(2, 1.0, "unrelated", dtype=torch.float32))
    assert {"dist", "gyration", "centroid"} < worst.keys()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: check_laws(Sphere), "must be a RiemannianManifold object"),
        (lambda: check_laws(Sphere(), laws=["models_agree"]), "must be one of points_are_valid"),
        (lambda: check_laws(Sphere(), laws=[]), "one name or more"),
        (lambda: check_laws(Sphere(), case=Case(2, 1, "antipodal")), "case.pair must be one of"),
        (lambda: check_laws(hm.Lorentz(torch.ones(2))), "one curvature"),
        (lambda: check_accuracy(Sphere()), "no textbook formulas for Sphere"),
        (lambda: check_accuracy(Sphere(), TextbookSphere), "textbook must be an object"),
        (lambda: check_accuracy(Sphere(), object()), "textbook must have one of dist"),
        (lambda: check_accuracy(hm.Klein(), operations="dist"), "must be a list"),
        (lambda: check_accuracy(hm.Klein(), dtypes=[torch.float16]), "dtypes must list"),
    ],
)
def test_bad_arguments_are_no_failed_checks(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
