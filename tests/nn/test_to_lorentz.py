import copy

import pytest
import torch
from torch import nn

import hypermath as hm

from ..support import close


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


class MeanPool(nn.Module):
    def forward(self, x):
        return x.mean((2, 3))


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.GroupNorm(2, 4), "GroupNorm.*no Lorentz form.*replace"),
        (nn.Conv2d(4, 4, 3, groups=4), "groups=4"),
        (nn.Upsample(scale_factor=2, mode="bilinear"), "Upsample"),
        (MeanPool(), "calls mean.*AdaptiveAvgPool2d"),
        (Scale(), "parameters of its own"),
        (nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)), "ParametrizedLinear"),
    ],
)
def test_what_has_no_faithful_form_is_refused_by_name(module, message):
    with pytest.raises(ValueError, match=rf"'0\.1' .*{message}"):
        hm.nn.to_lorentz(nn.Sequential(nn.Sequential(nn.ReLU(), module)))


def test_bad_arguments_and_unreadable_forwards():
    class Branching(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(ValueError, match=r"one of \['fc'\]"):
        hm.nn.to_lorentz(ResNet(), head="classifier")
    with pytest.raises(ValueError, match="store_time=False"):
        hm.nn.to_lorentz(ResNet(), hm.Lorentz())
    with pytest.warns(UserWarning, match="could not read the forward"):
        hm.nn.to_lorentz(Branching())


def test_the_head_of_a_sequential_may_be_a_number():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    assert isinstance(hm.nn.to_lorentz(model, head=1)[1], hm.nn.LorentzMLR)
    with pytest.raises(TypeError, match="pass head='1'"):
        hm.nn.to_lorentz(model, "1")
