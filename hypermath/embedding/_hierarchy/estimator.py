"""The estimator that embeds a hierarchy, and answers questions about it."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..._core.arrays import Floats, Integers, RandomState, as_generator
from ..._core.checks import check_choice, check_count, check_positive
from ..._core.estimator import Estimator
from ..._core.modes import training_mode
from ..._core.trees import distinct_edges
from ...manifolds import Manifold
from ...manifolds._checks import model_for_points
from .adding import check_additions, extend
from .dag import Hierarchy, lies_below, read_hierarchy
from .entailment import fit_bounds, fit_cone_threshold, in_chunks, outside_bounds, outside_cone
from .names import as_names, look_up, read_pairs
from .objectives import CONE_WIDTH, OBJECTIVES
from .placing import Points, Storage, nearest_negatives, place, place_in_plane
from .training import Plan, State

_NAME = "HierarchyEmbedding"
_HALF_PLANES = 1e9  # a width at which every cone is one


class HierarchyEmbedding(Estimator):
    """Points for the nodes of a tree, a forest or any hierarchy without a cycle.

    In two dimensions, no two edges of a tree or a forest cross. More dimensions fit far better.
    Distances are not the lengths of paths; :class:`MDS` keeps those.

    Args:
        n_components: the dimension, at least 2.
        manifold: the model of ``embedding_``; the unit ball by default.
        objective: ``"distance"`` makes each node's ancestors its nearest points. ``"cones"`` puts
            each node into the entailment cones of its ancestors, and into no others.
        closure: whether training adds each ancestor's ancestors to the pairs. By default it does,
            but cones take a part of a closure as it is given, since the rest may be held out.
        epochs, lr: Adam's steps, each of which sees all pairs, and its peak rate.
        dtype: ``torch.float32`` or ``torch.float64``, for the stored points.
        compile: whether the loss runs under ``torch.compile``.
        verbose: whether to show a progress bar.

    Attributes:
        nodes_: the names, sorted if they can be. Those that :meth:`add` brings follow.
        embedding_: an array with a point of ``manifold_`` for each name.
        edges_: ``(E, 2)`` rows of a child and its parent, to draw.
        links_: ``(E, 2)`` rows of a node and an ancestor, as they were trained on.
        closure_: whether ``links_`` is the closure, and not just the given pairs.
        threshold_: the :meth:`entailment` under which the points call a node an ancestor.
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
        closure: bool | None = None,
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
        missing, or is the child itself, only names a node. A DataFrame is read the other way round
        if its headings say so in whole words, as "parent_id, id" and "class, subclass" do.

        Args:
            callback: gets a dictionary for ``torch.save`` after each epoch.
            resume: such a dictionary, from a fit of the same pairs and arguments, to go on from.
        """
        manifold = model_for_points(_NAME, self.manifold)
        check_count(_NAME, "n_components", self.n_components, 2)
        check_choice(_NAME, "objective", self.objective, OBJECTIVES)
        if self.dtype not in (torch.float32, torch.float64):
            raise ValueError(
                f"{_NAME}: dtype must be torch.float32 or torch.float64, got {self.dtype!r}"
            )
        if self.closure not in (None, True, False):
            raise ValueError(f"{_NAME}: closure must be True, False or None, got {self.closure!r}")
        rng, objective = as_generator(_NAME, self.random_state), OBJECTIVES[self.objective]
        closure = True if self.closure is None and not objective.transitive else self.closure
        plan = self._plan(rng)._replace(callback=callback, resume=resume)
        numbers, numbered = read_pairs(_NAME, pairs, {})
        if not len(numbered):
            raise ValueError(f"{_NAME}: pairs must hold a pair of two different names")
        hierarchy = read_hierarchy(_NAME, numbered, list(numbers), closure)
        storage, rows = Storage(manifold, self.dtype), np.argsort(hierarchy.order)
        bounds, width, threshold = None, CONE_WIDTH, 0.0
        with training_mode():
            if self.n_components == 2:
                placed = place_in_plane(hierarchy, objective, plan, storage.last_radius())
            else:
                unknown = torch.from_numpy(np.full((len(numbers), self.n_components), np.nan))
                placed = place(hierarchy, objective, plan, storage.last_radius(), unknown)
            points, placed = storage.store(placed)
            if self.objective == "distance":
                negatives = nearest_negatives(hierarchy, objective, placed, rng)
                bounds = fit_bounds(hierarchy, placed.space, negatives)[rows]
            elif placed.negatives is None:
                width = _HALF_PLANES
            elif hierarchy.closed:  # or else some negatives are ancestors, and would mislead
                threshold = fit_cone_threshold(hierarchy, placed.space, placed.negatives)
        self.manifold_, self.cone_width_, self.threshold_ = manifold, width, threshold
        self._objective, self._dtype, self.closure_ = self.objective, self.dtype, hierarchy.closed
        arcs = None if placed.arcs is None else placed.arcs[rows]
        self._keep(numbers, hierarchy, Points(points[rows], bounds, arcs))
        return self

    def add(self, pairs: Any) -> Self:
        """Place the new names among ``pairs``, below, between or above the old nodes, which stay.

        A new pair of two old nodes is refused, since neither may move. In two dimensions a new node
        must lie below an old one and above none, so that still no edges cross.

        >>> model = hm.embedding.HierarchyEmbedding(3, random_state=0, epochs=50)
        >>> model = model.fit([("cat", "mammal"), ("dog", "mammal")])
        >>> model.add([("puppy", "dog")]).is_ancestor("puppy", ["mammal", "cat"])
        array([ True, False])
        """
        self._require_fitted("embedding_")
        plan = self._plan(as_generator(_NAME, self.random_state))
        numbers, numbered = read_pairs("add", pairs, self._numbers)
        names, old = list(numbers), Points(self.embedding_, self._bounds, self._arcs)
        earlier = self.edges_ if self.closure_ else self.links_
        whole = read_hierarchy("add", np.concatenate([earlier, numbered]), names, self.closure_)
        check_additions(numbered, self.edges_, whole, names, old)
        if len(names) > len(self.nodes_):
            objective, storage = OBJECTIVES[self._objective], Storage(self.manifold_, self._dtype)
            with training_mode():
                extended = extend(old, whole, objective, plan, storage)
            self._keep(numbers, whole, extended)
        return self

    def entailment(self, children: Any, ancestors: Any) -> Floats:
        """A score for each pair of names, which broadcast. Lower is likelier to be an ancestor.

        Under ``"cones"`` it is the angle by which the child lies outside the ancestor's cone, over
        that cone's half-aperture, and negative inside. Under ``"distance"`` each node keeps two
        fitted lengths: how far from it, and how far from the origin, its ancestors lie. The score
        is the greater excess over these, at c = 1.

        >>> model = hm.embedding.HierarchyEmbedding(3, random_state=0, epochs=50)
        >>> model = model.fit([("cat", "mammal"), ("dog", "mammal")])
        >>> scores = model.entailment("cat", ["mammal", "dog"])
        >>> bool(scores[0] < model.threshold_ < scores[1])
        True
        """
        return self._entailment(*self._look_up("entailment", children, ancestors))[()]

    def is_ancestor(self, children: Any, ancestors: Any) -> NDArray[np.bool_]:
        """Whether each of ``ancestors`` lies above its child. The names broadcast.

        It is true for all that the given pairs imply, and false for their reverses and for a node
        and itself. The points answer for the rest: a pair's :meth:`entailment` must be under
        ``threshold_``, and under that of its reverse. They seldom find a parent that no path of
        the given pairs leads to.

        >>> model = hm.embedding.HierarchyEmbedding(3, random_state=0, epochs=50)
        >>> model = model.fit([("cat", "mammal"), ("dog", "mammal")])
        >>> model.is_ancestor(["cat", "mammal"], ["mammal", "cat"])
        array([ True, False])
        """
        lower, upper = self._look_up("is_ancestor", children, ancestors)
        scores = self._entailment(lower, upper)
        found = np.asarray(scores < self.threshold_)
        below, above = (nodes[found] for nodes in np.broadcast_arrays(lower, upper))
        is_reversed = lies_below(self.edges_, len(self.nodes_), above, below)
        is_likelier = scores[found] < self._entailment(above, below)
        found[found.copy()] = is_likelier & ~is_reversed & (below != above)
        return found | lies_below(self.edges_, len(self.nodes_), lower, upper)

    def _plan(self, rng: np.random.Generator) -> Plan:
        epochs, lr = check_count(_NAME, "epochs", self.epochs), check_positive(_NAME, "lr", self.lr)
        return Plan(epochs, lr, int(rng.integers(2**63)), self.verbose, self.compile)

    def _keep(self, numbers: dict[Any, int], hierarchy: Hierarchy, points: Points) -> None:
        self._numbers, self.nodes_ = numbers, as_names(numbers)
        self.edges_, self.links_ = (
            distinct_edges(hierarchy.order[pairs], len(numbers))
            for pairs in (hierarchy.edges, hierarchy.links)
        )
        self.embedding_, self._bounds, self._arcs = points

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

    def _entailment(self, children: Integers, ancestors: Integers) -> Floats:
        storage = Storage(self.manifold_, self._dtype)

        def score(lower: Integers, upper: Integers) -> Tensor:
            child, ancestor = (storage.space(self.embedding_[nodes]) for nodes in (lower, upper))
            if self._bounds is None:
                return outside_cone(child, ancestor, self.cone_width_)
            return outside_bounds(child, ancestor, torch.from_numpy(self._bounds[lower]))

        return in_chunks(score, children, ancestors)
