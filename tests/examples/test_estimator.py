"""HierarchicalAutoencoder, and the command line as its shell."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypermath.examples.clustering import HierarchicalAutoencoder, scoring
from hypermath.examples.clustering.main import main as cluster
from hypermath.examples.clustering.scoring import tree_scores
from hypermath.examples.clustering.units import share_a_unit
from scipy.cluster import hierarchy
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import hypermath as hm

CLASSES = np.arange(48) % 3
ROWS = np.random.default_rng(0).normal(size=(48, 3)) + 9 * np.eye(3)[CLASSES]
COLUMNS = "--name-column id --label-column kind"


def quick(**parameters):
    return HierarchicalAutoencoder(**{"random_state": 0, "epochs": 30} | parameters)


def with_quiet_columns(rows, count):
    return np.hstack([rows, 0.01 * np.random.default_rng(0).normal(size=(len(rows), count))])


def read_clusters(folder):
    return pd.read_csv(folder / "clusters.csv")


def test_scikit_learns_checks():
    results = check_estimator(quick(n_clusters=3, epochs=5), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("manifold", [None, hm.Lorentz(0.5, learnable=True), hm.Klein(2.0)])
def test_it_finds_the_groups_and_gives_new_rows_the_old_clusters(manifold):
    model = quick(manifold=manifold).fit(ROWS)
    assert model.n_clusters_ == 3 and adjusted_rand_score(CLASSES, model.labels_) == 1
    points = torch.from_numpy(model.embedding_)
    assert points.dtype == torch.float32 and model.manifold_.check_point(points).all()
    np.testing.assert_array_equal(
        model.linkage_, hm.cluster.linkage(points, model.manifold_, "ward")
    )
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.transform(ROWS), model.embedding_)
    assert restored.predict(9 * np.eye(3)).tolist() == model.labels_[:3].tolist()
    if isinstance(manifold, hm.Lorentz):
        assert manifold.c.item() == pytest.approx(0.5) != model.manifold_.c.item()


def test_a_seed_repeats_in_any_mode_and_torchs_own_state_stays(capsys):
    state, first = torch.get_rng_state(), quick(epochs=2).fit(ROWS)
    assert torch.get_rng_state().equal(state)
    with torch.inference_mode():
        again = clone(first).fit(torch.tensor(ROWS))
    assert again.embedding_.equal(torch.from_numpy(first.embedding_))
    assert not np.allclose(quick(epochs=2, random_state=1).fit_transform(ROWS), first.embedding_)
    assert capsys.readouterr() == ("", "")


def test_a_frame_is_encoded_and_later_ones_are_read_by_name(capsys):
    frame = pd.DataFrame(ROWS * [1, 1000, 1], columns=list("abc"))
    frame = frame.assign(name=[f"row {i}" for i in range(48)], coat=np.array(list("xyz"))[CLASSES])
    frame.loc[5, "a"] = np.nan
    model = quick(n_clusters=3, verbose=True).fit(frame)
    assert adjusted_rand_score(CLASSES, model.labels_) == 1 and model.scaling_ == "columns"
    assert "1 gap filled" in capsys.readouterr().out
    np.testing.assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.labels_)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        np.testing.assert_array_equal(model.predict(frame.to_numpy()), model.labels_)
    with pytest.raises(ValueError, match="lacks columns that were fitted: b"):
        model.predict(frame.drop(columns="b"))


def test_images_in_any_layout_and_range_give_one_result():
    images = np.random.default_rng(0).integers(40, size=(32, 12, 10), dtype=np.uint8)
    images[::2, 5:8], images[1::2, :, 4:7] = 255, 255
    model = quick(n_clusters=2, epochs=10).fit(images)
    assert adjusted_rand_score(np.arange(32) % 2, model.labels_) == 1
    for other in (images[:, None], images[..., None], images / 255, 2.0 * images - 100):
        np.testing.assert_allclose(clone(model).fit_transform(other), model.embedding_, atol=1e-3)
    with pytest.raises(ValueError, match=r"0\.00392 times as bright"):
        model.predict(images / 255)
    assert model.predict(images // 100).shape == (32,)  # dark, but bytes too
    with pytest.raises(ValueError, match=r"shape \(1, 12, 10\), but those of X have \(1, 12, 9\)"):
        model.predict(images[..., :9])


@pytest.mark.parametrize(
    ("rows", "shared"),
    [
        (datasets.load_digits().data, True),
        (with_quiet_columns(datasets.load_iris().data, 20), True),
        (with_quiet_columns(datasets.make_blobs(400, 2, centers=4, random_state=5)[0], 10), True),
        (datasets.load_wine().data, False),
        (datasets.load_breast_cancer().data, False),
        (np.c_[ROWS, 1e4 * np.random.default_rng(1).normal(size=48)], False),
    ],
)
def test_quiet_columns_are_told_from_those_in_another_unit(rows, shared):
    assert share_a_unit(torch.from_numpy(rows)) is shared


def test_flags_share_no_unit_with_a_count():
    rng = np.random.default_rng(0)
    flags = (rng.random((3, 12)) < 0.5)[CLASSES] ^ (rng.random((48, 12)) < 0.2)
    assert not share_a_unit(torch.from_numpy(np.column_stack([flags, 4.0 * CLASSES])))


@pytest.mark.parametrize(
    ("sizes", "quiet", "seed"), [([60] * 4, 60, 3), *(([200, 20, 12, 8], 0, s) for s in (3, 6))]
)
def test_it_does_not_lose_to_ward_on_quiet_columns_or_uneven_groups(sizes, quiet, seed):
    rows, classes = datasets.make_blobs(sizes, 6, cluster_std=1.5, random_state=seed)
    rows = with_quiet_columns(rows, quiet)
    ours = tree_scores(quick(epochs=150).fit(rows).linkage_, classes, 4)
    wards = tree_scores(hierarchy.linkage(rows, "ward"), classes, 4)
    assert all(ours[score] >= wards[score] for score in ours)


def test_equal_rows_are_one_cluster():
    assert quick(epochs=2).fit_predict(np.ones((10, 2))).tolist() == [0] * 10


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": 49}, "n_clusters must be at most the number of items, 48"),
        ({"n_clusters": 2.5}, "n_clusters must be an instance of"),
        ({"n_neighbors": 48}, "n_neighbors must be less"),
        ({"lr": np.nan}, "lr must be finite and positive"),
        ({"scaling": "none"}, "scaling must be one of"),
        ({"manifold": "lorentz"}, "manifold must be a hyperbolic one"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quick(**parameters).fit(ROWS)


def test_the_command_line_gives_the_estimators_result_and_its_old_clusters(blobs, tmp_path):
    cluster(f"--input {blobs} {COLUMNS} --out {tmp_path}/a --epochs 30 --seed 2".split())
    frame = pd.read_csv(blobs)
    fitted = quick(n_clusters=3, random_state=2).fit(frame[list("abc")])
    loaded = HierarchicalAutoencoder.load(tmp_path / "a")
    old = read_clusters(tmp_path / "a").cluster
    np.testing.assert_allclose(loaded.embedding_, fitted.embedding_, atol=1e-6)
    assert old.tolist() == (fitted.labels_ + 1).tolist()
    np.testing.assert_array_equal(loaded.predict(frame[list("cba")]), fitted.labels_)
    for rows in ([4], [8, 2, 5, 1]):
        frame.iloc[rows].to_csv(blobs, index=False)
        out = tmp_path / f"{len(rows)}"
        cluster(f"--input {blobs} {COLUMNS} --model {tmp_path}/a --out {out}".split())
        assert read_clusters(out).earlier_cluster.tolist() == old[rows].tolist()


def test_a_checkpoint_of_format_1_opens_as_an_estimator(tmp_path):
    folder = Path(__file__).parents[1] / "compatibility" / "format-1"
    model, rows = (
        HierarchicalAutoencoder.load(folder / "clustering.pt"),
        np.load(folder / "rows.npy"),
    )
    np.testing.assert_allclose(model.transform(rows), np.load(folder / "embeddings.npy"), atol=1e-5)
    with pytest.raises(NotFittedError, match="has no tree"):
        model.predict(rows)
    shutil.copy(folder / "rows.npy", tmp_path / "checkpoint.pt")
    with pytest.raises(ValueError, match="is damaged"):
        HierarchicalAutoencoder.load(tmp_path)


@pytest.mark.parametrize(("blobs", "size"), [(4, 50), (50, 15), (333, 9)])
def test_the_automatic_cut_finds_any_number_of_distant_groups(blobs, size):
    rng, space = np.random.default_rng(0), hm.Euclidean()
    points = rng.normal(size=(blobs, 16)).repeat(size, 0) + rng.normal(0, 0.05, (blobs * size, 16))
    tree = scoring.build_tree(torch.tensor(points), None, None)[0]
    assert scoring.best_cut(tree, points, space) == blobs


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("units", [[1, 1, 1, 1], [1, 1e3, 1e-3, 1]])
def test_the_scale_of_a_table_changes_nothing(units, form):
    rows = (
        np.random.default_rng(0).normal(size=(30, 4)) + 9 * np.eye(4)[np.arange(30) % 3]
    ) * units
    expected = quick().fit(form(rows))
    for scale in (2.0**530, 2.0**-560):
        model = quick().fit(form(rows * scale))
        assert model.scaling_ == expected.scaling_
        np.testing.assert_allclose(model.embedding_, expected.embedding_, atol=1e-5)
