"""The programs whose saved state lies in the ``format-*`` folders."""

import torch
from torch import nn

import hypermath as hm


def model():
    """One of every layer that has state."""
    lorentz, ball = hm.Lorentz(0.3, learnable=True), hm.PoincareBall(0.3)
    on = {"manifold": lorentz}
    return nn.Sequential(
        hm.nn.Embedding(8, 4, **on),
        hm.nn.LorentzLinear(4, 4, normalize=True, **on),
        hm.nn.LorentzUnflatten(1, (1, 2, 2), **on),
        hm.nn.LorentzConvTranspose2d(1, 2, 2, **on),
        hm.nn.LorentzBatchNorm2d(2, **on),
        hm.nn.LorentzConv2d(2, 2, 2, **on),
        hm.nn.LorentzFlatten(2, **on),
        hm.nn.LorentzConv1d(2, 2, 3, **on),
        hm.nn.LorentzBatchNorm1d(2, **on),
        hm.nn.LorentzFlatten(**on),
        hm.nn.LorentzMLR(4, 3, scale=2, **on),
        hm.nn.ExpMap(ball),
        hm.nn.PoincareLinear(3, 3, manifold=ball),
        hm.nn.PoincareMLR(3, 2, manifold=ball),
    ).double()


OPTIMIZERS = {
    "adam": lambda network: hm.optim.RiemannianAdam(network.parameters(), 0.05, amsgrad=True),
    "sgd": lambda network: hm.optim.RiemannianSGD(network.parameters(), 1e-4, momentum=0.9),
}


def step_and_predict(network, optimizer):
    optimizer.zero_grad()
    nn.functional.cross_entropy(network.train()(torch.arange(8)), torch.arange(8) % 2).backward()
    optimizer.step()
    return network.eval()(torch.arange(8)).detach()
