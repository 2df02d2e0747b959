"""An optimizer's step, with every vector in the frame that transport from the origin makes.

That frame is orthonormal, so the optimizers' arithmetic on it is Euclidean. In stored coordinates,
rounding a momentum at radius r would add noise that each later step multiplies by eps cosh r.
"""

from torch import Tensor

from .._engine.algebra import Algebra
from . import ball, exponential, hyperboloid, rotation


def gradient(alg: Algebra, x: Tensor, g: Tensor, g_time: Tensor | None = None) -> Tensor:
    """The Riemannian gradient. Transport from the origin is symmetric, so its own adjoint."""
    outward = alg.dot(x, g) / (1 + hyperboloid.point(alg, x).time())
    if g_time is not None:  # the stored time is a function of the space part
        outward = outward + g_time * alg.c.sqrt()
    return alg.output(alg.combine((1.0, g), (outward, x)))


def advance(alg: Algebra, x: Tensor, step: Tensor) -> Tensor:
    """Carried to x, the step has a known split. No vector x0 times as long has to be formed."""
    time = hyperboloid.point(alg, x).time()
    along = alg.dot(x, step) / time
    rest = alg.less(step, along / (1 + time), x)
    return exponential.moved(alg, x, along, rest, alg.square(step), alg.square(rest))


def transport(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    """Parallel transport from x to y, which in this frame is a rotation."""
    return alg.output(rotation.between(alg, x, y).apply(alg, v))


def ball_gradient(alg: Algebra, x: Tensor, g: Tensor) -> Tensor:
    return alg.output(alg.combine((ball.divisor(alg, x), g)))


def ball_advance(alg: Algebra, x: Tensor, step: Tensor) -> Tensor:
    return exponential.ball_expmap(alg, x, alg.combine((ball.divisor(alg, x), step)))


def ball_transport(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    return alg.output(rotation.ball_between(ball.pair(alg, x, y)).apply(alg, v))
