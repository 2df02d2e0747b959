import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform

import hypermath as hm

SPACE = hm.Lorentz(store_time=False)


def fit(similarities):
    return hm.cluster.HypHC(0, steps=1, batch_size=8, n_init=1, refine=False).fit(similarities)


def rows(count, width=4):
    return np.random.default_rng(0).normal(size=(count, width))


def assert_taken_as_points(x):
    times = np.sqrt(1 + (x * x).sum(1))
    distances = np.arccosh((np.outer(times, times) - x @ x.T).clip(1))
    expected = hierarchy.single(squareform(distances, checks=False))
    np.testing.assert_allclose(hm.cluster.linkage(x, SPACE, "single")[:, 2], expected[:, 2])


def hollow(matrix):
    return matrix - np.diag(np.diag(matrix))


@pytest.mark.parametrize("form", [np.asarray, torch.tensor, pd.DataFrame, np.ndarray.tolist])
def test_linkage_refuses_distances_given_as_points(form):
    distances = cdist(rows(6), rows(6))
    with pytest.raises(ValueError, match="x looks like a distance matrix"):
        hm.cluster.linkage(form(distances), SPACE)
    assert_taken_as_points(distances[::-1])  # as the message advises


def test_the_refusal_explains_why_distances_are_no_valid_points():
    x = torch.randn(30, 4)
    with pytest.raises(ValueError, match="x looks like a distance matrix"):
        hm.cluster.linkage(torch.cdist(x, x), hm.PoincareBall())  # with noise on the diagonal


def test_square_tables_of_points_pass_in_silence():
    distances = cdist(rows(6), rows(6))
    for x in (
        rows(6, 6),
        np.zeros((6, 6)),
        np.eye(6),
        1 - np.eye(6),
        -distances,
        np.triu(distances),
    ):
        assert_taken_as_points(x)


@pytest.mark.parametrize("form", [np.asarray, np.triu, sparse.csr_array])
@pytest.mark.parametrize(
    ("count", "width", "metric"),
    [
        (3, 2, "euclidean"),
        (6, 2, "cityblock"),
        (40, 500, "euclidean"),
        (8, 2, "sqeuclidean"),
        (30, 4, "sqeuclidean"),
        (100, 4, "cosine"),
    ],
)
def test_hyphc_refuses_distances_given_as_similarities(count, width, metric, form):
    distances = cdist(rows(count, width), rows(count, width), metric)
    with pytest.raises(ValueError, match=r"distance matrix.*1 / \(1 \+ d\)"):
        fit(form(distances))
    assert fit(distances + distances.max() * np.eye(count)).cost_ > 0  # as the message advises


def test_hyphc_refuses_measured_distances_that_break_the_triangle_inequality():
    noise = np.random.default_rng(1).lognormal(0, 0.3, (80, 80))
    with pytest.raises(ValueError, match="distance matrix"):
        fit(cdist(rows(80), rows(80)) * (noise + noise.T))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_similarity_that_rounding_took_under_zero_is_zero(form):
    same = 1.0 * (np.arange(9)[:, None] % 3 == np.arange(9) % 3)
    model = fit(form(np.where(same, 1, -1e-16)))
    assert np.array_equal(model.linkage_, fit(form(same)).linkage_)
    assert model.score(form(same - 1e-16)) == pytest.approx(model.score(same))


@pytest.mark.parametrize("width", [2, 50])
def test_similarities_pass_in_silence_even_with_a_zero_diagonal(width):
    x = rows(40, width)
    distances, noise = cdist(x, x), np.random.default_rng(1).random((40, 40))
    for similarities in (
        1 / (1 + distances),
        1 - cdist(x, x, "cosine") / 2,
        np.exp(-distances),
        distances < np.median(distances),
        noise + noise.T,
        np.ones((40, 40)),
        np.add.outer(np.arange(40), np.arange(40)) % 2,
    ):
        for given in (similarities, hollow(1.0 * similarities)):
            fitted = fit(given)
            sizes = hierarchy.cophenet(fitted.linkage_[:, [0, 1, 3, 3]])
            assert fitted.cost_ == pytest.approx(sizes @ squareform(given, checks=False))
