"""Layers with their backward passes, and optimizers' steps, beside those of torch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import hypermath as hm

from ..decoders import decoding_steps
from ..timing import Job
from ..workloads import call
from .contest import BALL, Contest, Entry, Size

_SPACE = hm.Lorentz(store_time=False)
_LAST_AXIS = "rows", "tokens"


def _features(layout: str, size: Size) -> Tensor:
    """As many points as the size has rows, arranged as a layer takes them."""
    side = 4 if size.rows < 1024 else 16
    size = size.at_most(2048) if layout == "tokens" else size
    batch = max(2, size.rows // side**2)
    if layout in _LAST_AXIS:
        return size.features() if layout == "rows" else size.features(batch, side**2)
    x = size.features(batch, side, side).movedim(-1, 1).contiguous()
    return x.flatten(2) if layout == "sequences" else x


def _passes(layer: Callable[..., Tensor], weights: Any, x: Tensor) -> Job:
    """Forward, and backward to the input and the weights."""
    leaves = [x.requires_grad_(), *weights] if x.is_floating_point() else [*weights]
    grad = torch.randn_like(layer(x))
    return lambda: torch.autograd.grad(layer(x), leaves, grad, allow_unused=True)


def _layer(
    name: str,
    layout: str,
    twin: Callable[..., nn.Module],
    arguments: Callable[[int], tuple[Any, ...]],
    run: Callable[..., Tensor] = lambda layer, x: layer(x),
) -> Entry:
    """Ours takes its twin's arguments."""

    def contests(size: Size) -> Iterator[Contest]:
        manifold = BALL if name.startswith("Poincare") else _SPACE
        layers = (
            getattr(hm.nn, name)(*arguments(size.n), manifold=manifold),
            twin(*arguments(size.n)),
        )
        x = _features(layout, size)
        points = hm.nn.ExpMap(manifold, dim=-1 if layout in _LAST_AXIS else 1)(x)
        ours, theirs = (
            _passes(partial(run, layer), layer.parameters(), given)
            for layer, given in zip(layers, (points, x))
        )
        yield Contest(" x ".join(map(str, x.shape)), ours, type(layers[1]).__name__, theirs)

    return contests


class _Sum(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y


class _Product(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 2 * x


class _Copy(nn.Sequential):
    """torch's reshaping is a view, and points have to be rearranged."""

    def __init__(self, kind: type[nn.Module], *arguments: Any) -> None:
        super().__init__(kind(*arguments), _Product())


def _attend(layer: nn.Module, x: Tensor) -> Tensor:
    return layer(x, x, x, need_weights=False)[0]


def _decode(layer: nn.Module, x: Tensor) -> Tensor:
    return layer(x, x.flip(0))


def _transformer(n: int) -> tuple[Any, ...]:
    return n, 2, 4 * n, 0.0, "relu", 1e-5, True


_LAYERS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(["ExpMap", "LogMap"], ("rows", _Product, lambda n: ())),
    **dict.fromkeys(
        ["LorentzLinear", "LorentzMLR", "PoincareLinear", "PoincareMLR"],
        ("rows", nn.Linear, lambda n: (n, n)),
    ),
    **dict.fromkeys(["BusemannMLR", "LorentzPlaneLinear"], ("rows", nn.Linear, lambda n: (n, n))),
    **dict.fromkeys(
        ["LorentzConv2d", "PoincareConv2d"], ("images", nn.Conv2d, lambda n: (n, n, 3, 1, 1))
    ),
    **dict.fromkeys(
        ["LorentzBatchNorm2d", "PoincareBatchNorm2d"], ("images", nn.BatchNorm2d, lambda n: (n,))
    ),
    "LorentzConv1d": ("sequences", nn.Conv1d, lambda n: (n, n, 3, 1, 1)),
    "LorentzConvTranspose2d": ("images", nn.ConvTranspose2d, lambda n: (n, n // 2, 2, 2)),
    "LorentzBatchNorm1d": ("rows", nn.BatchNorm1d, lambda n: (n,)),
    "LorentzLayerNorm": ("rows", nn.LayerNorm, lambda n: (n,)),
    "LorentzRMSNorm": ("rows", nn.RMSNorm, lambda n: (n,)),
    "LorentzActivation": ("rows", nn.ReLU, lambda n: ()),
    "LorentzAvgPool2d": ("images", nn.AvgPool2d, lambda n: (2,)),
    "LorentzAdaptiveAvgPool2d": ("images", nn.AdaptiveAvgPool2d, lambda n: (1,)),
    "LorentzFlatten": ("images", partial(_Copy, nn.Flatten), lambda n: ()),
    "LorentzUnflatten": ("rows", partial(_Copy, nn.Unflatten), lambda n: (1, (2, n // 2))),
    "LorentzResidual": ("rows", _Sum, lambda n: (), lambda layer, x: layer(x, x.flip(0))),
    "LorentzMultiheadAttention": (
        "tokens",
        nn.MultiheadAttention,
        lambda n: (n, 2, 0.0, True, False, False, None, None, True),
        _attend,
    ),
    "LorentzTransformerEncoderLayer": (
        "tokens",
        nn.TransformerEncoderLayer,
        _transformer,
    ),
    "LorentzTransformerDecoderLayer": ("tokens", nn.TransformerDecoderLayer, _transformer, _decode),
}


def _embedding(size: Size) -> Iterator[Contest]:
    tables = hm.nn.Embedding(*size, manifold=BALL), nn.Embedding(*size)
    rows = torch.randint(size.rows, (size.rows,))
    ours, twin = (_passes(table, table.parameters(), rows) for table in tables)
    yield Contest(f"{size}", ours, "Embedding", twin)


def _graph(size: Size) -> Iterator[Contest]:
    size = size.at_most(4096)
    layer, linear = hm.nn.GraphConv(size.n, size.n, manifold=_SPACE), nn.Linear(size.n, size.n)
    edges = torch.randint(size.rows, (2, 8 * size.rows))

    def mean_of_neighbours(x: Tensor) -> Tensor:
        x = linear(x)
        counts = 1 + edges[1].bincount(minlength=len(x)).unsqueeze(1)
        return x.index_add(0, edges[1], x.index_select(0, edges[0])) / counts

    ours = _passes(lambda x: layer(x, edges), layer.parameters(), size.features())
    twin = _passes(mean_of_neighbours, linear.parameters(), size.features())
    yield Contest(f"{size}", ours, "a mean of neighbours", twin)


def _attention(size: Size) -> Iterator[Contest]:
    inputs = [_features("tokens", size).unsqueeze(0) for _ in "qkv"]
    ours = call(partial(hm.nn.functional.lorentz_attention, manifold=_SPACE), inputs, True)
    twin = call(functional.scaled_dot_product_attention, inputs, True)
    yield Contest(" x ".join(map(str, inputs[0].shape)), ours, "torch's attention", twin)


def _linear_attention(size: Size) -> Iterator[Contest]:
    def mean_by_features(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k = ((x.relu() + 1e-6).square() for x in (q, k))
        return q @ (k.mT @ v) / (q @ k.sum(-2).unsqueeze(-1))

    inputs = [_features("tokens", size) for _ in "qkv"]
    ours = call(partial(hm.nn.functional.lorentz_linear_attention, manifold=_SPACE), inputs, True)
    twin = call(mean_by_features, inputs, True)
    yield Contest(" x ".join(map(str, inputs[0].shape)), ours, "flat linear attention", twin)


def _cache(size: Size) -> Iterator[Contest]:
    size = size.at_most(2048)
    jobs = decoding_steps(1, size.rows, size.n, heads=2)
    yield Contest(f"{size}", jobs["hypermath"], "a flat decoding step", jobs["Euclidean"])


def _cat(size: Size) -> Iterator[Contest]:
    timed, inputs = hm.Lorentz(), [size.features() for _ in "xy"]
    points = [timed.from_space(x) for x in inputs]
    ours = call(lambda *x: hm.nn.functional.lorentz_cat(x, -1, manifold=timed), points, True)
    yield Contest(f"{size}", ours, "cat", call(lambda *x: torch.cat(x, -1), inputs, True))


def _on_tables(
    ours: Callable[[list[Tensor]], Job], against: str, twin: Callable[[list[Tensor]], Job]
) -> Entry:
    def contests(size: Size) -> Iterator[Contest]:
        for manifold in (BALL, hm.Lorentz()):
            x = manifold.from_euclidean(size.features())
            tables: Any = hm.ManifoldParameter(x, manifold), nn.Parameter(x.clone())
            for table in tables:
                table.grad = torch.randn_like(x)
            title = f"{type(manifold).__name__}, {size}"
            yield Contest(title, ours([tables[0]]), against, twin([tables[1]]))

    return contests


def _optimizer(name: str, **options: float) -> Entry:
    ours, twin = getattr(hm.optim, f"Riemannian{name}"), getattr(torch.optim, name)
    return _on_tables(
        lambda tables: ours(tables, 1e-6, **options).step,
        name,
        lambda tables: twin(tables, 1e-6, **options).step,
    )


ENTRIES: dict[str, Entry] = {
    **{f"nn.{name}": _layer(name, *twin) for name, twin in _LAYERS.items()},
    "nn.Embedding": _embedding,
    "nn.GraphConv": _graph,
    "nn.functional.lorentz_attention": _attention,
    "nn.functional.lorentz_linear_attention": _linear_attention,
    "nn.KeyValueCache": _cache,
    "nn.functional.lorentz_cat": _cat,
    "optim.RiemannianAdam": _optimizer("Adam"),
    "optim.RiemannianSGD": _optimizer("SGD", momentum=0.9),
    "optim.clip_grad_norm_": _on_tables(
        lambda tables: partial(hm.optim.clip_grad_norm_, tables, 1.0),
        "clip_grad_norm_",
        lambda tables: partial(nn.utils.clip_grad_norm_, tables, 1.0),
    ),
}

_CALLED_BY = {
    "busemann_mlr": "BusemannMLR",
    "graph_conv": "GraphConv",
    "lorentz_activation": "LorentzActivation",
    "lorentz_adaptive_avg_pool2d": "LorentzAdaptiveAvgPool2d",
    "lorentz_add": "LorentzResidual",
    "lorentz_avg_pool2d": "LorentzAvgPool2d",
    "lorentz_batch_norm": "LorentzBatchNorm2d",
    "lorentz_conv1d": "LorentzConv1d",
    "lorentz_conv2d": "LorentzConv2d",
    "lorentz_conv_transpose2d": "LorentzConvTranspose2d",
    "lorentz_flatten": "LorentzFlatten",
    "lorentz_linear": "LorentzLinear",
    "lorentz_mlr": "LorentzMLR",
    "lorentz_plane_linear": "LorentzPlaneLinear",
    "lorentz_unflatten": "LorentzUnflatten",
    "poincare_batch_norm": "PoincareBatchNorm2d",
    "poincare_conv2d": "PoincareConv2d",
    "poincare_linear": "PoincareLinear",
    "poincare_mlr": "PoincareMLR",
}
THROUGH = {
    **{f"nn.functional.{function}": f"nn.{layer}" for function, layer in _CALLED_BY.items()},
    "nn.LorentzTransformerEncoder": "nn.LorentzTransformerEncoderLayer",
    "nn.LorentzTransformerDecoder": "nn.LorentzTransformerDecoderLayer",
    **dict.fromkeys(["ManifoldParameter", "optim.ManifoldParameter"], "optim.RiemannianAdam"),
}
