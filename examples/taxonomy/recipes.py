"""The ways to train: a hierarchy as a whole, any graph in batches, or a tree by its lengths."""

import argparse
import math
import os
import time
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

import hypermath as hm
from hypermath.embedding import HierarchyEmbedding

from ..common import cli
from ..common.graph import Graph, has_cycle
from ..common.run import CHECKPOINT, Run, load_checkpoint
from ..common.training import warm_cosine
from ..readers.newick import Tree
from . import phylogeny

_SAVE_EVERY = 5  # seconds


def needs_batches(graph: Graph, args: argparse.Namespace, example: str) -> bool:
    """The estimator takes a hierarchy, whole, in one process on the CPU."""
    if args.undirected or args.batch_size is not None or has_cycle(graph):
        return True
    if not args.overwrite and (args.out / CHECKPOINT).is_file():
        try:  # a run goes on as it began
            return (
                load_checkpoint(args.out / CHECKPOINT, example)["settings"]["batch_size"]
                is not None
            )
        except cli.InputError:
            return False  # the run says what to do about it
    return torch.device(args.device).type != "cpu" or int(os.environ.get("WORLD_SIZE", "1")) > 1


def fill_defaults(args: argparse.Namespace, links: sparse.csr_array, in_batches: bool) -> None:
    if not in_batches:
        cli.fill_defaults(args, lr=HierarchyEmbedding().lr, epochs=HierarchyEmbedding().epochs)
        return
    cli.fill_defaults(args, batch_size=200)
    linked = np.count_nonzero(np.diff(links.indptr))
    # A graph that fits in one batch has no sampling noise, and takes longer steps.
    steps, lr = (1500, 0.1) if linked <= args.batch_size else (3500, 0.02)
    epochs = max(100, math.ceil(steps / max(1, linked // args.batch_size)))
    cli.fill_defaults(args, lr=lr, epochs=epochs)


def train_whole(run: Run, links: sparse.csr_array, manifold: hm.Manifold) -> Tensor:
    args, latest, saved_at = run.args, _Latest(), -math.inf

    def keep(state: dict[str, Any]) -> None:
        nonlocal saved_at
        if state["epoch"] == args.epochs or time.perf_counter() > saved_at + _SAVE_EVERY:
            latest.state = state
            run.save(latest)
            saved_at = time.perf_counter()

    model = HierarchyEmbedding(args.dim, manifold, random_state=args.seed, closure=False)
    model.set_params(epochs=args.epochs, lr=args.lr, dtype=run.dtype, compile=args.compile)
    model.set_params(verbose=run.rank == 0)
    pairs = np.stack((links + sparse.eye_array(links.shape[0])).nonzero(), 1)  # lone nodes too
    with run.started(latest):
        return torch.from_numpy(model.fit(pairs, callback=keep, resume=latest.state).embedding_)


def fit_lengths(run: Run, tree: Tree, manifold: hm.Manifold) -> Tensor:
    latest = _Latest()
    with run.started(latest):
        latest.state = latest.state or {"points": phylogeny.embed(tree, manifold, run.args)}
        run.save(latest)
    return latest.state["points"]


class _Latest(nn.Module):
    """The estimator's state, in the form in which a run saves and restores a model."""

    state: dict[str, Any] | None = None

    def get_extra_state(self) -> dict[str, Any] | None:
        return self.state

    def set_extra_state(self, state: dict[str, Any] | None) -> None:
        self.state = state


def train_in_batches(run: Run, links: sparse.csr_array, manifold: hm.Manifold) -> Tensor:
    linked = torch.from_numpy(np.flatnonzero(np.diff(links.indptr)))
    table = hm.nn.Embedding(links.shape[0], run.args.dim, manifold=manifold, sparse=True)

    def loss(model: nn.Module, batch: Tensor) -> Tensor:
        return hm.embedding.ranking_loss(model, linked[batch].to(run.device), links, manifold)

    def probe(indices: Tensor) -> Tensor:
        return manifold.to_euclidean(table(linked[indices].to(run.device)))

    with run.started(table):
        optimizer = hm.optim.RiemannianAdam(table.parameters(), run.args.lr)
        rate = warm_cosine(0.2)
        run.train("embedding", table, optimizer, loss, len(linked), run.args.epochs, rate, probe)
    points: Tensor = table(torch.arange(links.shape[0], device=run.device))
    return points.detach().cpu()
