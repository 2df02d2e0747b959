"""The jobs that the speed benchmark times."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from hypermath.examples.classification.resnet import Residual, resnet
from hypermath.examples.link_prediction.models import Encoder
from torch import Tensor, nn

import hypermath as hm

from . import peers
from .timing import Job

# x, y, p: points.  v: a vector at x.  w: a vector at the origin.  e: features.  t: a number a row.
ARGUMENTS = {
    **dict.fromkeys(["dist", "dist2", "logmap", "mobius_add", "lca", "lca_depth"], "xy"),
    "cone_energy": "xy",
    **dict.fromkeys(["dist0", "logmap0", "to_euclidean", "projx", "centroid"], "x"),
    **dict.fromkeys(["expmap", "transp0back", "norm", "egrad2rgrad", "proju"], "xv"),
    **{"expmap0": "w", "from_euclidean": "e", "transp": "xyv", "transp0": "xw", "inner": "xvv"},
    **{"geodesic": "txy", "project_to_geodesic": "pxy", "dist2plane": "yxv", "busemann": "ex"},
    **{"mobius_scalar_mul": "tx", "gyration": "xyp", "mobius_matvec": "mx", "givens": "xa"},
}


def arguments(
    manifold: hm.Manifold, name: str, shape: tuple[int, int], device: str
) -> list[Tensor]:
    """Points near radius 1, where every contender is accurate."""

    def features() -> Tensor:
        return torch.randn(shape, device=device) / shape[1] ** 0.5

    x = manifold.from_euclidean(features())
    makers: dict[str, Callable[[], Tensor]] = {
        "x": lambda: x,
        "y": lambda: manifold.from_euclidean(features()),
        "v": lambda: manifold.logmap(x, makers["y"]()),
        "w": lambda: manifold.logmap0(x),
        "e": features,
        "m": lambda: torch.randn(shape[1], shape[1], device=device) / shape[1] ** 0.5,
        "a": lambda: torch.randn(shape[0], shape[1] // 2, device=device),
        "t": lambda: torch.rand(shape[0], 1, device=device),
    }
    return [makers[key.replace("p", "y")]() for key in ARGUMENTS[name]]


def call(function: Callable[..., Tensor], inputs: Sequence[Tensor], backward: bool) -> Job:
    if not backward:
        return partial(function, *inputs)
    leaves = [x.detach().requires_grad_() for x in inputs]
    grads: list[Tensor] = []

    def job() -> object:
        result = function(*leaves)
        if not grads:
            grads.append(torch.randn_like(result))
        return torch.autograd.grad(result, leaves, grads, allow_unused=True)

    return job


def forward_and_backward(model: nn.Module, x: Tensor) -> None:
    torch.autograd.grad(model(x).square().mean(), list(model.parameters()))


def training_step(model: nn.Module, x: Tensor, sgd: Any = torch.optim.SGD) -> Job:
    optimizer = sgd(model.to(x.device).parameters(), 1e-4, momentum=0.9)

    def job() -> None:
        optimizer.zero_grad()
        model(x.detach().requires_grad_(x.shape[1] > 3)).square().mean().backward()
        optimizer.step()

    return job


def attention(length: int, device: str) -> tuple[Job, Job]:
    """Ours and torch's, on 8 heads of 64 dimensions."""
    lorentz = hm.Lorentz(store_time=False)
    inputs = [torch.randn(1, 8, length, 64, device=device) / 8 for _ in "qkv"]
    ours = partial(hm.nn.functional.lorentz_attention, manifold=lorentz)
    return call(ours, inputs, True), call(nn.functional.scaled_dot_product_attention, inputs, True)


def graph_step(count: int, device: str) -> Job:
    """The link example's model, on ``count`` undirected edges among a tenth as many nodes."""
    nodes = count // 10
    model = Encoder(hm.Lorentz(learnable=True), nodes, 16, 16, 0.0).to(device)
    features, optimizer = (
        torch.randn(nodes, 16, device=device) / 4,
        torch.optim.Adam(model.parameters()),
    )
    edges, absent = torch.randint(nodes, (2, count, 2), device=device)

    def job() -> None:
        optimizer.zero_grad()
        x = model(features, edges)
        model.loss(x, edges[: count // 3], absent[: 2 * count // 3]).backward()
        optimizer.step()

    return job


def layers() -> dict[str, tuple[nn.Module, nn.Module, tuple[int, ...]]]:
    """Our layer, its twin, and the shape of their input."""
    maps, rows, ball = (64, 64, 32, 32), (8192, 512), hm.PoincareBall()
    twins = {
        "LorentzConv2d": (nn.Conv2d(64, 64, 3, padding=1), maps),
        "LorentzConvTranspose2d": (nn.ConvTranspose2d(64, 16, 4, 2, 1), maps),
        "LorentzBatchNorm2d": (nn.BatchNorm2d(64), maps),
        "LorentzLinear": (nn.Linear(512, 512), rows),
    }
    found = {name: (hm.nn.to_lorentz(twin), twin, shape) for name, (twin, shape) in twins.items()}
    head, linear = nn.Linear(512, 100), hm.nn.PoincareLinear(512, 512, manifold=ball)
    found["LorentzMLR"] = hm.nn.to_lorentz(head, head=""), head, rows
    space = hm.Lorentz(store_time=False)
    for kind, width in ((hm.nn.BusemannMLR, 100), (hm.nn.LorentzPlaneLinear, 512)):
        found[kind.__name__] = kind(512, width, manifold=space), nn.Linear(512, width), rows
    found["ExpMap, PoincareLinear"] = (
        nn.Sequential(hm.nn.ExpMap(ball, 2), linear),
        nn.Linear(512, 512),
        rows,
    )
    return found


class _TimedResidual(nn.Module):
    def __init__(self, block: Residual, manifold: hm.Lorentz) -> None:
        super().__init__()
        self.block, self.manifold = block, manifold

    def forward(self, x: Tensor) -> Tensor:
        body, shortcut = self.block.body(x), self.block.shortcut(x)
        return self.block.activation(
            hm.nn.functional.lorentz_add(body, shortcut, manifold=self.manifold)
        )


def resnets() -> dict[str, nn.Module]:
    plain, manifold = resnet("resnet18", 3, 10), hm.Lorentz(store_time=False)
    timed = hm.nn.to_lorentz(plain, manifold, "head")
    manifold.store_time = True  # the same layers, with a time channel between them
    for module in list(timed.modules()):
        if isinstance(module, hm.nn.LorentzActivation):
            module.dim = 1
        for name, child in list(module.named_children()):
            if isinstance(child, Residual):
                setattr(module, name, _TimedResidual(child, manifold))
    return {
        "Euclidean": plain,
        "Lorentz": hm.nn.to_lorentz(plain, head="head"),
        "Lorentz, time stored": nn.Sequential(hm.nn.ExpMap(manifold, dim=1), timed),
    }


def dense_steps(manifold: hm.Manifold, kind: str, count: int, device: str) -> dict[str, Job]:
    x = manifold.random_normal(count, 32, std=0.1, device=device)
    setups = {
        "hypermath": (
            hm.ManifoldParameter(x.clone(), manifold),
            getattr(hm.optim, f"Riemannian{kind}"),
        ),
        "Euclidean": (nn.Parameter(x.clone()), getattr(torch.optim, kind)),
    }
    if (geoopt := peers.geoopt()) is not None:
        twin = peers.geoopt_twin(manifold, x.dtype).to(device)
        parameter = geoopt.ManifoldParameter(x.clone(), manifold=twin)
        setups["geoopt"] = parameter, getattr(geoopt.optim, f"Riemannian{kind}")
    jobs, gradient = {}, torch.randn_like(x)
    for name, (parameter, make) in setups.items():
        parameter.grad = gradient.clone()
        jobs[name] = make([parameter], lr=1e-4, **({"momentum": 0.9} if kind == "SGD" else {})).step
    return jobs


def sparse_step(manifold: hm.Manifold, count: int, device: str) -> Job:
    table = hm.nn.Embedding(count, 32, manifold=manifold, sparse=True, std=0.1, device=device)
    table(torch.randperm(count, device=device)[:1000]).sum().backward()
    return hm.optim.RiemannianAdam(table.parameters()).step
