"""Each of torch's calls either means in a fused function what it means outside, or is refused."""

import math
import re

import pytest
import torch
from torch.nn import functional

import hypermath as hm
from hypermath._engine.tracing.traced import CALLS

from .support import BF16, F16, F32, F64, agrees, normal

# x and y have the shape (5, 6) and p lies in (0, 1). m and k are masks, and i holds integers.
UNARY = """abs absolute neg negative positive square reciprocal rsqrt sqrt sign sgn ceil floor round
trunc fix exp exp2 expm1 log log2 log10 log1p sinh cosh tanh asinh arcsinh atanh arctanh sin cos tan
atan arctan asin arcsin acos arccos sigmoid erf erfc relu deg2rad rad2deg isnan isinf isfinite
signbit logical_not nan_to_num clone detach zeros_like ones_like"""
BINARY = """add sub subtract rsub mul multiply div divide true_divide hypot atan2 arctan2 copysign
logaddexp maximum minimum max min gt greater ge greater_equal lt less le less_equal eq ne not_equal
logical_and logical_or logical_xor xlogy"""
ACTIVATIONS = """relu relu6 leaky_relu hardtanh hardsigmoid hardswish softplus softsign logsigmoid
silu mish elu celu selu gelu tanhshrink"""
OTHERS = """
2.5 + x, 2.5 - x, 2.5 * x, 2.5 / x, 2.5 ** x, x / 3, -x, +x, x == y, x != y, x <= 0, 0.5 > x
x ** 2, x ** -3, p ** 0.5, p ** -0.5, p ** 1.5, p ** 0.3, p ** y, x ** 9, torch.pow(2, exponent=x)
x.add(y, alpha=0.3), x.sub(other=y, alpha=2), torch.rsub(x, y, alpha=3), x.__rdiv__(y)
x.addcmul(tensor1=y, tensor2=p, value=0.3), torch.addcdiv(x, tensor1=y, tensor2=p, value=2)
x.lerp(end=y, weight=p), x.lerp(y, 0.3), torch.acosh(p + 1), torch.arccosh(p + 1), p.logit(eps=0.2)
torch.special.expit(x), torch.special.logit(p), torch.special.xlogy(x, p), torch.special.erf(x)
torch.special.erfc(x), torch.special.exp2(x), torch.special.expm1(x), torch.special.log1p(p)
x.clamp(-0.3, 0.4), x.clip(max=p), x.clamp(min=y, max=p), x.clamp_min(min=0.1), x.clamp_max(max=p)
F.threshold(x, 0.2, 3.0), torch.threshold(x, threshold=0.2, value=3.0)
F.gelu(x, approximate='tanh'), torch.linalg.vecdot(x, y), torch.is_floating_point(x) * x
F.softplus(x, beta=3, threshold=2), F.elu(x, alpha=0.3), F.celu(x, 0.5), F.leaky_relu(x, 0.3)
F.dropout(x, training=False) * 2, F.dropout(x, 0.0) * 2, F.hardtanh(x, -0.2, 0.3)
torch.where(m, x, y), torch.where(m, input=x, other=0.5), torch.where(condition=m, input=x, other=y)
x.where(m, other=y), x.masked_fill(mask=m, value=-math.inf), x * m, torch.where(m, 1.5, 2.5)
m & k, m | k, m ^ k, ~m, True & m, False | m, True ^ m, m + k, m * k, m.masked_fill(k, True)
m.bitwise_and(k), m.bitwise_or(other=k), m.bitwise_xor(k), m.bitwise_not(), torch.max(m, k)
i + 1, 2 - i, i * m, m + 1, i / 2, i * 0.5, i ** 2, 2 ** i.abs(), -i, i.clamp(0, 2), i.exp(), i * x
torch.where(m, 1, 0), torch.where(m, i, 7), i.int() * 2, i.masked_fill(m, 3), i.relu(), i.round()
x.sum(-1), x.sum(axis=1, keepdims=True), x.mean(dim=[-1]), m.sum(-1)
x.detach().sum(-1, dtype=torch.int64), torch.logit(input=p)
x.norm(dim=-1), x.norm(p=1, dim=1, keepdim=True), torch.norm(input=x, dim=-1), m.any(-1), m.all(1)
torch.linalg.norm(x, dim=-1), torch.linalg.vector_norm(x=x, ord=1, dim=-1)
F.normalize(x), F.normalize(x, p=1, dim=-1), F.cosine_similarity(x, y), x.mean(-1, True).squeeze()
x[..., 0], x[:, -1], x[..., 1:], x[:, -4:-1], x[..., 2:2].detach(), x[..., None]
x.sum(1)[:, None] * y
x.narrow(dim=-1, start=-5, length=2), x.select(dim=1, index=2), x.chunk(chunks=4, dim=-1)
x.split(4, -1), torch.split(x, [1, 5], dim=1), x.split_with_sizes(split_sizes=[2, 4], dim=-1)
x.unbind(-1), torch.stack([x, y], -1), torch.stack(tensors=[x.sum(1), y[:, 0]], dim=1)
torch.cat([x, m, y[:, :1]], -1)
torch.concat([x, y], dim=1) * torch.concatenate([p[:, 1:], y, x[:, :1]], axis=1)
x.unsqueeze(dim=2).squeeze(dim=2), x[:, :1].expand(-1, 9).sum(-1), x[:, :1].expand_as(other=y)
x.expand(size=(2, 5, 6)), torch.broadcast_to(x, (2, 5, 6)), torch.broadcast_tensors(x[:, :1], y)
F.pad(x, (1, 2), value=0.5), F.pad(x, (0, 1)).sum(-1), x.new_full((6,), 0.3) * x, x.new_ones(5, 6)
x.new_zeros((5,)), torch.full_like(x, 0.3), torch.full_like(i, 2.7) * x, torch.zeros_like(x.sum(1))
x.float(), x.double() * 2, x.half(), x.bfloat16(), (x * 3).long(), (x * 3).int() * y, x.bool()
x.to(torch.float32), m.to(x), m.type_as(x), x.type(torch.float32), x.contiguous().cpu() * 2
x * x.size(1) / x.numel() * len(x) * x.size()[0] * x.ndim * x.is_complex()
(x * 2).add_(y).mul_(3).relu_(), F.relu(x * 2, inplace=True), (x > 0).__iand__(m), (x * 2).pow_(2)
"""
CASES = [
    *(f"torch.{name}(input=x)" for name in UNARY.split()),
    *(f"torch.{name}(input=x, other=y)" for name in BINARY.split()),
    *(f"F.{name}(4 * x)" for name in ACTIVATIONS.split()),
    *OTHERS.strip().splitlines(),
]


def function(code):
    return eval(f"lambda x, y, p, m, k, i: ({code})", globals() | {"F": functional})


def inputs(dtype=F64):
    x, y, p = normal(5, 6, dtype=dtype), normal(5, 6, dtype=dtype), torch.rand(5, 6).to(dtype)
    return x, y, p, *(torch.rand(2, 5, 6) < 0.5), torch.randint(-5, 5, (5, 6))


@pytest.mark.parametrize("code", CASES)
def test_a_call_gives_torchs_values_gradients_and_dtypes(code):
    rough = re.search(r"half|float32|i\.exp|hardsigmoid", code)  # torch takes 1/6 in float32
    agrees(function(code), *inputs(), tolerance=1e-6 if rough else 1e-11)


def test_the_cases_cover_the_table(monkeypatch):
    seen = set()

    def noting(name, call):
        return lambda *args, **kwargs: seen.add(name) or call(*args, **kwargs)

    for name, call in CALLS.items():
        monkeypatch.setitem(CALLS, name, noting(name, call))
    for code in CASES:
        hm.fuse(lambda *own, code=code: function(code)(*own) is None)(*inputs())
    assert not [name for name in CALLS if name not in seen and not name.startswith("__")]


@pytest.mark.parametrize(("first", "second"), [(F16, BF16), (F32, F64), (F16, F16), (BF16, F32)])
def test_dtypes_are_promoted_as_in_torch(first, second):
    def dtypes(x, y, p, m, k, i, number):
        results = [function(code)(x, y, p, m, k, i) for code in ("x * y", "x * 2.5", "x * i")]
        results += [x * number, i * number, torch.cat([x, y], -1), x.masked_fill(m, number)]
        results += [torch.where(m, x, number), x.sum(-1) + number, x.clone().add_(y)]
        return [x.dtype for x in results]

    x, y, *others = inputs(first)
    given = x, y.to(second), *others, torch.tensor(0.5, dtype=second)
    assert hm.fuse(dtypes)(*given) == dtypes(*given)


EDGES = torch.tensor([0.0, 1, -1, 3, 6, 1e-5, -1000, math.inf, -math.inf, math.nan], dtype=F64)


@pytest.mark.parametrize(
    "name", ["logaddexp", "maximum", "minimum", "pow", "xlogy", "atan2", "copysign", "div"]
)
def test_pairs_of_special_values(name):
    call, both = getattr(torch, name), (EDGES[:, None], EDGES)
    torch.testing.assert_close(
        hm.fuse(call)(*both), call(*both), rtol=1e-14, atol=0, equal_nan=True
    )


@pytest.mark.parametrize(
    "code",
    [
        "x.abs() ** 1.5, x.abs(), x.relu(), F.hardtanh(x), F.relu6(x), F.elu(x), F.logsigmoid(x)",
        "torch.maximum(x, y), torch.logaddexp(x, y), F.leaky_relu(x), x[..., None].norm(dim=-1)",
    ],
)
def test_slopes_at_kinks_and_ties(code):
    x = EDGES[:5]
    agrees(function(code), x, *[x] * 5)


def test_whole_results_are_exact():
    x = torch.arange(1.0, 2000)
    assert torch.equal(hm.fuse(lambda x: (x * 49 / 49.0).floor())(x), x)
    k = torch.arange(-20, 21, dtype=F64)
    assert torch.equal(hm.fuse(torch.log2)(2**k), k)
    assert torch.equal(hm.fuse(torch.log10)(10 ** k[20:]), k[20:])


@pytest.mark.parametrize("dtype", [F16, F32])
def test_a_stored_number_equals_the_python_number(dtype):
    labels = torch.tensor([0.1, 0.7, 0.9], dtype=dtype)
    agrees(lambda x: (x == 0.1, x >= 0.7, x < 0.9, x.clamp(max=0.3) == 0.3), labels)


def test_a_sum_keeps_its_width_when_its_terms_lose_their_coordinates():
    agrees(lambda x, s: (x - x.detach() + s).sum(-1), normal(5, 6), normal(5, 1))


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: -grad)


ball = hm.PoincareBall()
REFUSED = {
    "x.sum(0)": "sum",
    "x.sum()": "sum",
    "x.mean()": "mean",
    "x.sum(-1).mean()": "mean",
    "x.sum(-1).sum(-1)": "sum",
    "x.norm()": "norm",
    "x.norm(p=3, dim=-1)": "norm",
    "F.normalize(x, dim=0)": "normalize",
    "x.max()": "max",
    "x.max(-1)": "max",
    "x @ torch.ones(6, 2)": "matmul",
    "F.linear(x, y)": "linear",
    "torch.cdist(x, y)": "cdist",
    "ball.cdist(x, y)": "cdist",
    "hm.Euclidean().cdist(x, y)": "cdist",
    "ball.centroid(x)": "centroid",
    "ball.aggregate(p[:, :5], x)": "aggregate",
    "ball.mobius_matvec(y, x)": "mobius_matvec",
    "ball.pairwise_lca_depth(x, y)": "pairwise_lca_depth",
    "x.sort()": "sort",
    "x.cumsum(-1)": "cumsum",
    "x.softmax(-1)": "softmax",
    "x.flip(0)": "flip",
    "x.sinc()": "sinc",
    "x.T": "T",
    "x.data": "data",
    "x.view(6, 5)": "view",
    "x[0]": "indexing",
    "x[1:]": "indexing",
    "x[m]": "indexing",
    "x[:, ::2]": "indexing",
    "x[:, None]": "indexing",
    "x.sum(-1)[1:]": "indexing",
    "torch.ones(9)[i]": "indexing",
    "(x * 2).__setitem__(m, 0)": "assignment",
    "x.split(2)": "split",
    "list(x)": "unbind",
    "torch.cat([x, y])": "cat",
    "torch.stack([x, y])": "stack",
    "F.pad(x, (0, 0, 1, 0))": "pad",
    "x[:, 0].item()": "item",
    "float(x)": "float",
    "x.tolist()": "tolist",
    "x.numpy()": "numpy",
    "x if x > 0 else y": "bool",
    "torch.where(m)": "where",
    "F.dropout(x)": "dropout",
    "torch.randn_like(x)": "randn_like",
    "x.round(decimals=2)": "round",
    "x.div(y, rounding_mode='floor')": "div",
    "i & 3": "and",
    "~i": "invert",
    "i.to(torch.uint8) + 200": "add",
    "x.to(torch.complex64)": "to",
    "x.to('meta')": "to",
    "x.add_(1)": "add_",
    "(x * 2)[:, 1:].add_(1)": "add_",
    "torch.ones(5, 6).add_(x)": "add_",
    "m.__iand__(k)": "iand",
    "F.normalize(x, out=y)": "normalize",
    "torch.as_tensor(x, dtype=torch.float16)": "aten",
    "torch.nn.Parameter(x) * y": "",
    "Reversed.apply(x)": "autograd.Function",
    "x.sum(-1)[..., None, None] + torch.cat([x, y], -1).sum(0)": "indexing",
    "x[:, 1:].sum(-1) * torch.cat([x[:, 2:], y[:, :1]], -1)": "mul",
}


@pytest.mark.parametrize("code", REFUSED)
def test_any_other_call_is_refused_by_name(code):
    with pytest.raises(ValueError, match=rf"^fuse: .*\b{REFUSED[code]}"):
        hm.fuse(function(code))(*inputs())
