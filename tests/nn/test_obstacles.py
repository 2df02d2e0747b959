"""What ``to_lorentz`` cannot convert is named, all of it at once."""

import warnings
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional

import hypermath as hm

from ..support import close


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Branches(Calls):
    """It checks its input as Hugging Face's models do, so it cannot be traced."""

    def forward(self, x):
        if x.shape[1] != 4:
            raise ValueError("x must have 4 channels")
        return super().forward(x)


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return x * self.gain


class FrozenBatchNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("running_mean", torch.randn(4, 1, 1))
        self.register_buffer("running_var", torch.rand(4, 1, 1) + 1)

    def forward(self, x):
        return (x - self.running_mean) * self.running_var.rsqrt()


def mean_pool(x):
    return x.mean((2, 3), keepdim=True)


def attention(x):
    return (x @ x.mT).softmax(-1) @ x


def fused_attention(x):
    return functional.scaled_dot_product_attention(x, x, x)


def einsum(x):
    return torch.einsum("nchw,ndhw->ncd", x, x)


def lp_pool(x):
    return functional.lp_pool2d(x, 2, 2)


def grid_sample(x):
    return functional.grid_sample(x, x[..., :2], align_corners=False)


def rarer(x):
    return torch.fft.rfft2(x.cumsum(1)).real / x.std() + torch.special.logsumexp(x, 1)


def aliased(x):
    product = torch.bmm
    return product(x, x)


def harmless(x):
    rows = functional.max_pool2d(functional.gelu(x), 1).permute(0, 2, 3, 1).contiguous()
    rows = functional.layer_norm(rows, (4,)).movedim(-1, 1)
    large = functional.interpolate(torch.cat([rows, x.relu_()], 1), scale_factor=2, mode="nearest")
    return functional.dropout(large * large.sigmoid() + torch.ones_like(large)).view(x.size(0), -1)


def warning_of(model, **options):
    with pytest.warns(UserWarning, match="left Euclidean") as caught:
        hm.nn.to_lorentz(model, **options)
    (warning,) = caught
    assert warning.filename == __file__
    return str(warning.message)


@pytest.mark.parametrize("kind", [Calls, Branches])
@pytest.mark.parametrize(
    ("function", "names"),
    [
        (attention, "matmul"),
        (fused_attention, "scaled_dot_product_attention"),
        (einsum, "einsum"),
        (lp_pool, "lp_pool2d"),
        (grid_sample, "grid_sample"),
        (rarer, "cumsum, logsumexp, rfft2, std"),
        (aliased, "bmm"),
        (partial(torch.cumsum, dim=1), "cumsum"),
        (torch.Tensor.var, "var"),
    ],
)
def test_euclidean_calls_are_named(kind, function, names):
    message = warning_of(nn.Sequential(kind(function)))
    assert f"'0' ({kind.__name__}): its forward" in message
    assert message.endswith(f" {names}")


@pytest.mark.parametrize("kind", [Calls, Branches])
def test_operations_on_coordinates_pass_in_silence(kind):
    with warnings.catch_warnings(action="error"):
        hm.nn.to_lorentz(kind(harmless))


def test_work_that_a_trace_misses_is_named():
    class OnlyInEval(nn.Module):
        def forward(self, x, weights=None):
            return x if self.training else self.pool(x, weights)

        def pool(self, x, weights):
            return x.mean(2) if weights is None else x

    class AfterWarmUp(nn.Module):
        steps = 0

        def forward(self, x):
            self.steps += 1
            return x - x.mean(0) if self.steps > 100 else x

    class OnTheSpot(nn.Module):
        def forward(self, x):
            return nn.AvgPool2d(2)(x)

    class Listed(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(2, 2)
            self.steps, self.hidden = [self.first], {"a": nn.Sequential(nn.Linear(2, 2))}

    assert "may call mean" in warning_of(OnlyInEval())
    assert "may call mean" in warning_of(AfterWarmUp())
    assert "avg_pool2d" in warning_of(OnTheSpot())
    assert "plain containers (steps, hidden)" in warning_of(Listed())
    assert "tensors of its own (running_mean, running_var)" in warning_of(FrozenBatchNorm())
    bilinear = partial(functional.interpolate, scale_factor=2, mode="bilinear")
    assert "may call interpolate (bilinear)" in warning_of(Branches(bilinear))
    assert "could not read the forward" in warning_of(Branches(eval("lambda x: x.mean()")))


def test_a_subclass_of_a_norm_is_judged_by_its_forward():
    class ChannelsFirst(nn.LayerNorm):
        def forward(self, x):
            return super().forward(x.movedim(1, -1)).movedim(-1, 1)

    class WithActivation(nn.BatchNorm2d):
        def forward(self, x):
            return super().forward(x).relu()

    assert type(hm.nn.to_lorentz(ChannelsFirst(4))) is ChannelsFirst
    assert type(hm.nn.to_lorentz(WithActivation(4), keep_function=True)) is WithActivation
    with pytest.raises(ValueError, match="parameters of its own"):
        hm.nn.to_lorentz(WithActivation(4))


def obstacles():
    hooked = nn.Conv2d(4, 4, 1)
    hooked.register_forward_hook(lambda module, inputs, output: 2 * output)
    parts = {
        nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"): "padding_mode='reflect'",
        nn.Upsample(scale_factor=2, mode="bicubic"): "mode='bicubic'",
        nn.LocalResponseNorm(2): "LocalResponseNorm.*no Lorentz form",
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 1)): "ParametrizedConv2d",
        hooked: "hooks would be lost",
        Scale(): r"parameters of its own \(gain\)",
        FrozenBatchNorm(): "frozen batch norm",
        Calls(attention): "calls matmul",
        Calls(mean_pool): "calls mean.*AdaptiveAvgPool2d",
    }
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Sequential(*parts))
    return model, "".join(rf"\n- '1\.{i}' .*{text}.*" for i, text in enumerate(parts.values()))


def test_one_error_names_every_obstacle():
    model, lines = obstacles()
    with pytest.raises(ValueError, match=rf"cannot convert these parts:{lines}\n.*keep_function"):
        hm.nn.to_lorentz(model)
    with pytest.raises(ValueError, match=r"'0', '1' \(Scale\)"):
        hm.nn.to_lorentz(nn.Sequential(Scale(), Scale()))


def test_with_keep_function_they_stay_and_one_warning_names_them():
    original, lines = obstacles()
    with pytest.warns(UserWarning, match=f"{lines}$") as caught:
        model = hm.nn.to_lorentz(original, keep_function=True)
    assert len(caught) == 1 and type(model[0]) is hm.nn.LorentzConv2d
    x = torch.randn(2, 3, 4, 4)
    close(model(x), original(x), 1e-6)


def test_torchs_attention_stays_whole():
    block = nn.TransformerEncoderLayer(4, 2, 8)
    with pytest.warns(UserWarning, match="TransformerEncoderLayer.*layers are not converted"):
        model = hm.nn.to_lorentz(nn.Sequential(nn.Linear(4, 4), block), keep_function=True)
    assert type(model[1].linear1) is nn.Linear


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.DataParallel(nn.Linear(2, 2)), "only wraps a model"),
        (nn.Sequential(hm.nn.ExpMap(hm.PoincareBall())), "not work on Lorentz space coordinates"),
    ],
)
def test_keep_function_refuses_what_cannot_simply_stay(model, message):
    with pytest.raises(ValueError, match=message):
        hm.nn.to_lorentz(model, keep_function=True)
