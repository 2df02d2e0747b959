import copy
import io
import math
import pickle
from functools import partial

import pytest
import torch
from torch import nn

import hypermath as hm
from hypermath.optim import RiemannianAdam, RiemannianSGD

from ..peers import geoopt
from ..support import F64, close

BOTH = pytest.mark.parametrize(
    "make",
    [partial(RiemannianSGD, momentum=0.9), partial(RiemannianAdam, amsgrad=True)],
    ids=["sgd", "adam"],
)


def run(optimizer, loss, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        optimizer.step(lambda: loss().backward())


@pytest.mark.parametrize(
    ("ours", "twin", "options"),
    [
        (RiemannianAdam, torch.optim.Adam, {}),
        (
            RiemannianAdam,
            torch.optim.Adam,
            {"weight_decay": 0.1, "amsgrad": True, "maximize": True},
        ),
        (
            partial(RiemannianAdam, decoupled_weight_decay=True),
            torch.optim.AdamW,
            {"weight_decay": 0.1},
        ),
        (RiemannianSGD, torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        (RiemannianSGD, torch.optim.SGD, {"momentum": 0.5, "dampening": 0.3, "maximize": True}),
    ],
)
def test_they_equal_their_twins_on_ordinary_parameters_and_along_a_line(
    ours, twin, options, manifold
):
    start = torch.randn(3, 1, dtype=F64)
    theirs, plain = ([nn.Parameter(row.clone()) for row in start] for _ in range(2))
    points = hm.ManifoldParameter(manifold.from_euclidean(start), manifold)
    run(twin(theirs, 0.05, **options), lambda: torch.stack(theirs).sin().sum(), 10)

    def loss():
        return torch.stack(plain).sin().sum() + manifold.to_euclidean(points).sin().sum()

    run(ours([*plain, points], 0.05, **options), loss, 10)
    assert torch.stack(plain).equal(torch.stack(theirs))
    close(manifold.to_euclidean(points), torch.stack(theirs))


def test_momentum_is_carried_by_parallel_transport(manifold):
    x, targets = manifold.random_normal(2, 4, 3, dtype=F64)
    parameter = hm.ManifoldParameter(x.clone(), manifold)
    address, velocity = parameter.data_ptr(), 0
    run(
        RiemannianSGD([parameter], 0.1, 0.9),
        lambda: manifold.dist2(parameter, targets.flip(0)).sum() + parameter.sum(),
        6,
    )
    for _ in range(6):
        gradient = manifold.egrad2rgrad(x, torch.ones_like(x)) - 2 * manifold.logmap(
            x, targets.flip(0)
        )
        velocity = 0.9 * velocity + gradient
        moved = manifold.expmap(x, -0.1 * velocity)
        x, velocity = moved, manifold.transp(x, moved, velocity)
    close(parameter.data, x, 1e-8)
    assert parameter.data_ptr() == address


@BOTH
def test_a_saved_run_continues_exactly(make, manifold):
    def setup():
        torch.manual_seed(0)
        model = nn.ParameterList(
            [nn.Parameter(manifold.random_normal(4, 3)), nn.Parameter(torch.ones(3))]
        )
        optimizer = make(
            [{"params": [model[0]], "manifold": manifold}, {"params": [model[1]], "lr": 0.01}], 0.1
        )
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

        def train(steps):
            for _ in range(steps):
                run(
                    optimizer,
                    lambda: (manifold.to_euclidean(model[0]) - model[1]).square().sum(),
                    1,
                )
                scheduler.step()

        return (model, optimizer, scheduler), train

    (unbroken, *_), train = setup()
    train(10)
    (first, train), buffer = setup(), io.BytesIO()
    train(5)
    torch.save([part.state_dict() for part in first], buffer)
    second, train = setup()
    for part, state in zip(
        second, torch.load(io.BytesIO(buffer.getvalue()), weights_only=True), strict=True
    ):
        part.load_state_dict(state)
    train(5)
    assert all(a.equal(b) for a, b in zip(unbroken, second[0], strict=True))
    assert manifold.check_point(unbroken[0]).all()


@BOTH
def test_sparse_steps_equal_dense_ones_and_touch_only_their_rows(make, manifold, device):
    dense = hm.nn.Embedding(8, 3, manifold=manifold, std=1, dtype=F64, device=device)
    sparse, start = copy.deepcopy(dense), dense.weight.detach().clone()
    sparse.sparse, rows = True, torch.tensor([[1, 4, 4], [6, 1, 6]], device=device)
    for table in (dense, sparse):
        run(
            make(table.parameters(), 0.1), lambda table=table: manifold.dist2(*table(rows)).sum(), 5
        )
    close(sparse.weight.data, dense.weight.data)
    assert (sparse.weight != start).any(1).nonzero().flatten().tolist() == [1, 4, 6]


def test_ordinary_sparse_gradients_step_as_in_sparse_adam():
    ours = nn.Embedding(5, 2, sparse=True)
    theirs = copy.deepcopy(ours)
    for table, make in ((ours, RiemannianAdam), (theirs, torch.optim.SparseAdam)):
        run(
            make(table.parameters(), 0.1),
            lambda table=table: table(torch.tensor([1, 3])).sin().sum(),
            4,
        )
    assert ours.weight.equal(theirs.weight)


@BOTH
def test_huge_steps_leave_the_points_finite_and_valid(make, manifold):
    x, targets = (
        hm.ManifoldParameter(manifold.random_normal(16, 4), manifold),
        manifold.random_normal(16, 4),
    )
    signs = torch.tensor([1, -1]).repeat(8)
    optimizer = make([x], 50.0)
    run(optimizer, lambda: (signs * manifold.dist2(x, targets)).sum(), 100)
    assert manifold.check_point(x).all()
    assert all(value.isfinite().all() for value in optimizer.state[x].values())


@BOTH
def test_no_value_is_read_on_the_host(make, manifold):
    x = hm.ManifoldParameter(manifold.origin(4, 3, device="meta"), manifold)
    optimizer = make([x], 0.1, weight_decay=0.1)
    run(optimizer, lambda: manifold.dist0(x).sum(), 2)
    assert any(value.is_meta for value in optimizer.state[x].values())


def test_a_module_of_one_manifold_parameter_survives_copies_and_casts():
    module, ball = nn.Module(), hm.PoincareBall(0.3)
    module.x = hm.ManifoldParameter(torch.tensor([0.5, 0.0]), ball)
    for other in (
        copy.deepcopy(module),
        pickle.loads(pickle.dumps(module)),
        copy.deepcopy(module).to(F64),
    ):
        assert type(other.x) is hm.ManifoldParameter and other.x.manifold.c == 0.3
        run(RiemannianSGD(other.parameters(), 0.25), lambda other=other: ball.dist0(other.x), 1)
        close(ball.dist0(other.x).float(), ball.dist0(module.x) - 0.25, 1e-6)


def test_bad_parameters_and_settings_are_refused():
    with pytest.raises(ValueError, match="Embedding"):
        hm.ManifoldParameter(torch.zeros(2), hm.PoincareBall(learnable=True))
    with pytest.raises(ValueError, match="outside the ball"):
        RiemannianAdam([{"params": [nn.Parameter(torch.ones(2))], "manifold": hm.PoincareBall()}])
    free = [hm.ManifoldParameter(torch.ones(2), hm.Lorentz(learnable=True, store_time=False))]
    with pytest.raises(ValueError, match="lr"):
        RiemannianSGD(free, -1)
    with pytest.raises(ValueError, match="betas"):
        RiemannianAdam(free, betas=(0.9, 1))


@pytest.mark.parametrize(
    "make",
    [
        RiemannianSGD,
        partial(RiemannianSGD, momentum=0.9, weight_decay=0.1),
        RiemannianAdam,
        partial(RiemannianAdam, weight_decay=0.1, decoupled_weight_decay=True),
    ],
)
@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1)])
def test_a_tensor_lr_steps_as_a_number_does_and_follows_a_scheduler(make, shape):
    space = hm.Product((hm.PoincareBall(0.7), 2), (hm.Euclidean(), 1))
    start, results = space.random_normal(4, 3, dtype=F64), []
    for lr in (0.125, torch.full(shape, 0.125, dtype=F64)):
        x, plain = hm.ManifoldParameter(start.clone(), space), nn.Parameter(start.clone())
        optimizer = make([x, plain], lr)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        for _ in range(3):
            run(optimizer, lambda x=x, plain=plain: (x * plain).sum(), 1)
            scheduler.step()
        results.append(torch.cat([x, plain]))
    assert optimizer.param_groups[0]["lr"] is lr and lr == 0.125 / 8
    close(*results, 1e-14)


@BOTH
def test_a_bad_tensor_lr_is_refused(make):
    for lr, message in (torch.ones(2), "one number"), (torch.tensor(-1.0), "at least 0"):
        with pytest.raises(ValueError, match=message):
            make([nn.Parameter(torch.ones(2))], lr)


@BOTH
def test_points_on_another_librarys_manifold_take_no_euclidean_steps(make):
    x = geoopt.ManifoldParameter(torch.tensor([0.5, 0.0]), geoopt.PoincareBall())
    with pytest.raises(TypeError, match=r"PoincareBall of geoopt.*hm\.ManifoldParameter"):
        make([x])
    ball, flat = hm.PoincareBall(), geoopt.ManifoldParameter(torch.ones(1))
    optimizer = make([{"params": [x], "manifold": ball}, {"params": [flat]}], 0.25)
    run(optimizer, lambda: ball.dist0(x) + flat, 1)
    close(torch.stack([ball.dist0(x), flat[0]]), [math.log(3) - 0.25, 0.75], 1e-6)
