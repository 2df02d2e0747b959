"""Which tests are quick.

A bare ``pytest`` runs the quick tier, and ``pytest -m slow`` the rest. Whatever a path or ``-k``
names runs whole, so ``pytest tests`` runs both.

A test is slow if it is marked so, or needs a browser or a full data set. Of a test with several
parameters, a few cases are quick, in which each parameter takes each of its values. The other
combinations are slow. Where each value is dear, the mark ``quick_for`` names the few to keep.
"""

import hashlib
import re
from collections import Counter, defaultdict

import pytest

QUICK = "not slow"
SLOW_FIXTURES = {"browser", "data"}
CHARTED = "klein", "half-space"
"""Their kernels are the dearest, so they are quick only in the sweeps over operations."""


def pytest_configure(config):
    option = config.option
    has_paths = config.args_source == pytest.Config.ArgsSource.ARGS
    if not (has_paths or option.keyword or option.markexpr or getattr(option, "lf", False)):
        option.markexpr = QUICK


def pytest_report_header(config):
    if config.option.markexpr == QUICK:
        return "the quick tier: name a file for all of its tests, or pass -m slow for the rest"


def pytest_ignore_collect(collection_path, config):
    """The quick tier does not import a file that is slow as a whole, nor the projects it needs."""
    if config.option.markexpr == QUICK and collection_path.match("test_*.py"):
        source = collection_path.read_text(encoding="utf-8")
        if re.search(r"^pytestmark = \[?\s*pytest\.mark\.slow\b", source, re.MULTILINE):
            return True


@pytest.hookimpl(tryfirst=True)  # before -m and -k choose
def pytest_collection_modifyitems(items):
    sweeps = defaultdict(list)
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames) or _is_left_out(item):
            item.add_marker(pytest.mark.slow)
        if hasattr(item, "callspec") and not item.get_closest_marker("slow"):
            sweeps[item.parent, item.originalname].append(item)
    for sweep in sweeps.values():
        quick = covering([item.callspec.params for item in sweep])
        for place, item in enumerate(sweep):
            if place not in quick:
                item.add_marker(pytest.mark.slow)


def _is_left_out(item):
    def is_for(*ids):
        return any(f"-{own}-" in f"-{item.callspec.id}-" for own in ids)

    if not hasattr(item, "callspec"):
        return False
    if mark := item.get_closest_marker("quick_for"):
        return not is_for(*mark.args)
    sweeps_operations = item.path.parent.name == "manifolds" and "name" in item.callspec.params
    return is_for(*CHARTED) and not sweeps_operations


def covering(cases):
    """The places of a few of these cases, in which each parameter takes each of its values."""
    values = [{(name, _identity(value)) for name, value in case.items()} for case in cases]
    lots, used, left = list(map(_lot, cases)), Counter(), set().union(*values)

    def rank(place):
        return -len(values[place] & left), lots[place], sum(used[own] for own in values[place])

    chosen = set()
    while left:
        best = min(range(len(cases)), key=rank)
        chosen.add(best)
        used.update(values[best])
        left -= values[best]
    return chosen


def _identity(value):
    return repr(value) if isinstance(value, str | int | float) else id(value)


def _lot(case):
    """By this an operation or a layer meets the same model in each test, and they share kernels."""
    name, model = case.get("name"), case.get("model", case.get("manifold"))
    if isinstance(name, str) and isinstance(model, str):
        return hashlib.sha256(f"{name} {model}".encode()).digest()
    return b""
