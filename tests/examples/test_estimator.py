"""HierarchicalAutoencoder, and the command line as its shell."""

import math
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypermath.examples.clustering import HierarchicalAutoencoder, diffusion, scoring
from hypermath.examples.clustering.main import main as cluster
from hypermath.examples.clustering.scoring import tree_scores
from hypermath.examples.clustering.units import share_a_unit
from hypermath.examples.common.cli import InputError
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import hypermath as hm

from ..compatibility import release

CLASSES = np.arange(48) % 3
ROWS = np.random.default_rng(0).normal(size=(48, 3)) + 9 * np.eye(3)[CLASSES]
COLUMNS = "--name-column id --label-column kind"


def quick(**parameters):
    return HierarchicalAutoencoder(**{"random_state": 0, "epochs": 30} | parameters)


def with_quiet_columns(rows, count):
    return np.hstack([rows, 0.01 * np.random.default_rng(0).normal(size=(len(rows), count))])


def read_clusters(folder):
    return pd.read_csv(folder / "clusters.csv")


@pytest.mark.slow
def test_scikit_learns_checks():
    results = check_estimator(quick(n_clusters=3, epochs=5), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.quick_for("None")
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
    assert share_a_unit(rows) is shared


def test_flags_share_no_unit_with_a_count():
    rng = np.random.default_rng(0)
    flags = (rng.random((3, 12)) < 0.5)[CLASSES] ^ (rng.random((48, 12)) < 0.2)
    assert not share_a_unit(np.column_stack([flags, 4.0 * CLASSES]))


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.quick_for("50-15")
@pytest.mark.parametrize(("blobs", "size"), [(4, 50), (50, 15), (333, 9)])
def test_the_automatic_cut_finds_any_number_of_distant_groups(blobs, size):
    rng, space = np.random.default_rng(0), hm.Euclidean()
    points = rng.normal(size=(blobs, 16)).repeat(size, 0) + rng.normal(0, 0.05, (blobs * size, 16))
    tree = scoring.build_tree(torch.tensor(points), None, None)[0]
    assert scoring.best_cut(tree, points, space) == blobs


@pytest.mark.slow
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


def words(count=60, width=300):
    """Counts of words, of which each class has thirty of its own."""
    rng, classes = np.random.default_rng(0), np.arange(count) % 3
    own = np.arange(width) // 30 == classes[:, None]
    return rng.poisson(np.where(own, 0.5, 0.01)).astype(float), classes


@pytest.mark.parametrize(
    "parameters", [{"scaling": "shared"}, {"scaling": "columns"}, {"metric": "cosine"}]
)
def test_sparse_rows_give_the_result_of_dense_ones(parameters):
    rows, classes = words()
    rows[-1] = 0
    dense, thin = (quick(n_clusters=3, epochs=8, **parameters) for _ in range(2))
    dense.fit(rows), thin.fit(sparse.coo_matrix(rows))
    assert adjusted_rand_score(classes[:-1], thin.labels_[:-1]) > 0.8
    scaled = [model.network_.prepare(torch.tensor(rows)) for model in (dense, thin)]
    np.testing.assert_allclose(*scaled, atol=1e-4)
    for given in (rows, sparse.csc_array(rows), torch.tensor(rows).to_sparse()):
        np.testing.assert_allclose(thin.transform(given), thin.embedding_, atol=1e-5)
    for label, markers in thin.markers(3).items():
        assert {column // 30 for column in markers} == {np.median(classes[thin.labels_ == label])}


def test_sparse_rows_are_never_made_dense():
    rows = sparse.random_array((300, 200_000), density=5e-5, format="csr", rng=0)
    tracemalloc.start()
    try:
        model = quick(n_clusters=2, epochs=1).fit(rows)
        model.predict(rows), model.markers()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.2 * 8 * math.prod(rows.shape)


def test_the_cosine_ignores_each_rows_length():
    lengths = 2.0 ** np.random.default_rng(0).integers(-600, 600, (48, 1))
    expected, model = (quick(metric="cosine", epochs=3).fit(x) for x in (ROWS, ROWS * lengths))
    np.testing.assert_array_equal(model.embedding_, expected.embedding_)


def test_distances_stand_for_their_rows():
    distances, new = cdist(ROWS, ROWS), 9 * np.eye(3)
    model = quick(n_clusters=3, metric="precomputed").fit(pd.DataFrame(distances))
    of_rows = quick(n_clusters=3, scaling="shared", epochs=1).fit(ROWS).network_
    np.testing.assert_allclose(
        model.network_.prepare(cdist(new, ROWS)), of_rows.prepare(new), atol=1e-5
    )
    assert adjusted_rand_score(CLASSES, model.labels_) == 1
    assert model.predict(cdist(new, ROWS)).tolist() == model.labels_[:3].tolist()
    with pytest.raises(ValueError, match="no columns to mark"):
        model.markers()
    with pytest.raises(ValueError, match="expecting 48 features"):
        model.predict(new)


@pytest.mark.parametrize(
    ("rows", "metric", "message"),
    [
        (cdist(ROWS, ROWS), "euclidean", "metric='precomputed'"),
        (sparse.csr_array(cdist(ROWS, ROWS)), "cosine", "metric='precomputed'"),
        (abs(ROWS), "precomputed", "must be square"),
        (np.exp(-cdist(ROWS, ROWS)), "precomputed", "for similarities"),
        (np.triu(cdist(ROWS, ROWS)), "precomputed", "symmetric"),
        (-cdist(ROWS, ROWS), "precomputed", "Negative values"),
        (sparse.csr_array(cdist(ROWS, ROWS)), "precomputed", "must be dense"),
        (np.ones((9, 8, 8)), "cosine", "is for tables"),
    ],
)
def test_a_matrix_that_does_not_suit_the_metric_is_refused(rows, metric, message):
    with pytest.raises(ValueError, match=message):
        quick(metric=metric).fit(rows)


def test_a_new_cut_has_its_own_predictions_exemplars_and_markers():
    frame = pd.DataFrame(ROWS * [1, -1e3, 1], columns=list("abc")).assign(same=1.0)
    with pytest.raises(NotFittedError):
        quick().cut(2)
    model = quick(n_clusters=6).fit(frame)
    labels = model.cut(3)
    assert adjusted_rand_score(CLASSES, labels) == 1 and model.n_clusters_ == 3
    np.testing.assert_array_equal(model.predict(frame), labels)
    own = CLASSES == 1
    effect = (frame.b[own].mean() - frame.b[~own].mean()) / frame.b.std(ddof=0)
    assert model.markers(1)[labels[1]] == {"b": pytest.approx(effect)} and effect < -2
    assert [sorted(markers) for markers in model.markers(9).values()] == [list("abc")] * 3
    points = torch.from_numpy(model.embedding_)
    for label, members in model.exemplars(99).items():
        assert sorted(members) == np.flatnonzero(labels == label).tolist()
        apart = model.manifold_.cdist(points[members]).square().mean(1)
        assert apart[0] < apart.median() < apart[-1]
    assert model.cut(1).max() == 0 and model.markers() == {0: {}}
    assert len(model.exemplars(2)[0]) == 2 and model.cut(None).max() == 2
    with pytest.raises(ValueError, match="n_clusters == 49, must be <= 48"):
        model.cut(49)


def test_an_old_pickle_is_cut_again_and_says_why_it_has_no_markers():
    path = Path(__file__).parents[1] / "compatibility/release-0.2.0/HierarchicalAutoencoder.pickle"
    model = pickle.loads(path.read_bytes())[0]
    assert model.cut(4).max() == 3 and len(model.exemplars()) == 4
    assert clone(model).metric == "euclidean"
    with pytest.raises(ValueError, match="fit it again"):
        model.markers()


def test_the_command_writes_markers_that_a_loaded_run_finds_again(tmp_path):
    flags = "--clusters 3 --metric cosine"
    pd.DataFrame(ROWS, columns=["=1+1", "SEPT2", "c"]).to_csv(tmp_path / "in.csv", index=False)
    cluster(f"--input {tmp_path}/in.csv --out {tmp_path}/a --epochs 30 {flags}".split())
    written = pd.read_csv(tmp_path / "a/markers.csv").groupby("cluster").first()
    assert sorted(written.column) == ["'=1+1", "'SEPT2", "c"]
    assert (written["mean"] - written.mean_elsewhere).between(8, 10).all()
    loaded = HierarchicalAutoencoder.load(tmp_path / "a")
    assert loaded.metric == "cosine"
    assert [[*found] for found in loaded.markers(1).values()] == [
        [c.lstrip("'")] for c in written.column
    ]


@pytest.mark.slow
def test_the_command_takes_a_table_of_distances(tmp_path):
    names = [f"item {i}" for i in range(48)]
    frame = pd.DataFrame(cdist(ROWS, ROWS), pd.Index(names, name="id"), names)
    frame.to_csv(tmp_path / "all.csv"), frame.iloc[:3, ::-1].to_csv(tmp_path / "new.csv")
    flags = f"--input {tmp_path}/all.csv --name-column id --out {tmp_path}/a --clusters 3"
    with pytest.raises(InputError, match="--metric precomputed"):
        cluster(flags.split())
    cluster(f"{flags} --epochs 30 --metric precomputed".split())
    old = read_clusters(tmp_path / "a").cluster
    assert adjusted_rand_score(CLASSES, old) == 1
    flags = f"--model {tmp_path}/a --out {tmp_path}/b"
    cluster(f"--input {tmp_path}/new.csv --name-column id {flags}".split())
    assert read_clusters(tmp_path / "b").earlier_cluster.tolist() == old[:3].tolist()


def test_walks_on_a_sample_place_every_row(monkeypatch):
    monkeypatch.setattr(diffusion, "_WALKERS", 200)
    rows, classes = datasets.make_moons(600, noise=0.02, random_state=0)
    layout = diffusion.diffusion_coordinates(torch.tensor(rows).float(), 10)
    assert adjusted_rand_score(classes, scoring.cut(hierarchy.linkage(layout, "ward"), 2)) == 1


@pytest.mark.slow
def test_an_array_needs_no_package_but_scikit_learn():
    program = """
import sys
unused = "pandas matplotlib pooch tqdm filelock PIL mlxtend dendropy"
sys.modules.update(dict.fromkeys(unused.split()))
import numpy as np
from hypermath.examples.clustering import HierarchicalAutoencoder
model = HierarchicalAutoencoder(2, epochs=1).fit(rows := np.random.rand(20, 3))
model.predict(rows), model.exemplars(), model.markers()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_counts_of_words_get_tf_idf_weights():
    rows = words(150)[0]
    weighted = TfidfTransformer().fit_transform(rows)
    counted, given = (quick(n_clusters=3, epochs=1).fit(x) for x in (rows, weighted))
    assert (counted.scaling_, given.scaling_) == ("tf-idf", "shared")
    np.testing.assert_allclose(
        counted.network_.prepare(rows), given.network_.prepare(weighted), atol=1e-4
    )


def test_a_run_of_the_last_release_resumes(tmp_path):
    saved = torch.load(Path(__file__).parents[1] / "compatibility/release-0.2.0/run/checkpoint.pt")
    saved["settings"]["epochs"], saved["epochs"]["clustering"] = 400, 398
    torch.save(saved, tmp_path / "checkpoint.pt")
    release.FRAME.to_csv(tmp_path / "table.csv", index=False)
    cluster(f"--input {tmp_path}/table.csv --clusters 3 --out {tmp_path}".split())
    resumed = HierarchicalAutoencoder.load(tmp_path)
    assert resumed.epochs == 400 and len(resumed.markers()) == 3
