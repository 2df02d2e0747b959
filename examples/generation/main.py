"""Train one of the variational autoencoders of "Fully Hyperbolic CNNs" (Bdeir et al., 2024)."""

import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

import hypermath as hm

from ..common import cli, datasets
from ..common.report import picture
from ..common.run import Run, fingerprint, remove_output
from ..readers.images import Images
from .models import MODELS, VAE

EXAMPLE = "generation"
_FILES = "samples.png", "reconstructions.png", "latent.png"
_FID_FOLDERS = "fid/real", "fid/reconstructed", "fid/generated"
_BATCH = 200


def build_parser() -> cli.Parser:
    parser = cli.Parser(EXAMPLE, __doc__)
    cli.add_dataset_flags(parser, [*cli.DATASETS, "folder"])
    add = parser.add_argument_group("the model").add_argument
    add("--model", choices=MODELS, default="hcnn", help="(%(default)s)")
    add(
        "--width",
        type=cli.at_least(1),
        default=8,
        help="first layer's channels; the paper has 64 (8)",
    )
    add("--latent-dim", type=cli.at_least(2), help="2 for grey images, and 128 for colour")
    add("--curvature", type=cli.positive, help="c: 0.1 in the ball, and 1 otherwise")
    add("--kl-weight", type=cli.positive, help="0.312 for grey images, and 0.024 for colour")
    add(
        "--fid-images",
        type=cli.at_least(0),
        default=0,
        help="write this many images for an FID tool",
    )
    cli.add_run_flags(parser, EXAMPLE)
    return parser


def main(argv: Sequence[str] | None = None) -> dict[str, Any]:
    started = time.perf_counter()
    args = build_parser().parse_args(argv)
    fid_images = vars(args).pop("fid_images")
    train, test = datasets.load_split(args)
    channels, height, width = train.pixels.shape[1:]
    if max(height, width) > 64:
        raise cli.InputError(f"the images are {height} x {width}; the most is 64, see --image-size")
    grey = channels == 1
    cli.fill_defaults(args, epochs=3, batch_size=100, lr=2e-3, latent_dim=2 if grey else 128)
    cli.fill_defaults(args, curvature=0.1 if args.model == "hybrid-poincare" else 1.0)
    cli.fill_defaults(args, kl_weight=0.312 if grey else 0.024)
    data = fingerprint(train.pixels, test.pixels)
    with Run(EXAMPLE, args, data, _FILES + _FID_FOLDERS, started) as run:
        if run.finished and not fid_images:
            return run.earlier_result()
        return _generate(run, train, test, fid_images)


def _generate(run: Run, train: Images, test: Images, fid_images: int) -> dict[str, Any]:
    args, (channels, height, width) = run.args, train.pixels.shape[1:]
    side = 32 if max(height, width) <= 32 else 64
    vae = VAE(args.model, channels, side, args.latent_dim, args.width, args.curvature)
    left, top = (side - width) // 2, (side - height) // 2

    def prepare(pixels: Tensor) -> Tensor:
        images = pixels.to(run.device, run.dtype) / 255
        return functional.pad(images, (left, side - width - left, top, side - height - top))

    def loss(model: nn.Module, batch: Tensor) -> Tensor:
        images = prepare(train.pixels[batch])
        decoded, divergence = model(images)
        return ((decoded - images).square().sum((1, 2, 3)) + args.kl_weight * divergence).mean()

    def probe(indices: Tensor) -> Tensor:
        means = vae.posterior(prepare(train.pixels[indices])).mean
        return means if vae.manifold is None else vae.manifold.to_euclidean(means)

    cli.say(f"Training {args.model} on {len(train.pixels):,} images.")
    with run.started(vae):
        optimizer = hm.optim.RiemannianAdam(vae.parameters(), args.lr)
        run.train(
            "training", vae, optimizer, loss, len(train.pixels), args.epochs, lambda _: 1, probe
        )
    if run.rank > 0:
        return {}
    torch.manual_seed(args.seed)
    with torch.no_grad():
        images = prepare(test.pixels)
        scores = _scores(vae, images, args.kl_weight)
        _draw(run.out, vae, images, test)
        if fid_images:
            _write_fid_folders(run.out, vae, images[:fid_images], fid_images)
    return run.finish(scores)


def _scores(vae: VAE, images: Tensor, kl_weight: float) -> dict[str, float]:
    """Weighting the KL term by w is a Gaussian likelihood of variance w / 2. The ELBO uses that."""
    error = divergence = 0.0
    for batch in images.split(_BATCH):
        decoded, divergences = vae(batch)
        error += float((decoded - batch).square().sum()) / len(images)
        divergence += float(divergences.sum()) / len(images)
    size = images[0].numel()
    likelihood = -error / kl_weight - size / 2 * math.log(math.pi * kl_weight)
    return {"elbo": likelihood - divergence, "kl": divergence, "reconstruction_mse": error / size}


def _save(image: Tensor, path: Path) -> None:
    pixels = (image * 255).round().byte().movedim(0, -1).squeeze(-1)
    Image.fromarray(pixels.cpu().numpy()).save(path)


def _grid(images: Tensor, columns: int) -> Tensor:
    tiles = images.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    return tiles.repeat_interleave(2, 1).repeat_interleave(2, 2)


def _draw(out: Path, vae: VAE, images: Tensor, test: Images) -> None:
    _save(_grid(vae.decode(vae.prior().sample((96,))), 12), out / "samples.png")
    shown = images[:12]
    _save(_grid(torch.cat([shown, vae(shown)[0]]), len(shown)), out / "reconstructions.png")
    means = torch.cat([vae.posterior(batch).mean for batch in images.split(_BATCH)]).cpu()
    with picture(out / "latent.png") as ax:
        if vae.manifold is not None:
            hm.plot.disk(means, vae.manifold, test.labels, ax)
            return
        flat = torch.pca_lowrank(means, 2)[0] if vae.latent > 2 else means
        labels = np.zeros(len(flat)) if test.labels is None else test.labels
        codes = np.unique(labels, return_inverse=True)[1]
        ax.scatter(flat[:, 0], flat[:, 1], s=3, c=codes, cmap="tab10", linewidths=0)


def _write_fid_folders(out: Path, vae: VAE, real: Tensor, count: int) -> None:
    latents = vae.prior().sample((count,))
    sources: list[Iterable[Tensor]] = [
        [real],
        (vae(batch)[0] for batch in real.split(_BATCH)),
        (vae.decode(batch) for batch in latents.split(_BATCH)),
    ]
    for name, batches in zip(_FID_FOLDERS, sources, strict=True):
        remove_output(out / name)
        (out / name).mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(image for batch in batches for image in batch):
            _save(image, out / name / f"{number:06}.png")
