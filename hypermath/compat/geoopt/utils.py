"""The helpers of ``geoopt.utils`` that scripts use."""

from collections.abc import Sequence

import torch

from ._missing import explain_missing, same_remedy
from .manifolds.base import Manifold, as_size

__all__ = ["broadcast_shapes", "ismanifold", "size2shape"]


def size2shape(*size: int | Sequence[int]) -> tuple[int, ...]:
    """Sizes given one by one or as one sequence, as a tuple.

    >>> geoopt.utils.size2shape(2, 3), geoopt.utils.size2shape([2, 3])
    ((2, 3), (2, 3))
    """
    return as_size(size)


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    """The shape that tensors of these shapes broadcast to.

    >>> geoopt.utils.broadcast_shapes((4, 1), (3,))
    (4, 3)
    """
    try:
        return tuple(torch.broadcast_shapes(*map(tuple, shapes)))
    except RuntimeError:
        raise ValueError(f"broadcast_shapes: the shapes must broadcast, got {shapes}") from None


def ismanifold(instance: object, cls: type) -> bool:
    """Whether ``instance`` is a manifold of the class ``cls``.

    >>> geoopt.ismanifold(geoopt.PoincareBallExact(), geoopt.PoincareBall)
    True
    """
    if not (isinstance(cls, type) and issubclass(cls, Manifold)):
        raise TypeError(f"ismanifold: cls must be Manifold or one of its subclasses, got {cls!r}")
    return isinstance(instance, cls)


__getattr__ = explain_missing(
    __name__,
    {
        **same_remedy("strip_tuple make_tuple", "use size2shape for sizes"),
        **same_remedy("idx2sign canonical_dims", "use dim % tensor.dim()"),
        **same_remedy("sign sabs clamp_abs", "use torch.copysign, torch.abs and torch.clamp"),
        "canonical_manifold": "use the manifold itself, since none is wrapped",
        "drop_dims": "use torch.squeeze",
        "list_range": "use list(range(n))",
        "prod": "use math.prod",
    },
)
