"""The form that maps a change of the input to the change of the output, with its weights moved back."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from uamp.models.form.dag import Form
from uamp.models.form.operations import INPUT, Aggregate, LinearMap, Operation
from uamp.models.form.walk import Rules, forward

Weight = Float[np.ndarray, "inputs outputs"]


def with_late_maps(form: Form, first: Weight | None, *, narrowing_too: bool) -> Form:
    """`form` after the weight `first`, without biases. Each weight follows its hops, where two may fuse.

    A forward pass wants a weight that narrows before its hops. A backward pass for each node does not,
    because each hop multiplies its rows.
    """
    rules = _LateMaps(narrowing_too)
    output = rules.applied(forward(form, rules, _Value(INPUT, first)))
    return Form(rules.steps).up_to(output)


class _Value(NamedTuple):
    op: Operation
    pending: Weight | None = None


class _LateMaps(Rules):
    analysis = "the moments"

    bias = Rules.unchanged

    def __init__(self, narrowing_too: bool) -> None:
        self.steps: dict[Operation, tuple[Operation, ...]] = {}
        self._narrowing_too = narrowing_too
        self._maps: dict[tuple[Operation, int], LinearMap] = {}

    def aggregate(self, op: Aggregate, x: _Value) -> _Value:
        narrows = x.pending is not None and x.pending.shape[1] < len(x.pending)
        if narrows and not self._narrowing_too:
            x = _Value(self.applied(x))
        self.steps[op] = (x.op,)
        return _Value(op, x.pending)

    def linear_map(self, op: LinearMap, x: _Value) -> _Value:
        if x.pending is None or len(x.pending) * op.weight.shape[1] > x.pending.size + op.weight.size:
            return _Value(self.applied(x), op.weight)
        return _Value(x.op, x.pending @ op.weight)

    def sum(self, op: Operation, *values: _Value) -> _Value:
        self.steps[op] = tuple(map(self.applied, values))
        return _Value(op)

    entrywise = scale = concatenate = sum

    def applied(self, x: _Value) -> Operation:
        if x.pending is None:
            return x.op
        op = self._maps.setdefault((x.op, id(x.pending)), LinearMap(x.pending))
        self.steps[op] = (x.op,)
        return op
