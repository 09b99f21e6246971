"""A model that uamp can run, but cannot look into."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, final

import numpy as np
from jaxtyping import Float

from uamp._util.deadline import check_deadline
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.imported import ImportedModel
from uamp.models.architectures.probes import Features, other_features
from uamp.models.form.dag import Form
from uamp.models.inputs import GivenFeatures

Outputs = Float[np.ndarray, "rows outputs"]
Pullback = Callable[[Outputs], Features]
"""From the coefficients of a linear function of the outputs to its gradient in the features."""

MOST_DIFFERENCES = 5_000  # Entries of the features. Each takes two forward passes for every gradient.
AVAILABLE = (
    "It works with uamp.propagate by method='auto', 'sampling' or 't1', with uamp.smooth for a statistical "
    "certificate, and with uamp.attack, uamp.risk and, without noise, uamp.output_range"
)


class Function(NamedTuple):
    """From the features to the outputs, on one graph."""

    outputs: Callable[[Features], Outputs]
    with_pullback: Callable[[Features], tuple[Outputs, Pullback]] | None
    """Automatic differentiation, where the function has it."""


@final
@dataclass(frozen=True, eq=False, repr=False)
class OpaqueModel(ImportedModel):
    function_on: Callable[[Graph], Function]
    obstacle: str
    """What keeps it from having a form."""
    epsilon: float
    """The relative rounding error of its arithmetic."""
    _verdict: list[bool] = field(default_factory=list, init=False)

    @cached_property
    def _own(self) -> Function:
        return self.function_on(self.graph)

    def function(self, features: Features) -> Outputs:
        check_deadline()
        return self._own.outputs(features)

    def __call__(self, graph: Graph, features: GivenFeatures) -> Outputs:
        return self.on(graph).function(self.check_features(graph, features))

    def _moved_to(self, graph: Graph) -> Self:
        return replace(self, graph=graph)

    def describe(self) -> str:
        return f"{super().describe()}\nopaque: {self.obstacle}"

    def form_on(self, graph: Graph) -> Form:
        raise self.refusal("a proof or an expansion")

    def refusal(self, what: str) -> UampError:
        return UampError(f"{what} needs an exact model, and this one is opaque: {self.obstacle}. {AVAILABLE}")

    def differentiated(self, features: Features) -> tuple[Outputs, Pullback]:
        """By central differences, if the function has no gradient of its own, or a wrong one."""
        check_deadline()
        if self._own.with_pullback and self._has_right_gradient(features):
            return self._own.with_pullback(features)
        if features.size > MOST_DIFFERENCES:
            raise UampError(
                "this model has no gradient that matches its outputs, and differences are limited to "
                f"{MOST_DIFFERENCES:,} entries of the features, not {features.size:,}: use sampling"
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

    def _has_right_gradient(self, features: Features) -> bool:
        """By one central difference, away from the ties that the features themselves may have."""
        if not self._verdict and self._own.with_pullback:
            point, *_, other = other_features(features.astype(float))
            step = 10 * self.epsilon ** (1 / 3) * other
            change = self.function(point + step) - self.function(point - step)
            try:
                predicted = 2 * np.vdot(self._own.with_pullback(point)[1](change), step)
            except (RuntimeError, UampError):  # It has no gradient.
                predicted = np.nan
            self._verdict.append(abs(predicted - np.vdot(change, change)) <= np.vdot(change, change) / 4)
        return self._verdict[0]

    def mapped(self, weight: Float[np.ndarray, "outputs new"], bias: Float[np.ndarray, " new"]) -> Self:
        def function_on(graph: Graph) -> Function:
            model = self.on(graph)

            def with_pullback(features: Features) -> tuple[Outputs, Pullback]:
                outputs, pullback = model.differentiated(features)
                return outputs @ weight + bias, lambda coefficients: pullback(coefficients @ weight.T)

            return Function(lambda x: model.function(x) @ weight + bias, with_pullback)

        return replace(self, output=self.output._replace(width=weight.shape[1]), function_on=function_on)
