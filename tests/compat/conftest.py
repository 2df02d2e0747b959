import pytest
import torch


@pytest.fixture(autouse=True)
def float64():
    """Both libraries keep a curvature in the default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)
