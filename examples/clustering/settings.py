"""The estimator's parameters, and the command line's settings that they stand for."""

import argparse
import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state, check_scalar

import hypermath as hm

from ..common.cli import make_manifold

LINKAGES = "ward", "average", "complete", "single", "lca", "lorentz_ward"
SCALINGS = "auto", "shared", "columns"

_RENAMED = {"n_clusters": "clusters", "n_components": "dim", "n_neighbors": "neighbors"}
_LEAST = {**dict.fromkeys([*_RENAMED, "walk", "epochs"], 1), "batch_size": 4}
_POSITIVE = "lr", "radius", "temperature"
_CHOICES = {"linkage": (None, *LINKAGES), "scaling": SCALINGS}
_NAMES = *_LEAST, *_POSITIVE, *_CHOICES
_FLAGS_ALONE = {  # the paper's recipe, ablations and acceleration
    "recipe": "best",
    "geometry": "rectified",
    "dtype": "float32",
    "compile": False,
    "amp": False,
    **dict.fromkeys(["schedule", "pretrain_epochs", "lca_weight"]),
}


def as_settings(parameters: Mapping[str, Any]) -> argparse.Namespace:
    """Check the estimator's parameters. A setting that depends on the data stays ``None``."""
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
    return argparse.Namespace(
        **{_RENAMED.get(name, name): parameters[name] for name in _NAMES},
        **_FLAGS_ALONE,
        curvature=float(manifold.c.detach()),
        learn_curvature=manifold.c.requires_grad,
        device=str(torch.device(parameters["device"])),
        seed=_seed(parameters["random_state"]),
    )


def as_parameters(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that a run's settings amount to. An older checkpoint has no scaling."""
    settings = {"scaling": "columns", **settings}
    manifold = make_manifold(*(settings[k] for k in ("manifold", "curvature", "learn_curvature")))
    parameters = {name: settings[_RENAMED.get(name, name)] for name in _NAMES}
    return parameters | {"manifold": manifold, "random_state": settings["seed"]}


def _seed(state: Any) -> int:
    if isinstance(state, Integral):
        return int(check_scalar(state, "random_state", Integral, min_val=0, max_val=2**32 - 1))
    if state is None or isinstance(state, np.random.Generator):
        return int(np.random.default_rng(state).integers(2**31))
    return int(check_random_state(state).randint(2**31))
