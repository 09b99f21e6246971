"""Rewrite a form so that its values are narrow, because a covariance grows with the square of the width.

GraphSAGE, for one, averages its neighbours' thousands of features and only then applies a weight.
"""

from collections import Counter

import numpy as np
from jaxtyping import Float

from uamp.models.form.dag import Form
from uamp.models.form.operations import INPUT, Aggregate, Bias, Concatenate, LinearMap, Operation, Sum
from uamp.models.form.symbolic import Steps

Weight = Float[np.ndarray, "inputs outputs"]


def simplified(form: Form) -> Form:
    """The same function, up to rounding. The result still has to go through `checked_form`."""
    return _with_joint_maps(_EarlyMaps(form).rewritten())


class _EarlyMaps:
    """Move a weight back through linear operations, if it narrows or will fuse with an earlier weight."""

    def __init__(self, form: Form) -> None:
        self._old, self._readers = (
            form.inputs_of,
            Counter(each for read in form.inputs_of.values() for each in read),
        )
        self._steps: Steps = {}
        self._new: dict[Operation, Operation] = {INPUT: INPUT}
        # Values that are still as wide as the features. It pays to compute them again for each weight.
        self._raw = {INPUT}
        for op, inputs in self._old.items():
            keeps_width = isinstance(op, Aggregate | Bias | Sum | Concatenate) or _is_diagonal(op)
            self._raw |= {op} if keeps_width and self._raw.issuperset(inputs) else set()

    def rewritten(self) -> Form:
        output = INPUT
        for op, inputs in self._old.items():
            if isinstance(op, LinearMap):
                output = self._times(inputs[0], op.weight, {})
            elif isinstance(op, Bias):
                output = self._plus(self._new[inputs[0]], op.constant)
            else:
                output = self._add(op, *(self._new[each] for each in inputs))
            self._new[op] = output
        return Form(self._steps).up_to(output)

    def _times(self, value: Operation, weight: Weight, done: dict[Operation, Operation]) -> Operation:
        """`done` has the values that were already multiplied by this weight."""
        if value not in done:
            moves = value is not INPUT and self._moves_through(value, weight)
            done[value] = (
                self._through(value, weight, done)
                if moves
                else self._add(LinearMap(weight), self._new[value])
            )
        return done[value]

    def _through(self, op: Operation, weight: Weight, done: dict[Operation, Operation]) -> Operation:
        inputs = self._old[op]
        if isinstance(op, LinearMap):
            return self._times(inputs[0], op.weight @ weight, {})
        if isinstance(op, Concatenate):
            parts = zip(inputs, op.channels, strict=True)
            return self._add(Sum(), *(self._times(each, weight[channels], {}) for each, channels in parts))
        mapped = [self._times(each, weight, done) for each in inputs]
        if isinstance(op, Bias):
            return self._plus(mapped[0], op.constant @ weight)
        return self._add(Aggregate(op.operator) if isinstance(op, Aggregate) else Sum(), *mapped)

    def _moves_through(self, value: Operation, weight: Weight) -> bool:
        if weight.shape[1] >= len(weight):
            return weight.shape[1] == len(weight) and self._ends_in_weights(value)
        linear = isinstance(value, Aggregate | LinearMap | Bias | Sum | Concatenate)
        return linear and (self._readers[value] == 1 or value in self._raw)

    def _ends_in_weights(self, value: Operation) -> bool:
        passes = isinstance(value, Aggregate | Bias | Sum)
        return self._readers[value] == 1 and (
            isinstance(value, LinearMap) or (passes and all(map(self._ends_in_weights, self._old[value])))
        )

    def _plus(self, value: Operation, constant: np.ndarray) -> Operation:
        if isinstance(value, Bias):
            return self._add(Bias(value.constant + constant), *self._steps[value])
        return self._add(Bias(constant), value)

    def _add(self, op: Operation, *inputs: Operation) -> Operation:
        self._steps[op] = inputs
        return op


def _with_joint_maps(form: Form) -> Form:
    """Several narrow weights on one value become one, of whose result each takes its own channels."""
    maps_of: dict[Operation, list[LinearMap]] = {}
    for each in form.all_of(LinearMap):
        maps_of.setdefault(form.inputs_of[each][0], []).append(each)
    steps: Steps = {}
    slices: dict[Operation, Operation] = {}
    for op, inputs in form.inputs_of.items():
        maps = maps_of[inputs[0]] if isinstance(op, LinearMap) else []
        widths = tuple(each.weight.shape[1] for each in maps)
        if len(maps) < 2 or sum(widths) >= len(maps[0].weight):
            steps[op] = inputs
        elif op is maps[0]:
            joint = LinearMap(np.hstack([each.weight for each in maps]))
            steps |= {joint: inputs} | dict.fromkeys(maps, (joint,))
            for each, channels in zip(maps, Concatenate(widths).channels, strict=True):
                slices[each] = LinearMap(np.eye(sum(widths))[:, channels].copy())
    return Form(steps).replaced(slices)


def _is_diagonal(op: Operation) -> bool:
    if not isinstance(op, LinearMap) or len(op.weight) != op.weight.shape[1]:
        return False
    return np.count_nonzero(op.weight) == np.count_nonzero(op.weight.diagonal())
