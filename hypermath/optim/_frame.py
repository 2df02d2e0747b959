"""Steps on a manifold, with every vector given in the frame that transport from the origin makes.

That frame is orthonormal, so the optimizers' arithmetic on it is Euclidean. In stored coordinates,
rounding a momentum at radius r would add noise that each later step multiplies by eps cosh r.
"""

from torch import Tensor

from ..manifolds import Manifold
from ..manifolds._algebra import Algebra


def gradient(manifold: Manifold, x: Tensor, grad: Tensor) -> Tensor:
    """The Riemannian gradient, from the gradient by the stored coordinates."""

    def formula(s: Algebra, x: Tensor, g: Tensor, *time: Tensor) -> Tensor:
        if time:  # the stored time is a function of the space part
            g = s.combine((1.0, g), (time[0] * (s.c / (1 + s.dot(x, x))).sqrt(), x))
        return s.output(manifold._transp0(s, x, g))  # a symmetric map, so its own adjoint

    times = manifold._stored_time(grad)
    named = {"parameter": x}, {"gradient": grad}
    result = manifold._run("step", formula, *named, scalars=times, timed_result=False)
    return result.div_(manifold._origin_scale) if manifold._origin_scale != 1 else result


def advance(manifold: Manifold, x: Tensor, step: Tensor) -> Tensor:
    """The exponential map."""

    def formula(s: Algebra, x: Tensor, step: Tensor) -> Tensor:
        return manifold._expmap(s, x, manifold._transp0(s, x, step))

    step = step / manifold._origin_scale if manifold._origin_scale != 1 else step
    return manifold._run("step", formula, {"parameter": x}, euclidean={"step": step})


def transport(manifold: Manifold, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    """Parallel transport from x to y, which in this frame is a rotation."""

    def formula(s: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return s.output(manifold._rotation(s, x, y).apply(s, v))

    points = {"parameter": x, "moved parameter": y}
    return manifold._run("step", formula, points, euclidean={"momentum": v}, timed_result=False)
