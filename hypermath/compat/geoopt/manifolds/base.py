"""What every manifold has in geoopt: its checks, and the methods that follow from others."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from ...._core.scalars import root
from ....manifolds import RiemannianManifold
from .._missing import MANIFOLDS, explain_missing
from ..tensor import ManifoldBase, ManifoldTensor

__all__ = ["Manifold"]

Size = int | Sequence[int]
Device = torch.device | str | None
Verdict = tuple[bool, str | None]
FINE: Verdict = True, None


def as_size(size: Sequence[Size]) -> tuple[int, ...]:
    return tuple(n for part in size for n in (part if isinstance(part, Sequence) else [part]))


def verdict(valid: Tensor, problem: str) -> Verdict:
    return FINE if bool(valid.all()) else (False, problem)


class Manifold(ManifoldBase, ABC):
    """The base of these manifolds. A subclass written for geoopt's defines the same methods here.

    A point takes up the last ``ndim`` axes. The checks answer once for a whole tensor, and so wait
    for the device.

    >>> geoopt.PoincareBall().check_point_on_manifold(torch.ones(2), explain=True)
    (False, 'x lies outside the ball of radius 1/sqrt(c), or is not finite')
    """

    name: str
    ndim: int
    reversible: bool

    def __init__(self, **kwargs: Any) -> None:
        super().__init__()

    @property
    def device(self) -> torch.device | None:
        """That of the curvature, if there is one."""
        return next((x.device for x in chain(self.buffers(), self.parameters())), None)

    @property
    def dtype(self) -> torch.dtype | None:
        """That of the curvature, if there is one."""
        return next((x.dtype for x in chain(self.buffers(), self.parameters())), None)

    def to_hypermath(self) -> RiemannianManifold:
        """hypermath's own manifold for the same points, with the present curvature fixed.

        >>> geoopt.Lorentz(k=4.0).to_hypermath()
        Lorentz(c=0.25)
        """
        raise TypeError(
            f"to_hypermath: {self!r} has no twin; subclass hypermath.RiemannianManifold for one"
        )

    # The geometry

    @abstractmethod
    def expmap(self, x: Tensor, u: Tensor) -> Tensor:
        """The point that the geodesic from x with velocity u reaches at time 1."""

    @abstractmethod
    def retr(self, x: Tensor, u: Tensor) -> Tensor:
        """The step that the optimizers take: :meth:`expmap` to first order."""

    @abstractmethod
    def inner(
        self, x: Tensor, u: Tensor, v: Tensor | None = None, *, keepdim: bool = False
    ) -> Tensor:
        """The Riemannian inner product at x, of u with itself if v is left out."""

    @abstractmethod
    def egrad2rgrad(self, x: Tensor, u: Tensor) -> Tensor:
        """The Riemannian gradient at x, from the gradient u by the stored coordinates."""

    @abstractmethod
    def projx(self, x: Tensor) -> Tensor:
        """Put stray points on the manifold."""

    @abstractmethod
    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        """Project u onto the tangent space at x."""

    def dist(self, x: Tensor, y: Tensor, *, keepdim: bool = False) -> Tensor:
        """The geodesic distance."""
        raise self._undefined("dist")

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        """The vector at x that :meth:`expmap` takes to y."""
        raise self._undefined("logmap")

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """Parallel transport of v from x to y."""
        raise self._undefined("transp")

    def random(
        self, *size: Size, dtype: torch.dtype | None = None, device: Device = None
    ) -> Tensor:
        """Random points. The sizes are those of the tensor, so they count a stored time."""
        raise self._undefined("random")

    def origin(
        self,
        *size: Size,
        dtype: torch.dtype | None = None,
        device: Device = None,
        seed: int | None = 42,
    ) -> Tensor:
        """Copies of the origin. ``seed`` has no effect."""
        raise self._undefined("origin")

    def dist2(self, x: Tensor, y: Tensor, *, keepdim: bool = False) -> Tensor:
        """The squared distance."""
        return self.dist(x, y, keepdim=keepdim).square()

    def norm(self, x: Tensor, u: Tensor, *, keepdim: bool = False) -> Tensor:
        """The Riemannian length of u at x."""
        return root(self.inner(x, u, keepdim=keepdim))

    def component_inner(self, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor:
        """:meth:`inner` of each part that Adam scales on its own. It broadcasts against x."""
        return self.inner(x, u, v, keepdim=True)

    def expmap_transp(self, x: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """``expmap(x, u)``, and v carried there."""
        reached = self.expmap(x, u)
        return reached, self.transp(x, reached, v)

    def retr_transp(self, x: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """``retr(x, u)``, and v carried there."""
        reached = self.retr(x, u)
        return reached, self.transp(x, reached, v)

    def transp_follow_expmap(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """v carried to ``expmap(x, u)``."""
        return self.transp(x, self.expmap(x, u), v)

    def transp_follow_retr(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """v carried to ``retr(x, u)``."""
        return self.transp(x, self.retr(x, u), v)

    def unpack_tensor(self, tensor: Tensor) -> Any:
        """The parts of a product's points. Any other manifold gives the tensor itself."""
        return tensor

    def pack_point(self, *tensors: Tensor) -> Tensor:
        """The inverse of :meth:`unpack_tensor`."""
        if len(tensors) != 1:
            raise ValueError(f"pack_point: {self!r} has one part, got {len(tensors)}")
        return tensors[0]

    # The checks

    def check_point(self, x: Tensor, *, explain: bool = False) -> bool | Verdict:
        """Whether x has the shape of points. With ``explain``, a pair of that and the reason."""
        return _answer(self._check_shape(x.shape, "x"), explain)

    def check_vector(self, u: Tensor, *, explain: bool = False) -> bool | Verdict:
        """Whether u has the shape of tangent vectors."""
        return _answer(self._check_shape(u.shape, "u"), explain)

    def check_point_on_manifold(
        self, x: Tensor, *, explain: bool = False, atol: float = 1e-5, rtol: float = 1e-5
    ) -> bool | Verdict:
        """Whether every point of x lies on the manifold."""
        return _answer(self._judge_points(x, atol, rtol), explain)

    def check_vector_on_tangent(
        self,
        x: Tensor,
        u: Tensor,
        *,
        ok_point: bool = False,
        explain: bool = False,
        atol: float = 1e-5,
        rtol: float = 1e-5,
    ) -> bool | Verdict:
        """Whether every u is tangent at x. With ``ok_point``, x itself is not checked."""
        return _answer(self._judge_vectors(x, u, ok_point, atol, rtol), explain)

    def assert_check_point(self, x: Tensor) -> None:
        """Raise a ``ValueError`` unless :meth:`check_point` holds."""
        self._assert_check_shape(x.shape, "x")

    def assert_check_vector(self, u: Tensor) -> None:
        """Raise a ``ValueError`` unless :meth:`check_vector` holds."""
        self._assert_check_shape(u.shape, "u")

    def assert_check_point_on_manifold(
        self, x: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5
    ) -> None:
        """Raise a ``ValueError`` unless :meth:`check_point_on_manifold` holds."""
        self._require(self._judge_points(x, atol, rtol))

    def assert_check_vector_on_tangent(
        self,
        x: Tensor,
        u: Tensor,
        *,
        ok_point: bool = False,
        atol: float = 1e-5,
        rtol: float = 1e-5,
    ) -> None:
        """Raise a ``ValueError`` unless :meth:`check_vector_on_tangent` holds."""
        self._require(self._judge_vectors(x, u, ok_point, atol, rtol))

    # Subclasses written for geoopt define or call these four by name.

    @abstractmethod
    def _check_point_on_manifold(
        self, x: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5
    ) -> Verdict: ...

    @abstractmethod
    def _check_vector_on_tangent(
        self, x: Tensor, u: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5
    ) -> Verdict: ...

    def _check_shape(self, shape: Sequence[int], name: str) -> Verdict:
        if len(shape) >= self.ndim:
            return FINE
        return False, f"{name} needs {self.ndim} or more axes, got shape {tuple(shape)}"

    def _assert_check_shape(self, shape: Sequence[int], name: str) -> None:
        self._require(self._check_shape(shape, name))

    def _judge_points(self, x: Tensor, atol: float, rtol: float) -> Verdict:
        shape = self._check_shape(x.shape, "x")
        return self._check_point_on_manifold(x, atol=atol, rtol=rtol) if shape[0] else shape

    def _judge_vectors(
        self, x: Tensor, u: Tensor, ok_point: bool, atol: float, rtol: float
    ) -> Verdict:
        points = FINE if ok_point else self._judge_points(x, atol, rtol)
        for earlier in (points, self._check_shape(u.shape, "u")):
            if not earlier[0]:
                return earlier
        return self._check_vector_on_tangent(x, u, atol=atol, rtol=rtol)

    def _require(self, found: Verdict) -> None:
        if not found[0]:
            raise ValueError(f"{type(self).__name__}: {found[1]}")

    def _undefined(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} must define {method} to offer it")

    def _sized(self, size: Sequence[Size]) -> tuple[int, ...]:
        shape = as_size(size)
        self._assert_check_shape(shape, "size")
        return shape

    def _tagged(self, x: Tensor) -> ManifoldTensor:
        return ManifoldTensor(x, manifold=self)

    # For the optimizers, whose vectors are tangent already

    def _step(self, x: Tensor, u: Tensor, *momentum: Tensor) -> Sequence[Tensor]:
        """The point that u leads to, and then a momentum there if one is given."""
        return self.retr_transp(x, u, *momentum) if momentum else [self.retr(x, u)]

    def _reprojected(self, x: Tensor, momentum: Tensor) -> Tensor:
        """A momentum without what rounding has added to it."""
        return self.proju(x, momentum)


def _answer(found: Verdict, explain: bool) -> bool | Verdict:
    return found if explain else found[0]


__getattr__ = explain_missing(
    __name__, dict.fromkeys(["ScalingInfo", "ScalingStorage"], MANIFOLDS["Scaled"])
)
