"""Linear upsampling: the Lorentzian centroid of a pixel's neighbours, with the twin's weights."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn

from .._core.dtypes import cast, result_dtype, wide_dtype, working_dtype
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._geometry.hyperboloid import stored
from ..manifolds import Lorentz
from ._features import from_rows, space_of, to_rows
from ._pooling import sinh2_half

LINEAR_MODES = "linear", "bilinear", "trilinear"


class LorentzUpsample(nn.Upsample):
    """What ``to_lorentz`` makes of an ``nn.Upsample`` in one of the linear modes.

    The centroid is the ordinary interpolation over its Minkowski norm h. The textbook
    h² = time² - ‖space‖² cancels between similar pixels. This takes 1 + 4 Σ w w' sinh²(d/2) over
    the pairs of neighbours, whose distances are found once, at the input's resolution.
    """

    def __init__(self, *args: Any, manifold: Lorentz, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.manifold = manifold

    def forward(self, input: Tensor) -> Tensor:
        axes = LINEAR_MODES.index(self.mode) + 1
        space = space_of("LorentzUpsample", input, self.manifold, 1, axes=(axes + 2,))
        space = cast(space, working_dtype(space.dtype))
        cells, fractions = self._sources(space)
        points = to_rows(nn.functional.pad(space, (0, 1) * axes, mode="replicate"), 1)
        dtype, c = result_dtype(input), self.manifold.c

        corners = []
        for steps in itertools.product((0, 1), repeat=axes):
            window = [slice(1, None) if step else slice(-1) for step in steps]
            shares = [f if step else 1 - f for step, f in zip(steps, fractions, strict=True)]
            corners.append((points[:, *window], torch.stack(shares).prod(0)))
        spread = fractions.new_zeros(())
        for (x, x_weight), (y, y_weight) in itertools.combinations(corners, 2):
            apart = sinh2_half((), dtype, (x, y, c))
            spread = spread + apart[:, *cells] * (x_weight * y_weight).unsqueeze(-1)
        tensors = to_rows(super().forward(space), 1), spread, c
        return from_rows(_scaled_back((self.manifold.store_time,), dtype, tensors), 1)

    def _sources(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """For each axis and new pixel: the old pixel before it, and how far past that it lies."""
        wide = wide_dtype(x.device)
        ramps = [torch.arange(size, dtype=wide, device=x.device) for size in x.shape[2:]]
        # Interpolating the coordinates themselves leaves every option's meaning to the twin.
        places = super().forward(torch.stack(torch.meshgrid(*ramps, indexing="ij"))[None])[0]
        return places.long(), places.frac()


@Formula
def _scaled_back(
    dtype: torch.dtype, timed: bool, mean: Tensor, spread: Tensor, c: Tensor
) -> Tensor:
    return stored(Algebra(c, dtype, timed), mean * (1 + 4 * spread).rsqrt())
