"""Where pickles find our classes, whichever file defines them today."""

from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType

MOVED: dict[str, str] = {
    "hypermath.compat.geoopt.manifolds.lorentz._manifold": (
        "hypermath.compat.geoopt.manifolds.lorentz"
    ),
    "hypermath.examples.classification.parts": "hypermath.examples.classification.resnet",
    "hypermath.embedding._diskmap": "hypermath.embedding",
    "hypermath.nn._arguments": "hypermath.nn._base",
    "hypermath.nn._attend": "hypermath.nn._attention.products",
    "hypermath.nn._attention_reach": "hypermath.nn._attention.far",
    "hypermath.nn._attention_routes": "hypermath.nn._attention.routes",
    "hypermath.nn._attention_traced": "hypermath.nn._attention.compiled",
    "hypermath.nn._attention_weights": "hypermath.nn._attention.weights",
    "hypermath.nn._cache": "hypermath.nn._attention.cache",
    "hypermath.nn._calls": "hypermath.nn._to_lorentz.calls",
    "hypermath.nn._gated": "hypermath.nn._to_lorentz.gated",
    "hypermath.nn._harmless": "hypermath.nn._to_lorentz.operations",
    "hypermath.nn._hyperplanes": "hypermath.nn._mlr",
    "hypermath.nn._linear_attention": "hypermath.nn._attention.linear",
    "hypermath.nn._multihead": "hypermath.nn._attention.multihead",
    "hypermath.nn._normalize": "hypermath.nn._batchnorm.functions",
    "hypermath.nn._obstacles": "hypermath.nn._to_lorentz.obstacles",
    "hypermath.nn._opaque_conv": "hypermath.nn._conv.opaque",
    "hypermath.nn._plane_distances": "hypermath.nn._planes",
    "hypermath.nn._poincare_conv": "hypermath.nn._conv.poincare",
    "hypermath.nn._rotary": "hypermath.nn._attention.rotary",
    "hypermath.nn._sharing": "hypermath.nn._compile_once",
    "hypermath.nn._stacks": "hypermath.nn._transformer",
    "hypermath.nn._stand_in": "hypermath.nn._batchnorm.layers",
    "hypermath.nn._twins": "hypermath.nn._to_lorentz.twins",
    "hypermath.nn._upsample": "hypermath.nn._pooling",
    "hypermath.nn._windows": "hypermath.nn._conv.windows",
    "hypermath.optim._foreign": "hypermath.optim._step_guard",
    "hypermath.optim._holding": "hypermath.optim._parameter",
    "hypermath.optim._master": "hypermath.optim._step",
    "hypermath.precision._switches": "hypermath.precision._tf32",
}
"""Each module that a stored pickle may name and that is gone, with the one that has its names."""

RENAMED: dict[str, str] = {
    "hypermath.nn._cache:Kept": "hypermath.nn._attention.cache:LayerCache",
    "hypermath.nn._hyperplanes:PoincareLinear": "hypermath.nn:PoincareLinear",
    "hypermath.nn._hyperplanes:poincare_linear": "hypermath.nn.functional:poincare_linear",
    "hypermath.nn._rotary:Upcoming": "hypermath.nn._attention.rotary:RotaryTable",
    "hypermath.nn._sharing:Sharing": "hypermath.nn._compile_once:CompilesOnce",
    "hypermath.nn._stand_in:StandIn": "hypermath.nn._batchnorm.layers:BatchNormProxy",
}
"""Those names of the modules in ``MOVED`` that have changed, or gone to another module."""


def publish(package: ModuleType) -> None:
    """Let the public classes of a package and its parts name those, and not their files."""
    for name in getattr(package, "__all__", ()):
        own = getattr(package, name)
        if isinstance(own, type) and "._" in own.__module__:
            own.__module__ = package.__name__
        elif isinstance(own, ModuleType):
            publish(own)


class Forwarder(MetaPathFinder, Loader):
    """Imports the modules of ``MOVED``. It is asked last, for those that nobody else finds."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> object:
            if name.startswith("__"):  # it has no file or path of its own
                raise AttributeError(name)
            old = module.__name__
            return resolve_name(RENAMED.get(f"{old}:{name}", f"{MOVED[old]}:{name}"))

        vars(module)["__getattr__"] = find
