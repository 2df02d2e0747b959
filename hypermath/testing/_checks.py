"""The two public checks. They load mpmath and Hypothesis when they are called."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import torch

from .._core.checks import check_choice, check_count, check_positive
from .._core.extras import require_extra
from ..manifolds import Manifold, Product, RiemannianManifold
from ._case import PAIRS, Case

_DTYPES = torch.float32, torch.float64


def check_laws(
    manifold: RiemannianManifold,
    *,
    laws: Sequence[str] | None = None,
    dimensions: Sequence[int] | None = None,
    radius: float = 1.0,
    tolerance: float = 1e-9,
    examples: int = 25,
    seed: int = 0,
    case: Case | None = None,
) -> None:
    """Check that the manifold's methods fit together, on drawn points in float64.

    Every manifold is held to the laws of Riemannian geometry, and a :class:`~hypermath.Manifold`
    to those of hyperbolic space too.

    Args:
        laws: the names of those to check, if not all.
        dimensions: those to draw from. They are 2, 3 and 5, or a product's own.
        radius: how far out points are drawn, in the units of a :class:`Case`. Two points may be
            twice that apart, and one shortest path must join them.
        tolerance: relative to that unit, plus the size of what is compared.
        examples: how many cases are drawn for each law.
        case: one to replay, in the place of drawn ones.

    Raises:
        AssertionError: with each broken law, and the smallest case that breaks it.

    >>> hm.testing.check_laws(hm.Euclidean())
    """
    owner = "check_laws"
    _check_arguments(owner, manifold, examples, seed, case)
    from .laws import laws_of, try_law

    check_positive(owner, "tolerance", tolerance)
    known = laws_of(manifold)

    def score(name: str, case: Case) -> float:
        try_law(known[name], manifold, case, tolerance)
        return 0.0

    radii = {torch.float64: check_positive(owner, "radius", radius)}
    drawn = _dimensions(owner, manifold, dimensions), radii, PAIRS
    _check_each(manifold, _chosen(owner, "laws", laws, known), score, drawn, examples, seed, case)


def check_accuracy(
    manifold: RiemannianManifold,
    textbook: object | None = None,
    *,
    operations: Sequence[str] | None = None,
    dtypes: Sequence[torch.dtype] = _DTYPES,
    dimensions: Sequence[int] | None = None,
    radius: float | None = None,
    floors: float | None = None,
    examples: int = 25,
    seed: int = 0,
    case: Case | None = None,
) -> dict[str, float]:
    """Compare the manifold's results with mpmath's, on cases that are steered to the worst error.

    The four hyperbolic models, :class:`~hypermath.Stereographic` and their subclasses are held to
    the :doc:`contract </precision>`, in values and gradients. Any other manifold needs a
    ``textbook``, which its values are compared with.

    Args:
        textbook: an object with any of the methods ``dist``, ``expmap``, ``logmap``, ``transp``,
            ``inner`` and ``egrad2rgrad``. They get NumPy vectors of mpmath numbers, with 150
            digits. If points have spare coordinates, it needs ``projx`` and ``proju`` too.
        operations: the names of those to check, if not all.
        dimensions: those to draw from. They are 2, 3 and 5, or a product's own. Gradients are
            checked up to 9.
        radius: how far out points are drawn, in the units of a :class:`Case`. It is the
            contract's, or 1 with a textbook.
        floors: the error that is allowed. It is the contract's, or 16 with a textbook.
        examples: how many cases are drawn for each operation.
        case: one to replay, in the place of drawn ones.

    Returns:
        Each operation's worst error in floors. A correctly rounded result counts as 0.

    Raises:
        AssertionError: with each operation that is further off, and the smallest such case.

    >>> hm.testing.check_accuracy(hm.PoincareBall(), operations=["dist"], dtypes=[torch.float32])
    {'dist': 0.0}
    """
    owner = "check_accuracy"
    _check_arguments(owner, manifold, examples, seed, case)
    from . import accuracy

    if not dtypes or any(dtype not in _DTYPES for dtype in dtypes):
        raise ValueError(f"{owner}: dtypes must list torch.float32 or torch.float64, got {dtypes}")
    for name, number in {"radius": radius, "floors": floors}.items():
        if number is not None:
            check_positive(owner, name, number)
    if textbook is None:
        known, pairs = accuracy.operations_of(manifold), accuracy.pairs_of(manifold)
        radii = {dtype: radius or accuracy.reach_of(manifold, dtype) for dtype in dtypes}
    else:
        known, pairs = [name for name in accuracy.SUPPLIED if hasattr(textbook, name)], PAIRS
        radii = dict.fromkeys(dtypes, radius or 1.0)
        if isinstance(textbook, type):
            raise TypeError(f"{owner}: textbook must be an object; pass {textbook.__name__}()")
        if not known:
            raise ValueError(f"{owner}: textbook must have one of {', '.join(accuracy.SUPPLIED)}")
    worst = dict.fromkeys(_chosen(owner, "operations", operations, known), 0.0)

    def score(name: str, case: Case) -> float:
        share = 0.0
        for measured, error, limit in accuracy.errors(manifold, textbook, name, case, floors):
            if error > limit:
                raise AssertionError(
                    f"the {measured} is {error:.3g} floors off, of {limit} allowed"
                )
            worst[name], share = max(worst[name], error), max(share, error / limit)
        return share

    drawn = _dimensions(owner, manifold, dimensions), radii, pairs
    _check_each(manifold, worst, score, drawn, examples, seed, case)
    return worst


def _check_each(
    manifold: RiemannianManifold,
    names: Collection[str],
    score: Callable[[str, Case], float],
    drawn: tuple[Sequence[int], Mapping[torch.dtype, float], Sequence[str]],
    examples: int,
    seed: int,
    case: Case | None,
) -> None:
    from .search import cases, search

    if case is not None:
        check_choice("Case", "case.pair", case.pair, drawn[-1])

    def scored(name: str, case: Case) -> float:
        try:
            return score(name, case)
        except Exception as error:  # a method that raises has failed too
            problem = error if type(error) is AssertionError else repr(error)
            raise AssertionError(f"{name}: {problem}\n  case={case}") from error

    failures = []
    for name in names:
        try:
            if case is None:
                search(cases(*drawn, seed), partial(scored, name), examples, seed)
            else:
                scored(name, case)
        except AssertionError as failure:
            failures.append(failure)
    if failures:
        lines = [f"{manifold} fails {len(failures)} of {len(names)} checks.", *map(str, failures)]
        raise AssertionError("\n".join(lines)) from failures[0].__cause__


def _check_arguments(
    owner: str, manifold: RiemannianManifold, examples: int, seed: int, case: Case | None
) -> None:
    require_extra("testing", "mpmath", "hypothesis")
    if not isinstance(manifold, RiemannianManifold):
        raise TypeError(f"{owner}: manifold must be a RiemannianManifold object, got {manifold!r}")
    if manifold._has_many_c():
        raise ValueError(f"{owner}: the manifold must have one curvature, and not one for each row")
    check_count(owner, "examples", examples)
    check_count(owner, "seed", seed, 0)
    if not isinstance(case, Case | None):
        raise TypeError(f"{owner}: case must be a hm.testing.Case, got {case!r}")


def _chosen(
    owner: str, argument: str, names: Sequence[str] | None, known: Collection[str]
) -> list[str]:
    if isinstance(names, str) or (names is not None and not names):
        raise ValueError(f"{owner}: {argument} must be a list of one name or more, got {names!r}")
    for name in names or ():
        check_choice(owner, f"each of {argument}", name, known)
    return [*(names or known)]


def _dimensions(
    owner: str, manifold: RiemannianManifold, dimensions: Sequence[int] | None
) -> Sequence[int]:
    if dimensions is None:
        return [sum(manifold.dimensions)] if isinstance(manifold, Product) else (2, 3, 5)
    if not dimensions:
        raise ValueError(f"{owner}: dimensions must list one or more")
    least = 2 if isinstance(manifold, Manifold) else 1
    return [check_count(owner, "each of dimensions", n, least) for n in dimensions]
