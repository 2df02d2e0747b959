"""The names of geoopt that are left out, each with what to use in its place."""

from collections.abc import Callable
from typing import NoReturn


def same_remedy(names: str, remedy: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), remedy)


OWN_MANIFOLD = "keep geoopt for it, or subclass hypermath.RiemannianManifold"

MANIFOLDS = {
    "StereographicProductManifold": (
        "use ProductManifold, and call a ball's own methods on the parts from unpack_tensor"
    ),
    "Scaled": "change the curvature: distances grow s times at c / s**2, or at Lorentz's k * s**2",
    "UpperHalf": f"the hyperbolic half-space is hypermath.HalfSpace; for Siegel's, {OWN_MANIFOLD}",
    **same_remedy(
        "Sphere SphereExact Stiefel EuclideanStiefel EuclideanStiefelExact CanonicalStiefel "
        "BirkhoffPolytope SymmetricPositiveDefinite BoundedDomain",
        OWN_MANIFOLD,
    ),
}

MODULES = {
    "samplers": "keep geoopt for Markov chains, or draw from hypermath.distributions.WrappedNormal",
    "linalg": "use torch.linalg",
    "layers": "use PoincareBall.dist2plane, or the layer hypermath.nn.PoincareMLR",
}


def explain_missing(module: str, remedies: dict[str, str]) -> Callable[[str], NoReturn]:
    """A module's ``__getattr__``."""

    def missing(name: str) -> NoReturn:
        if name in remedies:  # `from module import name` would drop an AttributeError's message
            raise ImportError(f"{module} has no {name}; {remedies[name]}", name=module)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return missing
