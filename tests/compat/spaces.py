"""The manifolds that both libraries are compared on. Each is made from either's top module."""

SPACES = {
    "ball": (lambda lib: lib.PoincareBall(), 4),
    "ball-0.3": (lambda lib: lib.PoincareBall(0.3, learnable=True), 4),
    "exact-2": (lambda lib: lib.PoincareBallExact(c=2, learnable=True), 4),
    "either-0.7": (lambda lib: lib.Stereographic(-0.7, learnable=True), 4),
    "either-exact": (lambda lib: lib.StereographicExact(0.4, learnable=True), 4),
    "sphere": (lambda lib: lib.SphereProjection(0.5, learnable=True), 4),
    "sphere-exact": (lambda lib: lib.SphereProjectionExact(), 4),
    "lorentz": (lambda lib: lib.Lorentz(), 4),
    "lorentz-2.5": (lambda lib: lib.Lorentz(k=2.5, learnable=True), 4),
    "flat-0": (lambda lib: lib.Euclidean(), 4),
    "flat-1": (lambda lib: lib.Euclidean(1), 4),
    "flat-2": (lambda lib: lib.Euclidean(ndim=2), 4),
    "product": (
        lambda lib: lib.ProductManifold(
            (lib.PoincareBall(0.3, learnable=True), (2, 3)),
            (lib.Euclidean(), ()),
            (lib.Euclidean(1), 2),
        ),
        9,
    ),
    "product-lorentz": (
        lambda lib: lib.ProductManifold((lib.Lorentz(0.6), 3), (lib.PoincareBallExact(1.5), 2)),
        5,
    ),
}
"""With the width of their points."""
