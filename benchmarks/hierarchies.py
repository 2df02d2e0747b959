"""Embed real hierarchies with the default settings, and score all their nodes."""

import argparse
import gzip
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from hypermath.benchmarks.published import CONES
from hypermath.benchmarks.report import Row, report
from hypermath.benchmarks.timing import alone, peak_resident_bytes, timed
from numpy.typing import NDArray

import hypermath as hm
from hypermath.embedding import HierarchyEmbedding

Pairs = list[tuple[str, ...]]
Floats = NDArray[np.float64]

NOUNS = "wordnet/noun_closure.tsv.gz"
RECONSTRUCTIONS = [
    ("WordNet's mammals", "wordnet/mammal_closure.tsv", 2),
    ("WordNet's mammals", "wordnet/mammal_closure.tsv", 5),
    ("Google's product taxonomy", "google-taxonomy/edges.tsv.gz", 10),
    ("WordNet's nouns", NOUNS, 5),
    ("WordNet's nouns", NOUNS, 10),
]
TRAINING_PAIRS = 372_745  # the direct edges and half of the others
ASKED, ADDED = 200, 1000  # nodes
SPLITS = "valid", "valid_neg", "test", "test_neg"


def read(path: Path) -> Pairs:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [tuple(line.rstrip("\n").split("\t")) for line in lines]


def cost(seconds: float) -> Row:
    return {"Seconds": f"{seconds:.0f}", "GB": f"{peak_resident_bytes() / 1e9:.1f}"}


def answers(model: HierarchyEmbedding, rows: NDArray[np.int64], links: NDArray[np.int64]) -> str:
    """The F1 of the points alone, when each of these nodes is asked about every node."""
    found = model.entailment(model.nodes_[rows, None], model.nodes_) < model.threshold_
    found[np.arange(len(rows)), rows] = False
    true = np.zeros_like(found)
    for place, row in enumerate(rows):
        true[place, links[links[:, 0] == row, 1]] = True
    return f"{200 * (found & true).sum() / (found.sum() + true.sum()):.1f}"


def sample(count: int, size: int, seed: int) -> NDArray[np.int64]:
    return np.random.default_rng(seed).permutation(count)[:size]


def reconstruct(name: str, path: Path, dimension: int, seed: int) -> Row:
    model, pairs = HierarchyEmbedding(dimension, random_state=seed), read(path)
    seconds = timed(lambda: model.fit(pairs))[1]
    asked = sample(len(model.nodes_), ASKED, seed)
    return {"Hierarchy": name, **scores(model, model.links_, asked), **cost(seconds)}


def scores(model: HierarchyEmbedding, links: NDArray[np.int64], asked: NDArray[np.int64]) -> Row:
    precision = hm.stats.mean_average_precision(model.embedding_, links, model.manifold_)
    return {
        "Nodes": f"{len(model.nodes_):,}",
        "Dimensions": str(model.n_components),
        "MAP": f"{precision:.3f}",
        "F1": answers(model, asked, links),
    }


def grow(path: Path, seed: int) -> Row:
    """Fit without some leaves, add them, and score those alone."""
    pairs = read(path)
    leaves = sorted({child for child, _ in pairs} - {ancestor for _, ancestor in pairs})
    late = {leaves[i] for i in sample(len(leaves), ADDED, seed)}
    model = HierarchyEmbedding(random_state=seed).fit([p for p in pairs if p[0] not in late])
    known = len(model.nodes_)
    seconds = timed(lambda: model.add([pair for pair in pairs if pair[0] in late]))[1]
    links, asked = model.links_[model.links_[:, 0] >= known], known + sample(ADDED, ASKED, seed)
    name = f"{ADDED:,} leaves of the nouns, added later"
    return {"Hierarchy": name, **scores(model, links, asked), **cost(seconds)}


def training_pairs(data: Path, held_out: set[tuple[str, ...]], seed: int) -> Pairs:
    """The published quarter, filled up from the pairs that are in no split and lack the root."""
    given = read(data / "wordnet/cones/train_25percent.tsv.gz")
    taken = held_out | set(given)
    spare = [pair for pair in read(data / NOUNS) if pair not in taken and pair[1] != "entity.n.01"]
    drawn = sample(len(spare), TRAINING_PAIRS - len(given), seed)
    return given + [spare[i] for i in drawn]


def f1(true: Floats, false: Floats, thresholds: Floats) -> Floats:
    hits, errors = (np.searchsorted(np.sort(x), thresholds, "right") for x in (true, false))
    return 200 * hits / (hits + errors + len(true))


def entail(data: Path, seed: int) -> Row:
    """The protocol of Ganea et al. (2018). The estimator sees the training pairs alone."""
    splits = [read(data / f"wordnet/cones/{name}.tsv.gz") for name in SPLITS]
    held_out = set(splits[0] + splits[2])
    pairs = training_pairs(data, held_out, seed)
    if held_out & set(pairs):
        raise ValueError("a held-out pair is among the training pairs")
    model = HierarchyEmbedding(5, objective="cones", random_state=seed)
    seconds = timed(lambda: model.fit(pairs))[1]
    if len(model.links_) != len(pairs):
        raise ValueError("the estimator trained on more than the training pairs")
    valid, valid_false, test, test_false = (
        model.entailment(*np.array(s, object).T) for s in splits
    )
    best = valid[f1(valid, valid_false, valid).argmax()]
    tuned, own = f1(test, test_false, np.array([best, model.threshold_]))
    found = {"Test F1": f"{tuned:.1f}", "At ``threshold_``": f"{own:.1f}", "Published": CONES}
    return {"Training pairs": f"{len(pairs):,}", **found, **cost(seconds)}


def distance(data: Path, seed: int) -> Iterator[Row]:
    for name, path, dimension in RECONSTRUCTIONS:
        yield alone(reconstruct, name, data / path, dimension, seed)
    yield alone(grow, data / NOUNS, seed)


def cones(data: Path, seed: int) -> Iterator[Row]:
    yield entail(data, seed)


def main() -> None:
    parts = {part.__name__: part for part in (distance, cones)}
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("HYPERMATH_DATA")
    parser.add_argument("part", choices=list(parts), help="the objective")
    parser.add_argument("--data", type=Path, default=data, help="holds wordnet/, google-taxonomy/")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.data is None or not (args.data / "wordnet").is_dir():
        parser.error("--data or HYPERMATH_DATA must name a folder that holds wordnet/")
    report(f"hierarchies-{args.part}", parts[args.part](args.data, args.seed))


if __name__ == "__main__":
    main()
