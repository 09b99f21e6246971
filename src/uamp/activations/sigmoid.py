"""The logistic function, `1 / (1 + exp(-x))`."""

from typing import Any, final

import numpy as np
from jaxtyping import Float
from scipy import special

from uamp._kernels.lazy import compiled_on_first_call
from uamp._util.gaussian import normal_pdf
from uamp.activations.base import Activation, Derivatives, Entries
from uamp.activations.mixtures import logistic_mixture, mixed

_TANH_FLAT = 20.0  # Beyond it tanh rounds to 1.


@final
class Sigmoid(Activation):
    name, lipschitz, image = "sigmoid", 0.25, (0, 1)
    smoothness = 0.0963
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
        def of_normal_cdf(scale: float) -> Derivatives:
            std = np.sqrt(scale**2 + variance)
            z = mean / std
            density = normal_pdf(z) / std
            return Derivatives(special.ndtr(z), density, -z / std * density)

        return mixed(logistic_mixture(), of_normal_cdf)

    def taylor(self, x: Entries) -> Derivatives:
        slope = self.slope(x)
        return Derivatives(self.function(x), slope, -slope * np.tanh(x / 2))

    def apply_in_place(self, x: Float[np.ndarray, " entries"]) -> None:
        scaled_tanh_loop(x, 0.5, 0.5)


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
