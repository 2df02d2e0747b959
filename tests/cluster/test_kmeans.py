"""k-means on hyperbolic, flat and users' manifolds."""

import numpy as np
import pytest
import torch
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import hypermath as hm
from hypermath.cluster import KMeans, _kmeans, _lloyd

from ..sphere import Sphere, disguised
from ..support import F64, close

LABELS = torch.arange(60) % 4


def groups(manifold, radius, noise, dtype=F64):
    centres = manifold.from_euclidean(radius * torch.eye(4, dtype=F64))[LABELS]
    return manifold.mobius_add(centres, manifold.random_normal(60, 4, std=noise, dtype=F64)).to(
        dtype
    )


def assert_settled(fitted, x, manifold, tolerance=1e-9):
    means = [
        hm.stats.frechet_mean(x[fitted.labels_ == i], manifold) for i in range(fitted.n_clusters)
    ]
    close(fitted.cluster_centers_, torch.stack(means), tolerance)
    distances, nearest = fitted.transform(x).min(1)
    assert nearest.equal(fitted.labels_) and fitted.predict(x).equal(fitted.labels_)
    assert fitted.inertia_ == -fitted.score(x) == pytest.approx(distances.square().sum())


def test_centres_are_the_means_of_their_nearest_points(manifold):
    x = manifold.random_normal(80, 3, std=2, dtype=F64)
    assert_settled(KMeans(5, manifold, 0, n_init=2).fit(x), x, manifold)


@pytest.mark.parametrize("dtype", [torch.float32, F64])
@pytest.mark.parametrize("model", [hm.PoincareBall(), hm.Lorentz()])
def test_groups_far_out_are_found(model, dtype):
    fitted = KMeans(4, model, 0, n_init=2).fit(groups(model, 11, 0.3, dtype))
    assert adjusted_rand_score(LABELS, fitted.labels_) == 1
    assert fitted.cluster_centers_.dtype == dtype


@pytest.mark.parametrize("kind", [_lloyd.ByDistances, _lloyd.by_products])
def test_the_quick_rounds_do_not_overshoot_in_a_wide_cluster(kind):
    ball = hm.PoincareBall()
    x = ball.random_normal(200, 8, std=3, dtype=F64)
    rounds = kind(x, ball)
    cost = rounds.descend(rounds.x[:1], 0, 100, 1e-6).cost
    assert cost == pytest.approx(200 * hm.stats.frechet_variance(x, ball).item(), 1e-3)


def test_flat_space_gives_scikit_learns_result():
    x = groups(hm.Lorentz(store_time=False), 1.5, 0.3).numpy()
    ours, theirs = KMeans(4, hm.Euclidean(), 0).fit(x), cluster.KMeans(4, n_init=10, random_state=0)
    assert adjusted_rand_score(ours.labels_, theirs.fit_predict(x)) == 1
    assert isinstance(ours.labels_, np.ndarray) and ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize(
    "space",
    [Sphere(), disguised(hm.Lorentz()), hm.Product((hm.PoincareBall(), 2), (hm.Euclidean(), 1))],
    ids=["sphere", "disguised", "product"],
)
def test_the_small_interface_is_enough(space):
    x = space.random_normal(40, 3, std=0.4, dtype=F64)
    assert_settled(KMeans(3, space, 0, n_init=1).fit(x), x, space)


def test_half_precision_and_a_learnable_curvature():
    ball = hm.PoincareBall(learnable=True)
    x = groups(ball, 2, 0.1, torch.bfloat16)
    fitted = KMeans(4, ball, 0, n_init=2).fit(x)
    assert adjusted_rand_score(LABELS, fitted.labels_) == 1
    assert not fitted.cluster_centers_.requires_grad and fitted.transform(x).requires_grad


def test_an_empty_cluster_takes_the_point_that_is_served_worst():
    x, flat = torch.tensor([[0.0], [1.0], [9.0]]), hm.Euclidean()
    exact, quick = _lloyd.ByDistances(x, flat), _lloyd.by_products(x, flat)
    centres = torch.tensor([[2.0], [99.0]])
    close(_kmeans._exact_rounds(exact, exact.assign(centres), 9).centres, [[0.5], [9.0]])
    close(quick.descend(centres - quick.middle, 0, 9, 0).centres + quick.middle, [[0.5], [9.0]])


@pytest.mark.parametrize("space", [hm.PoincareBall(0.5), hm.Euclidean()], ids=str)
def test_touching_clusters_settle_with_few_exact_rounds(space, monkeypatch):
    x, rounds, assign = space.random_normal(4000, 5, dtype=F64), [], _lloyd.ByDistances.assign
    monkeypatch.setattr(_lloyd.ByDistances, "assign", lambda *a: rounds.append(1) or assign(*a))
    fitted = KMeans(7, space, 0, n_init=1).fit(x)
    assert len(rounds) <= 4
    assert_settled(fitted, x, space)


@pytest.mark.parametrize("space", [hm.Lorentz(store_time=False), hm.Euclidean()], ids=str)
def test_groups_that_a_product_cannot_tell_apart_are_found(space):
    far = torch.tensor([[1e10, 0.0], [1e10, 9.0], [-1e10, 0.0], [-1e10, 9.0]], dtype=F64)
    x = far[LABELS] + 0.1 * torch.randn(60, 2, dtype=F64)
    assert adjusted_rand_score(LABELS, KMeans(4, space, 0, n_init=3).fit_predict(x)) == 1


def test_what_cannot_be_done_is_said():
    with pytest.warns(RuntimeWarning, match="too few distinct points for 3 clusters, and fills 2"):
        assert KMeans(3, random_state=0).fit(np.eye(2).repeat(3, 0) / 2).inertia_ < 1e-30
    x = hm.PoincareBall().random_normal(300, 2)
    with pytest.warns(RuntimeWarning, match="raise max_iter"):
        KMeans(9, random_state=0, n_init=1, max_iter=1).fit(x)
    with pytest.raises(ValueError, match="at most the number of points; got 4"):
        KMeans(4).fit(x[:3])
    with pytest.raises(ValueError, match=r"x\[0\] lies outside the ball"):
        KMeans(1).fit(x).predict([[2.0, 0.0]])


def test_a_centre_that_a_shrinking_ball_has_left_outside_is_named():
    ball, x = hm.PoincareBall(learnable=True), torch.tensor([[0.0, 0.0], [0.1, 0.0], [0.9, 0.0]])
    means = KMeans(2, ball, 0).fit(x)
    ball.raw_c.detach().add_(1)
    with pytest.raises(ValueError, match="if c has changed since fit"):
        means.predict(x[:2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_repeated_rows_stop_the_fit_at_once(manifold, dtype):
    rows = torch.arange(600) % 6
    x = manifold.random_normal(6, 3, dtype=dtype)[rows]
    with pytest.warns(RuntimeWarning, match="for 8 clusters, and fills 6"):
        means = KMeans(8, manifold, 0).fit(x)
    assert means.n_iter_ == 1 and means.inertia_ == 0
    assert means.cluster_centers_[means.labels_].equal(x) and means.predict(x).equal(means.labels_)


@pytest.mark.filterwarnings("ignore:KMeans. x has too few distinct")
def test_rows_that_only_rounding_parts_do_not_keep_the_fit_going():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.2, (6, 3)).repeat(100, 0) * (1 + 2e-16 * rng.integers(2, size=(600, 3)))
    assert KMeans(30, random_state=0, n_init=1).fit(x).n_iter_ < 30
