"""A Lorentz decoder beside its Euclidean twin: its times, or with ``--text`` its loss."""

import argparse
import copy
import platform
import statistics
from collections.abc import Iterator
from functools import partial
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import hypermath as hm

from .report import Row, report
from .timing import Job, interleave, peak_bytes, ratio, show

_SPACE = hm.Lorentz(store_time=False)
_MOST_PLACES = 4096


class FlatCache:
    """The twin's keys and values, with all of their room made at the first call."""

    def __init__(self) -> None:
        self.length = 0
        self.rows: dict[nn.Module, Tensor] = {}

    def extended(self, layer: nn.Module, k: Tensor, v: Tensor) -> Tensor:
        if layer not in self.rows:
            self.rows[layer] = k.new_empty(2, *k.shape[:2], _MOST_PLACES, k.shape[3])
        rows, end = self.rows[layer], self.length + k.shape[2]
        rows[0, :, :, self.length : end], rows[1, :, :, self.length : end] = k, v
        return rows[:, :, :, :end]


class FlatLayer(nn.Module):
    """The usual block: norms first, rotary positions from a table, and torch's fused attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, n = heads, width // heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.linear1, self.linear2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        angles = torch.arange(_MOST_PLACES)[:, None, None] * 1e4 ** (-torch.arange(0, n, 2) / n)
        self.phases = torch.polar(torch.ones_like(angles), angles)

    def forward(self, x: Tensor, cache: FlatCache | None) -> Tensor:
        first = 0 if cache is None else cache.length
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).unbind(2)
        phases = self.phases[first : first + x.shape[1]]
        q, k = (torch.view_as_complex(z.unflatten(-1, (-1, 2))) * phases for z in (q, k))
        q, k = (torch.view_as_real(z).flatten(-2) for z in (q, k))
        q, k, v = (z.transpose(1, 2) for z in (q, k, v))
        if cache is not None:
            k, v = cache.extended(self, k, v)
        seen = functional.scaled_dot_product_attention(q, k, v, is_causal=not first)
        x = x + self.out(seen.transpose(1, 2).flatten(2))
        return x + self.linear2(self.linear1(self.norm2(x)).relu())


class FlatStack(nn.Module):
    """It is always causal. After the first call with a cache, it takes one token at a time."""

    def __init__(self, width: int, heads: int, layers: int) -> None:
        super().__init__()
        layer = FlatLayer(width, heads)
        self.layers = nn.ModuleList(copy.deepcopy(layer) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, is_causal: bool, cache: FlatCache | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, cache)
        if cache is not None:
            cache.length += x.shape[1]
        return self.norm(x)


def stacks(width: int, heads: int, layers: int) -> dict[str, nn.Module]:
    options: dict[str, Any] = {"batch_first": True, "norm_first": True, "rotary": True}
    layer = hm.nn.LorentzTransformerEncoderLayer(
        width, heads, 4 * width, 0.0, manifold=_SPACE, **options
    )
    norm = hm.nn.LorentzLayerNorm(width, manifold=_SPACE)
    ours = hm.nn.LorentzTransformerEncoder(layer, layers, norm)
    return {"hypermath": ours, "Euclidean": FlatStack(width, heads, layers)}


def decoding_steps(
    batch: int, keys: int, width: int, heads: int, far: bool = False
) -> dict[str, Job]:
    """One more token after at least ``keys``. The caches grow as the jobs are repeated."""
    prompt, token = torch.randn(batch, keys, width), torch.randn(batch, 1, width)
    caches = {"hypermath": hm.nn.KeyValueCache(), "Euclidean": FlatCache()}

    @torch.no_grad()
    def step(stack: nn.Module, cache: Any) -> Tensor:
        if isinstance(cache, FlatCache) and cache.length == _MOST_PLACES:
            cache.length = keys
        return stack(token if cache.length else prompt, is_causal=True, cache=cache)

    pair = stacks(width, heads, 2)
    for name, weight in pair["hypermath"].named_parameters():
        if far and name.endswith("v_proj.weight"):
            weight.detach().mul_(3)
    jobs: dict[str, Job] = {key: partial(step, pair[key].eval(), caches[key]) for key in pair}
    for job in [*jobs.values()] * 2:
        job()
    return jobs


def training_steps(batch: int, length: int, width: int, heads: int) -> dict[str, Job]:
    x, grad = torch.randn(2, batch, length, width)

    def step(stack: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        optimizer.zero_grad()
        stack(x, is_causal=True).backward(grad)
        optimizer.step()

    return {
        key: partial(step, stack, torch.optim.AdamW(stack.parameters(), 1e-6))
        for key, stack in stacks(width, heads, 2).items()
    }


def _beside_twin(work: str, jobs: dict[str, Job], rounds: int) -> Row:
    times = interleave(jobs, rounds)
    cells = {f"{key}, ms": f"{1e3 * statistics.median(own):.3g}" for key, own in times.items()}
    return {"Two layers": work, **cells, "Ratio": show(ratio(*times.values()))}


def step_rows() -> Iterator[Row]:
    for batch, width, heads in ((1, 256, 4), (1, 512, 8), (1, 1024, 16), (8, 256, 4), (8, 512, 8)):
        work = f"Decoding over 2,048 keys, batch {batch}, width {width:,}"
        yield _beside_twin(work, decoding_steps(batch, 2048, width, heads), 9)
    work = "Decoding over 2,048 keys, batch 1, width 512, with values beyond radius 3"
    yield _beside_twin(work, decoding_steps(1, 2048, 512, 8, far=True), 9)
    for batch, length, width, heads in ((16, 128, 128, 4), (8, 256, 256, 4), (1, 2048, 512, 8)):
        work = f"Training on {batch} x {length:,} tokens, width {width}"
        yield _beside_twin(work, training_steps(batch, length, width, heads), 5)


def linear_rows() -> Iterator[Row]:
    def both_passes(x: list[Tensor], is_causal: bool) -> object:
        q, k, v = x
        y = hm.nn.functional.lorentz_linear_attention(q, k, v, is_causal, manifold=_SPACE)
        return torch.autograd.grad(y, x, y)

    inputs = {f"{length:,}": torch.randn(3, 4, length, 64) for length in (20_480, 2048)}
    for is_causal in (False, True):
        jobs: dict[str, Job] = {
            key: partial(both_passes, [z.requires_grad_() for z in x], is_causal)
            for key, x in inputs.items()
        }
        times = interleave(jobs, 5)
        long, short = (peak_bytes(job, "cpu") for job in jobs.values())
        yield {
            "``is_causal``": f"{is_causal}",
            **{
                f"{key}, ms": f"{1e3 * statistics.median(times[key]):.0f}" for key in reversed(jobs)
            },
            "Ratio of times": show(ratio(*times.values())),
            "Ratio of memory": f"{long / short:.1f}",
        }


class LanguageModel(nn.Module):
    """Without a stored time, a table's rows are points. Both models have the same linear head."""

    def __init__(self, stack: nn.Module, letters: int, width: int) -> None:
        super().__init__()
        self.table, self.stack = nn.Embedding(letters, width), stack
        self.head = nn.Linear(width, letters)

    def forward(self, windows: Tensor) -> Tensor:
        logits = self.head(self.stack(self.table(windows[:, :-1]), is_causal=True))
        return functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def python_reference(length: int) -> tuple[Tensor, Tensor]:
    """The letters of Python's help topics: a text to train on, and every tenth page to validate."""
    # The topics overlap, and no line may be on both sides.
    text = "\n".join(
        dict.fromkeys(line for key in sorted(topics) for line in topics[key].split("\n"))
    )
    letters = torch.tensor(list(text.encode())).unique(return_inverse=True)[1]
    pages = letters.unfold(0, 8 * length, 8 * length)
    is_held = torch.arange(len(pages)) % 10 == 9
    return pages[~is_held].flatten(), pages[is_held].view(-1, length)


def validation_loss(key: str, steps: int, seed: int, width: int = 64, length: int = 65) -> float:
    training, validation = python_reference(length)
    torch.manual_seed(seed)
    letters = int(max(training.max(), validation.max())) + 1
    model = LanguageModel(stacks(width, 4, 2)[key], letters, width)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, steps, pct_start=0.1)
    windows, generator = training.unfold(0, length, 1), torch.Generator().manual_seed(seed)
    for places in torch.randint(len(windows), (steps, 16), generator=generator):
        optimizer.zero_grad()
        model(windows[places]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return float(model.eval()(validation))


def loss_rows(steps: int, seeds: int) -> Iterator[Row]:
    for seed in range(seeds):
        ours, twin = (validation_loss(key, steps, seed) for key in ("hypermath", "Euclidean"))
        losses = {"hypermath": f"{ours:.3f}", "Euclidean": f"{twin:.3f}"}
        yield {"Seed": f"{seed}", **losses, "Ratio": f"{ours / twin:.3f}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", action="store_true", help="train both on Python's help topics")
    parser.add_argument("--steps", type=int, default=1500, help="of that training")
    parser.add_argument("--seeds", type=int, default=2, help="of that training")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    if flags.text:
        python = f"Python {platform.python_version()}"
        report("decoders-losses", loss_rows(flags.steps, flags.seeds), python)
    else:
        report("decoders-steps", step_rows())
        report("decoders-linear", linear_rows())
