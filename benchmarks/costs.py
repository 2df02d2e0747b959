"""The calls, bytes and host reads of each operation and layer, beside its twin's and geoopt's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import hypermath as hm

from . import peers, workloads
from .counting import count
from .timing import Job

ROWS, MAPS, SEQUENCES = (8192, 512), (64, 64, 32, 32), (8, 1024, 512)
Jobs = Iterator[tuple[str, dict[str, Job]]]


def pass_of(module: nn.Module, *inputs: Tensor) -> Job:
    """Forward and backward, with the gradients of the floating inputs too."""
    leaves = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    leaves += module.to("meta").parameters()

    def job() -> object:
        result = module(*inputs)
        result = result[0] if isinstance(result, tuple) else result
        return torch.autograd.grad(result, leaves, torch.empty_like(result), allow_unused=True)

    return job


def operations() -> Jobs:
    for model, manifold in (("ball", hm.PoincareBall()), ("lorentz", hm.Lorentz())):
        geoopt = peers.operations(manifold, torch.float32, "meta").get("geoopt", {})
        for name in workloads.ARGUMENTS:
            functions = {
                "hypermath": getattr(manifold, name),
                "Euclidean": peers.EUCLIDEAN.get(name),
                "geoopt": geoopt.get(name),
            }
            inputs = workloads.arguments(manifold, name, (200_000, 64), "meta")
            jobs = {key: workloads.call(f, inputs, True) for key, f in functions.items() if f}
            yield f"{model} {name}", jobs
        inputs = workloads.arguments(manifold, "dist", (4096, 64), "meta")
        twin = workloads.call(lambda x, y: x @ y.mT, inputs, True)
        for name in ("cdist", "pairwise_lca_depth"):
            for exact in (True, False):
                own = workloads.call(partial(getattr(manifold, name), exact=exact), inputs, True)
                yield f"{model} {name}, {exact=}", {"hypermath": own, "Euclidean": twin}


class _Add(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y


def _layer_pairs() -> Iterator[tuple[nn.Module, nn.Module | None, list[Tensor]]]:
    """Our layer, its twin if it has one, and their inputs."""
    empty: Callable[..., Tensor] = partial(torch.empty, device="meta")
    lorentz, ball = hm.Lorentz(store_time=False), hm.PoincareBall()
    for twin, shape in (
        (nn.Linear(512, 512), ROWS),
        (nn.Conv1d(1024, 64, 3, padding=1), SEQUENCES),
        (nn.Conv2d(64, 64, 3, padding=1), MAPS),
        (nn.ConvTranspose2d(64, 16, 4, 2, 1), MAPS),
        (nn.BatchNorm1d(512), ROWS),
        (nn.BatchNorm2d(64), MAPS),
        (nn.ReLU(), MAPS),
        (nn.AvgPool2d(2), MAPS),
        (nn.AdaptiveAvgPool2d(1), MAPS),
        (nn.Flatten(), MAPS),
        (nn.Unflatten(1, (32, 4, 4)), ROWS),
    ):
        yield hm.nn.to_lorentz(twin, lorentz), twin, [empty(shape)]
    for own, other, shape in (
        (hm.nn.LorentzLayerNorm(512, manifold=lorentz), nn.LayerNorm(512), ROWS),
        (hm.nn.LorentzRMSNorm(512, manifold=lorentz), nn.RMSNorm(512), ROWS),
        (hm.nn.LorentzMLR(512, 100, manifold=lorentz), nn.Linear(512, 100), ROWS),
        (hm.nn.BusemannMLR(512, 100, manifold=lorentz), nn.Linear(512, 100), ROWS),
        (hm.nn.LorentzPlaneLinear(512, 512, manifold=lorentz), nn.Linear(512, 512), ROWS),
        (hm.nn.PoincareMLR(512, 100, manifold=ball), nn.Linear(512, 100), ROWS),
        (hm.nn.PoincareLinear(512, 512, manifold=ball), nn.Linear(512, 512), ROWS),
        (hm.nn.PoincareConv2d(64, 64, 3, manifold=ball), nn.Conv2d(64, 64, 3), MAPS),
        (hm.nn.PoincareBatchNorm2d(64, manifold=ball), nn.BatchNorm2d(64), MAPS),
        (hm.nn.ExpMap(ball, 2.0), None, ROWS),
        (hm.nn.LogMap(ball), None, ROWS),
    ):
        yield own, other, [empty(shape)]
    attention = hm.nn.LorentzMultiheadAttention(512, 8, batch_first=True, manifold=lorentz)
    yield (
        attention,
        nn.MultiheadAttention(512, 8, batch_first=True),
        [empty(SEQUENCES) for _ in "qkv"],
    )
    for kind, count_of_inputs in (("Encoder", 1), ("Decoder", 2)):
        name, inputs = f"Transformer{kind}", [empty(SEQUENCES) for _ in range(count_of_inputs)]
        own = getattr(hm.nn, f"Lorentz{name}Layer")(512, 8, batch_first=True, manifold=lorentz)
        other = getattr(nn, f"{name}Layer")(512, 8, batch_first=True)
        yield own, other, inputs
        yield getattr(hm.nn, f"Lorentz{name}")(own, 2), getattr(nn, name)(other, 2), inputs
    yield hm.nn.LorentzResidual(manifold=lorentz), _Add(), [empty(ROWS), empty(ROWS)]
    indices = empty(8192, dtype=torch.long)
    yield hm.nn.Embedding(100_000, 32, manifold=ball), nn.Embedding(100_000, 32), [indices]
    edges = empty(2, 100_000, dtype=torch.long)
    yield hm.nn.GraphConv(512, 512, manifold=lorentz), None, [empty(ROWS), edges]


def layers() -> Jobs:
    for own, twin, inputs in _layer_pairs():
        modules = {"hypermath": own, "Euclidean": twin}
        jobs = {key: pass_of(m, *inputs) for key, m in modules.items() if m is not None}
        yield type(own).__name__, jobs


def resnet() -> Jobs:
    """The forward and backward pass on 128 images."""
    networks = workloads.resnets()
    for name, layout in (("default", torch.contiguous_format), ("last", torch.channels_last)):
        x, jobs = torch.empty(128, 3, 32, 32, device="meta", memory_format=layout), {}
        for key, network in (("hypermath", "Lorentz"), ("Euclidean", "Euclidean")):
            model = networks[network].to("meta")
            jobs[key] = partial(workloads.forward_and_backward, model, x)
        yield f"ResNet-18, channels {name}", dict(jobs)


def optimizers() -> Jobs:
    for model, manifold in (("ball", hm.PoincareBall()), ("lorentz", hm.Lorentz())):
        for kind in ("Adam", "SGD"):
            yield (
                f"{model} Riemannian{kind}",
                workloads.dense_steps(manifold, kind, 100_000, "meta"),
            )


def report() -> list[dict[str, Any]]:
    rows = []
    for part in (operations, layers, resnet, optimizers):
        for name, jobs in part():
            counts = {key: count(job) for key, job in jobs.items()}
            print(f"{name:<44}" + "  ".join(f"{key}: {found};" for key, found in counts.items()))
            rows.append({"name": name} | {key: found.totals() for key, found in counts.items()})
    return rows
