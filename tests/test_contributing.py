"""The guide for contributors, followed to the letter."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
GUIDE = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")


def test_the_files_and_the_targets_that_it_names_exist():
    for name in re.findall(r"[`(]((?:\w+/)+\w+\.(?:py|rst))[`)]", GUIDE):
        assert (ROOT / name).exists() or (ROOT / "hypermath" / name).exists(), name
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:\$ |`)make ([\w-]+)", GUIDE)) <= set(targets)


@pytest.mark.slow
def test_its_operation_gets_kernels_gradients_and_the_oracles_tests(tmp_path):
    for folder in ("hypermath", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL):
        with (tmp_path / name).open("a", encoding="utf-8") as file:
            file.write("\n" + code)
    files = [f"tests/manifolds/test_{name}.py" for name in ("properties", "routes", "derivatives")]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-k", "reflect", *files],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
    assert all(re.search(rf"{file}::.*reflect.* PASSED", run.stdout) for file in files)
