"""The rectifier, `max(x, 0)`."""

from typing import Any, final

import numpy as np
from jaxtyping import Float
from scipy import special

from uamp._kernels.lazy import compiled_on_first_call
from uamp._util.gaussian import clipped_root, normal_pdf
from uamp.activations.base import Activation, Derivatives, Entries
from uamp.activations.sigmoid import Sigmoid

SOFTPLUS_BETA = 20.0
# In standard deviations. Farther out a Gaussian's tail is below 1e-32, and products of such tails
# underflow, which is very slow on Intel's processors.
KINK_REACH = 12


@final
class ReLU(Activation):
    name, lipschitz, image = "relu", 1.0, (0, np.inf)
    starts_convex, inflections = True, ()

    def function(self, x: Any) -> Any:
        return x * (x > 0)

    def slope(self, x: Entries) -> Entries:
        return (x > 0).astype(float)

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        std = clipped_root(variance)
        near_kink = abs(mean) < KINK_REACH * std
        std = np.where(near_kink, std, 1)
        slope = np.where(near_kink, special.ndtr(mean / std), mean > 0)
        density = near_kink * normal_pdf(mean / std)
        return Derivatives(mean * slope + std * density, slope, density / std)

    def taylor(self, x: Entries) -> Derivatives:
        """Those of softplus, the paper's smooth stand-in (Appendix B.1)."""
        step = Sigmoid().taylor(SOFTPLUS_BETA * x)
        softplus = np.logaddexp(0, SOFTPLUS_BETA * x) / SOFTPLUS_BETA
        return Derivatives(softplus, step.value, SOFTPLUS_BETA * step.slope)

    def apply_in_place(self, x: Float[np.ndarray, " entries"]) -> None:
        _relu_loop(x)


@compiled_on_first_call
def _relu_loop(x: Float[np.ndarray, " entries"]) -> None:
    for i in range(len(x)):
        x[i] *= x[i] > 0
