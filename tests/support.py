"""Inputs for every operation and layer, for the tests that sweep over all of them."""

from functools import partial

import torch

import hypermath as hm

F64 = torch.float64
MODELS = {
    "ball": hm.PoincareBall,
    "lorentz": hm.Lorentz,
    "space": partial(hm.Lorentz, store_time=False),
}

# x, y, p: points.  u, v: vectors at x.  w: a vector at the origin.  e: n features.  t, m, k:
# numbers, a matrix and weights.
ARGUMENTS = {
    "from_euclidean": "e",
    "to_euclidean": "x",
    "dist": "xy",
    "dist2": "xy",
    "dist0": "x",
    "cdist": "xy",
    "expmap": "xv",
    "expmap0": "w",
    "logmap": "xy",
    "logmap0": "x",
    "transp": "xyv",
    "transp0": "xw",
    "transp0back": "xv",
    "inner": "xuv",
    "norm": "xv",
    "egrad2rgrad": "xv",
    "projx": "x",
    "proju": "xv",
    "geodesic": "txy",
    "project_to_geodesic": "pxy",
    "lca": "xy",
    "lca_depth": "xy",
    "pairwise_lca_depth": "xy",
    "centroid": "xk",
    "dist2plane": "yxv",
    "busemann": "ex",
    "mobius_add": "xy",
    "mobius_scalar_mul": "tx",
    "mobius_matvec": "mx",
    "gyration": "xyp",
}


def arguments(manifold, operation, rows=3, n=5, std=0.5, dtype=F64):
    generator = torch.Generator().manual_seed(1)

    def normal(*shape):
        return torch.randn(*shape, generator=generator, dtype=F64) * std

    with torch.no_grad():
        x, y, p = manifold.from_euclidean(normal(3, rows, n))
        u, v = manifold.logmap(x, torch.stack([p, y]))
        values = {"x": x, "y": y, "p": p, "u": u, "v": v, "w": manifold.logmap0(y)}
    values |= {
        "e": normal(rows, n),
        "t": normal(rows, 1),
        "m": normal(2, n),
        "k": normal(rows).exp(),
    }
    return [values[key].to(dtype).clone() for key in ARGUMENTS[operation]]


def layer_and_input(name, manifold, dtype=F64):
    """A layer with random weights, and a valid input for it."""
    make, shape = LAYERS[name]
    layer = make(manifold=manifold).to(dtype)
    with torch.no_grad():
        for key, parameter in layer.named_parameters():
            if "raw_c" not in key:
                parameter.add_(0.2 * torch.randn_like(parameter))
        x = 0.5 * torch.randn(shape, dtype=dtype)
        return layer, x if name == "ExpMap" else hm.nn.ExpMap(manifold, dim=1)(x)


MAP = (2, 3, 4, 4)
LAYERS = {
    "ExpMap": (partial(hm.nn.ExpMap, max_norm=0.8), (4, 3)),
    "LogMap": (hm.nn.LogMap, (4, 3)),
    "PoincareLinear": (partial(hm.nn.PoincareLinear, 3, 2), (4, 3)),
    "PoincareMLR": (partial(hm.nn.PoincareMLR, 3, 2), (4, 3)),
    "LorentzLinear": (partial(hm.nn.LorentzLinear, 3, 2), (4, 3)),
    "LorentzLinear-normalize": (partial(hm.nn.LorentzLinear, 3, 2, normalize=True), (4, 3)),
    "LorentzMLR": (partial(hm.nn.LorentzMLR, 3, 2), (4, 3)),
    "LorentzConv1d": (partial(hm.nn.LorentzConv1d, 3, 2, 2), (2, 3, 4)),
    "LorentzConv2d": (partial(hm.nn.LorentzConv2d, 3, 2, 3, 2, 1), MAP),
    "LorentzConvTranspose2d": (partial(hm.nn.LorentzConvTranspose2d, 3, 2, 2), (1, 3, 2, 2)),
    "LorentzBatchNorm1d": (partial(hm.nn.LorentzBatchNorm1d, 3), (4, 3)),
    "LorentzBatchNorm2d": (partial(hm.nn.LorentzBatchNorm2d, 3), (2, 3, 2, 2)),
    "LorentzActivation": (partial(hm.nn.LorentzActivation, torch.tanh), MAP),
    "LorentzAvgPool2d": (partial(hm.nn.LorentzAvgPool2d, 3, 2, 1), MAP),
    "LorentzAdaptiveAvgPool2d": (partial(hm.nn.LorentzAdaptiveAvgPool2d, 3), MAP),
    "LorentzFlatten": (hm.nn.LorentzFlatten, MAP),
    "LorentzUnflatten": (partial(hm.nn.LorentzUnflatten, 1, (2, 2)), (3, 4)),
}
LAYER_CASES = [
    (name, model)
    for name in LAYERS
    for model in MODELS
    if not name.startswith("Poincare" if model != "ball" else "Lorentz")
]


def tensor(values, dtype=F64):
    return torch.tensor(values, dtype=dtype)


def close(actual, expected, tolerance=1e-10):
    expected = torch.as_tensor(expected, dtype=actual.dtype, device=actual.device)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
