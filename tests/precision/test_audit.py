"""The audit's verdict, its steps and its advice."""

import copy
import math
import re

import pytest
import torch
from torch import nn

import hypermath as hm
from hypermath.precision import audit
from hypermath.testing.contract import geometry_of
from hypermath.testing.textbook import exact

from ..support import F64, HYPERBOLIC, LAYER_CASES, MODELS, close, layer_and_input

BALL = hm.PoincareBall()


def features(radius, count=32, n=6):
    return radius * nn.functional.normalize(torch.randn(count, n))


class Pairs(nn.Module):
    """Distances between near points: their error is that of the points."""

    def __init__(self, manifold):
        super().__init__()
        self.turn, self.map = nn.Linear(6, 6, bias=False), hm.nn.ExpMap(manifold)
        nn.init.orthogonal_(self.turn.weight)

    def forward(self, v):
        v = self.turn(v)
        return self.map.manifold.dist(
            self.map(v), self.map(v * (1 - 1 / v.norm(dim=1, keepdim=True) / 4))
        )


@pytest.mark.parametrize("radius", [1, 4, 15, 40])
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("model", MODELS)
def test_the_verdict_is_that_of_an_independent_float64_run(model, seed, radius):
    torch.manual_seed(seed)
    c = (1.0, 0.3)[seed]
    network, v = Pairs(MODELS[model](c)), features(radius / c**0.5)
    expected = copy.deepcopy(network).double()(v.double()).detach()
    error = float(((network(v).detach() - expected).abs() / expected.square().mean().sqrt()).max())
    report = audit(network, v)
    assert report.float32_is_enough == (error < 1e-3) == (radius < 15)
    if radius == 15:
        assert error / 2 < report.value_error < 2 * error
        close(torch.tensor(report.steps[0].radius), radius / c**0.5, 1e-4)


@pytest.mark.parametrize("radius", [2, 6, 12])
@pytest.mark.parametrize("model", ["ball", "lorentz"])
def test_the_error_of_points_is_their_distance_from_mpmaths(model, radius):
    manifold, v = MODELS[model](), features(radius, 8)
    geometry, points = geometry_of(manifold), manifold.from_euclidean(v)[:, -6:]
    truth = [geometry.from_euclidean(row) for row in exact(v.numpy())]
    error = float(max(map(geometry.dist, truth, exact(points.numpy()))))
    for code in (manifold.from_euclidean, lambda v: {"x": manifold.from_euclidean(v).T.flatten()}):
        report = audit(code, v)
        assert report.steps[0].error == pytest.approx(error, rel=1e-4)
        assert report.value_error >= report.steps[0].error
        assert report.float32_is_enough == bool(report) == (radius < 12)


@pytest.mark.parametrize(("name", "model"), LAYER_CASES)
@pytest.mark.quick_for("LorentzLinear", "LorentzMultiheadAttention")
def test_each_layer_is_one_step_or_a_step_for_each_part(name, model):
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.7, learnable=True), torch.float32)
    report = audit(nn.Sequential(layer), x)
    parts = {"LorentzMultiheadAttention": 5, "LorentzTransformerEncoderLayer": 12}
    parts |= {"LorentzTransformerDecoderLayer": 19, "LorentzLinearAttention": 2}
    stacks = {"LorentzTransformerEncoder": 24, "LorentzTransformerDecoder": 20}
    assert len(report.steps) == (parts | stacks).get(name, 1) and report.error < 1e-4
    own = type(layer).__module__.startswith("hypermath")
    names = [step.name if own else step.name.split(" in ")[-1] for step in report.steps]
    caller = f"{name}Layer '0.layers.0'" if name in stacks else f"{name.split('-')[0]} '0'"
    assert caller in names
    for step in report.steps:
        assert 0 < step.radius < 12 and step.stopped == 0
        assert max(step.error, step.gradient_error) < 1e-4


def test_steps_come_in_order_with_the_module_that_calls_them():
    class Head(nn.Module):
        def forward(self, x):
            mean = hm.stats.frechet_mean(x, BALL)
            return BALL.logmap(mean, hm.convert(hm.convert(x, BALL, hm.Klein()), hm.Klein(), BALL))

    table = hm.nn.Embedding(9, 3, manifold=BALL, sparse=True, std=0.5)
    report = audit(nn.Sequential(table, Head()), torch.arange(6))
    names = [
        "Embedding '0'",
        *(f"{n} in Head '1'" for n in ("frechet_mean", "convert", "convert", "logmap")),
    ]
    assert [step.name for step in report.steps] == names
    assert report.float32_is_enough and report.gradient_error > 0


def test_stopped_points_are_counted_even_where_the_output_hides_them():
    v = torch.cat([features(300, 8), features(15.6, 8), features(2, 16)])
    report = audit(lambda v: BALL.from_euclidean(v) * 1, v)
    assert report.steps[0].stopped == 0.25 and report.fault is report.steps[0]
    assert not report.float32_is_enough
    assert all(
        part in str(report) for part in ("not enough", "25% of them stop at 15.9", "Lorentz")
    )


@pytest.mark.parametrize("model", HYPERBOLIC)
def test_each_remedy_works(model):
    make, v = HYPERBOLIC[model], features(6.5 if model == "klein" else 18)

    def head(manifold, max_norm=None):
        return nn.Sequential(
            nn.Identity(), hm.nn.ExpMap(manifold, max_norm), hm.nn.LogMap(manifold)
        )

    text = " ".join(str(audit(head(make())[:2], v)).split())
    assert "first at fault is step 1, ExpMap '1'" in text and "Use float64 from step 1 on" in text
    max_norm, c = (float(re.search(p, text)[1]) for p in (r"max_norm=([\d.]+)", r"to ([\d.]+),"))
    assert audit(head(make(), max_norm)[:2], v) and audit(head(make(c))[:2], v)
    assert audit(lambda v: head(make())(v.double()), v)


def test_a_gradient_alone_can_be_at_fault():
    x = BALL.from_euclidean(features(1))
    report = audit(lambda x, y: BALL.dist(BALL.expmap0(x), BALL.expmap0(y)) + 1, x, x + 1e-6)
    assert report.value_error < 1e-6 < 1e-3 < report.gradient_error == report.error
    assert report.fault.name == "dist"


def test_an_error_outside_hypermath_is_not_put_on_a_step():
    report = audit(lambda v: (BALL.dist0(BALL.from_euclidean(v)) + 1e6) - 1e6, features(1.3))
    assert not report and report.fault is None and "code around them" in report.advice[0]


def test_results_and_gradients_that_should_be_zero_raise_no_alarm():
    def round_trip(x, y):
        return BALL.expmap(x, BALL.logmap(x, y)) - y

    assert audit(round_trip, *BALL.random_normal(2, 8, 3)).value_error < 1e-5
    assert audit(nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4)), features(1))


@pytest.mark.parametrize("kink", [nn.ReLU(inplace=True), nn.LeakyReLU(), nn.MaxPool1d(2)])
def test_a_rounding_at_a_kink_raises_no_alarm(kink):
    """Float32 finds the second entry equal to the first, 0, and float64 a little more."""
    x = torch.tensor([[0.0, 1e-9, 3.0, 2.0]])
    assert audit(lambda x: kink(x + 1 - 1), x).error < 1e-6


def test_a_step_that_float64_skips_is_marked():
    def code(v):
        return BALL.from_euclidean(v) if (v + 1e-9 == v).all() else 0 * v

    report = audit(code, features(1) + 2)
    assert math.isnan(report.steps[0].error) and not report
    assert "not run in float64" in str(report) and "branches differently" in str(report)


def test_a_long_run_shows_its_fault_and_says_what_it_leaves_out():
    def code(v):
        for step in range(60):
            v = BALL.to_euclidean(BALL.from_euclidean(v * (30 if step == 30 else 1)))
        return v

    report = audit(code, features(1).to(F64))
    assert report.fault is report.steps[60]
    assert re.search(r"61 +from_euclidean +30.0 +100% .* <-", str(report))
    assert "of the 120 steps" in str(report) and len(str(report).splitlines()) < 40
