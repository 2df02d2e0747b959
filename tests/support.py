"""Inputs for every operation and layer, for the tests that sweep over all of them."""

from functools import partial

import pytest
import torch

import hypermath as hm
from hypermath._engine.op import ANGLES, COORDINATES, MATRIX, NUMBER, NUMBERS, REGISTRY

F64 = torch.float64
MODELS = {
    "ball": hm.PoincareBall,
    "lorentz": hm.Lorentz,
    "space": partial(hm.Lorentz, store_time=False),
}
"""The models that have formulas and layers of their own."""

HYPERBOLIC = MODELS | {"klein": hm.Klein, "half-space": hm.HalfSpace}

ON_MODELS = pytest.mark.parametrize("manifold", MODELS, indirect=True)
"""For a test that goes beyond Klein's last radius, or needs the origin to be zero."""

ALL_PAIRS = [name for name, op in REGISTRY.items() if op.pairs_of]

# The options that make a method run each of its operations, and return all of the result.
_OPTIONS = {"project_to_segment": {"segment": True}, "dist2plane": {"signed": True}}


def is_public(name):
    return hasattr(hm.Lorentz, REGISTRY[name].method)


def offers(manifold, name):
    method = REGISTRY[name].method
    if method == "minkowski_inner" and isinstance(manifold, hm.Lorentz):
        return manifold.store_time == (name == method)
    return hasattr(manifold, method) or not is_public(name)


def cases(names=REGISTRY, models=HYPERBOLIC):
    """Each operation with each model that offers it."""
    return [
        (name, model) for name in names for model in models if offers(HYPERBOLIC[model](), name)
    ]


def every(names=REGISTRY, models=HYPERBOLIC):
    """Run a test of ``name`` and ``manifold`` on all :func:`cases`."""
    return pytest.mark.parametrize(
        ("name", "manifold"), cases(names, models), indirect=["manifold"]
    )


def operation(manifold, name):
    """The operation as users reach it, as a function of its arguments in their declared order."""
    op = REGISTRY[name]
    if not is_public(name):
        return lambda *inputs: manifold._run(op, *inputs)
    method, options = getattr(manifold, op.method), _OPTIONS.get(name, {})
    return lambda *inputs: method(**dict(zip(op.arguments, inputs, strict=True)), **options)


def build_arguments(manifold, name, features, numbers):
    """Inputs by their kinds, from ``features()`` of shape (..., n) and ``numbers()`` (..., 1)."""
    given = {}
    with torch.no_grad():
        for key, kind in REGISTRY[name].arguments.items():
            if key == "k":
                given[key] = numbers().exp() / 10
            elif kind == NUMBER:
                given[key] = numbers()
            elif kind == NUMBERS:
                given[key] = numbers().squeeze(-1).exp()
            elif kind == ANGLES:
                angles = features()
                given[key] = angles[..., : angles.shape[-1] // 2].atan() * 2
            elif kind == MATRIX:
                n = features().shape[-1]
                given[key] = torch.linalg.qr(torch.arange(n * n).view(n, n).to(numbers()).sin()).Q
            elif kind.name == "features":
                given[key] = features()
            elif key == "gradient":
                given[key] = torch.nn.functional.pad(
                    features(), (int(manifold.store_time), 0), value=0.5
                )
            elif kind == COORDINATES:  # off the tangent space, or with a time that is off
                given[key] = manifold.from_euclidean(features()) * 0.9
            elif kind.name == "vector":
                v = torch.nn.functional.pad(features(), (int(manifold.store_time), 0))
                given[key] = v if kind.at is None else manifold.transp0(given[kind.at], v)
            else:
                given[key] = manifold.from_euclidean(features())
    return list(given.values())


def arguments(manifold, name, rows=3, n=5, std=0.5, dtype=F64):
    """Ordinary inputs for an operation."""
    generator = torch.Generator().manual_seed(1)

    def normal(width):
        return torch.randn(rows, width, generator=generator, dtype=F64) * std

    inputs = build_arguments(manifold, name, partial(normal, n), partial(normal, 1))
    return [x.to(dtype, copy=True) for x in inputs]


def value_and_gradients(manifold, name, inputs):
    """The result, and its gradients by the inputs and then a learnable c, for fixed weights."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = operation(manifold, name)(*inputs)
    weights = torch.arange(result.numel()).view_as(result).to(result).sin() + 0.5
    leaves = [*inputs, *manifold.parameters()]
    return result.detach(), torch.autograd.grad(result, leaves, weights, materialize_grads=True)


def layer_and_input(name, manifold, dtype=F64):
    """A layer with random weights, and a valid input for it."""
    make, shape = LAYERS[name]
    layer = make(manifold=manifold).to(dtype)
    with torch.no_grad():
        for key, parameter in layer.named_parameters():
            if "raw_c" not in key:
                parameter.add_(0.2 * torch.randn_like(parameter))
        x = 0.5 * torch.randn(shape, dtype=dtype)
        return layer, x if name == "ExpMap" else hm.nn.ExpMap(manifold, dim=1)(x)


class GraphConv(hm.nn.GraphConv):
    """On a ring, so that it takes one input as the other layers do."""

    def forward(self, x):
        nodes = torch.arange(x.shape[0], device=x.device)
        return super().forward(x, torch.stack([nodes, nodes.roll(1)]))


class LorentzMultiheadAttention(hm.nn.LorentzMultiheadAttention):
    def forward(self, x):
        return super().forward(x, x, x, need_weights=False, is_causal=True)[0]


class SelfAttention(hm.nn.LorentzMultiheadAttention):
    def forward(self, x):
        return super().forward(x, x, x)[0]


class LorentzTransformerDecoderLayer(hm.nn.LorentzTransformerDecoderLayer):
    def forward(self, x):
        return super().forward(x, x.roll(1, 0)[:2], tgt_is_causal=True)


class LorentzTransformerEncoder(hm.nn.LorentzTransformerEncoder):
    def __init__(self, *arguments, device=None, manifold, **options):
        options |= {"device": device, "manifold": manifold}
        super().__init__(hm.nn.LorentzTransformerEncoderLayer(*arguments, **options), 2)


class LorentzTransformerDecoder(hm.nn.LorentzTransformerDecoder):
    def __init__(self, *arguments, device=None, manifold):
        shared = {"device": device, "manifold": manifold}
        layer = hm.nn.LorentzTransformerDecoderLayer(*arguments, **shared)
        super().__init__(layer, 1, hm.nn.LorentzRMSNorm(arguments[0], **shared))

    def forward(self, x):
        return super().forward(x, x.roll(1, 0))


class LorentzLinearAttention(torch.nn.Module):
    def __init__(self, device=None, *, manifold):
        super().__init__()
        self.manifold = hm.nn.LorentzActivation(manifold=manifold).manifold  # checked as a layer's

    def forward(self, x):
        attend = partial(hm.nn.functional.lorentz_linear_attention, manifold=self.manifold)
        return attend(x, attend(x, x, x), x, is_causal=True)


class LorentzResidual(hm.nn.LorentzResidual):
    def forward(self, x):
        return super().forward(x, x.roll(1, 0))


MAP = (2, 3, 4, 4)
LAYERS = {
    "ExpMap": (partial(hm.nn.ExpMap, max_norm=0.8), (4, 3)),
    "LogMap": (hm.nn.LogMap, (4, 3)),
    "PoincareLinear": (partial(hm.nn.PoincareLinear, 3, 2), (4, 3)),
    "PoincareMLR": (partial(hm.nn.PoincareMLR, 3, 2), (4, 3)),
    "PoincareConv2d": (partial(hm.nn.PoincareConv2d, 3, 2, 3, 2, 1), MAP),
    "PoincareBatchNorm2d": (partial(hm.nn.PoincareBatchNorm2d, 3), (2, 3, 2, 2)),
    "LorentzLinear": (partial(hm.nn.LorentzLinear, 3, 2), (4, 3)),
    "LorentzLinear-normalize": (partial(hm.nn.LorentzLinear, 3, 2, normalize=True), (4, 3)),
    "LorentzMLR": (partial(hm.nn.LorentzMLR, 3, 2), (4, 3)),
    "LorentzPlaneLinear": (partial(hm.nn.LorentzPlaneLinear, 3, 2), (4, 3)),
    "LorentzPlaneLinear-tanh": (partial(hm.nn.LorentzPlaneLinear, 3, 2, torch.tanh), (4, 3)),
    "BusemannMLR": (partial(hm.nn.BusemannMLR, 3, 2), (4, 3)),
    "LorentzConv1d": (partial(hm.nn.LorentzConv1d, 3, 2, 2), (2, 3, 4)),
    "LorentzConv2d": (partial(hm.nn.LorentzConv2d, 3, 2, 3, 2, 1), MAP),
    "LorentzConvTranspose2d": (partial(hm.nn.LorentzConvTranspose2d, 3, 2, 2), (1, 3, 2, 2)),
    "LorentzBatchNorm1d": (partial(hm.nn.LorentzBatchNorm1d, 3), (4, 3)),
    "LorentzBatchNorm2d": (partial(hm.nn.LorentzBatchNorm2d, 3), (2, 3, 2, 2)),
    "LorentzActivation": (partial(hm.nn.LorentzActivation, torch.tanh), MAP),
    "LorentzAvgPool2d": (partial(hm.nn.LorentzAvgPool2d, 3, 2, 1), MAP),
    "LorentzAdaptiveAvgPool2d": (partial(hm.nn.LorentzAdaptiveAvgPool2d, 3), MAP),
    "LorentzFlatten": (hm.nn.LorentzFlatten, MAP),
    "LorentzUnflatten": (partial(hm.nn.LorentzUnflatten, 1, (2, 2)), (3, 4)),
    "LorentzLayerNorm": (partial(hm.nn.LorentzLayerNorm, 3), (4, 3)),
    "LorentzRMSNorm": (partial(hm.nn.LorentzRMSNorm, 3), (4, 3)),
    "LorentzResidual": (partial(LorentzResidual), (4, 3)),
    "LorentzMultiheadAttention": (
        partial(LorentzMultiheadAttention, 4, 2, add_bias_kv=True),
        (3, 4),
    ),
    "LorentzTransformerEncoderLayer": (
        partial(hm.nn.LorentzTransformerEncoderLayer, 4, 2, 5, 0.0, "gelu"),
        (3, 4),
    ),
    "LorentzTransformerDecoderLayer": (
        partial(LorentzTransformerDecoderLayer, 4, 2, 5, 0.0, "gelu", norm_first=True),
        (3, 4),
    ),
    "LorentzTransformerEncoder": (
        partial(LorentzTransformerEncoder, 4, 2, 5, 0.0, "gelu", num_kv_heads=1, rotary=True),
        (3, 4),
    ),
    "LorentzTransformerDecoder": (partial(LorentzTransformerDecoder, 4, 2, 5, 0.0, "gelu"), (3, 4)),
    "LorentzLinearAttention": (partial(LorentzLinearAttention), (4, 3)),
    "GraphConv": (partial(GraphConv, 3, 2), (4, 3)),
}
DEFAULT_LAYERS = LAYERS | {
    "ExpMap": (hm.nn.ExpMap, (4, 3)),
    "LorentzActivation": (hm.nn.LorentzActivation, MAP),
    "LorentzMultiheadAttention": (partial(SelfAttention, 8, 2), (12, 8)),
    "LorentzTransformerEncoderLayer": (
        partial(hm.nn.LorentzTransformerEncoderLayer, 8, 2),
        (12, 8),
    ),
    "LorentzTransformerDecoderLayer": (partial(LorentzTransformerDecoderLayer, 8, 2), (12, 8)),
    "LorentzTransformerEncoder": (partial(LorentzTransformerEncoder, 8, 2), (12, 8)),
    "LorentzTransformerDecoder": (partial(LorentzTransformerDecoder, 8, 2), (12, 8)),
}
"""With no arguments but sizes, so with dropout where that is the default."""

LAYER_CASES = [
    (name, model)
    for name in LAYERS
    for model in HYPERBOLIC
    if not name.startswith(("Lorentz", "Poincare"))
    or model in (["ball"] if "Poincare" in name else ["lorentz", "space"])
]


def tensor(values, dtype=F64):
    return torch.tensor(values, dtype=dtype)


def close(actual, expected, tolerance=1e-10):
    expected = torch.as_tensor(expected, dtype=actual.dtype, device=actual.device)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
