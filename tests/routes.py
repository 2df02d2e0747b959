"""See which route an operation really takes, and say which it should."""

from contextlib import contextmanager

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from hypermath._engine import routes, rows, tape, tiles, widened
from hypermath._engine.forms import Kernel
from hypermath._engine.op import REGISTRY
from hypermath._engine.routes import Route

_CLOSED_FORMS = {
    rows.ClosedForm: Route.CLOSED_FORM,
    rows.ClosedFormOnTape: Route.CLOSED_FORM_ON_TAPE,
}


@contextmanager
def small_is_large(enabled=True):
    """Send small inputs down the routes that large ones take."""
    with pytest.MonkeyPatch.context() as patch:
        if enabled:
            patch.setattr(routes, "TAPE_ELEMENTS", 0)
            patch.setattr(routes, "TAPE_WIDTH", 0)
            patch.setattr(widened, "MOST_ELEMENTS", 0)
            patch.setattr(tiles, "TILE_PAIRS", 4)
            patch.setattr(tiles, "KEPT_PER_COORDINATE", 0)
        yield


@contextmanager
def routes_taken():
    """The set of routes whose code has run. It watches that code, and not the choice."""
    taken = set()
    with pytest.MonkeyPatch.context() as patch:

        def watch(owner, method, route=None):
            original = getattr(owner, method)

            def watched(first, *rest):
                taken.add(route or _CLOSED_FORMS[type(first)])
                return original(first, *rest)

            patch.setattr(owner, method, watched)

        watch(rows.Call, "plain", Route.PLAIN)
        watch(tiles._Job, "plain", Route.PLAIN)
        watch(rows.Call, "on_tape", Route.TAPE)
        watch(tape.Tape, "backward", Route.TAPE)
        watch(rows.ClosedForm, "backward")
        watch(widened.Widened, "__init__", Route.WIDENED)
        watch(tiles, "_tiles", Route.TILES)
        yield taken


def expected_routes(manifold, name, dtype, large, differentiated=True):
    """What the manual promises, as a set like that of :func:`routes_taken`."""
    op = REGISTRY[name]
    formula = op.formulas.get(manifold._chart.name)
    if formula is None:
        name = "transp0back" if name == "frame_gradient" else name
        if hasattr(manifold._chart, name):
            return set()  # the chart does it itself
        formula = REGISTRY[name].formulas["hyperboloid"]
    if isinstance(formula, Kernel):
        return {Route.TILES}
    if not op.row_wise:
        return {Route.PLAIN}
    own = manifold._chart.name in op.formulas and dtype == torch.float32
    if formula.short and own and not large:
        return {Route.WIDENED}
    if formula.gradient and differentiated and not manifold.learnable:
        return {Route.CLOSED_FORM_ON_TAPE if large else Route.CLOSED_FORM}
    return {Route.TAPE if large else Route.PLAIN}


class Products(TorchDispatchMode):
    """Notes the dtype of each matrix product."""

    def __init__(self):
        super().__init__()
        self.dtypes = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__.endswith("mm"):
            self.dtypes.append(args[-1].dtype)
        return func(*args, **kwargs or {})
