"""Hypothesis draws cases, climbs towards the worst error, and shrinks a failure."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import hypothesis
import torch
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st

from ._case import PAIRS, Case

_T = TypeVar("_T")

# Hypothesis mixes the constants of whatever modules are loaded into its floats and its larger
# integers. So all is made from small ones, and a seed gives the same cases in any program.
_STEPS = st.integers(0, 99)


def between(low: float, high: float) -> st.SearchStrategy[float]:
    return _STEPS.map(lambda step: float(f"{low + (high - low) * step / 99:.4g}"))


def magnitudes(first: float, last: float) -> st.SearchStrategy[float]:
    """Evenly on a logarithmic scale. They shrink towards ``first``."""
    return _STEPS.map(lambda step: float(f"{first * (last / first) ** (step / 99):.3g}"))


@st.composite
def cases(
    draw: st.DrawFn,
    dimensions: Sequence[int],
    radii: Mapping[torch.dtype, float],
    pairs: Sequence[str] = PAIRS,
    seed: int = 0,
) -> Case:
    """Out to the radius of each dtype. Small lengths go down to the dtype's rounding."""
    dtype, dimension = draw(st.sampled_from([*radii])), draw(st.sampled_from(dimensions))
    pair = draw(st.sampled_from([pairs[0], *pairs]))  # near pairs are the ones that cancel most
    directions = 100 * seed + draw(_STEPS)
    far, eps = radii[dtype], torch.finfo(dtype).eps
    near = min(1.0, far / 2)
    # The climb begins with what was drawn last.
    separation = draw(magnitudes(near, near * eps) if draw(_STEPS) > 24 else st.just(0.0))
    radius = draw(magnitudes(near, near * eps**0.8) if draw(_STEPS) > 74 else between(0, far))
    return Case(dimension, radius, pair, separation, directions, dtype)


def search(
    drawn: st.SearchStrategy[_T], score: Callable[[_T], float], examples: int, seed: int
) -> None:
    """Steer towards the highest score. If ``score`` raises, so does this, for the smallest case."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        phases=[Phase.generate, Phase.target, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(drawn)
    def run(case: _T) -> None:
        hypothesis.target(math.log1p(min(score(case), 1e300)))

    run()
