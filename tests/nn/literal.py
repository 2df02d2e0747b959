"""The layers as the papers spell them out, slowly, on ambient points with time first."""

import torch
from torch.nn import functional


def minkowski(x, y):
    return (x[..., 1:] * y[..., 1:]).sum(-1, keepdim=True) - x[..., :1] * y[..., :1]


def point(space, c):
    return torch.cat([(space.square().sum(-1, keepdim=True) + 1 / c).sqrt(), space], -1)


def distance(x, y, c):
    return torch.acosh(-c * minkowski(x, y)) / c**0.5


def log(x, y, c):
    cosh = -c * minkowski(x, y)
    return torch.acosh(cosh) / (cosh**2 - 1).sqrt() * (y - cosh * x)


def exp(x, v, c):
    t = (c * minkowski(v, v)).sqrt()
    return t.cosh() * x + t.sinh() * v / t


def transport(x, y, v, c):
    return v + minkowski(y, v) / (1 / c - minkowski(x, y)) * (x + y)


def centroid(x, c):
    total = x.sum(-2)
    return total / (-c * minkowski(total, total)).sqrt()


def linear(x, layer, c):
    return point(x[..., 1:] @ layer.weight.T + x[..., :1] * layer.time_weight + layer.bias, c)


def plane_linear(x, layer, c):
    length = layer.weight.norm(dim=1, keepdim=True)
    theta = c**0.5 * layer.bias[:, None] / length
    normals = torch.cat([length * theta.sinh(), layer.weight * theta.cosh()], 1)
    space = minkowski(x.unsqueeze(-2), normals).squeeze(-1)
    return point(space if layer.activation is None else layer.activation(space), c)


def busemann_logits(x, layer, c):
    alpha = layer.weight.norm(dim=1)
    along = x[..., 1:] @ (layer.weight / alpha[:, None]).T
    return -alpha * (c**0.5 * (x[..., :1] - along)).log() / c**0.5 + layer.bias


def attention(q, k, v, scale, bias, c):
    squared = -2 / c - 2 * minkowski(q.unsqueeze(-2), k.unsqueeze(-3)).squeeze(-1)
    weights = (bias - scale * squared).softmax(-1)
    return centroid(weights.unsqueeze(-1) * v.unsqueeze(-3), c)


def rotary(space, first=0):
    """Each pair of coordinates as a complex number, times a phase."""
    length, n = space.shape[-2:]
    places, pairs = torch.arange(first, first + length).double(), torch.arange(n // 2).double()
    phases = (1j * places[:, None] * 10000 ** (-2 * pairs / n)).exp()
    z = torch.complex(space[..., 0 : n - 1 : 2], space[..., 1::2]) * phases
    return torch.cat([torch.view_as_real(z).flatten(-2), space[..., n - n % 2 :]], -1)


def linear_weights(q, k, is_causal):
    """Hypformer's, from space coordinates."""
    q, k = (x.relu() + 1e-6 for x in (q, k))
    q, k = (e.norm(dim=-1, keepdim=True) * e**2 / (e**2).norm(dim=-1, keepdim=True) for e in (q, k))
    return (q @ k.mT).tril() if is_causal else q @ k.mT


def residual(x, y, layer, c):
    return centroid(torch.stack([x, layer.log_ratio.exp() * y], -2), c)


def convolution(x, weight, time_weight, bias, stride, padding, dilation, c):
    """Pad ``(N, 1 + C, H, W)`` with origins, unfold, concatenate, and apply a linear layer."""
    pads = (padding[1], padding[1], padding[0], padding[0])
    time = functional.pad(x[:, :1] - c**-0.5, pads) + c**-0.5
    padded, kernel = torch.cat([time, functional.pad(x[:, 1:], pads)], 1), weight.shape[2:]
    count = kernel.numel()
    windows = functional.unfold(padded, kernel, dilation, 0, stride).mT
    time = (windows[..., :count].square().sum(-1, keepdim=True) - (count - 1) / c).sqrt()
    matrix = torch.cat([time_weight[:, None], weight.flatten(1)], 1)
    result = point(torch.cat([time, windows[..., count:]], -1) @ matrix.T + bias, c)
    height = (padded.shape[2] - dilation[0] * (kernel[0] - 1) - 1) // stride[0] + 1
    return result.mT.unflatten(2, (height, -1))


def transposed_convolution(x, layer, c):
    """Put origins between the pixels and around them, then convolve with the flipped kernel."""
    (sh, sw), (eh, ew) = layer.stride, layer.output_padding
    space = x.new_zeros(
        len(x), x.shape[1] - 1, (x.shape[2] - 1) * sh + 1 + eh, (x.shape[3] - 1) * sw + 1 + ew
    )
    space[:, :, : (x.shape[2] - 1) * sh + 1 : sh, : (x.shape[3] - 1) * sw + 1 : sw] = x[:, 1:]
    padding = [
        d * (k - 1) - p
        for d, k, p in zip(layer.dilation, layer.kernel_size, layer.padding, strict=True)
    ]
    spread, weight = (
        point(space.movedim(1, -1), c).movedim(-1, 1),
        layer.weight.transpose(0, 1).flip(2, 3),
    )
    return convolution(
        spread, weight, layer.time_weight, layer.bias, (1, 1), padding, layer.dilation, c
    )


def batch_norm(x, gain, target, eps, c, mean=None, variance=None):
    """Log, transport, scale, transport, exp, on ``(count, 1 + C)``."""
    if mean is None:
        mean = centroid(x, c)
        variance = distance(mean, x, c).square().mean()
    origin = point(torch.zeros_like(mean[1:]), c)
    v = gain * transport(mean, origin, log(mean, x, c), c) / (variance + eps).sqrt()
    return exp(target, transport(origin, target, v, c), c), mean, variance


def ambient(x, manifold):
    """Features on axis 1, with a time that autograd knows to follow from the space part."""
    return point(manifold.space(x.movedim(1, -1)), manifold.c).movedim(-1, 1)


def assert_same(fast, slow, inputs, manifold):
    """The outputs agree, and so do the gradients."""
    slow = slow[:, 0 if manifold.store_time else 1 :]
    torch.testing.assert_close(fast, slow, rtol=1e-9, atol=1e-9)
    weights = torch.randn_like(fast)
    gradients = (torch.autograd.grad(y, inputs, weights, retain_graph=True) for y in (fast, slow))
    torch.testing.assert_close(*gradients, rtol=1e-8, atol=1e-8)
