"""The flags that the examples share, and errors that fit on one line."""

import argparse
import io
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import torch

import hypermath as hm

DATASETS = ["mnist", "fashion-mnist", "kmnist", "cifar10", "cifar100", "gtsrb"]


class InputError(Exception):
    """Something that the user can mend. The message names the cause."""


class Parser(argparse.ArgumentParser):
    def __init__(self, example: str, description: str | None) -> None:
        super().__init__(f"python -m hypermath.examples.{example}", description=description)
        self.example = example

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")


def launch(main: Callable[[], object]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main()
    except (InputError, OSError, MemoryError) as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
    except KeyboardInterrupt:
        print("interrupted; to resume, run the same command without --overwrite", file=sys.stderr)
        sys.exit(130)


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"must be from {least} to 2^31, got {text}")
        return int(text)

    return integer


def nonnegative(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be finite and at least 0, got {text}")
    return float(text)


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be finite and positive, got {text}")
    return float(text)


def device(text: str) -> str:
    try:
        torch.zeros(1, device=text).item()
    except (RuntimeError, AssertionError, ImportError):
        raise argparse.ArgumentTypeError(f"this torch has no usable device {text!r}") from None
    return text


def add_run_flags(parser: Parser, example: str) -> None:
    add = parser.add_argument_group("the run").add_argument
    add("--out", type=Path, default=Path("runs") / example, help="output folder (%(default)s)")
    add("--overwrite", action="store_true", help="replace an earlier run in --out")
    add("--seed", type=at_least(0), default=0, help="random seed (%(default)s)")
    add("--device", type=device, default="cpu", help="such as cpu or cuda (%(default)s)")
    add("--dtype", choices=["float32", "float64"], default="float32", help="(%(default)s)")
    add("--compile", action="store_true", help="train under torch.compile; it starts slowly")
    add("--amp", action="store_true", help="train with the weights' products in bfloat16")
    add("--epochs", type=at_least(1), help="passes over the data; the default suits its size")
    add("--batch-size", type=at_least(4), help="items a step, over all processes")
    add("--lr", type=positive, help="peak learning rate")


def add_dataset_flags(parser: Parser, datasets: list[str]) -> None:
    add = parser.add_argument_group("data sets").add_argument
    add("--dataset", choices=datasets, default=datasets[0], help="(%(default)s)")
    add(
        "--data",
        type=Path,
        default=os.environ.get("HYPERMATH_DATA") or None,
        help="the data set's folder, or the folder that holds it ($HYPERMATH_DATA)",
    )
    add("--download", action="store_true", help="fetch MNIST, Fashion-MNIST or KMNIST if missing")
    add(
        "--image-size",
        type=at_least(8),
        default=32,
        help="side for GTSRB's or a folder's images (32)",
    )
    add("--limit", type=at_least(8), help="use at most this many images of each split")


def add_manifold_flags(parser: Parser) -> None:
    add = parser.add_argument_group("geometry").add_argument
    add("--manifold", choices=["poincare", "lorentz"], default="poincare", help="(%(default)s)")
    add("--curvature", type=positive, help="c, for the curvature -c")


def add_text_flags(parser: Parser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    add("--header", choices=["yes", "no"], help="whether the first row names the columns")
    add("--separator", help="one character, 'tab' or 'space'; found from the file by default")
    add("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16; UTF-8 by default")
    add("--sheet", help="of a workbook with several tables: a name, or a number from 1")
    add("--skip-line", type=at_least(1), action="append", help="a line to leave out; repeatable")
    add("--keep-lookalikes", action="store_true", help="names such as Dairy and dairy are two")
    if parser.example != "taxonomy":
        add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
        add("--category-column", action="append", help="its numbers are mere codes; repeatable")
    if parser.example != "clustering":
        add("--edge-columns", help="as in child,parent; more for levels, or one that holds paths")
        add("--list-separator", help="what parts several parents in a cell, 'space', or 'none'")
        add("--gap", help="the text that means no parent or no level, such as NA or 0, or ''")
        add("--fill-down", choices=["yes", "no"], help="whether empty levels repeat the row above")


def fill_defaults(args: argparse.Namespace, **defaults: object) -> None:
    """Set the flags that were not given, and whose defaults depend on other flags or the data."""
    for name, value in defaults.items():
        if getattr(args, name) is None:
            setattr(args, name, value)


def make_manifold(model: str, c: float, learnable: bool = False) -> hm.Manifold:
    return (hm.PoincareBall if model == "poincare" else hm.Lorentz)(c, learnable)


def say(text: str) -> None:
    """Print once, however many processes run."""
    if os.environ.get("RANK", "0") == "0":
        print(text, flush=True)
