"""geoopt, on any torch."""

from unittest import mock

import torch

# Torch 2.16 has dropped TorchScript, which geoopt's functions do not need and are slow to warm up.
with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
    import geoopt

__all__ = ["geoopt"]
