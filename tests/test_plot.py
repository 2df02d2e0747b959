import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy.cluster import hierarchy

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


def colors_of(labels, ax):
    hm.plot.disk(torch.zeros(len(labels), 2), hm.PoincareBall(), labels, ax)
    return ax.collections[0].get_facecolors()[:, :3]


@pytest.mark.parametrize(
    "values",
    [
        np.linspace(-3, 5, 101),
        np.append(np.linspace(0, 1, 100), 1e9),
        np.append(-1000, np.linspace(0, 1, 100)),
        np.geomspace(1e-12, 1, 101),
        np.append(1e6 + np.linspace(0, 1e-3, 100), 2e6),
    ],
)
def test_a_quantity_has_a_colour_bar_that_tells_its_values_apart(values, ax):
    from matplotlib import colormaps

    colors, (bar,) = colors_of(values, ax), ax.child_axes
    assert np.linalg.norm(np.diff(colors[[0, 25, 50, 75, 100]], axis=0), axis=1).min() > 0.1
    ticks = [float(text.get_text()) for text in bar.get_yticklabels()]
    assert len(ticks) >= 4 and (np.diff(ticks) > 0).all()
    nearest = abs(values[:, None] - ticks).argmin(0)
    shown = colormaps["viridis"](bar.get_yticks())[:, :3]
    np.testing.assert_allclose(colors[nearest], shown, atol=0.03)


@pytest.mark.parametrize("kind", [torch.tensor, np.array, lambda v: [*v[:-1], None]])
def test_outliers_and_missing_values_have_colours_of_their_own(kind, ax):
    colors = colors_of(kind([-np.inf, *np.linspace(0, 1, 20), 1000, np.nan]), ax)
    assert np.linalg.norm(colors[-3] - colors[-2]) > 0.4
    assert (colors[0] == colors[1]).all() and np.ptp(colors[-1]) == 0
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["missing"]


def test_a_few_whole_floats_are_classes(ax):
    colors_of([2.0, 0.0, 2.0, np.nan], ax)
    assert len(ax.get_legend().get_texts()) == 3 and not ax.child_axes


def leaf_names(ax):
    return [text.get_text() for text in ax.get_xticklabels()]


@pytest.mark.parametrize(("leaves", "method"), [(2, "ward"), (25, "single"), (25, "centroid")])
def test_a_small_dendrogram_is_scipys(leaves, method, ax):
    merges = hierarchy.linkage(np.random.default_rng(0).normal(size=(leaves, 3)), method)
    assert hm.plot.dendrogram(torch.tensor(merges), ax=ax) is ax
    theirs = hierarchy.dendrogram(merges, no_plot=True)
    brackets = np.stack([(np.array(theirs["icoord"]) - 5) / 10, theirs["dcoord"]], -1)
    ours = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(sorted(ours.tolist()), sorted(brackets.tolist()))
    assert leaf_names(ax) == theirs["ivl"]


def test_a_dendrograms_labels_are_names_or_classes():
    merges = [[0, 2, 1, 2], [1, 3, 2, 3]]
    ax = hm.plot.dendrogram(merges, ["a", "$b$", "c"], Figure().add_subplot())
    assert leaf_names(ax) == [r"\$b\$", "a", "c"] and ax.get_legend() is None
    ax = hm.plot.dendrogram(merges, torch.tensor([4, 7, 4]), Figure().add_subplot(), names="abc")
    assert leaf_names(ax) == ["b", "a", "c"] and len(ax.get_legend().get_texts()) == 2
    assert (ax.collections[1].get_facecolors() == hm.plot.class_colors([4, 7])[[1, 0, 0]]).all()


def test_a_large_dendrogram_keeps_its_top_and_counts_every_leaf(ax):
    rng = np.random.default_rng(0)
    merges = hierarchy.ward(rng.normal(size=(900, 2)) + 9 * np.arange(900)[:, None] % 45)
    hm.plot.dendrogram(merges, [f"leaf{i}" for i in range(900)], ax)
    heights = sorted(bracket[1, 1] for bracket in ax.collections[0].get_segments())
    assert heights[-4:] == merges[-4:, 2].tolist() and len(heights) < 60
    assert sum(1 + int(name.partition("+")[2] or 0) for name in leaf_names(ax)) == 900


def test_a_deep_chain_shows_its_whole_length(ax):
    steps = np.arange(1, 20_000)
    chain = np.column_stack([np.append(0, steps[:-1] + 19_999), steps, steps, steps + 1])
    brackets, strip = hm.plot.dendrogram(chain, np.arange(20_000) < 5000, ax).collections
    heights = [bracket[1, 1] for bracket in brackets.get_segments()]
    assert len(heights) < 200 and np.diff([0, *heights, 20_000]).max() < 400
    is_true = (strip.get_facecolors() == hm.plot.class_colors([False, True])[1]).all(1)
    assert is_true.mean() == pytest.approx(0.25, abs=0.02)


def test_a_dendrogram_refuses_bad_input(ax):
    with pytest.raises(ValueError, match="row 1 of linkage is not finite"):
        hm.plot.dendrogram([[0, 1, 1, 2], [2, 3, np.nan, 3]], ax=ax)
    with pytest.raises(ValueError, match=r"labels must have the shape \(2,\)"):
        hm.plot.dendrogram([[0, 1, 1, 2]], "abc", ax)


def test_no_name_stands_at_the_end_of_another_points_edge(ax):
    lorentz = hm.Lorentz(store_time=False)
    x = lorentz.from_euclidean(tensor([[0, 0], [9, 0.01], [7, 0], [0, 0.3], [0, 0.45], [-2, 0]]))
    names = ["root", "grandchild", "child", "near", "", "far"]
    hm.plot.graph(x, [[2, 0], [1, 2], [3, 0], [4, 5], [5, 0]], lorentz, ax=ax, names=names)
    boxes = {text.get_text(): text.get_window_extent() for text in ax.texts[:-1] if text.get_text()}
    assert set(boxes) == {"root", "child", "near", "far"}
    dots = ax.transData.transform(places(ax))
    assert not any(box.padded(1).count_contains(dots) for box in boxes.values())
    assert ax.texts[-1].get_text().startswith("1 of 5 names")


def test_a_graph_without_edges_is_named(ax):
    hm.plot.graph(torch.eye(2) / 2, [], hm.PoincareBall(), ax=ax, names=["a", "\n"])
    assert ax.texts[0].get_text() == "a"
