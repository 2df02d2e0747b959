"""The interactive page, as a reader meets it in Chromium."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from hypermath.benchmarks.page import chromium, drag, pages
from matplotlib.figure import Figure
from mpmath import mp
from scipy.spatial import KDTree

import hypermath as hm

from .browsing import Reader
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
    session = tab.context.new_cdp_session(tab)
    for kind, fingers in (("Start", [Z[1]]), ("Move", [0.3]), ("Move", [-0.2j]), ("End", [])):
        touches = [dict(zip("xy", reader.pixel(z))) for z in fingers]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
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
    page = hm.plot.interactive(as_points(z), BALL, TEXTS, TEXTS, title="".join(TEXTS))
    reader = read(notebook(page) if framed else page)
    if framed:
        reader = Reader(reader, reader.frames[1])
    assert reader.texts("h1") == ["".join(TEXTS)] and reader.texts("#legend span") == sorted(TEXTS)
    for place, text in zip(z, TEXTS):
        reader.tab.mouse.move(*reader.pixel(place))
        assert reader.tip() == [text, text]
    reader.search("<")
    assert reader.texts("[role=option]") == TEXTS[:3]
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
