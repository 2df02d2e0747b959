"""The German Traffic Sign Recognition Benchmark, as its official archives unpack."""

import csv
from pathlib import Path

import numpy as np

from ..common.cli import InputError, say
from .images import Images, read_folder

_TRAINING = "Final_Training/Images", "Training"  # the final release, and the first competition's
_TEST, _TRUTH = "Final_Test/Images", "GT-final_test.csv"


def find_part(data: Path, name: str) -> Path | None:
    """The archives may be unpacked side by side, or each into a folder of its own."""
    found = (path for above in ("", "*/", "*/GTSRB/") for path in sorted(data.glob(above + name)))
    return next(found, None)


def read_gtsrb(data: Path, size: int) -> tuple[Images | None, Images]:
    """The training and the test images. Without the test's classes, the training images alone."""
    root = data / "GTSRB" if (data / "GTSRB").is_dir() else data
    folder = find_part(data, _TRAINING[0]) or find_part(data, _TRAINING[1])
    if folder is None:
        raise InputError(f"{root / _TRAINING[0]} is missing; unpack GTSRB's archives into {data}")
    train = read_folder(folder, size)
    if train.labels is None or not all(str(label).isdecimal() for label in train.labels):
        raise InputError(f"{folder} must hold a folder a class, named 00000, 00001 and so on")
    train = train._replace(labels=train.labels.astype(np.int64))
    # The classes come in an archive of their own, which has no folder.
    places = [place / _TRUTH for place in (root / _TEST, root / "Final_Test", root, root.parent)]
    truth = next(filter(Path.is_file, places), None) or find_part(data, _TRUTH)
    tests = find_part(data, _TEST)
    if truth is None or tests is None:
        missing = root / (_TRUTH if truth is None else _TEST)
        say(f"{missing} is missing, so the training images are used alone.")
        return None, train
    test, classes = read_folder(tests, size), _read_classes(truth)
    names = test.names or []
    if unlisted := [name for name in names if name not in classes]:
        raise InputError(f"{truth} has no row for the image {unlisted[0]}")
    if len(names) < len(classes):
        raise InputError(f"{tests} lacks {min(classes.keys() - names)}, which {truth} lists")
    # The folders are sorted by class, and validation takes the last training images.
    shuffled = train.take(np.random.default_rng(0).permutation(len(train.pixels)))
    return shuffled, test._replace(labels=np.array([classes[name] for name in names]))


def _read_classes(path: Path) -> dict[str, int]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter=";")
        try:
            return {row["Filename"]: int(row["ClassId"]) for row in rows}
        except (KeyError, TypeError, ValueError, csv.Error):
            raise InputError(
                f"{path}, line {rows.line_num}: expected the official file, in UTF-8, with "
                "semicolons and the columns Filename and ClassId"
            ) from None
