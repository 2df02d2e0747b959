"""The image and table examples, from their flags to their files."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypermath.examples.classification import evaluation
from hypermath.examples.classification import models as classifiers
from hypermath.examples.classification.main import main as classify
from hypermath.examples.clustering import ablation
from hypermath.examples.clustering.main import main as cluster
from hypermath.examples.clustering.recipes import _line_depths
from hypermath.examples.common.cli import InputError
from hypermath.examples.common.run import Run
from hypermath.examples.generation import models as vaes
from hypermath.examples.generation.main import main as generate

import hypermath as hm

from ..support import F64, close

COLUMNS = "--name-column id --label-column kind"
SHORT = "--epochs 4 --batch-size 16 --lr 0.03"


def test_clustering_images_writes_what_it_scored(bars, tmp_path):
    flags = f"--data {bars} --out {tmp_path} --manifold lorentz --learn-curvature --epochs 15"
    metrics = cluster(flags.split())
    points, labels, tree = (
        np.load(tmp_path / f"{name}.npy") for name in ("embeddings", "labels", "linkage")
    )
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert (
        metrics["nmi"]
        == metrics["ari"]
        == metrics["dendrogram_purity"]
        == hm.cluster.dendrogram_purity(tree, labels)
        == 1
    )
    assert points.dtype == np.float32 and metrics["curvature"] != 1
    np.testing.assert_allclose(
        hm.cluster.linkage(points, hm.Lorentz(metrics["curvature"]), "ward"), tree
    )
    assert torch.load(tmp_path / "checkpoint.pt", weights_only=True)["format_version"] == 2
    assert all((tmp_path / name).stat().st_size > 5000 for name in ("disk.png", "dendrogram.png"))


@pytest.mark.slow
def test_a_table_is_clustered_and_its_model_embeds_new_rows(blobs, tmp_path):
    assert cluster(f"--input {blobs} {COLUMNS} --out {tmp_path}/a --epochs 60".split())["nmi"] == 1
    with (tmp_path / "a/clusters.csv").open(encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)][:2] == ["'=0", "'=1"]
    assert "'=47':" in (tmp_path / "a/tree.nwk").read_text()
    reordered = [",".join(line.split(",")[::-1]) for line in blobs.read_text().splitlines()]
    for count in (1, 3):
        blobs.write_text("\n".join(reordered[: count + 1]))
        cluster(f"--input {blobs} {COLUMNS} --model {tmp_path}/a --out {tmp_path}/{count}".split())
        found, expected = (np.load(tmp_path / f"{name}/embeddings.npy") for name in (count, "a"))
        np.testing.assert_allclose(found, expected[:count], atol=1e-6)


@pytest.mark.slow
def test_a_broken_run_resumes_exactly_and_no_run_destroys_another(blobs, tmp_path, monkeypatch):
    flags = (
        f"--input {blobs} {COLUMNS} --recipe paper --pretrain-epochs 2 --epochs 3 --out {tmp_path}"
    )
    metrics, save = cluster(f"{flags}/whole".split()), Run.save
    assert {"single", "average", "complete", "spectral", "dasgupta_cost"} < metrics.keys()

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "save", save_and_stop)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                cluster(f"{flags}/broken".split())
    with pytest.raises(InputError, match="interrupted run"):
        cluster(f"--input {blobs} {COLUMNS} --model {tmp_path}/broken --out {tmp_path}/new".split())
    with pytest.raises(InputError, match="both the input and an output"):
        cluster(
            f"--input {tmp_path}/whole/embeddings.npy --out {tmp_path}/whole --overwrite".split()
        )
    cluster(f"{flags}/broken".split())
    assert np.array_equal(
        *(np.load(tmp_path / f"{name}/embeddings.npy") for name in ("whole", "broken"))
    )
    assert cluster(f"{flags}/whole".split()) == metrics
    with pytest.raises(InputError, match=r"differs in seed.*--overwrite"):
        cluster(f"{flags}/whole --seed 1".split())
    assert (
        cluster(f"{flags}/whole --seed 1 --manifold lorentz --overwrite".split())["manifold"]
        == "lorentz"
    )


@pytest.mark.slow
def test_the_geometry_ablation(blobs, tmp_path):
    results = ablation.main(
        f"--over geometry --seeds 1 --out {tmp_path} --input {blobs} {COLUMNS} --epochs 30".split()
    )
    assert [row["nmi"]["mean"] for row in results.values()] == [1, 1, 1]
    ball = hm.PoincareBall(0.7)
    x, y = ball.random_normal(2, 5, 3, dtype=F64)
    close(_line_depths(x, y, ball), ball.dist0(ball.project_to_geodesic(0 * y, x[:, None], y)))


@pytest.mark.slow
def test_a_bad_flag_is_one_line_before_any_output(tmp_path):
    command = [
        sys.executable,
        "-m",
        "hypermath.examples.clustering",
        "--curvature",
        "0",
        "--out",
        tmp_path / "out",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "--curvature: must be finite and positive" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.quick_for("hcnn")
@pytest.mark.parametrize("model", classifiers.MODELS)
def test_each_classifier_learns(model, bars, tmp_path):
    flags = f"--data {bars} --out {tmp_path} --model {model} --embedding-dim 8 {SHORT}"
    assert classify(flags.split())["accuracy"] == 1
    if model == "hecnn":
        metrics = classify(f"{flags} --attacks --hyperbolicity".split())
        assert len(metrics["attacks"]["pgd"]) == 3
        assert all(0 < metrics["hyperbolicity"][stage] < 1 for stage in evaluation.STAGES)


def test_resnet18_has_the_usual_size():
    assert sum(p.numel() for p in classifiers.resnet("resnet18", 3, 10).parameters()) == 11_173_962


@pytest.mark.parametrize("steps", [1, 7])
def test_an_attack_finds_the_worst_corner_of_its_box(steps):
    images, weights = torch.tensor([[0.5, 0.5, 0.98]]), torch.tensor([[-1.0, 0], [2, 0], [-3, 0]])
    close(
        evaluation.perturb(lambda x: x @ weights, images, torch.tensor([0]), 0.1, steps),
        [[0.6, 0.4, 1]],
        1e-6,
    )


@pytest.mark.quick_for("hybrid-poincare")
@pytest.mark.parametrize("model", vaes.MODELS)
def test_each_vae_trains_and_draws(model, bars, tmp_path):
    flags = f"--data {bars} --out {tmp_path} --model {model} --width 2 --fid-images 3 {SHORT}"
    metrics = generate(flags.split())
    assert metrics["reconstruction_mse"] < 0.1 and np.isfinite(metrics["elbo"])  # grey scores 0.24
    assert len(list(tmp_path.glob("fid/*/*.png"))) == 9 and len(list(tmp_path.glob("*.png"))) == 3


def test_the_fully_hyperbolic_prior_is_scaled_by_equation_35():
    close(vaes.VAE("hcnn", 3, 64, 25, 1, 1.0).prior().scale ** 2, [2.5 / 5] * 25, 1e-6)


# A gloo thread that is left can abort a finished process, and torchrun then stops the others.
LEAVES_NO_GLOO_THREAD = """
import pathlib, runpy, sys
runpy.run_module(sys.argv.pop(1), run_name="__main__")
for thread in pathlib.Path("/proc/self/task").glob("*/comm"):
    assert "gloo" not in thread.read_text()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "flags", "score"),
    [
        ("clustering", "--epochs 15", "nmi"),
        ("classification", SHORT, "accuracy"),
    ],
)
def test_under_torchrun(example, flags, score, bars, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    launch = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
    launch += " --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    (script := tmp_path / "launch.py").write_text(LEAVES_NO_GLOO_THREAD)
    command = (
        f"{launch} {script} hypermath.examples.{example} --data {bars} --out {tmp_path} {flags}"
    )
    subprocess.run([sys.executable, *command.split()], check=True, timeout=300)
    assert json.loads((tmp_path / "metrics.json").read_text())[score] == 1
