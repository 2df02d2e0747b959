"""HierarchyEmbedding: what it learns, what it draws, and what it adds."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from scipy import sparse

import hypermath as hm
from hypermath.embedding import HierarchyEmbedding
from hypermath.embedding._hierarchy import dag, planar
from hypermath.embedding._hierarchy.negatives import Negatives
from hypermath.embedding._hierarchy.objectives import OBJECTIVES, products

from ..support import F64, close
from .hierarchies import answers, crossings, f1, random_tree, truth

BOTH = pytest.mark.parametrize("objective", OBJECTIVES)
DAG = random_tree(150, roots=3) + random_tree(150, seed=1)[10::25]
TREE = random_tree(60)
SHAPES = {
    "bushy": random_tree(200),
    "deep": random_tree(150, window=4),
    "forest": random_tree(100, roots=9),
    "broom": [(1, 0), (2, 1), *((i, 2) for i in range(3, 40))],
    "ladder": [(i, (i - 1) // 2 * 2) for i in range(1, 60)],
    "outgroup": [(1, 0), *((i, i // 2) for i in range(2, 128)), (128, 0), (129, 128)],
    "lopsided forest": [*random_tree(90), (91, 90), (92, 90)],
}


def fit(pairs, n=5, manifold=None, objective="distance", epochs=50, **options):
    return HierarchyEmbedding(n, manifold, objective, 0, epochs=epochs, **options).fit(pairs)


@pytest.fixture(scope="module", params=OBJECTIVES)
def fitted(request):
    return fit(DAG, objective=request.param, epochs=80)


def test_it_tells_ancestors_from_all_other_nodes(fitted):
    assert fitted.embedding_.dtype == np.float32 and fitted.embedding_.shape == (150, 5)
    assert np.array_equal(fitted.links_, np.argwhere(truth(DAG)))
    assert f1(answers(fitted), truth(DAG)) > 0.97
    x, ball = torch.from_numpy(fitted.embedding_).double(), fitted.manifold_
    if fitted.objective == "distance":
        assert hm.stats.mean_average_precision(x, fitted.links_, ball) > 0.97
    else:
        k = fitted.cone_width_
        scores = torch.from_numpy(fitted.entailment(fitted.nodes_[:, None], fitted.nodes_))
        close(
            scores.relu() * ball.cone_half_aperture(x, k), ball.cone_energy(x, x[:, None], k), 1e-7
        )


def test_the_mammals(data):
    pairs = [
        line.split("\t") for line in (data / "wordnet/mammal_closure.tsv").read_text().splitlines()
    ]
    model = HierarchyEmbedding(5, random_state=0).fit(pairs)
    assert hm.stats.mean_average_precision(model.embedding_, model.links_, model.manifold_) > 0.95


def test_by_default_cones_find_held_out_pairs_that_training_never_saw(monkeypatch):
    implied = [tuple(p) for p in np.argwhere(truth(DAG)).tolist() if tuple(p) not in DAG]
    given, held_out = DAG + implied[::2], implied[1::2]
    drawn, nearer = set(), Negatives.nearer

    def recorded(self, *arguments):
        negatives, order = nearer(self, *arguments), self.hierarchy.order
        drawn.update(zip(order.repeat(negatives.shape[1]), order[negatives.ravel()], strict=True))
        return negatives

    monkeypatch.setattr(Negatives, "nearer", recorded)
    monkeypatch.delattr(dag, "_close")
    model = fit(given, objective="cones", epochs=100)
    links = set(map(tuple, model.links_))
    assert not model.closure_ and links == {(u, v) for u, v in given if u != v}
    # No list shields the held-out pairs from being drawn as negatives.
    assert drawn & set(held_out) and not drawn & links
    assert answers(model)[tuple(np.transpose(held_out))].mean() > 0.9
    assert f1(answers(model), truth(DAG)) > 0.95


@pytest.mark.parametrize("closure", [None, False])
def test_cones_answer_for_all_ancestors_from_direct_edges(closure):
    model = fit(TREE, objective="cones", closure=closure, epochs=100)
    assert model.closure_ == (closure is None)
    assert f1(answers(model), truth(TREE)) >= (0.97 if closure is False else 1)


def test_a_part_of_a_closure_is_drawn_and_extended_by_its_direct_edges():
    model = fit([(1, 0), (2, 1), (3, 2), (4, 3), (4, 1), (2, 0)], objective="cones")
    assert model.edges_.tolist() == [[1, 0], [2, 1], [3, 2], [4, 3]] and len(model.links_) == 6
    model.add([(5, 2), (3, 0)])  # the second is no news, though it was never given
    assert np.array_equal(answers(model), truth([(1, 0), (2, 1), (3, 2), (4, 3), (5, 2)]))
    assert [4, 1] in model.links_.tolist()


@BOTH
@pytest.mark.parametrize("shape", SHAPES)
def test_in_the_plane_no_edges_cross_before_or_after_adding(shape, objective):
    pairs, rng = SHAPES[shape], np.random.default_rng(0)
    model = fit(pairs, 2, objective=objective, epochs=15, lr=3)
    for _ in range(2):
        count = len(model.nodes_)
        assert crossings(model.embedding_, model.edges_, model.manifold_) == 0
        more = [(i, int(rng.integers(i))) for i in range(count, count + 30)]
        model.add(more)
        pairs = pairs + more
    assert crossings(model.embedding_, model.edges_, model.manifold_) == 0
    if objective == "cones":
        assert np.array_equal(answers(model), truth(pairs))


@pytest.mark.parametrize("shape", ["outgroup", "lopsided forest"])
def test_in_the_plane_a_subtree_with_most_nodes_gets_most_of_the_rim(shape):
    model = fit(SHAPES[shape], 2, epochs=15)
    leaves = np.setdiff1d(np.arange(len(model.nodes_) - 3), model.edges_[:, 1])
    angles = np.sort(np.arctan2(*model.embedding_[leaves].T))
    assert np.diff(angles, append=angles[0] + 2 * np.pi).max() < np.pi / 3


@pytest.mark.parametrize("shape", SHAPES)
def test_no_value_of_the_parameters_tangles_the_plane(shape):
    pairs = np.array(SHAPES[shape])
    hierarchy = dag.read_hierarchy("fit", pairs, range(pairs.max() + 1), closure=True)
    layout, generator = planar.Sectors(hierarchy, 16, True), torch.Generator().manual_seed(0)
    for parameter in layout.parameters():
        parameter.detach().normal_(0, 30, generator=generator)
    layout.keep_in_bounds()
    direction, level = (x.detach() for x in layout())
    x, lorentz = (direction * level.exp()[:, None]).float(), hm.Lorentz(store_time=False)
    assert crossings(x, hierarchy.edges, lorentz) == 0
    assert crossings(x, hierarchy.edges[:, :1] + [0, -2], lorentz) > 0  # other edges would


def test_new_nodes_join_below_between_and_above_and_the_old_ones_stay(fitted):
    model, leaf = pickle.loads(pickle.dumps(fitted)), 149
    child, parent = DAG[40]
    model.add([(150, leaf), (151, leaf), (152, 150), (153, 4), (child, 154), (154, parent)])
    model.add([(0, 155), (157, 156)])
    assert np.array_equal(model.embedding_[:150], fitted.embedding_)
    assert np.array_equal(model.nodes_, np.arange(158)) and model.embedding_.dtype == np.float32
    found, expected = answers(model), np.zeros((158, 158), bool)
    expected[tuple(model.links_.T)] = True
    assert expected[152, 150] and expected[child, 154] and expected[:, 155].sum() > 10
    assert f1(found[150:], expected[150:]) > 0.9 and f1(found[:, 150:], expected[:, 150:]) > 0.9
    assert not found[150, 151] and not found[151, 150] and not found[leaf, 150]


@pytest.mark.parametrize("n", [2, 3])
def test_additions_that_use_up_the_room_are_refused(n):
    model = fit([(1, 0)], n, objective="cones", epochs=2).add([(2, 1)]).add([(3, 2)])
    with pytest.raises(ValueError, match="used up the room"):
        for node in range(4, 20):
            model.add([(node, node - 1)])
    assert len(model.nodes_) == len(model.embedding_) == node


def test_a_refused_addition_changes_nothing(fitted):
    model = copy.deepcopy(fitted)
    with pytest.raises(ValueError, match=r"\(148, 149\) is a new pair of two old nodes"):
        model.add([("new", 0), (148, 149)])
    with pytest.raises(ValueError, match=r"cycle.*'new'"):
        model.add([("new", DAG[9][0]), (DAG[9][1], "new")])
    model.add(model.links_).add([])
    assert np.array_equal(model.nodes_, fitted.nodes_)
    assert np.array_equal(answers(model), answers(fitted))
    with pytest.raises(ValueError, match=r"in two dimensions.*'top'"):
        fit(TREE, 2, objective="cones").add([(0, "top")])


@BOTH
@pytest.mark.parametrize(
    "manifold", [hm.Lorentz(0.3, learnable=True), hm.Klein(2.0), hm.HalfSpace()], ids=repr
)
def test_any_model_and_curvature(manifold, objective):
    model = fit(TREE, 4, manifold, objective, epochs=25).add([(60, 59)])
    assert manifold.check_point(torch.from_numpy(model.embedding_)).all()
    assert f1(answers(model), truth([*TREE, (60, 59)])) > 0.95


def test_the_points_keep_their_c_when_a_learnable_one_moves_on():
    ball = hm.PoincareBall(learnable=True)
    model = fit(TREE, 2, ball, "cones")
    ball.raw_c.detach().sub_(1)
    assert np.array_equal(answers(model), truth(TREE))


def test_a_model_too_small_for_the_drawing_is_refused():
    with pytest.raises(ValueError, match="stop at the last radius of Klein"):
        fit([(i, 0) for i in range(1, 5000)], 2, hm.Klein(), "cones")


@pytest.mark.parametrize("n", [2, 3])
def test_a_fit_resumes_to_the_same_points(n):
    states, file = [], io.BytesIO()
    model = HierarchyEmbedding(n, random_state=1, epochs=9, dtype=F64)
    whole = model.fit(TREE, callback=states.append).embedding_
    torch.save(states[4], file)
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert whole.dtype == np.float64
    assert np.array_equal(model.fit(TREE, resume=state).embedding_, whole)
    with pytest.raises(ValueError, match="other pairs or arguments"):
        model.fit(random_tree(60, seed=1), resume=state)


def test_torchs_state_neither_matters_nor_changes():
    expected, state = fit(TREE, epochs=3).embedding_, torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        model = fit(TREE, epochs=3)
    assert np.array_equal(model.embedding_, expected) and torch.equal(torch.get_rng_state(), state)


def test_the_products_and_their_gradient():
    left, right = torch.randn(2, 5, 3, dtype=F64, requires_grad=True)
    nodes, others = torch.randint(5, (2, 30))
    close(products(left, right, nodes, others), (left[nodes] * right[others]).sum(1))
    assert torch.autograd.gradcheck(products, (left, right, nodes, others))


def test_the_objectives_agree_with_the_public_operations():
    space = hm.Lorentz(store_time=False)
    direction = torch.nn.functional.normalize(torch.randn(40, 3, dtype=F64) + 3)
    level = torch.linspace(-0.3, 4, 40, dtype=F64)
    nodes, others = torch.tril_indices(40, 40, -1)
    for name, objective in OBJECTIVES.items():
        x = direction * objective.sinh_radius(level)[:, None]
        close(objective.level(x.norm(dim=1)), level, 1e-9)
        farness = objective.farness(direction, level, nodes, others)
        if name == "distance":
            close(farness, (space.dist(x[nodes], x[others]).cosh() - 1).log().float(), 1e-5)
        else:
            inside = space.cone_energy(x[others], x[nodes]) == 0
            assert torch.equal(farness < 0, inside) and 0.1 < inside.float().mean() < 0.9


def test_the_ranking_loss_by_hand():
    ball, links = (
        hm.PoincareBall(4.0),
        sparse.coo_array(([1, 1, 1], ([0, 0, 3], [1, 2, 0])), (5, 5)),
    )
    x = ball.random_normal(5, 3, dtype=F64)
    weights = (-3 * 2 * ball.cdist(x)).exp()
    terms = [(0, 1, [3, 4]), (0, 2, [3, 4]), (3, 0, [1, 2, 4])]
    expected = sum((weights[u, rest].sum() / weights[u, v]).log1p() for u, v, rest in terms) / 3
    close(
        hm.embedding.ranking_loss(x.__getitem__, torch.arange(5), links, ball, sharpness=3),
        expected,
    )
    assert hm.embedding.ranking_loss(x.__getitem__, torch.tensor([4]), links, ball) == 0
    with pytest.raises(TypeError, match="square SciPy sparse array, got ndarray"):
        hm.embedding.ranking_loss(x.__getitem__, torch.arange(5), links.toarray(), ball)
    with pytest.raises(ValueError, match="must index the 5 rows"):
        hm.embedding.ranking_loss(x.__getitem__, torch.tensor([-1]), links, ball)


def test_the_ranking_loss_takes_half_precision():
    ball, links = hm.PoincareBall(), sparse.csr_array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    points = torch.tensor([[0.0], [0.5], [-0.5]], dtype=torch.float16)
    close(
        hm.embedding.ranking_loss(points.__getitem__, torch.tensor([0]), links, ball),
        np.log(2),
        3e-3,
    )
