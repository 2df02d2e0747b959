"""Linear systems with a rank-one update."""

from collections.abc import Callable

import torch
from torch import Tensor

from ._core.checks import check_broadcast, check_floating, describe_shapes
from ._core.dtypes import result_dtype, wide_dtype, working_dtype
from ._core.validation import is_validating, require
from ._engine.formula import Formula

__all__ = ["sherman_morrison_solve"]

_NAME = "sherman_morrison_solve"


def sherman_morrison_solve(
    a: float | Tensor, u: Tensor, v: Tensor, b: Tensor, diagonal: bool = False
) -> Tensor:
    r"""Solve :math:`(A + u v^T) x = b`, in O(n) for a scalar or diagonal A.

    .. math:: x = A^{-1} b - A^{-1} u \frac{v^T A^{-1} b}{1 + v^T A^{-1} u}

    Args:
        a: a number or 0-d tensor for that multiple of the identity; matrices ``(..., n, n)``; or,
            if ``diagonal``, their diagonals ``(..., n)`` or one number each ``(..., 1)``.
        u, v, b: vectors ``(..., n)``. All leading axes broadcast.

    Returns:
        x, of shape ``(..., n)``. It is NaN where A is singular, or where the update is singular to
        within the inputs' rounding. Inside :func:`~hypermath.validate` that raises instead.

    >>> ones = torch.ones(3)
    >>> hm.linalg.sherman_morrison_solve(1.0, -ones, ones, torch.tensor([1.0, 2.0, 3.0]))
    tensor([-2., -1.,  0.])
    """
    vectors = {"u": u, "v": v, "b": b}
    for name, vector in vectors.items():
        check_floating(_NAME, name, vector)
    wide = wide_dtype(b.device)
    if isinstance(a, (int, float)):
        dtype, a = result_dtype(u, v, b), b.new_full((), a, dtype=wide)
    else:
        check_floating(_NAME, "a", a, 0)
        dtype = result_dtype(u, v, b, *([a] if a.dim() else []))
    diagonal = diagonal or a.dim() == 0
    _check_shapes(a, vectors, diagonal)
    tensors = a, u, v, b
    x = (
        _SOLUTION((True,), dtype, tensors)
        if diagonal
        else _SOLUTION.plain((False,), dtype, tensors)[0]
    )
    if is_validating():
        problem = "is singular, or A is, or an input is NaN; use torch.linalg.lstsq"
        require(_NAME, "A + u v^T", ~x.isnan().any(-1), problem)
    return x


def _solution(
    dtype: torch.dtype, diagonal: bool, a: Tensor, u: Tensor, v: Tensor, b: Tensor
) -> Tensor:
    solve, apply = (_divide, torch.mul) if diagonal else (_solve, _matvec)
    shift = solve(a, u)
    divisor = 1 + _dot(v, shift)
    # How far one rounding of each input can move the divisor. Within that, its sign is unknown.
    dual = solve(a if diagonal else a.mT, v)
    reach = 1 + _dot(dual.abs(), apply(a.abs(), shift.abs()))
    regular = divisor.abs() > 4 * torch.finfo(working_dtype(dtype)).eps * reach
    shift = shift / divisor.masked_fill(~regular, torch.nan)

    def solve_updated(right: Tensor) -> Tensor:
        plain = solve(a, right)
        return plain - shift * _dot(v, plain)

    def apply_updated(x: Tensor) -> Tensor:
        return apply(a, x) + u * _dot(v, x)

    x = _refined(solve_updated, apply_updated, b)
    if dtype != torch.float64:
        return x
    # The formula's slopes cancel too. Around a fixed x they reach A, u and v through the residual.
    # The division by 1 makes a kernel sum each solve's gradient, before its terms merge and round.
    x, one = x.detach(), (divisor / divisor).detach()
    return x + _refined(lambda r: solve_updated(r) / one, apply_updated, b - apply_updated(x))


_SOLUTION = Formula(_solution)


def _refined(
    solve: Callable[[Tensor], Tensor], apply: Callable[[Tensor], Tensor], b: Tensor
) -> Tensor:
    """The formula cancels when A is worse conditioned than its update. One more step mends it."""
    x = solve(b)
    return x + solve(b - apply(x))


def _check_shapes(a: Tensor, vectors: dict[str, Tensor], diagonal: bool) -> None:
    n = vectors["b"].shape[-1]
    if any(vector.shape[-1] != n for vector in vectors.values()):
        raise ValueError(
            f"{_NAME}: u, v and b must have one length, got {describe_shapes(vectors)}"
        )
    if a.dim() == 0:
        check_broadcast(_NAME, vectors)
        return
    if not (a.shape[-1] in (1, n) if diagonal else a.shape[-2:] == (n, n)):
        raise ValueError(
            f"{_NAME}: a must be a number, matrices (..., {n}, {n}), or diagonals (..., {n}) with "
            f"diagonal=True; got shape {tuple(a.shape)} with diagonal={diagonal}"
        )
    check_broadcast(_NAME, {"the diagonal of a": a if diagonal else a[..., 0], **vectors})


def _dot(u: Tensor, v: Tensor) -> Tensor:
    return (u * v).sum(-1, keepdim=True)


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return b / a


def _matvec(a: Tensor, x: Tensor) -> Tensor:
    return (a @ x.unsqueeze(-1)).squeeze(-1)


def _solve(a: Tensor, b: Tensor) -> Tensor:
    if a.dim() == 2:  # one factorisation serves the whole batch
        columns = b.reshape(-1, b.shape[-1]).mT
        return torch.linalg.solve_ex(a, columns).result.mT.reshape(b.shape)
    # With more axes than a, torch cannot mistake the columns for a batch of vectors.
    return torch.linalg.solve_ex(a, b.reshape(*[1] * a.dim(), *b.shape, 1)).result.reshape(
        *torch.broadcast_shapes(a.shape[:-2], b.shape[:-1]), b.shape[-1]
    )
