"""The fallbacks for torch's private names give the same answers."""

import pytest
import torch

import hypermath as hm
from hypermath._core import torch_private

from .support import arguments, close


@pytest.fixture
def lacking(monkeypatch):
    fallbacks = {
        "in_func_transform": torch_private._refuses_probe,
        "is_batched_gradient": torch_private._lacks_storage,
        "dispatch_modes": lambda: 1,
    }
    for name, fallback in fallbacks.items():
        monkeypatch.setattr(torch_private, name, torch_private._find("_C._no_such_name", fallback))
    monkeypatch.setattr(
        torch_private, "version", lambda tensor, own=torch_private.version: own(None)
    )


def test_the_probes_tell_both_cases_apart(lacking):
    seen, x = [], torch.ones(2, requires_grad=True)
    torch.func.vmap(lambda row: seen.append(torch_private.in_func_transform()) or row)(x)
    y = 2 * x
    y.register_hook(lambda grad: seen.append(torch_private.is_batched_gradient(grad)))
    torch.autograd.grad(y, x, torch.eye(2), is_grads_batched=True)
    assert seen == [True, True]
    assert not torch_private.in_func_transform() and not torch_private.is_batched_gradient(x)


def test_derivatives_stay_right_without_them(lacking):
    lorentz = hm.Lorentz()
    x, y = (z.requires_grad_() for z in arguments(lorentz, "logmap"))
    assert torch.autograd.gradcheck(lorentz.logmap, (x, y), check_batched_grad=True)
    expected = torch.func.grad(lambda x: 2 * lorentz.logmap(x, y).sum())(x)
    close(torch.autograd.grad(lorentz.logmap(x, y).mul_(2).sum(), x)[0], expected)
