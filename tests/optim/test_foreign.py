"""An optimizer that takes Euclidean steps is refused before it moves a point."""

import copy
from functools import partial

import pytest
import torch
from torch import nn

import hypermath as hm

from ..peers import geoopt

ROWS = torch.arange(4)
FOREIGN = {
    **{
        name: kind
        for name, kind in vars(torch.optim).items()
        if isinstance(kind, type) and kind.__base__ is not object and hasattr(kind, "step")
    },
    "foreach": partial(torch.optim.Adam, foreach=True),
    "fused": partial(torch.optim.AdamW, fused=True),
    "geoopt": geoopt.optim.RiemannianAdam,
}


def model_on(manifold, **options):
    table = hm.nn.Embedding(4, 2, manifold=manifold, std=0.3, **options)
    return nn.Sequential(table, hm.nn.LogMap(manifold), nn.Linear(2, 1, bias=False))


def step(model, optimizer):
    """With a closure, as Lightning and LBFGS have. It returns which parameters moved."""

    @torch.enable_grad()
    def closure():
        model.zero_grad()
        loss = model(ROWS).square().sum()
        loss.backward()
        return loss

    before = [p.detach().clone() for p in model.parameters()]
    optimizer.step(closure)
    return [not p.equal(old) for p, old in zip(model.parameters(), before, strict=True)]


def assert_refused(model, optimizer):
    before = model[0].weight.detach().clone()
    with pytest.raises(TypeError, match=r"Euclidean steps.*hm\.optim\.RiemannianAdam"):
        step(model, optimizer)
    assert model[0].weight.equal(before)


@pytest.mark.parametrize("name", FOREIGN)
def test_every_optimizer_is_refused(name):
    model = model_on(hm.PoincareBall(), sparse=name == "SparseAdam")
    assert_refused(model, FOREIGN[name](model.parameters()))


@pytest.mark.slow
def test_the_optimizer_of_transformers_is_refused():
    model = model_on(hm.PoincareBall())
    assert_refused(model, pytest.importorskip("transformers").Adafactor(model.parameters()))


def test_every_model_refuses_also_in_a_copy(manifold):
    model = model_on(manifold)
    assert_refused(*copy.deepcopy((model, torch.optim.SGD(model.parameters()))))


def test_frozen_points_are_let_through_until_they_thaw():
    model = model_on(hm.Lorentz())
    optimizer = torch.optim.Adam(model.parameters())
    model[0].requires_grad_(False)
    assert step(model, optimizer) == [False, True]
    model[0].requires_grad_(True)
    assert_refused(model, optimizer)


def test_points_that_the_optimizer_does_not_move_are_let_through():
    model = model_on(hm.PoincareBall(learnable=True))
    points, *others = model.parameters()
    for groups in (others, [{"params": [points], "lr": 0}, {"params": others}]):
        moved = step(model, torch.optim.AdamW(groups))
        assert not moved[0] and moved[-1]


@pytest.mark.parametrize("flat", [hm.Euclidean(), hm.Product(*[(hm.Euclidean(), 1)] * 2)])
def test_flat_points_take_any_optimizer(flat):
    model = nn.Sequential(hm.nn.Embedding(4, 2, manifold=flat))
    assert step(model, torch.optim.Adam(model.parameters())) == [True]


def test_a_wrapper_is_judged_by_the_optimizer_inside():
    class Halving(torch.optim.Optimizer):
        def __init__(self, inner):
            super().__init__(inner.param_groups, {})
            self.inner = inner

        def step(self, closure):
            closure()
            for parameter in self.param_groups[0]["params"]:
                parameter.grad /= 2
            self.inner.step()

    model = model_on(hm.PoincareBall())
    assert step(model, Halving(hm.optim.RiemannianAdam(model.parameters()))) == [True, True]
    assert_refused(model, Halving(torch.optim.Adam(model.parameters())))


def test_an_optimizer_may_declare_that_it_knows_manifolds():
    class Own(torch.optim.SGD):
        riemannian = True

    model = model_on(hm.Lorentz(store_time=False))
    assert step(model, Own(model.parameters(), 0.1)) == [True, True]


@pytest.mark.slow
def test_a_compiled_step_is_refused_and_ours_is_not():
    model = model_on(hm.PoincareBall())
    model(ROWS).sum().backward()
    before, optimizer = model[0].weight.detach().clone(), torch.optim.Adam(model.parameters())
    with pytest.raises((TypeError, RuntimeError), match="Euclidean steps"):
        torch.compile(optimizer.step, backend="eager")()
    assert model[0].weight.equal(before)
    torch.compile(hm.optim.RiemannianAdam(model.parameters()).step, backend="eager")()
    assert not model[0].weight.equal(before)
