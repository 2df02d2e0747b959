"""Embed real hierarchies with the default settings, and score all their nodes."""

import argparse
import gzip
import os
import time
from pathlib import Path

import numpy as np
from hypermath.benchmarks.timing import hardware, peak_resident_bytes
from numpy.typing import NDArray

import hypermath as hm
from hypermath.embedding import HierarchyEmbedding

Pairs = list[tuple[str, ...]]
Floats = NDArray[np.float64]

NOUNS = "wordnet/noun_closure.tsv.gz"
RECONSTRUCTIONS = {
    "mammals": ("wordnet/mammal_closure.tsv", 5),
    "mammals-2": ("wordnet/mammal_closure.tsv", 2),
    "google": ("google-taxonomy/edges.tsv.gz", 10),
    "nouns-5": (NOUNS, 5),
    "nouns-10": (NOUNS, 10),
}
DIRECT = "wordnet/noun_direct.tsv.gz"
FROM_EDGES = {"cones-edges": None, "cones-edges-open": False}  # and the estimator's closure
TRAINING_PAIRS = 372_745  # the direct edges and half of the others
ASKED, ADDED = 200, 1000  # nodes
SPLITS = "valid", "valid_neg", "test", "test_neg"


def read(path: Path) -> Pairs:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [tuple(line.rstrip("\n").split("\t")) for line in lines]


def timed_fit(model: HierarchyEmbedding, pairs: Pairs) -> str:
    start, cpu = time.perf_counter(), time.process_time()
    model.fit(pairs)
    return f"fit {time.perf_counter() - start:.1f} s ({time.process_time() - cpu:.1f} s of CPU)"


def answers(model: HierarchyEmbedding, rows: NDArray[np.int64], links: NDArray[np.int64]) -> str:
    """The F1 of is_ancestor, when each of these nodes is asked about every node."""
    found = model.is_ancestor(model.nodes_[rows, None], model.nodes_)
    true = np.zeros_like(found)
    for place, row in enumerate(rows):
        true[place, links[links[:, 0] == row, 1]] = True
    return f"is_ancestor F1 {200 * (found & true).sum() / (found.sum() + true.sum()):.1f}"


def sample(count: int, size: int, seed: int) -> NDArray[np.int64]:
    return np.random.default_rng(seed).permutation(count)[:size]


def reconstruct(path: Path, dimension: int, seed: int) -> str:
    model, pairs = HierarchyEmbedding(dimension, random_state=seed), read(path)
    cost, start = timed_fit(model, pairs), time.process_time()
    score = hm.stats.mean_average_precision(model.embedding_, model.links_, model.manifold_)
    scoring = time.process_time() - start
    return (
        f"{len(model.nodes_):,} nodes, {len(model.links_):,} pairs, {model.embedding_.dtype}: "
        f"MAP {score:.4f}; {cost}, scored in {scoring:.1f} s of CPU; "
        + answers(model, sample(len(model.nodes_), ASKED, seed), model.links_)
    )


def grow(path: Path, seed: int) -> str:
    """Fit without some leaves, and add them."""
    pairs = read(path)
    leaves = sorted({child for child, _ in pairs} - {ancestor for _, ancestor in pairs})
    late = {leaves[i] for i in sample(len(leaves), ADDED, seed)}
    model = HierarchyEmbedding(random_state=seed).fit([p for p in pairs if p[0] not in late])
    known, start = len(model.nodes_), time.process_time()
    model.add([pair for pair in pairs if pair[0] in late])
    cost, links = time.process_time() - start, model.links_[model.links_[:, 0] >= known]
    score = hm.stats.mean_average_precision(model.embedding_, links, model.manifold_)
    asked = known + sample(ADDED, ASKED, seed)
    answered = answers(model, asked, links)
    return f"{ADDED:,} new leaves in {cost:.1f} s of CPU: MAP {score:.4f}; {answered}"


def cones_from_edges(data: Path, closure: bool | None, seed: int) -> str:
    """Fit the nouns' direct edges alone, and ask about all their ancestors."""
    model = HierarchyEmbedding(objective="cones", random_state=seed, closure=closure)
    cost = timed_fit(model, read(data / DIRECT))
    numbers = {name: number for number, name in enumerate(model.nodes_)}
    links = np.array([[numbers[name] for name in pair] for pair in read(data / NOUNS)])
    return f"{answers(model, sample(len(numbers), ASKED, seed), links)}; {cost}"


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


def entail(data: Path, seed: int) -> str:
    """The protocol of Ganea et al. (2018). The estimator sees the training pairs alone."""
    splits = [read(data / f"wordnet/cones/{name}.tsv.gz") for name in SPLITS]
    held_out = set(splits[0] + splits[2])
    pairs = training_pairs(data, held_out, seed)
    if held_out & set(pairs):
        raise ValueError("a held-out pair is among the training pairs")
    model = HierarchyEmbedding(5, objective="cones", random_state=seed)
    cost = timed_fit(model, pairs)
    if len(model.links_) != len(pairs):
        raise ValueError("the estimator trained on more than the training pairs")
    valid, valid_false, test, test_false = (
        model.entailment(*np.array(s, object).T) for s in splits
    )
    best = valid[f1(valid, valid_false, valid).argmax()]
    tuned, own = f1(test, test_false, np.array([best, model.threshold_]))
    return f"{len(pairs):,} pairs: test F1 {tuned:.1f}, and {own:.1f} at threshold_; {cost}"


def main() -> None:
    cases = [*RECONSTRUCTIONS, "cones", *FROM_EDGES, "adding"]
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("HYPERMATH_DATA")
    parser.add_argument("--data", type=Path, default=data, help="holds wordnet/, google-taxonomy/")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.data is None or not (args.data / "wordnet").is_dir():
        parser.error("--data or HYPERMATH_DATA must name a folder that holds wordnet/")
    print(hardware("cpu"))
    for case in args.cases:
        if case == "cones":
            result = entail(args.data, args.seed)
        elif case in FROM_EDGES:
            result = cones_from_edges(args.data, FROM_EDGES[case], args.seed)
        elif case == "adding":
            result = grow(args.data / NOUNS, args.seed)
        else:
            path, dimension = RECONSTRUCTIONS[case]
            result = reconstruct(args.data / path, dimension, args.seed)
        print(f"{case:<18}{result}; {peak_resident_bytes() / 1e9:.2f} GB so far", flush=True)


if __name__ == "__main__":
    main()
