"""Every estimator and statistic, with its arguments in each place. It runs as a program.

It prints what went wrong, if anything, for each call in each setting.
"""

import json
import sys
import traceback
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from hypermath.examples.clustering import HierarchicalAutoencoder
from scipy import sparse

import hypermath as hm
from hypermath.embedding._map import layout

from . import pretend

PAIRS = [(1, 0), (2, 0), (3, 1), (4, 1)]
LINKS = sparse.csr_array(np.eye(12, k=1))


def array(x):
    return x.detach().cpu().numpy()


def reduced(kind, m, x):
    fitted = kind(2, m, 0).fit(x)
    assert fitted.components_.device == fitted.mean_.device == x.device
    return fitted.transform(x).abs()


def audited(m, x):
    model = torch.nn.Sequential(hm.nn.LogMap(m), torch.nn.Linear(3, 3, device="cpu").to(x.device))
    return hm.precision.audit(model, x).float32_is_enough


def autoencoded(m, x):
    model = HierarchicalAutoencoder(2, epochs=1, random_state=0, device=str(x.device))
    return model.fit(array(x)).transform(x).shape


def arrays_of(m, x):
    """In float64, as NumPy's are by default."""
    return array(x).astype(np.float64)


CALLS = {
    "origin": lambda m, x: m.origin(3),
    "random_normal": lambda m, x: m.check_point(m.random_normal(4, 3)),
    "dist": lambda m, x: m.dist(x, x[:1]),
    "cdist": lambda m, x: m.cdist(x[:5], x[5:]),
    "centroid": lambda m, x: m.centroid(x),
    "aggregate": lambda m, x: m.aggregate(x.new_ones(2, 12), x),
    "convert": lambda m, x: hm.convert(x, m, hm.Lorentz(0.8)),
    "frechet_mean": lambda m, x: hm.stats.frechet_mean(x, m, [1.0, 2.0] * 6),
    "frechet_variance": lambda m, x: hm.stats.frechet_variance(x, m),
    "distortion": lambda m, x: hm.stats.distortion(arrays_of(m, m.cdist(x)), 2 * m.cdist(x)),
    "distortion, reversed": lambda m, x: hm.stats.distortion(2 * m.cdist(x), array(m.cdist(x))),
    "delta": lambda m, x: hm.stats.delta_hyperbolicity(m.cdist(x), sample_size=8, random_state=0),
    "precision": lambda m, x: hm.stats.mean_average_precision(x, PAIRS, m),
    "knn": lambda m, x: hm.neighbors.knn(x[:3], x[3:], m, 2)[0],
    "knn of array queries": lambda m, x: hm.neighbors.knn(arrays_of(m, x[:3]), x[3:], m, 2)[0],
    "knn among an array": lambda m, x: hm.neighbors.knn(x[:3], arrays_of(m, x[3:]), m, 2)[0],
    "Index": lambda m, x: hm.neighbors.Index(x[3:], m).query(arrays_of(m, x[:3]), 2)[0],
    "Index of an array": lambda m, x: hm.neighbors.Index(array(x[3:]), m).query(x[:3], 2)[0],
    "rescore": lambda m, x: hm.neighbors.rescore(arrays_of(m, x[0]), x, m, 2, [3, 4, 5])[0],
    "rescore an array": lambda m, x: hm.neighbors.rescore(x[0], array(x), m, 2, [3, 4, 5])[0],
    "keys": lambda m, x: hm.neighbors.inner_product_keys(x, m),
    "KMeans": lambda m, x: hm.cluster.KMeans(2, m, 0, n_init=1).fit(x).transform(x),
    "KMeans of an array": lambda m, x: (
        hm.cluster.KMeans(2, m, 0, n_init=1).fit(arrays_of(m, x)).transform(x)
    ),
    "HypHC": lambda m, x: hm.cluster.HypHC(0, manifold=m, steps=2).fit((-m.cdist(x)).exp()).cost_,
    **{
        f"linkage {method}": lambda m, x, method=method: hm.cluster.linkage(x, m, method)
        for method in ("average", "single", "lca", "lorentz_ward")
    },
    "dasgupta_loss": lambda m, x: hm.cluster.dasgupta_loss(x, m, temperature=1.0),
    "lca_contrastive_loss": lambda m, x: hm.cluster.lca_contrastive_loss(x[:6], x[6:], m),
    **{
        name: partial(reduced, getattr(hm.decomposition, name))
        for name in ("TangentPCA", "HoroPCA", "PGA", "BSA")
    },
    "MDS": lambda m, x: hm.embedding.MDS(3, m, 0).fit(m.cdist(x[:4])).stress_,
    "DiskMap": lambda m, x: hm.embedding.DiskMap(3, m, m, 0).fit(x).transform(x),
    "DiskMap of features": lambda m, x: hm.embedding.DiskMap(3, m, None, 0).fit(x).transform(x),
    "HierarchyEmbedding": lambda m, x: (
        hm.embedding.HierarchyEmbedding(3, m, random_state=0, epochs=2).fit(PAIRS).embedding_
    ),
    "ranking_loss": lambda m, x: hm.embedding.ranking_loss(
        x.__getitem__, torch.arange(3, device=x.device), LINKS, m
    ),
    "WrappedNormal": lambda m, x: hm.distributions.WrappedNormal(x[0], 0.5, m).log_prob(x),
    "audit": audited,
    "autoencoder": autoencoded,
}

# Whether the manifold, the points and the default are on the device, and whether that is Apple's.
SETTINGS = {
    "a trained manifold beside host points": (True, False, False, False),
    "all on the device": (True, True, False, False),
    "the device as the default": (True, True, True, False),
    "without float64": (True, True, False, True),
    "without float64, and with a fixed c": (False, True, False, True),
}
QUIET = "dasgupta_loss", "lca_contrastive_loss"


def numbers(result):
    return array(result) if isinstance(result, torch.Tensor) else np.asarray(result)


def check(call, x, expected, device, setting):
    learned, moved, default, apple = setting
    with pretend.like_apple() if apple else nullcontext():
        manifold = hm.PoincareBall(0.8, learned).to(device)
        with device if default else nullcontext():
            found = call(manifold, x.to(device) if moved else x)
        np.testing.assert_allclose(numbers(found), expected, rtol=2e-3, atol=2e-4)


def check_quiet(call, x, device):
    manifold, x = hm.PoincareBall(0.8, True).to(device), x.to(device).requires_grad_()
    pretend.transfers.clear()
    call(manifold, x).backward()
    assert not pretend.transfers, pretend.transfers


def fault_of(test, *arguments):
    try:
        test(*arguments)
    except Exception:
        return traceback.format_exc()
    return None


def main(names):
    torch.manual_seed(0)
    layout._STEPS, device, faults = 2, pretend.install(), {}
    x = hm.PoincareBall(0.8).random_normal(12, 3, std=0.7)
    for name in names:
        call = CALLS[name]
        expected = numbers(call(hm.PoincareBall(0.8), x))
        faults[name] = {
            title: fault_of(check, call, x, expected, device, setting)
            for title, setting in SETTINGS.items()
        }
        if name in QUIET:
            faults[name]["no copy or wait"] = fault_of(check_quiet, call, x, device)
    print(json.dumps(faults))


if __name__ == "__main__":
    main(sys.argv[1:] or CALLS)
