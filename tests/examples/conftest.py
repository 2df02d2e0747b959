import gzip
import struct

import numpy as np
import pooch
import pytest
from hypermath.examples.common.datasets import IDX_FILES

from hypermath.decomposition import _search


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No data set or cache of this machine is seen, and pictures take a short search."""
    monkeypatch.delenv("HYPERMATH_DATA", raising=False)
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(_search, "_STARTS", 1)


def write_idx(folder, train, test):
    """Each split is its images and its labels."""
    for stem, array in zip(IDX_FILES, (*train, *test), strict=True):
        header = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
        (folder / f"{stem}.gz").write_bytes(
            gzip.compress(header + array.astype(np.uint8).tobytes())
        )


@pytest.fixture
def bars(tmp_path):
    """A folder that holds ``mnist/``, with noisy bars: across for class 0, and down for class 1."""
    folder, rng, splits = tmp_path / "data" / "mnist", np.random.default_rng(0), []
    folder.mkdir(parents=True)
    for count in (96, 32):
        labels, images = np.arange(count) % 2, rng.integers(40, size=(count, 16, 16))
        images[labels == 0, 6:10, 2:14] = images[labels == 1, 2:14, 6:10] = 255
        splits.append((images, labels))
    write_idx(folder, *splits)
    return folder.parent


@pytest.fixture
def blobs(tmp_path):
    """A table of three well-parted classes."""
    rows = np.random.default_rng(0).normal(size=(48, 3)) + 9 * np.eye(3)[np.arange(48) % 3]
    lines = [f"={i},{a},{1000 * b},{c},{'xyz'[i % 3]}" for i, (a, b, c) in enumerate(rows)]
    (tmp_path / "blobs.csv").write_text("\n".join(["id,a,b,c,kind", *lines]))
    return tmp_path / "blobs.csv"
