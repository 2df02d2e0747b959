"""The estimator that embeds a hierarchy, and answers questions about it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import RandomState, as_array, as_generator
from .._core.checks import check_choice, check_count, check_positive
from .._core.edges import distinct_edges
from .._core.estimator import Estimator
from .._core.trees import Floats, Integers
from .._core.warning import warn_caller
from ..manifolds import Manifold, PoincareBall
from ..manifolds.internal import UNIT, check_manifold, from_unit_space, to_unit_space
from ._dag import Hierarchy, read_hierarchy
from ._entailment import fit_bounds, fit_cone_threshold, in_chunks, outside_bounds, outside_cone
from ._names import as_names, look_up, read_pairs
from ._objectives import CONE_WIDTH, OBJECTIVES
from ._placing import Placed, nearest_negatives, place, place_in_plane, surroundings
from ._planar import fit_into_gaps, on_chords
from ._training import Plan, State

_NAME = "HierarchyEmbedding"
_HALF_PLANES = 1e9  # a width at which every cone is one


class HierarchyEmbedding(Estimator):
    """Points for the nodes of a tree, a forest or any hierarchy without a cycle.

    In two dimensions, no two edges of a tree or a forest cross. More dimensions fit far better.

    Args:
        n_components: the dimension, at least 2.
        manifold: the model of ``embedding_``; the unit ball by default.
        objective: ``"distance"`` makes each node's ancestors its nearest points. ``"cones"`` puts
            each node into the entailment cones of its ancestors, and into no others.
        closure: whether an ancestor's ancestors count too. If not, training knows only the pairs
            that were given, as a protocol of link prediction may demand.
        epochs, lr: Adam's steps, each of which sees all pairs, and its peak rate.
        dtype: ``torch.float32`` or ``torch.float64``, for the stored points.
        compile: whether the loss runs under ``torch.compile``.
        verbose: whether to show a progress bar.

    Attributes:
        nodes_: the names, sorted if they can be. Those that :meth:`add` brings follow.
        embedding_: an array with a point of ``manifold_`` for each name.
        edges_: ``(E, 2)`` rows of a child and its parent, to draw. With ``closure``, it has no pair
            that others imply.
        links_: ``(E, 2)`` rows of a node and an ancestor, as they were trained on.
        threshold_: the :meth:`entailment` under which :meth:`is_ancestor` is true.
        cone_width_: under ``"cones"``, the ``k`` for ``manifold_.cone_energy``.

    >>> pairs = [("cat", "mammal"), ("dog", "mammal"), ("mammal", "animal"), ("eel", "animal")]
    >>> model = hm.embedding.HierarchyEmbedding(3, random_state=0, epochs=50).fit(pairs)
    >>> model.is_ancestor("cat", ["animal", "dog", "eel"])
    array([ True, False, False])
    """

    def __init__(
        self,
        n_components: int = 10,
        manifold: Manifold | None = None,
        objective: str = "distance",
        random_state: RandomState = None,
        *,
        closure: bool = True,
        epochs: int = 200,
        lr: float = 0.3,
        dtype: torch.dtype = torch.float32,
        compile: bool = False,
        verbose: bool = False,
    ) -> None:
        self.n_components, self.manifold, self.objective = n_components, manifold, objective
        self.random_state, self.closure, self.epochs, self.lr = random_state, closure, epochs, lr
        self.dtype, self.compile, self.verbose = dtype, compile, verbose

    def fit(
        self,
        pairs: Any,
        y: Any = None,
        *,
        callback: Callable[[State], object] | None = None,
        resume: Mapping[str, Any] | None = None,
    ) -> Self:
        """Fit rows of a child's name and an ancestor's: a list, an array or a DataFrame.

        Direct edges and their closure give the same result, in any order. A row whose ancestor is
        missing, or is the child itself, only names a node. A DataFrame whose first column alone is
        headed parent or ancestor is read the other way round.

        Args:
            callback: gets a dictionary for ``torch.save`` after each epoch.
            resume: such a dictionary, from a fit of the same pairs and arguments, to go on from.
        """
        manifold = PoincareBall() if self.manifold is None else self.manifold
        check_manifold(_NAME, "manifold", manifold)
        check_count(_NAME, "n_components", self.n_components, 2)
        check_choice(_NAME, "objective", self.objective, OBJECTIVES)
        if self.dtype not in (torch.float32, torch.float64):
            raise ValueError(
                f"{_NAME}: dtype must be torch.float32 or torch.float64, got {self.dtype!r}"
            )
        rng, objective = as_generator(_NAME, self.random_state), OBJECTIVES[self.objective]
        plan = self._plan(rng, self.objective, self.closure, resume)._replace(callback=callback)
        numbers, numbered = read_pairs(_NAME, pairs, {})
        if not len(numbered):
            raise ValueError(f"{_NAME}: pairs must hold a pair of two different names")
        hierarchy = read_hierarchy(_NAME, numbered, list(numbers), self.closure)
        with _training_mode():
            last = _last_radius(manifold, self.dtype)
            if self.n_components == 2:
                placed = place_in_plane(hierarchy, objective, plan, last)
            else:
                unknown = torch.from_numpy(np.full((len(numbers), self.n_components), np.nan))
                placed = place(hierarchy, objective, plan, last, unknown)
            points, placed = _stored(placed, manifold, self.dtype)
            rows, bounds, width, threshold = np.argsort(hierarchy.order), None, None, 0.0
            if self.objective == "distance":
                negatives = nearest_negatives(hierarchy, objective, placed, rng)
                bounds = fit_bounds(hierarchy, placed.space, negatives)[rows]
            elif placed.negatives is None:
                width = _HALF_PLANES
            else:
                width = CONE_WIDTH
                threshold = fit_cone_threshold(hierarchy, placed.space, placed.negatives)
        self.manifold_, self.cone_width_, self.threshold_ = manifold, width, threshold
        self._objective, self._closure, self._bounds = self.objective, self.closure, bounds
        self._arcs = None if placed.arcs is None else placed.arcs[rows]
        self._keep(numbers, hierarchy, points[rows])
        return self

    def add(self, pairs: Any) -> Self:
        """Place the new names among ``pairs``, below, between or above the old nodes, which stay.

        A new pair of two old nodes is refused, since neither may move. In two dimensions a new node
        must lie below an old one and above none, so that still no edges cross.

        >>> model.add([("puppy", "dog")]).is_ancestor("puppy", ["mammal", "cat"])
        array([ True, False])
        """
        self._require_fitted("embedding_")
        rng, objective = as_generator(_NAME, self.random_state), OBJECTIVES[self._objective]
        plan, known = self._plan(rng, self._objective, self._closure), len(self.nodes_)
        numbers, numbered = read_pairs("add", pairs, self._numbers)
        names = list(numbers)
        whole = read_hierarchy("add", np.concatenate([self.edges_, numbered]), names, self._closure)
        self._check_additions(numbered, whole, names)
        if len(names) == known:
            return self
        changed = whole.order >= known
        changed[whole.links[changed[whole.links[:, 1]], 0]] = True
        dtype = torch.from_numpy(self.embedding_[:0].copy()).dtype
        with _training_mode():
            space = torch.from_numpy(_padded(self._space(np.arange(known)).numpy(), len(names)))
            # Only the surroundings are trained on, so that a few new nodes take little time.
            nodes = whole.order[surroundings(whole, changed, space[whole.order], rng)]
            part = whole.part(nodes, self._closure)
            arcs = None
            if self._arcs is None:
                last = _last_radius(self.manifold_, dtype)
                placed = place(part, objective, plan, last, space[part.order])
            else:
                arcs = fit_into_gaps(whole, _padded(self._arcs, len(names))[whole.order])
                arcs = arcs[np.argsort(whole.order)]
                is_new = torch.from_numpy(part.order >= known)[:, None]
                placed = Placed(torch.where(is_new, on_chords(arcs[part.order]), space[part.order]))
            points, placed = _stored(placed, self.manifold_, dtype)
            if self._bounds is not None:
                negatives = nearest_negatives(part, objective, placed, rng)
                renewed = np.isin(part.order, whole.order[changed])
                bounds = _padded(self._bounds, len(names))
                bounds[part.order[renewed]] = fit_bounds(part, placed.space, negatives)[renewed]
                self._bounds = bounds
        self._arcs, new = arcs, np.argsort(part.order)[known - len(names) :]
        self._keep(numbers, whole, np.concatenate([self.embedding_, points[new]]))
        return self

    def entailment(self, children: Any, ancestors: Any) -> Floats:
        """A score for each pair of names, which broadcast. Lower is likelier to be an ancestor.

        Under ``"cones"`` it is the angle by which the child lies outside the ancestor's cone, and
        negative inside. Under ``"distance"`` each node keeps two fitted lengths: how far from it,
        and how far from the origin, its ancestors lie. The score is the greater excess over these,
        at c = 1.

        >>> scores = model.entailment("cat", ["mammal", "eel"])
        >>> bool(scores[0] < model.threshold_ < scores[1])
        True
        """
        return self._entailment(*self._look_up("entailment", children, ancestors))[()]

    def is_ancestor(self, children: Any, ancestors: Any) -> NDArray[np.bool_]:
        """Whether :meth:`entailment` is under ``threshold_``. No node is its own ancestor.

        The answer comes from the points and not from the pairs. So it can find a pair that was
        held out, and can be wrong about one that was given.

        >>> model.is_ancestor(["cat", "mammal"], ["mammal", "cat"])
        array([ True, False])
        """
        lower, upper = self._look_up("is_ancestor", children, ancestors)
        return (self._entailment(lower, upper) < self.threshold_) & (lower != upper)

    def _plan(
        self, rng: np.random.Generator, objective: str, closure: bool, resume: Any = None
    ) -> Plan:
        epochs, lr = check_count(_NAME, "epochs", self.epochs), check_positive(_NAME, "lr", self.lr)
        # Cones are transitive, so without the closure the nearest negatives are unknown ancestors.
        nearest, seed = closure or objective != "cones", int(rng.integers(2**63))
        return Plan(epochs, lr, seed, nearest, self.verbose, self.compile, resume=resume)

    def _keep(self, numbers: dict[Any, int], hierarchy: Hierarchy, points: NDArray[Any]) -> None:
        self._numbers, self.nodes_ = numbers, as_names(numbers)
        self.edges_, self.links_ = (
            distinct_edges(hierarchy.order[pairs], len(numbers))
            for pairs in (hierarchy.edges, hierarchy.links)
        )
        self.embedding_ = points

    def _check_additions(self, pairs: Integers, whole: Hierarchy, names: list[Any]) -> None:
        known = len(self.nodes_)
        old = pairs[(pairs < known).all(1)]
        unknown = old[~np.isin(old @ [known, 1], self.links_ @ [known, 1])]
        if len(unknown):
            raise ValueError(
                f"add: {tuple(names[node] for node in unknown[0])!r} is a new pair of two old "
                "nodes, which may not move; call fit with all the pairs"
            )
        not_below = np.append(pairs[pairs[:, 0] < known, 1], whole.order[whole.depth == 0])
        if self._arcs is not None and not_below.max() >= known:
            raise ValueError(
                f"add: in two dimensions a new node must lie below an old one and above none, "
                f"unlike {names[not_below.max()]!r}; call fit with all the pairs"
            )

    def _look_up(self, operation: str, children: Any, ancestors: Any) -> tuple[Integers, Integers]:
        self._require_fitted("embedding_")
        lower = look_up(operation, "children", children, self._numbers)
        upper = look_up(operation, "ancestors", ancestors, self._numbers)
        try:
            np.broadcast_shapes(lower.shape, upper.shape)
        except ValueError:
            raise ValueError(
                f"{operation}: children and ancestors must broadcast, got the shapes {lower.shape} "
                f"and {upper.shape}"
            ) from None
        return lower, upper

    def _space(self, nodes: Integers) -> Tensor:
        return to_unit_space(self.manifold_, torch.from_numpy(self.embedding_[nodes])).detach()

    def _entailment(self, children: Integers, ancestors: Integers) -> Floats:
        def score(lower: Integers, upper: Integers) -> Tensor:
            child, ancestor = self._space(lower), self._space(upper)
            if self._bounds is None:
                return outside_cone(child, ancestor, self.cone_width_)
            return outside_bounds(child, ancestor, torch.from_numpy(self._bounds[lower]))

        return in_chunks(score, children, ancestors)


@contextmanager
def _training_mode() -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        yield


def _last_radius(manifold: Manifold, dtype: torch.dtype) -> float:
    return float(manifold.max_radius(dtype) * manifold.c.detach().sqrt())


def _stored(placed: Placed, manifold: Manifold, dtype: torch.dtype) -> tuple[NDArray[Any], Placed]:
    """The manifold's points, and where they lie after rounding."""
    if beyond := int((UNIT.dist0(placed.space) > _last_radius(manifold, dtype)).sum()):
        warn_caller(
            f"{_NAME}: {beyond:,} points stop at the last radius of {manifold!r}, so edges may "
            "cross; take PoincareBall or Lorentz, or torch.float64"
        )
    points = from_unit_space(manifold, placed.space, dtype).detach()
    return as_array(points), placed._replace(space=to_unit_space(manifold, points).detach())


def _padded(rows: Floats, count: int) -> Floats:
    return np.pad(rows, ((0, count - len(rows)), (0, 0)), constant_values=np.nan)
