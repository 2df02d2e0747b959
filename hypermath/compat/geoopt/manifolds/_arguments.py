"""From geoopt's ``k=`` and ``dim=`` to a hypermath model, which wants the coordinates last."""

from typing import Any

from torch import Tensor

from ...._core.dtypes import wide_dtype, widen
from ...._core.loading import Loadable

Number = float | Tensor


def axis_of(dim: int, *tensors: Tensor) -> int:
    """``dim`` counted from the end, where broadcasting lines the tensors up."""
    for x in tensors:
        if not isinstance(x, Tensor):
            raise TypeError(f"points and vectors must be tensors, got {type(x).__name__}")
    rank = max(x.dim() for x in tensors)
    if not -rank <= dim < rank:
        shapes = " and ".join(str(tuple(x.shape)) for x in tensors)
        raise IndexError(f"dim must name the axis of the coordinates, got dim={dim} for {shapes}")
    return dim - rank if dim >= 0 else dim


def moved_last(x: Tensor, axis: int) -> Tensor:
    return x if axis == -1 else x[(None,) * (-axis - x.dim())].movedim(axis, -1)


def as_tensor(value: Number, like: Tensor) -> Tensor:
    wide = wide_dtype(like.device)
    return widen(value) if isinstance(value, Tensor) else like.new_full((), value, dtype=wide)


def per_point(name: str, value: Number, dim: int, *like: Tensor) -> Tensor:
    """Numbers that broadcast against the points, without running along their coordinates."""
    axis, value = axis_of(dim, *like), as_tensor(value, like[0])
    if value.dim() >= -axis and value.shape[axis] != 1:
        raise ValueError(
            f"{name} must have the size 1 on the axis of the coordinates, got shape "
            f"{tuple(value.shape)}; pass {name}.unsqueeze({axis})"
        )
    return value


class PerCallModel(Loadable):
    """A model for one call. It neither keeps its curvature as state nor reads it on the host."""

    def __init__(self, k: Tensor) -> None:
        super(Loadable, self).__init__()  # that of a bare module, and not the model's
        vars(self)["given"] = k if k.numel() != 1 else k.reshape(())

    @classmethod
    def call(cls, op: Any, k: Number, dim: int, *tensors: Tensor, keepdim: Any = None) -> Tensor:
        """A method's points or vectors along ``dim``, or with a ``keepdim`` its numbers."""
        axis = axis_of(dim, *tensors)
        model: Any = cls(moved_last(per_point("k", k, axis, *tensors), axis).squeeze(-1))
        result = op(model, *[moved_last(x, axis) for x in tensors])
        if keepdim is None:
            return result if axis == -1 else result.movedim(-1, axis)
        return result.unsqueeze(axis) if keepdim else result

    def geodesic_unit(self: Any, t: Tensor, x: Tensor, u: Tensor) -> Tensor:
        length = self.norm(x, u, keepdim=True)
        return self.expmap(x, u / length.masked_fill(length == 0, 1) * t.to(u.dtype))
