"""Optional dependencies: the error for a missing one, and the progress bar."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TypeVar

T = TypeVar("T")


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


def progress(steps: Iterable[T], title: str, verbose: bool) -> Iterable[T]:
    if not verbose:
        return steps
    require_extra("progress", "tqdm")
    from tqdm import tqdm

    return tqdm(steps, title, mininterval=0.5)
