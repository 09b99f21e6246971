"""An operator on batched subgraphs. SciPy's checks would cost more than most of these small products."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._kernels.jit import compiled
from uamp._kernels.sparse import Rows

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
