import copy
import pickle

import pytest
import torch
from torch import nn

import hypermath as hm

from ..support import F64, close
from . import literal


class Block(nn.Module):
    """Laid out as torchvision's BasicBlock is, with its shared ReLU and in-place sum."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(4, 6, 3, 2, 1, bias=False), nn.BatchNorm2d(6)
        self.relu = nn.ReLU(inplace=True)
        self.downsample = nn.Sequential(nn.Conv2d(4, 6, 1, 2), nn.BatchNorm2d(6))

    def forward(self, x):
        out = self.bn1(self.conv1(x))
        out += self.downsample(x)
        return self.relu(out)


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.maxpool, self.layer1 = nn.Conv2d(3, 4, 3), nn.MaxPool2d(2), Block()
        self.avgpool, self.dropout, self.fc = (
            nn.AdaptiveAvgPool2d((1, 1)),
            nn.Dropout(0.1),
            nn.Linear(6, 2),
        )

    def forward(self, x):
        x = self.avgpool(self.layer1(self.maxpool(self.conv1(x))))
        return self.fc(self.dropout(torch.flatten(x, 1)))


def test_a_resnet_becomes_real_lorentz_layers_and_learns():
    original, lorentz = ResNet(), hm.Lorentz(0.5, learnable=True, store_time=False)
    before, seed = copy.deepcopy(original.state_dict()), torch.get_rng_state()
    model = hm.nn.to_lorentz(original, lorentz, head="fc")
    assert torch.get_rng_state().equal(seed)
    kinds = [
        type(m).__name__
        for m in (model.conv1, model.layer1.bn1, model.layer1.relu, model.avgpool, model.fc)
    ]
    assert kinds == [
        f"Lorentz{k}" for k in ("Conv2d", "BatchNorm2d", "Activation", "AdaptiveAvgPool2d", "MLR")
    ]
    assert model.fc.manifold is model.conv1.manifold is lorentz
    assert sum("raw_c" in name for name, _ in model.named_parameters()) == 1
    labels = torch.arange(32) % 2
    x = torch.randn(32, 3, 10, 10) + labels.view(-1, 1, 1, 1)
    close(model.conv1(x), original.conv1(x), 1e-6)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(20):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
    assert model.eval()(x).argmax(1).equal(labels)
    assert all(value.equal(before[key]) for key, value in original.state_dict().items())


def test_a_part_keeps_its_dtype_mode_sharing_and_frozen_weights():
    shared = nn.Conv2d(2, 2, 1).requires_grad_(False)
    part = hm.nn.to_lorentz(nn.Sequential(shared, nn.BatchNorm2d(2), shared).double().eval())
    assert part[0] is part[2]
    assert not any(p.requires_grad for p in part[0].parameters())
    assert not any(m.training for m in part)
    assert all(p.dtype == torch.float64 for p in part.parameters())


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"one of \['fc'\]"):
        hm.nn.to_lorentz(ResNet(), head="classifier")
    with pytest.raises(ValueError, match="store_time=False"):
        hm.nn.to_lorentz(ResNet(), hm.Lorentz())


def test_the_head_of_a_sequential_may_be_a_number():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    assert isinstance(hm.nn.to_lorentz(model, head=1)[1], hm.nn.LorentzMLR)
    with pytest.raises(TypeError, match="pass head='1'"):
        hm.nn.to_lorentz(model, "1")


def mixed():
    """Every kind of layer that has a form of its own with ``keep_function``."""
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AvgPool2d(3, 2, 1, True, False)),
        *(nn.Conv2d(4, 8, 3, padding=1, groups=4), nn.GroupNorm(2, 8), nn.GELU()),
        *(nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.ConvTranspose2d(8, 4, 2, groups=2)),
        *(nn.UpsamplingBilinear2d(9), nn.PixelShuffle(2), nn.AdaptiveAvgPool2d((2, 3))),
        *(nn.Flatten(0, 1), nn.Flatten(), nn.LayerNorm(6), nn.Linear(6, 5), nn.BatchNorm1d(5)),
        nn.Linear(5, 2),
    )


def as_if_trained(model):
    """Uneven gains and statistics, and features far from the origin."""
    with torch.no_grad():
        for name, value in model.state_dict().items():
            if value.is_floating_point():
                value.uniform_(0.2, 3) if "running_var" in name else value.normal_()
    return model


@pytest.mark.parametrize(("make", "head"), [(ResNet, "fc"), (ResNet, None), (mixed, "16")])
@pytest.mark.parametrize("training", [False, True])
def test_keep_function_keeps_the_outputs_and_the_gradients(make, head, training):
    original = as_if_trained(make().double()).train(training)
    lorentz = hm.Lorentz(0.7, learnable=True, store_time=False)
    model = hm.nn.to_lorentz(original, lorentz, head, keep_function=True)
    euclidean = {nn.Conv2d, nn.ConvTranspose2d, nn.Linear, nn.AvgPool2d, nn.AdaptiveAvgPool2d}
    assert not {type(module) for module in model.modules()} & {*euclidean, nn.Upsample}
    x, results = 10 * torch.randn(4, 3, 10, 10, dtype=F64), []
    for network in (original, model):
        torch.manual_seed(1)  # for the dropout
        y = network(x)
        y.sin().sum().backward()
        results.append((y, next(network.parameters()).grad))
    torch.testing.assert_close(*results, rtol=1e-10, atol=1e-10)
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())
    assert all(p.dtype == F64 for name, p in model.named_parameters() if "raw_c" not in name)


def test_the_twin_then_trains_away_from_the_euclidean_network():
    lorentz = hm.Lorentz(learnable=True, store_time=False)
    model = hm.nn.to_lorentz(ResNet(), lorentz, "fc", keep_function=True)
    labels = torch.arange(32) % 2
    x = torch.randn(32, 3, 10, 10) + labels.view(-1, 1, 1, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(20):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
    assert model.eval()(x).argmax(1).equal(labels)
    for moved in (model.conv1.time_weight, model.avgpool.gate, model.fc.gate, lorentz.c - 1):
        assert moved.abs().max() > 1e-3
    fresh = hm.nn.to_lorentz(ResNet(), hm.Lorentz(learnable=True, store_time=False), "fc", True)
    fresh.load_state_dict(model.state_dict())
    for other in (fresh.eval(), pickle.loads(pickle.dumps(model))):
        assert other(x).equal(model(x))


@pytest.mark.parametrize(
    "twin",
    [
        nn.AvgPool2d(2, 1, 1),
        nn.AdaptiveAvgPool2d(2),
        nn.Upsample(7, mode="bilinear"),
        nn.Linear(5, 2),
    ],
    ids=lambda twin: type(twin).__name__,
)
def test_an_open_gate_gives_the_lorentz_layer(twin):
    lorentz, x = hm.Lorentz(0.7, store_time=False), torch.randn(2, 3, 5, 5)
    if isinstance(twin, nn.Linear):
        gated = hm.nn.to_lorentz(twin, lorentz, "", keep_function=True)
        expected = hm.nn.functional.lorentz_mlr(x, twin.weight, manifold=lorentz)
    else:
        gated = hm.nn.to_lorentz(twin, lorentz, keep_function=True)
        expected = hm.nn.to_lorentz(twin, lorentz)(x)
    nn.init.ones_(gated.gate)
    close(gated(x), expected, 1e-6)
    gated.reset_parameters()
    assert gated.gate == 0


def test_a_gated_twin_runs_where_other_layers_do():
    model = hm.nn.to_lorentz(mixed().eval(), head="16", keep_function=True)
    for name, parameter in model.named_parameters():
        if name.endswith("gate"):
            nn.init.constant_(parameter, 0.5)
    x = torch.randn(2, 3, 10, 10)
    expected = model(x)
    close(torch.func.vmap(model)(x[None])[0], expected, 1e-5)
    with torch.autocast("cpu", torch.bfloat16):
        close(model(x), expected, 0.05)
    close(model.bfloat16()(x.bfloat16()).float(), expected, 0.1)
    assert model.to("meta", torch.float32)(x.to("meta")).shape == expected.shape


@pytest.mark.slow
def test_a_hugging_face_resnet_keeps_its_function_without_a_warning():
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2])
    original = as_if_trained(transformers.ResNetForImageClassification(config).double().eval())
    model = hm.nn.to_lorentz(original, head="classifier.1", keep_function=True)
    assert isinstance(model.classifier[1], hm.nn.LorentzMLR)
    x = torch.randn(2, 3, 32, 32, dtype=F64)
    close(model(pixel_values=x).logits, original(pixel_values=x).logits)


def test_groups_norms_and_upsampling_are_converted_and_learn():
    model, labels = hm.nn.to_lorentz(mixed(), head="16"), torch.arange(16) % 2
    assert (type(model[3]), model[3].groups) == (hm.nn.LorentzConv2d, 4)
    x = torch.randn(16, 3, 10, 10) + labels.view(-1, 1, 1, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(15):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
    assert model(x).argmax(1).equal(labels)


@pytest.mark.parametrize(
    ("twin", "pixels"),
    [
        (nn.Upsample(scale_factor=1.7, mode="linear"), (5,)),
        (nn.Upsample(scale_factor=(2, 1.1), mode="bilinear"), (3, 4)),
        (nn.Upsample(scale_factor=1.7, mode="bilinear", recompute_scale_factor=True), (3, 1)),
        (nn.Upsample((2, 7), mode="bilinear"), (5, 3)),
        (nn.UpsamplingBilinear2d(scale_factor=3), (3, 4)),
        (nn.Upsample(scale_factor=2, mode="trilinear"), (2, 3, 2)),
    ],
)
def test_linear_upsampling_is_the_weighted_centroid(twin, pixels):
    lorentz = hm.Lorentz(0.7, learnable=True, store_time=False)
    x = torch.randn(2, 3, *pixels, dtype=F64, requires_grad=True)
    means = twin(literal.ambient(x, lorentz)).movedim(1, -1)
    slow = literal.centroid(means.unsqueeze(-2), lorentz.c).movedim(-1, 1)
    layer = hm.nn.to_lorentz(twin, lorentz)
    literal.assert_same(layer(x), slow, [x], lorentz)
    assert layer(x[:0]).shape == twin(x[:0]).shape


def test_upsampling_does_not_cancel_between_similar_far_pixels():
    layer = hm.nn.to_lorentz(nn.Upsample(scale_factor=2, mode="bilinear"))
    x = 3000 * torch.randn(1, 4, 1, 1) + 0.1 * torch.randn(1, 4, 3, 3)
    close(layer(x), layer(x.double()), 1e-4)
    assert layer(x.bfloat16()).dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("dtype", "size", "c"),
    [(torch.float16, 255, 100), (torch.float16, 4095, 1), (torch.float32, 1e15, 1)],
    ids=str,
)
def test_a_copy_keeps_the_function_beyond_the_last_radius(dtype, size, c):
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AvgPool2d(2), nn.Upsample(4, mode="bilinear")),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 4)),
    ).to(dtype)
    twin = hm.nn.to_lorentz(model, hm.Lorentz(c, store_time=False), "8", keep_function=True)
    x = (size * torch.rand(4, 3, 6, 6)).to(dtype).requires_grad_()
    found, expected = ((y, torch.autograd.grad(y.sum(), x)) for y in (twin(x), model(x)))
    torch.testing.assert_close(found, expected)
