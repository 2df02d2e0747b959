"""One run of an example: its folder and its checkpoint."""

import argparse
import hashlib
import importlib
import io
import json
import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np
import torch
from torch import distributed, nn

import hypermath as hm

from .cli import InputError, say
from .report import print_scores
from .training import Trainer

CHECKPOINT_FORMAT = 2
CHECKPOINT, METRICS = "checkpoint.pt", "metrics.json"

_SOURCES = "input", "edges", "features"
# Flags that change nothing about the result. The data's fingerprint stands for those that read it.
_INCIDENTAL = {"out", "overwrite", "device", "compile", "data", "download", "model_file", *_SOURCES}
_INCIDENTAL |= {"sheet", "features_sheet", "dates", "category_column", "edge_columns"}
_INCIDENTAL |= {"skip_line", "features_skip_line", "list_separator", "gap", "fill_down"}
_INCIDENTAL |= {"keep_lookalikes", "tree", "ignore_lengths", "clip_lengths"}


def load_checkpoint(path: Path, example: str) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, LookupError, OSError, ValueError, pickle.UnpicklingError):
        raise InputError(f"{path} is damaged, or is no checkpoint") from None
    if not isinstance(checkpoint, dict) or checkpoint.get("example") != example:
        raise InputError(f"{path} is no checkpoint of the {example} example")
    if checkpoint["format_version"] > CHECKPOINT_FORMAT:
        raise InputError(f"{path} has format {checkpoint['format_version']}; update hypermath")
    return checkpoint


def fingerprint(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()[:16]


class Run(Trainer):
    """A run resumes from the checkpoint in its folder, and replaces another only if asked to.

    Use it in a ``with`` block, whose end frees the folder for other runs.

    ``implied`` has the settings of a checkpoint that was written before their flags existed.
    """

    def __init__(
        self,
        example: str,
        args: argparse.Namespace,
        data: str,
        outputs: Sequence[str],
        started: float,
        implied: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(args)
        self.example, self.out = example, args.out
        self.rank, self.processes = (
            int(os.environ.get(k, d)) for k, d in (("RANK", 0), ("WORLD_SIZE", 1))
        )
        if self.processes > 1 and args.device == "cuda":
            self.device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        if args.amp and self.dtype != torch.float32:
            raise InputError(
                f"--amp is for float32, and would do nothing with --dtype {args.dtype}"
            )
        self.settings = {k: v for k, v in vars(args).items() if k not in _INCIDENTAL} | {
            "data": data
        }
        self._outputs = [self.out / name for name in (CHECKPOINT, METRICS, *outputs)]
        self._lock = filelock.FileLock(self.out / ".lock", timeout=0)
        self._found = self._stamps()
        self._saved = self._earlier_state({"amp": False, **(implied or {})})
        self._epochs = self._saved.get("epochs", {})
        self._started = started - self._saved.get("seconds", 0.0)
        self.finished = bool(self._saved) and self._is_whole()
        torch.manual_seed(args.seed)

    def __enter__(self) -> Self:
        if not self.finished:
            self._claim()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _stamps(self) -> list[tuple[Path, int, int]]:
        found = ((path, path.stat()) for path in self._outputs if path.exists())
        return [(path, stat.st_ino, stat.st_mtime_ns) for path, stat in found]

    def _claim(self) -> None:
        """Only a run that writes takes the lock, so a finished one may lie in a read-only place."""
        if self.rank > 0 or self._lock.is_locked:
            return
        self._check_room(0)
        self.out.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"another run is writing to {self.out}; wait for its end, or choose another --out"
            ) from None
        if self._stamps() != self._found:
            self._lock.release()
            raise InputError(
                f"another run wrote to {self.out} while this one was starting; choose another --out"
            )

    def _earlier_state(self, implied: Mapping[str, Any]) -> dict[str, Any]:
        if self.out.exists() and not self.out.is_dir():
            raise InputError(f"--out {self.out} is a file; it must be a folder")
        present = [path for path in self._outputs if path.exists()]
        sources = [vars(self.args).get(name) for name in _SOURCES]
        for path in present:
            if any(source and path.samefile(source) for source in sources):
                raise InputError(f"{path} is both the input and an output; choose another --out")
        if self.args.overwrite or not present:
            return {}
        remedy = "choose another --out, or pass --overwrite"
        if not (self.out / CHECKPOINT).exists():
            raise InputError(f"{present[0]} exists already; {remedy}")
        try:
            saved = load_checkpoint(self.out / CHECKPOINT, self.example)
        except InputError as error:
            raise InputError(f"{error}; {remedy}") from None
        changed = [
            k for k, v in {**implied, **saved["settings"]}.items() if self.settings.get(k) != v
        ]
        if changed:
            if set(changed) <= {"clusters", "linkage"}:
                remedy = f"for another tree of its model, pass --model {self.out} and another --out"
            raise InputError(
                f"{self.out} holds a run that differs in {', '.join(changed)}; {remedy}"
            )
        return saved

    def _is_whole(self) -> bool:
        """Whether the scores can be read, and every file that the run wrote is still there."""
        try:
            scores = json.loads((self.out / METRICS).read_bytes())
        except (FileNotFoundError, ValueError):
            return False
        # An older checkpoint lists none. Its run then writes its outputs again, if it lacks any.
        listed = self._saved.get("outputs")
        paths = self._outputs if listed is None else [self.out / name for name in listed]
        return isinstance(scores, dict) and all(p.exists() and p.stat().st_size for p in paths)

    def _check_room(self, model_bytes: int) -> None:
        folder = next(path for path in (self.out, *self.out.absolute().parents) if path.exists())
        with _writing(self.out), tempfile.TemporaryFile(buffering=0, dir=folder) as probe:
            probe.write(b"0")
        for path in self._outputs:
            if path.exists() and not self.args.overwrite and not os.access(path, os.W_OK):
                raise InputError(f"{path} is read-only; change that, or choose another --out")
        needed = 1000 + 2 * model_bytes  # with the settings, and the optimizer's state
        if (free := shutil.disk_usage(folder).free) < needed:
            raise InputError(
                f"--out {self.out} has {free:,} bytes free, and a checkpoint needs over "
                f"{needed:,}; make room, or choose another --out"
            )

    @contextmanager
    def started(self, model: nn.Module) -> Iterator[None]:
        """Place the model, restore it if this run resumes, and join the other processes."""
        model.to(self.device, self.dtype)
        self._claim()
        self._check_room(sum(weights.nbytes for weights in model.parameters()))
        if self._saved:
            model.load_state_dict(self._saved["model"])
            say(f"Resuming from {self.out / CHECKPOINT}.")
        if self.processes > 1:
            # If DDP imports this later, its default arguments keep the group alive.
            # Gloo's threads then outlive the run, and can abort the process as Python exits.
            importlib.import_module("torch.distributed.nn")
            distributed.init_process_group("nccl" if self.device.type == "cuda" else "gloo")
            distributed.barrier()  # all have read the folder before one changes it
            hm.nn.sync_batch_norm(model)
        if self.rank == 0:
            for path in self._outputs if self.args.overwrite else ():
                remove_output(path)
            if not self.finished:  # it would vouch for outputs that are about to be written
                remove_output(self.out / METRICS)
        try:
            yield
        finally:
            if self.processes > 1:
                distributed.destroy_process_group()

    def _failure(self, fault: str) -> Exception:
        path = self.out / CHECKPOINT
        kept = f"{path} keeps the last good state" if path.exists() else "no epoch was good"
        return InputError(f"{fault}; {kept}; lower --lr, and pass another --out or --overwrite")

    def save(self, model: nn.Module, optimizer: torch.optim.Optimizer | None = None) -> None:
        if self.rank > 0:
            return
        checkpoint = {
            "format_version": CHECKPOINT_FORMAT,
            "example": self.example,
            "settings": self.settings,
            "model": model.state_dict(),
            "optimizer": optimizer and optimizer.state_dict(),
            "epochs": self._epochs,
            "seconds": time.perf_counter() - self._started,
            **self.extras,
        }
        self._store(checkpoint)

    def _store(self, checkpoint: dict[str, Any]) -> None:
        content = io.BytesIO()  # on a full disk, torch's own writer does not name the cause
        torch.save(checkpoint, content)
        _replace(self.out / CHECKPOINT, content.getvalue())

    def finish(self, metrics: dict[str, Any]) -> dict[str, Any]:
        """Write and show the scores. Their file is the last, and marks the run as complete."""
        metrics = metrics | {"seconds": round(time.perf_counter() - self._started, 1)}
        written = [p.relative_to(self.out).as_posix() for p in self._outputs if p.is_file()]
        if CHECKPOINT in written:
            self._store(load_checkpoint(self.out / CHECKPOINT, self.example) | {"outputs": written})
        _replace(self.out / METRICS, (json.dumps(metrics, indent=2) + "\n").encode())
        print_scores(metrics)
        say(f"The results are in {self.out}.")
        return metrics

    def earlier_result(self) -> dict[str, Any]:
        metrics: dict[str, Any] = json.loads((self.out / METRICS).read_text(encoding="utf-8"))
        print_scores(metrics)
        say(f"This run is already complete in {self.out}; --overwrite runs it again.")
        return metrics


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write to {path}: {error.strerror}; mend that and run the same command, or "
            "choose another --out"
        ) from None


def _replace(path: Path, content: bytes) -> None:
    """An interruption leaves the old file or the new one, never half of either."""
    partial = path.with_name(path.name + ".partial")
    with _writing(path):
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def remove_output(path: Path) -> None:
    """Remove an output. In a folder of images, only the numbered ones are ours."""
    if path.is_dir():
        for image in path.glob("[0-9]" * 6 + ".png"):
            image.unlink()
    else:
        path.unlink(missing_ok=True)
