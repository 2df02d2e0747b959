import gc
import os
from pathlib import Path

import matplotlib
import pytest
import torch
from hypothesis import settings

import hypermath as hm

from . import tiers
from .interpreter import interpret
from .routes import small_is_large
from .support import HYPERBOLIC

matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_configure(config):
    config.pluginmanager.register(tiers)
    if config.getoption("--triton"):
        interpret()


def pytest_addoption(parser):
    parser.addoption("--triton", action="store_true", help="run the GPU's kernels, interpreted")
    parser.addoption("--seed", type=int, default=0, help="of the accuracy tests and the NaN sweep")
    parser.addoption("--floors", type=float, default=16, help="the limit for float64")
    parser.addoption("--minutes", type=float, default=0, help="of CPU time for the property tests")
    parser.addoption("--whole-grid", action="store_true", help="leave out no accuracy case")


@pytest.fixture
def seed(request):
    return request.config.getoption("--seed")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=HYPERBOLIC)
def manifold(request):
    """Each model, at a c that no float holds exactly."""
    return HYPERBOLIC[request.param](0.7)


@pytest.fixture(params=[True, False], ids=["time", "space"])
def lorentz(request):
    return hm.Lorentz(0.7, store_time=request.param)


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return request.param


@pytest.fixture
def no_kernels():
    """For a test of the formulas on a few rows, where building kernels would take all the time."""
    with hm.reference_mode():
        yield


@pytest.fixture
def fast_paths():
    """Give all pairs of small sets the routes that large ones take."""
    with small_is_large():
        yield


@pytest.fixture(scope="session")  # set up before the examples' tests hide the variable
def data():
    if not os.environ.get("HYPERMATH_DATA"):
        pytest.skip("needs the full data sets; set HYPERMATH_DATA")
    return Path(os.environ["HYPERMATH_DATA"]).resolve()


def pytest_collection_finish():
    """Spare the garbage collector its walks over torch's objects and the collected tests."""
    gc.freeze()
    gc.set_threshold(20_000)
