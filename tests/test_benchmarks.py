"""The benchmarks run, and their contenders do the same work."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import hypermath as hm

from .support import close

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


@pytest.mark.parametrize("model", [hm.PoincareBall, hm.Lorentz])
def test_the_peers_return_what_we_do_on_the_timed_inputs(model):
    import peers
    import workloads

    manifold = model(0.7)
    contenders = peers.operations(manifold, torch.float32)
    assert "geoopt" in contenders
    for known in contenders.values():
        for name in sorted(known.keys() & workloads.ARGUMENTS.keys()):
            inputs = workloads.arguments(manifold, name, (7, 3), "cpu")
            ours, theirs = getattr(manifold, name)(*inputs), known[name](*inputs)
            assert ours.shape == theirs.shape, name
            close(ours, theirs, 1e-4)


def test_the_speed_benchmark_reports_each_part(tmp_path, monkeypatch):
    parts, out = ["large", "pairs", "scaling", "optimizers"], tmp_path / "speed.json"
    flags = ["--shrink", "200", "--rounds", "1", "--no-memory", "--out", str(out)]
    monkeypatch.setattr(sys, "argv", ["speed.py", "--parts", *parts, *flags])
    runpy.run_path(str(BENCHMARKS / "speed.py"), run_name="__main__")
    results = json.loads(out.read_text())
    assert list(results) == ["hardware", *parts]
    assert set(results["large"][0]["ratios"]) == {"geoopt", "HypLL", "Euclidean"}


def test_the_precision_benchmark_writes_cases_and_plots(tmp_path):
    flags = ["--quick", "--operations", "dist", "--radii", "9", "--jobs", "1", "--out", tmp_path]
    subprocess.run([sys.executable, BENCHMARKS / "precision.py", *flags], check=True)
    cases = json.loads((tmp_path / "precision.json").read_text())["cases"]
    assert {case["dtype"] for case in cases} == {"float32", "float64"}
    assert max(case["errors"]["hypermath"] / case["floor"] for case in cases) < 16
    assert len(list(tmp_path.glob("*.png"))) == 4
