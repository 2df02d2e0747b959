"""Readers for the IDX and CIFAR binary layouts, and for folders of images."""

import gzip
import math
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from ..common.cli import InputError, say

_IMAGE_SUFFIXES = {
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}


class Images(NamedTuple):
    pixels: Tensor  # uint8, (count, channels, height, width)
    labels: NDArray[np.generic] | None
    names: list[str] | None = None

    def sample(self, limit: int | None) -> "Images":
        """A fixed random part, since files are often sorted by class."""
        if limit is None or limit >= len(self.pixels):
            return self
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self.pixels))[:limit]))

    def take(self, rows: NDArray[np.int64]) -> "Images":
        labels = None if self.labels is None else self.labels[rows]
        return Images(self.pixels[rows], labels, self.names and [self.names[i] for i in rows])


def read_idx(path: Path, axes: int) -> NDArray[np.uint8]:
    """An IDX file of bytes, compressed or not: browsers unpack these and keep the name."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (EOFError, OSError, zlib.error) as error:
            raise InputError(f"{path} is truncated or damaged ({error}); fetch it again") from None
    start = 4 + 4 * axes
    if content[:4] != bytes([0, 0, 8, axes]) or len(content) < start:
        kind = "images" if axes == 3 else "labels"
        raise InputError(f"{path} is no IDX file of {kind}: it starts with {content[:8]!r}")
    shape = struct.unpack(f">{axes}I", content[4:start])
    if len(content) - start != math.prod(shape) or not math.prod(shape):
        raise InputError(
            f"{path} is truncated or damaged: its header promises {math.prod(shape):,} bytes, and "
            f"it holds {len(content) - start:,}"
        )
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape).copy()


def read_idx_pair(images: Path, labels: Path) -> Images:
    pixels, classes = read_idx(images, 3), read_idx(labels, 1)
    if len(pixels) != len(classes):
        raise InputError(
            f"{images} holds {len(pixels):,} images, but {labels} holds {len(classes):,} labels"
        )
    return Images(torch.from_numpy(pixels).unsqueeze(1), classes.astype(np.int64))


def read_cifar(paths: list[Path], classes: int) -> Images:
    """A record is a label byte, behind a coarse one in CIFAR-100, then 3 x 32 x 32 bytes."""
    start = 1 if classes == 10 else 2
    parts = []
    for path in paths:
        content = np.fromfile(path, np.uint8)
        if not content.size or content.size % (start + 3072):
            raise InputError(
                f"{path} is truncated, or not CIFAR-{classes}'s binary version: its "
                f"{content.size:,} bytes are no whole number of {start + 3072:,}-byte records"
            )
        parts.append(content.reshape(-1, start + 3072))
        if parts[-1][:, start - 1].max() >= classes:
            raise InputError(f"{path} is not CIFAR-{classes}: it holds a label above {classes - 1}")
    records = np.concatenate(parts)
    pixels = torch.from_numpy(records[:, start:].reshape(-1, 3, 32, 32).copy())
    return Images(pixels, records[:, start - 1].astype(np.int64))


def read_folder(folder: Path, size: int) -> Images:
    """All images below ``folder``, cropped square. The first subfolders that differ are classes."""
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder")
    found = sorted(_visible_files(folder))
    paths = [path for path in found if path.suffix.lower() in _IMAGE_SUFFIXES]
    if not paths:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(_IMAGE_SUFFIXES))})")
    pixels = torch.from_numpy(np.stack([_read_image(folder / path, size) for path in paths]))
    depth = len(Path(os.path.commonpath([path.parent for path in paths])).parts)
    labelled = all(len(path.parts) > depth + 1 for path in paths)
    labels = np.array([_valid(path.parts[depth]) for path in paths]) if labelled else None
    classes = "not all in class folders" if labels is None else f"in {len(set(labels))} classes"
    say(
        f"Read {len(paths):,} images from {folder}, {classes}; "
        f"other files: {len(found) - len(paths)}."
    )
    names = [_valid(path.as_posix()) for path in paths]
    return Images(pixels.permute(0, 3, 1, 2).contiguous(), labels, names)


def _valid(name: str) -> str:
    """A file's name as text that can be written out. A byte that is not UTF-8 shows as its code."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def _visible_files(folder: Path) -> Iterator[Path]:
    """Paths within ``folder``. Links are followed, each to one visit, so that a loop ends."""
    visited = set()
    for place, subfolders, names in os.walk(folder, followlinks=True):
        visited.add(Path(place).resolve())
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX")) and Path(place, name).resolve() not in visited
        ]
        yield from (Path(place, name).relative_to(folder) for name in names if name[0] != ".")


def _read_image(path: Path, size: int) -> NDArray[np.uint8]:
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode == "F" or (image.mode == "I" and file.format == "TIFF"):
                raise ValueError("32-bit pixels have no fixed range; save it with 8 or 16 bits")
            if image.mode.startswith("I"):  # 16 bits, which convert would clip and not scale
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from None
    return np.asarray(ImageOps.fit(image, (size, size)))
