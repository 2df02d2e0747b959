import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.cluster.hierarchy import ClusterWarning
from scipy.spatial.distance import cdist

import hypermath as hm

SPACE = hm.Lorentz(store_time=False)


def fit(similarities):
    return hm.cluster.HypHC(0, steps=1, batch_size=8, n_init=1, refine=False).fit(similarities)


def rows(count, width=4):
    return np.random.default_rng(0).normal(size=(count, width))


def hollow(matrix):
    return matrix - np.diag(np.diag(matrix))


@pytest.mark.parametrize("form", [np.asarray, torch.tensor, pd.DataFrame, np.ndarray.tolist])
def test_linkage_warns_of_distances_given_as_points(form):
    distances = cdist(rows(6), rows(6))
    with pytest.warns(ClusterWarning, match="x looks like a distance matrix") as caught:
        assert hm.cluster.linkage(form(distances), SPACE).shape == (5, 4)
    assert caught[0].filename == __file__


def test_the_warning_explains_why_distances_are_no_valid_points():
    x = torch.randn(30, 4)
    with pytest.warns(ClusterWarning), pytest.raises(ValueError, match="outside the ball"):
        hm.cluster.linkage(torch.cdist(x, x), hm.PoincareBall())  # with noise on the diagonal


def test_square_tables_of_points_pass_in_silence():
    distances = cdist(rows(6), rows(6))
    for x in (rows(6, 6), np.zeros((6, 6)), np.eye(6), -distances, np.triu(distances)):
        assert hm.cluster.linkage(x, SPACE).shape == (5, 4)


@pytest.mark.parametrize("form", [np.asarray, np.triu, sparse.csr_array])
@pytest.mark.parametrize(
    ("count", "width", "metric"),
    [
        (3, 2, "euclidean"),
        (6, 2, "cityblock"),
        (40, 500, "euclidean"),
        (30, 4, "sqeuclidean"),
        (100, 4, "cosine"),
    ],
)
def test_hyphc_warns_of_distances_given_as_similarities(count, width, metric, form):
    distances = cdist(rows(count, width), rows(count, width), metric).clip(0)
    with pytest.warns(ClusterWarning, match=r"distance matrix.*1 / \(1 \+ d\)") as caught:
        fit(form(distances))
    assert caught[0].filename == __file__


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
            assert fit(given).linkage_.shape == (39, 4)
