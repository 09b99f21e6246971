"""The derivatives of attention, normalisation, maxima and products, as linear operations of a form.

So an analysis that walks through linear operations, forwards or backwards, needs no rules for these four.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from uamp._util.arithmetic import ratio
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import (
    Gradient,
    RecordingActivations,
    Signal,
    aggregated,
    attention_weights,
    squared_lengths,
)
from uamp.models.form.groups import Groups
from uamp.models.form.operations import (
    INPUT,
    Aggregate,
    Attention,
    Entrywise,
    LinearMap,
    Maximum,
    Normalise,
    Operation,
    Product,
    Scale,
    Sum,
)
from uamp.models.form.symbolic import Steps
from uamp.models.form.walk import Rules, backward, forward, rule_for

Factors = Mapping[Operation, tuple[Signal, ...]]
"""The numbers in each operation's Jacobian."""


@dataclass
class Linearising(RecordingActivations):
    """The forward pass, which also keeps the factors at its input."""

    factors: dict[Operation, tuple[Signal, ...]] = field(default_factory=dict)

    def product(self, op: Product, first: Signal, second: Signal) -> Signal:
        self.factors[op] = second, first
        return super().product(op, first, second)

    def normalise(self, op: Normalise, x: Signal) -> Signal:
        y, squares = super().normalise(op, x), squared_lengths(x)
        divisor, one = op.divisor(squares), np.ones(())
        shrinking = ratio(1.0 * (divisor > op.floor), np.sqrt(squares + op.epsilon))
        self.factors[op] = np.broadcast_to(ratio(one, divisor), x.shape), y, -y * shrinking
        return y

    def maximum(self, op: Maximum, x: Signal) -> Signal:
        """Tied entries share the slope."""
        y, groups = super().maximum(op, x), op.groups
        wins = 1.0 * (aggregated(groups.gathering, x) == _spread(groups, y))
        self.factors[op] = (ratio(wins, _spread(groups, groups.total(wins))),)
        return y

    def attention(self, op: Attention, scores: Signal, values: Signal) -> Signal:
        y = super().attention(op, scores, values)
        apart = aggregated(op.values.gathering, values) - _spread(op.values, y)
        weights = attention_weights(op, scores).repeat(values.shape[-1] // op.heads, axis=-1)
        weights = weights if len(weights) else np.zeros(apart.shape)
        self.factors[op] = weights * apart, weights
        return y


def _spread(groups: Groups, per_group: Signal) -> Signal:
    return aggregated(groups.summing.T, per_group)


def with_jacobians(form: Form, factors: Factors) -> Form:
    """The form for changes. Its activations stay, and have the same rows. Its biases no longer count."""
    if not factors:
        return form
    rules, new = _Jacobians(), {INPUT: INPUT}
    for op, inputs in form.inputs_of.items():
        changes = [new[each] for each in inputs]
        new[op] = (
            rule_for(op, rules)(op, *changes, *factors[op]) if op in factors else rules.add(op, *changes)
        )
    return Form(rules.steps)


def differentiated(form: Form, x: Signal, leak: float = 0) -> tuple[Signal, Callable[[Signal], Signal]]:
    """The output, and the map from the coefficients of a linear function of it to its gradient.

    `leak` is added to the activations' slopes, as a share of the steepest, to see past dead and flat units.
    """
    output = forward(form, at := Linearising(), x)
    linear = with_jacobians(form, at.factors)

    def sloped(op: Entrywise, gradient: Signal) -> Signal:
        return gradient * (op.activation.slope(at.pre_activations[op]) + leak * op.activation.lipschitz)

    return output, lambda coefficients: backward(linear, Gradient(sloped), coefficients)


class _Jacobians(Rules):
    """A rule takes the inputs' changes, and then the factors."""

    analysis = "the linearisation"

    def __init__(self) -> None:
        self.steps: Steps = {}

    def add(self, op: Operation, *inputs: Operation) -> Operation:
        self.steps[op] = inputs
        return op

    def _chain(self, value: Operation, *operations: Operation) -> Operation:
        for op in operations:
            value = self.add(op, value)
        return value

    def product(self, op: Product, first: Operation, second: Operation, *factors: Signal) -> Operation:
        return self.add(Sum(), *map(self.add, map(Scale, factors), (first, second)))

    def normalise(self, op: Normalise, x: Operation, inverse: Signal, y: Signal, back: Signal) -> Operation:
        """`(dx - y dn) / n`, for the divisor n."""
        identity, ones = sparse.eye_array(len(y), format="csr"), np.ones((y.shape[-1], 1))
        along = self._chain(x, Aggregate(identity), Scale(y), LinearMap(ones), LinearMap(ones.T), Scale(back))
        return self.add(Sum(), self._chain(x, Aggregate(identity), Scale(inverse)), along)

    def maximum(self, op: Maximum, x: Operation, shares: Signal) -> Operation:
        return self._chain(x, Aggregate(op.groups.gathering), Scale(shares), Aggregate(op.groups.summing))

    def attention(
        self, op: Attention, scores: Operation, values: Operation, of_scores: Signal, weights: Signal
    ) -> Operation:
        """The sum of `a (v - y) ds + a dv`, for the weights a and the result y."""
        heads = np.eye(op.heads).repeat(weights.shape[-1] // op.heads, axis=1)
        terms = (
            self._chain(scores, Aggregate(op.scores.gathering), LinearMap(heads), Scale(of_scores)),
            self._chain(values, Aggregate(op.values.gathering), Scale(weights)),
        )
        return self.add(Aggregate(op.values.summing), self.add(Sum(), *terms))
