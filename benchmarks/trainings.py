"""Train the examples for the manual's tables. Runs are kept, and an interrupted one resumes."""

import argparse
import contextlib
import importlib
import io
import os
import statistics
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

from hypermath.benchmarks.report import Row, report

from hypermath.benchmarks import published

Scores = dict[str, Any]
Train = Callable[[str], Scores]  # from an example's name and flags

SEEDS = range(3)
MODELS = {"poincare": "ball", "lorentz": "hyperboloid"}
PAPER_SCORES = {
    "Spectral NMI": ("spectral", "nmi"),
    "Spectral ARI": ("spectral", "ari"),
    "Purity, Ward": ("ward", "dendrogram_purity"),
    **{f"Purity, {m}": (m, "dendrogram_purity") for m in ("average", "complete", "single")},
    **{f"{s.upper()}, {m}": (m, s) for s, m in product(("nmi", "ari"), ("average", "complete"))},
}


def trainer(folder: Path) -> Train:
    def train(command: str) -> Scores:
        example, *flags = command.split()
        out = folder / "-".join(word.lstrip("-") for word in command.split())
        program = importlib.import_module(f"hypermath.examples.{example}.main")
        with contextlib.redirect_stdout(io.StringIO()):
            scores: Scores = program.main([*flags, "--out", str(out)])
        return scores

    return train


def _spread(values: list[float], digits: int = 3) -> str:
    return f"{statistics.mean(values):.{digits}f} ± {statistics.stdev(values):.{digits}f}"


def _over_seeds(train: Train, command: str) -> Row:
    runs = [train(f"{command} --seed {seed}") for seed in SEEDS]
    return {
        "Purity": _spread([run["dendrogram_purity"] for run in runs]),
        "NMI": _spread([run["nmi"] for run in runs]),
        "Seconds": f"{statistics.mean(run['seconds'] for run in runs):.0f}",
    }


def images(train: Train) -> Iterator[Row]:
    for dataset, (name, paper) in published.IMAGES.items():
        scores = _over_seeds(train, f"clustering --dataset {dataset}")
        yield {"Data": name, **scores, "The paper's purity and NMI": paper}


def geometry(train: Train) -> Iterator[Row]:
    for flags in (
        "--geometry rectified",
        "--geometry unrectified",
        "--geometry euclidean",
        "--dtype float64",
    ):
        scores = _over_seeds(train, f"clustering --limit 2500 {flags}")
        yield {"Flags": f"``{flags}``", "Purity": scores["Purity"], "NMI": scores["NMI"]}


def _paper_run(
    train: Train,
    dataset: str = "mnist",
    model: str = "poincare",
    dtype: str = "float32",
    c: float = 0.1,
    seed: int = 0,
) -> Scores:
    flags = f"--dataset {dataset} --manifold {model} --dtype {dtype} --curvature {c} --seed {seed}"
    scores = train(f"clustering --recipe paper --schedule short {flags}")
    return scores | {"ward": scores}


def _percent(scores: Scores, heading: str) -> float:
    method, score = PAPER_SCORES[heading]
    return 100 * float(scores[method][score])


def clusters(train: Train) -> Iterator[Row]:
    runs = {key: _paper_run(train, *key) for key in published.CLUSTERS}
    for line, heading in enumerate([*PAPER_SCORES, "Dasgupta's cost, in thousands"]):
        row = {"Score": heading}
        for (dataset, model), run in runs.items():
            cost = f"{run['dasgupta_cost'] / 1e3:.0f}"
            ours = f"{_percent(run, heading):.1f}" if heading in PAPER_SCORES else cost
            column = f"{published.IMAGES[dataset][0]}, {MODELS[model]}"
            row[column] = f"{ours} / {published.CLUSTERS[dataset, model][line]}"
        yield row


def curvature(train: Train) -> Iterator[Row]:
    for c, paper in published.CURVATURES.items():
        run, headings = _paper_run(train, c=c), ("Purity, Ward", "Spectral NMI")
        pairs = zip(headings, paper, strict=True)
        yield {"c": f"{c:g}", **{key: f"{_percent(run, key):.1f} / {p}" for key, p in pairs}}


def precision(train: Train) -> Iterator[Row]:
    for (model, dtype), paper in published.PRECISIONS.items():
        runs = [_paper_run(train, model=model, dtype=dtype, seed=seed) for seed in SEEDS]
        row = {"Model": f"{MODELS[model].capitalize()}, {dtype}"}
        for heading in ("Purity, Ward", "Spectral NMI"):
            row[heading] = _spread([_percent(run, heading) for run in runs], 1)
        yield row | {"The paper's NMI": str(paper)}


def _accuracy(run: Scores) -> Row:
    return {"Accuracy": f"{100 * run['accuracy']:.1f}", "Seconds": f"{run['seconds']:.0f}"}


def classifiers(train: Train) -> Iterator[Row]:
    for model, paper in (published.CLASSIFIERS | {"hybrid-busemann": ""}).items():
        run = train(f"classification --dataset cifar10 --epochs 6 --model {model}")
        yield {"Model": f"``{model}``", **_accuracy(run), "Paper, ResNet-18": paper}


def variants(train: Train) -> Iterator[Row]:
    for table, flags, paper in published.VARIANTS:
        run = train(f"classification --dataset cifar10 --limit 10000 --epochs 3 {flags}")
        yield {"Table": table, "Flags": f"``{flags}``", **_accuracy(run), "Paper": paper}


def transformers(train: Train) -> Iterator[Row]:
    for model in ("lorentz-vit", "euclidean-vit"):
        run = train(f"classification --model {model} --epochs 2")
        yield {"Model": f"``{model}``", **_accuracy(run)}


def vaes(train: Train) -> Iterator[Row]:
    for model in ("euclidean", "hybrid-poincare", "hybrid-lorentz", "hcnn"):
        run = train(f"generation --model {model} --epochs 1")
        yield {
            "Model": f"``{model}``",
            "Test ELBO": f"{run['elbo']:.1f}",
            "KL": f"{run['kl']:.2f}",
            "Reconstruction MSE": f"{run['reconstruction_mse']:.4f}",
            "Seconds": f"{run['seconds']:.0f}",
        }


def links(train: Train) -> Iterator[Row]:
    for graph, paper in published.LINKS.items():
        row = {"Graph": f"``{graph}``"}
        for model in ("lorentz", "euclidean"):
            command = f"link_prediction --dataset {graph} --manifold {model}"
            runs = [train(f"{command} --seed {seed}") for seed in SEEDS]
            auc, seconds = _spread([100 * run["auc"] for run in runs], 1), runs[0]["seconds"]
            row[f"``{model}``"] = f"{auc}, in {seconds:.0f} s"
        yield row | {"HGCN": paper}


def main() -> None:
    tables = images, geometry, clusters, curvature, precision, classifiers, variants
    parts = {part.__name__: part for part in (*tables, transformers, vaes, links)}
    parser = argparse.ArgumentParser(description=__doc__, epilog="HYPERMATH_DATA holds the data.")
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("--out", type=Path, default=Path("runs/trainings"), help="(%(default)s)")
    args = parser.parse_args()
    if not os.environ.get("HYPERMATH_DATA"):  # the examples would fall back to 5,000 digits
        parser.error("HYPERMATH_DATA must name the folder of the data sets")
    report(f"trainings-{args.part}", parts[args.part](trainer(args.out)))


if __name__ == "__main__":
    main()
