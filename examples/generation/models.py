"""The paper's variational autoencoders (its Table 5), at any width."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.distributions import Distribution, Independent, Normal

import hypermath as hm

MODELS = "euclidean", "hybrid-poincare", "hybrid-lorentz", "hcnn"
_VARIANCE_NORM = 2.5  # s in the paper's Equation 35


def _stack(kind: type[nn.Module], widths: list[int], kernel: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [kind(before, after, kernel, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
    return layers


class VAE(nn.Module):
    """Images of ``side`` 32 or 64. The paper's ``width`` is 64."""

    def __init__(
        self, model: str, channels: int, side: int, latent: int, width: int, c: float
    ) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width, 8 * width]
        features, first_map = widths[-1] * (side // 16) ** 2, (widths[-1], 8, 8)
        rising = widths[::-1][: 3 if side == 32 else 4]
        self.encoder: nn.Module = nn.Sequential(
            *_stack(nn.Conv2d, [channels, *widths], 3),
            nn.Flatten(),
            nn.Linear(features, 2 * latent),
        )
        self.decoder: nn.Module = nn.Sequential(
            *(
                nn.Linear(latent, math.prod(first_map)),
                nn.BatchNorm1d(math.prod(first_map)),
                nn.ReLU(),
            ),
            nn.Unflatten(1, first_map),
            *_stack(nn.ConvTranspose2d, rising, 4),
            nn.Conv2d(rising[-1], width, 3, 1, 1),
        )
        self.pixels: nn.Module = nn.Linear(width, channels)
        self.latent, self.fully_hyperbolic = latent, model == "hcnn"
        lorentz = hm.Lorentz(c, store_time=False)
        others = {"euclidean": None, "hybrid-poincare": hm.PoincareBall(c)}
        self.manifold = others.get(model, lorentz)
        self.variance_scale = 1.0
        if self.fully_hyperbolic:
            self.encoder = hm.nn.to_lorentz(self.encoder, lorentz)
            self.decoder = hm.nn.to_lorentz(self.decoder, lorentz)
            self.pixels = hm.nn.to_lorentz(self.pixels, lorentz, head="")
            self.variance_scale = min(1.0, _VARIANCE_NORM / math.sqrt(latent))

    def posterior(self, images: Tensor) -> Distribution:
        mean, raw_variance = self.encoder(images).chunk(2, 1)
        if self.manifold is not None and not self.fully_hyperbolic:
            mean = self.manifold.from_euclidean(mean)
        return self._normal(mean, nn.functional.softplus(raw_variance))

    def prior(self) -> Distribution:
        origin = next(self.pixels.parameters()).new_zeros(self.latent)
        return self._normal(origin, torch.ones_like(origin))

    def _normal(self, mean: Tensor, variance: Tensor) -> Distribution:
        deviation = (self.variance_scale * variance).sqrt()
        if self.manifold is None:
            return Independent(Normal(mean, deviation, validate_args=False), 1)
        return hm.distributions.WrappedNormal(mean, deviation, self.manifold, validate_args=False)

    def decode(self, z: Tensor) -> Tensor:
        if self.manifold is not None and not self.fully_hyperbolic:
            z = self.manifold.to_euclidean(z)
        return self.pixels(self.decoder(z).movedim(1, -1)).movedim(-1, 1).sigmoid()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The reconstruction from one latent sample, and that sample's estimate of the KL term."""
        posterior = self.posterior(images)
        z = posterior.rsample()
        return self.decode(z), posterior.log_prob(z) - self.prior().log_prob(z)
