"""What a release stores beyond ``format-1``. Run this module once for each new version."""

import pickle
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from hypermath.examples.clustering import HierarchicalAutoencoder
from hypermath.examples.clustering.main import main as cluster
from scipy import sparse
from torch import nn

import hypermath as hm

from ..flat_index import ExactFlatIndex

PAIRS = [(f"node {i}", f"node {(i - 1) // 3}") for i in range(1, 20)]
RING = torch.stack([torch.arange(4), torch.arange(4).roll(1)])


def numbers(*shape):
    return torch.arange(np.prod(shape), dtype=torch.float64).square().sin().view(shape) / 2


def points(layer, *shape):
    return hm.nn.ExpMap(layer.manifold, dim=1)(numbers(*shape))


def on_lorentz(kind, *arguments):
    return lambda: kind(*arguments, manifold=hm.Lorentz(0.3, learnable=True))


def on_ball(kind, *arguments):
    return lambda: kind(*arguments, manifold=hm.PoincareBall(0.3, learnable=True))


def stack_of(kind):
    layer = getattr(hm.nn, f"LorentzTransformer{kind}Layer")
    build = on_lorentz(partial(layer, num_kv_heads=1, rotary=True), 4, 2, 5)
    return lambda: getattr(hm.nn, f"LorentzTransformer{kind}")(build(), 2)


def with_memory(layer):
    return layer(*points(layer, 7, 4).split(4))


def of_rows(layer):
    return layer(points(layer, 4, 4))


def of_maps(layer):
    return layer(points(layer, 2, 4, 3, 3))


def converted(keep_function):
    twin = nn.Sequential(
        *(nn.Conv2d(4, 4, 1, groups=2), nn.BatchNorm2d(4), nn.Upsample(4, mode="bilinear")),
        *(nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)),
    )
    return hm.nn.to_lorentz(twin, head="6", keep_function=keep_function)


def table():
    factors = hm.Klein(0.3), hm.HalfSpace(2, learnable=True, bounds=(1, 3)), hm.Euclidean()
    return hm.nn.Embedding(4, 6, manifold=hm.Product(*((factor, 2) for factor in factors)), std=0.3)


LAYERS = {  # how to build each, and how to call it
    "LorentzLayerNorm": (on_lorentz(hm.nn.LorentzLayerNorm, 4), of_rows),
    "LorentzRMSNorm": (on_lorentz(hm.nn.LorentzRMSNorm, 4), of_rows),
    "LorentzTransformerEncoderLayer": (
        on_lorentz(hm.nn.LorentzTransformerEncoderLayer, 4, 2, 5),
        of_rows,
    ),
    "LorentzTransformerDecoderLayer": (
        on_lorentz(hm.nn.LorentzTransformerDecoderLayer, 4, 2, 5),
        with_memory,
    ),
    "LorentzTransformerEncoder": (stack_of("Encoder"), of_rows),
    "LorentzTransformerDecoder": (stack_of("Decoder"), with_memory),
    "LorentzMultiheadAttention": (
        on_lorentz(hm.nn.LorentzMultiheadAttention, 4, 2),
        lambda layer: layer(*[points(layer, 4, 4)] * 3)[0],
    ),
    "LorentzResidual": (
        on_lorentz(hm.nn.LorentzResidual),
        lambda layer: layer(*points(layer, 4, 4).chunk(2)),
    ),
    "GraphConv": (
        on_lorentz(hm.nn.GraphConv, 4, 2),
        lambda layer: layer(points(layer, 4, 4), RING),
    ),
    "BusemannMLR": (on_ball(hm.nn.BusemannMLR, 4, 2), of_rows),
    "LorentzPlaneLinear": (on_lorentz(hm.nn.LorentzPlaneLinear, 4, 2, nn.Tanh()), of_rows),
    "PoincareConv2d": (on_ball(hm.nn.PoincareConv2d, 4, 2, 2), of_maps),
    "PoincareBatchNorm2d": (on_ball(hm.nn.PoincareBatchNorm2d, 4), of_maps),
    "converted": (partial(converted, False), lambda network: network(numbers(2, 4, 3, 3))),
    "gated": (partial(converted, True), lambda network: network(numbers(2, 4, 3, 3))),
    "stereographic": (
        lambda: hm.nn.Embedding(4, 3, manifold=hm.Stereographic(0.5, learnable=True), std=0.3),
        lambda layer: layer(torch.arange(4)),
    ),
    "tensor-c": (
        lambda: hm.nn.ExpMap(hm.PoincareBall(nn.Parameter(torch.tensor([0.5, 1.0, 2.0])))),
        lambda layer: layer(numbers(3, 4)),
    ),
    "product": (table, lambda layer: layer(torch.arange(4))),
}

ROWS = numbers(24, 3).numpy()
FRAME = pd.DataFrame({"a": ROWS[:, 0], "b": 100 * ROWS[:, 1], "coat": ["fur", "down", None] * 8})
DISTANCES = np.abs(ROWS[:, None] - ROWS).sum(-1)
COUNTS = sparse.csr_array((numbers(24, 110) > 0.49).double().numpy())


def hierarchy(dimension, objective):
    return lambda: hm.embedding.HierarchyEmbedding(dimension, None, objective, 0).fit(PAIRS)


def ask_hierarchy(model):
    return model.entailment(model.nodes_[:, None], model.nodes_[:20])[:20]


ESTIMATORS = {  # how to fit each, and what to ask it
    "BSA": (
        lambda: hm.decomposition.BSA(2, hm.PoincareBall(), 0).fit(ROWS),
        lambda model: model.transform(ROWS / 2),
    ),
    "KMeans": (
        lambda: hm.cluster.KMeans(3, random_state=0).fit(ROWS),
        lambda model: model.transform(ROWS / 2),
    ),
    "DiskMap": (
        lambda: hm.embedding.DiskMap(random_state=0).fit(ROWS),
        lambda model: model.transform(ROWS / 2),
    ),
    "DiskMap-cosine": (
        lambda: hm.embedding.DiskMap(random_state=0, metric="cosine").fit(ROWS),
        lambda model: model.transform(ROWS + 0.1),
    ),
    "DiskMap-precomputed": (
        lambda: hm.embedding.DiskMap(random_state=0, metric="precomputed").fit(DISTANCES),
        lambda model: model.transform(DISTANCES + 0.1),
    ),
    "MDS": (
        lambda: hm.embedding.MDS(random_state=0).fit(DISTANCES),
        lambda model: model.manifold_.cdist(torch.tensor(model.embedding_)) / model.scale_,
    ),
    "Index": (
        lambda: hm.neighbors.Index(ROWS, hm.PoincareBall()),
        lambda index: torch.cat(index.query(ROWS / 2, 3)),
    ),
    "ApproximateIndex": (
        lambda: hm.neighbors.ApproximateIndex(ROWS, hm.PoincareBall(), ExactFlatIndex),
        lambda index: torch.cat(index.query(ROWS / 2, 3)),
    ),
    "HierarchyEmbedding": (hierarchy(3, "distance"), ask_hierarchy),
    "HierarchyEmbedding-cones": (hierarchy(3, "cones"), ask_hierarchy),
    "HierarchyEmbedding-plane": (hierarchy(2, "distance"), ask_hierarchy),
    "HierarchicalAutoencoder": (
        lambda: HierarchicalAutoencoder(3, 0, epochs=5).fit(FRAME),
        lambda model: np.column_stack([model.transform(FRAME), model.predict(FRAME)]),
    ),
    "HierarchicalAutoencoder-counts": (
        lambda: HierarchicalAutoencoder(3, 0, epochs=5).fit(COUNTS),
        lambda model: [*model.transform(COUNTS).flat, *model.markers(2)[0].values()],
    ),
    "HierarchicalAutoencoder-precomputed": (
        lambda: HierarchicalAutoencoder(3, 0, epochs=5, metric="precomputed").fit(DISTANCES),
        lambda model: np.column_stack([model.transform(DISTANCES + 0.1), model.cut(4)]),
    ),
}


def optimizer_of(layer):
    return hm.optim.RiemannianAdam(layer.parameters(), 0.05, max_radius=5.0)


def step(layer, call, optimizer):
    optimizer.zero_grad()
    call(layer.eval()).sin().sum().backward()
    optimizer.step()
    return call(layer).detach()


def store_layers(folder):
    for name, (build, call) in LAYERS.items():
        layer = build().double()
        optimizer = optimizer_of(layer)
        call(layer)  # for the running statistics
        outputs = step(layer, call, optimizer)
        state = {"model": layer.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"outputs": outputs}, folder / f"{name}.pt")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(layer))


def store_estimators(folder):
    for name, (fit, ask) in ESTIMATORS.items():
        model = fit()
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((model, np.asarray(ask(model)))))
    states = []
    model = hm.embedding.HierarchyEmbedding(3, random_state=0, epochs=4)
    model.fit(PAIRS, callback=states.append)
    torch.save({"state": states[-2], "points": torch.tensor(model.embedding_)}, folder / "epoch.pt")


def store_run(folder):
    with tempfile.TemporaryDirectory() as scratch:
        FRAME.to_csv(f"{scratch}/table.csv", index=False)
        cluster(f"--input {scratch}/table.csv --epochs 3 --clusters 3 --out {scratch}/run".split())
        shutil.copytree(
            f"{scratch}/run", folder, ignore=shutil.ignore_patterns("*.png", "*.html", ".lock")
        )


if __name__ == "__main__":
    root = Path(__file__).with_name(f"release-{hm.__version__}")
    root.mkdir()  # what a release has stored is never written again
    torch.manual_seed(0)
    store_layers(root)
    store_estimators(root)
    store_run(root / "run")
