"""The operations that both models offer."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from .._checks import (
    cast,
    check_floating,
    check_positive,
    result_dtype,
    working_dtype,
)
from .._scalars import root
from . import _hyperboloid as hyperboloid
from . import _projection as projection
from ._algebra import Algebra
from ._arguments import as_row_scalar, as_shape, as_weights
from ._model import Model
from ._pairwise import DISTANCE, LCA_DEPTH
from ._validation import is_validating, require


class Manifold(Model):
    """Hyperbolic space of curvature ``-c``: the base of :class:`PoincareBall` and :class:`Lorentz`.

    Coordinates lie on the last axis, and leading axes broadcast. Tangent vectors are shaped like
    points. A row that is NaN or off the manifold gives NaN; see :func:`validate`.

    Formulas are given on the hyperboloid, with the Minkowski product. The examples use the unit
    ``ball``, and its points x = (0.5, 0) and y = (0, 0.5).

    >>> isinstance(ball, hm.Manifold)
    True
    """

    def max_radius(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The distance from the origin at which results in ``dtype`` stop, as a 0-d tensor.

        >>> ball.max_radius(torch.float32).round()
        tensor(16., dtype=torch.float64)
        """
        if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
            raise TypeError(f"max_radius: dtype must be a floating torch dtype, got {dtype}")
        return self._max_radius(dtype) / self.c.detach().sqrt()

    def origin(
        self,
        *shape: int | Sequence[int],
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        """Copies of the origin. The last size is the dimension n, never n + 1.

        >>> hm.Lorentz().origin(2)
        tensor([1., 0., 0.])
        """
        return self.from_euclidean(
            torch.zeros(as_shape("origin", shape, dtype), dtype=dtype, device=device)
        )

    def random_normal(
        self,
        *shape: int | Sequence[int],
        std: float = 1.0,
        generator: torch.Generator | None = None,
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        """:meth:`from_euclidean` of normal vectors, with the deviation ``std`` a coordinate.

        >>> hm.Lorentz().random_normal(10, 2).shape
        torch.Size([10, 3])
        """
        size = as_shape("random_normal", shape, dtype)
        noise = torch.randn(size, generator=generator, dtype=dtype, device=device)
        return self.from_euclidean(check_positive("random_normal", "std", std, zero=True) * noise)

    def from_euclidean(self, v: Tensor) -> Tensor:
        r"""The point at distance ‖v‖ from the origin, in the direction of the n-vector v.

        .. math:: x_s = \frac{\sinh t}{t}\,v, \qquad t = \sqrt c\,\|v\|

        >>> ball.from_euclidean(torch.tensor([1.0, 0.0]))
        tensor([0.4621, 0.0000])
        """
        return self._run(
            "from_euclidean",
            partial(self._exp0, scale=1.0),
            {},
            euclidean={"v": v},
            has_pullback=True,
        )

    def to_euclidean(self, x: Tensor) -> Tensor:
        """The inverse of :meth:`from_euclidean`: n numbers a point.

        >>> ball.to_euclidean(x)
        tensor([1.0986, 0.0000])
        """

        def formula(s: Algebra, x: Tensor) -> Tensor:
            return s.output(self._log0(s, x, 1.0))

        return self._run("to_euclidean", formula, {"x": x}, timed_result=False, has_pullback=True)

    def dist(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        r"""The geodesic distance. Between equal points it is 0, with the gradient 0.

        .. math:: \cosh(\sqrt c\,d) = -c \langle x, y \rangle

        >>> ball.dist(x, y)
        tensor(1.6807)
        """

        def formula(s: Algebra, x: Tensor, y: Tensor) -> Tensor:
            spread, c = self._spread(s, x, y), s.c
            s.chain(lambda: (spread * (1 + spread) * c).rsqrt().masked_fill(spread <= 0, 0))
            return s.length(2 * root(spread).asinh())

        return self._measure("dist", formula, keepdim, {"x": x, "y": y}, has_pullback=True)

    def dist2(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        """The squared geodesic distance, smooth also between equal points.

        >>> ball.dist2(x, y)
        tensor(2.8248)
        """

        def formula(s: Algebra, x: Tensor, y: Tensor) -> Tensor:
            spread, c = self._spread(s, x, y), s.c
            s.chain(lambda: hyperboloid.log_factor(spread) * (4 / c))
            return hyperboloid.squared_distance(spread) / c

        return self._measure("dist2", formula, keepdim, {"x": x, "y": y}, has_pullback=True)

    def dist0(self, x: Tensor, keepdim: bool = False) -> Tensor:
        """The distance from the origin.

        >>> ball.dist0(x)
        tensor(1.0986)
        """

        def formula(s: Algebra, x: Tensor) -> Tensor:
            return s.length(root(self._sinh2_radius(s, x)).asinh())

        return self._measure("dist0", formula, keepdim, {"x": x})

    def cdist(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        """All distances between ``(..., p, n)`` and ``(..., q, n)`` points, as ``(..., p, q)``.

        Memory is that of the result, also in the backward pass. Without y, the result is exactly
        symmetric and has a zero diagonal.

        >>> ball.cdist(torch.stack([x, y]))[0]
        tensor([0.0000, 1.6807])
        """
        result = self._all_pairs("cdist", DISTANCE, x, y)
        if y is None:
            result.diagonal(dim1=-2, dim2=-1).mul_(0)  # a NaN row stays NaN
        return result

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        r"""The point that the geodesic from x with velocity v reaches at time 1.

        .. math:: \cosh(t)\,x + \frac{\sinh t}{t}\,v, \qquad t = \sqrt c\,\|v\|_x

        >>> ball.expmap(x, y)
        tensor([0.6174, 0.4029])
        """
        return self._run("expmap", self._expmap, {"x": x}, {"v": v}, has_pullback=True)

    def expmap0(self, v: Tensor) -> Tensor:
        """:meth:`expmap` at the origin. In the ball it reaches the distance 2‖v‖.

        >>> ball.expmap0(x)
        tensor([0.4621, 0.0000])
        """
        formula = partial(self._exp0, scale=self._origin_scale)
        return self._run("expmap0", formula, {}, {"v": v}, has_pullback=True)

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        r"""The vector at x that :meth:`expmap` takes to y.

        .. math:: \frac{t}{\sinh t}\,(y - \cosh(t)\,x), \qquad t = \sqrt c\,d(x, y)

        >>> ball.logmap(x, y)
        tensor([-0.5404,  0.3243])
        """
        return self._run("logmap", self._logmap, {"x": x, "y": y}, has_pullback=True)

    def logmap0(self, x: Tensor) -> Tensor:
        """:meth:`logmap` at the origin.

        >>> ball.logmap0(x)
        tensor([0.5493, 0.0000])
        """

        def formula(s: Algebra, x: Tensor) -> Tensor:
            return self._finish_vector(s, None, self._log0(s, x, self._origin_scale))

        return self._run("logmap0", formula, {"x": x}, has_pullback=True)

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        r"""Parallel transport of v along the geodesic from x to y.

        .. math:: v + \frac{c \langle y, v \rangle}{1 - c \langle x, y \rangle}\,(x + y)

        >>> ball.transp(x, y, x)
        tensor([ 0.4412, -0.2353])
        """
        return self._run("transp", self._transp, {"x": x, "y": y}, {"v": v}, has_pullback=True)

    def transp0(self, y: Tensor, v: Tensor) -> Tensor:
        """Parallel transport of v from the origin to y.

        >>> ball.transp0(y, x)
        tensor([0.3750, 0.0000])
        """

        def formula(s: Algebra, y: Tensor, v: Tensor) -> Tensor:
            return self._finish_vector(s, y, self._transp0(s, y, v))

        return self._run("transp0", formula, {"y": y}, {"v": v})

    def transp0back(self, x: Tensor, v: Tensor) -> Tensor:
        """Parallel transport of v from x to the origin.

        >>> ball.transp0back(x, y)
        tensor([0.0000, 0.6667])
        """

        def formula(s: Algebra, x: Tensor, v: Tensor) -> Tensor:
            return self._finish_vector(s, None, self._transp0back(s, x, v))

        return self._run("transp0back", formula, {"x": x}, {"v": v})

    def inner(self, x: Tensor, u: Tensor, v: Tensor | None = None, keepdim: bool = False) -> Tensor:
        r"""The Riemannian inner product at x, of u with itself if v is left out.

        .. math:: \langle u, v \rangle, \qquad
            \text{in the ball } \frac{4\,u \cdot v}{(1 - c\|x\|^2)^2}

        >>> ball.inner(x, y)
        tensor(1.7778)
        """

        def formula(s: Algebra, x: Tensor, *vectors: Tensor) -> Tensor:
            return self._inner(s, x, *vectors) / s.c

        vectors = {"u": u} if v is None else {"u": u, "v": v}
        return self._measure("inner", formula, keepdim, {"x": x}, vectors)

    def norm(self, x: Tensor, v: Tensor, keepdim: bool = False) -> Tensor:
        """The Riemannian length of v at x.

        >>> ball.norm(x, y)
        tensor(1.3333)
        """

        def formula(s: Algebra, x: Tensor, v: Tensor) -> Tensor:
            return s.length(root(self._inner(s, x, v)))

        return self._measure("norm", formula, keepdim, {"x": x}, {"v": v})

    def egrad2rgrad(self, x: Tensor, g: Tensor) -> Tensor:
        """The Riemannian gradient at x, from the gradient g by the stored coordinates.

        >>> ball.egrad2rgrad(x, torch.ones(2))
        tensor([0.1406, 0.1406])
        """

        def formula(s: Algebra, x: Tensor, g: Tensor, *time: Tensor) -> Tensor:
            return self._finish_vector(s, x, self._egrad2rgrad(s, x, g, *time))

        check_floating("egrad2rgrad", "g", g)
        return self._run("egrad2rgrad", formula, {"x": x}, {"g": g}, scalars=self._stored_time(g))

    def projx(self, x: Tensor) -> Tensor:
        """Put stray points on the manifold: pull them into the ball, or recompute their time.

        >>> ball.check_point(ball.projx(3 * x))
        tensor(True)
        """
        return self._run("projx", self._projx, {}, {"x": x})

    def proju(self, x: Tensor, v: Tensor) -> Tensor:
        r"""Project v onto the tangent space at x. Without stored time, every vector is tangent.

        .. math:: v + c \langle x, v \rangle\,x

        >>> hm.Lorentz().proju(hm.Lorentz().origin(2), torch.ones(3))
        tensor([0., 1., 1.])
        """

        def formula(s: Algebra, x: Tensor, v: Tensor, *time: Tensor) -> Tensor:
            return self._finish_vector(s, x, self._proju(s, x, v, *time))

        check_floating("proju", "v", v)
        return self._run("proju", formula, {"x": x}, {"v": v}, scalars=self._stored_time(v))

    def check_point(self, x: Tensor) -> Tensor:
        """Whether each point is finite and on the manifold, as a bool tensor.

        >>> ball.check_point(torch.stack([x, 3 * x]))
        tensor([ True, False])
        """
        self._check_shapes("check_point", {"x": x})
        return self._contains(x.detach())

    def check_vector(self, x: Tensor, v: Tensor) -> Tensor:
        """Whether each x is valid and each v finite and tangent there, as a bool tensor.

        >>> ball.check_vector(x, y)
        tensor(True)
        """
        self._check_shapes("check_vector", {"x": x, "v": v})
        x, v = x.detach(), v.detach()
        return self._contains(x) & v.isfinite().all(-1) & self._is_tangent(x, v)

    def geodesic(self, t: float | Tensor, x: Tensor, y: Tensor) -> Tensor:
        r"""The point at time t on the geodesic that passes x at 0 and y at 1.

        t is a number or a tensor of leading axes, with or without a last axis of size 1.

        .. math:: \frac{\sinh((1 - t)\,\delta)\,x + \sinh(t\,\delta)\,y}{\sinh \delta},
            \qquad \delta = \sqrt c\,d(x, y)

        >>> ball.geodesic(0.5, x, y)
        tensor([0.2192, 0.2192])
        """

        def formula(s: Algebra, x: Tensor, y: Tensor, t: Tensor) -> Tensor:
            return self._lower(s, *hyperboloid.geodesic(s, self._lift(s, x), self._lift(s, y), t))

        points = {"x": x, "y": y}
        self._check_shapes("geodesic", points)
        times = as_row_scalar("geodesic", "t", t, points)
        return self._run("geodesic", formula, points, scalars=[times])

    def project_to_geodesic(self, p: Tensor, x: Tensor, y: Tensor, segment: bool = False) -> Tensor:
        """The point nearest p on the geodesic through x and y, or on the segment between them.

        If x equals y, the result is that point.

        >>> ball.project_to_geodesic(ball.origin(2), x, y)
        tensor([0.2192, 0.2192])
        """
        project = projection.to_segment if segment else projection.to_line

        def formula(s: Algebra, *points: Tensor) -> Tensor:
            return self._lower(s, *project(s, self._view, *points))

        return self._run("project_to_geodesic", formula, {"p": p, "x": x, "y": y})

    def lca(self, x: Tensor, y: Tensor) -> Tensor:
        """The rectified lowest common ancestor: the point of the segment nearest the origin.

        >>> ball.lca(x, y)
        tensor([0.2192, 0.2192])
        """

        def formula(s: Algebra, x: Tensor, y: Tensor) -> Tensor:
            return self._lower(s, *projection.lca(s, self._view, x, y))

        return self._run("lca", formula, {"x": x, "y": y})

    def lca_depth(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        r"""The distance of :meth:`lca` from the origin.

        .. math:: \sinh(\sqrt c\,h) = \frac{c\,\|x_s \wedge y_s\|}{\sinh(\sqrt c\,d(x, y))}
            \quad \text{if it lies between x and y}

        >>> ball.lca_depth(x, y)
        tensor(0.6412)
        """

        def formula(s: Algebra, x: Tensor, y: Tensor) -> Tensor:
            return s.length(root(self._sinh2_depth(s, x, y)).asinh())

        return self._measure("lca_depth", formula, keepdim, {"x": x, "y": y})

    def pairwise_lca_depth(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        """:meth:`lca_depth` of all pairs, shaped as in :meth:`cdist`.

        >>> ball.pairwise_lca_depth(torch.stack([x, y]))[0]
        tensor([1.0986, 0.6412])
        """
        return self._all_pairs("pairwise_lca_depth", LCA_DEPTH, x, y)

    def centroid(
        self, x: Tensor, weights: Tensor | None = None, dim: int = -2, keepdim: bool = False
    ) -> Tensor:
        r"""The point with the least summed squared Lorentzian distance to the points along ``dim``.

        It has a closed form (Law et al., 2019), and for two points it is their midpoint.
        ``weights`` are at least 0, and broadcast against x without its last axis; a single axis
        of weights lies along ``dim``.

        .. math:: z / \sqrt{-c \langle z, z \rangle}, \qquad z = \textstyle\sum_i w_i x_i

        >>> ball.centroid(torch.stack([x, y]))
        tensor([0.2192, 0.2192])
        """
        self._check("centroid", {"x": x})
        dtype = result_dtype(x)
        x = cast(x, working_dtype(dtype))
        shares, dim = as_weights("centroid", x, weights, dim)
        s = Algebra(self.c, dtype)
        lifted = self._lift(s, x[..., 1:] if self.store_time else x)
        result = cast(self._lower(s, *hyperboloid.centroid(s, lifted, shares, dim)), dtype)
        return result.unsqueeze(dim) if keepdim else result

    def dist2plane(
        self, x: Tensor, p: Tensor, a: Tensor, signed: bool = False, keepdim: bool = False
    ) -> Tensor:
        r"""The distance from x to the hyperplane through p whose normal at p is the vector a.

        If ``signed``, it is positive on the side that a points to.

        .. math:: \sinh(\sqrt c\,d) = \sqrt c\,\langle x, a \rangle / \|a\|_p

        >>> ball.dist2plane(x, y, x)
        tensor(1.0986)
        """

        def formula(s: Algebra, x: Tensor, p: Tensor, a: Tensor) -> Tensor:
            sinh = self._sinh_height(s, x, p, a)
            return s.length((sinh if signed else sinh.abs()).asinh())

        result = self._measure("dist2plane", formula, keepdim, {"x": x, "p": p}, {"a": a})
        if is_validating():
            require("dist2plane", "a", (a != 0).any(-1), "is zero; a normal needs a direction")
        return result

    def busemann(self, direction: Tensor, x: Tensor, keepdim: bool = False) -> Tensor:
        r"""The Busemann function of the ideal point in ``direction``, any nonzero n-vector.

        It is 0 at the origin, and falls at unit speed towards the ideal point.

        .. math:: \log(\sqrt c\,(x_0 - \hat q \cdot x_s)) / \sqrt c

        >>> ball.busemann(torch.tensor([1.0, 0.0]), x)
        tensor(-1.0986)
        """

        def formula(s: Algebra, x: Tensor, direction: Tensor) -> Tensor:
            size = s.square(direction).detach().sqrt()
            unit = s.combine((torch.exp2(-size.log2().round()), direction))  # rounds nothing
            return s.length(hyperboloid.busemann(s, unit, self._lift(s, x)))

        named = {"direction": direction}
        result = self._measure("busemann", formula, keepdim, {"x": x}, euclidean=named)
        if is_validating():
            require(
                "busemann", "direction", (direction != 0).any(-1), "is zero; pass a nonzero one"
            )
        return result

    def mobius_add(self, x: Tensor, y: Tensor) -> Tensor:
        r"""x ⊕ y: where y goes under the translation that takes the origin to x.

        .. math:: \exp_x P_{0 \to x} \log_0 y

        >>> ball.mobius_add(x, y)
        tensor([0.5882, 0.3529])
        """
        return self._run("mobius_add", self._mobius_add, {"x": x, "y": y})

    def mobius_scalar_mul(self, r: float | Tensor, x: Tensor) -> Tensor:
        """r ⊗ x: x with its distance from the origin times r, which is shaped like t in
        :meth:`geodesic`.

        >>> ball.mobius_scalar_mul(2, x)
        tensor([0.8000, 0.0000])
        """

        def formula(s: Algebra, x: Tensor, r: Tensor) -> Tensor:
            return self._exp0(s, s.combine((r, self._log0(s, x, 1.0))), 1.0)

        self._check_shapes("mobius_scalar_mul", {"x": x})
        factors = as_row_scalar("mobius_scalar_mul", "r", r, {"x": x})
        return self._run("mobius_scalar_mul", formula, {"x": x}, scalars=[factors])

    def mobius_matvec(self, m: Tensor, x: Tensor) -> Tensor:
        """m ⊗ x: matrices of shape ``(..., k, n)`` applied in the origin's tangent space.

        >>> ball.mobius_matvec(torch.ones(1, 2), x)
        tensor([0.5000])
        """
        self._check("mobius_matvec", {"x": x})
        check_floating("mobius_matvec", "m", m, 2)
        s = Algebra(self.c, result_dtype(x, m))
        v = self._log0(s, cast(x[..., self.store_time :], working_dtype(s.dtype)), 1.0)
        return self._exp0(s, self._matvec("mobius_matvec", "m", m, v), 1.0).to(s.dtype)

    def gyration(self, a: Tensor, b: Tensor, v: Tensor) -> Tensor:
        """gyr[a, b] v = -(a ⊕ b) ⊕ (a ⊕ (b ⊕ v)), a rotation about the origin.

        v is a point or a vector at the origin. The rotation leaves a stored time as it is.

        >>> ball.gyration(x, y, x)
        tensor([ 0.4412, -0.2353])
        """

        def formula(s: Algebra, a: Tensor, b: Tensor, v: Tensor, *time: Tensor) -> Tensor:
            return s.output(self._rotation(s, s.combine((-1.0, b)), a).apply(s, v), *time)

        check_floating("gyration", "v", v)
        points = {"a": a, "b": b}
        return self._run("gyration", formula, points, {"v": v}, scalars=self._stored_time(v))
