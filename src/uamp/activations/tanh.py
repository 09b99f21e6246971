"""The hyperbolic tangent, which is `2 sigmoid(2 x) - 1`."""

from typing import Any, final

import numpy as np
from jaxtyping import Float

from uamp.activations.base import Activation, Derivatives, Entries
from uamp.activations.sigmoid import Sigmoid, scaled_tanh_loop


@final
class Tanh(Activation):
    name, lipschitz, image = "tanh", 1.0, (-1, 1)
    smoothness = 0.77
    starts_convex, inflections = True, (0,)

    def function(self, x: Any) -> Any:
        return x.__array_namespace__().tanh(x)

    def slope(self, x: Entries) -> Entries:
        return 4 * Sigmoid().slope(2 * x)

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        return _rescaled(Sigmoid().expected(2 * mean, 4 * variance))

    def taylor(self, x: Entries) -> Derivatives:
        return _rescaled(Sigmoid().taylor(2 * x))

    def apply_in_place(self, x: Float[np.ndarray, " entries"]) -> None:
        scaled_tanh_loop(x, 1.0, 0.0)


def _rescaled(sigmoid: Derivatives) -> Derivatives:
    return Derivatives(2 * sigmoid.value - 1, 4 * sigmoid.slope, 8 * sigmoid.curvature)
