"""The product of two sparse boolean matrices, using 64-bit bitsets when the product is dense enough."""

import numpy as np
from jaxtyping import UInt32, UInt64
from scipy import sparse

from uamp._kernels.jit import compiled
from uamp._kernels.sparse import Rows

Bits = UInt64[np.ndarray, "rows words"]


def boolean_product(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    rows, (inner, columns) = left.shape[0], right.shape
    words = -(-columns // 64)
    # SciPy takes about as long for one term as the loops below take for eight words, or eight columns.
    if 8 * count_terms(left, right) < (left.nnz + inner) * words + rows * columns:
        return left @ right
    bits = _unite_rows(Rows.of(left), _pack(Rows.of(right), words))
    starts = np.concatenate([[0], np.bitwise_count(bits).sum(axis=1, dtype=np.int64).cumsum()])
    index_type = sparse.get_index_dtype(maxval=max(starts[-1], columns))
    indices = _list_bits(bits, starts[-1]).astype(index_type)
    return sparse.csr_array(
        (np.ones(len(indices), bool), indices, starts.astype(index_type)), (rows, columns)
    )


def count_terms(left: sparse.csr_array, right: sparse.csr_array) -> int:
    """The number of multiplications in `left @ right`."""
    return int(np.diff(right.indptr)[left.indices].sum(dtype=np.int64))


@compiled
def _pack(matrix: Rows, words: int) -> Bits:
    bits = np.zeros((len(matrix.starts) - 1, words), np.uint64)
    for row in range(len(bits)):
        for entry in range(matrix.starts[row], matrix.starts[row + 1]):
            word, bit = divmod(matrix.columns[entry], 64)
            bits[row, word] |= np.uint64(matrix.values[entry]) << np.uint64(bit)
    return bits


@compiled
def _unite_rows(left: Rows, right: Bits) -> Bits:
    bits = np.zeros((len(left.starts) - 1, right.shape[1]), np.uint64)
    for row in range(len(bits)):
        for entry in range(left.starts[row], left.starts[row + 1]):
            if left.values[entry]:
                other = left.columns[entry]
                for word in range(bits.shape[1]):
                    bits[row, word] |= right[other, word]
    return bits


@compiled
def _list_bits(bits: Bits, count: int) -> UInt32[np.ndarray, " count"]:
    # Every column is written and only a set one is kept, which spares a branch that cannot be predicted.
    columns, found = np.empty(count + 1, np.uint32), np.int64(0)
    for row in range(len(bits)):
        for word in range(bits.shape[1]):
            for bit in range(64):
                columns[found] = 64 * word + bit
                found += np.int64(bits[row, word]) >> bit & 1
    return columns[:count]
