"""The logistic function, `1 / (1 + exp(-x))`."""

from functools import cache
from typing import Any, final

import numpy as np
from jaxtyping import Float
from scipy import special

from uamp._kernels.lazy import compiled_on_first_call
from uamp._util.gaussian import normal_pdf
from uamp.activations.base import Activation, Derivatives, Entries

_TANH_FLAT = 20.0  # Beyond it tanh rounds to 1.


@final
class Sigmoid(Activation):
    name, lipschitz, image = "sigmoid", 0.25, (0, 1)
    starts_convex, inflections = True, (0,)

    def function(self, x: Any) -> Any:
        # Only expit keeps its digits in the lower tail, which a certificate needs.
        if isinstance(x, np.ndarray):
            return special.expit(x)
        return (1 + x.__array_namespace__().tanh(x / 2)) / 2

    def slope(self, x: Entries) -> Entries:
        decay = np.exp(-np.abs(x))  # Unlike f (1 - f), this keeps its digits in both tails.
        return decay / (1 + decay) ** 2

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        # Smoothing only widens each normal CDF of the mixture, so the error stays small at any variance.
        total = np.zeros((3, *mean.shape))
        for weight, scale in zip(*_logistic_mixture(), strict=True):
            std = np.sqrt(scale**2 + variance)
            z = mean / std
            density = normal_pdf(z) / std
            total += weight * np.stack([special.ndtr(z), density, -z / std * density])
        return Derivatives(*total)

    def taylor(self, x: Entries) -> Derivatives:
        slope = self.slope(x)
        return Derivatives(self.function(x), slope, -slope * np.tanh(x / 2))

    def apply_in_place(self, x: Float[np.ndarray, " entries"]) -> None:
        scaled_tanh_loop(x, 0.5, 0.5)


@cache
def _logistic_mixture() -> tuple[Float[np.ndarray, " terms"], Float[np.ndarray, " terms"]]:
    """Weights and scales with `sigmoid(x) = sum(weight * Phi(x / scale))` to 1e-9.

    A logistic variable is a normal one times twice a Kolmogorov variable K. The density of log K falls
    off doubly exponentially, so the trapezoidal rule integrates over it with few points.
    """
    k = np.exp(np.linspace(-1.5, 1.25, 17))
    j = np.arange(1, 41)[:, None]
    weights = k**2 * np.sum((-1.0) ** (j - 1) * j**2 * np.exp(-2 * (j * k) ** 2), axis=0)
    return weights / weights.sum(), 2 * k


@compiled_on_first_call
def scaled_tanh_loop(x: Float[np.ndarray, " entries"], scale: float, shift: float) -> None:
    """`x = shift + scale * tanh(scale * x)`, in plain arithmetic, which vectorises.

    It takes Lambert's continued fraction p / q at a 32nd of the argument, and doubles that five times.
    """
    for i in range(len(x)):
        small = min(max(scale * x[i], -_TANH_FLAT), _TANH_FLAT) / 32
        p, q = 1.0, 17.0
        for odd in range(15, 0, -2):
            p, q = q, odd * q + small * small * p
        p *= small
        for _ in range(5):
            p, q = 2 * p * q, p * p + q * q
        x[i] = shift + scale * (p / q)
