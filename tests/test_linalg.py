import pytest
import torch

import hypermath as hm
from hypermath.linalg import sherman_morrison_solve

from .support import F64, close, tensor


@pytest.mark.parametrize(
    ("shape", "diagonal"),
    [
        ((), False),
        ((4, 4), False),
        ((4, 4, 4), False),
        ((4,), True),
        ((4, 4), True),
        ((4, 1), True),
    ],
)
def test_it_solves_the_updated_system_differentiably(shape, diagonal):
    a, (u, v), b = (
        torch.rand(shape, dtype=F64) + 0.5,
        torch.randn(2, 4, 4, dtype=F64),
        torch.randn(2, 1, 4, dtype=F64),
    )
    matrix = torch.diag_embed(a * torch.ones(4, dtype=F64)) if diagonal or not shape else a
    expected = torch.linalg.inv(matrix + u[:, :, None] * v[:, None]) @ b[..., None]
    close(sherman_morrison_solve(a, u, v, b, diagonal), expected[..., 0], 1e-9)
    inputs = [x.requires_grad_() for x in (a, u, v, b)]
    assert torch.autograd.gradcheck(
        lambda *x: sherman_morrison_solve(*x, diagonal), inputs, fast_mode=True
    )


@pytest.mark.parametrize("dtype", [torch.float32, F64])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_singular_update_is_never_plausible(dtype, as_matrix):
    u = torch.nn.functional.normalize(torch.randn(50, 7, dtype=dtype))
    v = torch.cat([-3 * u[:49], u[49:]])
    a = 3 * torch.eye(7, dtype=dtype) if as_matrix else 3.0
    x = sherman_morrison_solve(a, u, v, torch.ones(7, dtype=dtype))
    assert x[:49].isnan().all()
    close(3 * x[49] + u[49] * (v[49] @ x[49]), torch.ones(7), 1e-6)
    with hm.validate(), pytest.raises(ValueError, match=r"\[0\] is singular"):
        sherman_morrison_solve(a, u, v, u)


def test_a_singular_or_nearly_singular_a():
    ones = torch.ones(2, dtype=F64)
    assert (
        sherman_morrison_solve(torch.ones(2, 2, dtype=F64), tensor([1, 2]), ones, ones)
        .isnan()
        .all()
    )
    a, b = tensor([1e-12, 1]), tensor([1, 2])
    close(
        sherman_morrison_solve(a, ones, ones, b, diagonal=True), torch.linalg.solve(a.diag() + 1, b)
    )


def test_a_diagonal_needs_no_matrix():
    ones = torch.ones(1_000_000)
    close(sherman_morrison_solve(ones, ones, ones, ones, diagonal=True) * 1_000_001, ones, 1e-6)
    with pytest.raises(ValueError, match="diagonal=True"):
        sherman_morrison_solve(ones, ones, ones, ones)
