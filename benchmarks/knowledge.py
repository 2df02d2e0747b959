"""Train RotH (Chami et al., 2020) on WN18RR in float32, beside its Euclidean twin.

Each relation has a curvature of its own. The true tail is ranked among all entities, without the
other tails that any split knows, and ties count against it.
"""

import argparse
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from hypermath.benchmarks.report import Row, report
from hypermath.benchmarks.timing import timed
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

import hypermath as hm

SPLITS = "train", "valid", "test"
PUBLISHED = {"RotH": "0.473", "RotE": "0.455"}
GROUP = 50  # triples that share their random tails
C_SHARE = 0.03  # of the learning rate; at all of it, every c falls to 0


@hm.fuse
def curved_score(query: Tensor, tail: Tensor, c: Tensor, *biases: Tensor) -> Tensor:
    ball = hm.PoincareBall(c)
    return biases[0] + biases[1] - ball.dist2(query, ball.expmap0(tail))


@hm.fuse
def flat_score(query: Tensor, tail: Tensor, *biases: Tensor) -> Tensor:
    return biases[0] + biases[1] - (query - tail).square().sum(-1)


class Rotations(nn.Module):
    """A relation moves the head, turns it and moves it again, to where the tail should lie."""

    def __init__(self, entities: int, relations: int, n: int, curved: bool) -> None:
        super().__init__()
        self.curved = curved
        self.entity = nn.Parameter(torch.randn(entities, n) / 1000)
        self.head_bias, self.tail_bias = (nn.Parameter(torch.zeros(entities)) for _ in range(2))
        before, after = (torch.randn(relations, n) / 1000 for _ in range(2))
        angles = torch.empty(relations, n // 2).uniform_(-torch.pi, torch.pi)
        self.moves = nn.ParameterList([before, after, angles])
        self.raw_c = nn.Parameter(torch.ones(relations))

    def forward(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        """The scores. The indices broadcast."""
        head, tail = (functional.embedding(x, self.entity, sparse=True) for x in (heads, tails))
        before, after, angles = (_rows(x, relations) for x in self.moves)
        biases = _rows(self.head_bias, heads), _rows(self.tail_bias, tails)
        if not self.curved:
            pairs = torch.view_as_complex((head + before).unflatten(-1, (-1, 2)))
            query = torch.view_as_real(pairs * (1j * angles).exp()).flatten(-2) + after
            return flat_score(query, tail, *biases)
        c = functional.softplus(_rows(self.raw_c, relations))
        ball = hm.PoincareBall(c)
        moved = ball.mobius_add(ball.expmap0(head), ball.expmap0(before))
        query = ball.mobius_add(ball.givens(moved, angles), ball.expmap0(after))
        return curved_score(query, tail, c, *biases)


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    return table.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def read(folder: Path) -> dict[str, Tensor]:
    """Triples of numbers. Each also stands reversed, under a relation of its own."""
    tables = [pd.read_csv(folder / f"{s}.tsv.gz", sep="\t", header=None, dtype=str) for s in SPLITS]
    whole = pd.concat(tables)
    heads, tails = torch.from_numpy(pd.factorize(pd.concat([whole[0], whole[2]]))[0]).chunk(2)
    relations = torch.from_numpy(pd.factorize(whole[1])[0])
    forth = torch.stack([heads, relations, tails], 1)
    back = torch.stack([tails, relations + relations.max() + 1, heads], 1)
    sizes = [len(table) for table in tables]
    return dict(zip(SPLITS, map(torch.cat, zip(forth.split(sizes), back.split(sizes)))))


def train(model: Rotations, triples: Tensor, args: argparse.Namespace) -> None:
    """By the logistic loss. As the authors' do, a false triple has a random head and tail."""
    steps, entities = len(triples) // args.batch_size, len(model.entity)
    weights = [x for x in model.parameters() if x is not model.raw_c]
    optimizer = torch.optim.Adam([{"params": weights}, {"params": [model.raw_c]}], fused=True)
    rates = [args.lr, args.lr * C_SHARE]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rates, args.epochs * steps, pct_start=0.1, cycle_momentum=False
    )
    model.entity.grad = torch.zeros_like(model.entity)  # the lookups add their few rows to it
    for _ in range(args.epochs):
        order = torch.randperm(len(triples))[: steps * args.batch_size]
        for batch in triples[order].view(steps, -1, GROUP, 1, 3):
            heads, relations, tails = batch.unbind(-1)
            others = torch.randint(entities, (len(batch), 1, args.negatives))
            false = model(torch.randint_like(heads, entities), relations, others)
            margins = torch.cat([-model(heads, relations, tails), false], -1)
            optimizer.zero_grad(set_to_none=False)
            functional.softplus(margins).mean().backward()
            optimizer.step()
            schedule.step()


@torch.no_grad()
def ranks(model: Rotations, triples: Tensor, known: Tensor) -> Tensor:
    entities, relations = len(model.entity), len(model.raw_c)
    questions = (known[:, 0] * relations + known[:, 1]).numpy()
    answers = csr_array(
        ([True] * len(known), (questions, known[:, 2].numpy())), (entities * relations, entities)
    )
    found = []
    for heads, own, tails in (part.T[..., None] for part in triples.split(128)):
        scores = model(heads, own, torch.arange(entities))
        true = torch.from_numpy(answers[(heads * relations + own).flatten().numpy()].toarray())
        found.append(1 + (~(scores < scores.gather(1, tails)) & ~true).sum(1))
    return torch.cat(found)


def rows(args: argparse.Namespace) -> Iterator[Row]:
    splits = read(args.data / "wn18rr")
    known = torch.cat(list(splits.values()))
    entities, relations, _ = (known.amax(0) + 1).tolist()
    for name in args.models:
        torch.manual_seed(args.seed)
        model = Rotations(entities, relations, args.dimension, curved=name == "RotH")
        _, seconds = timed(partial(train, model, splits["train"], args))
        chosen_by = (1 / ranks(model, splits["valid"], known)).mean()
        row = {"Model": name, "Validation MRR": f"{chosen_by:.3f}"}
        if not args.no_test:
            found = ranks(model, splits["test"], known)
            row |= {"Test MRR": f"{(1 / found).mean():.3f}", "Published": PUBLISHED[name]}
            row["Hits at 10"] = f"{(found <= 10).float().mean():.3f}"
        yield row | {"Minutes": f"{seconds / 60:.1f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=os.environ.get("HYPERMATH_DATA"), help="holds wn18rr/")
    add("--models", nargs="+", choices=list(PUBLISHED), default=list(PUBLISHED), help="(both)")
    add("--dimension", type=int, default=32, help="an even number (%(default)s)")
    add("--epochs", type=int, default=80, help="(%(default)s)")
    add("--batch-size", type=int, default=1000, help=f"a multiple of {GROUP} (%(default)s)")
    add("--negatives", type=int, default=50, help="random tails for a triple (%(default)s)")
    add("--lr", type=float, default=0.02, help="the greatest of one cycle (%(default)s)")
    add("--seed", type=int, default=0, help="(%(default)s)")
    add("--no-test", action="store_true", help="score the validation triples alone, to choose")
    args = parser.parse_args()
    if args.data is None or not (args.data / "wn18rr").is_dir():
        parser.error("--data or HYPERMATH_DATA must name a folder that holds wn18rr/")
    if min(args.batch_size, args.epochs, args.dimension, args.negatives) < 1:
        parser.error("--batch-size, --epochs, --dimension and --negatives must be at least 1")
    if args.batch_size % GROUP or args.dimension % 2:
        parser.error(f"--batch-size must be a multiple of {GROUP}, and --dimension even")
    report("knowledge", rows(args))


if __name__ == "__main__":
    main()
