"""``hm.fuse`` in the hands of someone who writes a model."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import hypermath as hm
from hypermath._engine.cpu.machine import Machine

from ..support import HYPERBOLIC, close
from .support import BF16, F32, F64, agrees, normal, same_bits, with_gradients


class Score(nn.Module):
    """That of a knowledge graph."""

    def __init__(self, manifold=None, n=5):
        super().__init__()
        self.manifold = hm.PoincareBall(0.7, learnable=True) if manifold is None else manifold
        self.stretch, self.margin = nn.Parameter(torch.rand(n) + 0.5), 0.25

    def forward(self, head, relation, tail, bias):
        m = self.manifold
        moved = m.mobius_add(m.from_euclidean(head * self.stretch), m.from_euclidean(relation))
        return bias - m.dist2(moved, m.from_euclidean(tail)) + self.margin


class Decorated(Score):
    @hm.fuse
    def forward(self, head, relation, tail, bias):
        return super().forward(head, relation, tail, bias)


class HoldsMethod(Score):
    def __init__(self):
        super().__init__()
        self.fast = hm.fuse(self.score)

    def score(self, *batch):
        return super().forward(*batch)

    def forward(self, *batch):
        return self.fast(*batch)


class HoldsModule(nn.Module):
    def __init__(self):
        super().__init__()
        self.fast = hm.fuse(Score())

    def forward(self, *batch):
        return self.fast(*batch)


def triples(rows=7, dtype=F64):
    return [*normal(3, rows, 5, dtype=dtype) / 3, normal(rows, dtype=dtype)]


@pytest.fixture
def builds(monkeypatch):
    done, build = [], Machine.build
    monkeypatch.setattr(Machine, "build", lambda *args: done.append(1) or build(*args))
    return done


@pytest.mark.parametrize("model", HYPERBOLIC)
def test_a_score_with_a_learned_curvature(model):
    score = Score(HYPERBOLIC[model](0.7, learnable=True))
    batch = triples(dtype=F32)
    actual = with_gradients(hm.fuse(score), batch, list(score.parameters()))
    with hm.reference_mode():
        exact = with_gradients(score, [x.double() for x in batch], list(score.parameters()))
    torch.testing.assert_close(actual, [x.float() for x in exact], rtol=2e-7, atol=1e-9)


def test_new_batch_sizes_and_numbers_need_no_new_kernel(builds):
    score = Score().double()
    fast, parameters = hm.fuse(score), list(score.parameters())
    for rows in (7, 9, 1, 0, 30):
        score.margin += 0.5
        with torch.no_grad():
            for parameter in parameters:
                parameter.add_(0.1)
        batch, before = triples(rows), len(builds)
        actual = with_gradients(fast, batch, parameters)
        assert len(builds) - before == {7: 2, 1: len(builds) - before}.get(rows, 0)
        with hm.reference_mode():
            torch.testing.assert_close(actual, with_gradients(score, batch, parameters))


def test_many_tails_for_each_head():
    head, relation, _, bias = triples()
    agrees(Score().double(), head[:, None], relation[:, None], normal(7, 4, 5), bias[:, None])


@pytest.mark.parametrize("rows", [(), (1,), (0,), (5,), (2, 1)])
def test_numbers_and_coordinates_broadcast_as_in_torch(rows):
    """With 5 rows, a number for each could pass for a coordinate."""

    def mixed(x, t):
        return x.sum(-1) * t, x * t[..., None], x.sum(-1, keepdim=True) + t.unsqueeze(-1)

    agrees(mixed, normal(*rows, 5), normal(*rows))


def test_a_number_a_row_without_keepdim_meets_the_last_axis():
    agrees(lambda x, t: (x / x.sum(-1), x.sum(-1, True) * t), normal(5, 5), normal(5))


def test_rows_without_coordinates():
    agrees(lambda x, s: ((x * s).sum(-1) + s[:, 0], x * s), normal(3, 0), normal(3, 1))


@pytest.mark.parametrize(
    "space",
    [hm.Euclidean(), hm.Product((hm.Lorentz(), 2), (hm.Euclidean(), 1), (hm.PoincareBall(), 2))],
    ids=["flat", "product"],
)
def test_other_manifolds(space):
    def function(u, v, t):
        x, y = space.from_euclidean(u), space.from_euclidean(v)
        return space.dist(space.geodesic(t, x, y), y), space.expmap(x, space.logmap(x, y) / 2)

    agrees(function, normal(4, 5) / 2, normal(4, 5) / 2, torch.rand(4, dtype=F64), tolerance=1e-9)


def test_numbers_as_arguments_of_operations():
    ball = hm.PoincareBall()

    def function(x, y, t):
        halfway = ball.geodesic(0.5, x, ball.mobius_scalar_mul(t, y))
        return ball.cone_energy(halfway, y, k=0.2), ball.check_point(x)

    agrees(function, normal(4, 3) / 5, normal(4, 3) / 5, normal(4), tolerance=1e-9)


def test_keywords_containers_and_masks():
    @hm.fuse
    def function(pair, *, keep, scale=2.0):
        gap = (pair["x"] - pair["y"]).square().sum(-1) * scale
        return {"gap": gap.masked_fill(~keep, 0), "near": gap < 9, "name": "gap", "none": None}

    pair, keep = {"x": normal(6, 3), "y": normal(3)}, torch.rand(6) < 0.5
    actual, expected = (f(pair, keep=keep, scale=1.5) for f in (function, function.__wrapped__))
    assert actual.pop("name") == expected.pop("name")
    torch.testing.assert_close(actual, expected)


def test_a_fused_function_inside_another_joins_its_kernel(builds):
    inner = hm.fuse(lambda x: x.exp().sum(-1))
    agrees(lambda x: inner(x) * inner(x * 2), normal(3, 5))
    assert len(builds) == 2


@pytest.mark.parametrize("create_graph", [False, True])
def test_an_unused_result_adds_no_gradient(create_graph):
    x = torch.zeros(3, requires_grad=True)
    used, _ = hm.fuse(lambda x: (x * 2, x.sqrt()))(x)
    (found,) = torch.autograd.grad(used.sum(), x, create_graph=create_graph)
    same_bits(found, torch.full((3,), 2.0))


def test_gradients_stop_where_the_function_stops_them():
    weight = normal(5).requires_grad_()

    def function(x):
        with torch.no_grad():
            size = (x * weight).norm(dim=-1, keepdim=True)
        return x * weight / size, size, x.detach() * 2

    agrees(function, normal(3, 5), parameters=[weight])


def test_changes_in_place_that_a_kernel_would_miss_are_refused():
    def reuses(x):
        scale = torch.ones(3)
        first = x * scale
        return first + x * scale.mul_(2)

    def hides(x):
        y = x * 2
        with torch.no_grad():
            y.clamp_(0, 1)
        return y

    for function in (reuses, hides):
        with pytest.raises(ValueError, match="in place"):
            hm.fuse(function)(torch.ones(3))


def test_a_value_that_is_left_behind_cannot_be_used():
    kept = []
    hm.fuse(lambda x: kept.append(x * 2))(torch.ones(3))
    with pytest.raises(ValueError, match="return it instead"):
        kept[0] + 1
    with pytest.raises(ValueError, match="left behind"):
        hm.fuse(lambda x: x + kept[0])(torch.ones(3))


@pytest.fixture(scope="module")
def scoring():
    score = Score().double()
    return hm.fuse(score), score


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(scoring, mode):
    fast, _ = scoring
    with mode():
        batch = triples()
        result = fast(*batch)
    assert not result.requires_grad
    same_bits(result, fast(*[x.clone() for x in batch]).detach())


def test_under_autocast():
    ball, (x, y) = hm.PoincareBall(), normal(2, 4, 3, dtype=BF16) / 4
    with torch.autocast("cpu"):
        same_bits(hm.fuse(ball.dist)(x, y), ball.dist(x, y))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(scoring, reentrant):
    fast, batch = scoring[0], [x.requires_grad_() for x in triples()]
    checkpoint(fast, *batch, use_reentrant=reentrant).sum().backward()
    same_bits([x.grad for x in batch], list(torch.autograd.grad(fast(*batch).sum(), batch)))


def test_derivatives_of_every_kind(scoring):
    (fast, score), batch = scoring, [x.requires_grad_() for x in triples(2)]
    options = {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(fast, batch, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(fast, batch, **options)
    close(torch.func.vmap(fast)(*batch), score(*batch))
    close(torch.func.jacrev(fast)(*batch), torch.func.jacrev(score)(*batch))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Decorated, HoldsMethod, HoldsModule])
def test_compile_and_export_run_the_function(kind):
    model, batch = kind().double(), triples()
    with hm.reference_mode():
        expected = model(*batch)
    close(torch.compile(model, fullgraph=True, backend="eager")(*batch), expected)
    close(torch.export.export(model, tuple(batch)).module()(*batch), expected)


@pytest.mark.parametrize("kind", [Decorated, HoldsMethod, HoldsModule])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_model_uses_its_own_parameters(kind, duplicate):
    model, batch = kind().double().eval(), triples()
    with torch.no_grad():
        before, twin = model(*batch), duplicate(model)
        assert len([parameter.add_(0.3) for parameter in model.parameters()]) == 2
        same_bits(twin(*batch), before)
        assert not torch.equal(model(*batch), before)
    assert not any(module.training for module in twin.modules())


def plain(x):
    return x * 2


@hm.fuse
def decorated(x):
    return x * 3


def test_functions_can_be_pickled():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(hm.fuse(plain)))(torch.ones(2)).tolist() == [2, 2]
    assert b"._fuse" not in pickle.dumps(hm.fuse(plain))  # the file may move
