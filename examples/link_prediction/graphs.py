"""A user's graph or a published one, and its split into training and held-out edges."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..common.cli import InputError, say
from ..readers.edges import read_graph
from ..readers.table import read_table

DATASETS = {"airport": "airport", "cora": "cora", "disease": "disease_lp"}
_VALIDATION, _TEST = 0.05, 0.10
_LEAST_EDGES = 20

Array = NDArray[Any]


class AttributedGraph(NamedTuple):
    names: list[str]
    edges: Array  # (count, 2): each undirected edge once, the lower number first
    features: Array | None


class Split(NamedTuple):
    """Pairs ``(count, 2)``. A held-out part has its edges, and then as many non-edges."""

    train: Tensor
    validation: Tensor
    test: Tensor


def load_graph(args: argparse.Namespace) -> AttributedGraph:
    if args.edges is not None and args.dataset is not None:
        raise InputError("give either a file of edges or --dataset, not both")
    if args.edges is None and args.features is not None:
        raise InputError("--features needs a file of edges")
    graph = (
        _published(args.dataset or "cora", args.data) if args.edges is None else _from_files(args)
    )
    edges = np.unique(np.sort(graph.edges, 1), axis=0)
    return graph._replace(edges=edges[edges[:, 0] != edges[:, 1]])


def _published(name: str, data: Path | None) -> AttributedGraph:
    if data is None:
        raise InputError(f"give a file of edges, or --data or HYPERMATH_DATA for {name}")
    places = data / "graphs" / DATASETS[name], data / DATASETS[name]
    folder = data if data.name == DATASETS[name] else next(filter(Path.is_dir, places), places[0])
    try:
        features = np.load(folder / "features.npz")["features"].astype(np.float64)
        edges = np.loadtxt(folder / "edges.tsv.gz", np.int64, ndmin=2)
    except (OSError, ValueError, KeyError, EOFError) as error:
        raise InputError(f"{folder} must hold features.npz and edges.tsv.gz: {error}") from None
    if edges.shape[1] != 2 or edges.min() < 0 or edges.max() >= len(features):
        raise InputError(f"{folder}/edges.tsv.gz must hold pairs of row numbers of its features")
    if name != "disease":
        sums = features.sum(1, keepdims=True)
        features = features / np.where(sums == 0, 1, sums)
    features /= np.sqrt(np.square(features).sum(1).mean()) or 1  # a row's length is its radius
    return AttributedGraph([str(node) for node in range(len(features))], edges, features)


def _from_files(args: argparse.Namespace) -> AttributedGraph:
    names, edges = read_graph(args.edges, args)
    if args.features is None:
        return AttributedGraph(names, edges, None)
    by_number = args.features.suffix.lower() == ".npy" and args.name_column is None
    for_features = {"sheet": args.features_sheet, "skip_line": args.features_skip_line}
    for_features |= {"flag_prefix": "--features-"}
    flags = argparse.Namespace(**vars(args) | for_features)
    table = read_table(args.features, flags, expected=() if by_number else names)
    listed = table.names or [str(row) for row in range(len(table.values))]
    rows = {name: row for row, name in enumerate(listed)}
    if len(rows) < len(listed):
        twice = next(name for row, name in enumerate(listed) if rows[name] != row)
        raise InputError(f"{args.features} has two rows for the node {twice!r}")
    if missing := [name for name in names if name not in rows]:
        how = (
            "its rows are the nodes 0, 1 and so on" if by_number else f"its first is {listed[0]!r}"
        )
        raise InputError(
            f"{args.features} has no row for the node {missing[0]!r}; {how} (see --name-column)"
        )
    if len(listed) > len(names):
        say(f"{len(listed) - len(names):,} nodes of {args.features} have no edge, and are kept.")
    # Sorted, so that the order of the rows changes nothing.
    everyone = sorted(listed)
    numbers = np.searchsorted(everyone, names)
    return AttributedGraph(
        everyone, numbers[edges], _standardised(table.values[[rows[n] for n in everyone]])
    )


def _standardised(values: Array) -> Array:
    """A row's length becomes its radius, so bring the typical one to 1 whatever the units."""
    deviations = np.where(np.ptp(values, axis=0) == 0, np.inf, values.std(0))
    return (values - values.mean(0)) / deviations / np.sqrt(values.shape[1])


def with_degrees(features: Tensor, edges: Tensor) -> Tensor:
    """Airport's further features: a one-hot of the degree up to 5, and a constant."""
    degrees = edges.flatten().bincount(minlength=len(features)).clamp_max(5)
    one_hot = torch.nn.functional.one_hot(degrees, 6).to(features)
    return torch.cat([features, one_hot, torch.ones_like(one_hot[:, :1])], 1)


def keys_of(pairs: Tensor, count: int) -> Tensor:
    """One number for each unordered pair."""
    return pairs.amin(1) * count + pairs.amax(1)


def split_edges(graph: AttributedGraph, seed: int) -> Split:
    count, generator = len(graph.names), torch.Generator().manual_seed(seed)
    edges = torch.from_numpy(graph.edges)
    if len(edges) < _LEAST_EDGES:
        raise InputError(f"the graph has {len(edges)} edges; holding some out needs {_LEAST_EDGES}")
    sizes = [int(share * len(edges)) for share in (_VALIDATION, _TEST)]
    if count * (count - 1) // 2 - len(edges) < 2 * sum(sizes):
        raise InputError("nearly all pairs of nodes are linked, which leaves none to test against")
    known, absent = keys_of(edges, count), edges.new_zeros(0)
    while len(absent) < sum(sizes):
        pairs = torch.randint(count, (2 * sum(sizes), 2), generator=generator)
        keys = keys_of(pairs[pairs[:, 0] != pairs[:, 1]], count)
        absent = torch.cat([absent, keys[~torch.isin(keys, known)]]).unique()
    absent = absent[torch.randperm(len(absent), generator=generator)[: sum(sizes)]]
    non_edges = torch.stack([absent // count, absent % count], 1).split(sizes)
    shuffled = edges[torch.randperm(len(edges), generator=generator)]
    *held, train = shuffled.split([*sizes, len(edges) - sum(sizes)])
    return Split(train, *map(torch.cat, zip(held, non_edges, strict=True)))
