"""Which step is to blame, and what would help."""

import math
from collections.abc import Iterator, Sequence

import torch

from ..manifolds import Klein, Lorentz, Manifold, PoincareBall
from ._recorder import Record
from ._report import Step

_FLOORS = 8  # what a step may add to the rounding of its points, with room to spare


def diagnose(
    steps: Sequence[Step], records: Sequence[Record], values_agree: bool, tolerance: float
) -> tuple[Step | None, tuple[str, ...]]:
    """For a run that has missed the tolerance: the first step at fault, and the advice."""
    wrong = [i for i, step in enumerate(steps) if step.stopped or step.error > tolerance]
    wrong_gradient = [i for i, step in enumerate(steps) if step.gradient_error > tolerance]
    if not wrong and not (wrong_gradient and values_agree):
        return None, (_outside_hypermath(steps, tolerance),)
    # Gradients flow backwards, so the first of them to go wrong is the last in order.
    place = wrong[0] if wrong else wrong_gradient[-1]
    step, record = steps[place], records[place]
    cause = _cause(step, record, tolerance)
    remedies = _remedies(step, record.manifold, place + 1, tolerance)
    heading = f"The first at fault is step {place + 1}, {step.name}. {cause} Remedies:"
    return step, (heading, *(f"- {remedy}" for remedy in remedies))


def _outside_hypermath(steps: Sequence[Step], tolerance: float) -> str:
    if any(math.isnan(step.error) for step in steps):
        return (
            "The code branches differently in float64. Look at the condition before the first step "
            "that was not run."
        )
    return (
        f"No hypermath step is off by more than {tolerance:g}. The error arises or grows in the "
        "code around them, as in a difference of near numbers. Use float64 for that part."
    )


def _cause(step: Step, record: Record, tolerance: float) -> str:
    if step.stopped:
        last = float(record.manifold.max_radius(record.dtype))
        return (
            f"Its points should reach radius {step.radius:.3g} or more, but "
            f"{100 * step.stopped:.3g}% of them stop at {last:.3g} and keep only their direction."
        )
    part, error = "Its result", step.error
    if error <= tolerance:
        part, error = "The gradient that it passes back", step.gradient_error
    fault = f"is off by {error:.1e}" if math.isfinite(error) else "is not finite, or not valid"
    return f"{part} {fault}, with points as far out as radius {step.radius:.3g}."


def _safe_radius(manifold: Manifold, dtype: torch.dtype, tolerance: float) -> float:
    """Neighbouring floats lie eps cosh(r) apart, and in the Klein model eps cosh(2r)."""
    fine = math.acosh(max(1.0, tolerance / (_FLOORS * torch.finfo(dtype).eps / 2)))
    fine /= (2 if isinstance(manifold, Klein) else 1) * math.sqrt(manifold.c.item())
    return min(fine, 0.9 * float(manifold.max_radius(dtype)))


def _remedies(step: Step, manifold: Manifold, number: int, tolerance: float) -> Iterator[str]:
    c, safe = manifold.c.item(), _safe_radius(manifold, torch.float32, tolerance)
    if not 0 < safe < step.radius:
        yield (
            f"Use float64 from step {number} on, and for the code that makes its inputs. The "
            "distance from the origin is not the cause: the step magnifies their rounding, as a "
            "distance between near points does, or the tolerance is finer than float32."
        )
        return
    yield f"Keep the points nearer, as ExpMap(manifold, max_norm={_rounded_down(safe):g}) does."
    if step.radius < 0.97 * manifold.max_radius(torch.float64):  # else the true one is unknown
        lower = _rounded_down(c * (safe / step.radius) ** 2)
        yield f"Lower c from {c:.3g} to {lower:g}, where that radius is near enough."
    if isinstance(manifold, Klein):
        yield "Use the Poincaré ball or the Lorentz model, which are as fine at twice the radius."
    elif isinstance(manifold, PoincareBall) and step.stopped:
        reach = float(Lorentz(c).max_radius(torch.float32))
        yield f"The Lorentz model stops later, at radius {reach:.3g}, but is no finer."
    if step.radius < _safe_radius(manifold, torch.float64, tolerance):
        yield (
            f"Use float64 from step {number} on: call .double() on its inputs and on the layers "
            "that follow."
        )
    else:
        yield "Even float64 is too coarse at that radius."


def _rounded_down(value: float) -> float:
    """Rounded down to two digits."""
    unit = 10 ** (math.floor(math.log10(value)) - 1)
    return math.floor(value / unit) * unit
