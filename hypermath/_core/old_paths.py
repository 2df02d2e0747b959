"""Where pickles find our classes, whichever file defines them today."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED: dict[str, str] = {
    "hypermath.embedding._diskmap": "hypermath.embedding",
}
"""Each module that a stored pickle may name and that is gone, with the one that has its names."""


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
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
