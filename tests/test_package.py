"""The package as a whole: its imports, its packaging, and its agreement with the peers."""

import importlib
import inspect
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch

import hypermath as hm
from hypermath._core import extras

from .peers import geoopt
from .support import arguments, close

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "module",
    ["", "nn.functional", *(name for name in hm.__all__ if inspect.ismodule(getattr(hm, name)))],
)
def test_every_public_name_has_an_example(module):
    holder = importlib.import_module(f"hypermath.{module}".rstrip("."))
    public = [getattr(holder, name) for name in holder.__all__]
    if holder is hm:
        public += [item for name, item in vars(hm.Manifold).items() if not name.startswith("_")]
        public += [importlib.import_module("hypermath.examples.clustering").HierarchicalAutoencoder]
    assert [item for item in public if callable(item) and ">>>" not in item.__doc__] == []


@pytest.mark.slow
def test_the_import_is_light_and_leaves_torch_alone():
    program = """
import sys, torch
def state():
    return torch.get_default_dtype(), torch.get_num_threads(), torch.get_rng_state().tolist()
before = state()
import hypermath
assert state() == before
heavy = {"scipy", "sklearn", "pandas", "matplotlib", "llvmlite", "torch._dynamo"}
heavy |= {"mpmath", "hypothesis"}
print(sorted(heavy & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_a_missing_extra_is_named_with_its_command(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match=r'matplotlib.*pip install "\.\[plot\]"'):
        hm.plot.disk(torch.zeros(1, 2), hm.PoincareBall())


def test_the_wheel_lists_every_package():
    found = {
        ".".join(("hypermath", *path.parent.relative_to(ROOT).parts)).replace(".hypermath", "")
        for folder in ("hypermath", "examples", "benchmarks")
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert (
        set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"])
        == found
    )


@pytest.mark.parametrize("name", ["dist", "expmap", "expmap0", "logmap", "transp"])
def test_geoopts_curvatures_convert_as_documented(name):
    pairs = (
        (hm.PoincareBall(2), geoopt.PoincareBall(2.0)),
        (hm.Lorentz(c=1 / 4), geoopt.Lorentz(k=4.0)),
    )
    for ours, theirs in pairs:
        inputs = arguments(ours, name)
        close(getattr(ours, name)(*inputs), getattr(theirs, name)(*inputs), 1e-5)


@pytest.mark.slow
def test_hyplls_curvature_converts_as_documented():
    balls, tensors = (
        pytest.importorskip(f"hypll.{name}") for name in ("manifolds.poincare_ball", "tensors")
    )
    theirs, v = balls.PoincareBall(balls.Curvature(1.0)), torch.tensor([[0.3, -0.4]])
    ours = hm.PoincareBall(torch.nn.functional.softplus(torch.tensor(1.0)))
    expected = theirs.expmap(tensors.TangentTensor(v, manifold=theirs, man_dim=1)).tensor
    close(ours.from_euclidean(2 * v), expected, 1e-6)
