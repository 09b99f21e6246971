"""A model that uamp can run, but cannot look into."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import final

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.bound import GraphModel
from uamp.models.form.dag import Form

Features = Float[np.ndarray, "nodes features"]
Outputs = Float[np.ndarray, "rows outputs"]
Pullback = Callable[[Outputs], Features]
"""From the coefficients of a linear function of the outputs to its gradient in the features."""

MOST_DIFFERENCES = 5_000  # Entries of the features. Each takes two forward passes for every gradient.
AVAILABLE = (
    "It works with uamp.propagate by method='auto', 'sampling' or 't1', with uamp.smooth for a statistical "
    "certificate, and with uamp.attack"
)


@final
@dataclass(frozen=True, eq=False)
class OpaqueModel(GraphModel):
    function: Callable[[Features], Outputs]
    with_pullback: Callable[[Features], tuple[Outputs, Pullback]] | None
    """Automatic differentiation, where the function has it."""
    obstacle: str
    """What keeps it from having a form."""
    epsilon: float
    """The relative rounding error of its arithmetic."""

    def __call__(self, graph: Graph, features: ArrayLike) -> Outputs:
        return self.function(self.check_features(graph, features))

    def form_on(self, graph: Graph) -> Form:
        raise self.refusal("a proof or an expansion")

    def refusal(self, what: str) -> UampError:
        return UampError(f"{what} needs an exact model, and this one is opaque: {self.obstacle}. {AVAILABLE}")

    def differentiated(self, features: Features) -> tuple[Outputs, Pullback]:
        """By central differences, if the function has no gradient of its own."""
        if self.with_pullback is not None:
            return self.with_pullback(features)
        if features.size > MOST_DIFFERENCES:
            raise UampError(
                f"this model has no gradient, and differences are limited to {MOST_DIFFERENCES:,} entries of "
                f"the features, not {features.size:,}: use sampling, or write it in JAX or PyTorch"
            )
        outputs, sizes = self.function(features), np.abs(features).max(axis=0)
        steps = self.epsilon ** (1 / 3) * np.where(sizes > 0, sizes, 1)
        check_memory(8.0 * features.size * outputs.size, "this model's Jacobian", "use sampling")
        jacobian = np.empty((features.size, outputs.size))
        for entry, row in enumerate(jacobian):
            step = steps[entry % len(steps)]
            change = step * np.eye(1, features.size, entry).reshape(features.shape)
            row[:] = (self.function(features + change) - self.function(features - change)).ravel() / (
                2 * step
            )
        return outputs, lambda coefficients: (jacobian @ coefficients.ravel()).reshape(features.shape)

    def mapped(self, weight: Float[np.ndarray, "outputs new"]) -> "OpaqueModel":
        """With `weight` applied to its outputs."""

        def with_pullback(features: Features) -> tuple[Outputs, Pullback]:
            outputs, pullback = self.differentiated(features)
            return outputs @ weight, lambda coefficients: pullback(coefficients @ weight.T)

        shape = self.output_shape[0], weight.shape[1]
        return replace(
            self,
            output_shape=shape,
            function=lambda x: self.function(x) @ weight,
            with_pullback=with_pullback,
        )
