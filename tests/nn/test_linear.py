"""The linear layers, the MLRs and the maps."""

import pytest
import torch

import hypermath as hm
from hypermath.testing.models import Hyperboloid
from hypermath.testing.textbook import exact, mp

from ..support import F64, HYPERBOLIC, close, layer_and_input, tensor
from . import literal


@pytest.mark.parametrize("name", ["LorentzLinear", "LorentzLinear-normalize"])
def test_lorentz_linear_is_the_papers_layer(name, lorentz):
    layer, x = layer_and_input(name, lorentz)
    matrix = torch.cat([layer.time_weight[:, None], layer.weight], 1)
    space = literal.ambient(x.requires_grad_(), lorentz) @ matrix.T + layer.bias
    if layer.normalize:
        space = (
            layer.log_scale.exp()
            * space[:, :1].sigmoid()
            * torch.nn.functional.normalize(space[:, 1:])
        )
    literal.assert_same(layer(x), literal.point(space, 0.7), [x, *layer.parameters()], lorentz)


@pytest.mark.parametrize("name", ["LorentzPlaneLinear", "LorentzPlaneLinear-tanh"])
def test_the_plane_layer_is_the_papers(name, lorentz):
    layer, x = layer_and_input(name, lorentz)
    expected = literal.plane_linear(literal.ambient(x.requires_grad_(), lorentz), layer, 0.7)
    literal.assert_same(layer(x), expected, [x, *layer.parameters()], lorentz)


@pytest.mark.parametrize("bias", [False, True])
def test_the_plane_layers_coordinates_measure_distances(bias, lorentz):
    layer = hm.nn.LorentzPlaneLinear(3, 4, manifold=lorentz, bias=bias, dtype=F64)
    x, length = lorentz.random_normal(5, 3, dtype=F64), layer.weight.norm(dim=1)
    offsets = layer.bias.data.normal_() / length if bias else None
    distances = hm.nn.functional.lorentz_mlr(x, layer.weight, offsets, manifold=lorentz) / length
    close(lorentz.space(layer(x)), length * (0.7**0.5 * distances).sinh() / 0.7**0.5)


@pytest.mark.parametrize("activation", [None, torch.abs])
def test_a_plane_with_a_vanishing_normal_gives_points_and_gradients(activation, lorentz):
    layer = hm.nn.LorentzPlaneLinear(3, 2, activation, manifold=lorentz)
    layer.weight.data *= torch.tensor([[0], [1e-6]])
    layer.bias.data.fill_(0.5)
    y = layer(lorentz.from_euclidean(15 * torch.eye(3)))
    assert lorentz.check_point(y).all() and (lorentz.dist0(y) < 25).all()
    assert all(g.isfinite().all() for g in torch.autograd.grad(y.sum(), [*layer.parameters()]))


def test_the_plane_layer_names_a_wrong_activation(lorentz):
    for wrong in (True, torch.nn.ReLU):
        with pytest.raises(TypeError, match="LorentzPlaneLinear: activation must be a function"):
            hm.nn.LorentzPlaneLinear(3, 2, wrong, manifold=lorentz)


def test_poincare_layers_are_equations_21_and_22():
    ball, k = hm.PoincareBall(0.7), 0.7**0.5
    layer, x = layer_and_input("PoincareLinear", ball)
    norms, factor = layer.weight.norm(dim=1), 2 / (1 - 0.7 * x.square().sum(1, keepdim=True))
    offsets = 2 * k * layer.bias
    sinh = (1 - factor) * offsets.sinh() + k * factor * offsets.cosh() * (
        x @ layer.weight.T
    ) / norms
    logits = 2 * norms / k * sinh.asinh()
    close(hm.nn.functional.poincare_mlr(x, layer.weight, layer.bias, manifold=ball), logits)
    w = (k * logits).sinh() / k
    close(layer(x), w / (1 + (1 + 0.7 * w.square().sum(1, keepdim=True)).sqrt()))


def test_poincare_linear_keeps_its_direction_past_the_rim():
    ball = hm.PoincareBall()
    weight = torch.tensor([[900.0, 0], [-900.5, 0]])
    y = hm.nn.functional.poincare_linear(
        ball.from_euclidean(torch.tensor([1.0, 0])), weight, manifold=ball
    )
    assert ball.check_point(y)
    close(y[1] / y[0], -torch.e, 1e-3)


@pytest.mark.parametrize("offset", [0.0, -0.8, 5.0])
def test_the_logit_is_the_distance_to_the_hyperplane_found_by_search(offset):
    lorentz, geometry = hm.Lorentz(0.7, store_time=False), Hyperboloid(0.7)
    x = lorentz.mobius_add(
        lorentz.from_euclidean(torch.tensor([0.6, 0.8]) * offset), torch.tensor([0.9, -0.1])
    )
    logit = hm.nn.functional.lorentz_mlr(
        x, torch.tensor([[3.0, 4.0]]), torch.tensor([offset]), manifold=lorentz
    )
    foot = geometry.from_euclidean(exact([3, 4]) / 5 * float(torch.tensor(offset)))
    along = geometry.transp0(foot, exact([-4, 3]) / 5)

    def distance(t):
        return geometry.dist(exact(x.numpy()), geometry.expmap(foot, along * t))

    nearest = mp.findroot(
        lambda t: distance(t + 1e-20) - distance(t - 1e-20), (-3, 3), "anderson", tol=1e-60
    )
    assert logit.item() == pytest.approx(5 * float(distance(nearest)), rel=3e-7)


@pytest.mark.parametrize("c", [1, 0.05])
@pytest.mark.parametrize(
    ("model", "mlr"), [(hm.PoincareBall, hm.nn.PoincareMLR), (hm.Lorentz, hm.nn.LorentzMLR)]
)
def test_features_of_norm_50_train_in_float32(c, model, mlr):
    head = torch.nn.Sequential(hm.nn.ExpMap(model(c)), mlr(8, 3, manifold=model(c)))
    labels, optimizer = torch.arange(6) % 3, torch.optim.Adam(head.parameters(), 0.1)
    x = (50 * torch.nn.functional.normalize(torch.randn(6, 8))).requires_grad_()
    for _ in range(40):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(head(x), labels).backward()
        optimizer.step()
    assert head(x).argmax(1).equal(labels) and x.grad.isfinite().all() and x.grad.any()


@pytest.mark.parametrize("dtype", [torch.float32, F64], ids=str)
def test_max_norm_shortens_features_whose_squares_overflow(manifold, dtype):
    layer, v = hm.nn.ExpMap(manifold, max_norm=2), torch.tensor([0.6, 0.8], dtype=dtype)
    lengths = torch.finfo(dtype).max ** torch.tensor([[0.4], [0.6], [0.99]], dtype=dtype)
    close(layer(v * lengths), layer(2 * v).expand(3, -1), 4 * torch.finfo(dtype).eps)


def test_max_norm_is_a_distance_and_leaves_short_features_alone(manifold):
    x = hm.nn.ExpMap(manifold=manifold, max_norm=2)(tensor([[0, 0], [0.3, 0.4], [30, 40]]))
    close(hm.nn.LogMap(manifold=manifold)(x), [[0, 0], [0.3, 0.4], [1.2, 1.6]])
    maps = torch.randn(2, 3, 4, 5, dtype=F64)
    close(hm.nn.LogMap(manifold, dim=1)(hm.nn.ExpMap(manifold, dim=1)(maps)), maps)


def test_features_without_a_time_are_sent_to_expmap():
    with pytest.raises(ValueError, match=r"9 numbers, on axis -1, got shape \(5, 8\); .*ExpMap"):
        hm.nn.LorentzMLR(8, 3, manifold=hm.Lorentz())(torch.zeros(5, 8))


MLRS = [(hm.PoincareBall, hm.nn.PoincareMLR), (hm.Lorentz, hm.nn.LorentzMLR)]
BUSEMANN = [(model, hm.nn.BusemannMLR) for model in HYPERBOLIC.values()]


@pytest.mark.parametrize(("model", "mlr"), [*MLRS, *BUSEMANN])
def test_an_mlr_classifies_pixels(model, mlr):
    manifold = model(0.7)
    head = mlr(5, 3, manifold=manifold, dim=1)
    head.bias.data.normal_()
    rows = manifold.random_normal(2, 4, 5 + manifold.store_time, 5)  # as wide as its channels
    x = rows.movedim(-1, 1).contiguous()
    logits = head(x)
    assert logits.is_contiguous() and "dim=1" in repr(head)
    with hm.validate():
        close(head(x), logits, 1e-6)
    with pytest.raises(ValueError, match="has no axis dim=1"):
        head(rows[0, 0, 0])
    head.dim = -1
    close(logits, head(rows).movedim(-1, 1), 1e-6)


@pytest.mark.parametrize(
    ("model", "mlr"), [*MLRS, *BUSEMANN, (hm.PoincareBall, hm.nn.PoincareLinear)]
)
@pytest.mark.parametrize("bias", [False, True])
def test_a_few_points_without_a_gradient_get_the_results_of_a_batch(model, mlr, bias):
    manifold = model(0.7)
    layer, x = mlr(9, 7, bias, manifold=manifold), manifold.random_normal(4, 5, 9)
    for parameter in layer.parameters():
        parameter.data.normal_(std=0.3)
    expected = layer(x)
    with torch.no_grad():
        for place in ((0, 0), (1,), (slice(2), slice(3)), (slice(0),)):
            close(layer(x[place]), expected[place], 1e-6)


@pytest.mark.parametrize(("model", "mlr"), MLRS)
def test_float32_gradients_by_a_far_plane_and_by_c_lose_only_cosh_r(model, mlr):
    manifold, axis = model(learnable=True), torch.nn.functional.normalize(torch.randn(5), dim=0)
    head = mlr(5, 1, manifold=manifold)
    head.weight.data[0], head.bias.data[0] = axis, 6 if model is hm.Lorentz else 3
    x = manifold.mobius_add(manifold.from_euclidean(6 * axis), manifold.random_normal(20, 5) / 2)
    found = []
    for dtype in (torch.float32, F64):
        own = x.detach().to(dtype).requires_grad_()
        found.append(torch.autograd.grad(head.to(dtype)(own).sum(), [own, *head.parameters()]))
    for ours, wide in zip(*found, strict=True):
        assert (ours - wide).norm() <= 16 * 202 * torch.finfo(torch.float32).eps * wide.norm()
