"""Run a user's code in float32 and in float64, and compare."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._core.checks import check_positive
from . import _errors, _tf32
from ._advice import diagnose
from ._isolation import isolated
from ._nested import map_nested, tensors_in
from ._recorder import Record, Recorder
from ._report import Report, Step
from ._shadow import Kinks, Shadows

_SEED = 0x9E3779B9  # not the usual 0, which may have drawn the inputs too


class _Run(NamedTuple):
    recorder: Recorder
    outputs: list[Tensor]
    sources: list[frozenset[Record]]  # for each output, the steps whose points it holds
    gradients: dict[int, Tensor]  # by the identity of the user's own tensor
    random_state: Tensor


def audit(model_or_function: Callable[..., Any], *inputs: Any, tolerance: float = 1e-3) -> Report:
    """Find out whether float32 is enough for ``model_or_function(*inputs)``.

    The code runs in float32 and in float64, with the same inputs and random numbers. The audit
    compares what it returns, the gradients of that by the inputs and the weights, and the result
    of each hypermath operation and layer on the way. Print the :class:`Report` for the verdict, the
    first step at fault and the remedy. If TF32 is to blame, the report names its switch.

    The code works on copies of all tensors that it is given or closes over. So the model, its
    gradients, its running statistics and the random state stay as they were.

    Args:
        model_or_function: it must return tensors, alone or in tuples, lists, dicts or dataclasses.
            A model is run in its present mode, training or evaluation.
        inputs: its positional arguments. For keywords, wrap it in a ``lambda``.
        tolerance: the greatest error that you accept, as :class:`Step` measures it.

    Raises:
        TypeError: if the code returns no tensor.
        RuntimeError: if it cannot be run in float64, or draws other random numbers there.
        ValueError: if it returns NaN in float64 too.

    >>> encoder = nn.Sequential(nn.Linear(20, 8), hm.nn.ExpMap(hm.PoincareBall()))
    >>> hm.precision.audit(encoder, torch.randn(100, 20)).float32_is_enough
    True
    >>> hm.precision.audit(encoder, 100 * torch.randn(100, 20)).steps[0].stopped
    1.0
    """
    if not callable(model_or_function):
        came = type(model_or_function).__name__
        raise TypeError(f"audit: model_or_function must be a module or a function, got {came}")
    tolerance = check_positive("audit", "tolerance", tolerance)
    single = _run_in_float32(model_or_function, inputs)
    report = _against_float64(model_or_function, inputs, single, tolerance)
    if report or not _tf32.lowered():
        return report
    with _tf32.full_precision():
        unrounded = _run_in_float32(model_or_function, inputs)
        if _are_equal(single, unrounded):
            return report
        unrounded_report = _against_float64(model_or_function, inputs, unrounded, tolerance)
    if not unrounded_report and unrounded_report.error > report.error / 2:
        return report
    advice = (*_tf32.advice(unrounded_report.error, tolerance), *unrounded_report.advice)
    return replace(report, fault=None, advice=advice)


def _are_equal(first: _Run, second: _Run) -> bool:
    left, right = ([*run.outputs, *run.gradients.values()] for run in (first, second))
    return len(left) == len(right) and not any(map(_errors.between_numbers, left, right))


def _against_float64(
    code: Callable[..., Any], inputs: tuple[Any, ...], single: _Run, tolerance: float
) -> Report:
    recorder = single.recorder
    shadows = Shadows(torch.float64, recorder.shadows.all_floats, recorder.shadows.kinks)
    try:
        double = _run(code, inputs, shadows, recorder)
    except Exception as error:  # a user's code can refuse a dtype in any way
        raise RuntimeError(
            f"audit: the code runs in float32, but cannot be run in float64: {error}"
        ) from error
    return _compare(single, double, tolerance)


def _run_in_float32(code: Callable[..., Any], inputs: tuple[Any, ...]) -> _Run:
    """Code that mixes dtypes runs as it is written. Where nothing is float32, all becomes so."""
    owner = _owner(code)
    weights = [] if owner is None else list(owner.parameters())
    dtypes = {x.dtype for x in weights or tensors_in(inputs) if x.is_floating_point()}
    all_floats = bool(dtypes) and torch.float32 not in dtypes
    kinks: Kinks = defaultdict(deque)
    run = _run(code, inputs, Shadows(torch.float32, all_floats, kinks), None)
    if any(copy.dtype == torch.float32 for _, copy in run.recorder.shadows.copies.values()):
        return run
    return _run(code, inputs, Shadows(torch.float32, True, defaultdict(deque)), None)


def _owner(code: Callable[..., Any]) -> nn.Module | None:
    owner = getattr(code, "__self__", code)
    return owner if isinstance(owner, nn.Module) else None


def _run(
    code: Callable[..., Any], inputs: tuple[Any, ...], shadows: Shadows, single: Recorder | None
) -> _Run:
    with isolated() as snapshot:
        recorder, owner = Recorder(shadows, snapshot, single), _owner(code)
        copies = {id(x): shadows.adopt(x, is_input=True) for x in tensors_in(inputs)}
        try:
            with recorder.recording(owner):
                # Clones, since the code may change its inputs in place, which a leaf forbids.
                clones = {key: copy.clone() for key, copy in copies.items()}
                result = code(*map_nested(lambda x: clones.get(id(x), x), inputs))
                outputs = [x.to(x.device) for x in tensors_in(result)]  # their shadows
                if not outputs:
                    came = type(result).__name__
                    raise TypeError(f"audit: the code must return tensors to compare, got {came}")
                random_state = torch.get_rng_state()
                gradients = _gradients(outputs, shadows)
        finally:
            for generator, state in shadows.generators.items():
                generator.set_state(state)
    sources = [shadows.sources.get(x, frozenset()) for x in outputs]
    return _Run(recorder, [x.detach() for x in outputs], sources, gradients, random_state)


def _gradients(outputs: list[Tensor], shadows: Shadows) -> dict[int, Tensor]:
    """Of one random sum of the outputs. A plain sum is often constant, as after a softmax."""
    generator = np.random.default_rng(_SEED)
    live = [x for x in outputs if x.requires_grad]
    leaves = {key: copy for key, (_, copy) in shadows.copies.items() if copy.requires_grad}
    if not live or not leaves:
        return {}
    weights = [x.new_tensor(generator.standard_normal(tuple(x.shape), np.float32)) for x in live]
    found = torch.autograd.grad(live, list(leaves.values()), weights, allow_unused=True)
    return {key: grad for key, grad in zip(leaves, found, strict=True) if grad is not None}


def _compare(single: _Run, double: _Run, tolerance: float) -> Report:
    if not single.random_state.equal(double.random_state):
        raise RuntimeError(
            "audit: the code cannot be run in float64 on the same random numbers; draw them "
            "beforehand and pass them as inputs, or call eval() on the model"
        )
    if any(x.to_dense().isnan().any() for x in double.outputs):
        raise ValueError(
            "audit: the code returns NaN in float64 too, so precision is not the cause; run it "
            "inside hm.validate() to find the first bad point"
        )
    records = single.recorder.records
    errors = [] if len(single.outputs) == len(double.outputs) else [math.inf]
    errors += map(_errors.between_numbers, single.outputs, double.outputs)
    # Coordinates hide the error of far points, and all the more of stopped ones.
    errors += [record.error for sources in double.sources for record in sources]
    errors += [record.error for record in records if record.stopped]
    shared = single.gradients.keys() & double.gradients.keys()
    deviations = [_errors.deviation(single.gradients[key], double.gradients[key]) for key in shared]
    value_error, gradient_error = max(errors), _errors.between_gradients(deviations)
    steps = [
        Step(r.name, r.radius, r.stopped, r.error, _errors.between_gradients(r.gradient_deviations))
        for r in records
    ]
    fault, advice = None, tuple[str, ...]()
    if max(value_error, gradient_error) > tolerance:
        fault, advice = diagnose(steps, records, value_error <= tolerance, tolerance)
    compared = gradient_error if deviations else None
    return Report(tolerance, value_error, compared, tuple(steps), fault, advice)
