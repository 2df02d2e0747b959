"""The descent that fits a hierarchy: every link and every node's negatives, in each step."""

import copy
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ..._core.arrays import Integers
from ..._core.extras import progress
from .branches import Branches
from .dag import Hierarchy
from .negatives import KEPT, Negatives
from .objectives import Objective
from .planar import Sectors

State = dict[str, Any]

_SHARPNESS = 4.0, 12.0  # at the start and at the end
_WARM_UP = 10  # epochs
_SEARCH_EVERY = 4  # epochs
_ABSENT = 1e4  # the sharpened farness of a spare place among the negatives


class Plan(NamedTuple):
    """The estimator's arguments that say how to train."""

    epochs: int
    lr: float
    seed: int
    verbose: bool = False
    compile: bool = False
    callback: Callable[[State], object] | None = None
    resume: Mapping[str, Any] | None = None


def train(
    layout: Branches | Sectors, hierarchy: Hierarchy, objective: Objective, plan: Plan
) -> Integers:
    """Fit the layout's parameters, and return each node's last negatives."""
    optimizer = torch.optim.Adam(layout.parameters(), plan.lr, betas=(0.8, 0.95), eps=1e-12)
    source = Negatives(hierarchy, objective)
    negatives, done = source.none(), 0
    identity = _identity(hierarchy, objective, layout, plan)
    if plan.resume is not None:
        if plan.resume.get("identity") != identity:
            raise ValueError(
                "HierarchyEmbedding: resume comes from a fit of other pairs or arguments; pass the "
                "same ones, with an integer as random_state"
            )
        layout.load_state_dict(plan.resume["layout"])
        optimizer.load_state_dict(copy.deepcopy(plan.resume["optimizer"]))
        negatives, done = plan.resume["negatives"].numpy(), plan.resume["epoch"]
    owners, ancestors = torch.from_numpy(hierarchy.links.T.copy())
    weights = torch.from_numpy(objective.weights(hierarchy)).float()
    everyone = torch.from_numpy(source.none())
    nodes = torch.cat([owners, everyone.ravel()])
    loss = torch.compile(objective.loss) if plan.compile else objective.loss
    for epoch in progress(range(done, plan.epochs), "HierarchyEmbedding", plan.verbose):
        direction, level = layout()
        if epoch % _SEARCH_EVERY == 0:
            rng = np.random.default_rng([plan.seed, epoch])  # so that a resumed fit draws the same
            negatives = source.nearer(negatives, direction.detach(), level.detach(), rng)
        others, share = torch.from_numpy(negatives), epoch / plan.epochs
        farness = objective.farness(direction, level, nodes, torch.cat([ancestors, others.ravel()]))
        sharpness = _SHARPNESS[0] ** (1 - share) * _SHARPNESS[1] ** share
        near, far = (sharpness * farness).split([len(owners), others.numel()])
        far = far.view(-1, KEPT).masked_fill(others == everyone, _ABSENT)
        optimizer.param_groups[0]["lr"] = plan.lr * min(1, (epoch + 1) / _WARM_UP) * (1 - share)
        optimizer.zero_grad()
        loss(near, owners, weights, far).backward()
        optimizer.step()
        layout.keep_in_bounds()
        if plan.callback is not None:
            state: State = {"layout": layout.state_dict(), "optimizer": optimizer.state_dict()}
            state |= {"negatives": others, "epoch": epoch + 1, "identity": identity}
            plan.callback(copy.deepcopy(state))
    return negatives


def _identity(hierarchy: Hierarchy, objective: Objective, layout: nn.Module, plan: Plan) -> int:
    """A checksum of what a state depends on."""
    shapes = [tuple(parameter.shape) for parameter in layout.parameters()]
    settings = type(objective).__name__, hierarchy.closed, shapes, plan.epochs, plan.lr, plan.seed
    return zlib.crc32(hierarchy.links.tobytes() + repr(settings).encode())
