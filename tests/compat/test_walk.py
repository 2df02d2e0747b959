"""Every public member of geoopt's manifolds is equal here, or the manual says why it is not."""

import inspect
from pathlib import Path

import pytest
import torch
from torch import Tensor, nn

from hypermath.compat import geoopt as ours

from ..peers import geoopt as theirs
from ..support import close
from .spaces import SPACES

MANUAL = (Path(__file__).parents[2] / "docs/migrating.rst").read_text(encoding="utf-8")

TOLERANCE = 1e-8
"""geoopt's own guards move its answers by up to about 1e-9."""

CALLS = {
    "x": "antipode dist0 inv_sproj lambda_x logmap0 logmap0back unpack_tensor pack_point "
    "check_point assert_check_point check_point_on_manifold assert_check_point_on_manifold",
    "raw": "projx inner0 expmap0 check_vector assert_check_vector check_point_on_manifold "
    "assert_check_point_on_manifold",
    "outside": "projx check_point_on_manifold assert_check_point_on_manifold",
    "positive": "sproj",
    "scalar": "check_point check_vector",
    "u0": "expmap0",
    "x y": "dist dist2 logmap mobius_add mobius_sub mobius_coadd mobius_cosub",
    "x u": "expmap retr proju norm inner component_inner transp0back check_vector_on_tangent "
    "assert_check_vector_on_tangent",
    "x raw": "expmap retr proju egrad2rgrad check_vector_on_tangent assert_check_vector_on_tangent",
    "x u0": "transp0",
    "x u v": "inner component_inner expmap_transp retr_transp transp_follow_expmap "
    "transp_follow_retr",
    "x y u": "transp gyration dist2plane",
    "t x unit": "geodesic_unit",
    "t x y": "geodesic",
    "t x": "mobius_scalar_mul",
    "raw x": "mobius_pointwise_mul",
    "matrix x": "mobius_matvec",
    "sin x": "mobius_fn_apply",
    "x sin sin": "mobius_fn_apply_chain",
    "x weights": "weighted_midpoint",
    "x zero": "take_submanifold_value",
    "size": "origin random random_normal random_combined wrapped_normal",
    "tagged tagged": "from_point",
}
"""The arguments that each method is called with. A method may have several rows."""

OPTIONS = {
    "keepdim": True,
    "project": False,
    "signed": True,
    "scaled": True,
    "lincomb": True,
    "posweight": True,
    "reducedim": [1],
    "reshape": False,
    "batch_dims": 1,
    "ok_point": True,
    "atol": 1e-3,
    "std": 0.3,
    "mean": 0.2,
}
"""Each is tried alone, on every method that takes it in geoopt."""

DIFFERENT = {
    "Stereographic.inner": lambda m, options: "keepdim" not in options,
    "Stereographic.weighted_midpoint": lambda m, options: "posweight" in options and m.k > 0,
    "Lorentz.random": lambda m, options: True,
    "ProductManifold.random": lambda m, options: "Lorentz" in m.name,
    "ProductManifold.random_combined": lambda m, options: "Lorentz" in m.name,
}
"""The calls whose results differ, and that the manual must name."""


def members(manifold):
    inherited = set(dir(nn.Module()))
    return [name for name in dir(manifold) if not name.startswith("_") and name not in inherited]


def calls_of(manifold, name):
    if isinstance(manifold, theirs.Lorentz) and name == "norm":
        return ["u"]
    if isinstance(manifold, theirs.ProductManifold) and name == "pack_point":
        return ["*parts"]
    calls = [arguments for arguments, names in CALLS.items() if name in names.split()]
    assert calls, f"geoopt has a method {name} that this test does not call"
    return calls


def inputs_on(lib, manifold, width):
    """Each library makes its own from the same numbers, so that gradients can be compared."""
    generator = torch.Generator().manual_seed(1)
    # Small, so that no step ends in geoopt's margin at the rim.
    leaf = (0.1 * torch.randn(7, 3, 3, width, generator=generator)).requires_grad_()
    x, origin = manifold.projx(leaf[0]), manifold.projx(0 * leaf[0])
    u = manifold.proju(x, leaf[2])
    return leaf, {
        "x": x,
        "y": manifold.projx(leaf[1]),
        "u": u,
        "v": manifold.proju(x, leaf[3]),
        "u0": manifold.proju(origin, leaf[4]),
        "unit": u / manifold.inner(x, u, keepdim=True).sqrt(),
        "raw": leaf[5],
        "outside": 60 * leaf[5],
        "positive": leaf[5].exp(),
        "t": 5 * leaf[6, ..., :1],
        "matrix": leaf[6, 0],
        "weights": leaf[6, ..., 0].exp() * torch.tensor([1, -0.1, 2]),
        "scalar": torch.ones(1),
        "sin": torch.sin,
        "zero": 0,
        "size": (2, 3, width),
        "tagged": lib.ManifoldTensor(x, manifold=manifold),
        "parts": manifold.unpack_tensor(x),
    }


def outcome(manifold, name, inputs, arguments, options):
    if arguments.startswith("*"):
        given = inputs[arguments[1:]]
    else:
        given = [inputs[key] for key in arguments.split()]
    if name == "wrapped_normal":
        options = options | {"mean": inputs["x"][0]}
    if name == "egrad2rgrad":  # geoopt's Lorentz overwrites it
        given[1] = given[1].clone()
    torch.manual_seed(2)
    try:
        return getattr(manifold, name)(*given, **options)
    except (ValueError, NotImplementedError) as error:
        return type(error)


def flattened(result, leaves):
    """Tensors with their gradients, and anything else in a form that both libraries share."""
    if isinstance(result, tuple | list | nn.ModuleList):
        return [item for part in result for item in flattened(part, leaves)]
    if isinstance(result, nn.Module):
        return [result.name, getattr(result, "shapes", None)]
    if not isinstance(result, Tensor):
        return [result]
    found = [type(result).__name__, result.detach()]
    if leaves and result.requires_grad:
        weights = torch.arange(result.numel()).view_as(result).sin() + 0.5
        found += torch.autograd.grad(result, leaves, weights, True, materialize_grads=True)
    return found


def compare(actual, expected):
    assert len(actual) == len(expected)
    for a, b in zip(actual, expected, strict=True):
        if isinstance(b, Tensor):
            assert a.dtype == b.dtype
            close(a, b, TOLERANCE)
        else:
            assert a == b


@pytest.mark.quick_for("ball-0.3", "lorentz-2.5", "flat-1", "product-lorentz")
@pytest.mark.parametrize("space", SPACES)
def test_each_member_equals_geoopts_in_value_and_gradient(space):
    make, width = SPACES[space]
    sides = []
    for lib in (ours, theirs):
        manifold = make(lib)
        leaf, inputs = inputs_on(lib, manifold, width)
        sides.append(
            (manifold, inputs, [leaf, *filter(lambda c: c.requires_grad, manifold.parameters())])
        )
    for name in members(reference := sides[1][0]):
        if not inspect.ismethod(method := getattr(reference, name)):
            compare(*(flattened(getattr(m, name), leaves) for m, _, leaves in sides))
            continue
        family = theirs.Stereographic if isinstance(reference, theirs.Stereographic) else None
        label = f"{(family or type(reference)).__name__}.{name}"
        taken = inspect.signature(method).parameters
        for arguments in calls_of(reference, name):
            for options in [{}, *({key: OPTIONS[key]} for key in taken if key in OPTIONS)]:
                if "project" in options and space.startswith("lorentz") and arguments == "raw":
                    continue  # geoopt's result is then no point
                results = [
                    flattened(outcome(m, name, inputs, arguments, options), leaves)
                    for m, inputs, leaves in sides
                ]
                if label in DIFFERENT and DIFFERENT[label](reference, options):
                    assert f"``{label}``" in MANUAL
                    with pytest.raises(AssertionError):
                        compare(*results)
                    continue
                try:
                    compare(*results)
                except AssertionError as error:
                    raise AssertionError(f"{label}({arguments}, {options})") from error


def check_takes_the_same(function, reference):
    mine, wanted = (inspect.signature(f).parameters for f in (function, reference))
    wanted = [p for p in wanted.values() if p.kind != p.VAR_KEYWORD]
    positional = [p.name for p in wanted if p.kind != p.KEYWORD_ONLY]
    assert list(mine)[: len(positional)] == positional, reference
    for p in wanted:
        unusable = reference.__name__ == "inner0" and p.name == "v"  # its None fails in geoopt
        assert mine[p.name].default == p.default or unusable, (reference, p.name)


@pytest.mark.parametrize(
    "space", ["ball", "exact-2", "either-0.7", "sphere-exact", "lorentz", "flat-0", "product"]
)
def test_each_method_takes_geoopts_arguments(space):
    mine, reference = (SPACES[space][0](lib) for lib in (ours, theirs))
    for name in ["__init__", *members(reference)]:
        if inspect.ismethod(getattr(reference, name)):
            check_takes_the_same(getattr(mine, name), getattr(reference, name))


@pytest.mark.parametrize("space", ["ball-0.3", "sphere-exact", "lorentz-2.5"])
@pytest.mark.parametrize("dim", [0, 1, -2])
def test_dim_is_the_same_as_moving_that_axis_last(space, dim):
    """Compared with our own ``dim=-1``, since many of geoopt's formulas overlook their ``dim``."""
    make, width = SPACES[space]
    manifold, reference, tried = make(ours), make(theirs), 0
    with torch.no_grad():
        inputs = inputs_on(ours, manifold, width)[1]
    moved = {
        key: x.movedim(-1, dim) if isinstance(x, Tensor) and x.dim() == 3 else x
        for key, x in inputs.items()
    }
    for name in members(reference):
        method = getattr(reference, name)
        taken = inspect.signature(method).parameters if inspect.ismethod(method) else {}
        for arguments in calls_of(reference, name) if "dim" in taken else ():
            keep = {"keepdim": True} if "keepdim" in taken else {}
            last = outcome(manifold, name, inputs, arguments, keep)
            there = outcome(manifold, name, moved, arguments, keep | {"dim": dim})
            pairs = zip(there, last, strict=True) if isinstance(last, tuple) else [(there, last)]
            for actual, expected in pairs:
                close(actual, expected.movedim(-1, dim), 1e-12)
            if keep:
                dropped = outcome(manifold, name, moved, arguments, {"dim": dim})
                close(dropped, outcome(manifold, name, inputs, arguments, {}), 1e-12)
            tried += 1
    assert tried > 20


@pytest.mark.parametrize("space", ["ball-0.3", "lorentz-2.5", "product"])
def test_a_tensors_methods_equal_geoopts(space):
    make, width = SPACES[space]
    names = set(dir(theirs.ManifoldParameter)) - set(dir(nn.Parameter))
    results = []
    for lib in (ours, theirs):
        with torch.no_grad():
            inputs = inputs_on(lib, make(lib), width)[1]
            x, y, u, v = (inputs[key] for key in ("tagged", "y", "u", "v"))
            given = {"logmap": [y], "transp": [y, u], "unpack_tensor": [], "proj_": []}
            found = [x.dist(y), x.dist(y, "g", keepdim=True), x.inner(u, v, keepdim=True), x + 1]
            for name in sorted(name for name in names - {"inner"} if not name.startswith("_")):
                usual = [u, v] if "transp" in name else [u]
                found.append(getattr(x, name)(*given.get(name, usual)))
        results.append(flattened(found, []))
    compare(*results)


MODULES = [
    "",
    "manifolds",
    "manifolds.base",
    "manifolds.product",
    "manifolds.stereographic",
    "manifolds.stereographic.manifold",
    "manifolds.stereographic.math",
    "manifolds.lorentz.math",
    "optim",
    "tensor",
    "utils",
]


@pytest.mark.parametrize("path", MODULES)
def test_each_class_and_function_is_there_or_names_its_alternative(path):
    mine, reference = ours, theirs
    for part in filter(None, path.split(".")):
        mine, reference = getattr(mine, part), getattr(reference, part)
    offered = [
        name
        for name, value in vars(reference).items()
        if (inspect.isclass(value) or inspect.isfunction(value))
        and value.__module__.startswith(reference.__name__)
        and not name.startswith("_")
    ]
    assert offered
    for name in offered:
        try:
            getattr(mine, name)
        except ImportError as error:
            assert str(error).partition(f"has no {name}; ")[2]
