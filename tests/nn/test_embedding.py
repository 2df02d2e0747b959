import copy
import pickle

import pytest
import torch

import hypermath as hm

from ..support import HYPERBOLIC, ON_MODELS, close

ROWS = torch.arange(6)


@pytest.mark.parametrize("model", HYPERBOLIC)
def test_c_pushed_down_and_up_stays_positive_and_the_points_valid(model):
    manifold = HYPERBOLIC[model](learnable=True)
    table = hm.nn.Embedding(6, 3, manifold=manifold, std=3)
    optimizer = hm.optim.RiemannianAdam(table.parameters(), lr=1.0, betas=(0.9, 0.9))
    for sign, reached in ((1, lambda c: 0 < c < 0.01), (-1, lambda c: 1 < c < 1e4)):
        for _ in range(1000):
            optimizer.zero_grad()
            (sign * manifold.c).backward()
            optimizer.step()
        assert reached(manifold.c)
        assert manifold.check_point(table(ROWS)).all()


def test_the_riemannian_gradient_follows_a_learned_c():
    ball, x = hm.PoincareBall(learnable=True), torch.tensor([0.5, 0.0])
    close(ball.egrad2rgrad(x, torch.ones(2))[0], 0.140625)
    optimizer = torch.optim.SGD(ball.parameters(), 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        (ball.c - 2).square().backward()
        optimizer.step()
    close(ball.egrad2rgrad(x, torch.ones(2))[0], 0.0625, 1e-6)


def reloaded(table, empty):
    other = copy.deepcopy(table).to("meta")
    other = other.to_empty(device="cpu") if empty else other
    other.load_state_dict(copy.deepcopy(table.state_dict()), assign=not empty)
    return other


@pytest.mark.parametrize(
    "change",
    [
        copy.deepcopy,
        lambda table: pickle.loads(pickle.dumps(table)),
        lambda table: copy.deepcopy(table).double(),
        lambda table: reloaded(table, empty=True),
        lambda table: reloaded(table, empty=False),
    ],
)
def test_the_weight_keeps_its_manifold(manifold, change):
    table = hm.nn.Embedding(6, 3, manifold=manifold, std=1)
    other = change(table)
    assert type(other.weight) is hm.ManifoldParameter
    close(other(ROWS).float(), table(ROWS), 1e-6)
    manifold.dist0(other(ROWS)).sum().backward()
    hm.optim.RiemannianSGD([{"params": other.parameters(), "manifold": manifold}], 0.1).step()
    close(manifold.dist0(other(ROWS)).float(), manifold.dist0(table(ROWS)) - 0.1 / 0.7, 1e-5)


def test_from_pretrained_refuses_points_beyond_the_last_radius():
    points = torch.tensor([[1.0, 0.0], [1e12, 0.0]])
    with pytest.raises(ValueError, match=r"1 of 2 points, the first at \[1\].*wider dtype"):
        hm.nn.Embedding.from_pretrained(points, manifold=hm.Lorentz(store_time=False))


def test_from_pretrained_gives_back_its_points(manifold):
    points = manifold.random_normal(6, 3)
    table = hm.nn.Embedding.from_pretrained(points, manifold=manifold)
    close(table(ROWS), points, 1e-6)
    assert not table.weight.requires_grad


@ON_MODELS
def test_padding_and_refused_arguments(manifold):
    table = hm.nn.Embedding(6, 3, padding_idx=2, manifold=manifold)
    table(ROWS).sum().backward()
    assert manifold.dist0(table(ROWS)[2]) == 0 == table.weight.grad[2].abs().sum()
    with pytest.raises(ValueError, match="max_norm"):
        hm.nn.Embedding(6, 3, manifold=manifold, max_norm=1.0)


def test_a_subclass_with_a_c_of_its_own_is_stored_at_c_1():
    class Scheduled(hm.PoincareBall):
        c = property(lambda self: torch.tensor(4.0).double(), lambda self, c: None)

    ball = Scheduled()
    table = hm.nn.Embedding.from_pretrained(ball.random_normal(6, 3), manifold=ball)
    assert type(table.weight.manifold) is hm.PoincareBall and table.weight.manifold.c == 1


def test_a_table_assigned_in_inference_mode_trains():
    table = hm.nn.Embedding(6, 2, manifold=hm.Lorentz())
    state = copy.deepcopy(table.state_dict())
    with torch.inference_mode():
        table.load_state_dict(state, assign=True)
    table(ROWS).sum().backward()
    hm.optim.RiemannianSGD(table.parameters(), 0.1).step()
    assert (table.manifold.dist0(table(ROWS)) > 0.1).all()


def test_a_negative_padding_index_counts_from_the_end_as_in_torch():
    table = hm.nn.Embedding(4, 2, -1, manifold=hm.PoincareBall())
    table(torch.arange(4)).sum().backward()
    assert table.padding_idx == 3 and table.weight.grad.ne(0).all(1).tolist() == [1, 1, 1, 0]
