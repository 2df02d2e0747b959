"""The two ways to train: the paper's, and the one that clusters best."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import hypermath as hm

from ..common.cli import fill_defaults
from ..common.training import Trainer, warm_cosine
from .diffusion import diffusion_coordinates
from .graph import image_features, nearest_neighbours, step_chances
from .models import Autoencoder, Inputs, blocks
from .settings import Settings

_WIDE = 300  # columns
_TAUGHT, _DRAWS = 128, 32  # of a batch's rows, which learn their distances; of a row's neighbours
_ROW_WEIGHT = 10.0  # of a row's reconstruction, which keeps the order within a group
_TOO_FAR, _TOO_NEAR = 1.0, 0.5  # a group may draw together more freely than it may spread
_SUBSAMPLE, _WARMUP_EPOCHS, _WEIGHT_DECAY = 150, 20, 1e-4  # from the paper's Table 4
_LONGEST_GRADIENT = 25.0  # one spike of SGD would shut the Lorentz layer's gate for good
_SHORT_STEPS = 1600  # of each phase: 12 epochs of MNIST
_SCALING_NOTES = {
    "tf-idf": "The columns look like counts of words, and get tf-idf weights; to keep them as they "
    "are, set scaling to shared.",
    "shared": "The columns keep their proportions; if their units differ, set scaling to columns.",
    "columns": "Each column is standardised; if they share a unit, set scaling to shared.",
}


def choose_paper_defaults(args: Any, count: int) -> None:
    fill_defaults(args, schedule="paper", batch_size=512)
    if args.schedule == "short":
        epochs = math.ceil(_SHORT_STEPS / max(1, count // args.batch_size))
        fill_defaults(args, epochs=epochs, pretrain_epochs=epochs, lr=3e-3)
    fill_defaults(args, epochs=1200, pretrain_epochs=1000, lr=1e-2)
    dimension = 6 if args.dataset == "fashion-mnist" else 4
    fill_defaults(args, dim=dimension, curvature=0.1, temperature=0.01, lca_weight=10.0)


def choose_defaults(args: Any, shape: tuple[int, ...], short: bool = True) -> None:
    """Fill in the settings or the flags that are ``None``, for inputs of this shape.

    A table of few columns has little to learn, and trains for fewer steps if ``short``.
    """
    count, is_table = shape[0], len(shape) == 2
    fill_defaults(args, batch_size=256, lr=3e-3, dim=16, curvature=1.0, radius=3.0, temperature=1.0)
    batches = max(1, count // args.batch_size)
    table_steps = 240 if short and shape[1] < _WIDE else 400
    steps = table_steps if is_table else min(max(count // 16, 200), 1090)
    fill_defaults(
        args, epochs=max(math.ceil(steps / batches), 3), neighbors=min(10, count // 4), walk=3
    )


def train_paper(run: Trainer, model: Autoencoder, inputs: Tensor, args: Settings) -> None:
    """Pretrain on reconstruction, then add the normalised LCA loss on latent similarities."""

    def reconstruction(network: nn.Module, batch: Tensor) -> tuple[Tensor, Tensor]:
        x = model.prepare(inputs[batch])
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

    probe = _probe(model, lambda indices: model.prepare(inputs[indices]))
    for phase, loss, epochs in (
        ("pretraining", pretraining, args.pretrain_epochs),
        ("clustering", clustering, args.epochs),
    ):
        optimizer, rate = _paper_optimizer(model, args, phase)
        run.train(phase, model, optimizer, loss, len(inputs), epochs, rate, probe)


def _paper_optimizer(
    model: Autoencoder, args: Settings, phase: str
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


def _probe(model: Autoencoder, prepared: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda indices: model.decoder[0](model.encoder(prepared(indices)))


def train_best(run: Trainer, model: Autoencoder, inputs: Inputs, args: Settings) -> None:
    """Give each item a deep LCA with one near it in the graph, and shallow ones with others.

    A table's points also learn its diffusion distances, which lay out the groups.
    """
    count, is_table = inputs.shape[0], inputs.ndim == 2
    if is_table and args.metric == "euclidean":
        run.say(_SCALING_NOTES[model.scaler.kind])
    run.say(f"Finding {args.neighbors} neighbours for each of {count:,} items.")
    parts = map(model.prepare, blocks(inputs, 256))
    features = torch.cat([part if is_table else image_features(part.float()) for part in parts])
    neighbours = nearest_neighbours(features.float(), args.neighbors, by_angle=not is_table)
    if is_table:
        layout = diffusion_coordinates(features.float().cpu(), args.neighbors).to(features)
        chances = step_chances(features, neighbours)  # drawn once, so that a step is a look-up
        neighbours = neighbours.gather(1, chances.multinomial(_DRAWS, replacement=True))
    temperature = args.temperature / args.curvature**0.5

    def prepared(indices: Tensor) -> Tensor:
        return features[indices] if is_table else model.prepare(inputs[indices])

    def neighbour_of(indices: Tensor) -> Tensor:
        return neighbours[indices, torch.randint(neighbours.shape[1], indices.shape, device="cpu")]

    def loss(network: nn.Module, batch: Tensor) -> Tensor:
        partners = batch
        for _ in range(args.walk):
            partners = neighbour_of(partners)
        both = torch.cat([batch, partners])
        targets = prepared(both)
        if is_table:  # a table's jitter: each row moves some way towards a neighbour
            shares = torch.rand(len(both), 1, device="cpu").to(targets)
            x = targets.lerp(prepared(neighbour_of(both)), shares)
        else:
            x = targets = _jitter(targets)
        points, decoded = network(x)
        anchors, positives = points.chunk(2)
        total = _contrast(anchors, positives, model.manifold, temperature, args.geometry)
        total = total + (_ROW_WEIGHT if is_table else 1) * functional.mse_loss(decoded, targets)
        if is_table:
            depth = _mean_depth(anchors, positives, model.manifold, args.geometry)
            stress = _stress(anchors[:_TAUGHT], layout[batch[:_TAUGHT]], model, args)
            total = total - depth / temperature + stress
        return total

    fused = is_table and args.device.startswith(("cpu", "cuda"))
    optimizer = torch.optim.AdamW(model.parameters(), args.lr, fused=fused or None)
    rate, probe = warm_cosine(0.1), _probe(model, prepared)
    run.train("clustering", model, optimizer, loss, count, args.epochs, rate, probe)


def _stress(points: Tensor, layout: Tensor, model: Autoencoder, args: Settings) -> Tensor:
    if args.geometry == "euclidean":
        distances = torch.cdist(points, points)
    else:
        distances = model.manifold.cdist(points) * math.sqrt(args.curvature)
    taught = 2 * args.radius * torch.cdist(layout, layout).clamp_max(1)  # 1 is the diameter
    errors = distances - taught
    return (torch.where(errors > 0, _TOO_FAR, _TOO_NEAR) * errors.square()).mean()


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
