"""Time and peak memory, beside the fastest peer and the Euclidean counterpart.

Contenders take turns within one run, and each ratio is a median over the rounds with its range.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import hypermath.benchmarks.compiling as compiling
import hypermath.benchmarks.costs as costs
import hypermath.benchmarks.gaps as gaps
import hypermath.benchmarks.naive as naive
import hypermath.benchmarks.peers as peers
import hypermath.benchmarks.workloads as workloads
import torch
from hypermath.benchmarks.poincare_resnets import poincare_steps
from hypermath.benchmarks.report import has_huge_pages, renew
from hypermath.benchmarks.speed_tables import table_of
from hypermath.benchmarks.timing import (
    Job,
    hardware,
    interleave,
    peak_bytes,
    ratio,
    saved_bytes,
    show,
    usable_device,
)
from torch import Tensor

import hypermath as hm

OURS = "hypermath"
MODELS = {"ball": hm.PoincareBall(), "lorentz": hm.Lorentz()}
PEERS = "geoopt", "HypLL"
Row = dict[str, Any]


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.device: str = args.device
        self.rounds, self.memory, self.backward = args.rounds, args.memory, not args.forward
        self.dtype: torch.dtype = getattr(torch, args.dtype)
        self.large = (200_000 // args.shrink, 64)
        self.pairs, self.shrink = 4096 // args.shrink, args.shrink

    def compare(self, name: str, jobs: dict[str, Job]) -> Row:
        """Print and return our time over each other contender's, and over the fastest peer's."""
        times = interleave(jobs, self.rounds)
        seconds = {key: statistics.median(values) for key, values in times.items()}
        ratios = {key: ratio(times[OURS], values) for key, values in times.items() if key != OURS}
        row: Row = {"name": name, "seconds": seconds, "ratios": ratios}
        cells = [f"/ {key} {show(value)}" for key, value in ratios.items()]
        if present := [key for key in PEERS if key in jobs]:
            row["fastest peer"] = min(present, key=seconds.__getitem__)
        if self.memory:
            row["peak bytes"] = {key: peak_bytes(job, self.device) for key, job in jobs.items()}
            cells.append(
                "MB " + ", ".join(f"{k} {v / 1e6:.1f}" for k, v in row["peak bytes"].items())
            )
        print(f"{name:<36}{seconds[OURS] * 1e3:10.3f} ms  " + "  ".join(cells), flush=True)
        return row

    def _arguments(self, manifold: hm.Manifold, name: str, shape: tuple[int, int]) -> list[Tensor]:
        return [x.to(self.dtype) for x in workloads.arguments(manifold, name, shape, self.device)]

    def sizes(self) -> list[Row]:
        """The main operations at each size, with their backward passes and without."""
        rows = []
        for count, n in ((512, 16), (8192, 64), (200_000, 64), (1_000_000, 2)):
            row: Row = {"name": f"{max(2, count // self.shrink):,} x {n}"}
            for self.backward in (False, True):
                *each, gain = self.operations((max(2, count // self.shrink), n))
                row["both" if self.backward else "forward"] = gain
            row["products"] = [own["ratios"]["product"]["median"] for own in each]
            rows.append(row)
        return rows

    def models(self) -> list[Row]:
        """The longest formulas in all four models, over an elementwise product."""
        rows, shape = [], (16_384 // self.shrink, 48)
        for name in ("lca", "cone_energy", "mobius_add", "project_to_geodesic"):
            row: Row = {"name": name}
            for learnable in (False, True):
                products = row["learned" if learnable else "fixed"] = []
                for model in (hm.PoincareBall, hm.Lorentz, hm.Klein, hm.HalfSpace):
                    manifold = model(1.0, learnable).to(self.device)
                    inputs = [x.detach() for x in self._arguments(manifold, name, shape)]
                    jobs = {
                        OURS: workloads.call(getattr(manifold, name), inputs, self.backward),
                        "product": workloads.call(torch.mul, inputs[:2], self.backward),
                    }
                    timed = self.compare(f"{manifold} {name}", jobs)
                    products.append(timed["ratios"]["product"]["median"])
            rows.append(row)
        return rows

    def operations(self, shape: tuple[int, int], compiled: bool = False) -> list[Row]:
        rows = []
        for model, manifold in MODELS.items():
            others = peers.operations(manifold, self.dtype, self.device)
            for name in peers.EUCLIDEAN:
                functions = {OURS: getattr(manifold, name)}
                functions |= {peer: known[name] for peer, known in others.items()}
                if compiled:
                    torch.compiler.reset()
                    functions[OURS] = torch.compile(functions[OURS], fullgraph=True)
                    if peer := next(reversed(others), None):
                        functions[f"compiled {peer}"] = torch.compile(functions[peer])
                else:
                    functions["Euclidean"] = peers.EUCLIDEAN[name]
                    functions["product"] = peers.PRODUCTS[name]
                inputs = self._arguments(manifold, name, shape)
                jobs = {k: workloads.call(f, inputs, self.backward) for k, f in functions.items()}
                rows.append(self.compare(f"{model} {name}", jobs))
        if gains := [
            1 / r["ratios"][r["fastest peer"]]["median"] for r in rows if "fastest peer" in r
        ]:
            mean = statistics.geometric_mean(gains)
            print(f"Speed over the fastest eager peer: {mean:.2f}; the least {min(gains):.2f}")
            rows.append({"name": "speed-up", "geometric mean": mean, "least": min(gains)})
        return rows

    def others(self) -> list[Row]:
        """The remaining row-wise operations, on a tenth of the rows."""
        rows = []
        for model, manifold in MODELS.items():
            known = peers.operations(manifold, self.dtype, self.device)
            for name in sorted(workloads.ARGUMENTS.keys() - peers.EUCLIDEAN.keys()):
                functions = {OURS: getattr(manifold, name)}
                functions |= {peer: own[name] for peer, own in known.items() if name in own}
                inputs = self._arguments(manifold, name, (self.large[0] // 10, 64))
                jobs = {k: workloads.call(f, inputs, self.backward) for k, f in functions.items()}
                rows.append(self.compare(f"{model} {name}", jobs))
        return rows

    def all_pairs(self) -> list[Row]:
        rows = []
        flat = torch.randn(2, self.pairs, 64, device=self.device)
        for model, manifold in MODELS.items():
            x, y = manifold.from_euclidean(flat / 4)
            for name in naive.all_pairs(manifold):
                first = flat[0] if name == "pairwise_busemann" else x
                jobs: dict[str, Job] = {
                    OURS: partial(getattr(manifold, name), first, y),
                    "torch.cdist": partial(torch.cdist, *flat),
                }
                rows.append(self.compare(f"{model} {name}", jobs))
        x = hm.Lorentz().random_normal(5000 // self.shrink, 128, std=0.2, device=self.device)
        peak = peak_bytes(workloads.call(hm.Lorentz().cdist, [x], True), self.device)
        times = peak / 4 / len(x) ** 2
        print(f"cdist, {len(x):,} x 128, with backward: {times:.1f} times its result")
        return [*rows, {"name": "lorentz cdist, with backward", "peak bytes": peak, "times": times}]

    def contrastive(self) -> list[Row]:
        """All pairs of wide points with their backward pass, against the textbook in float32."""
        rows = []
        for model, manifold in MODELS.items():
            x, y = workloads.arguments(manifold, "dist", (1024 // self.shrink, 512), self.device)
            for name, textbook in naive.all_pairs(manifold).items():
                inputs = [manifold.to_euclidean(x) if name == "pairwise_busemann" else x, y]
                ours = {name: getattr(manifold, name)}
                if name in ("cdist", "pairwise_lca_depth"):
                    ours[f"{name}, rough"] = partial(ours[name], exact=False)
                for label, function in ours.items():
                    both = {OURS: function, "textbook": textbook}
                    jobs = {k: workloads.call(f, inputs, self.backward) for k, f in both.items()}
                    rows.append(self.compare(f"{model} {label}", jobs))
        return rows

    def scaling(self) -> list[Row]:
        """Ten times the input, against the input. Both sizes are beyond the processor's cache."""
        rows = []
        for model, manifold in MODELS.items():
            for name, count, n in (("dist", self.large[0], 64), ("cdist", self.pairs * 3 // 8, 64)):
                jobs = {}
                for key, size in ((OURS, 10 * count), ("a tenth", count)):
                    inputs = workloads.arguments(manifold, "dist", (size, n), self.device)
                    jobs[key] = workloads.call(getattr(manifold, name), inputs, name == "dist")
                rows.append(self.compare(f"{model} {name}", jobs))
        return rows

    def layers(self) -> list[Row]:
        rows = []
        for name, (ours, twin, shape) in workloads.layers().items():
            x = torch.randn(max(2, shape[0] // self.shrink), *shape[1:], device=self.device)
            models = {OURS: ours, "Euclidean": twin}
            rows.append(
                self.compare(name, {k: workloads.training_step(m, x) for k, m in models.items()})
            )
        return rows

    def resnet(self) -> list[Row]:
        return [*self._resnet(torch.contiguous_format), *self._resnet(torch.channels_last)]

    def _resnet(self, layout: Any) -> list[Row]:
        x = torch.randn(max(2, 64 // self.shrink), 3, 32, 32, device=self.device)
        x = x.contiguous(memory_format=layout)
        models = {k: m.to(memory_format=layout) for k, m in workloads.resnets().items()}
        times = interleave(
            {k: workloads.training_step(m, x) for k, m in models.items()}, self.rounds
        )
        saved = {key: saved_bytes(model, x) for key, model in models.items()}
        rows = []
        for key in models:
            step, kept = ratio(times[key], times["Euclidean"]), saved[key] / saved["Euclidean"]
            name = key + ", channels last" * (layout == torch.channels_last)
            print(
                f"{name:<36}{statistics.median(times[key]):7.2f} s  "
                f"step {show(step)}  activations {kept:.2f}"
            )
            rows.append({"name": name, "step": step, "activations": kept})
        return rows

    def poincare(self) -> list[Row]:
        rows = []
        for size, count in (("small", 128), ("resnet18", 16)):
            x = torch.randn(max(2, count // self.shrink), 3, 32, 32, device=self.device)
            rows.append(self.compare(f"Poincaré ResNet, {size}", poincare_steps(size, x)))
        return rows

    def attention(self) -> list[Row]:
        """Attention and dense aggregation with their backward passes, and a step on a graph."""
        length = 1024 // self.shrink
        own, twin = workloads.attention(length, self.device)
        longer, _ = workloads.attention(4 * length, self.device)
        rows = [
            self.compare("attention, 8 heads", {OURS: own, "Euclidean": twin}),
            self.compare("four times the length", {OURS: longer, "a quarter": own}),
        ]
        for model, manifold in MODELS.items():
            weights = torch.rand(8, length, length, device=self.device)
            x = manifold.random_normal(8, length, 64, std=0.1, device=self.device)
            jobs = {
                OURS: workloads.call(manifold.aggregate, [weights, x], self.backward),
                "matmul": workloads.call(
                    torch.matmul, [weights, x[..., -64:].clone()], self.backward
                ),
            }
            rows.append(self.compare(f"{model} aggregate", jobs))
        step = workloads.graph_step(1_000_000 // self.shrink, self.device)
        return [*rows, self.compare("a step on a million edges", {OURS: step})]

    def audit(self) -> list[Row]:
        """An audit, against a forward and backward pass of the same network."""
        rows, networks = [], workloads.resnets()
        x = torch.randn(max(2, 32 // self.shrink), 3, 32, 32, device=self.device)
        for name in ("Lorentz", "Euclidean"):
            network = networks[name].to(self.device)
            jobs: dict[str, Job] = {
                OURS: partial(hm.precision.audit, network, x),
                "one pass": partial(workloads.forward_and_backward, network, x),
            }
            rows.append(self.compare(f"audit, {name} ResNet-18", jobs))
        return rows

    def optimizers(self) -> list[Row]:
        rows, count = [], 100_000 // self.shrink
        for model, manifold in MODELS.items():
            for kind in ("Adam", "SGD"):
                jobs = workloads.dense_steps(manifold, kind, count, self.device)
                rows.append(self.compare(f"{model} Riemannian{kind}", jobs))
            sizes = {OURS: 10 * count, "a hundredth of the table": count // 10}
            jobs = {
                k: workloads.sparse_step(manifold, size, self.device) for k, size in sizes.items()
            }
            rows.append(self.compare(f"{model} sparse RiemannianAdam", jobs))
        return rows

    def horopca(self) -> list[Row]:
        x = MODELS["ball"].random_normal(100_000 // self.shrink, 10, device=self.device)
        jobs: dict[str, Job] = {
            OURS: lambda: hm.decomposition.HoroPCA(2, MODELS["ball"], 0).fit_transform(x),
            "Euclidean": lambda: x @ torch.linalg.eigh(x.mT.cov()).eigenvectors[:, -2:],
        }
        return [self.compare("HoroPCA", jobs)]


PARTS: dict[str, Callable[[Bench], list[Row]]] = {
    "sizes": Bench.sizes,
    "models": Bench.models,
    "large": lambda bench: bench.operations(bench.large),
    "small": lambda bench: bench.operations((512, 16)),
    "compiled": lambda bench: bench.operations(bench.large, compiled=True),
    "others": Bench.others,
    "pairs": Bench.all_pairs,
    "contrastive": Bench.contrastive,
    "scaling": Bench.scaling,
    "layers": Bench.layers,
    "resnet": Bench.resnet,
    "poincare": Bench.poincare,
    "attention": Bench.attention,
    "audit": Bench.audit,
    "optimizers": Bench.optimizers,
    "horopca": Bench.horopca,
    "gaps": lambda bench: gaps.report(bench.shrink, bench.rounds, bench.device),
    "counts": lambda bench: costs.report(),
    "compiling": lambda bench: compiling.report(max(2, 64 // bench.shrink), bench.device),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=list(PARTS), default=list(PARTS), help="all by default")
    add("--device", type=usable_device, default="cpu", help="such as cuda (%(default)s)")
    add("--dtype", choices=["float32", "float64"], default="float32", help="of operations' inputs")
    add("--rounds", type=int, default=5, help="turns of each contender (%(default)s)")
    add("--forward", action="store_true", help="time operations without their backward pass")
    add("--no-memory", dest="memory", action="store_false", help="skip the peak memory")
    add("--shrink", type=int, default=1, help="divide the large sizes by this, for a quick look")
    add("--out", type=Path, default=Path("runs/speed.json"), help="(%(default)s)")
    args = parser.parse_args()
    if min(args.rounds, args.shrink) < 1:
        parser.error("--rounds and --shrink must be at least 1")
    torch.manual_seed(0)
    results: dict[str, Any] = {"hardware": hardware(args.device)}
    print(f"{results['hardware']}. Our time, then its ratio to each other's; under 1 we win.")
    peers.say_who_is_missing()
    for part in args.parts:
        print(f"\n{part}")
        results[part] = PARTS[part](Bench(args))
        name = f"speed-{part}{'-forward' * args.forward}{'-float64' * (args.dtype == 'float64')}"
        name += "-huge-pages" * has_huge_pages()
        renew(name, table_of(part, results[part]), results["hardware"])
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
