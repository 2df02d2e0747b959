"""The README's figures are those of the benchmarks' tables, and its names exist."""

import re
from operator import attrgetter
from pathlib import Path

import pytest

import hypermath as hm

ROOT = Path(__file__).parent.parent
README = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())


def figures(table, row):
    """The numbers of each cell in the one row that starts with these cells."""
    lines = (ROOT / "docs" / "tables" / f"{table}.rst").read_text(encoding="utf-8").splitlines()
    (rest,) = (line.removeprefix(f"   {row} |") for line in lines if line.startswith(f"   {row} |"))
    return [re.findall(r"[\d.]+", cell) for cell in rest.split("|")]


def speed():
    large, small = (figures("speed-sizes-huge-pages", n)[0] for n in ("200,000 x 64", "512 x 16"))
    plain, timed = (figures("speed-resnet", f"Lorentz{n}")[0][0] for n in ("", ", time stored"))
    cdist = max(float(figures("speed-pairs", f"{m} cdist")[2][0]) for m in ("Ball", "Lorentz"))
    yield "{} times as fast on 200,000 x 64 points ({} at worst)".format(*large)
    yield "{} times on 512 x 16 ({} at worst)".format(*small)
    yield f"takes {plain} times the Euclidean one, and {timed} times with a stored time"
    yield f"`cdist` takes up to {cdist:.1f} times"


def accuracy():
    def worst(dtype):
        rows = [figures("precision-worst", f"{model}, {dtype}") for model in ("Ball", "Lorentz")]
        return [max(float(row[column][0]) for row in rows) for column in (1, 2)]

    yield "float32 value is {} floors off, and the worst gradient {}.".format(*worst("float32"))
    yield "float64 they are {} and {}.".format(*worst("float64"))
    yield f"geoopt is within 16 floors for {figures('precision-shares', 'geoopt')[0][0]}% "


def clustering():
    purity, nmi, _, published = figures("trainings-images", "MNIST")
    rows = figures("trainings-clusters", "Purity, Ward")
    ball, hyperboloid = (float(cell[0]) / 100 for cell in rows[:2])
    yield f"our own recipe has a dendrogram purity of {purity[0]} and an NMI of {nmi[0]}."
    yield f"purity of {ball:.2f} in the ball and {hyperboloid:.2f} on the hyperboloid"
    yield f"the paper reports {published[0]}."


def hierarchies():
    precision, _, seconds, _ = figures("hierarchies-distance", "WordNet's nouns | 82,115 | 10")
    yield f"in {seconds[0]} seconds, with a mean average precision of {precision[0]}."


@pytest.mark.parametrize("phrases", [speed, accuracy, clustering, hierarchies])
def test_each_figure_is_that_of_its_table(phrases):
    assert [phrase for phrase in phrases() if phrase not in README] == []


def test_the_papers_parts_are_public_names():
    table = README[README.index("| Paper |") : README.index("It also has")]
    names = re.findall(r"`([\w.]+)`", table)
    assert len(names) > 10
    assert all(callable(attrgetter(name)(hm if "." in name else hm.Manifold)) for name in names)


def test_every_page_of_the_manual_is_listed():
    pages = {f"docs/{path.name}" for path in ROOT.glob("docs/*.rst")} - {"docs/index.rst"}
    assert set(re.findall(r"\((docs/\w+\.rst)\)", README)) == pages
