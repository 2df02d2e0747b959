"""What an audit found, and its text."""

import math
import textwrap
from dataclasses import dataclass

_LISTED = 24


@dataclass(frozen=True)
class Step:
    """One hypermath operation or layer of an audited run.

    The error of points is their distance from the float64 ones, in units of 1/√c. That of numbers
    and tangent vectors is relative: to each one's size, or to their typical size if that is more.
    Both are the worst in the result, and include what the step inherits from earlier ones.

    Attributes:
        name: the operation or the layer, with its place in the model.
        radius: the greatest distance from the origin among its points, as float64 has them.
        stopped: the share of its results that stopped at the last radius, from 0 to 1.
        error: of its result. It is NaN if the float64 run took another way and skipped the step.
        gradient_error: of the gradients that it passes back, relative to their length.

    >>> ball = hm.PoincareBall()
    >>> (step,) = hm.precision.audit(ball.from_euclidean, torch.tensor([[3.0], [30.0]])).steps
    >>> step.name, round(step.radius), step.stopped, round(step.error)
    ('from_euclidean', 30, 0.5, 14)
    """

    name: str
    radius: float
    stopped: float
    error: float
    gradient_error: float


@dataclass(frozen=True, repr=False)
class Report:
    """The result of :func:`audit`. Its text is the verdict, a table of the steps, and any advice.

    Attributes:
        tolerance: as given.
        value_error: the worst error of what the code returns, and of any points that stopped.
        gradient_error: the worst error of a gradient by an input or a weight, relative to its
            length. It is None if the code is not differentiable.
        steps: each :class:`Step`, in order.
        fault: the first step at fault, if float32 is not enough and one of them is to blame.
        advice: the cause and the remedies, a sentence each.

    >>> report = hm.precision.audit(hm.Lorentz().from_euclidean, torch.tensor([[12.0, 5.0]]))
    >>> report.float32_is_enough, report.fault.name
    (False, 'from_euclidean')
    """

    tolerance: float
    value_error: float
    gradient_error: float | None
    steps: tuple[Step, ...]
    fault: Step | None
    advice: tuple[str, ...]

    @property
    def error(self) -> float:
        """The greater of ``value_error`` and ``gradient_error``."""
        return max(self.value_error, self.gradient_error or 0.0)

    @property
    def float32_is_enough(self) -> bool:
        """Whether ``error`` is within the tolerance."""
        return self.error <= self.tolerance

    def __bool__(self) -> bool:
        return self.float32_is_enough  # so that `assert audit(...)` can fail

    def __repr__(self) -> str:
        gradients = (
            "there are no gradients to compare"
            if self.gradient_error is None
            else f"the gradients by {self.gradient_error:.1e}"
        )
        verdict = (
            f"float32 is {'enough' if self.float32_is_enough else 'not enough'} for a tolerance of "
            f"{self.tolerance:g}. The results differ from float64's by {self.value_error:.1e}, and "
            f"{gradients}."
        )
        advice = [
            textwrap.fill(line, 88, subsequent_indent="  " * line.startswith("-"))
            for line in self.advice
        ]
        return "\n\n".join(
            filter(None, [textwrap.fill(verdict, 88), self._table(), "\n".join(advice)])
        )

    def _table(self) -> str:
        if not self.steps:
            return "The code called no hypermath operation or layer."
        shown = self._shown()
        width = max(len(self.steps[place].name) for place in shown)
        lines = [f"{'':>4}  {'step':<{width}}  {'radius':>7}  stopped    error  gradient"]
        for place in shown:
            step = self.steps[place]
            cells = "not run in float64" if math.isnan(step.error) else _cells(step)
            mark = "  <-" * (step is self.fault)
            lines.append(f"{place + 1:>4}  {step.name:<{width}}  {cells}{mark}")
        if len(shown) < len(self.steps):
            lines.append(f"These are {len(shown)} of the {len(self.steps)} steps in report.steps.")
        return "\n".join(lines)

    def _shown(self) -> list[int]:
        """Of a long run: its ends, the steps around the fault, and the farthest and the worst."""
        places = range(len(self.steps))
        if len(places) <= _LISTED:
            return list(places)
        met = [place for place in places if not math.isnan(self.steps[place].error)]
        shown = {*places[:4], *places[-4:]}
        shown.update(sorted(met, key=lambda place: self.steps[place].radius)[-3:])
        shown.update(sorted(met, key=lambda place: self.steps[place].error)[-3:])
        for place in places:
            if self.steps[place] is self.fault:
                shown.update(places[max(0, place - 2) : place + 3])
        return sorted(shown)


def _cells(step: Step) -> str:
    stopped = "<1%" if 0 < step.stopped < 0.01 else f"{step.stopped:.0%}"
    return f"{step.radius:7.1f}  {stopped:>7}  {step.error:7.1e}  {step.gradient_error:8.1e}"
