"""Build a form by doing arithmetic on symbolic matrices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp.activations.base import Activation
from uamp.models.form.groups import Groups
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

Steps = dict[Operation, tuple[Operation, ...]]


@dataclass(frozen=True, eq=False)
class SymbolicMatrix:
    """`operator @ base`. The operator waits, so that a gather, a scaling and a scatter become one."""

    steps: Steps
    """All matrices of one form add their operations to it."""
    base: Operation
    rows: int
    width: int
    operator: sparse.csr_array | None = None

    @cached_property
    def value(self) -> Operation:
        """The operation that computes the whole matrix."""
        if self.operator is None:
            return self.base
        operator = self.operator
        if 0 in operator.shape:  # No value may be empty, so a graph without edges has one unused message.
            operator = sparse.csr_array(tuple(max(1, size) for size in operator.shape))
        return self._then(Aggregate(operator), [self.base], self.width).base

    def aggregated(self, operator: sparse.csr_array) -> Self:
        rows, waiting = operator.shape[0], self.operator
        # Two hops are never multiplied out, because their product is far denser than both.
        if (
            waiting is not None
            and np.diff(waiting.indptr)[operator.indices].sum() <= operator.nnz + waiting.nnz
        ):
            return replace(self, rows=rows, operator=operator @ waiting)
        return replace(self, base=self.value, rows=rows, operator=operator)

    def scaled(self, factor: Float[np.ndarray, "#rows"] | float) -> Self:
        if np.all(factor == 1):
            return self
        return self.aggregated(sparse.diags_array(factor * np.ones(self.rows), format="csr"))

    def scaled_entries(self, factor: Float[np.ndarray, "rows width"]) -> Self:
        return self._then(Scale(factor), [self.value], self.width)

    def mapped(self, weight: Float[np.ndarray, "width outputs"]) -> Self:
        op, width = LinearMap(np.array(weight, float, order="C")), weight.shape[1]
        if self.operator is not None and self.rows > self.operator.shape[1]:
            # On the nodes, before the gather, which can then still fuse with a scatter.
            return replace(self._then(op, [self.base], width), operator=self.operator)
        return self._then(op, [self.value], width)

    def shifted(self, constant: Float[np.ndarray, "#rows #width"]) -> Self:
        if not constant.any():
            return self
        shape = (self.rows, self.width) if len(constant) > 1 else (self.width,)
        op = Bias(np.broadcast_to(constant if len(constant) > 1 else constant[0], shape).astype(float))
        return self._then(op, [self.value], self.width)

    def activated(self, activation: Activation) -> Self:
        return self._then(Entrywise(activation), [self.value], self.width)

    def normalised(self, op: Normalise) -> Self:
        return self._then(op, [self.value], self.width)

    def largest(self, groups: Groups) -> Self:
        value, own = self.read_by(groups)
        return replace(self._then(Maximum(own), [value], self.width), rows=len(groups))

    def attended(self, scores: Self, groups: Groups) -> Self:
        (first, of_scores), (second, of_values) = scores.read_by(groups), self.read_by(groups)
        op = Attention(of_scores, of_values, scores.width)
        return replace(self._then(op, [first, second], self.width), rows=len(groups))

    def read_by(self, groups: Groups) -> tuple[Operation, Groups]:
        """If its rows are gathered from another value, the groups take them from there."""
        value = self.value
        if not isinstance(value, Aggregate) or (rows := picked_rows(value.operator)) is None:
            return value, groups
        return self.steps[value][0], Groups.of(groups.starts, rows[groups.members], value.operator.shape[1])

    def __mul__(self, other: Self) -> Self:
        return self._then(Product(), [self.value, other.value], self.width)

    def __add__(self, other: Self) -> Self:
        if self.base is other.base:
            return replace(self, operator=self._operator_or_identity() + other._operator_or_identity())
        return self._then(Sum(), [self.value, other.value], self.width)

    def beside(self, *others: Self) -> Self:
        """The channels of all, side by side."""
        widths = tuple(matrix.width for matrix in (self, *others))
        values = [matrix.value for matrix in (self, *others)]
        return self._then(Concatenate(widths), values, sum(widths)) if others else self

    def _then(self, op: Operation, inputs: Sequence[Operation], width: int) -> Self:
        self.steps[op] = tuple(inputs)
        return type(self)(self.steps, op, self.rows, width)

    def _operator_or_identity(self) -> sparse.csr_array:
        return sparse.eye_array(self.rows, format="csr") if self.operator is None else self.operator


def picked_rows(operator: sparse.csr_array) -> Int[np.ndarray, " rows"] | None:
    """The rows that an operator gathers, or None if it does more."""
    return operator.indices if (np.diff(operator.indptr) == 1).all() and (operator.data == 1).all() else None
