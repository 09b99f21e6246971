"""From ATen's steps of a softmax over groups of rows, and of the sum that it weights, to one `Attention`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp.models.form.groups import Groups
from uamp.models.form.operations import Aggregate, Maximum, Sum
from uamp.models.form.symbolic import SymbolicMatrix, picked_rows
from uamp.models.program.arithmetic_rules import plus, times
from uamp.models.program.pending import Pending, ordered, scalar
from uamp.models.program.traced import Operand, Shape, Traced, Untraceable, dense, resized, selection

NEGLIGIBLE = 1e-9  # In a denominator of at least 1. PyTorch Geometric adds 1e-16, which rounds away.

Index = Int[np.ndarray, " rows"]
"""Each row's group."""


@dataclass(frozen=True, eq=False)
class Weighted(Pending):
    """`values` times the exponential of the scores in `matrix`, or with an `index`, times their softmax."""

    limit = "other than in a softmax over rows that weights their sum"
    values: Operand = 1.0
    index: Index | None = None

    def reshaped(self, like: Traced) -> Self:
        if isinstance(values := self.values, Traced):
            values = Traced.of(values.matrix, like.shape, like.axis)
        elif np.ndim(values):
            # A transposition may move the rows. The channels keep their order.
            by_row, axis = np.moveaxis(np.broadcast_to(values, self.shape), self.axis or 0, 0), like.axis or 0
            shape = like.shape[axis], *like.shape[:axis], *like.shape[axis + 1 :]
            values = np.moveaxis(by_row.reshape(shape), 0, axis)
        return replace(super().reshaped(like), values=values)

    def broadcast(self, shape: Shape) -> Self:
        own, values = super().broadcast(shape), self.values
        return replace(own, values=values.broadcast(shape, own.axis)) if isinstance(values, Traced) else own

    def times(self, other: Operand) -> Self:
        if isinstance(other, Pending):
            raise Untraceable
        own, other = self.aligned(other)
        return replace(own, values=times(own.values, other))

    def over(self, other: "Operand | Total") -> Self:
        if not isinstance(other, Total):
            return self.times(1 / other)  # type: ignore[operator]
        own, total = self.aligned(other)
        if own.index is not None or total.rows is None or not np.array_equal(total.rows, total.index):
            raise Untraceable
        return replace(own, matrix=total.scores_for(own), index=total.index)

    def with_rows(self, operator: sparse.csr_array, like: Traced) -> "Traced | Total":
        """Each row must go to one group."""
        by_column = operator.tocsc()
        if (np.diff(by_column.indptr) != 1).any():
            raise Untraceable
        index, terms = by_column.indices, self
        if (by_column.data != 1).any():
            terms = self.times(by_column.data.reshape(resized((1,) * len(self.shape), self.axis, -1)))
        if self.index is None:
            return Total(self.matrix, self.numbers, self.shape, self.axis, terms, index).reshaped(like)
        if not np.array_equal(index, self.index):
            raise Untraceable
        return Traced.of(terms.attended(Groups.by_index(index, like.matrix.rows)), like.shape, like.axis)

    def attended(self, groups: Groups) -> SymbolicMatrix:
        """A head is a run of channels that share their score."""
        numbers, scores = self.numbers.ravel(), self.matrix
        heads = numbers[:: np.gcd.reduce([len(numbers), *np.flatnonzero(np.diff(numbers)) + 1])]
        if not np.array_equal(heads, np.arange(scores.width)):
            scores = scores.mapped(dense(selection(heads, scores.width).T))
        if not isinstance(values := self.values, Traced):
            values = plus(
                Traced.of(scores.mapped(np.zeros((len(heads), len(numbers)))), self.shape, self.axis), values
            )
        return values.matrix.attended(scores, groups)

    rules: ClassVar = {
        "mul": lambda x, other: Weighted.times(*ordered(Weighted, x, other)),
        "div": lambda x, other: x.over(other),
    }


@dataclass(frozen=True, eq=False)
class Total(Pending):
    """Each group's sum of exponential terms. It is at most `slack` more, and may be gathered to `rows`."""

    terms: Weighted
    index: Index
    slack: float = 0.0
    rows: Index | None = None

    def with_rows(self, operator: sparse.csr_array, like: Traced) -> Self:
        if self.rows is not None or (rows := picked_rows(operator)) is None:
            raise Untraceable
        return replace(self.reshaped(like), rows=rows)

    def broadcast(self, shape: Shape) -> Self:
        """One group's total may be spread over its rows."""
        if self.rows is None and self.axis is not None and self.shape[self.axis] == 1:
            rows = np.zeros(shape[self.axis - len(self.shape)], int)
            return replace(self, shape=resized(self.shape, self.axis, len(rows)), rows=rows).broadcast(shape)
        return super().broadcast(shape)

    def guarded(self, amount: Any) -> Self:
        """Against a division by zero, by a sum or a lower limit."""
        if scalar(amount) < 0:
            raise Untraceable
        return replace(self, slack=self.slack + scalar(amount))

    def scores_for(self, numerator: Pending) -> SymbolicMatrix:
        """Those of the softmax that a division by this total makes."""
        values = self.terms.values
        if isinstance(values, Traced) or np.any(values != 1) or numerator.matrix is not self.matrix:
            raise Untraceable
        scores, largest_is_zero = _unshifted(self.matrix, self.index)
        if not np.array_equal(numerator.numbers, self.numbers) or self.slack > NEGLIGIBLE * largest_is_zero:
            raise Untraceable
        return scores

    def over(self, other: "Total") -> Traced:
        """The messages were added up first."""
        own, total = self.aligned(other)
        groups = Groups.by_index(self.index, 1 if self.axis is None else self.shape[self.axis])
        if self.slack or self.rows is not None or other.rows is not None or own.shape != self.shape:
            raise Untraceable
        if not np.array_equal(self.index, other.index) or not (other.slack or groups.sizes.all()):
            raise Untraceable
        return Traced.of(
            replace(self.terms, matrix=total.scores_for(own)).attended(groups), own.shape, own.axis
        )

    rules: ClassVar = {
        "add": lambda x, other, alpha: x.guarded(alpha * other),
        "clamp": lambda x, min, max: x.guarded(min if max is None else -1),
        "clamp_min": lambda x, min: x.guarded(min),
        "div": lambda x, other: x.over(other),
    }


def _unshifted(scores: SymbolicMatrix, index: Index) -> tuple[SymbolicMatrix, bool]:
    """Without a last term that is the same within each group, and whether that took away the largest."""
    steps = scores.steps
    if not len(index):
        return scores, True
    if scores.operator is not None or not isinstance(scores.base, Sum):
        return scores, False
    kept, shift = steps[scores.base]
    if not isinstance(shift, Aggregate) or (rows := picked_rows(-shift.operator)) is None:
        return scores, False
    groups = Groups.by_index(index, shift.operator.shape[1] if (rows == index).all() else index.max() + 1)
    if (rows[groups.members] != rows[groups.members[groups.starts[groups.owners]]]).any():
        return scores, False
    plain, (largest,) = replace(scores, base=kept), steps[shift]
    value, own = plain.read_by(groups)
    return plain, (
        isinstance(largest, Maximum)
        and steps[largest] == (value,)
        and bool((rows == index).all())
        and np.array_equal(largest.groups.starts, own.starts)
        and np.array_equal(largest.groups.members, own.members)
    )


def _softmax(x: Traced, dim: int, **_: Any) -> Weighted:
    if x.axis != dim % len(x.shape):
        raise Untraceable("over channels")
    return Weighted.of(x, 1.0, np.zeros(x.matrix.rows, int))


ATTENTION_RULES: dict[str, Callable[..., Any]] = {"exp": Weighted.of, "_softmax": _softmax}
