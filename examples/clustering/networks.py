"""Make the autoencoder: a new one for some inputs, or a stored one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse

import hypermath as hm

from .columns import Array, Rows
from .models import Autoencoder, Inputs, Scaler
from .projection import Projector
from .settings import Settings
from .units import are_rare_counts, share_a_unit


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
    if settings.recipe == "paper":
        scaler = Scaler()
        scaler.fit_shared(rows, indicators) if settings.scaling == "shared" else scaler.fit(rows)
        return Autoencoder(settings, shape, manifold, scaler)
    projector = _fit_projector(settings, rows, indicators)
    return Autoencoder(settings, [projector.width], manifold, projector)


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


def _fit_projector(settings: Settings, rows: Rows, indicators: Array) -> Projector:
    projector, shared = Projector(settings.metric), settings.scaling != "columns"
    if settings.scaling == "auto" and settings.metric != "precomputed":
        if not indicators.any() and are_rare_counts(rows):
            rarity = 1 + np.log((1 + rows.shape[0]) / (1 + (rows != 0).sum(0)))
            projector = Projector("cosine", torch.from_numpy(rarity))
        elif settings.metric == "euclidean" and not sparse.issparse(rows):
            shared = share_a_unit(rows[:, ~indicators])
    if shared:
        projector.fit_shared(projector.compared(rows), indicators)
    else:
        projector.fit(rows)
    projector.fit_components(rows)
    return projector
