"""Draw the manual's gallery of plots, its cones, and the tutorial's pictures."""

import contextlib
import doctest
from pathlib import Path

import torch
from matplotlib.figure import Figure

import hypermath as hm

IMAGES = Path(__file__).parent / "images"

torch.manual_seed(0)
ball, figure = hm.PoincareBall(), Figure(figsize=(10.5, 7.4), layout="constrained")
top, (for_tree, for_regions, for_arcs) = figure.subplots(2, 3)

labels = torch.arange(3000) % 5
angles = 1.25 * labels + 0.2 * torch.randn(3000)
directions = torch.stack([angles.cos(), angles.sin()], 1)
far = ball.from_euclidean((8 + 0.7 * torch.randn(3000, 1)) * directions)
for ax, view in zip(top, ("poincare", "equidistant", "spread"), strict=True):
    hm.plot.disk(far, ball, labels, ax, view=view, legend=False).set_title(f'disk, view="{view}"')

leaves = ball.from_euclidean(3.5 * directions[:40])
hm.plot.tree(leaves, hm.cluster.linkage(leaves, ball, "lca"), ball, labels[:40], for_tree)
for_tree.set_title("tree")

near = ball.from_euclidean((1.5 + 0.4 * torch.randn(300, 1)) * directions[:300])
mlr = hm.nn.PoincareMLR(2, 5, manifold=ball)
optimizer = torch.optim.Adam(mlr.parameters(), 0.1)
for _ in range(100):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(mlr(near), labels[:300]).backward()
    optimizer.step()
hm.plot.disk(near, ball, labels[:300], hm.plot.regions(mlr, for_regions), legend=False)
for_regions.set_title("regions")

hm.plot.geodesic(torch.tensor([0.5, 0.2]), far[:25], ball, for_arcs).set_title("geodesic")
figure.savefig(IMAGES / "gallery.png", dpi=100)

figure = Figure(figsize=(10.5, 3.8), layout="constrained")
many, few = figure.subplots(1, 2, width_ratios=(3, 2))
cloud = ball.from_euclidean(1.5 * directions + 0.4 * torch.randn(3000, 2))
hm.plot.dendrogram(hm.cluster.linkage(cloud, ball), labels, many)
items = [f"item {k}" for k in range(24)]
hm.plot.dendrogram(hm.cluster.linkage(cloud[:24], ball), cloud[:24, 0], few, names=items)
figure.savefig(IMAGES / "branches.png", dpi=100)

concepts, figure = torch.tensor([[0.3, 0.0], [0.6, 0.03], [0.0, 0.7]]), Figure(figsize=(4, 4))
ax = hm.plot.cone(concepts, ball, ax=figure.add_axes((0, 0, 1, 1)))
hm.plot.disk(concepts, ball, ax=ax, names=["animal", "dog", "car"])
figure.savefig(IMAGES / "cones.png", dpi=100)

torch.manual_seed(0)
tutorial = doctest.script_from_examples((IMAGES.parent / "start.rst").read_text(encoding="utf-8"))
with contextlib.chdir(IMAGES):
    exec(tutorial, {})
    Path("digits.html").unlink()
