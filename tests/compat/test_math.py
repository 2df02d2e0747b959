"""Every function of geoopt's two ``math`` modules is equal here, or the manual says why not."""

import ast
import graphlib
import importlib
import inspect

import pytest
import torch

from hypermath.compat import geoopt as ours

from ..support import close
from ..test_layout import imports, parsed
from .test_walk import MANUAL, OPTIONS, check_takes_the_same, compare, flattened

CALLS = {
    "t": "tanh artanh arsinh tan_k artan_k sin_k arsin_k",
    "far": "tanh artanh arsinh project",
    "above_one": "arcosh",
    "x": "lambda_x dist0 logmap0 logmap0back antipode inv_sproj",
    "table": "lorentz_to_poincare",  # geoopt's needs two axes
    "u0": "expmap0",
    "raw": "project inner0 poincare_to_lorentz",
    "polar": "project_polar",
    "positive": "sproj",
    "x y": "dist logmap mobius_add mobius_sub mobius_coadd mobius_cosub",
    "x u": "expmap norm parallel_transport0back",
    "x raw": "egrad2rgrad project_u",
    "x u0": "parallel_transport0",
    "x u v": "inner",
    "x y u": "parallel_transport gyration dist2plane",
    "t x unit": "geodesic_unit",
    "t x y": "geodesic",
    "t x": "mobius_scalar_mul",
    "raw x": "mobius_pointwise_mul",
    "matrix x": "mobius_matvec",
    "sin x": "mobius_fn_apply mobiusify",
    "x sin sin": "mobius_fn_apply_chain",
    "x weights": "weighted_midpoint",
}
WITHOUT_A_POINT = {"norm": ["u"], "inner": ["raw u"]}

DIFFERENT = {
    "stereographic.math.inner": lambda k, options: "keepdim" not in options,
    "stereographic.math.weighted_midpoint": lambda k, options: "posweight" in options and k > 0,
    "lorentz.math.poincare_to_lorentz": lambda k, options: "eps" not in options,
    "lorentz.math.project_polar": lambda k, options: True,
}
"""The calls whose results differ, and that the manual must name."""


def modules(family):
    path = f"geoopt.manifolds.{family}.math"
    return importlib.import_module(f"hypermath.compat.{path}"), importlib.import_module(path)


def functions_of(module):
    """With the names of their arguments."""
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            yield node.name, [own.arg for own in node.args.args + node.args.kwonlyargs]


def inputs_on(module, family, k):
    generator = torch.Generator().manual_seed(1)
    leaf = (0.15 * torch.randn(7, 3, 3, 4, generator=generator)).requires_grad_()
    k = torch.tensor(k, requires_grad=True)
    x, y, u, v, u0 = leaf[:5]
    if family == "lorentz":
        x, y, origin = (module.project(own, k=k) for own in (x, y, 0 * x))
        u, v, u0 = (module.project_u(*own, k=k) for own in ((x, u), (x, v), (origin, u0)))
    raw, t = leaf[5], 2 * leaf[6, ..., :1]
    return [leaf, k], {
        **{"x": x, "y": y, "u": u, "v": v, "u0": u0, "raw": raw, "t": t, "sin": torch.sin},
        "unit": u / module.norm(u, keepdim=True) if family == "lorentz" else u,
        "table": x[0],
        "far": 60 * raw,
        "above_one": 1.01 + raw.square(),
        "positive": raw.exp(),
        "polar": torch.cat([torch.nn.functional.normalize(raw, dim=-1), t], -1),
        "matrix": leaf[6, 0],
        "weights": leaf[6, ..., 0].exp() * torch.tensor([1, -0.1, 2]),
    }


def outcome(module, name, taken, leaves, given, options):
    given = [x.clone() if isinstance(x, torch.Tensor) else x for x in given]  # geoopt overwrites
    function = getattr(module, name)
    if name == "mobiusify":
        return flattened(function(given[0])(given[1], k=leaves[1]), leaves)
    return flattened(
        function(*given, **{"k": leaves[1]} if "k" in taken else {}, **options), leaves
    )


@pytest.mark.quick_for("lorentz")
@pytest.mark.parametrize(
    ("family", "k"),
    [("stereographic", -1.3), ("stereographic", 0.0), ("stereographic", 0.8), ("lorentz", 2.5)],
)
def test_each_function_equals_geoopts_in_value_and_gradient(family, k):
    mine, reference = modules(family)
    sides = [(module, *inputs_on(module, family, k)) for module in (mine, reference)]
    for name, taken in functions_of(reference):
        if name == "abs_zero_grad" or name.endswith("_zero_taylor"):
            assert f"``{name}``" in MANUAL
            continue
        if k == 0 and name in ("sproj", "inv_sproj"):
            continue  # flat space is the projection of nothing
        if inspect.isfunction(getattr(mine, name)) and name != "inner":
            check_takes_the_same(getattr(mine, name), getattr(reference, name))
        calls = [arguments for arguments, names in CALLS.items() if name in names.split()]
        calls = WITHOUT_A_POINT.get(name, calls) if family == "lorentz" else calls
        assert calls, f"geoopt has a function {name} that this test does not call"
        label, known = f"{family}.math.{name}", OPTIONS | {"eps": 0.0}
        for arguments in calls:
            for options in [{}, *({key: known[key]} for key in taken if key in known)]:
                results = [
                    outcome(m, name, taken, leaves, map(given.get, arguments.split()), options)
                    for m, leaves, given in sides
                ]
                if label in DIFFERENT and DIFFERENT[label](k, options):
                    assert f"``{label}``" in MANUAL
                    with pytest.raises(AssertionError):
                        compare(*results)
                    continue
                try:
                    compare(*results)
                except AssertionError as error:
                    raise AssertionError(f"{label}({arguments}, {options})") from error


def test_polar_coordinates_are_geoopts_at_a_k_of_one():
    x, one = torch.tensor([0.6, 0.8, 2.0]), torch.tensor(1.0)
    close(*(module.project_polar(x, k=one) for module in modules("lorentz")))


def test_several_curvatures_broadcast_as_in_geoopt():
    x, k = 0.2 * torch.randn(3, 5, 4), torch.tensor([-1, 0, 2.0]).view(3, 1, 1).requires_grad_()

    def results(module):
        found = module.mobius_add(x, x.flip(1), k=k), module.dist0(x, k=k, keepdim=True)
        mean = module.weighted_midpoint(x, k=k, reducedim=[1], lincomb=True)
        return flattened([*found, mean, module.tan_k(x, k), module.sin_k(9 * x, k)], [k])

    mine, reference = modules("stereographic")
    compare(results(mine), results(reference))
    moved = mine.expmap0(x.movedim(-1, 0), k=k.movedim(-1, 0), dim=0)
    close(moved.movedim(0, -1), mine.expmap0(x, k=k))
    with pytest.raises(ValueError, match=r"k.unsqueeze\(-1\)"):
        mine.dist0(x, k=torch.ones(4))


def test_arcosh_of_a_gram_matrix_is_finite():
    lorentz, x = modules("lorentz")[0], ours.Lorentz().random_normal(100, 8).float()
    gram = -lorentz.inner(x[:, None], x).requires_grad_()
    assert (gram < 1).any()
    distances = lorentz.arcosh(gram)
    close(distances, lorentz.dist(x[:, None], x, k=1.0), 1e-3)
    assert torch.autograd.grad(distances.sum(), gram)[0].isfinite().all()


@pytest.mark.slow
def test_the_functions_compile_whole():
    (ball, _), (lorentz, _) = modules("stereographic"), modules("lorentz")

    def loss(v, k):
        return ball.dist0(ball.expmap0(v, k=-k), k=-k) + lorentz.dist0(lorentz.project(v, k=k), k=k)

    v, k = torch.randn(3, 4), torch.tensor(0.7, requires_grad=True)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    compare(flattened(compiled(v, k), [k]), flattened(loss(v, k), [k]))


def test_no_module_imports_one_that_imports_it():
    files = dict(parsed("hypermath/compat"))

    def file_of(path):
        found = [
            own
            for n in (1, 0)
            for own in (path[: len(path) - n], (*path[: len(path) - n], "__init__"))
        ]
        return [own for own in found if own in files][-1:]

    graph = {
        parts: {own for path in imports(parts, tree) for own in file_of(path)}
        for parts, tree in files.items()
    }
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()
