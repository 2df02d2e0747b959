"""What every layer must do."""

import copy
import io
import pickle

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.func import functional_call, jacfwd, vmap
from torch.nn.functional import normalize
from torch.nn.utils import parameters_to_vector

import hypermath as hm

from ..support import DEFAULT_LAYERS, F64, HYPERBOLIC, LAYER_CASES, LAYERS, close, layer_and_input

pytestmark = pytest.mark.parametrize(("name", "model"), LAYER_CASES)


def test_gradients_reach_the_input_the_weights_and_c(name, model):
    """The weights are one vector, as the second check's time grows as the square of the inputs."""
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.7, learnable=True))
    names, values = zip(*layer.named_parameters(), strict=True)

    def function(x, joined):
        parts = map(torch.Tensor.view_as, joined.split([own.numel() for own in values]), values)
        return functional_call(layer, dict(zip(names, parts, strict=True)), x)

    inputs = [own.detach().requires_grad_() for own in (x, parameters_to_vector(values))]
    options = {"fast_mode": True, "atol": 1e-8, "rtol": 1e-6}
    assert gradcheck(function, inputs, **options)
    assert gradgradcheck(
        lambda *inputs: function(*inputs).sin().sum() * inputs[-1].sum().cos(), inputs, **options
    )


@pytest.mark.parametrize("dtype", [torch.float32, F64], ids=str)
def test_training_with_the_default_arguments_is_finite_at_any_radius(name, model, dtype):
    make, shape = DEFAULT_LAYERS[name]
    manifold = HYPERBOLIC[model](learnable=True)
    layer = make(manifold=manifold).to(dtype).train()
    for radius in (0, 0.01, 1, 2, 3.5, 5, 7, 10):
        for spread in (1e-3, 100):  # a tight group, and all directions
            v = radius * normalize(1 + spread * torch.randn(shape, dtype=dtype), dim=1)
            x = v if name == "ExpMap" else hm.nn.ExpMap(manifold, dim=1)(v).detach()
            y, leaves = layer(x.requires_grad_()), [x, *layer.parameters()]
            gradients = torch.autograd.grad(y, leaves, torch.randn_like(y), materialize_grads=True)
            assert all(z.isfinite().all() for z in (y, *gradients, *layer.buffers())), radius


def test_func_transforms(name, model):
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.7))
    direction, _ = 0.1 * torch.randn_like(x), layer.eval()

    def along(t):
        return layer(x + t * direction).sin().sum()

    times = torch.tensor([-1e-4, 0, 1e-4], dtype=F64)
    before, at, after = map(along, times)
    close(vmap(along)(times), torch.stack([before, at, after]))
    close(jacfwd(jacfwd(along))(times[1]), (before - 2 * at + after) / 1e-8, 1e-4)


def test_copies_and_state_dicts(name, model):
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.3))
    expected, buffer = layer.eval()(x), io.BytesIO()
    torch.save(layer.state_dict(), buffer)
    with torch.device("meta"):
        loaded = LAYERS[name][0](manifold=HYPERBOLIC[model](2.0)).eval()
    loaded.load_state_dict(
        torch.load(io.BytesIO(buffer.getvalue()), weights_only=True), assign=True
    )
    for other in (loaded, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert other(x).equal(expected)
        assert other.manifold is not layer.manifold


@pytest.mark.quick_for("LorentzLinear", "PoincareLinear", "LorentzMLR")
def test_autocast_half_precision_and_devices(name, model, device):
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.7), torch.float32)
    expected, x = layer(x), x.to(device)
    with torch.autocast(device, torch.bfloat16):
        result = layer.to(device)(x)
    result.sum().backward() if result.requires_grad else None
    assert result.dtype == torch.float32
    close(result.cpu(), expected, 0.05)
    result = layer.bfloat16()(x.bfloat16())
    assert result.dtype == torch.bfloat16
    close(result.float().cpu(), expected, 0.1)
    result = layer.to("meta", torch.float32)(x.to("meta").requires_grad_())
    result.sum().backward()
    assert result.shape == expected.shape


def test_memory_format_and_empty_batches(name, model):
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.7))
    expected = layer(x)
    assert expected.is_contiguous()
    assert layer(x[:0]).shape == (0, *expected.shape[1:])
    assert all(buffer.isfinite().all() for buffer in layer.buffers())
    if expected.dim() == x.dim() == 4:
        result = layer(x.contiguous(memory_format=torch.channels_last))
        close(result, expected)
        assert result.is_contiguous(memory_format=torch.channels_last)


def test_wrong_models_sizes_and_values_are_named(name, model):
    layer, x = layer_and_input(name, HYPERBOLIC[model](0.7))
    if name.startswith(("Lorentz", "Poincare")):
        with pytest.raises(TypeError, match="manifold must be a"):
            LAYERS[name][0](manifold=hm.Lorentz() if model == "ball" else hm.PoincareBall())
    if hasattr(layer, "weight"):
        with pytest.raises(ValueError, match="3 space coordinates"):
            layer(x[:, 1:])
    with hm.validate(), pytest.raises(ValueError, match="NaN"):
        layer(x * torch.nan)
