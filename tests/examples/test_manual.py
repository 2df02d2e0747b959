"""The README's code, and the example commands in the README and the manual.

``make docs`` runs the manual's Python.
"""

import argparse
import importlib
import re
import runpy
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = "\n".join(
    path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.rst"))]
)
COMMANDS = re.findall(
    r"^\s*(?:\$ )?python -m hypermath\.examples\.(\S+)([^#\n]*)", PAGES, re.MULTILINE
)


TABLES = {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/tables/*.rst")}
PROGRAMS = re.findall(
    r"python -m (hypermath\.(?:benchmarks\.\w+|examples\.clustering\.ablation))([^`#\n]*)",
    "\n".join([PAGES, *TABLES.values()]),
)


@pytest.mark.slow
def test_the_readmes_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    digits, geometry = {}, {}
    blocks = re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL)
    for code, names in zip(blocks, (geometry, digits), strict=True):
        exec(code, names)
    assert digits["model"].linkage_.shape == (1796, 4) and Path("disk.html").exists()
    assert geometry["tree"].shape == (99, 4)


@pytest.mark.slow
def test_the_commands_run_on_small_data(bars, blobs, tmp_path, monkeypatch):
    """In order, since one may use the model of another."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYPERMATH_DATA", str(bars))
    for name in ("animals.csv", "new.csv"):
        Path(name).write_text(blobs.read_text().replace("id,", "name,", 1))
    Path("edges.tsv").write_text("cat\tmammal\ndog\tmammal\nmammal\tanimal\n")
    Path("animals.nwk").write_text("((cat:1,lynx:2)felines:1,(dog:3,fox:1):2);")
    Path("friends.csv").write_text("".join(f"p{i},p{(i + 1) % 40}\n" for i in range(40)))
    Path("people.csv").write_text("".join(f"p{i},{i % 7},{i % 3}\n" for i in range(40)))
    assert len(COMMANDS) >= 6
    for program, flags in COMMANDS:
        module = importlib.import_module(f"hypermath.examples.{program}.main")
        shorter = ["--epochs", "1"] * (program != "clustering" or "--model" not in flags)
        shorter += ["--pretrain-epochs", "1"] * ("paper" in flags)
        assert module.main([*flags.split(), *shorter])["seconds"] > 0


@pytest.mark.parametrize("flag", sorted(set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", PAGES))))
def test_every_flag_in_the_docs_exists(flag):
    sources = [
        *ROOT.glob("examples/**/*.py"),
        *ROOT.glob("benchmarks/*.py"),
        ROOT / "tests/conftest.py",
    ]
    assert flag in ("--help", "--nproc-per-node") or any(
        f'"{flag}"' in s.read_text("utf-8") for s in sources
    )


class Parsed(Exception):
    pass


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(
    ("module", "flags"),
    [  # the search imports FAISS, which the quick tier does not install
        pytest.param(module, flags, marks=[pytest.mark.slow] * module.endswith(".search"))
        for module, flags in sorted(set(PROGRAMS))
    ],
)
def test_each_long_command_is_understood(module, flags, monkeypatch):
    parse = argparse.ArgumentParser.parse_known_args

    def only_parse(parser, *arguments):
        raise Parsed(parse(parser, *arguments)[1])

    monkeypatch.setattr(argparse.ArgumentParser, "parse_known_args", only_parse)
    monkeypatch.setattr(sys, "argv", [module, *flags.split()])
    with pytest.raises(Parsed, match=r"^\[\]$"):
        runpy.run_module(module, run_name="__main__")


def test_the_targets_and_the_extras_in_the_docs_exist():
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:\$ |`)make (\w+)", PAGES)) <= set(targets)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert set(re.findall(r'"(?:\.|hypermath)\[(\w+)\]', PAGES)) <= set(extras)


def test_no_python_block_escapes_the_doctests():
    assert not re.findall(r"code-block:: py|doctest: \+SKIP", PAGES)


def test_each_table_is_filled_and_stands_once():
    assert sorted(re.findall(r"include:: tables/(\S+)", PAGES)) == sorted(TABLES)
    assert all("python -m hypermath.benchmarks." in table for table in TABLES.values())
