"""The two ways to train: the paper's, and the one that clusters best."""

import argparse
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

import hypermath as hm

from ..common.cli import InputError, fill_defaults
from ..common.training import Trainer, warm_cosine
from .graph import has_islands, image_features, nearest_neighbours
from .items import Items
from .models import Autoencoder, Scaler
from .units import share_a_unit

_PAPER_ONLY = "schedule", "pretrain_epochs", "lca_weight"
_STRESS_WEIGHT, _STRESS_SCALE = 10.0, 2.0
_STRETCH_WEIGHT, _STRETCH_SCALE = 10.0, 1.7
_BEST_ONLY = "radius", "neighbors", "walk"
_SUBSAMPLE, _WARMUP_EPOCHS, _WEIGHT_DECAY = 150, 20, 1e-4  # from the paper's Table 4
_LONGEST_GRADIENT = 25.0  # one spike of SGD would shut the Lorentz layer's gate for good
_SHORT_STEPS = 1600  # of each phase: 12 epochs of MNIST
_SCALING_NOTES = {
    "shared": "The columns keep their proportions; if their units differ, set scaling to columns.",
    "columns": "Each column is standardised; if they share a unit, set scaling to shared.",
}


def choose_defaults(args: argparse.Namespace, items: Items) -> None:
    paper = args.recipe == "paper"
    for name in _BEST_ONLY if paper else _PAPER_ONLY:
        if getattr(args, name) is not None:
            raise InputError(
                f"--{name.replace('_', '-')} has no meaning with --recipe {args.recipe}"
            )
    if paper and args.geometry != "rectified":
        raise InputError("--geometry has no meaning with --recipe paper")
    if args.learn_curvature and args.geometry == "euclidean":
        raise InputError("--learn-curvature has no meaning with --geometry euclidean")
    if paper:
        fill_defaults(args, schedule="paper", batch_size=512)
        if args.schedule == "short":
            epochs = math.ceil(_SHORT_STEPS / max(1, len(items.inputs) // args.batch_size))
            fill_defaults(args, epochs=epochs, pretrain_epochs=epochs, lr=3e-3)
        fill_defaults(args, epochs=1200, pretrain_epochs=1000, lr=1e-2)
        dimension = 6 if args.dataset == "fashion-mnist" else 4
        fill_defaults(args, dim=dimension, curvature=0.1, temperature=0.01, lca_weight=10.0)
        return
    count = len(items.inputs)
    fill_defaults(args, batch_size=256, lr=3e-3, dim=16, curvature=1.0, radius=3.0, temperature=1.0)
    batches = max(1, count // args.batch_size)
    steps = 400 if items.is_table else min(max(count // 16, 200), 1090)
    fill_defaults(
        args, epochs=max(math.ceil(steps / batches), 3), neighbors=min(10, count // 4), walk=3
    )
    if args.neighbors >= count:
        raise InputError(f"--neighbors must be less than the number of items, {count}")


def fit_scaler(scaler: Scaler, items: Items, args: argparse.Namespace) -> None:
    rows = items.inputs
    if not items.is_table:
        scaler.fit_pixels(rows)
        return
    indicators = torch.zeros(rows.shape[1], dtype=torch.bool, device="cpu")
    if items.encoding is not None:
        indicators = torch.from_numpy(items.encoding.indicators)
    decide = args.scaling == "auto" and args.recipe == "best"
    if args.scaling == "shared" or (decide and share_a_unit(rows[:, ~indicators])):
        scaler.fit_shared(rows, indicators)
    else:
        scaler.fit(rows)


def train_paper(run: Trainer, model: Autoencoder, items: Items) -> None:
    """Pretrain on reconstruction, then add the normalised LCA loss on latent similarities."""
    args = run.args

    def reconstruction(network: nn.Module, batch: Tensor) -> tuple[Tensor, Tensor]:
        x = model.prepare(items.inputs[batch])
        points, decoded = network(x)
        return (decoded - x).square().sum() / len(x), points

    def pretraining(network: nn.Module, batch: Tensor) -> Tensor:
        return reconstruction(network, batch)[0]

    def clustering(network: nn.Module, batch: Tensor) -> Tensor:
        error, points = reconstruction(network, batch)
        cost = hm.cluster.dasgupta_loss(
            points[:_SUBSAMPLE],
            model.manifold,
            triplets=math.comb(_SUBSAMPLE, 2),
            temperature=args.temperature,
            detach_similarities=False,
        )
        return error + args.lca_weight * cost

    for phase, loss, epochs in (
        ("pretraining", pretraining, args.pretrain_epochs),
        ("clustering", clustering, args.epochs),
    ):
        optimizer, rate = _paper_optimizer(model, args, phase)
        run.train(
            phase, model, optimizer, loss, len(items.inputs), epochs, rate, _probe(model, items)
        )


def _paper_optimizer(
    model: Autoencoder, args: argparse.Namespace, phase: str
) -> tuple[torch.optim.Optimizer, Callable[[float], float]]:
    """A phase's optimizer, and its learning rate over the phase."""
    if args.schedule == "short":
        fused = args.device.startswith(("cpu", "cuda"))
        return torch.optim.AdamW(model.parameters(), args.lr, fused=fused), warm_cosine(0.15)
    pretraining = phase == "pretraining"
    lr = args.lr / 10 if pretraining else args.lr
    sgd = hm.optim.RiemannianSGD(model.parameters(), lr, weight_decay=_WEIGHT_DECAY)

    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(model.parameters(), _LONGEST_GRADIENT)

    sgd.register_step_pre_hook(clip)
    return sgd, (lambda _: 1) if pretraining else warm_cosine(
        min(_WARMUP_EPOCHS / args.epochs, 0.2)
    )


def _probe(model: Autoencoder, items: Items) -> Callable[[Tensor], Tensor]:
    return lambda indices: model.decoder[0](model.embed(items.inputs[indices]))


def train_best(run: Trainer, model: Autoencoder, items: Items) -> None:
    """Give each item a deep LCA with one near it in the graph, and shallow ones with others."""
    args = run.args
    if items.is_table:
        run.say(_SCALING_NOTES[model.scaler.kind])
    run.say(f"Finding {args.neighbors} neighbours for each of {len(items.inputs):,} items.")
    blocks = (model.prepare(block).float() for block in items.inputs.split(256))
    features = torch.cat([block if items.is_table else image_features(block) for block in blocks])
    neighbours = nearest_neighbours(features, args.neighbors, by_angle=not items.is_table)
    temperature = args.temperature / args.curvature**0.5
    one_unit = items.is_table and model.scaler.shared
    islands = one_unit and has_islands(neighbours)

    def neighbour_of(indices: Tensor) -> Tensor:
        return neighbours[indices, torch.randint(args.neighbors, indices.shape, device="cpu")]

    def loss(network: nn.Module, batch: Tensor) -> Tensor:
        partners = batch
        for _ in range(args.walk):
            partners = neighbour_of(partners)
        both = torch.cat([batch, partners])
        x = targets = model.prepare(items.inputs[both])
        if not items.is_table:
            x = targets = _jitter(x)
        elif one_unit:  # a table's jitter: each row moves some way towards a neighbour
            x = x.lerp(
                model.prepare(items.inputs[neighbour_of(both)]),
                torch.rand(len(x), 1, device="cpu").to(x),
            )
        points, decoded = network(x)
        anchors, positives = points.chunk(2)
        total = _contrast(anchors, positives, model.manifold, temperature, args.geometry)
        total = total + functional.mse_loss(decoded, targets)
        if one_unit:  # such neighbours can be trusted, so partners draw together twice as hard
            depth = _mean_depth(anchors, positives, model.manifold, args.geometry)
            total = total - depth / temperature
        if islands:
            total = total + _stretch(anchors, targets[: len(batch)], model, args)
        if items.is_table and not one_unit:
            total = total + _stress(anchors, x[: len(batch)], model, args)
        return total

    optimizer = torch.optim.AdamW(model.parameters(), args.lr)
    count, rate = len(items.inputs), warm_cosine(0.1)
    run.train("clustering", model, optimizer, loss, count, args.epochs, rate, _probe(model, items))


def _distances(points: Tensor, model: Autoencoder, args: argparse.Namespace) -> Tensor:
    if args.geometry == "euclidean":
        return torch.cdist(points, points)
    return model.manifold.cdist(points) * math.sqrt(args.curvature)


def _stress(points: Tensor, rows: Tensor, model: Autoencoder, args: argparse.Namespace) -> Tensor:
    """Keep a table's distances too. Contrast alone spreads large groups and squeezes outliers."""
    targets = torch.cdist(rows, rows) / math.sqrt(rows.shape[1])
    return _STRESS_WEIGHT * functional.mse_loss(
        _distances(points, model, args), _STRESS_SCALE * targets
    )


def _stretch(points: Tensor, rows: Tensor, model: Autoencoder, args: argparse.Namespace) -> Tensor:
    """Let no pair lie further apart than its rows do, or a large group is cut before small ones."""
    apart = torch.cdist(rows, rows)
    far = apart.flatten().kthvalue(math.ceil(0.99 * apart.numel())).values
    limits = _STRETCH_SCALE * args.radius * torch.where(apart == 0, 0, apart / far)
    return _STRETCH_WEIGHT * (_distances(points, model, args) - limits).relu().square().mean()


def _jitter(images: Tensor) -> Tensor:
    """Scale, shear, turn and shift each image a little."""
    reach = images.new_tensor([[0.15, 0.2, 0.12], [0.2, 0.15, 0.12]])
    maps = torch.eye(2, 3).to(images) + reach * (
        2 * torch.rand(len(images), 2, 3, device="cpu") - 1
    ).to(images)
    grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def _contrast(
    anchors: Tensor, positives: Tensor, manifold: hm.Manifold, temperature: float, geometry: str
) -> Tensor:
    if geometry == "rectified":
        return hm.cluster.lca_contrastive_loss(anchors, positives, manifold, temperature)
    logits = _ablated_depths(anchors, positives, manifold, geometry)
    return -(logits / temperature).log_softmax(-1).diagonal().mean()


def _mean_depth(anchors: Tensor, positives: Tensor, manifold: hm.Manifold, geometry: str) -> Tensor:
    """The mean depth of the partners' ancestors."""
    if geometry == "rectified":
        return manifold.lca_depth(anchors, positives).mean()
    return _ablated_depths(anchors, positives, manifold, geometry).diagonal().mean()


def _ablated_depths(x: Tensor, y: Tensor, manifold: hm.Manifold, geometry: str) -> Tensor:
    if geometry == "euclidean":  # far out, exp(depth) falls like this kernel
        return -torch.cdist(x, y).square().log1p() / 2
    return _line_depths(x, y, manifold)


def _line_depths(x: Tensor, y: Tensor, manifold: hm.Manifold) -> Tensor:
    """The unrectified LCA: the whole geodesic passes the origin at sinh h = ‖x ∧ y‖ / sinh d."""
    space, scale = hm.Lorentz(float(manifold.c.detach()), store_time=False), manifold.c.sqrt()
    u, v = (space.from_euclidean(manifold.to_euclidean(z).double()) for z in (x, y))
    squares = u.square().sum(1, keepdim=True) * v.square().sum(1)
    tiny = torch.finfo(x.dtype).eps  # equal points have no geodesic
    wedge = (squares - (u @ v.mT).square()).clamp_min(tiny**2).sqrt() * manifold.c
    return ((wedge / (scale * space.cdist(u, v)).sinh().clamp_min(tiny)).asinh() / scale).to(
        x.dtype
    )
