"""First and second derivatives, of the kernels and of the plain formulas."""

import weakref

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.func import functional_call, grad, jacfwd, jacrev, vmap
from torch.utils.checkpoint import checkpoint

import hypermath as hm
from hypermath._engine.op import FEATURES, NUMBERS, REGISTRY

from ..routes import small_is_large
from ..support import ALL_PAIRS, F64, HYPERBOLIC, MODELS, arguments, cases, close, every, operation


class Call(torch.nn.Module):
    def __init__(self, manifold, name):
        super().__init__()
        self.manifold, self.name = manifold, name

    def forward(self, *inputs):
        return operation(self.manifold, self.name)(*inputs)


def with_curvature(model, name):
    """The operation as a function of a learnable c too, and its inputs."""
    module = Call(HYPERBOLIC[model](0.7, learnable=True).double(), name)
    inputs = [torch.zeros(1, dtype=F64), *arguments(module.manifold, name)]

    def function(raw, *rest):
        return functional_call(module, {"manifold.raw_c": raw}, rest)

    return function, [x.requires_grad_() for x in inputs]


@pytest.mark.parametrize(
    ("name", "model", "route"),
    [(*case, "kernel") for case in cases()]
    + [(*case, "tiles") for case in cases(ALL_PAIRS, MODELS)],
)
@pytest.mark.quick_for("dist", "expmap", "cdist")
def test_gradients_match_finite_differences(name, model, route):
    """Forward mode takes the plain formula."""
    function, inputs = with_curvature(model, name)
    with small_is_large(route == "tiles"):
        assert gradcheck(
            function, inputs, fast_mode=True, check_forward_ad=True, check_batched_grad=True
        )
        assert gradgradcheck(function, inputs, fast_mode=True)


@every(
    "dist dist2 dist0 expmap0 from_euclidean logmap0 to_euclidean expmap logmap transp".split(),  # noqa: SIM905
    MODELS,
)
@pytest.mark.parametrize("std", [0, 1e-9, 0.5, 3, 300])
def test_derived_gradients_equal_autograds(name, std, manifold):
    inputs = arguments(manifold, name, std=min(std, 3))
    if name.startswith(("exp", "from")):  # long enough to stop at the last radius
        inputs[-1] *= max(1, std / 3)
    inputs[0] = inputs[0][0]
    expected, pullback = torch.func.vjp(getattr(manifold, name), *inputs)
    weights, inputs = torch.randn_like(expected), [x.requires_grad_() for x in inputs]
    found = torch.autograd.grad(getattr(manifold, name)(*inputs), inputs, weights)
    torch.testing.assert_close(found, pullback(weights), rtol=1e-9, atol=1e-12)


@every()
@pytest.mark.quick_for("dist", "expmap", "cdist")
def test_func_transforms_give_second_derivatives(name, manifold, fast_paths):
    inputs = arguments(manifold, name)
    directions = [torch.randn_like(x) * 0.1 for x in inputs]

    def along(t):
        moved = [x + t * d for x, d in zip(inputs, directions, strict=True)]
        return operation(manifold, name)(*moved).sin().sum()

    times = torch.tensor([-1e-4, 0, 1e-4], dtype=F64)
    before, at, after = map(along, times)
    close(vmap(along)(times), torch.stack([before, at, after]))
    close(grad(along)(times[1]), (after - before) / 2e-4, 1e-5)
    for second in (jacfwd(jacfwd(along)), jacfwd(jacrev(along))):
        close(second(times[1]), (before - 2 * at + after) / 1e-8, 1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "from_euclidean",
        "to_euclidean",
        "dist2",
        "expmap",
        "logmap",
        "transp",
        "mobius_add",
        "centroid",
    ],
)
@pytest.mark.parametrize("at_origin", [True, False])
def test_derivatives_are_right_at_the_origin_and_between_equal_points(name, at_origin, manifold):
    x = arguments(manifold, "dist0", std=0 if at_origin else 0.5)[0]
    special = {
        "point": x,
        "vector": 0 * x,
        FEATURES.name: torch.zeros(3, 5),
        NUMBERS.name: torch.ones(3),
    }
    kinds = REGISTRY[name].arguments.values()
    inputs = [special[kind.name].to(F64, copy=True).requires_grad_() for kind in kinds]
    assert gradcheck(getattr(manifold, name), inputs, fast_mode=True)
    assert gradgradcheck(getattr(manifold, name), inputs, fast_mode=True)


def test_projection_is_smooth_where_it_passes_an_end(manifold):
    x, y = arguments(manifold, "dist")
    assert gradcheck(lambda p: manifold.project_to_geodesic(p, x, y), x.clone().requires_grad_())


@pytest.mark.parametrize("name", ["dist", "cdist"])
def test_distance_from_the_origin_has_its_gradient(name, manifold):
    inputs = [manifold.origin(3, 5, dtype=F64), arguments(manifold, "dist0")[0]]
    assert gradcheck(getattr(manifold, name), [x.requires_grad_() for x in inputs])


def test_kernels_survive_reuse_in_place_changes_and_checkpointing(manifold):
    x, y = (z.requires_grad_() for z in arguments(manifold, "logmap"))
    with hm.reference_mode():
        expected = torch.autograd.grad(2 * manifold.logmap(x[0], y).sum(), (x, y))
    results = (
        manifold.logmap(x[0], y).mul_(2),
        2 * checkpoint(manifold.logmap, x[0], y, use_reentrant=False),
    )
    for result in 2 * results:
        for found, wanted in zip(
            torch.autograd.grad(result.sum(), (x, y), retain_graph=True), expected, strict=True
        ):
            close(found, wanted)


def test_the_riemannian_gradient_of_a_distance_is_a_unit_vector(manifold):
    x, y = arguments(manifold, "dist")
    (gradient,) = torch.autograd.grad(manifold.dist(x.requires_grad_(), y).sum(), x)
    close(
        manifold.egrad2rgrad(x, gradient),
        -manifold.logmap(x, y) / manifold.dist(x, y, keepdim=True),
    )


def test_all_pairs_save_nothing_of_the_results_size():
    x, sizes = hm.Lorentz().random_normal(1000, 8).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()) or t, lambda t: t
    ):
        hm.Lorentz().cdist(x, x)
    assert sum(sizes) < 1000 * 1000 / 2


@pytest.mark.parametrize("name", ["dist", "expmap", "logmap", "transp", "mobius_add"])
def test_checkpointing_lets_go_of_an_operations_inputs(name, manifold):
    leaves, seen = [x.requires_grad_() for x in arguments(manifold, name)], []

    def block(*inputs):
        copies = [x * 1 for x in inputs]
        seen.extend(weakref.ref(x.untyped_storage()) for x in copies)
        return getattr(manifold, name)(*copies)

    result = checkpoint(block, *leaves, use_reentrant=False)
    assert result.requires_grad and [storage() for storage in seen] == [None] * len(leaves)


@pytest.mark.parametrize("name", ["dist", "expmap", "mobius_add", "cdist"])
def test_second_derivatives_under_saving_hooks(name, manifold, fast_paths):
    inputs = [x.requires_grad_() for x in arguments(manifold, name)]

    def penalty():
        result = getattr(manifold, name)(*inputs)
        return torch.autograd.grad(result.sum(), inputs[0], create_graph=True)[0].square().sum()

    expected = torch.autograd.grad(penalty(), inputs)
    with torch.autograd.graph.save_on_cpu():
        torch.testing.assert_close(torch.autograd.grad(penalty(), inputs), expected)


def test_inference_mode_builds_no_graph_even_with_grad_enabled(manifold):
    x, v = arguments(manifold, "expmap")
    expected = manifold.expmap(x.requires_grad_(), v)
    with torch.inference_mode(), torch.enable_grad():
        close(manifold.expmap(x, v), expected)


@pytest.mark.parametrize("radius", [1.0, 10.0, 19.0])
def test_the_slope_of_a_distance_along_an_axis_is_exact_in_float32(radius):
    lorentz = hm.Lorentz(0.37, store_time=False)
    x = lorentz.from_euclidean(torch.tensor([radius, 0.0]) / 0.37**0.5).requires_grad_()
    (slope,) = torch.autograd.grad(lorentz.dist(x, x.detach() * 0.999), x)
    expected = (1 + 0.37 * x[0].double() ** 2).rsqrt()
    assert abs(slope[0] / expected - 1) < 2e-7 and slope[1] == 0
