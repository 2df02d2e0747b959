"""Run the clustering example over several settings and seeds, and tabulate the scores.

Other flags go to the example itself, such as --recipe paper --epochs 20.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..common import cli
from .main import main as cluster

_MANIFOLDS = "poincare", "lorentz"
STUDIES = {
    "curvature": [f"--curvature {c}" for c in (10, 7.5, 5, 2.5, 2, 1, 0.5, 0.1)],
    "precision": [f"--manifold {m} --dtype float{bits}" for m in _MANIFOLDS for bits in (32, 64)],
    "geometry": [f"--geometry {name}" for name in ("rectified", "unrectified", "euclidean")],
    "seeds": [""],
}


def build_parser() -> cli.Parser:
    parser = cli.Parser("clustering.ablation", __doc__)
    parser.allow_abbrev = False
    add = parser.add_argument
    add("--over", nargs="+", choices=list(STUDIES), default=["curvature", "precision"])
    add("--seeds", type=cli.at_least(1), default=3, help="runs of each setting (%(default)s)")
    add("--out", type=Path, default=Path("runs/ablation"), help="a subfolder a run (%(default)s)")
    return parser


def main(argv: Sequence[str] | None = None) -> dict[str, Any]:
    args, passed = build_parser().parse_known_args(argv)
    results: dict[str, Any] = {}
    for flags in (flags for study in args.over for flags in STUDIES[study]):
        folder = args.out / ("-".join(flags.replace("--", "").split()) or "default")
        runs = [
            cluster(
                [*passed, *flags.split(), "--seed", str(seed), "--out", str(folder / str(seed))]
            )
            for seed in range(args.seeds)
        ]
        results[folder.name] = _summary(runs)
    width = max(map(len, results))
    for name, summary in results.items():
        cells = [
            f"{key} {value['mean']:.3f} ± {value['std']:.3f}" for key, value in summary.items()
        ]
        cli.say(f"{name:<{width}}  " + "  ".join(cells))
    summary_file = args.out / f"{'-'.join(args.over)}.json"
    summary_file.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
    return results


def _summary(runs: list[dict[str, Any]]) -> dict[str, dict[str, float]]:
    columns = {key: [run[key] for run in runs] for key in ("dendrogram_purity", "nmi", "ari")}
    if "spectral" in runs[0]:
        columns["complete_purity"] = [run["complete"]["dendrogram_purity"] for run in runs]
        columns |= {
            f"spectral_{key}": [run["spectral"][key] for run in runs] for key in ("nmi", "ari")
        }
    if runs[0]["nmi"] is None:
        raise cli.InputError("an ablation needs labels to score against; see --label-column")
    return {
        key: {"mean": float(np.mean(values)), "std": float(np.std(values, ddof=len(values) > 1))}
        for key, values in columns.items()
    }


if __name__ == "__main__":
    cli.launch(main)
