"""The exponential linear unit: x above 0, and `exp(x) - 1` below."""

from typing import Any, final

import numpy as np
from jaxtyping import Float
from scipy import special

from uamp._util.arithmetic import ratio
from uamp._util.gaussian import clipped_root, normal_pdf
from uamp.activations.base import Activation, Derivatives, Entries
from uamp.activations.relu import ReLU


@final
class ELU(Activation):
    name, lipschitz, image = "elu", 1.0, (-1, np.inf)
    smoothness = 1.0
    starts_convex, inflections = True, ()

    def function(self, x: Any) -> Any:
        return x * (x > 0) + x.__array_namespace__().expm1(x * (x <= 0))

    def slope(self, x: Entries) -> Entries:
        return np.exp(x.clip(max=0))

    def apply_in_place(self, x: Float[np.ndarray, " entries"]) -> None:
        """`exp` is several times faster than `expm1`. The sampler checks whether single precision will do."""
        below = np.minimum(x, 0)
        np.maximum(x, 0, out=x)
        x += np.exp(below, out=below) - 1 if x.dtype == np.float32 else np.expm1(below, out=below)

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        positive, chance, _ = ReLU().expected(mean, variance)
        std = clipped_root(variance)
        z = ratio(mean, std).clip(-1e100, 1e100)
        # E[exp(x); x < 0] in two forms, each of which would overflow where the other is taken.
        far_below = z + std < 0
        direct = np.exp(np.where(far_below, mean + std**2 / 2, 0)) * special.ndtr(-z - std)
        scaled = normal_pdf(z) * np.sqrt(np.pi / 2) * special.erfcx((z + std).clip(min=0) / np.sqrt(2))
        tail = np.where(std > 0, np.where(far_below, direct, scaled), self.slope(mean) * (mean <= 0))
        return Derivatives(positive + tail - (1 - chance), chance + tail, tail)
