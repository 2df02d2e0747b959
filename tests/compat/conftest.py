import pytest
import torch


@pytest.fixture(autouse=True)
def float64():
    """Both libraries keep a curvature in the default dtype."""
    torch.set_default_dtype(torch.float64)
    with torch.jit.optimized_execution(False):  # geoopt's TorchScript would take seconds to warm up
        yield
    torch.set_default_dtype(torch.float32)
