"""ATen's maxima and minima, as a `Maximum` over groups of rows. A minimum is one of the negatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from uamp.models.form.groups import Groups
from uamp.models.form.symbolic import SymbolicMatrix
from uamp.models.program.activation_rules import clamped
from uamp.models.program.arithmetic_rules import ARITHMETIC, matched, plus, reduced_shape, times
from uamp.models.program.pending import Pending
from uamp.models.program.traced import Operand, Traced, Untraceable, dense, resized, selection

SIGNS = {"max": 1, "amax": 1, "min": -1, "amin": -1}


@dataclass(frozen=True, eq=False)
class Unbounded(Pending):
    """A maximum that is infinite for its empty groups. Those must be replaced, or never be read."""

    limit = "which is infinite for an empty group"
    empty: Bool[np.ndarray, "..."]
    """It broadcasts to the tensor."""

    def reshaped(self, like: Traced) -> "Unbounded":
        return Unbounded.of(
            self._finite(like), self.empty.reshape(resized((1,) * len(like.shape), like.axis, -1))
        )

    def with_rows(self, operator: sparse.csr_array, like: Traced) -> Traced:
        if self.empty.ravel()[operator.indices].any() or self.numbers.size != self.matrix.width:
            raise Untraceable
        return Traced.of(self.matrix.aggregated(operator), like.shape, like.axis)

    def filled(self, mask: np.ndarray, value: Operand) -> Traced:
        if (self.empty & ~mask).any():
            raise Untraceable
        return ARITHMETIC["where"](mask, value, self._finite(self))

    def _finite(self, like: Traced | Pending) -> Traced:
        return Traced.of(self.matrix, like.shape, like.axis)

    rules: ClassVar = {
        "isinf": lambda x: np.broadcast_to(x.empty, x.shape),
        "where": lambda x, self, other: other.filled(x, self),
        "masked_fill": lambda x, mask, value: x.filled(mask, value),
    }


def _extreme(matrix: SymbolicMatrix, groups: Groups, sign: int) -> SymbolicMatrix:
    if sign > 0:
        return matrix.largest(groups)
    return matrix.mapped(negative := -np.eye(matrix.width)).largest(groups).mapped(negative)


def _stacked(parts: Sequence[SymbolicMatrix]) -> SymbolicMatrix:
    """One below the other. By halves, so that many parts do not each take all the rows."""
    if len(parts) == 1:
        return parts[0]
    top, bottom = _stacked(parts[: len(parts) // 2]), _stacked(parts[len(parts) // 2 :])
    placing = partial(sparse.eye_array, top.rows + bottom.rows, format="csr")
    return top.aggregated(placing(top.rows)) + bottom.aggregated(placing(bottom.rows, k=-top.rows))


def scattered_extreme(
    x: Any, dim: int, index: Int[np.ndarray, " rows"], source: Traced, sign: int, include_self: bool
) -> Traced | Unbounded:
    """Row k of `source` competes for row `index[k]` of x. A row that none competes for stays."""
    if source.axis != dim % len(source.shape) or resized(x.shape, source.axis, len(index)) != source.shape:
        raise Untraceable
    count, matrix = x.shape[dim], source.matrix
    if include_self and isinstance(x, Traced):
        if x.axis != source.axis:
            raise Untraceable
        index, matrix = np.append(np.arange(count), index), _stacked([x.matrix, matrix])
    groups = Groups.by_index(index, count)
    result = Traced.of(_extreme(matrix, groups, sign), x.shape, source.axis)
    empty = (groups.sizes == 0).reshape(resized((1,) * len(x.shape), source.axis, count))
    if isinstance(x, Traced):
        return plus(result, times(x, empty)) if empty.any() else result
    if np.all(x == -sign * np.inf):
        return Unbounded.of(result, empty) if empty.any() else result
    result = plus(result, np.where(empty, x, 0)) if x.any() else result
    return _pairwise(result, x, sign) if include_self else result


def _pairwise(x: Operand, other: Operand, sign: int) -> Traced:
    x, other = (x, other) if isinstance(x, Traced) else (other, x)
    assert isinstance(x, Traced)
    if not isinstance(other, Traced):
        return clamped(x, *(other, None)[::sign])
    x, other = matched(x, other)
    groups = Groups.by_index(np.tile(np.arange(x.matrix.rows), 2), x.matrix.rows)
    return x.with_matrix(_extreme(_stacked([x.matrix, other.matrix]), groups, sign))


def _reduced(x: Traced, sign: int, dim: Sequence[int] | None = None, keepdim: bool = False) -> Traced:
    """Channels that compete become rows."""
    dims, shape, axis = reduced_shape(x, dim, keepdim)
    numbers = np.moveaxis(x.channel_numbers, sorted(dims), range(len(dims)))
    rivals = numbers.reshape(-1, np.prod(numbers.shape[len(dims) :], dtype=int))
    parts = (
        [x.matrix]
        if len(rivals) == 1
        else [x.matrix.mapped(dense(selection(own, x.matrix.width).T)) for own in rivals]
    )
    count = 1 if axis is None else x.matrix.rows
    groups = Groups.by_index(np.tile(np.arange(x.matrix.rows) % max(1, count), len(parts)), count)
    return Traced.of(_extreme(_stacked(parts), groups, sign), shape, axis)


def _with_positions(x: Traced, sign: int, dim: int | None = None, keepdim: bool = False) -> Any:
    """Along one axis, ATen also gives the winners' positions, which have no rule."""
    return _reduced(x, sign) if dim is None else [_reduced(x, sign, [dim], keepdim)]


def _sparse_product(x: sparse.csr_array, other: Traced, reduce: str) -> list[Traced]:
    if reduce not in SIGNS:
        return ARITHMETIC["_sparse_mm_reduce_impl"](x, other, reduce)
    terms = other.with_rows(sparse.csr_array((x.data, x.indices, np.arange(x.nnz + 1)), (x.nnz, x.shape[1])))
    index, zeros = (
        np.arange(x.shape[0]).repeat(np.diff(x.indptr)),
        np.broadcast_to(0.0, (x.shape[0], other.shape[1])),
    )
    return [scattered_extreme(zeros, 0, index, terms, SIGNS[reduce], include_self=False)]  # type: ignore[list-item]


MAXIMUM_RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(_reduced, sign=SIGNS[name]) for name in ("amax", "amin")},
    **{name: partial(_with_positions, sign=SIGNS[name]) for name in ("max", "min")},
    "maximum": partial(_pairwise, sign=1),
    "minimum": partial(_pairwise, sign=-1),
    "_sparse_mm_reduce_impl": _sparse_product,
}
