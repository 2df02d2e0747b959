"""Check the kernels on a card against mpmath, and time them beside the peers and the twins.

It takes about five minutes, most of which Triton spends compiling. It fails if a kernel could not
be built, or misses the accuracy contract.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from itertools import product

import hypermath.benchmarks.peers as peers
import hypermath.benchmarks.speed as speed
import numpy as np
import torch
from hypermath.benchmarks.timing import hardware, usable_device

import hypermath as hm
from hypermath._engine import kernels
from hypermath._engine.launch import build_failures
from hypermath.testing import contract
from hypermath.testing.gradients import GradientTrial

OPERATIONS = *peers.EUCLIDEAN, "mobius_add", "lca", "cone_energy"
LIMITS = {contract.Trial: 0.6, GradientTrial: 1}
PARTS = "large", "optimizers", "resnet", "pairs", "layers", "attention"


def misses(manifold: hm.Manifold, name: str, device: str) -> Iterator[str]:
    """The float32 values and gradients that are further off than the contract allows."""
    dtype, geometry, rng = torch.float32, contract.geometry_of(manifold), np.random.default_rng(0)
    for radius, pair in product((0.1, 3, 12), contract.PAIRS):
        case = contract.make_case(geometry, dtype, radius, pair, rng)
        for kind, limit in LIMITS.items():
            trial = kind(manifold, name, case, dtype, device=device)
            is_gradient = isinstance(trial, GradientTrial)
            if isinstance(trial, GradientTrial) and not trial.exists():
                continue
            if (floors := trial.in_floors(trial.run(), limit)) > limit:
                what = "gradient" if is_gradient else "value"
                yield f"the {what} at radius {radius}, {pair}, is {floors:.1f} floors off"


def keeps_contract(device: str, operations: list[str]) -> bool:
    missed = []
    for (model, manifold), name in product(speed.MODELS.items(), operations):
        found = list(misses(manifold, name, device))
        print(f"{model + ' ' + name:<36}{'; '.join(found) or 'within the contract'}", flush=True)
        missed += found
    return not missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", type=usable_device, help="the first card by default")
    add("--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS, help="to check")
    add("--minutes", type=float, default=4, help="after which no part is begun (%(default)s)")
    add("--shrink", type=int, default=1, help="divide the large sizes by this, on a small card")
    parser.set_defaults(rounds=3, memory=False, forward=False, dtype="float32")
    args = parser.parse_args()
    if args.device is None and not torch.cuda.is_available():
        parser.error("this torch finds no CUDA device; pass --device cpu to try the processor")
    args.device = args.device or "cuda"
    if args.shrink < 1:
        parser.error("--shrink must be at least 1")
    end = time.monotonic() + 60 * args.minutes
    torch.manual_seed(0)
    has_kernels = kernels.are_used(torch.empty(1, device=args.device))
    print(f"{hardware(args.device)}, {'with' if has_kernels else 'without'} kernels\n")
    is_exact = keeps_contract(args.device, args.operations)
    print("\nOur time, then its ratio to each other's; under 1 we win.")
    peers.say_who_is_missing()
    for part in PARTS:
        if time.monotonic() < end:
            print(f"\n{part}")
            speed.PARTS[part](speed.Bench(args))
        else:
            print(f"No time was left for {part}; give more --minutes.")
    if build_failures:
        sys.exit(f"A kernel could not be built: {build_failures[0]}")
    if not is_exact:
        sys.exit("Some results miss the accuracy contract; see the first lines.")


if __name__ == "__main__":
    main()
