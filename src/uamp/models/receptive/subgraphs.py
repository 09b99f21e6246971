"""A subgraph for each target node, which holds its receptive field, all batched into one graph.

A bound or an attack belongs to one target, and has its own numbers on every node that reaches it. On the
batched subgraphs the model is again one form, and no target's numbers depend on the others'.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._kernels.jit import compiled
from uamp._kernels.sparse import Rows
from uamp.models.form.dag import Form
from uamp.models.form.groups import Groups
from uamp.models.receptive.field import Targets
from uamp.models.receptive.restriction import Restriction

Indices = Int[np.ndarray, " indices"]


@dataclass(frozen=True, eq=False)
class SubgraphOperator:
    matrix: Rows
    num_columns: int
    transposed: bool = False

    @property
    def T(self) -> Self:
        return replace(self, transposed=not self.transposed)

    def with_columns(self, places: Indices, num_columns: int) -> Self:
        """Column k moves to `places[k]`."""
        moved = self.matrix._replace(columns=places[self.matrix.columns].astype(np.uint32))
        return replace(self, matrix=moved, num_columns=num_columns)

    def by_columns(self) -> Rows:
        """The transposed matrix."""
        starts, columns, values = self.matrix
        order = np.argsort(columns, kind="stable")
        rows = np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), np.diff(starts).astype(int))
        firsts = np.searchsorted(columns[order], np.arange(self.num_columns + 1)).astype(np.uint64)
        return Rows(firsts, rows[order], values[order])

    def __matmul__(self, dense: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "new_rows width"]:
        out = np.zeros((self.num_columns if self.transposed else len(self.matrix.starts) - 1, dense.shape[1]))
        _add_product(self.matrix, self.transposed, np.ascontiguousarray(dense), out)
        return out


def subgraph_operator(
    operator: sparse.csr_array, rows: Indices, owned: Indices
) -> tuple[SubgraphOperator, Indices, Indices]:
    """Target k has `rows[owned[k] : owned[k + 1]]`, and gets its own copy of every column that they use.

    Gives the operator, and the same two arrays for its columns.
    """
    firsts = operator.indptr[rows].astype(np.int64)
    starts = np.append(0, np.cumsum(operator.indptr[rows + 1] - firsts)).astype(np.uint64)
    batched = Rows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1]))
    columns, new_owned = _fill(batched, owned, firsts, operator.indices, operator.data, operator.shape[1])
    return SubgraphOperator(batched, len(columns)), columns, new_owned


@compiled
def _fill(
    batched: Rows, owned: Indices, firsts: Indices, indices: Indices, data: np.ndarray, num_columns: int
) -> tuple[Indices, Indices]:
    columns = np.zeros(min(len(batched.columns), num_columns * len(owned)) + len(owned), np.int64)
    new_owned = np.zeros(len(owned), np.int64)
    # Never cleared, which would cost the whole graph. An entry counts only if `columns` points back at it.
    place_of = np.empty(num_columns, np.int64)
    for target in range(len(owned) - 1):
        first = count = new_owned[target]
        for row in range(owned[target], owned[target + 1]):
            original = firsts[row]
            for entry in range(batched.starts[row], batched.starts[row + 1]):
                column = indices[original]
                place = place_of[column]
                if not (first <= place < count and columns[place] == column):
                    place = place_of[column] = count
                    columns[place] = column
                    count += 1
                batched.columns[entry], batched.values[entry] = place, data[original]
                original += 1
        new_owned[target + 1] = max(count, first + 1)  # A target that nothing reaches gets an unused column.
    return columns[: new_owned[-1]], new_owned


@compiled
def _add_product(matrix: Rows, transposed: bool, dense: np.ndarray, out: np.ndarray) -> None:
    starts, columns, values = matrix
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            ends, value = (np.uint64(row), np.uint64(columns[entry])), values[entry]
            source, target = ends if transposed else ends[::-1]
            for k in range(dense.shape[1]):
                out[target, k] += value * dense[source, k]


SpecVectors = Float[np.ndarray, "rows specs channels"]
"""For each target, a vector over its rows and the channels for each row of the specification ("spec")."""
PerSpec = Float[np.ndarray, "targets specs"]
PerTarget = Float[np.ndarray, " targets"]
PerUnit = Float[np.ndarray, "rows width"]


@dataclass(frozen=True, eq=False)
class SubgraphRows:
    """One value's rows in all subgraphs. Target k owns `rows[starts[k] : starts[k + 1]]`, at least one."""

    rows: Int[np.ndarray, " rows"]
    starts: Int[np.ndarray, " targets+1"]

    @classmethod
    def of(cls, targets: Int[np.ndarray, " targets"]) -> Self:
        return cls(targets.astype(np.int64), np.arange(len(targets) + 1))

    @cached_property
    def sizes(self) -> Int[np.ndarray, " targets"]:
        return np.diff(self.starts)

    def through(self, operator: sparse.csr_array) -> tuple[SubgraphOperator, Self]:
        hop, rows, starts = subgraph_operator(operator, self.rows, self.starts)
        return hop, type(self)(rows, starts)

    def in_groups(self, groups: Groups) -> tuple[Groups, Self]:
        hop, members = self.through(groups.pattern)
        return Groups.of(hop.matrix.starts, hop.matrix.columns, hop.num_columns), members

    @classmethod
    def union(
        cls, operators: Sequence[SubgraphOperator], columns: Sequence[Self]
    ) -> tuple[list[SubgraphOperator], Self]:
        # A key is one number for a target and a row, and sorts by the target first.
        stride = max(each.rows.max() for each in columns) + 1
        firsts = stride * np.arange(len(columns[0].starts))
        keys = [each.spread(firsts[:-1]) + each.rows for each in columns]
        merged = np.unique(np.concatenate(keys))
        pairs = zip(operators, keys, strict=True)
        widened = [hop.with_columns(np.searchsorted(merged, own), len(merged)) for hop, own in pairs]
        return widened, cls(merged % stride, np.searchsorted(merged, firsts))

    def spread(self, per_target: np.ndarray) -> np.ndarray:
        """Each target's entry, for each of its rows."""
        return np.repeat(per_target, self.sizes, axis=0)

    def gather(self, per_row: np.ndarray) -> np.ndarray:
        """The entries of these rows, from an array with one for each row of the field, or one for all."""
        return per_row if len(per_row) == 1 else per_row.take(self.rows, axis=0)

    def scale(self, vectors: SpecVectors, factor: PerSpec) -> SpecVectors:
        return vectors * self.spread(factor)[..., None]

    def pick(self, vectors: SpecVectors, spec: Int[np.ndarray, " targets"]) -> SpecVectors:
        """One row of each target's specification."""
        rows, specs, channels = vectors.shape
        return vectors.reshape(-1, 1, channels).take(np.arange(rows) * specs + self.spread(spec), axis=0)

    def total(self, per_row: PerUnit) -> PerTarget:
        return np.add.reduceat(per_row.ravel(), self.starts[:-1] * per_row.shape[1])

    def squares(self, vectors: SpecVectors, weights: Float[np.ndarray, "#rows channels"]) -> PerSpec:
        """The weighted sum of squares."""
        return _squares(np.ascontiguousarray(vectors), self.gather(weights), self.starts)

    def dot(self, first: SpecVectors, second: SpecVectors) -> PerSpec:
        return _dot(np.ascontiguousarray(first), np.ascontiguousarray(second), self.starts)


@dataclass(frozen=True, eq=False)
class Subgraphs:
    """`form` takes an array on `sources` to one with a row for each target."""

    form: Form
    sources: SubgraphRows
    units: dict[Any, SubgraphRows]
    """The rows of each operation that is not linear."""
    operands: dict[Any, tuple[SubgraphRows, ...]] = field(default_factory=dict)
    """The rows of its inputs."""
    original: dict[Any, Any] = field(default_factory=dict)
    """What it is in the field's form. One over groups is another object there."""

    @classmethod
    def of(cls, form: Form, targets: Targets) -> Self:
        return cls(*Restriction.of(form, SubgraphRows.of(targets)))


@compiled
def _dot(first: SpecVectors, second: SpecVectors, starts: Int[np.ndarray, " targets+1"]) -> PerSpec:
    rows, specs, channels = first.shape
    a, b = first.reshape(rows, -1), second.reshape(rows, -1)
    sums = np.zeros((len(starts) - 1, specs * channels))
    for target in range(len(sums)):
        for row in range(starts[target], starts[target + 1]):
            for k in range(specs * channels):
                sums[target, k] += a[row, k] * b[row, k]
    return sums.reshape(-1, specs, channels).sum(axis=2)


@compiled
def _squares(
    vectors: SpecVectors, weights: Float[np.ndarray, "#rows channels"], starts: Int[np.ndarray, " targets+1"]
) -> PerSpec:
    _, specs, channels = vectors.shape
    sums = np.zeros((len(starts) - 1, specs))
    for target in range(len(sums)):
        for row in range(starts[target], starts[target + 1]):
            own = min(row, len(weights) - 1)
            for spec in range(specs):
                total = 0.0
                for k in range(channels):
                    total += weights[own, k] * (vectors[row, spec, k] * vectors[row, spec, k])
                sums[target, spec] += total
    return sums
