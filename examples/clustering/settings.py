"""The settings of a training, from the estimator's parameters or from a run's flags."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import check_random_state, check_scalar

import hypermath as hm

from ..common.cli import make_manifold

LINKAGES = "ward", "average", "complete", "single", "lca", "lorentz_ward"
SCALINGS = "auto", "shared", "columns"
METRICS = "euclidean", "cosine", "precomputed"

_RENAMED = {"n_clusters": "clusters", "n_components": "dim", "n_neighbors": "neighbors"}
_LEAST = {**dict.fromkeys([*_RENAMED, "walk", "epochs"], 1), "batch_size": 4}
_POSITIVE = "lr", "radius", "temperature"
_CHOICES = {"linkage": (None, *LINKAGES), "scaling": SCALINGS, "metric": METRICS}
_NAMES = *_LEAST, *_POSITIVE, *_CHOICES
UNSTORED = {"scaling": "columns", "metric": "euclidean"}  # by a checkpoint older than these


@dataclass
class Settings:
    """Each has its flag's name. ``None`` stands for a default that has yet to be chosen."""

    seed: int
    curvature: float
    dim: int
    radius: float
    temperature: float
    neighbors: int
    walk: int
    epochs: int
    batch_size: int
    lr: float
    scaling: str
    metric: str
    device: str = "cpu"
    # The command line alone has the paper's recipe, the ablations and acceleration.
    recipe: str = "best"
    geometry: str = "rectified"
    dtype: str = "float32"
    compile: bool = False
    amp: bool = False
    schedule: str | None = None
    pretrain_epochs: int = 0
    lca_weight: float = 0.0

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})


def as_settings(parameters: Mapping[str, Any]) -> Settings:
    """Check the estimator's parameters."""
    for name, value in parameters.items():
        if name in _CHOICES and value not in _CHOICES[name]:
            raise ValueError(f"{name} must be one of {_CHOICES[name]}, got {value!r}")
        if name in _LEAST and value is not None:
            check_scalar(value, name, Integral, min_val=_LEAST[name])
        positive = name in _POSITIVE and value is not None
        if positive and not 0 < check_scalar(value, name, Real) < math.inf:
            raise ValueError(f"{name} must be finite and positive, got {value}")
    manifold = hm.PoincareBall() if parameters["manifold"] is None else parameters["manifold"]
    if not isinstance(manifold, hm.Manifold):
        raise TypeError(f"manifold must be a hyperbolic one such as hm.Lorentz(), got {manifold!r}")
    if parameters["scaling"] == "columns" and parameters["metric"] != "euclidean":
        raise ValueError(f"scaling='columns' has no meaning with metric={parameters['metric']!r}")
    values = {_RENAMED.get(name, name): parameters[name] for name in _NAMES}
    values["curvature"], values["seed"] = (
        float(manifold.c.detach()),
        _seed(parameters["random_state"]),
    )
    return Settings.among(values | {"device": str(torch.device(parameters["device"]))})


def as_parameters(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that a run's settings amount to."""
    manifold = make_manifold(*(settings[k] for k in ("manifold", "curvature", "learn_curvature")))
    parameters = {name: settings[_RENAMED.get(name, name)] for name in _NAMES}
    return parameters | {"manifold": manifold, "random_state": settings["seed"]}


def _seed(state: Any) -> int:
    if isinstance(state, Integral):
        return int(check_scalar(state, "random_state", Integral, min_val=0, max_val=2**32 - 1))
    if state is None or isinstance(state, np.random.Generator):
        return int(np.random.default_rng(state).integers(2**31))
    return int(check_random_state(state).randint(2**31))
