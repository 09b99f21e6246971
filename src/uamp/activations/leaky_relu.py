"""Leaky ReLU, which is also PReLU with one slope."""

from typing import Any, final

import numpy as np
from jaxtyping import Float

from uamp._kernels.lazy import compiled_on_first_call
from uamp.activations.base import Activation, Derivatives, Entries
from uamp.activations.relu import ReLU


@final
class LeakyReLU(Activation):
    """`leak * x + (1 - leak) * relu(x)`. It is convex or concave throughout, whatever the leak."""

    name, inflections = "leaky_relu", ()

    def __init__(self, leak: float = 0.01) -> None:
        self.leak, self.lipschitz, self.starts_convex = float(leak), max(1.0, abs(leak)), leak <= 1
        self.image = (-np.inf if leak > 0 else 0, np.inf)

    @property
    def settings(self) -> dict[str, float]:
        return {"leak": self.leak}

    def function(self, x: Any) -> Any:
        return x * (x > 0) + self.leak * x * (x <= 0)

    def slope(self, x: Entries) -> Entries:
        return np.where(x > 0, 1, self.leak)

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        return self._from_relu(mean, ReLU().expected(mean, variance))

    def taylor(self, x: Entries) -> Derivatives:
        return self._from_relu(x, ReLU().taylor(x))

    def apply_in_place(self, x: Float[np.ndarray, " entries"]) -> None:
        _leaky_loop(x, x.dtype.type(self.leak))

    def _from_relu(self, x: Entries, relu: Derivatives) -> Derivatives:
        value, slope, curvature = (1 - self.leak) * np.array(relu)
        return Derivatives(self.leak * x + value, self.leak + slope, curvature)


@compiled_on_first_call
def _leaky_loop(x: Float[np.ndarray, " entries"], leak: float) -> None:
    for i in range(len(x)):
        x[i] = x[i] if x[i] > 0 else leak * x[i]
