"""The same operations in other libraries, at their best settings, and in Euclidean space."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

import hypermath as hm

Operation = Callable[..., Tensor]

EUCLIDEAN: dict[str, Operation] = {
    "dist": lambda x, y: torch.linalg.vector_norm(y - x, dim=-1),
    "expmap": torch.add,
    "logmap": torch.sub,
    "transp": lambda x, y, v: v.clone(),
    "expmap0": torch.clone,
    "logmap0": torch.clone,
}
PRODUCTS: dict[str, Operation] = {
    "dist": lambda x, y: (x * y).sum(-1),
    "expmap": torch.mul,
    "logmap": torch.mul,
    "transp": torch.addcmul,
    "expmap0": lambda x: x * 2.0,
    "logmap0": lambda x: x * 2.0,
}
"""An elementwise product of the same tensors, whose result and gradients have the same shapes."""

_SHARED = (
    "dist dist2 dist0 expmap expmap0 logmap logmap0 transp transp0 transp0back inner norm "
    "egrad2rgrad"
)
_BALL_ONLY = "geodesic mobius_add mobius_scalar_mul mobius_matvec gyration"


def say_who_is_missing() -> None:
    if missing := [name for name in ("geoopt", "HypLL") if find_spec(name.lower()) is None]:
        print(f"Not installed, and so left out: {', '.join(missing)}.")
    if "geoopt" not in missing and geoopt() is None:
        print("Left out: geoopt, which needs torch.jit.script. This release of torch has none.")


def geoopt() -> Any:
    """The module, or None if it is not installed or cannot be imported beside this torch."""
    if find_spec("geoopt") is None or not hasattr(torch.jit, "script"):
        return None
    with warnings.catch_warnings(action="ignore"):  # its import calls the deprecated jit.script
        import geoopt

    return geoopt


def geoopt_twin(manifold: hm.Manifold, dtype: torch.dtype) -> Any:
    """It gets c in the working dtype. From a Python float it would keep a float32 copy."""
    if isinstance(manifold, hm.Lorentz):
        return geoopt().Lorentz((1 / manifold.c).to(dtype))
    return geoopt().PoincareBall(manifold.c.to(dtype).clone())


def operations(
    manifold: hm.Manifold, dtype: torch.dtype, device: str = "cpu"
) -> dict[str, dict[str, Operation]]:
    """Each installed peer's operations, under our names and with our order of arguments."""
    peers: dict[str, dict[str, Operation]] = {}
    ball = isinstance(manifold, hm.PoincareBall)
    if geoopt() is not None:
        twin = geoopt_twin(manifold, dtype).to(device)
        names = _SHARED.split() + ball * _BALL_ONLY.split()
        peers["geoopt"] = {name: getattr(twin, name) for name in names}
        if not ball:  # its norm takes no point, and its egrad2rgrad overwrites the gradient
            peers["geoopt"]["norm"] = lambda x, v: twin.norm(v)
            peers["geoopt"]["egrad2rgrad"] = lambda x, g: twin.egrad2rgrad(x, g.clone())
    if ball and find_spec("hypll") is not None:
        # Its plain functions, which spare it the cost of its tensor wrappers.
        from hypll.manifolds.poincare_ball.math import diffgeom

        c = manifold.c.to(device, dtype)

        def with_c(function: Operation) -> Operation:
            return lambda *arguments, **options: function(*arguments, c, **options)

        own = "dist expmap expmap0 logmap logmap0 transp inner mobius_add gyration"
        peers["HypLL"] = {name: with_c(getattr(diffgeom, name)) for name in own.split()}
    for known in peers.values() if ball else ():
        known["inner"] = _by_row(known["inner"])
    return peers


def _by_row(inner: Operation) -> Operation:
    """Without ``keepdim``, both peers' ``inner`` in the ball broadcasts n rows to n x n."""
    return lambda x, u, v: inner(x, u, v, keepdim=True).squeeze(-1)
