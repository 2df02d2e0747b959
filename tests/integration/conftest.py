import pytest
import torch


@pytest.fixture
def raw_memory():
    """Fill empty tensors with NaN, so that none passes for initialised by chance."""
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(before)
