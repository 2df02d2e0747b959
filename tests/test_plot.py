import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import hypermath as hm
from hypermath.plot._lines import _lca_in_plane

from .support import F64, close, tensor


@pytest.fixture
def ax():
    return Figure().add_subplot()


def places(ax):
    return torch.tensor(ax.collections[-1].get_offsets().data)


def test_points_land_on_their_ball_coordinates(manifold, ax):
    x = manifold.random_normal(9, 2, dtype=F64)
    assert hm.plot.disk(x, manifold, ["b", "$a$", "b"] * 3, ax, names=["first"] + [None] * 8) is ax
    close(places(ax), hm.convert(x, manifold, hm.PoincareBall(0.7)))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$a\$", "b"]
    assert [text.get_text() for text in ax.texts] == ["first"]


def test_a_reduction_is_announced(ax):
    hm.plot.disk(hm.Lorentz().random_normal(6, 4).numpy(), hm.Lorentz(), ax=ax)
    assert ax.texts[0].get_text() == "4 dimensions reduced to 2 by HoroPCA"


def test_the_spread_view_opens_a_ring(ax):
    ball, directions = hm.PoincareBall(), torch.nn.functional.normalize(torch.randn(200, 2))
    hm.plot.disk(ball.from_euclidean(8 * directions), ball, ax=ax, view="spread")
    close(torch.nn.functional.normalize(places(ax)), directions, 1e-6)
    assert 40 < (places(ax).norm(dim=1) < 0.5).sum() < 60


def test_arcs_are_geodesics(manifold, ax):
    x, ball = manifold.random_normal(4, 2, std=2, dtype=F64), hm.PoincareBall(0.7)
    hm.plot.graph(x, [[0, 3]], manifold, ax=ax, color="red")
    hm.plot.geodesic(x[0], x[3], manifold, ax)
    start, end = hm.convert(x[[0, 3]], manifold, ball)
    for lines in ax.collections[::2]:
        arc = torch.tensor(lines.get_segments()[0])
        close(arc[[0, -1]], torch.stack([start, end]))
        close(ball.dist(start, arc) + ball.dist(arc, end), ball.dist(start, end).expand(len(arc)))


def test_a_tree_joins_children_at_their_lca(ax):
    ball, x = hm.PoincareBall(), tensor([[0.9, 0], [0, 0.9], [-0.5, -0.1]])
    hm.plot.tree(x, [[0, 1, 1, 2], [2, 3, 2, 3]], ball, ax=ax)
    starts, first = (
        torch.tensor(np.array(ax.collections[0].get_segments()))[::2, 0],
        ball.lca(x[0], x[1]),
    )
    close(starts, torch.stack([first, ball.lca(first, x[2])]))


def test_regions_show_the_predicted_class(ax):
    mlr = hm.nn.LorentzMLR(2, 2, manifold=hm.Lorentz(3))
    mlr.weight.data = torch.tensor([[0.0, -1], [0, 1]])
    image = hm.plot.regions(mlr, ax, resolution=20).images[0].get_array()
    hm.plot.disk(mlr.manifold.origin(1, 2), mlr.manifold, [1], ax)
    np.testing.assert_allclose(image[[15], 10, :3], ax.collections[0].get_facecolors()[:, :3])
    assert image[0, 0, 3] == 0


@pytest.mark.parametrize("radius", [0.1, 1.5])
def test_a_cone_shades_the_points_without_energy(manifold, radius, ax):
    apex = manifold.from_euclidean(radius * tensor([0.6, -0.8]))
    (outline,) = hm.plot.cone(apex, manifold, 0.3, ax).collections[-1].get_paths()
    points = manifold.from_euclidean(2 * torch.randn(2000, 2, dtype=F64))
    inside = manifold.cone_energy(apex, points, 0.3) == 0
    shaded = outline.contains_points(places(hm.plot.disk(points, manifold, ax=ax)).numpy())
    assert inside.sum() > 10
    assert (torch.from_numpy(shaded) != inside).sum() <= 1  # the outline is a polygon


def test_a_cone_in_more_dimensions_is_refused(ax):
    with pytest.raises(ValueError, match="no reduction keeps a cone"):
        hm.plot.cone(torch.zeros(3), hm.PoincareBall(), ax=ax)


def test_bad_input(ax):
    ball, x = hm.PoincareBall(), torch.zeros(3, 2)
    with pytest.raises(ValueError, match=r"x\[0\] lies outside"):
        hm.plot.disk(x + 1, ball, ax=ax)
    with pytest.raises(ValueError, match="labels must"):
        hm.plot.disk(x, ball, [0], ax)
    with pytest.raises(ValueError, match="index the 3 points"):
        hm.plot.graph(x, [[0, 3]], ball, ax=ax)


def test_equidistant_arcs_end_at_their_points():
    ball = hm.PoincareBall(4)
    x = ball.from_euclidean(torch.tensor([[1.0, 0], [0, 4]]))
    ax = hm.plot.graph(x, [[0, 1]], ball, [0, 1], view="equidistant", legend=False)
    arcs, points = ax.collections
    np.testing.assert_allclose(points.get_offsets(), [[0.49 / 4, 0], [0, 0.49]], atol=1e-5)
    np.testing.assert_allclose(arcs.get_segments()[0][[0, -1]], points.get_offsets(), atol=1e-9)
    assert ax.get_legend() is None


def test_names_try_each_side_and_the_rest_are_counted():
    ax = hm.plot.disk(torch.zeros(9, 2), hm.PoincareBall(), names=["wide name"] * 9)
    *names, note = ax.texts
    assert 2 <= len(names) <= 4 and note.get_text().startswith(f"{9 - len(names)} of 9 names")


@pytest.mark.parametrize("std", [1e-3, 1, 8])
def test_a_trees_nodes_sit_at_the_lca(std):
    lorentz = hm.Lorentz(store_time=False)
    x = lorentz.random_normal(40, 2, std=std, dtype=torch.float64)
    x = torch.cat([x, x[:1], -x[:1], x[:1] / 2, 0 * x[:1]])
    found = [[_lca_in_plane(complex(*a), complex(*b)) for b in x.tolist()] for a in x.tolist()]
    found = torch.view_as_real(torch.tensor(found, dtype=torch.complex128))
    expected = lorentz.lca(x[:, None], x)
    assert ((found - expected).norm(dim=-1) <= 1e-9 * (std + expected.norm(dim=-1))).all()


def test_class_colors_are_those_of_the_pictures():
    labels = ["eel", "cat", "eel"]
    ax = hm.plot.disk(torch.eye(3)[:, :2] / 2, hm.PoincareBall(), labels)
    drawn = {tuple(color[:3]) for dots in ax.collections for color in dots.get_facecolor()}
    assert drawn == {tuple(color[:3]) for color in hm.plot.class_colors(labels)}
