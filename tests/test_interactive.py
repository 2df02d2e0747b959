"""The interactive page, as a reader meets it in Chromium."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypermath.benchmarks.page import chromium, drag, pages
from matplotlib.figure import Figure
from mpmath import mp
from scipy.spatial import KDTree

import hypermath as hm

from .browsing import Reader, leaves_that_stray
from .support import F64, close

BALL, LORENTZ = hm.PoincareBall(), hm.Lorentz(store_time=False)
Z = np.array([0.1 + 0.2j, 0.7 - 0.1j, -0.5 + 0.6j, -0.3 - 0.8j, 0.2 - 0.5j])
NAMES = ["Sea dog", "dogfish", "Dog", "Émeu", None]
LABELS = ["seal", "fish", "pet", "bird", "other"]
COLORS = hm.plot.class_colors(LABELS)[np.argsort(LABELS).argsort()]
DESKTOP = {"viewport": {"width": 800, "height": 528}, "reduced_motion": "reduce"}  # radius 250
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


def as_points(z):
    return torch.view_as_real(torch.tensor(z, dtype=torch.complex128))


def animals(**more):
    return hm.plot.interactive(as_points(Z), BALL, LABELS, NAMES, **more)


def data_of(page):
    return json.loads(re.search('application/json">(.*?)</script>', page.html)[1])


def exact_distances(x):
    with mp.workdps(200):
        rows = [(mp.sqrt(1 + mp.mpf(a) ** 2 + mp.mpf(b) ** 2), a, b) for a, b in x.tolist()]
        cosh = [[mp.fdot((t, -a, -b), other) for other in rows] for t, a, b in rows]
        return [[float(mp.acosh(value).real) for value in row] for row in cosh]


def near(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright")
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the path")
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def desktop(browser):
    return browser.new_page(**DESKTOP)


@pytest.fixture
def read(desktop, tmp_path):
    """Open a page from a file. It may ask for nothing else, and may raise no error."""
    path, requests, errors, tabs = tmp_path / "disk.html", [], [], []

    def opened(page, tab=desktop):
        page.save(path)
        tabs.append(tab)
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(path.as_uri())
        return Reader(tab) if page.html.startswith("<!DOCTYPE") else tab

    yield opened
    assert (set(requests), errors) == ({path.as_uri()}, [])
    for tab in set(tabs) - {desktop}:
        tab.close()


def test_points_start_at_their_ball_coordinates(manifold, read):
    x = manifold.random_normal(9, 2, dtype=F64)
    reader = read(hm.plot.interactive(x, manifold))
    close(as_points(reader.places()), hm.convert(x, manifold, hm.PoincareBall(0.7)) * 0.7**0.5)
    reader.search("row 4")
    assert reader.tip() == ["row 4", ""]
    assert reader.texts("#position") == [f"Centre: {manifold.dist0(x[4]):.3g} from the origin"]


def test_a_drag_is_the_slide_that_keeps_the_point_under_the_pointer(read):
    reader = read(animals())
    near(reader.seen(*COLORS), Z, 1 / 250)
    for p, q in ((Z[1], -0.4 + 0.2j), (-0.5 - 0.3j, 0.3 - 0.2j)):  # a dot, then the empty plane
        before = reader.places()
        reader.drag(p, 0.9j, 1.03 - 0.9j, q)
        a = (q * (1 - abs(p) ** 2) - p * (1 - abs(q) ** 2)) / (1 - abs(p * q) ** 2)
        after = (before + a) / (1 + np.conj(a) * before)
        near(reader.places(), after, 1e-9)
    near(reader.seen(*COLORS), after, 1 / 250)


def test_many_drags_keep_every_distance_and_reset_undoes_them(read):
    reader = read(animals())
    start = reader.places()
    for p, q in np.random.default_rng(0).uniform(-0.4, 0.4, (4, 2, 2)) @ [1, 1j]:
        reader.drag(p, q)
    reader.tab.evaluate("""() => { for (let k = 0; k < 100000; k++) {
        const from = { x: 0.3 * Math.cos(k), y: 0.3 * Math.sin(k) }, to = { x: -from.y, y: 0.1 };
        const there = disk.view.dragged(disk.view.placeAt(from.x, from.y), from, to);
        disk.show(there.dragged(there.placeAt(to.x, to.y), to, from));
    } }""")
    assert abs(reader.places() - start).max() > 0.1
    close(BALL.cdist(as_points(reader.places())), BALL.cdist(as_points(Z)), 1e-11)
    reader.tab.get_by_text("Reset").click()
    assert (reader.places() == start).all()


@pytest.mark.parametrize(
    ("radius", "angle"), [(15, 2), (25, 1.5708), (33, -0.7), (150, -np.pi / 2)]
)
def test_a_deep_branch_opens_up(radius, angle, read):
    direction = torch.tensor([np.cos(angle), np.sin(angle)], dtype=F64).round(decimals=15)
    along = radius + torch.tensor([0, 1, -1, 0.5], dtype=F64)
    x = along.sinh()[:, None] * direction
    x += torch.tensor([0, 1, -0.5, -2])[:, None] * direction.flip(0) * torch.tensor([-1, 1])
    reader = read(hm.plot.interactive(x, LORENTZ))
    rounding = 1e-15 * np.sinh(radius + 1) if radius < 100 else 1e-12  # of x itself
    reader.search("row 0")
    assert reader.places()[0] == 0
    for stop in (0.4 + 0.2j, -0.2j):
        reader.drag(reader.places()[0], stop)
        near(reader.places()[0], stop, 1e-9)
        near(BALL.cdist(as_points(reader.places())), exact_distances(x), rounding)


def test_a_dot_on_the_rim_can_be_dragged_to_the_centre(read):
    x = LORENTZ.from_euclidean(torch.tensor([[0, 0], [36, 27], [-40, 0]], dtype=F64))
    reader = read(hm.plot.interactive(x, LORENTZ))
    reader.drag(0.8 + 0.6j, 0.2j)
    near(reader.places()[1], 0.2j, 1e-9)


def test_the_view_stops_before_its_numbers_overflow(read):
    reader = read(animals())
    reader.frame.evaluate("""() => { for (let k = 0; k < 1000; k++) {
        disk.show(disk.view.centredOn(disk.view.placeAt(0, -0.9)));
    } }""")
    near(reader.places(), 1j, 1e-12)


@pytest.mark.parametrize("density", [1, 1.25])
def test_edges_are_geodesics(density, browser, read):
    tab = browser.new_page(**DESKTOP, device_scale_factor=density)
    reader = read(hm.plot.interactive(as_points(Z[1:4]), BALL, edges=[[0, 1], [2, 0], [1, 1]]), tab)
    reader.drag(0, -0.2 + 0.3j)
    ends, (colors, z) = reader.places(), reader.screen()
    t = torch.linspace(0, 1, 1500, dtype=F64)[:, None, None]
    arcs = BALL.geodesic(t, as_points(ends[:1]), as_points(ends[1:])).flatten(0, 1)
    inked, dots = as_points(z[(colors.min(-1) < 240) & (abs(z) < 0.98)]), KDTree(as_points(ends))
    for some, others in ((inked, arcs), (arcs, inked)):  # no stray ink, and no gap
        off_dots = some[dots.query(some)[0] > 8 / 250]
        assert KDTree(others).query(off_dots)[0].max() < 1.3 / (250 * density)


def test_edges_beyond_one_frames_worth_are_all_drawn_at_rest(read):
    edges = [[0, 1]] * 6000 + [[2, 3]]
    reader = read(hm.plot.interactive(as_points([0.9, -0.9, 0.9j, -0.9j]), BALL, edges=edges))
    colors, z = reader.screen()
    assert colors[abs(z - 0.5j) < 0.01].min() < 255 == colors[abs(z - 0.5j - 0.1) < 0.01].min()


def test_names_show_on_hover_and_beside_their_dots(read):
    reader = read(animals())
    colors, z = reader.screen()
    written = z[(colors.max(-1) < 100) & (abs(z) < 1)]
    assert set(abs(written[:, None] - Z).argmin(1)) == {0, 1, 2, 3}
    for place, tip in ((Z[2], ["Dog", "pet"]), (Z[4] + 0.02, ["row 4", "other"]), (-0.8, [])):
        reader.tab.mouse.move(*reader.pixel(place))
        assert reader.tip() == tip


def test_search_ranks_its_matches_and_centres_each_in_turn(read):
    reader = read(animals())
    reader.tab.get_by_role("combobox").press_sequentially("dog")
    assert reader.texts("[role=option]") == ["Dog", "dogfish", "Sea dog"]
    for keys, row in ((["Enter"], 2), (["Enter"], 1), (["ArrowUp", "ArrowUp", "Enter"], 0)):
        for key in keys:
            reader.tab.keyboard.press(key)
        assert reader.tip()[0] == NAMES[row] and reader.places()[row] == 0
    reader.tab.get_by_role("combobox").fill(" emeu")
    reader.tab.get_by_role("option").click()
    assert reader.places()[3] == 0
    reader.search(".*")
    assert reader.texts("#matches li") == ["No match"] and reader.places()[3] == 0


def test_search_ignores_spacing_and_letters_with_two_lower_cases(read):
    reader = read(hm.plot.interactive(as_points(Z[:3]), BALL, names=["sea\n lion", "Fuß", "ΟΣΑ"]))
    for row, text in enumerate(["sea lion", "FUSS", "ΟΣ"]):
        reader.search(text)
        assert reader.places()[row] == 0


def test_a_double_click_and_the_arrow_keys_move_the_view(read):
    reader = read(animals())
    reader.tab.mouse.dblclick(*reader.pixel(Z[3] + 0.01))
    assert reader.places()[3] == 0
    reader.tab.keyboard.press("ArrowUp")
    near(reader.places()[3], -0.1j, 1e-12)


def test_the_legend_hides_a_class_until_it_is_searched(read):
    reader = read(animals())
    assert reader.texts("#legend span") == sorted(LABELS)
    reader.tab.get_by_role("button", name="pet").click()
    reader.tab.mouse.move(*reader.pixel(Z[2]))
    assert reader.tip() == [] and np.isnan(reader.seen(*COLORS)).tolist() == [0, 0, 1, 0, 0]
    reader.search("Dog")
    near(reader.seen(COLORS[2]), 0, 1 / 250)


def test_a_long_legend_keeps_the_largest_classes(read):
    reader = read(hm.plot.interactive(torch.zeros(302, 2), BALL, [*range(300), 299, 299]))
    assert reader.texts("#legend > :nth-last-child(-n+2)") == ["2993", "and 100 more"]


def test_a_phone_drags_taps_and_turns(browser, read):
    reader = read(animals(), browser.new_page(**PHONE, device_scale_factor=2))
    tab = reader.tab
    reader.swipe(*map(reader.pixel, [Z[1], 0.3, -0.2j]))
    moved = reader.places()
    near(moved[1], -0.2j, 1e-6)
    tab.touchscreen.tap(*reader.pixel(moved[2] + 0.08))
    assert reader.tip() == ["Dog", "pet"] and (reader.places() == moved).all()
    tab.touchscreen.tap(*reader.pixel(0.8))
    assert reader.tip() == []
    for width, height in ((360, 640), (640, 360)):
        tab.set_viewport_size({"width": width, "height": height})
        tab.wait_for_function(f"innerWidth == {width} && canvas.offsetTop + disk.size <= {height}")
        assert tab.evaluate("[canvas.width, document.body.scrollWidth]") == [2 * 360, width]
    near(reader.seen(*COLORS), moved, 1 / 166)
    tab.get_by_text("Reset").tap()  # with its flight, which the desktop's reader has turned off
    near(reader.places(), Z, 1e-12)


@pytest.fixture(scope="module")
def shop():
    """A taxonomy with a wide branch and a deep one, as its page, its names and its edges."""
    sizes = {"Tools": 58, "Toys": 3, "Food": 12, "Food 1": 9, "Food 1 1": 2}
    pairs = [(name, "Shop") for name in ("Tools", "Toys", "Food", "Gift cards")]
    pairs += [(f"{name} {k + 1}", name) for name, size in sizes.items() for k in range(size)]
    return page_of(pairs)


def page_of(pairs):
    fitted = hm.embedding.HierarchyEmbedding(2, random_state=0).fit(pairs)
    names, edges = list(fitted.nodes_), fitted.edges_
    return (
        hm.plot.interactive(fitted.embedding_, fitted.manifold_, None, names, edges),
        names,
        edges,
    )


def test_a_leaf_names_its_parent_and_leads_there(shop, read):
    page, names, edges = shop
    assert not list(leaves_that_stray(read(page), names, edges, every=7))


@pytest.mark.skipif("HYPERMATH_DATA" not in os.environ, reason="needs the data sets")
def test_leaves_of_googles_taxonomy_lead_to_their_parents(read):
    path = Path(os.environ["HYPERMATH_DATA"], "google-taxonomy", "edges.tsv.gz")
    page, names, edges = page_of(pd.read_csv(path, sep="\t", header=None).to_numpy())
    assert not list(leaves_that_stray(read(page), names, edges, every=300))


def test_a_parent_is_picked_before_a_nearer_stranger_on_its_pixel(read):
    x = LORENTZ.from_euclidean(torch.tensor([[0, 0], [9, 0], [7, 0.01], [7, 0.02]], dtype=F64))
    names = ["leaf", "parent", "stranger", "its child"]
    reader = read(hm.plot.interactive(x, LORENTZ, None, names, [[0, 1], [2, 1], [3, 2]]))
    assert set(reader.names()) == {"leaf", "parent"}
    reader.tab.mouse.dblclick(*reader.pixel(1))
    assert reader.centred() == 1


def test_a_centred_branch_names_its_children_and_each_name_picks_its_point(shop, browser, read):
    reader = read(
        shop[0], browser.new_page(**DESKTOP | {"viewport": {"width": 1280, "height": 800}})
    )
    reader.search("Tools")
    written = {text: at for text, at in reader.names().items() if text.startswith("Tools ")}
    assert len(written) == 58
    for text in list(written)[::12]:
        reader.tab.mouse.move(*written[text])
        assert reader.tip()[0] == text
        assert {name: reader.names()[name] for name in written} == written  # none moved or hidden
        box = reader.tab.locator("#tip").bounding_box()
        inside = np.array([at for name, at in written.items() if name != text]) - [
            box["x"],
            box["y"],
        ]
        assert not ((inside > 0) & (inside < [box["width"], box["height"]])).all(1).any()
    reader.tab.mouse.move(0, 0)
    assert reader.tip()[0] == "Tools"
    reader.tab.mouse.dblclick(*written["Tools 7"])
    assert shop[1][reader.centred()] == "Tools 7"


def test_the_way_to_the_root_is_drawn_and_is_a_trail(shop, read):
    page, names, _ = shop
    reader = read(page)
    reader.search("Food 1 1 2")
    assert reader.texts("#trail button") == ["Shop", "Food", "Food 1", "Food 1 1", "Food 1 1 2"]
    reader.tab.locator("#trail").get_by_text("Food", exact=True).click()
    assert names[reader.centred()] == "Food"
    assert reader.texts("#children button") == [f"Food {k + 1}" for k in range(12)]
    root, way = reader.places()[names.index("Shop")], reader.seen(np.array([224, 99, 31]) / 255)[0]
    assert abs(np.angle(way / root)) < 0.03


def test_a_second_parent_a_long_trail_and_a_long_list_can_all_be_reached(read):
    edges = [[k + 1, k] for k in range(40)] + [[k, 40] for k in range(41, 160)] + [[40, 0]]
    x = LORENTZ.from_euclidean(torch.linspace(0, 8, 160, dtype=F64)[:, None])
    reader = read(hm.plot.interactive(x, LORENTZ, edges=edges))
    reader.search("row 40")
    assert reader.texts("#trail li")[:3] == ["row 0", "17 more", "row 18"]
    assert reader.texts("#parents button") == ["row 0"]
    reader.tab.get_by_role("button", name="19 more").click()
    reader.tab.get_by_role("button", name="row 159").click()
    assert reader.centred() == 159


def test_keys_follow_the_edges_and_say_where_they_are(shop, read):
    page, names, _ = shop
    reader = read(page)
    for _ in range(3):
        reader.tab.keyboard.press("Tab")
    assert reader.tab.evaluate("getComputedStyle(canvas).outlineStyle") == "solid"
    assert reader.tab.locator("#keys").is_visible()
    for key, spoken, centred in [
        ("Enter", "Shop. 4 under it.", "Shop"),
        ("Shift+ArrowUp", "Nothing lies above it.", "Shop"),
        ("Shift+ArrowDown", "Food. 1 of 4 under Shop. 12 under it.", "Shop"),
        ("Shift+ArrowLeft", "Toys. 4 of 4 under Shop. 3 under it.", "Shop"),
        ("Shift+ArrowDown", "Toys 1. 1 of 3 under Toys.", "Toys"),
        ("Shift+ArrowRight", "Toys 2. 2 of 3 under Toys.", "Toys"),
        ("Enter", "Toys 2. 2 of 3 under Toys.", "Toys 2"),
        ("Shift+ArrowUp", "Toys. 4 of 4 under Shop. 3 under it.", "Toys"),
    ]:
        reader.tab.keyboard.press(key)
        assert (reader.texts("[role=status]"), names[reader.centred()]) == ([spoken], centred)


def test_keys_follow_the_edges_of_a_graph_that_is_no_hierarchy(read):
    reader = read(animals(edges=[[0, 1], [1, 2], [2, 0]]))
    reader.tab.locator("canvas").focus()
    for arrow, name in [
        ("Down", "Sea dog"),
        ("Down", "Dog"),
        ("Left", "dogfish"),
        ("Up", "Sea dog"),
    ]:
        reader.tab.keyboard.press(f"Shift+Arrow{arrow}")
        assert reader.tip()[0] == name
    assert reader.texts("#children h2") == ["2 linked to Sea dog"]


def test_a_phone_reaches_every_match(shop, browser, read):
    page, names, _ = shop
    reader = read(page, browser.new_page(**PHONE, reduced_motion="reduce"))
    tab, field = reader.tab, reader.tab.get_by_role("combobox")
    field.fill("ools")
    matches = reader.texts("[role=option]")
    again = [lambda: field.press("Enter")] * 2 + [lambda: tab.keyboard.press("Enter")]
    for match, advance in zip(matches, [*again, tab.get_by_label("Next match").tap]):
        advance()
        assert names[reader.centred()] == match
    field.tap()
    tab.get_by_role("option").last.scroll_into_view_if_needed()
    last = tab.get_by_role("option").nth(58)
    name = last.text_content()
    last.tap()
    assert names[reader.centred()] == name


def test_a_finger_holds_what_it_would_tap_and_two_taps_centre_a_name(shop, browser, read):
    reader = read(animals(), browser.new_page(**PHONE, reduced_motion="reduce"))
    reader.swipe(*map(reader.pixel, [Z[4] + 0.1, 0.5, 0.3j]))
    near(reader.places()[4], 0.3j, 1e-6)
    reader = read(shop[0], reader.tab)
    reader.search("Food 1 1 2")
    x, y = reader.names()["Food 1 1"]
    session = reader.tab.context.new_cdp_session(reader.tab)
    session.send("Input.synthesizeTapGesture", {"x": x, "y": y, "tapCount": 2, "duration": 20})
    assert shop[1][reader.centred()] == "Food 1 1"


def test_a_quantity_has_a_colour_bar_and_shows_its_values(read):
    values = [0.25, 0.5, 1.0, 1000.0, np.nan]
    reader = read(hm.plot.interactive(as_points(Z), BALL, values))
    assert reader.texts("#bar span, #legend p") == ["0.25", "0.5", "1", "1000", " missing"]
    near(reader.seen(*hm.plot.class_colors(values)[:4]), Z[:4], 1 / 250)
    for row, text in ((3, "1000"), (4, "missing")):
        reader.tab.mouse.move(*reader.pixel(Z[row]))
        assert reader.tip() == [f"row {row}", text]


@pytest.mark.parametrize(
    ("edges", "upwards"),
    [
        ([[1, 0], [2, 0]], [[1, 0], [2, 0]]),
        ([[3, 1], [3, 2]], [[1, 3], [2, 3]]),  # one parent each counts for more than the radii
        ([[0, 1], [1, 2]], [[1, 0], [2, 1]]),
        ([[2, 0], [2, 1], [3, 0], [3, 1]], [[2, 0], [2, 1], [3, 0], [3, 1]]),
        ([[0, 1], [1, 0], [1, 2], [2, 1]], [[1, 0], [1, 0], [2, 1], [2, 1]]),
        ([[0, 1], [1, 2], [2, 0]], None),
        ([[0, 1], [0, 3], [2, 1], [2, 3]], None),
    ],
)
def test_parents_are_found_in_either_column(edges, upwards):
    data = data_of(hm.plot.interactive(torch.arange(4.0)[:, None] / 5, BALL, edges=edges))
    found = sorted(np.reshape(data["edges"], (-1, 2)).tolist())
    assert (data["rooted"], found) == (upwards is not None, upwards or edges)


def test_a_flight_keeps_to_the_geodesic(read):
    reader = read(animals())
    reader.drag(0, 0.5j)
    start = reader.places()
    for t in (0.25, 0.75):
        reader.tab.evaluate(f"""() => {{ window.start ??= disk.view;
            disk.show(start.towards(start.centredOn(disk.placeOf(3)), {t})); }}""")
        a = np.tanh(t * np.arctanh(abs(start[3]))) * start[3] / abs(start[3])
        near(reader.places(), (start - a) / (1 - np.conj(a) * start), 1e-12)


TEXTS = [
    "</script><script>window.ran = 1</script>",
    "<!--<script>",
    "<img src=x onerror='window.ran = 1'>",
    "a\u2028b\u2029c\r\nd\0e",
    "lone \udce9 \ud83d",
    '"&amp;\\u003c $data ${script}',
    "犬 🐕 __proto__",
]


def notebook(*shown):
    return hm.plot.Page("<meta charset=utf-8>" + "".join(page._repr_html_() for page in shown))


@pytest.mark.parametrize("framed", [False, True], ids=["file", "notebook"])
def test_text_stays_text(framed, read):
    z = 0.6 * np.exp(0.9j * np.arange(len(TEXTS)))
    star = [[k, 0] for k in range(1, len(TEXTS))]
    page = hm.plot.interactive(as_points(z), BALL, TEXTS, TEXTS, star, title="".join(TEXTS))
    reader = read(notebook(page) if framed else page)
    if framed:
        reader = Reader(reader, reader.frames[1])
    assert reader.texts("h1") == ["".join(TEXTS)] and reader.texts("#legend span") == sorted(TEXTS)
    for place, text in zip(z, TEXTS):
        reader.tab.mouse.move(*reader.pixel(place))
        assert reader.tip() == [text, text]
    reader.search("<")
    assert reader.texts("[role=option]") == TEXTS[:3] and reader.texts("#trail li") == TEXTS[:1]
    assert sorted(reader.texts("#children li")) == sorted(TEXTS[1:])
    assert reader.frame.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_pages_in_one_notebook_keep_apart(browser, read):
    tab = browser.new_page(viewport={"width": 400, "height": 1320})
    read(notebook(animals(), animals()), tab)
    first, second = (Reader(tab, frame) for frame in tab.frames[1:])
    second.drag(Z[1], 0)
    near(second.seen(COLORS[1]), 0, 1 / 250)
    near(first.places(), Z, 1e-12)
    assert tab.evaluate("[typeof disk, document.styleSheets.length]") == ["undefined", 0]


def test_the_benchmark_drags_its_pages(browser, tmp_path):
    *_, (_, page) = pages(50)
    page.save(tmp_path / "disk.html")
    frame, busy = drag(browser, tmp_path / "disk.html", (400, 300, 1), 4).split()
    assert float(frame) > 0
    assert busy.strip("()").isdigit()


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (torch.tensor([10, 2, 10]), ["2", "10"]),
        ([np.nan, 1.5, np.nan], ["1.5", "nan"]),
        (np.array([np.nan, 1.5, np.nan], object), ["1.5", "nan"]),
        (np.array([b"b", "é".encode(), b"b"]), ["b", "é"]),
        ([None, "cat", None], ["None", "cat"]),
        (pd.Series(["cat", np.nan, "cat"], index=[7, 3, 5]), ["cat", "nan"]),
        (pd.Series([True, None, True], dtype="boolean"), ["<NA>", "True"]),
    ],
)
def test_labels_of_any_kind(labels, classes):
    page = hm.plot.interactive(as_points(Z[:3]), BALL, labels, torch.tensor([7, 8, 9]))
    data = data_of(page)
    assert (data["classes"], data["names"]) == (classes, ["7", "8", "9"])
    assert data["codes"][0] == data["codes"][2] != data["codes"][1]


@pytest.mark.parametrize(
    ("names", "texts"),
    [
        (pd.Series(["nan", None, "NaT"], dtype="category"), ["nan", "", "NaT"]),
        ([pd.NA, pd.NaT, np.float32("nan")], ["", "", ""]),
        ([b"cat", b"\xe9", torch.tensor(7)], ["cat", r"\xe9", "7"]),
    ],
)
def test_names_of_any_kind(names, texts):
    assert data_of(hm.plot.interactive(as_points(Z[:3]), BALL, names=names))["names"] == texts


def test_more_dimensions_are_reduced_as_in_a_still_picture(read):
    x = BALL.random_normal(3, 4).numpy()
    reader = read(hm.plot.interactive(x, BALL))
    ax = hm.plot.disk(x, BALL, ax=Figure().add_subplot())
    near(reader.places(), ax.collections[0].get_offsets() @ [1, 1j], 1e-12)
    assert reader.texts("#notes") == ["3 points; 4 dimensions reduced to 2 by HoroPCA"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"x": torch.ones(3, 2)}, r"x\[0\] lies outside"),
        ({"x": torch.full((3, 2), torch.nan)}, r"x\[0\]"),
        ({"x": torch.zeros(0, 2)}, "at least 1 point"),
        ({"x": torch.zeros(1_000_001, 1)}, "at most 1,000,000 points"),
        ({"manifold": hm.Euclidean()}, "manifold must be"),
        ({"labels": [0]}, r"labels must have the shape \(3,\)"),
        ({"names": "ab"}, "3 points, but 2 names"),
        ({"edges": [[0, 3]]}, "index the 3 points"),
        ({"edges": [[0.0, 1.0]]}, "edges must be integers"),
        ({"edges": np.zeros((1_000_001, 2), np.int8)}, "at most 1,000,000 edges"),
    ],
)
def test_bad_input(bad, message):
    with pytest.raises((ValueError, TypeError), match=f"interactive: .*{message}"):
        hm.plot.interactive(**{"x": torch.zeros(3, 2), "manifold": BALL} | bad)
