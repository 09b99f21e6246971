"""The forward pass and its two derivatives, on NumPy and JAX arrays alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

from jaxtyping import Float

from uamp.models.form.dag import Form
from uamp.models.form.operations import Aggregate, Bias, Concatenate, Entrywise, LinearMap, Scale, Sum
from uamp.models.form.walk import Rules, forward

Signal = Float[Any, "rows *batch channels"]


def aggregated(operator: Any, x: Signal) -> Signal:
    gathered = operator @ x.reshape(len(x), x.size // len(x))
    return gathered.reshape(len(gathered), *x.shape[1:])


def mapped(x: Signal, weight: Float[Any, "channels outputs"]) -> Signal:
    inputs, outputs = weight.shape
    return (x.reshape(-1, inputs) @ weight).reshape(*x.shape[:-1], outputs)


def evaluate(form: Form, x: Signal) -> Signal:
    return forward(form, Evaluation(), x)


class Evaluation(Rules):
    analysis = "the forward pass"

    def aggregate(self, op: Aggregate, x: Signal) -> Signal:
        return aggregated(op.operator, x)

    def linear_map(self, op: LinearMap, x: Signal) -> Signal:
        return mapped(x, op.weight)

    def bias(self, op: Bias, x: Signal) -> Signal:
        return x + op.constant.reshape(-1, *[1] * (x.ndim - 2), x.shape[-1])

    def scale(self: Rules, op: Scale, x: Signal) -> Signal:
        return x * op.factor.reshape(-1, *[1] * (x.ndim - 2), x.shape[-1])

    def sum(self, op: Sum, *terms: Signal) -> Signal:
        return reduce(add, terms)

    def concatenate(self, op: Concatenate, *parts: Signal) -> Signal:
        return parts[0].__array_namespace__().concat(parts, axis=-1)

    def entrywise(self, op: Entrywise, x: Signal) -> Signal:
        return op.activation.function(x)


@dataclass
class Recording(Evaluation):
    """The forward pass, which keeps each activation's input."""

    pre_activations: dict[Entrywise, Signal] = field(default_factory=dict)

    def entrywise(self, op: Entrywise, x: Signal) -> Signal:
        self.pre_activations[op] = x
        return super().entrywise(op, x)


@dataclass
class Tangent(Evaluation):
    """Forwards: the output's change for a change of the input, if each activation is linear."""

    through_activation: Callable[[Entrywise, Signal], Signal]

    bias = Rules.unchanged

    def entrywise(self, op: Entrywise, x: Signal) -> Signal:
        return self.through_activation(op, x)


class Magnitudes(Tangent):
    """Forwards: bounds on the sizes of changes. Nothing cancels."""

    def aggregate(self, op: Aggregate, x: Signal) -> Signal:
        return aggregated(abs(op.operator), x)

    def linear_map(self, op: LinearMap, x: Signal) -> Signal:
        return mapped(x, abs(op.weight))

    def scale(self, op: Scale, x: Signal) -> Signal:
        return super().scale(Scale(abs(op.factor)), x)


@dataclass
class Gradient(Rules):
    """Backwards: from the coefficients of a linear function of the output to those of the input."""

    analysis = "the backward pass"
    through_activation: Callable[[Entrywise, Signal], Signal]

    bias, sum, scale = Rules.unchanged, Rules.to_each, Evaluation.scale

    def aggregate(self, op: Aggregate, gradient: Signal) -> Signal:
        return aggregated(op.operator.T, gradient)

    def linear_map(self, op: LinearMap, gradient: Signal) -> Signal:
        return mapped(gradient, op.weight.T)

    def concatenate(self, op: Concatenate, gradient: Signal) -> list[Signal]:
        return [gradient[..., channels] for channels in op.channels]

    def entrywise(self, op: Entrywise, gradient: Signal) -> Signal:
        return self.through_activation(op, gradient)
