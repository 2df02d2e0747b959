"""The estimators inside scikit-learn's own checks and tools."""

import copy
import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import hypermath as hm
from hypermath.cluster import HypHC, KMeans, _metrics
from hypermath.decomposition import TangentPCA, _search
from hypermath.embedding import DiskMap
from hypermath.embedding._map import layout

# The checks draw arbitrary matrices, and in this model every row is a valid point.
SPACE = hm.Lorentz(store_time=False)
REDUCERS = [
    kind
    for name in hm.decomposition.__all__
    if inspect.isclass(kind := getattr(hm.decomposition, name))
]
EXCUSED = {
    "check_estimators_overwrite_params": "it compares the pickles of the manifold and of its copy, "
    "and a tensor's pickle holds its address; test_fit_leaves_the_parameters_alone stands in"
}
# check_estimator leaves these out, and scikit-learn runs them on its own estimators.
FRAME_CHECKS = [
    estimator_checks.check_dataframe_column_names_consistency,
    estimator_checks.check_get_feature_names_out_error,
    estimator_checks.check_transformer_get_feature_names_out,
    estimator_checks.check_transformer_get_feature_names_out_pandas,
    estimator_checks.check_set_output_transform,
    estimator_checks.check_set_output_transform_pandas,
    estimator_checks.check_global_output_transform_pandas,
]


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(_search, "_STARTS", 1)
    monkeypatch.setattr(_search, "_STEPS", 1)
    monkeypatch.setattr(layout, "_STEPS", 2)


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(12, 3))
    return pd.DataFrame(values, index=range(100, 112), columns=["a", "b", "c"])


@pytest.mark.quick_for("TangentPCA", "HypHC", "DiskMap0", "KMeans")
@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")  # it is optional here
@pytest.mark.parametrize(
    "estimator",
    [
        *(kind(1, SPACE) for kind in REDUCERS),
        HypHC(steps=1, n_init=1, batch_size=8, refine=False),
        DiskMap(),
        DiskMap(metric="cosine"),
        DiskMap(metric="precomputed"),
        KMeans(2, SPACE, n_init=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_check_estimator(estimator):
    results = estimator_checks.check_estimator(estimator, on_skip=None, on_fail=None)
    excused = EXCUSED if estimator.manifold is not None else {}
    failed = [r for r in results if r["status"] == "failed" and r["check_name"] not in excused]
    assert {r["check_name"]: r["exception"] for r in failed} == {}
    assert sum(r["status"] == "passed" for r in results) > 35


@pytest.mark.parametrize("kind", REDUCERS)
def test_fit_leaves_the_parameters_alone(kind, frame):
    estimator = kind(2, hm.Lorentz(0.7, learnable=True, store_time=False), random_state=0)
    before, state = estimator.get_params(), copy.deepcopy(estimator.manifold.state_dict())
    assert estimator.fit(frame).get_params() == before
    torch.testing.assert_close(estimator.manifold.state_dict(), state, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")  # they mix both
@pytest.mark.parametrize("check", FRAME_CHECKS)
@pytest.mark.parametrize(
    "estimator",  # the reducers share all of this code
    [TangentPCA(2, SPACE), DiskMap(), KMeans(2, SPACE, n_init=1)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_checks_of_names_and_containers(check, estimator):
    check(type(estimator).__name__, estimator)


def test_hyphc_checks_its_columns():
    estimator = HypHC(steps=2, batch_size=16, n_init=1, refine=False)
    estimator_checks.check_dataframe_column_names_consistency("HypHC", estimator)


@pytest.mark.parametrize("kind", REDUCERS)
@pytest.mark.parametrize("labels", [["a", "b", "c"], [0, 1, 2], ["a", 1, 2]])
def test_reordered_columns_are_refused(kind, labels, frame):
    frame.columns = labels
    fitted = kind(2, SPACE, random_state=0).fit(frame)
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(frame[labels[::-1]])


def test_names_that_cannot_be_compared_warn_and_a_new_fit_forgets_them(frame):
    fitted = TangentPCA(2, SPACE).fit(frame)
    with pytest.warns(UserWarning, match="fitted with feature names"):
        fitted.transform(frame.to_numpy())
    assert not hasattr(fitted.fit(frame.to_numpy()), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        fitted.transform(frame)


@pytest.mark.parametrize("kind", REDUCERS)
def test_a_pipeline_gives_frames(kind, frame):
    pipeline = make_pipeline(StandardScaler(), kind(2, SPACE, random_state=0))
    expected = pipeline.fit_transform(frame)
    result = clone(pipeline.set_output(transform="pandas")).fit_transform(frame)
    names = [f"{kind.__name__.lower()}{i}" for i in range(2)]
    pd.testing.assert_frame_equal(result, pd.DataFrame(expected, frame.index, names))
    assert list(pipeline.get_feature_names_out()) == names


def test_a_stored_time_is_named_and_tensors_ignore_the_global_setting():
    lorentz = hm.Lorentz()
    x, estimator = lorentz.random_normal(9, 3), TangentPCA(2, lorentz)
    with sklearn.config_context(transform_output="pandas"):
        assert isinstance(estimator.fit_transform(x), torch.Tensor)
        names = list(estimator.transform(x.numpy()))
    assert names == ["tangentpca_time", "tangentpca0", "tangentpca1"]
    with pytest.raises(ValueError, match="got 'numpy'"):
        estimator.set_output(transform="numpy")


def test_nullable_columns_are_numbers_and_text_is_not(frame):
    estimator = TangentPCA(2, SPACE)
    expected = estimator.fit_transform(frame)
    assert np.array_equal(estimator.fit_transform(frame.astype("Float64")), expected)
    with pytest.raises(TypeError, match=r"x must hold numbers.*'red'"):
        estimator.fit(frame.assign(colour="red"))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_hyphc_is_cross_validated(form):
    groups = np.arange(18) % 3
    similarities = form(1.0 * (groups[:, None] == groups))
    estimator = HypHC(0, steps=30, batch_size=128, n_init=1)
    scores = cross_validate(estimator, similarities, cv=KFold(2), error_score="raise")["test_score"]
    # A new leaf's 3 pairs lie under 2, 3 and 4 leaves, against 10 at the root and 2 as siblings.
    np.testing.assert_allclose(scores, (8 + 7 + 6) / (3 * 8))
    search = GridSearchCV(estimator.set_params(refine=False), {"steps": [1, 30]}, cv=2)
    assert search.fit(similarities).best_params_ == {"steps": 30}


def test_the_score_is_that_of_the_cheapest_place(monkeypatch):
    monkeypatch.setattr(_metrics, "_BLOCK", 20)
    rng, estimator = np.random.default_rng(0), HypHC()
    estimator.linkage_ = tree = hierarchy.linkage(rng.random((9, 2)), "average")
    rows = rng.random((5, 9)) ** 4
    by_size = np.column_stack([tree[:, :2], tree[:, 3], tree[:, 3]])
    sizes = squareform(hierarchy.cophenet(by_size)) + np.eye(9) + 1
    expected = (10 * rows.sum() - (rows @ sizes).min(1).sum()) / (8 * rows.sum())
    for given in (rows, sparse.coo_array(rows), torch.tensor(rows), torch.tensor(rows).to_sparse()):
        assert estimator.score(given) == pytest.approx(expected, 1e-12)
    assert estimator.score(0 * rows) == 0
    for bad, message in ((-rows, "at least 0"), (rows * np.nan, "NaN"), (rows.T, "9 columns")):
        with pytest.raises(ValueError, match=message):
            estimator.score(bad)


def test_pickles_of_format_1_gain_the_new_methods():
    path = Path(__file__).parent / "compatibility" / "format-1" / "objects.pickle"
    saved = pickle.loads(path.read_bytes())
    for estimator, expected in saved["reductions"]:
        result = estimator.set_output(transform="pandas").transform(saved["points"])
        np.testing.assert_allclose(result, expected, atol=1e-12)
        assert list(result) == list(estimator.get_feature_names_out())
    assert saved["hyphc"].score(np.eye(4)) == 1
