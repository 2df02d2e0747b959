"""The boundaries between the parts of the source."""

import ast
import importlib
import pickle
from pathlib import Path

import pytest

import hypermath as hm

ROOT = Path(__file__).parent.parent
SHARED = "_core", "_engine", "_geometry"
ORDER = [
    *SHARED,
    *("manifolds", "linalg", "neighbors", "stats", "optim", "distributions", "cluster"),
    *("decomposition", "nn", "embedding", "precision", "plot", "testing", "compat", "examples"),
    *("benchmarks", "__init__"),
]
NAMED_TUPLES = {"_asdict", "_replace", "_fields"}


def parsed(folder):
    for path in sorted((ROOT / folder).rglob("*.py")):
        parts = path.relative_to(ROOT).with_suffix("").parts
        yield parts, ast.parse(path.read_text(encoding="utf-8"))


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLES


def imports(parts, tree):
    """The full dotted path of each imported name, as a tuple."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = parts[: -node.level] if node.level else ()
            module = node.module.split(".") if node.module else ()
            yield from ((*start, *module, alias.name) for alias in node.names)


def own_names(trees):
    """The private names that these files define: functions, classes and attributes."""
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.id if isinstance(node, ast.Name) else node.attr


def intrusions(files):
    """Private names and attributes that a part takes from another part, or from torch.

    Within the library, private modules and the private half of a manifold are open to all parts.
    """
    groups, found = {}, []
    for parts, tree in files:
        groups.setdefault(parts[: 2 if parts[0] == "hypermath" else 1], []).append((parts, tree))
    of_manifolds = set(own_names(tree for _, tree in groups.get(("hypermath", "manifolds"), ())))
    for group, members in groups.items():
        in_library = group[0] == "hypermath"
        own = set(own_names(tree for _, tree in members)) | (of_manifolds if in_library else set())
        for parts, tree in members:
            for path in imports(parts, tree):
                names = path[-1:] if in_library and path[0] == "hypermath" else path
                if path[: len(group)] != group and any(map(is_private, names)):
                    found.append(("/".join(parts), ".".join(path)))
            for node in ast.walk(tree):
                if isinstance(node, ast.Attribute) and is_private(node.attr):
                    inherited = ast.unparse(node.value) in ("self", "super()")
                    if not (inherited or node.attr in own):
                        found.append(("/".join(parts), ast.unparse(node)))
    return found


def test_no_part_uses_anothers_private_names():
    files = [file for folder in ("hypermath", "examples", "benchmarks") for file in parsed(folder)]
    for_type_checkers = "hypermath/nn/_conv/lorentz", "nn.modules.conv._ConvNd"
    on_the_engine = "benchmarks/counting", "benchmarks/device"  # which is what they measure
    nested_arguments = "hypermath/_core/torch_private", "torch.utils._pytree"
    found = [own for own in intrusions(files) if own[0] not in on_the_engine]
    assert found == [nested_arguments, for_type_checkers]


@pytest.mark.parametrize(
    ("place", "code"),
    [
        ("hypermath/nn/_new", "from .._core.modes import _reference"),
        ("hypermath/nn/_new", "optimizer._own_state"),
        ("hypermath/_core/new", "torch._C._something()"),
        ("hypermath/optim/_new", "from torch.optim._functional import adam"),
        ("examples/new", "from hypermath._core.checks import check_count"),
        ("benchmarks/new", "from hypermath.manifolds._unit_curvature import UNIT"),
        ("benchmarks/new", "hm.cluster._ward.lorentz_ward_linkage(x)"),
    ],
)
def test_the_guard_sees_each_kind_of_intrusion(place, code):
    assert intrusions([(tuple(place.split("/")), ast.parse(code))])


def test_imports_point_one_way():
    for parts, tree in parsed("hypermath"):
        for path in imports(parts, tree):
            if path[0] == "hypermath" and path[1] != parts[1]:
                assert ORDER.index(path[1]) < ORDER.index(parts[1]), (parts, path)


def test_the_geometry_knows_only_the_algebras_of_the_engine():
    used = {
        path[2]
        for parts, tree in parsed("hypermath/_geometry")
        for path in imports(parts, tree)
        if path[:2] == ("hypermath", "_engine")
    }
    assert used == {"algebra", "gram"}


def untraceable(tree):
    """What the compiler of torch 2.9 cannot trace, which CI's release would let pass."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "zip":
            yield from (k for k in map(ast.unparse, node.keywords) if k == "strict=False")
        elif isinstance(node, ast.ClassDef) and "NamedTuple" in map(ast.unparse, node.bases):
            methods = (method for method in node.body if isinstance(method, ast.FunctionDef))
            yield from (m.name for m in methods if "property" in map(ast.unparse, m.decorator_list))


def test_the_formulas_keep_to_what_the_oldest_compiler_traces():
    faulty = "class P(NamedTuple):\n @property\n def time(self): zip(a, b, strict=False)"
    assert list(untraceable(ast.parse(faulty))) == ["time", "strict=False"]
    for folder in ("_engine", "_geometry", "manifolds"):
        for parts, tree in parsed(f"hypermath/{folder}"):
            assert not list(untraceable(tree)), parts


@pytest.mark.parametrize(
    "path",
    """manifolds._lorentz.Lorentz manifolds._poincare.PoincareBall manifolds._manifold.Manifold
    manifolds._klein.Klein manifolds._halfspace.HalfSpace manifolds._euclidean.Euclidean
    manifolds._stereographic.Stereographic
    manifolds._product.Product manifolds._riemannian.RiemannianManifold cluster._hyphc.HypHC
    decomposition._estimators.HoroPCA distributions._wrapped_normal.WrappedNormal
    nn._batchnorm.LorentzBatchNorm2d nn._conv.LorentzConv2d nn._embedding.Embedding
    nn._hyperplanes.LorentzMLR nn._linear.LorentzLinear nn._maps.ExpMap nn._pooling.LorentzAvgPool2d
    nn._space.LorentzFlatten optim._adam.RiemannianAdam optim._sgd.RiemannianSGD
    nn._gated.GatedMLR nn._upsample.LorentzUpsample nn._poincare_conv.PoincareConv2d
    embedding._diskmap.DiskMap embedding._hierarchy.HierarchyEmbedding embedding._mds.MDS
    cluster._kmeans.KMeans neighbors._index.Index examples.common.encoding.Encoding
    examples.clustering.estimator.HierarchicalAutoencoder examples.clustering.models.Autoencoder
    nn._busemann.BusemannMLR nn._plane_linear.LorentzPlaneLinear nn._hyperplanes.PoincareLinear
    nn._stand_in.StandIn nn._cache.Kept nn._rotary.Upcoming optim._holding._Parameters
    decomposition._estimators.BSA optim._parameter.ManifoldParameter""".split(),  # noqa: SIM905
)
def test_the_paths_that_stored_pickles_name_lead_to_their_classes(path):
    module, name = f"hypermath.{path}".rsplit(".", 1)
    assert isinstance(getattr(importlib.import_module(module), name), type)


def test_public_classes_name_their_public_packages():
    parts = [hm, *(getattr(hm, name) for name in hm.__all__ if name in ORDER)]
    for part in parts:
        for own in (getattr(part, name) for name in getattr(part, "__all__", ())):
            assert not isinstance(own, type) or own.__module__ in (part.__name__, "hypermath")
    assert b"._" not in pickle.dumps(hm.cluster.KMeans(2))
