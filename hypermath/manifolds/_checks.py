"""Check that an argument is a manifold of the right class."""

from ._manifold import Manifold
from ._riemannian import RiemannianManifold

_NEEDS: dict[type, str] = {
    Manifold: "a hyperbolic Manifold object, such as PoincareBall or Lorentz",
    RiemannianManifold: "a RiemannianManifold object, such as PoincareBall or Lorentz",
}


def check_manifold(
    operation: str, name: str, value: object, model: type = Manifold, *, many_c: bool = False
) -> None:
    """Unless ``many_c``, it must have one curvature for all points."""
    if not isinstance(value, model):
        expected = _NEEDS.get(model, f"a {model.__name__} object")
        came = repr(value) if isinstance(value, Manifold | type) else type(value).__name__
        raise TypeError(f"{operation}: {name} must be {expected}, got {came}")
    if not many_c and isinstance(value, RiemannianManifold) and value._has_many_c():
        raise ValueError(
            f"{operation}: {name} must have a single c, got {value!r}; make a manifold for each "
            "curvature, and take their points one by one"
        )
