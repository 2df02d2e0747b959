"""Float64 products from float32 ones."""

from types import SimpleNamespace

import pytest
import torch

from hypermath._core import products
from hypermath._core.products import SlicedProduct, wide_product

from .routes import Products
from .support import F64


def worst_error(found, a, b):
    return ((found - a @ b).abs() / (a.norm(dim=-1)[..., None] * b.norm(dim=-2))).max()


@pytest.mark.parametrize("n", [1, 3, 64, 65, 1000, 4096])
@pytest.mark.parametrize(
    "draw", [torch.randn, lambda *s, dtype: 1 - torch.rand(s, dtype=dtype) / 99]
)
def test_slices_keep_twice_the_digits_of_float32(n, draw):
    a = draw(2, 9, n, dtype=F64) * 10.0 ** torch.arange(-40, 50, 10, dtype=F64)[:, None]
    b = draw(n, 7, dtype=F64)
    with Products() as seen, torch.autocast("cpu"):
        found = SlicedProduct.apply(a, b)
    assert set(seen.dtypes) == {torch.float32}
    assert worst_error(found, a, b) < 2.0**-45


def test_tf32_rounds_none_of_them(monkeypatch):
    def as_tf32(x):
        return (x.view(torch.int32) & -(1 << 13)).view(torch.float32)

    a, b = torch.randn(2, 64, 64, dtype=F64)
    with monkeypatch.context() as patch:
        patch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(fp32_precision="tf32"))
        patch.setattr(torch.Tensor, "__matmul__", lambda a, b: as_tf32(a).mm(as_tf32(b)))
        found = SlicedProduct.apply(a, b)
    assert worst_error(found, a, b) < 2.0**-45


def test_gradients_zeros_and_nan_rows():
    a, b = torch.randn(2, 3, 5, dtype=F64), torch.randn(5, 4, dtype=F64)
    assert torch.autograd.gradcheck(SlicedProduct.apply, (a.requires_grad_(), b.requires_grad_()))
    assert torch.autograd.gradgradcheck(SlicedProduct.apply, (a, b))
    a = a.detach() * torch.tensor([0, torch.nan, 1])[:, None]
    torch.testing.assert_close(SlicedProduct.apply(a, b), a @ b, equal_nan=True)


def test_only_a_slow_card_takes_slices_and_only_for_narrower_results(monkeypatch):
    a = torch.empty(4, 4, dtype=F64, device="meta", requires_grad=True)
    monkeypatch.setattr(SlicedProduct, "apply", lambda a, b: None)
    assert wide_product(a, a, torch.float32) is not None
    monkeypatch.setattr(products, "_is_slow_at_float64", lambda device: True)
    assert wide_product(a, a, torch.float32) is None
    assert wide_product(a, a, F64) is not None
