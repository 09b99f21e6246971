"""Gaussian expectations of activations that are mixtures of normal CDFs at several scales.

Noise only widens each CDF, so a mixture's error stays small at any variance.
"""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np
from jaxtyping import Float
from scipy import special

from uamp._util.gaussian import normal_pdf
from uamp.activations.base import Derivatives, Entries

Mixture = tuple[Float[np.ndarray, " terms"], Float[np.ndarray, " terms"]]
"""Weights and scales."""


def mixed(mixture: Mixture, at_scale: Callable[[float], Derivatives]) -> Derivatives:
    weights, scales = mixture
    return Derivatives(
        *reduce(np.add, (w * np.array(at_scale(s)) for w, s in zip(weights, scales, strict=True)))
    )


def gated_expected(mean: Entries, variance: Entries, scale: float = 1.0) -> Derivatives:
    """For `x Phi(x / scale)`."""
    std = np.sqrt(scale**2 + variance)
    z, narrowing = mean / std, (scale / std) ** 2
    cdf, pdf = special.ndtr(z), normal_pdf(z)
    return Derivatives(
        mean * cdf + variance / std * pdf, cdf + z * pdf * narrowing, pdf / std * (1 + (1 - z**2) * narrowing)
    )


@cache
def logistic_mixture() -> Mixture:
    """Weights and scales with `sigmoid(x) = sum(weight * Phi(x / scale))` to 1e-9.

    A logistic variable is a normal one times twice a Kolmogorov variable K. The density of log K falls
    off doubly exponentially, so the trapezoidal rule integrates over it with few points.
    """
    k = np.exp(np.linspace(-1.5, 1.25, 17))
    j = np.arange(1, 41)[:, None]
    weights = k**2 * np.sum((-1.0) ** (j - 1) * j**2 * np.exp(-2 * (j * k) ** 2), axis=0)
    return weights / weights.sum(), 2 * k
