"""Stored points stay points, and stay valid, through torch's utilities."""

import copy
import itertools
from pickle import dumps, loads

import pytest
import torch
from torch import nn
from torch.optim import swa_utils

import hypermath as hm

from ..sphere import Sphere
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


def test_an_averaged_table_gives_valid_rows_on_a_manifold_of_the_users_own():
    sphere = Sphere()
    tables = [hm.nn.Embedding(200, 2, manifold=sphere, std=0.5) for _ in range(2)]
    assert tables[0](ROWS).equal(tables[0].weight)
    average = swa_utils.AveragedModel(tables[0])
    for table in tables:
        average.update_parameters(table)
    close(average(ROWS), sphere.geodesic(0.5, tables[0](ROWS), tables[1](ROWS)), 1e-4)


class Bare(nn.Module):
    def __init__(self, points, manifold):
        super().__init__()
        self.weight, self.manifold = hm.ManifoldParameter(points, manifold), manifold

    def forward(self, rows):
        return self.weight[rows]


def table_of(points, manifold):
    return hm.nn.Embedding.from_pretrained(points, False, manifold=manifold)


def at_radii(manifold, radii, dtype=F64):
    directions = nn.functional.normalize(torch.randn(len(radii), 3, dtype=F64))
    return manifold.from_euclidean(directions * torch.as_tensor(radii)[:, None]).detach().to(dtype)


def numbers_of(module):
    return [(value.dtype, value.tolist()) for value in module.state_dict().values()]


HOLDERS = pytest.mark.parametrize("holder", [table_of, Bare])


@HOLDERS
@pytest.mark.parametrize("model", WITH_A_PRODUCT)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("by_loading", [False, True], ids=["cast", "load"])
def test_a_cast_keeps_the_points_or_is_refused_with_nothing_changed(
    holder, model, dtype, by_loading
):
    manifold, rows, refused = WITH_A_PRODUCT[model](1.0), torch.arange(8), []
    for radius in (0.1, 2, 3, 5, 5.6, 7.5, 8.5, 12, 16):
        points = at_radii(manifold, [radius] * 8)
        source = holder(points.clone(), manifold)
        module = holder(manifold.origin(8, 3, dtype=dtype), manifold) if by_loading else source
        before = numbers_of(module)
        try:
            module.load_state_dict(source.state_dict()) if by_loading else module.to(dtype)
        except ValueError as error:
            assert "too far out" in str(error) and numbers_of(module) == before
            refused.append(radius)
            continue
        assert module.weight.dtype == dtype and manifold.check_point(module(rows)).all()
        assert manifold.dist(module(rows).double(), points).max() <= 0.5
        if radius <= 2:
            assert module.weight[:, 1:].equal(points[:, 1:].to(dtype))
    assert min(refused, default=99) > (8 if dtype == torch.float32 else 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("manifold", ["ball", "klein"], indirect=True)
def test_points_at_the_last_radius_are_kept(manifold, dtype):
    points = at_radii(manifold, [float(manifold.max_radius(dtype))] * 200)
    table = table_of(points, manifold).to(dtype)
    assert manifold.check_point(table(ROWS)).all()
    weight = table.weight.detach().clone()
    assert table.double().to(dtype).weight.equal(weight)


def test_a_refused_cast_leaves_a_learned_c_and_the_gradient():
    ball = hm.PoincareBall(learnable=True)
    table = table_of(at_radii(ball, [9.0, 12.0], torch.float32), ball)
    table(ROWS[:2]).sum().backward()
    with pytest.raises(ValueError, match=r"2 of 2 points.*PoincareBall in torch.float16.*autocast"):
        table.half()
    assert {x.dtype for p in table.parameters() for x in (p, p.grad)} == {torch.float32}


def test_flat_points_are_refused_only_where_they_overflow():
    table = table_of(torch.tensor([[1e5, 1.0]]), hm.Euclidean())
    with pytest.raises(ValueError, match="too far out"):
        table.half()
    assert table.bfloat16().weight.isfinite().all()


def test_other_values_of_another_dtype_may_be_assigned():
    ball = hm.PoincareBall()
    x = hm.ManifoldParameter(at_radii(ball, [30.0]), ball)
    x.data = torch.zeros(1, 3)
    assert x.dtype == torch.float32 and not x.any()


@pytest.mark.parametrize("source", ["ball", "lorentz", "space", "half-space"])
def test_convert_refuses_points_beyond_the_targets_last_radius(source):
    source, klein = HYPERBOLIC[source](0.25), hm.Klein(0.25)
    x = at_radii(source, [15.0, 18.0, 24.0], torch.float32)
    with pytest.raises(ValueError, match=r"2 of 3 points, the first at \[1\].*x\.double\(\)"):
        hm.convert(x, source, klein)
    close(klein.dist0(hm.convert(x.double(), source, klein)), source.dist0(x.double()), 1e-6)
    traced = torch.vmap(lambda x: hm.convert(x, source, klein))(x)
    assert traced[0].equal(hm.convert(x[0], source, klein)) and traced[1:].isnan().all()
    assert hm.convert(x * torch.nan, source, klein).isnan().all()


@HOLDERS
@pytest.mark.parametrize(("saved", "own"), [*itertools.permutations(HYPERBOLIC, 2)])
def test_the_state_of_another_model_is_refused_with_nothing_changed(holder, saved, own):
    def build(model, c):
        manifold = HYPERBOLIC[model](c)
        points = manifold.random_normal(4, 3 - manifold.store_time)  # one width for all
        return nn.Sequential(holder(points, manifold))

    module = build(own, 1)
    before = numbers_of(module)
    with pytest.raises(ValueError, match=r"saved on .*hm\.convert"):
        module.load_state_dict(build(saved, 2).state_dict(), strict=False)
    assert numbers_of(module) == before


def test_weights_load_into_the_other_storage_and_not_into_another_model():
    state = hm.nn.LorentzMLR(3, 2, manifold=hm.Lorentz(2)).state_dict()
    layer = hm.nn.LorentzMLR(3, 2, manifold=hm.Lorentz(store_time=False))
    layer.load_state_dict({key: (value + value + value) / 3 for key, value in state.items()})
    assert layer.manifold.c == 2
    layer = hm.nn.PoincareMLR(3, 2, manifold=hm.PoincareBall())
    before = numbers_of(layer)
    with pytest.raises(ValueError, match="saved on Lorentz, and this model is on PoincareBall"):
        layer.load_state_dict(state)
    assert numbers_of(layer) == before


def test_bare_points_load_in_another_dtype_with_another_c():
    source = Bare(torch.tensor([[1.7, 0.1]], dtype=F64), hm.PoincareBall(0.25))
    module = Bare(torch.zeros(1, 2), hm.PoincareBall())
    module.load_state_dict(source.state_dict())
    assert module.weight.equal(source.weight.float())


@pytest.mark.parametrize("way", ["assign", "meta and assign", "to_empty"])
@pytest.mark.parametrize("copied", [lambda m: m, copy.deepcopy, lambda m: loads(dumps(m))])
def test_what_replaces_bare_points_is_points(way, copied):
    ball = hm.PoincareBall(0.5)
    source = Bare(at_radii(ball, [1.0, 2.0]), ball)
    module = copied(Bare(torch.zeros(2, 3, dtype=F64), hm.PoincareBall()))
    if way != "assign":
        module.to("meta")
    if way == "to_empty":
        module.to_empty(device="cpu")
    module.load_state_dict(source.state_dict(), assign=way != "to_empty")
    ball.dist0(module.weight).sum().backward()
    hm.optim.RiemannianSGD(module.parameters(), 0.25).step()
    close(ball.dist0(module.weight), [0.75, 1.75])


@pytest.mark.slow
@HOLDERS
def test_a_module_of_points_compiles_exports_and_takes_other_tensors(holder):
    ball = hm.PoincareBall()
    module, rows = holder(at_radii(ball, [1.0, 2.0]), ball), ROWS[:2]
    weight, expected = module.weight, module(rows)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    for _ in range(2):
        compiled(rows).sum().backward()
    assert (weight.grad == 2).all()
    assert torch.export.export(module, (rows,)).module()(rows).equal(expected)
    assert torch.func.functional_call(module, {"weight": -weight}, rows).equal(-expected)
    assert module.weight is weight


def test_an_assigned_weight_becomes_points_and_stays_tied():
    table, linear = hm.nn.Embedding(5, 3, manifold=hm.PoincareBall(4)), nn.Linear(3, 5)
    table.weight = linear.weight
    assert table.weight is linear.weight and type(table.weight) is hm.ManifoldParameter
    assert table.weight.manifold.c == 1
