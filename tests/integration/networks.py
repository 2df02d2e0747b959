"""Small models in which several layers share a manifold."""

import torch
from torch import nn

import hypermath as hm


def head(c=0.7, learnable=True):
    """Three paths to one manifold. The weights do not depend on c."""
    torch.manual_seed(0)
    lorentz = hm.Lorentz(c, learnable)
    model = nn.Sequential(
        hm.nn.ExpMap(lorentz),
        hm.nn.LorentzLinear(4, 3, manifold=lorentz),
        hm.nn.LorentzMLR(3, 2, manifold=lorentz),
    )
    return shaken(model)


def shaken(model):
    """With every weight away from its initial value, as after training."""
    with torch.no_grad():
        for parameter in model.parameters():
            if not isinstance(parameter, hm.ManifoldParameter):
                parameter.add_(0.2 * torch.randn_like(parameter))
    return model


def converted_cnn():
    cnn = nn.Sequential(
        nn.Conv2d(2, 3, 3, padding=1),
        nn.BatchNorm2d(3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(3, 2),
    )
    model = shaken(hm.nn.to_lorentz(cnn, hm.Lorentz(0.7, store_time=False), head="6"))
    model(torch.randn(8, 2, 4, 4))  # moves the running statistics
    return model.eval()


BATCH_NORMS = {
    "LorentzBatchNorm1d": (hm.Lorentz, (8, 3)),
    "LorentzBatchNorm2d": (hm.Lorentz, (4, 3, 2, 2)),
    "PoincareBatchNorm2d": (hm.PoincareBall, (4, 3, 2, 2)),
}


def normalizer(name):
    """A model that ends in this batch norm, and three batches for it."""
    make, shape = BATCH_NORMS[name]
    manifold = make(0.7)
    norm = getattr(hm.nn, name)(3, manifold=manifold)
    batches = [0.5 * torch.randn(shape) + 0.3 for _ in range(3)]
    return nn.Sequential(hm.nn.ExpMap(manifold, dim=1), norm), batches
