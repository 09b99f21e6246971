"""The forward pass and its two derivatives, on NumPy arrays, and on JAX's too up to activations."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from jaxtyping import Float

from uamp._kernels import groups
from uamp.models.form.dag import Form
from uamp.models.form.operations import (
    Aggregate,
    Attention,
    Bias,
    Concatenate,
    Entrywise,
    LinearMap,
    Maximum,
    Normalise,
    Operation,
    Product,
    Scale,
    Sum,
)
from uamp.models.form.walk import Rules, forward, rule_for

Signal = Float[Any, "rows *batch channels"]


def aggregated(operator: Any, x: Signal) -> Signal:
    gathered = operator @ x.reshape(len(x), x.size // len(x))
    return gathered.reshape(len(gathered), *x.shape[1:])


def mapped(x: Signal, weight: Float[Any, "channels outputs"]) -> Signal:
    inputs, outputs = weight.shape
    return (x.reshape(-1, inputs) @ weight).reshape(*x.shape[:-1], outputs)


def evaluate(form: Form, x: Signal) -> Signal:
    return forward(form, Evaluation(), x)


def squared_lengths(x: Signal) -> Float[np.ndarray, "rows *batch 1"]:
    return np.einsum("...c,...c->...", x, x)[..., None]


def attention_weights(op: Attention, scores: Signal) -> Float[np.ndarray, "entries *batch heads"]:
    return groups.softmax(op.scores.starts, op.scores.members, scores)


def over_groups(op: Attention | Maximum, rows: slice, *inputs: Signal) -> Signal:
    """Some rows of its value, from its whole inputs."""
    starts = op.grouping[0].starts[rows.start : rows.stop + 1]
    if isinstance(op, Maximum):
        return groups.largest(starts, op.groups.members, *inputs)
    scores, values = inputs
    return groups.weighted_sums(
        starts, op.values.members, groups.softmax(starts, op.scores.members, scores), values
    )


class LinearRules(Rules):
    """Forwards, for values and their changes alike."""

    def aggregate(self, op: Aggregate, x: Signal) -> Signal:
        return aggregated(op.operator, x)

    def linear_map(self, op: LinearMap, x: Signal) -> Signal:
        return mapped(x, op.weight)

    def scale(self: Rules, op: Scale, x: Signal) -> Signal:
        return x * op.factor.reshape(*op.factor.shape[:-1], *[1] * (x.ndim - op.factor.ndim), x.shape[-1])

    def sum(self, op: Sum, *terms: Signal) -> Signal:
        return reduce(add, terms)

    def concatenate(self, op: Concatenate, *parts: Signal) -> Signal:
        return parts[0].__array_namespace__().concat(parts, axis=-1)


class Evaluation(LinearRules):
    analysis = "the forward pass"

    def bias(self, op: Bias, x: Signal) -> Signal:
        return x + op.constant.reshape(-1, *[1] * (x.ndim - 2), x.shape[-1])

    def entrywise(self, op: Entrywise, x: Signal) -> Signal:
        return op.activation.function(x)

    def product(self, op: Product, first: Signal, second: Signal) -> Signal:
        return first * second

    def normalise(self, op: Normalise, x: Signal) -> Signal:
        divisor = op.divisor(squared_lengths(x))
        return x / np.where(divisor == 0, 1, divisor)

    def maximum(self, op: Maximum, x: Signal) -> Signal:
        return over_groups(op, slice(0, len(op.groups)), x)

    def attention(self, op: Attention, scores: Signal, values: Signal) -> Signal:
        return over_groups(op, slice(0, len(op.scores)), scores, values)


@dataclass
class RecordingActivations(Evaluation):
    """The forward pass, which keeps each activation's input."""

    pre_activations: dict[Entrywise, Signal] = field(default_factory=dict)

    def entrywise(self, op: Entrywise, x: Signal) -> Signal:
        self.pre_activations[op] = x
        return super().entrywise(op, x)


@dataclass
class Recording(RecordingActivations):
    """It also keeps the inputs of the other operations that are not linear."""

    operands: dict[Operation, tuple[Signal, ...]] = field(default_factory=dict)

    def _recorded(self, op: Operation, *inputs: Signal) -> Signal:
        self.operands[op] = inputs
        return rule_for(op, Evaluation())(op, *inputs)

    product = normalise = maximum = attention = _recorded  # type: ignore[assignment]


@dataclass
class Tangent(LinearRules):
    """Forwards: the output's change for a change of the input, if each activation is linear."""

    analysis = "the forward pass of changes"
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


class LinearGradient(Rules):
    """Backwards: from the coefficients of a linear function of the output to those of the input."""

    analysis = "the backward pass"

    bias, sum, scale = Rules.unchanged, Rules.to_each, LinearRules.scale

    def aggregate(self, op: Aggregate, gradient: Signal) -> Signal:
        return aggregated(op.operator.T, gradient)

    def linear_map(self, op: LinearMap, gradient: Signal) -> Signal:
        return mapped(gradient, op.weight.T)

    def concatenate(self, op: Concatenate, gradient: Signal) -> list[Signal]:
        return [gradient[..., channels] for channels in op.channels]


@dataclass
class Gradient(LinearGradient):
    through_activation: Callable[[Entrywise, Signal], Signal]

    def entrywise(self, op: Entrywise, gradient: Signal) -> Signal:
        return self.through_activation(op, gradient)
