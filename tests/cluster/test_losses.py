import math
from itertools import combinations

import pytest
import torch

import hypermath as hm
from hypermath.cluster import _losses, dasgupta_loss, lca_contrastive_loss

from ..support import F64, close, tensor


def test_dasgupta_loss_is_equations_1_and_4(manifold):
    x = manifold.random_normal(7, 3, dtype=F64).requires_grad_()
    w = 1 / (1 + manifold.cdist(x).detach())
    total = least = most = 2 * w.triu(1).sum()
    for triplet in combinations(range(7), 3):
        first, second = map(list, zip(*combinations(triplet, 2), strict=True))
        weights, shares = (
            w[first, second],
            (manifold.lca_depth(x[first], x[second]) / 0.3).softmax(0),
        )
        total = total + weights.sum() - weights @ shares
        least, most = least + weights.sum() - weights.max(), most + weights.sum() - weights.min()
    found = dasgupta_loss(x, manifold, temperature=0.3, normalize=False)
    close(found, total)
    close(*(torch.autograd.grad(loss, x)[0] for loss in (found, total)))
    close(dasgupta_loss(x, manifold, w.tril(), temperature=0.3), (total - least) / (most - least))


def test_sampled_triplets_are_distinct_uniform_and_seeded():
    drawn = _losses._triplets
    triplets = torch.cat([drawn(9, 5, None, "cpu") for _ in range(1000)]).sort().values
    kinds, counts = triplets.unique(dim=0, return_counts=True)
    assert kinds.equal(torch.combinations(torch.arange(5), 3))
    assert (counts - 900).abs().max() < 100
    ball = hm.PoincareBall()
    x = ball.random_normal(60, 2)
    first, second = (
        dasgupta_loss(
            x, ball, triplets=99, normalize=False, generator=torch.Generator().manual_seed(0)
        )
        for _ in "ab"
    )
    assert first == second
    close(first / dasgupta_loss(x, ball, triplets=10**6, normalize=False), 1, 0.1)


def test_equal_similarities_leave_nothing_to_regret(manifold):
    x = manifold.origin(5, 2).requires_grad_()
    loss = dasgupta_loss(x, manifold)
    assert loss == 0 and torch.autograd.grad(loss, x)[0].isfinite().all()


def test_contrastive_loss(manifold):
    """On a line, two points meet at the nearer one, or at the origin if that lies between them."""
    a, b = manifold.from_euclidean(tensor([[[1, 0], [3, 0], [-2, 0]], [[2, 0], [4, 0], [-1, 0]]]))
    depths = [[1, 1, 0], [2, 3, 0], [0, 0, 1]]
    odds = [sum(math.exp(4 * (d - row[own])) for d in row) for own, row in enumerate(depths)]
    close(lca_contrastive_loss(a, b, manifold, temperature=0.25), math.log(math.prod(odds)) / 3)
    with pytest.raises(ValueError, match="must both have the shape"):
        lca_contrastive_loss(a, b[:1], manifold)
    with pytest.raises(ValueError, match="at least 3"):
        dasgupta_loss(a[:2], manifold)


def test_its_own_similarities_carry_a_gradient_on_request():
    ball = hm.PoincareBall(0.7)
    x = ball.random_normal(6, 3, dtype=F64).requires_grad_()

    def loss(x, *similarities, **options):
        return hm.cluster.dasgupta_loss(x, ball, *similarities, temperature=0.5, **options)

    assert torch.autograd.gradcheck(lambda x: loss(x, detach_similarities=False), x)
    constant = torch.autograd.grad(loss(x, 1 / (1 + ball.cdist(x.detach()))), x)[0]
    close(torch.autograd.grad(loss(x), x)[0], constant)
