"""Estimators and statistics give the CPU's results, wherever their arguments lie."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from . import placement, pretend

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not pretend.IS_POSSIBLE, reason="needs backends written in Python"),
]


def test_each_call_works_in_each_setting():
    command = [sys.executable, "-m", placement.__name__]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert list(results) == list(placement.CALLS)
    faults = [
        f"{name}, {setting}:\n{fault}"
        for name, settings in results.items()
        for setting, fault in settings.items()
        if fault
    ]
    assert not faults, "\n".join(faults)
