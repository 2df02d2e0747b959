"""The operations that every model of hyperbolic space offers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.checks import as_shape, check_positive
from .._core.validation import is_validating, require
from . import _operations as ops
from ._aggregation import aggregate
from ._arguments import as_cone_width, as_weights, require_direction
from ._model import Model
from ._shared import Shared
from ._watching import watchable


class Manifold(Shared, Model):
    """Hyperbolic space of curvature ``-c``: the base of its models.

    They are :class:`PoincareBall`, :class:`Lorentz`, :class:`Klein` and :class:`HalfSpace`.
    Coordinates lie on the last axis, and leading axes broadcast. Tangent vectors are shaped like
    points. A row that is NaN or off the manifold gives NaN; see :func:`validate`.

    Formulas are given on the hyperboloid, with the Minkowski product. The examples use the unit
    ``ball``, and its points x = (0.5, 0) and y = (0, 0.5).

    >>> isinstance(ball, hm.Manifold)
    True
    """

    def max_radius(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The distance from the origin at which results in ``dtype`` stop, shaped like c.

        >>> ball.max_radius(torch.float32).round()
        tensor(16., dtype=torch.float64)
        """
        if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
            raise TypeError(f"max_radius: dtype must be a floating torch dtype, got {dtype}")
        return self._chart.last_radius(dtype) / self.c.detach().sqrt()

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
        return self._run(ops.FROM_EUCLIDEAN, v)

    def to_euclidean(self, x: Tensor) -> Tensor:
        """The inverse of :meth:`from_euclidean`: n numbers a point.

        >>> ball.to_euclidean(x)
        tensor([1.0986, 0.0000])
        """
        return self._run(ops.TO_EUCLIDEAN, x)

    def dist(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        r"""The geodesic distance. Between equal points it is 0, with the gradient 0.

        .. math:: \cosh(\sqrt c\,d) = -c \langle x, y \rangle

        >>> ball.dist(x, y)
        tensor(1.6807)
        """
        return self._run(ops.DIST, x, y, keepdim=keepdim)

    def dist2(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        """The squared geodesic distance, smooth also between equal points.

        >>> ball.dist2(x, y)
        tensor(2.8248)
        """
        return self._run(ops.DIST2, x, y, keepdim=keepdim)

    def dist0(self, x: Tensor, keepdim: bool = False) -> Tensor:
        """The distance from the origin.

        >>> ball.dist0(x)
        tensor(1.0986)
        """
        return self._run(ops.DIST0, x, keepdim=keepdim)

    def cdist(self, x: Tensor, y: Tensor | None = None, *, exact: bool = True) -> Tensor:
        """All distances between ``(..., p, n)`` and ``(..., q, n)`` points, as ``(..., p, q)``.

        Memory is that of the result, also in the backward pass. Without y, the result is exactly
        symmetric and has a zero diagonal.

        ``exact=False`` takes the angles from one matrix product in the inputs' dtype, or in that
        of autocast. cosh(√c d) is then off by a few eps of that dtype times sinh r₁ sinh r₂, for
        the radii at c = 1. That suits contrastive losses, and not near neighbours far out.

        >>> ball.cdist(torch.stack([x, y]))[0]
        tensor([0.0000, 1.6807])
        """
        op = ops.CDIST if exact else ops.ROUGH_CDIST
        return self._run(op, *([x] if y is None else [x, y]))

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        r"""The point that the geodesic from x with velocity v reaches at time 1.

        .. math:: \cosh(t)\,x + \frac{\sinh t}{t}\,v, \qquad t = \sqrt c\,\|v\|_x

        >>> ball.expmap(x, y)
        tensor([0.6174, 0.4029])
        """
        return self._run(ops.EXPMAP, x, v)

    def expmap0(self, v: Tensor) -> Tensor:
        """:meth:`expmap` at the origin. In the ball it reaches the distance 2‖v‖.

        >>> ball.expmap0(x)
        tensor([0.4621, 0.0000])
        """
        return self._run(ops.EXPMAP0, v)

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        r"""The vector at x that :meth:`expmap` takes to y.

        .. math:: \frac{t}{\sinh t}\,(y - \cosh(t)\,x), \qquad t = \sqrt c\,d(x, y)

        >>> ball.logmap(x, y)
        tensor([-0.5404,  0.3243])
        """
        return self._run(ops.LOGMAP, x, y)

    def logmap0(self, x: Tensor) -> Tensor:
        """:meth:`logmap` at the origin.

        >>> ball.logmap0(x)
        tensor([0.5493, 0.0000])
        """
        return self._run(ops.LOGMAP0, x)

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        r"""Parallel transport of v along the geodesic from x to y.

        .. math:: v + \frac{c \langle y, v \rangle}{1 - c \langle x, y \rangle}\,(x + y)

        >>> ball.transp(x, y, x)
        tensor([ 0.4412, -0.2353])
        """
        return self._run(ops.TRANSP, x, y, v)

    def transp0(self, y: Tensor, v: Tensor) -> Tensor:
        """Parallel transport of v from the origin to y.

        >>> ball.transp0(y, x)
        tensor([0.3750, 0.0000])
        """
        return self._run(ops.TRANSP0, y, v)

    def transp0back(self, x: Tensor, v: Tensor) -> Tensor:
        """Parallel transport of v from x to the origin.

        >>> ball.transp0back(x, y)
        tensor([0.0000, 0.6667])
        """
        return self._run(ops.TRANSP0BACK, x, v)

    def inner(self, x: Tensor, u: Tensor, v: Tensor | None = None, keepdim: bool = False) -> Tensor:
        r"""The Riemannian inner product at x, of u with itself if v is left out.

        .. math:: \langle u, v \rangle, \qquad
            \text{in the ball } \frac{4\,u \cdot v}{(1 - c\|x\|^2)^2}

        >>> ball.inner(x, y)
        tensor(1.7778)
        """
        if v is None:
            return self._run(ops.NORM2, x, u, keepdim=keepdim)
        return self._run(ops.INNER, x, u, v, keepdim=keepdim)

    def norm(self, x: Tensor, v: Tensor, keepdim: bool = False) -> Tensor:
        """The Riemannian length of v at x.

        >>> ball.norm(x, y)
        tensor(1.3333)
        """
        return self._run(ops.NORM, x, v, keepdim=keepdim)

    def egrad2rgrad(self, x: Tensor, g: Tensor) -> Tensor:
        """The Riemannian gradient at x, from the gradient g by the stored coordinates.

        >>> ball.egrad2rgrad(x, torch.ones(2))
        tensor([0.1406, 0.1406])
        """
        return self._run(ops.EGRAD2RGRAD, x, g)

    def projx(self, x: Tensor) -> Tensor:
        """Put stray points on the manifold: pull them inside it, or recompute their time.

        >>> ball.check_point(ball.projx(3 * x))
        tensor(True)
        """
        return self._run(ops.PROJX, x)

    def proju(self, x: Tensor, v: Tensor) -> Tensor:
        r"""Project v onto the tangent space at x. Without stored time, every vector is tangent.

        .. math:: v + c \langle x, v \rangle\,x

        >>> hm.Lorentz().proju(hm.Lorentz().origin(2), torch.ones(3))
        tensor([0., 1., 1.])
        """
        return self._run(ops.PROJU, x, v)

    def check_point(self, x: Tensor) -> Tensor:
        """Whether each point is finite and on the manifold, as a bool tensor.

        >>> ball.check_point(torch.stack([x, 3 * x]))
        tensor([ True, False])
        """
        self._check_shapes("check_point", {"x": x})
        return self._chart.contains(self._algebra_at(x, "check_point"), x.detach())

    def check_vector(self, x: Tensor, v: Tensor) -> Tensor:
        """Whether each x is valid and each v finite and tangent there, as a bool tensor.

        >>> ball.check_vector(x, y)
        tensor(True)
        """
        self._check_shapes("check_vector", {"x": x, "v": v})
        tangent = self._chart.is_tangent(
            self._algebra_at(x, "check_vector"), x.detach(), v.detach()
        )
        return self.check_point(x) & tangent

    def geodesic(self, t: float | Tensor, x: Tensor, y: Tensor) -> Tensor:
        r"""The point at time t on the geodesic that passes x at 0 and y at 1.

        t is a number or a tensor of leading axes, with or without a last axis of size 1.

        .. math:: \frac{\sinh((1 - t)\,\delta)\,x + \sinh(t\,\delta)\,y}{\sinh \delta},
            \qquad \delta = \sqrt c\,d(x, y)

        >>> ball.geodesic(0.5, x, y)
        tensor([0.2192, 0.2192])
        """
        return self._run(ops.GEODESIC, x, y, t)

    def project_to_geodesic(self, p: Tensor, x: Tensor, y: Tensor, segment: bool = False) -> Tensor:
        """The point nearest p on the geodesic through x and y, or on the segment between them.

        If x equals y, the result is that point.

        >>> ball.project_to_geodesic(ball.origin(2), x, y)
        tensor([0.2192, 0.2192])
        """
        return self._run(ops.PROJECT_TO_SEGMENT if segment else ops.PROJECT_TO_GEODESIC, p, x, y)

    def lca(self, x: Tensor, y: Tensor) -> Tensor:
        """The rectified lowest common ancestor: the point of the segment nearest the origin.

        >>> ball.lca(x, y)
        tensor([0.2192, 0.2192])
        """
        return self._run(ops.LCA, x, y)

    def lca_depth(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        r"""The distance of :meth:`lca` from the origin.

        .. math:: \sinh(\sqrt c\,h) = \frac{c\,\|x_s \wedge y_s\|}{\sinh(\sqrt c\,d(x, y))}
            \quad \text{if it lies between x and y}

        >>> ball.lca_depth(x, y)
        tensor(0.6412)
        """
        return self._run(ops.LCA_DEPTH, x, y, keepdim=keepdim)

    def pairwise_lca_depth(
        self, x: Tensor, y: Tensor | None = None, *, exact: bool = True
    ) -> Tensor:
        """:meth:`lca_depth` of all pairs, shaped as in :meth:`cdist`.

        With ``exact=False``, it is the depth for an angle whose cosine is off by a few eps.

        >>> ball.pairwise_lca_depth(torch.stack([x, y]))[0]
        tensor([1.0986, 0.6412])
        """
        op = ops.PAIRWISE_LCA_DEPTH if exact else ops.ROUGH_PAIRWISE_LCA_DEPTH
        return self._run(op, *([x] if y is None else [x, y]))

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
        (self._check_shapes if self._has_many_c() else self._check)("centroid", {"x": x})
        shares, dim = as_weights("centroid", x, weights, dim)
        result = self._run(ops.CENTROID, x.movedim(dim, -2), shares.movedim(dim, -2))
        return result.unsqueeze(dim) if keepdim else result

    @watchable(gives=-1, manifold="self")
    def aggregate(self, weights: Tensor, x: Tensor) -> Tensor:
        """A :meth:`centroid` of points ``(..., K, n)`` for each row of ``(..., Q, K)`` weights.

        It takes one dense or sparse matrix product, in float64. A row of zeros gives the origin,
        and one with a negative weight NaN. A point that is NaN spoils every row of dense weights.
        Far float64 points take longer; see :doc:`/attention`.

        >>> ball.aggregate(torch.tensor([[1.0, 1.0], [2.0, 0.0]]), torch.stack([x, y]))
        tensor([[0.2192, 0.2192],
                [0.5000, 0.0000]])
        """
        return aggregate(self, weights, x)

    def cone_half_aperture(
        self, x: Tensor, k: float | Tensor = 0.1, keepdim: bool = False
    ) -> Tensor:
        r"""Half the opening angle of the entailment cone at x (Ganea et al., 2018).

        The cone opens away from the origin, and is a half-space near it. The positive ``k`` sets
        its width. For x at the distance r from the origin, the angle is

        .. math:: \arcsin \min\left(1,\ 2k / \sinh(\sqrt c\,r)\right)

        >>> ball.cone_half_aperture(x)
        tensor(0.1506)
        """
        k = as_cone_width("cone_half_aperture", k)
        return self._run(ops.CONE_HALF_APERTURE, x, k, keepdim=keepdim)

    def exterior_angle(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        """The angle at x between the way straight out from the origin and the way to y, up to π.

        It is 0 if y is x, or if x is the origin.

        >>> ball.exterior_angle(x, torch.stack([1.5 * x, y, -x]))
        tensor([0.0000, 2.6012, 3.1416])
        """
        return self._run(ops.EXTERIOR_ANGLE, x, y, keepdim=keepdim)

    def cone_energy(
        self, x: Tensor, y: Tensor, k: float | Tensor = 0.1, keepdim: bool = False
    ) -> Tensor:
        """The angle by which y lies outside the cone of its would-be ancestor x, and 0 inside it.

        That is :meth:`exterior_angle` less :meth:`cone_half_aperture`, but at least 0.

        >>> ball.cone_energy(x, torch.stack([1.5 * x, y]))
        tensor([0.0000, 2.4506])
        """
        return self._run(ops.CONE_ENERGY, x, y, as_cone_width("cone_energy", k), keepdim=keepdim)

    def pairwise_cone_energy(self, x: Tensor, y: Tensor, k: float | Tensor = 0.1) -> Tensor:
        """:meth:`cone_energy` of all pairs, shaped as in :meth:`cdist`. x holds the ancestors.

        A tensor ``k`` has one number, or one for each point of x.

        >>> ball.pairwise_cone_energy(x[None], torch.stack([1.5 * x, y]))
        tensor([[0.0000, 2.4506]])
        """
        return self._run(ops.PAIRWISE_CONE_ENERGY, x, y, as_cone_width("pairwise_cone_energy", k))

    def dist2plane(
        self, x: Tensor, p: Tensor, a: Tensor, signed: bool = False, keepdim: bool = False
    ) -> Tensor:
        r"""The distance from x to the hyperplane through p whose normal at p is the vector a.

        If ``signed``, it is positive on the side that a points to.

        .. math:: \sinh(\sqrt c\,d) = \sqrt c\,\langle x, a \rangle / \|a\|_p

        >>> ball.dist2plane(x, y, x)
        tensor(1.0986)
        """
        height = self._run(ops.DIST2PLANE, x, p, a, keepdim=keepdim)
        if is_validating():
            require("dist2plane", "a", (a != 0).any(-1), "is zero; a normal needs a direction")
        return height if signed else height.abs()

    def busemann(self, direction: Tensor, x: Tensor, keepdim: bool = False) -> Tensor:
        r"""The Busemann function of the ideal point in ``direction``, any nonzero n-vector.

        It is 0 at the origin, and falls at unit speed towards the ideal point.

        .. math:: \log(\sqrt c\,(x_0 - \hat q \cdot x_s)) / \sqrt c

        >>> ball.busemann(torch.tensor([1.0, 0.0]), x)
        tensor(-1.0986)
        """
        result = self._run(ops.BUSEMANN, direction, x, keepdim=keepdim)
        require_direction("busemann", "direction", direction)
        return result

    def pairwise_busemann(self, directions: Tensor, x: Tensor) -> Tensor:
        """:meth:`busemann` of all directions at all points, shaped as in :meth:`cdist`.

        >>> ball.pairwise_busemann(torch.eye(2), x[None])
        tensor([[-1.0986],
                [ 0.5108]])
        """
        result = self._run(ops.PAIRWISE_BUSEMANN, directions, x)
        require_direction("pairwise_busemann", "directions", directions)
        return result

    def mobius_add(self, x: Tensor, y: Tensor) -> Tensor:
        r"""x ⊕ y: where y goes under the translation that takes the origin to x.

        .. math:: \exp_x P_{0 \to x} \log_0 y

        >>> ball.mobius_add(x, y)
        tensor([0.5882, 0.3529])
        """
        return self._run(ops.MOBIUS_ADD, x, y)

    def mobius_scalar_mul(self, r: float | Tensor, x: Tensor) -> Tensor:
        """r ⊗ x: x with its distance from the origin times r, which is shaped like t in
        :meth:`geodesic`.

        >>> ball.mobius_scalar_mul(2, x)
        tensor([0.8000, 0.0000])
        """
        return self._run(ops.MOBIUS_SCALAR_MUL, x, r)

    def mobius_matvec(self, m: Tensor, x: Tensor) -> Tensor:
        """m ⊗ x: matrices of shape ``(..., k, n)`` applied in the origin's tangent space.

        >>> ball.mobius_matvec(torch.ones(1, 2), x)
        tensor([0.5000])
        """
        return self._run(ops.MOBIUS_MATVEC, m, x)

    def givens(self, x: Tensor, angles: Tensor) -> Tensor:
        """Turn x about the origin, by ``angles[..., i]`` from the space axis 2i towards 2i + 1.

        There are n // 2 angles, so an odd last coordinate stays. The rotation is an isometry.

        >>> ball.givens(x, torch.tensor([torch.pi / 6]))
        tensor([0.4330, 0.2500])
        """
        return self._run(ops.GIVENS, x, angles)

    def gyration(self, a: Tensor, b: Tensor, v: Tensor) -> Tensor:
        """gyr[a, b] v = -(a ⊕ b) ⊕ (a ⊕ (b ⊕ v)), a rotation about the origin.

        v is a point or a vector at the origin, but in :class:`HalfSpace` always a point. The
        rotation leaves a stored time as it is.

        >>> ball.gyration(x, y, x)
        tensor([ 0.4412, -0.2353])
        """
        return self._run(ops.GYRATION, a, b, v)
