"""The example's Poincaré ResNet, and the same network from HypLL's layers."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from hypermath.benchmarks.timing import Job
from hypermath.benchmarks.workloads import training_step
from hypermath.examples.classification.models import to_poincare
from hypermath.examples.classification.resnet import Residual, replace_parts, resnet
from torch import Tensor, nn

import hypermath as hm

_C = 0.1


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def _in_hypll(network: nn.Sequential) -> nn.Module:
    """With its batch norm about the midpoint, which is its faster one."""
    from hypll import nn as layers
    from hypll.manifolds.poincare_ball import Curvature, PoincareBall
    from hypll.tensors import TangentTensor

    ball = PoincareBall(Curvature(_C, constraining_strategy=lambda c: c))

    def onto_ball(x: Tensor) -> Any:
        return ball.expmap(TangentTensor(x / 2, manifold=ball, man_dim=1))

    def twin(part: nn.Module) -> nn.Module:
        if isinstance(part, nn.Conv2d):
            sizes = part.in_channels, part.out_channels, part.kernel_size[0]
            return layers.HConvolution2d(*sizes, ball, False, part.stride[0], part.padding[0])
        if isinstance(part, nn.BatchNorm2d):
            return layers.HBatchNorm2d(part.num_features, ball, use_midpoint=True)
        return layers.HReLU(ball) if isinstance(part, nn.ReLU) else part

    head: Any = network.head
    body, planes = network[:-3], layers.HLinear(head.in_features, head.out_features, ball)
    replace_parts(body, twin)
    for block in body.modules():
        if isinstance(block, Residual):
            block.join = _Function(ball.mobius_add)

    def classify(x: Any) -> Tensor:
        pooled = onto_ball(2 * ball.logmap(None, x).tensor.mean((2, 3)))
        return ball.hyperplane_dists(pooled, planes.z, planes.bias)

    logits = _Function(classify)
    logits.planes = planes
    return nn.Sequential(_Function(onto_ball), body, logits)


def poincare_resnets(size: str) -> dict[str, nn.Module]:
    found: dict[str, nn.Module] = {
        "hypermath": to_poincare(resnet(size, 3, 10), hm.PoincareBall(_C))
    }
    if find_spec("hypll") is not None:
        found["HypLL"] = _in_hypll(resnet(size, 3, 10))
    return found | {"Euclidean": resnet(size, 3, 10)}


def poincare_steps(size: str, x: Tensor) -> dict[str, Job]:
    networks = poincare_resnets(size)
    jobs = {name: training_step(network, x) for name, network in networks.items()}
    if "HypLL" in networks:  # its parameters take no other optimizer
        from hypll.optim import RiemannianSGD

        jobs["HypLL"] = training_step(networks["HypLL"], x, RiemannianSGD)
    return jobs
