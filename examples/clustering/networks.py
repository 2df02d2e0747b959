"""Make the autoencoder: a new one for some inputs, or a stored one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse

import hypermath as hm

from .columns import Array, Rows, directions
from .models import Autoencoder, Inputs, Scaler
from .projection import Projector
from .settings import Settings
from .units import share_a_unit


def new_network(
    settings: Settings, manifold: hm.Manifold, inputs: Inputs, indicators: Array | None
) -> Autoencoder:
    """``indicators`` marks the columns that are codes of 0 and 1."""
    shape = inputs.shape[1:]
    if len(shape) > 1:
        scaler = Scaler()
        scaler.fit_pixels(inputs)
        return Autoencoder(settings, shape, manifold, scaler)
    rows = inputs if sparse.issparse(inputs) else inputs.numpy()
    if indicators is None or settings.metric != "euclidean":
        indicators = np.zeros(shape, bool)
    scaler = Scaler() if settings.recipe == "paper" else Projector(settings.metric)
    if _keeps_proportions(settings, rows, indicators):
        scaler.fit_shared(directions(rows) if settings.metric == "cosine" else rows, indicators)
    else:
        scaler.fit(rows)
    if isinstance(scaler, Projector):
        scaler.fit_components(rows)
        shape = (scaler.width,)
    return Autoencoder(settings, shape, manifold, scaler)


def stored_network(
    settings: Settings, manifold: hm.Manifold, shape: Sequence[int], weights: dict[str, Any]
) -> Autoencoder:
    """The stored scaler tells whether the network reads a table's components or its columns."""
    scaler, state = Scaler(), weights["scaler._extra_state"]
    if isinstance(state, dict) and "basis" in state:
        scaler, shape = Projector(state["metric"]), state["basis"].shape[1:]
    network = Autoencoder(settings, shape, manifold, scaler)
    network.to(getattr(torch, settings.dtype)).load_state_dict(weights)
    return network


def _keeps_proportions(settings: Settings, rows: Rows, indicators: Array) -> bool:
    if settings.scaling != "auto" or settings.recipe == "paper":
        return settings.scaling == "shared"
    if settings.metric != "euclidean" or sparse.issparse(rows):
        return True
    return share_a_unit(rows[:, ~indicators])
