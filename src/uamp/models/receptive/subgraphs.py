"""A subgraph for each target node, which holds its receptive field, all batched into one graph.

A bound or an attack belongs to one target, and has its own numbers on every node that reaches it. On the
batched subgraphs the model is again one form, and no target's numbers depend on the others'.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._kernels.jit import compiled
from uamp.models.form.dag import Form
from uamp.models.form.operations import Entrywise
from uamp.models.receptive.field import Targets
from uamp.models.receptive.restriction import restricted
from uamp.models.receptive.subgraph_operator import SubgraphOperator, subgraph_operator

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
    units: dict[Entrywise, SubgraphRows]
    """The rows of each activation."""

    @classmethod
    def of(cls, form: Form, targets: Targets) -> Self:
        return cls(*restricted(form, SubgraphRows.of(targets)))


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
