"""Name a missing optional dependency, with the command that installs it."""

from importlib.util import find_spec


def require_extra(extra: str, *modules: str) -> None:
    """Raise a ``ModuleNotFoundError`` unless all these modules can be imported.

    The message gives the command that installs hypermath's optional dependencies named ``extra``.

    >>> hm.require_extra("plot", "matplotlib")
    """
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise ModuleNotFoundError(
            f"this needs {', '.join(missing)}, from hypermath's '{extra}' extra; in a clone of "
            f'hypermath, run: pip install ".[{extra}]"',
            name=missing[0],
        )
