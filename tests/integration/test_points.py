"""Stored points stay points, and stay valid, through torch's utilities."""

import copy

import pytest
import torch
from torch import nn
from torch.optim import swa_utils

import hypermath as hm

from ..support import F64, HYPERBOLIC, close

ROWS = torch.arange(200)
WITH_A_PRODUCT = HYPERBOLIC | {
    "product": lambda c: hm.Product((hm.Lorentz(c), 1), (hm.PoincareBall(c), 2))
}


@pytest.mark.parametrize("model", WITH_A_PRODUCT)
def test_an_averaged_table_gives_valid_rows_and_trains_on(model):
    manifold = WITH_A_PRODUCT[model](0.5)
    tables = [hm.nn.Embedding(200, 3, manifold=manifold, std=1) for _ in range(2)]
    average = swa_utils.AveragedModel(tables[0])
    for table in tables:
        average.update_parameters(table)
    rows = average(ROWS)
    assert manifold.check_point(rows).all()
    close(torch.func.vmap(average)(ROWS), rows, 1e-6)
    manifold.dist2(rows, manifold.origin(3)).sum().backward()
    hm.optim.RiemannianSGD(average.parameters(), 0.125).step()
    close(manifold.dist0(average(ROWS)), manifold.dist0(rows) / 2, 1e-5)


def cast_by_loading(table, dtype):
    other = hm.nn.Embedding(200, 3, manifold=table.manifold, dtype=dtype)
    other.load_state_dict(table.state_dict())
    return other


@pytest.mark.parametrize("model", WITH_A_PRODUCT)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("change", [nn.Module.to, cast_by_loading])
def test_a_cast_keeps_far_rows_valid_and_only_rounds_near_ones(model, dtype, change):
    manifold = WITH_A_PRODUCT[model](0.5)
    radii = torch.linspace(0.1, 26, 200, dtype=F64)
    features = nn.functional.normalize(torch.randn(200, 3, dtype=F64)) * radii[:, None]
    table = hm.nn.Embedding.from_pretrained(manifold.from_euclidean(features), manifold=manifold)
    other = change(copy.deepcopy(table), dtype)
    assert manifold.check_point(other(ROWS)).all()
    near = radii < 2
    assert other.weight[near, 1:].equal(table.weight[near, 1:].to(dtype))


def test_an_assigned_weight_becomes_points_and_stays_tied():
    table, linear = hm.nn.Embedding(5, 3, manifold=hm.PoincareBall(4)), nn.Linear(3, 5)
    table.weight = linear.weight
    assert table.weight is linear.weight and type(table.weight) is hm.ManifoldParameter
    assert table.weight.manifold.c == 1


def test_bare_points_in_a_model_on_the_meta_device_warn():
    ball = hm.PoincareBall()
    with torch.device("meta"):
        hm.nn.Embedding(5, 3, manifold=ball)
        with pytest.warns(UserWarning, match=r"Euclidean steps; keep the points in an hm\.nn\.Emb"):
            hm.ManifoldParameter(ball.random_normal(5, 3), ball)
