"""The benchmarks run, and their contenders do the same work."""

import gzip
import inspect
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypermath.benchmarks.speed_tables import table_of

import hypermath as hm
from hypermath.benchmarks import (
    decoders,
    device,
    gaps,
    knowledge,
    naive,
    peers,
    poincare_resnets,
    precision,
    twins,
    workloads,
)

from .peers import geoopt
from .support import close

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.fixture
def with_peers(monkeypatch):
    pytest.importorskip("hypll")
    monkeypatch.setattr(peers, "geoopt", lambda: geoopt)


@pytest.mark.slow
@pytest.mark.parametrize("model", [hm.PoincareBall, hm.Lorentz])
def test_the_peers_return_what_we_do_on_the_timed_inputs(model, with_peers):
    manifold = model(0.7)
    contenders = peers.operations(manifold, torch.float32)
    assert "geoopt" in contenders
    for known in contenders.values():
        for name in sorted(known.keys() & workloads.ARGUMENTS.keys()):
            inputs = workloads.arguments(manifold, name, (7, 3), "cpu")
            ours, theirs = getattr(manifold, name)(*inputs), known[name](*inputs)
            assert ours.shape == theirs.shape, name
            close(ours, theirs, 1e-4)


@pytest.mark.parametrize("manifold", [hm.PoincareBall(), hm.Lorentz()])
def test_the_textbook_forms_of_all_pairs_return_what_we_do(manifold):
    x, y = workloads.arguments(manifold, "dist", (20, 3), "cpu")
    for name, textbook in naive.all_pairs(manifold).items():
        inputs = manifold.to_euclidean(x) if name == "pairwise_busemann" else x, y
        close(textbook(*(x.double() for x in inputs)), getattr(manifold, name)(*inputs), 1e-4)


@pytest.mark.slow
def test_the_speed_benchmark_reports_each_part(tmp_path, monkeypatch, with_peers):
    parts, out = (
        ["large", "pairs", "contrastive", "scaling", "attention", "optimizers"],
        tmp_path / "speed.json",
    )
    flags = ["--shrink", "200", "--rounds", "1", "--no-memory", "--out", str(out)]
    monkeypatch.setattr(sys, "argv", ["speed.py", "--parts", *parts, *flags])
    runpy.run_path(str(BENCHMARKS / "speed.py"), run_name="__main__")
    results = json.loads(out.read_text())
    assert list(results) == ["hardware", *parts]
    assert set(results["large"][0]["ratios"]) == {"geoopt", "HypLL", "Euclidean", "product"}


@pytest.mark.slow
def test_the_precision_benchmark_writes_cases_and_plots(tmp_path):
    flags = ["--quick", "--operations", "dist", "--radii", "9", "--jobs", "1", "--out", tmp_path]
    subprocess.run([sys.executable, BENCHMARKS / "precision.py", *flags], check=True)
    cases = json.loads((tmp_path / "precision.json").read_text())["cases"]
    assert {case["dtype"] for case in cases} == {"float32", "float64"}  # the halves end sooner
    assert max(case["errors"]["hypermath"] / case["floor"] for case in cases) < 16
    assert len(list(tmp_path.glob("*.png"))) == 4


@pytest.mark.slow
def test_the_installed_precision_benchmark_measures_half_precision(tmp_path):
    flags = (
        "--quick --operations dist expmap --radii 1 --dtypes float16 bfloat16 --device cpu --jobs 1"
    )
    command = [sys.executable, "-m", "hypermath.benchmarks.precision", *flags.split()]
    result = subprocess.run(
        [*command, "--out", tmp_path], check=True, capture_output=True, text=True
    )
    cases = json.loads((tmp_path / "precision.json").read_text())["cases"]
    for dtype in (torch.float16, torch.bfloat16):
        own = [case for case in cases if f"torch.{case['dtype']}" == str(dtype)]
        assert max(case["errors"]["hypermath"] for case in own) > torch.finfo(dtype).eps / 8
        assert max(case["errors"]["hypermath"] / case["floor"] for case in own) < 16
    assert "100%" in result.stderr and "precision.json" in result.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--device nowhere", "no usable device"),
        ("--tolerance nan", "must be positive"),
        ("--dtypes float16 --radii 12", "no case is left"),
        (f"--out {__file__}/below", "--out cannot be made"),
    ],
)
def test_bad_flags_are_refused_before_any_work(flags, message, capsys):
    with pytest.raises(SystemExit):
        precision.main(flags.split())
    assert message in capsys.readouterr().err


def test_missing_peers_are_left_out_with_one_line(monkeypatch, capsys):
    monkeypatch.setattr(peers, "find_spec", lambda name: None)
    peers.say_who_is_missing()
    assert capsys.readouterr().out == "Not installed, and so left out: geoopt, HypLL.\n"
    assert peers.operations(hm.PoincareBall(), torch.float32) == {}


@pytest.mark.slow
def test_geoopt_is_left_out_on_a_torch_that_it_cannot_run_on(monkeypatch, capsys):
    pytest.importorskip("hypll")
    monkeypatch.delattr(torch.jit, "script", raising=False)
    peers.say_who_is_missing()
    assert capsys.readouterr().out.startswith("Left out: geoopt, which needs torch.jit.script.")
    assert list(peers.operations(hm.PoincareBall(), torch.float32)) == ["HypLL"]


@pytest.mark.slow
def test_each_poincare_resnets_timed_step_trains_all_of_its_matrices(monkeypatch):
    pytest.importorskip("hypll")
    networks = poincare_resnets.poincare_resnets("small")
    monkeypatch.setattr(poincare_resnets, "poincare_resnets", lambda size: networks)
    steps = poincare_resnets.poincare_steps("small", torch.randn(2, 3, 32, 32))
    assert list(steps) == ["hypermath", "HypLL", "Euclidean"]
    sizes = []
    for name, step in steps.items():
        weights = [getattr(p, "tensor", p) for p in networks[name].parameters() if len(p.shape) > 1]
        before = [weight.detach().clone() for weight in weights]
        step()
        assert not any(map(torch.equal, weights, before)), name
        sizes.append(sorted(map(torch.numel, weights)))
    assert sizes[0] == sizes[1] == sizes[2]


@pytest.mark.slow
def test_the_device_benchmark_passes_right_results_and_fails_wrong_ones(monkeypatch, capsys):
    flags = ["--device", "cpu", "--operations", "expmap0", "--minutes", "0"]
    monkeypatch.setattr(sys, "argv", ["device.py", *flags])
    device.main()
    assert capsys.readouterr().out.count("within the contract") == 2
    right = hm.Lorentz.expmap0
    monkeypatch.setattr(hm.Lorentz, "expmap0", lambda self, v: right(self, v * (1 + 1e-5)))
    with pytest.raises(SystemExit, match="miss the accuracy contract"):
        device.main()


def test_the_decoders_twin_generates_what_its_whole_pass_gives():
    twin, x, cache = decoders.FlatStack(8, 2, 2), torch.randn(2, 6, 8), decoders.FlatCache()
    with torch.no_grad():
        close(
            torch.cat([twin(z, True, cache) for z in x.split([4, 1, 1], 1)], 1), twin(x, True), 1e-5
        )
    assert decoders.validation_loss("hypermath", 20, 0, width=16, length=9) < 4


def public_names(module=hm, prefix=""):
    """A manifold's method goes by its own name, and the members of other classes by none."""
    for name in module.__all__:
        own = getattr(module, name)
        if inspect.ismodule(own) and name not in twins.UNTIMED:
            yield from public_names(own, f"{prefix}{name}.")
            continue
        yield prefix + name
        if isinstance(own, type) and issubclass(own, hm.RiemannianManifold):
            ours = (vars(base) for base in own.__mro__ if base.__module__.startswith("hypermath"))
            yield from (key for members in ours for key in members if not key.startswith("_"))


def test_each_public_name_is_timed_beside_a_twin():
    listed = [*twins.ENTRIES, *twins.THROUGH, *twins.UNTIMED]
    assert sorted(listed) == sorted(set(public_names()))
    assert set(twins.THROUGH.values()) <= twins.ENTRIES.keys()


def test_the_gaps_are_sorted_and_the_table_has_each_names_worst(monkeypatch):
    names = "dist", "nn.LorentzLinear", "optim.RiemannianSGD", "neighbors.knn"
    monkeypatch.setattr(gaps, "ENTRIES", {name: twins.ENTRIES[name] for name in names})
    results = gaps.report(200, 1, "cpu")
    medians = [result["gap"]["median"] for result in results]
    assert len(results) == 12 and medians == sorted(medians, reverse=True)
    table = table_of("gaps", results)
    assert sorted(row["Name"].strip("`") for row in table) == sorted(names)
    assert table[0]["Time"].startswith(f"{medians[0]:.2f}")


@pytest.mark.slow
def test_the_knowledge_benchmark_learns_a_symmetric_relation(tmp_path, monkeypatch, capsys):
    (tmp_path / "wn18rr").mkdir()
    forth = [f"a{k}\tlike\tb{k}" for k in range(60)]
    back = [f"b{k}\tlike\ta{k}" for k in range(60)]
    for name, lines in {
        "train": forth + back[:50],
        "valid": back[50:55],
        "test": back[55:],
    }.items():
        (tmp_path / "wn18rr" / f"{name}.tsv.gz").write_bytes(
            gzip.compress("\n".join(lines).encode())
        )
    flags = "--epochs 60 --batch-size 50 --negatives 10 --dimension 6 --lr 0.05 --data"
    monkeypatch.setattr(sys, "argv", ["knowledge.py", *flags.split(), str(tmp_path)])
    knowledge.main()
    found = re.findall(r"Test MRR: ([\d.]+)", capsys.readouterr().out)
    assert len(found) == 2 and min(map(float, found)) > 0.6  # chance gives 0.05
