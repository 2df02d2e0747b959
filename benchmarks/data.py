"""The public data sets that several benchmarks read."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from hypermath.examples.clustering.main import build_parser
from hypermath.examples.common import datasets
from hypermath.examples.readers.table import read_table

Labelled = tuple[Any, Any]  # the rows, and each one's class

UCI = {
    "zoo": "--name-column 1 --label-column -1",
    "iris": "--label-column -1",
    "glass": "--name-column 1 --label-column -1",
    "segmentation": "--label-column 1",
    "spambase": "--label-column -1",
}


def uci_sets(data: Path) -> Iterator[tuple[str, Any, Any]]:
    """Each set's name, values and classes. Segmentation comes in two files."""
    for name, flags in UCI.items():
        args = build_parser().parse_args(flags.split())
        paths = [data / "uci" / f"{name}.data", *(data / "uci").glob(f"{name}.test")]
        with contextlib.redirect_stdout(io.StringIO()):
            parts = [read_table(path, args) for path in paths]
        labels = np.concatenate([np.asarray(part.labels) for part in parts])
        yield name, np.concatenate([part.values for part in parts]), pd.factorize(labels)[0]


def pixels(data: Path, dataset: str = "mnist", whole: bool = False) -> Labelled:
    """The test images as rows of numbers from 0 to 1. With ``whole``, the others precede them."""
    flags = ["--dataset", dataset, "--data", str(data)]
    splits = [split for split in datasets.load(build_parser().parse_args(flags)) if split]
    splits = splits if whole else splits[-1:]
    rows = torch.cat([split.pixels for split in splits]).flatten(1).numpy() / np.float32(255)
    return rows, np.concatenate([split.labels for split in splits])


def single_cells(data: Path, name: str) -> Labelled:
    table = pd.read_csv(data / "single-cell" / f"{name}.csv")
    return table.iloc[:, :-1].to_numpy(float), pd.factorize(table.iloc[:, -1])[0]
