"""Read what an earlier run of the command line left."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..common.cli import InputError
from ..common.encoding import Encoding
from ..common.run import CHECKPOINT, METRICS, load_checkpoint
from .columns import Array
from .settings import UNSTORED

EXAMPLE, ROWS = "clustering", "encoded.npy"


class EarlierRun(NamedTuple):
    path: Path
    settings: dict[str, Any]
    weights: dict[str, Any]
    shape: tuple[int, ...]
    columns: list[str] | None
    encoding: Encoding | None  # an older checkpoint has none, and its columns are all numbers
    points: Array | None
    tree: Array | None
    rows: Array | None  # a table's, from which its markers are found


def load_run(path: Path) -> EarlierRun:
    """From a run's folder or its checkpoint. The tree is that of a finished run in the folder."""
    path = path / CHECKPOINT if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    saved = load_checkpoint(path, EXAMPLE)
    settings, state = UNSTORED | saved["settings"], saved.get("encoding")
    if saved["epochs"].get("clustering", 0) < (settings["epochs"] or 0):
        raise InputError(f"{path} is from an interrupted run; resume that run first")
    files = [path.with_name(name) for name in ("embeddings.npy", "linkage.npy", METRICS)]
    finished = path.name == CHECKPOINT and all(file.is_file() for file in files)
    points, tree = _points_and_tree(*files[:2]) if finished else (None, None)
    encoding = Encoding.from_state(state) if state else None
    shape = tuple(saved["shape"])
    rows = _rows(path.with_name(ROWS), (len(points), *shape)) if points is not None else None
    return EarlierRun(
        path, settings, saved["model"], shape, saved["columns"], encoding, points, tree, rows
    )


def is_before_metrics(folder: Path) -> bool:
    """Whether the folder has a checkpoint of the time when tables trained for more steps."""
    try:
        return "metric" not in load_checkpoint(folder / CHECKPOINT, EXAMPLE)["settings"]
    except InputError:
        return False


def _rows(file: Path, shape: tuple[int, ...]) -> Array | None:
    """They may be gone, as from a run that is shared without its data."""
    try:
        rows = np.load(file) if file.is_file() else None
    except (ValueError, EOFError):
        raise InputError(f"{file} is damaged; only the markers need it, so delete it") from None
    return rows if rows is not None and rows.shape == shape else None


def _points_and_tree(points_file: Path, tree_file: Path) -> tuple[Array, Array]:
    try:
        points, tree = np.load(points_file), np.load(tree_file)
    except (ValueError, EOFError):
        raise InputError(f"{points_file} or {tree_file.name} beside it is damaged") from None
    if tree.shape != (len(points) - 1, 4):
        raise InputError(f"{tree_file} is not the tree of {points_file.name} beside it")
    return points, tree
