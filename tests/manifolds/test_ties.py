"""Derivatives exactly where a formula passes from one of its forms to the next."""

import pytest
import torch
from torch.autograd import gradcheck

import hypermath as hm
from hypermath._core import scalars
from hypermath._geometry.planes import PAST_THE_RIM
from hypermath.nn._planes import point_at_distances

from ..support import F64

SPACE, BALL = hm.Lorentz(store_time=False), hm.PoincareBall()


def tensor(*values):
    return torch.tensor(values, dtype=F64)


@pytest.fixture(autouse=True)
def clamps_without_a_slope_at_the_bound(monkeypatch):
    """As those of torch 2.16."""
    plain = torch.clamp

    def clamp(x, min=None, max=None):
        if min is not None:
            x = torch.where(x <= min, plain(x.detach(), min=min), x)
        return x if max is None else torch.where(x >= max, plain(x.detach(), max=max), x)

    monkeypatch.setattr(torch.Tensor, "clamp", clamp)
    monkeypatch.setattr(torch.Tensor, "clamp_min", clamp)
    monkeypatch.setattr(torch.Tensor, "clamp_max", lambda x, bound: clamp(x, max=bound))


TIES = {
    "long series": (scalars.sinhc_long_series, tensor(1.0)),
    "x·y = -1": (lambda x: SPACE.dist(x, tensor(-1.0, 2.0)), tensor(1.0, 0.0)),
    "foot at an end": (
        lambda p: BALL.project_to_geodesic(p, tensor(0.0, 0.0), tensor(0.5, 0.0)),
        tensor(0.0, 0.3),
    ),
    "rim": (lambda d: point_at_distances(d, BALL, F64), tensor(PAST_THE_RIM, PAST_THE_RIM - 1)),
}


@pytest.mark.parametrize("tie", TIES)
def test_the_slope_does_not_rest_on_that_of_a_clamp_at_its_bound(tie):
    function, x = TIES[tie]
    assert gradcheck(function, x.clone().requires_grad_(), check_forward_ad=True)


def test_the_slope_at_the_end_of_the_short_series():
    q = tensor(scalars._series_limit(tensor())).requires_grad_()
    assert torch.autograd.grad(scalars.tanhc(q), q)[0].item() == pytest.approx(-1 / 3)
