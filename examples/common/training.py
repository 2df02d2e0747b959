"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .cli import say
from .health import Health


def warm_cosine(warmup: float) -> Callable[[float], float]:
    """A rate that rises for the share ``warmup`` of the run, then falls along a cosine."""

    def rate(progress: float) -> float:
        if progress < warmup:
            return progress / warmup
        return (1 + math.cos(math.pi * (progress - warmup) / (1 - warmup))) / 2

    return rate


@contextmanager
def _progress(phase: str, done: int, total: int, hidden: bool) -> Iterator[Callable[..., object]]:
    """Gives a function that counts a step, or else shows its keywords. Only a bar needs tqdm."""
    if hidden:
        yield lambda **_: None
        return
    from tqdm import tqdm

    with tqdm(desc=phase, total=total, initial=done, mininterval=1) as bar:
        yield lambda **notes: bar.set_postfix(notes, refresh=False) if notes else bar.update()


class Trainer:
    """Trains in one process, and writes nothing. A :class:`~.run.Run` adds a folder to resume from.

    ``args`` has the seed, device, dtype, batch_size, compile and amp of ``cli.add_run_flags``.
    """

    def __init__(self, args: Any, verbose: bool = True) -> None:
        self.args, self.verbose = args, verbose
        self.device = torch.device(args.device)
        self.dtype: torch.dtype = getattr(torch, args.dtype)
        self.rank, self.processes = 0, 1
        self.extras: dict[str, Any] = {}  # what a checkpoint holds beside the model
        self._saved: dict[str, Any] = {}
        self._epochs: dict[str, int] = {}

    def say(self, text: str) -> None:
        if self.verbose:
            say(text)

    @property
    def resumed_weights(self) -> dict[str, Any] | None:
        """The state dict that ``started`` will restore, if any."""
        return self._saved.get("model")

    @contextmanager
    def started(self, model: nn.Module) -> Iterator[None]:
        model.to(self.device, self.dtype)
        yield

    def train(
        self,
        phase: str,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss: Callable[[nn.Module, Tensor], Tensor],
        count: int,
        epochs: int,
        rate: Callable[[float], float],
        probe: Callable[[Tensor], Tensor] | None = None,
        after_epoch: Callable[[], None] = lambda: None,
    ) -> None:
        """Minimise ``loss(model, indices)`` in batches, at lr times ``rate(progress)``.

        ``probe(indices)`` gives those items' points as Euclidean rows. If they fall together, or
        anything is no longer finite, the run stops before it saves that epoch.
        """
        peaks = [group["lr"] for group in optimizer.param_groups]
        done = self._epochs.get(phase, 0)
        if 0 < done < epochs:
            optimizer.load_state_dict(self._saved["optimizer"])
        size = min(self.args.batch_size, count) // self.processes * self.processes
        steps = count // size
        shared = nn.parallel.DistributedDataParallel(model) if self.processes > 1 else model
        network: Any = torch.compile(shared) if self.args.compile else shared
        health = Health(model, probe, count)
        model.train()
        saved_at = time.perf_counter()
        hidden = self.rank > 0 or done == epochs or not self.verbose
        with _progress(phase, done * steps, epochs * steps, hidden) as show:
            for epoch in range(done, epochs):
                # Seeded by epoch, so that a resumed run draws what an unbroken one would.
                seeds = np.random.SeedSequence([self.args.seed, epoch, *phase.encode()])
                order_seed, *own_seeds = seeds.generate_state(1 + self.processes).tolist()
                order = torch.randperm(count, generator=torch.manual_seed(order_seed), device="cpu")
                torch.manual_seed(own_seeds[self.rank])
                total = torch.zeros((), device=self.device)
                for step, batch in enumerate(order[: steps * size].view(steps, size)):
                    factor = rate((epoch + (step + 0.5) / steps) / epochs)
                    for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                        group["lr"] = peak * factor
                    optimizer.zero_grad()
                    with torch.autocast(self.device.type, torch.bfloat16, self.args.amp):
                        value = loss(network, batch[self.rank :: self.processes])
                    value.backward()
                    optimizer.step()
                    total += value.detach()
                    show()
                if fault := health.fault(total):
                    raise self._failure(f"{fault} in epoch {epoch + 1} of {phase}")
                after_epoch()
                show(epoch=epoch + 1, loss=f"{total / steps:.4g}")
                self._epochs[phase] = epoch + 1
                if epoch in (done, epochs - 1) or time.perf_counter() > saved_at + 1:
                    self.save(model, optimizer)
                    saved_at = time.perf_counter()
        model.eval()

    def save(self, model: nn.Module, optimizer: torch.optim.Optimizer | None = None) -> None:
        """Called between epochs, when the state is good."""

    def _failure(self, fault: str) -> Exception:
        return ValueError(f"{fault}; lower lr")
