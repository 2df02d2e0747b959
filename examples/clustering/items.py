"""The things to cluster, from a data set or from the user's own file."""

import argparse
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..common import datasets
from ..common.cli import InputError, say
from ..common.encoding import Encoding
from ..readers.table import read_table

_VALIDATION_IMAGES = 10_000


class Items(NamedTuple):
    """Training sees all ``inputs``, and no label. The tree is built on the last ``scored``."""

    inputs: Tensor  # images, or float64 rows
    scored: int
    labels: NDArray[Any] | None
    names: list[str] | None
    columns: list[str] | None = None
    encoding: Encoding | None = None

    @property
    def is_table(self) -> bool:
        return self.inputs.dim() == 2

    @property
    def scored_inputs(self) -> Tensor:
        return self.inputs[-self.scored :]


def load_items(args: argparse.Namespace, encoding: Encoding | None = None) -> Items:
    """A table's columns become numbers by ``encoding``, or by one that is fitted to it."""
    if args.input is not None and not args.input.is_dir():
        if not args.input.exists():
            raise InputError(f"{args.input} does not exist")
        if args.limit or args.validate:
            raise InputError("--limit and --validate have no meaning with a table")
        table = read_table(args.input, args, encoding)
        values = torch.from_numpy(table.values)
        say(f"Read {len(values):,} rows of {values.shape[1]} numbers from {args.input}.")
        return Items(values, len(values), table.labels, table.names, table.columns, table.encoding)
    if args.label_column or args.name_column or args.ignore_column:
        raise InputError(
            "--label-column, --name-column and --ignore-column need a table as --input"
        )
    if args.input is None:
        train, test = datasets.load(args)
    else:
        train, test = datasets.load_folder(args.input, args.image_size)
        train, test = train and train.sample(args.limit), test.sample(args.limit)
    if args.validate:
        if train is None:
            raise InputError("--validate needs a training split, and this data has none")
        count = len(train.pixels)
        train, test = (
            train.take(np.arange(max(0, count - _VALIDATION_IMAGES))),
            train.take(np.arange(max(0, count - _VALIDATION_IMAGES), count)),
        )
    inputs = test.pixels if train is None else torch.cat([train.pixels, test.pixels])
    return Items(inputs, len(test.pixels), test.labels, test.names)
