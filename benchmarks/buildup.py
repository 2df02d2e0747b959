"""Errors that build up in float32, as geodesic distances from the float64 result."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

import hypermath as hm

from . import naive, peers

Operations = dict[str, Callable[..., Tensor]]


def _round_trips(operations: Operations, x: Tensor, y: Tensor, count: int) -> Tensor:
    for _ in range(count):
        y = operations["expmap"](x, operations["logmap"](x, y))
    return y


def _chain(operations: Operations, x: Tensor, y: Tensor, count: int) -> Tensor:
    """Walk towards y, taking a fresh bearing at each step."""
    for _ in range(count):
        x = operations["expmap"](x, operations["logmap"](x, y) / count)
    return x


def _deep_stack(manifold: hm.Manifold, depth: int, device: str) -> float:
    layers: list[nn.Module] = []
    for _ in range(depth):
        if isinstance(manifold, hm.Lorentz):
            layers.append(hm.nn.LorentzLinear(32, 32, manifold=manifold))
            nn.init.orthogonal_(layers[-1].get_parameter("weight"))
            layers.append(hm.nn.LorentzBatchNorm1d(32, manifold=manifold))
        else:
            layers.append(hm.nn.PoincareLinear(32, 32, manifold=manifold))
            nn.init.orthogonal_(layers[-1].get_parameter("weight"), gain=0.5)
    stack, x = nn.Sequential(*layers), manifold.random_normal(256, 32, std=0.5)
    with torch.no_grad():
        exact = copy.deepcopy(stack).double()(x.double())
        return float(manifold.dist(stack.to(device)(x.to(device)).cpu().double(), exact).max())


def measure_buildup(steps: int, device: str) -> list[dict[str, object]]:
    """The worst of 256 pairs, about 1 apart. Infinity stands for a NaN or a point off the ball."""
    torch.manual_seed(0)
    rows: list[dict[str, object]] = []
    for model, manifold in (("ball", hm.PoincareBall()), ("lorentz", hm.Lorentz())):
        ours: Operations = {"expmap": manifold.expmap, "logmap": manifold.logmap}
        contenders = {"hypermath": ours, "textbook": naive.operations(manifold)}
        contenders |= peers.operations(manifold, torch.float32, device)
        for radius in (2, 8):
            x = manifold.from_euclidean(radius * nn.functional.normalize(torch.randn(256, 8)))
            y = manifold.mobius_add(x, manifold.random_normal(256, 8, std=8**-0.5))
            for name, run in (("round trips", _round_trips), ("steps", _chain)):
                exact = run(ours, x.double(), y.double(), steps)
                errors = {
                    key: float(
                        manifold.dist(
                            run(known, x.to(device), y.to(device), steps).cpu().double(), exact
                        )
                        .nan_to_num(torch.inf, torch.inf)
                        .max()
                    )
                    for key, known in contenders.items()
                }
                rows.append({"case": f"{model}, {steps} {name} at radius {radius}", **errors})
        rows.append({"case": f"{model}, 50 layers", "hypermath": _deep_stack(manifold, 50, device)})
    return rows
