"""Every example trains under --compile and under --amp."""

import pytest
import torch
from hypermath.examples.classification.main import main as classify
from hypermath.examples.clustering.main import main as cluster
from hypermath.examples.common.cli import InputError
from hypermath.examples.generation.main import main as generate
from hypermath.examples.link_prediction.main import main as predict
from hypermath.examples.taxonomy.main import main as embed

from ..routes import Products
from .test_links import EDGES

SHORT = "--epochs 2 --batch-size 48"
TABLE = "--input {blobs} --name-column id --label-column kind --epochs 2"
RUNS = {
    "hcnn": (classify, f"--data {{bars}} --embedding-dim 8 {SHORT}"),
    "vae": (generate, f"--data {{bars}} --width 2 {SHORT}"),
    "clustering": (cluster, TABLE),
    "paper": (cluster, f"{TABLE} --recipe paper --pretrain-epochs 1"),
    "links": (predict, "{edges} --epochs 2"),
    "taxonomy": (embed, "--epochs 2 --dim 2"),
}


@pytest.fixture
def weights(bars, blobs, tmp_path):
    edges = tmp_path / "edges.csv"
    edges.write_text("".join(f"n{a},n{b}\n" for a, b in EDGES))

    def train(name, flag=""):
        (main, flags), out = RUNS[name], tmp_path / f"run{len(flag)}"
        main(f"{flags.format(bars=bars, blobs=blobs, edges=edges)} --out {out} {flag}".split())
        state = torch.load(out / "checkpoint.pt")["model"]
        return {key: x for key, x in state.items() if isinstance(x, torch.Tensor)}

    return train


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The .grad attribute")  # torch looks, and hides the warning
@pytest.mark.parametrize("name", RUNS)
def test_a_compiled_run_stores_what_a_plain_one_does(name, weights, monkeypatch):
    from torch._dynamo.testing import CompileCounter  # which takes seconds

    counter, compile_ = CompileCounter(), torch.compile
    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", lambda model: compile_(model, backend=counter))
    torch.testing.assert_close(weights(name, "--compile"), weights(name), atol=0.02, rtol=0.02)
    assert counter.frame_count > 0


@pytest.mark.quick_for("links")
@pytest.mark.parametrize("name", [name for name in RUNS if name != "taxonomy"])
def test_amp_takes_products_in_bfloat16_and_keeps_the_weights_in_float32(name, weights):
    with Products() as seen:
        state = weights(name, "--amp --epochs 1")
    assert torch.bfloat16 in seen.dtypes
    assert state and all(x.isfinite().all() and x.dtype != torch.bfloat16 for x in state.values())


@pytest.mark.slow
def test_amp_is_a_setting_of_the_run_and_compile_is_not(tmp_path):
    flags = f"--epochs 1 --dim 2 --out {tmp_path}"
    assert embed(flags.split()) == embed(f"{flags} --compile".split())
    with pytest.raises(InputError, match="differs in amp"):
        embed(f"{flags} --amp".split())
    with pytest.raises(InputError, match="--amp is for float32"):
        embed(f"{flags} --amp --dtype float64 --overwrite".split())
