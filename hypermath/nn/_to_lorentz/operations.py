"""Which of torch's operations stay Euclidean when they are applied to space coordinates.

Those that do not are listed, so that an operation which nobody thought of gets named.
"""

import re
from functools import cache

import torch
from torch import Tensor, nn

_REARRANGING = """
    view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze permute transpose t
    swapaxes swapdims movedim moveaxis contiguous expand expand_as broadcast_to broadcast_tensors
    repeat repeat_interleave tile cat concat concatenate stack hstack vstack dstack chunk split
    tensor_split unbind narrow select index_select gather take_along_dim scatter masked_select
    flip fliplr flipud roll rot90 pad unfold tril triu pixel_shuffle pixel_unshuffle
    channel_shuffle upsample_nearest
"""
_BOOKKEEPING = """
    size dim numel stride item values clone copy detach to type type_as cpu cuda requires_grad
    retain_grad zero fill zeros ones empty full eye arange linspace meshgrid tensor as_tensor
    bernoulli normal uniform one_hot any all equal allclose nonzero argmax argmin argsort
    result_type promote_types manual_seed
"""
# A function of each coordinate alone, as an activation is, or what a module that stays does.
_ON_COORDINATES = """
    relu6 leaky_relu prelu rrelu elu celu selu gelu silu mish softplus softsign hardtanh hardswish
    hardsigmoid logsigmoid threshold glu masked_fill where clip floor_divide multiply divide
    subtract negative absolute square max min amax amin softmax log_softmax cross_entropy nll_loss
    layer_norm group_norm rms_norm
"""
_LORENTZ_ALREADY = frozenset((_REARRANGING + _BOOKKEEPING + _ON_COORDINATES).split())
_LORENTZ_FAMILIES = re.compile(r"^(is_|has_|get_|new_|rand|sym_)|_like$|dropout|max_(un)?pool")


def is_operation(name: str) -> bool:
    """Whether torch has a function or a tensor method of this name that works on tensors."""
    if name.startswith("_"):
        return False
    if name == "flex_attention":  # it has a module of its own
        return True
    if any(hasattr(home, name) for home in (nn.functional, torch.linalg, torch.fft)):
        return True
    return (hasattr(torch, name) or hasattr(Tensor, name)) and hasattr(torch.ops.aten, name)


@cache
def is_lorentz_already(name: str) -> bool:
    """Whether the operation is what a Lorentz network would do to space coordinates too."""
    name = name.removesuffix("_")
    if name in _LORENTZ_ALREADY or _LORENTZ_FAMILIES.search(name):
        return True
    packet = getattr(torch.ops.aten, name, None)
    return packet is not None and any(
        torch.Tag.pointwise in getattr(packet, overload).tags for overload in packet.overloads()
    )
