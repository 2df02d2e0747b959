"""Embed real hierarchies with the default settings, and measure what their points know."""

import argparse
import gzip
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from hypermath.benchmarks.published import CONES
from hypermath.benchmarks.report import Row, report
from hypermath.benchmarks.timing import alone, peak_resident_bytes, timed
from numpy.typing import NDArray
from scipy import sparse, stats
from scipy.sparse.csgraph import shortest_path

import hypermath as hm
from hypermath.embedding import HierarchyEmbedding

Pairs = list[tuple[str, ...]]
Floats = NDArray[np.float64]

NOUNS, GOOGLE = "wordnet/noun_closure.tsv.gz", "google-taxonomy/edges.tsv.gz"
RECONSTRUCTIONS = [
    ("WordNet's mammals", "wordnet/mammal_closure.tsv", 2),
    ("WordNet's mammals", "wordnet/mammal_closure.tsv", 5),
    ("Google's product taxonomy", GOOGLE, 10),
    ("WordNet's nouns", NOUNS, 5),
    ("WordNet's nouns", NOUNS, 10),
]
TRAINING_PAIRS = 372_745  # the direct edges and half of the others
ASKED, ADDED = 200, 1000  # nodes
HELD_OUT = 500  # second parents
MEANINGS = [
    ("Google's product taxonomy", GOOGLE, 2, "distance"),
    ("Google's product taxonomy", GOOGLE, 10, "distance"),
    ("Google's product taxonomy", GOOGLE, 10, "cones"),
    ("WordNet's mammals", "wordnet/mammal_closure.tsv", 5, "distance"),
    ("WordNet's nouns", NOUNS, 10, "distance"),
]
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


def hops_from(model: HierarchyEmbedding, nodes: NDArray[np.int64]) -> Floats:
    """The fewest direct edges, up or down, from these nodes to all."""
    count, ends = len(model.nodes_), tuple(model.edges_.T.astype(np.int32))
    graph = sparse.csr_array((np.ones(len(model.edges_)), ends), (count, count))
    return shortest_path(graph, directed=False, indices=nodes)


def distances_from(model: HierarchyEmbedding, nodes: NDArray[np.int64]) -> Floats:
    points = torch.from_numpy(model.embedding_).double()
    return model.manifold_.cdist(points[nodes], points).numpy()


def second_parents(edges: Pairs, seed: int) -> Pairs:
    """One edge each of some nodes that have several parents. The other edges do not imply it."""
    above: dict[str, list[str]] = {}
    for child, parent in edges:
        above.setdefault(child, []).append(parent)
    several, rng = [child for child in above if len(above[child]) > 1], np.random.default_rng(seed)
    chosen = [several[i] for i in sample(len(several), HELD_OUT, seed)]
    return [(child, above[child][rng.integers(len(above[child]))]) for child in chosen]


def ranks(model: HierarchyEmbedding, held_out: NDArray[np.int64], by: str) -> Row:
    """Of each true parent, among the nodes that are neither above its child nor below it.

    Ties are broken at random.
    """
    found, rng = [], np.random.default_rng(0)
    for child, parent in held_out:
        if by == "entailment":
            row = model.entailment(model.nodes_[child], model.nodes_)
        else:
            row = (hops_from if by == "hops" else distances_from)(model, child[None])[0]
        row[model.links_[(model.links_ == child).any(1)]] = np.inf
        found.append((row < row[parent]).sum() + 1 + rng.integers((row == row[parent]).sum()))
    shares = {f"Among the first {k}": f"{np.mean(np.array(found) <= k):.0%}" for k in (10, 100)}
    return {"Median rank": f"{np.median(found):,.0f}", **shares}


def parents(data: Path, seed: int) -> Iterator[Row]:
    """Hold out second parents of the nouns, which no other pair implies."""
    whole = HierarchyEmbedding(2, objective="cones").fit(read(data / NOUNS))  # trains nothing
    edges = list(map(tuple, whole.nodes_[whole.edges_].tolist()))
    held_out = second_parents(edges, seed)
    given = list(set(edges) - set(held_out))
    for objective, by in ("cones", "entailment"), ("distance", "distance"):
        model = HierarchyEmbedding(objective=objective, random_state=seed).fit(given)
        numbered = model.nodes_.searchsorted(np.array(held_out, object))
        called = f"{model.is_ancestor(*model.nodes_[numbered].T).sum()} of {len(held_out)}"
        name = f'The {by}, under ``"{objective}"``'
        yield {"Ranked by": name, **ranks(model, numbered, by), "``is_ancestor`` finds": called}
    yield {"Ranked by": "Hops along the given edges", **ranks(model, numbered, "hops")}


def hops(data: Path, seed: int) -> Iterator[Row]:
    """How the distances from some leaves go with the number of edges between."""
    for name, path, dimension, objective in MEANINGS:
        model = HierarchyEmbedding(dimension, objective=objective, random_state=seed)
        model.fit(read(data / path))
        leaves = np.setdiff1d(np.arange(len(model.nodes_)), model.edges_[:, 1])
        asked = leaves[sample(len(leaves), ASKED, seed)]
        steps, lengths = hops_from(model, asked), distances_from(model, asked)
        drawn = sample(steps.size, 100_000, seed)
        row = {"Hierarchy": name, "Objective": objective, "Dimensions": str(dimension)}
        row["Rank correlation"] = (
            f"{stats.spearmanr(steps.flat[drawn], lengths.flat[drawn])[0]:.2f}"
        )
        row["Parent"] = f"{np.median(lengths[steps == 1]):.1f}"
        for count in (2, 4, 8):
            apart = lengths[:, leaves][steps[:, leaves] == count]
            row[f"Leaf, {count} hops"] = f"{np.median(apart):.1f}"
        yield row


def distance(data: Path, seed: int) -> Iterator[Row]:
    for name, path, dimension in RECONSTRUCTIONS:
        yield alone(reconstruct, name, data / path, dimension, seed)
    yield alone(grow, data / NOUNS, seed)


def cones(data: Path, seed: int) -> Iterator[Row]:
    yield entail(data, seed)


def main() -> None:
    parts = {part.__name__: part for part in (distance, cones, parents, hops)}
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("HYPERMATH_DATA")
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("--data", type=Path, default=data, help="holds wordnet/, google-taxonomy/")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.data is None or not (args.data / "wordnet").is_dir():
        parser.error("--data or HYPERMATH_DATA must name a folder that holds wordnet/")
    report(f"hierarchies-{args.part}", parts[args.part](args.data, args.seed))


if __name__ == "__main__":
    main()
