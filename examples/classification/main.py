"""Train a classifier of "Fully Hyperbolic CNNs" (Bdeir et al., 2024), or a vision transformer."""

import argparse
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

import hypermath as hm

from ..common import cli, datasets
from ..common.run import Run, fingerprint
from ..common.training import warm_cosine
from ..readers.images import Images
from . import evaluation, models
from .resnet import SIZES
from .transformer import HEADS, TRANSFORMERS, VisionTransformer
from .variants import CHOICES, Variant

EXAMPLE = "classification"
_DIGIT_LIKE = "mnist", "kmnist"  # a mirrored character is another character


def build_parser() -> cli.Parser:
    parser = cli.Parser(EXAMPLE, __doc__)
    cli.add_dataset_flags(parser, [*cli.DATASETS, "folder"])
    add = parser.add_argument_group("the model").add_argument
    add("--model", choices=[*models.MODELS, *TRANSFORMERS], default="hcnn", help="(%(default)s)")
    add("--size", choices=list(SIZES), default="small", help="(%(default)s)")
    add(
        "--embedding-dim",
        type=cli.at_least(2),
        help="the width of the last block, or of a transformer",
    )
    add("--curvature", type=cli.positive, help="c: 0.1 for poincare-resnet, and 1 otherwise")
    add("--clip", type=cli.positive, default=1.0, help="the longest feature in a hybrid's head (1)")
    add(
        "--schedule",
        choices=["short", "paper"],
        default="short",
        help="10 epochs along a cosine, or the paper's 200 with three drops (%(default)s)",
    )
    add = parser.add_argument_group(
        "variants of hcnn", "The paper's Tables 9 to 12. The first choice of each is its own."
    ).add_argument
    add("--norm", choices=CHOICES["norm"], help="batch norm, or the gate of Chen et al. (lfc)")
    add("--activation", choices=CHOICES["activation"], help="where the ReLU acts")
    add("--residual", choices=CHOICES["residual"], help="how a shortcut is added")
    add("--init", choices=CHOICES["init"], help="the convolutions' first weights")
    add = parser.add_argument_group("further scores").add_argument
    add("--attacks", action="store_true", help="accuracy under FGSM and PGD")
    add("--hyperbolicity", action="store_true", help="the relative delta after each block")
    cli.add_run_flags(parser, EXAMPLE)
    return parser


def paper_rate(progress: float) -> float:
    """A fifth after each of the epochs 60, 120 and 160 of 200."""
    return 0.2 ** sum(progress >= drop for drop in (0.3, 0.6, 0.8))


def augment(images: Tensor, mirror: bool) -> Tensor:
    """Shift each image by up to an eighth of its side, and perhaps mirror it."""
    count, _, height, width = images.shape
    pad = height // 8
    padded = functional.pad(images, (pad,) * 4).movedim(1, -1)
    rows = torch.arange(height) + torch.randint(2 * pad + 1, (count, 1))
    columns = torch.arange(width) + torch.randint(2 * pad + 1, (count, 1))
    if mirror:
        columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    shifted = padded[torch.arange(count)[:, None, None], rows[..., None], columns[:, None]]
    return shifted.movedim(-1, 1)


def _class_indices(train: Images, test: Images) -> tuple[list[Any], Tensor, Tensor]:
    if train.labels is None or test.labels is None:
        raise cli.InputError("every image must lie in a subfolder named after its class")
    classes = np.unique(np.concatenate([train.labels, test.labels]))
    if len(classes) < 2:
        raise cli.InputError(f"all images have the class {classes[0]}; at least two are needed")
    in_train, in_test = classes.searchsorted(train.labels), classes.searchsorted(test.labels)
    return classes.tolist(), torch.from_numpy(in_train), torch.from_numpy(in_test)


def _variant(args: argparse.Namespace) -> Variant:
    given = [name for name in Variant._fields if getattr(args, name) is not None]
    if given and args.model != "hcnn":
        raise cli.InputError(f"--{given[0]} has no meaning with --model {args.model}")
    cli.fill_defaults(args, **Variant()._asdict())
    return Variant(*(getattr(args, name) for name in Variant._fields))


def _check_transformer_flags(args: argparse.Namespace) -> None:
    for flag, given in (("hyperbolicity", args.hyperbolicity), ("size", args.size != "small")):
        if given:
            raise cli.InputError(f"--{flag} is for the ResNets, and not for --model {args.model}")
    if (args.embedding_dim or HEADS) % HEADS:
        raise cli.InputError(f"--embedding-dim must be a multiple of the {HEADS} heads")


def _network(
    args: argparse.Namespace, shape: tuple[int, ...], classes: int, variant: Variant
) -> nn.Module:
    if args.model in TRANSFORMERS:
        lorentz = hm.Lorentz(args.curvature, store_time=False)
        manifold = lorentz if args.model == "lorentz-vit" else None
        return VisionTransformer(shape, classes, manifold, args.embedding_dim)
    sizes = args.size, shape[0], classes, args.embedding_dim
    network = models.build(args.model, *sizes, args.curvature, args.clip, variant)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _optimizer(args: argparse.Namespace, network: nn.Module) -> torch.optim.Optimizer:
    if args.model in TRANSFORMERS:
        return torch.optim.AdamW(network.parameters(), args.lr, weight_decay=0.05)
    return hm.optim.RiemannianSGD(
        network.parameters(), args.lr, momentum=0.9, weight_decay=5e-4, nesterov=True
    )


def main(argv: Sequence[str] | None = None) -> dict[str, Any]:
    started = time.perf_counter()
    args = build_parser().parse_args(argv)
    cli.fill_defaults(args, epochs=200 if args.schedule == "paper" else 10, batch_size=128)
    cli.fill_defaults(args, lr=3e-3 if args.model in TRANSFORMERS else 0.1)
    cli.fill_defaults(args, curvature=0.1 if args.model == "poincare-resnet" else 1.0)
    variant = _variant(args)
    if args.model in TRANSFORMERS:
        _check_transformer_flags(args)
    wanted = {name for name in ("attacks", "hyperbolicity") if vars(args).pop(name)}
    train, test = datasets.load_split(args)
    data = fingerprint(train.pixels, _class_indices(train, test)[1], test.pixels)
    with Run(EXAMPLE, args, data, (), started, implied=Variant()._asdict()) as run:
        return _classify(run, train, test, variant, wanted)


def _classify(
    run: Run, train: Images, test: Images, variant: Variant, wanted: set[str]
) -> dict[str, Any]:
    args, (classes, train_labels, test_labels) = run.args, _class_indices(train, test)
    earlier = run.earlier_result() if run.finished else {}
    if run.finished and wanted <= earlier.keys():
        return earlier

    network = _network(args, train.pixels.shape[1:], len(classes), variant)
    deviation, mean = torch.std_mean(train.sample(10_000).pixels / 255, (0, 2, 3), keepdim=True)
    deviation = deviation.masked_fill(deviation == 0, 1)
    run.extras = {"classes": classes, "mean": mean, "deviation": deviation}

    def standardise(images: Tensor) -> Tensor:
        return (images - mean.to(images)) / deviation.to(images)

    def loss(model: nn.Module, batch: Tensor) -> Tensor:
        images = augment(train.pixels[batch], args.dataset not in _DIGIT_LIKE)
        logits = model(standardise(images.to(run.device, run.dtype) / 255))
        return functional.cross_entropy(logits, train_labels[batch].to(run.device))

    def classify(images: Tensor) -> Tensor:
        return network(standardise(images))

    def probe(indices: Tensor) -> Tensor:
        return classify(train.pixels[indices].to(run.device, run.dtype) / 255)

    # Batch norm starts from the data's statistics. In the ball they lie so far under the default
    # of 1 that a short run would end with every image at one point.
    first = standardise(train.sample(args.batch_size).pixels.to(run.device, run.dtype) / 255)
    update_bn([first], network.to(run.device, run.dtype))

    cli.say(f"Training {args.model} on {len(train.pixels):,} images of {len(classes)} classes.")
    with run.started(network):
        optimizer = _optimizer(args, network)
        rate = paper_rate if args.schedule == "paper" else warm_cosine(0.15)
        run.train("training", network, optimizer, loss, len(train.pixels), args.epochs, rate, probe)
    if run.rank > 0:
        return {}

    images, labels = test.pixels.to(run.device, run.dtype) / 255, test_labels.to(run.device)
    scores = earlier | {"accuracy": evaluation.accuracy(classify, images, labels)}
    if "attacks" in wanted:
        scores["attacks"] = evaluation.robustness(classify, images, labels)
    if "hyperbolicity" in wanted:
        scores["hyperbolicity"] = evaluation.hyperbolicity(network, standardise(images))
    return run.finish(scores)
