"""One hop of S between copied rows. SciPy's checks would cost more than most of these small products."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp.moments.kernels import Rows, compiled

Indices = Int[np.ndarray, " indices"]


@dataclass(frozen=True, eq=False)
class CopiedHop:
    matrix: Rows
    num_columns: int
    transposed: bool = False

    @property
    def T(self) -> Self:
        return replace(self, transposed=not self.transposed)

    def __matmul__(self, dense: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "new_rows width"]:
        out = np.zeros((self.num_columns if self.transposed else len(self.matrix.starts) - 1, dense.shape[1]))
        _add_product(self.matrix, self.transposed, np.ascontiguousarray(dense), out)
        return out


def copy_hop(operator: sparse.csr_array, rows: Indices, owned: Indices) -> tuple[CopiedHop, Indices, Indices]:
    """Target k has `rows[owned[k] : owned[k + 1]]`, and gets its own copy of every column that they use.

    Gives the hop, and the same two arrays for the copied columns.
    """
    firsts = operator.indptr[rows].astype(np.int64)
    starts = np.append(0, np.cumsum(operator.indptr[rows + 1] - firsts)).astype(np.uint64)
    copied = Rows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1]))
    columns, new_owned = _fill(copied, owned, firsts, operator.indices, operator.data, operator.shape[1])
    return CopiedHop(copied, len(columns)), columns, new_owned


@compiled
def _fill(
    copied: Rows, owned: Indices, firsts: Indices, indices: Indices, data: np.ndarray, num_columns: int
) -> tuple[Indices, Indices]:
    columns = np.zeros(min(len(copied.columns), num_columns * len(owned)) + len(owned), np.int64)
    new_owned = np.zeros(len(owned), np.int64)
    # Never cleared, which would cost the whole graph. An entry counts only if `columns` points back at it.
    copy_of = np.empty(num_columns, np.int64)
    for target in range(len(owned) - 1):
        first = count = new_owned[target]
        for row in range(owned[target], owned[target + 1]):
            original = firsts[row]
            for entry in range(copied.starts[row], copied.starts[row + 1]):
                column = indices[original]
                copy = copy_of[column]
                if not (first <= copy < count and columns[copy] == column):
                    copy = copy_of[column] = count
                    columns[copy] = column
                    count += 1
                copied.columns[entry], copied.values[entry] = copy, data[original]
                original += 1
        new_owned[target + 1] = max(count, first + 1)  # A target that nothing reaches gets an unused copy.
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
