"""Accuracy, clean and under attack, and how tree-like each block's features are."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

import hypermath as hm

from .resnet import STAGES

Classifier = Callable[[Tensor], Tensor]

EPSILONS = 0.8, 1.6, 3.2  # in 255ths, as in the paper's Table 2
_PGD_STEPS = 7
_BATCH = 250
_HYPERBOLICITY_IMAGES = 1000


def perturb(
    classify: Classifier, images: Tensor, labels: Tensor, epsilon: float, steps: int
) -> Tensor:
    """Raise the loss within ``epsilon`` a pixel: FGSM with one step, and PGD with more."""
    size = min(epsilon, 2.5 * epsilon / steps)
    attacked = images
    for _ in range(steps):
        attacked = attacked.detach().requires_grad_()
        loss = functional.cross_entropy(classify(attacked), labels, reduction="sum")
        attacked = attacked + size * torch.autograd.grad(loss, attacked)[0].sign()
        attacked = attacked.clamp(images - epsilon, images + epsilon).clamp(0, 1)
    return attacked.detach()


def accuracy(
    classify: Classifier, images: Tensor, labels: Tensor, epsilon: float = 0, steps: int = 0
) -> float:
    correct = 0
    for batch, truth in zip(images.split(_BATCH), labels.split(_BATCH), strict=True):
        shown = perturb(classify, batch, truth, epsilon, steps) if steps else batch
        with torch.no_grad():
            correct += int((classify(shown).argmax(1) == truth).sum())
    return correct / len(labels)


def robustness(classify: Classifier, images: Tensor, labels: Tensor) -> dict[str, dict[str, float]]:
    return {
        name: {f"{e}/255": accuracy(classify, images, labels, e / 255, steps) for e in EPSILONS}
        for name, steps in (("fgsm", 1), ("pgd", _PGD_STEPS))
    }


def hyperbolicity(network: nn.Module, inputs: Tensor) -> dict[str, float]:
    """The relative δ after each stage."""
    x = inputs[torch.randperm(len(inputs), generator=torch.Generator().manual_seed(0))]
    x, deltas = x[:_HYPERBOLICITY_IMAGES], {}
    with torch.no_grad():
        for name in STAGES:
            stage = network.get_submodule(name)
            x = torch.cat([stage(batch) for batch in x.split(_BATCH)])
            deltas[name] = hm.stats.delta_hyperbolicity(_distances(stage, x), relative=True)
    return deltas


def _distances(stage: nn.Module, x: Tensor) -> Tensor:
    """Between a stage's outputs. Pixels are concatenated into one point of the hyperboloid."""
    manifold = next((m for m in stage.modules() if isinstance(m, hm.Manifold)), None)
    if manifold is None:
        rows = x.flatten(1).float()
        return torch.cdist(rows, rows).fill_diagonal_(0)
    lorentz = hm.Lorentz(manifold.c, store_time=False)
    return lorentz.cdist(hm.convert(x.movedim(1, -1), manifold, lorentz).flatten(1).float())
