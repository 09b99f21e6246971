"""`S C S'` for a symmetric block-sparse C, computed only at given pairs of nodes.

Row i of `S C` is gathered in a small buffer and then multiplied by S'. Where that row has few blocks,
each is pushed to the nodes that gather from it. Where few pairs are asked for, each pulls what it needs.
"""

import numpy as np
from jaxtyping import Float, Int, UInt
from scipy import sparse

from uamp.moments.kernels import Rows, compiled, in_threads
from uamp.moments.patterns import count_walks

FlatBlocks = Float[np.ndarray, "blocks width*width"]
Indices = UInt[np.ndarray, " entries"]
Places = Int[np.ndarray, " nodes"]  # Each node's row in some array of blocks, or -1.


def masked_product(
    operator: sparse.csr_array,
    pairs: sparse.csr_array,
    blocks: Float[np.ndarray, "pairs width width"],
    targets: sparse.csr_array,
    out: Float[np.ndarray, "targets width width"],
) -> None:
    """Add `S C S'` to `out`. `pairs` and `targets` are upper triangles, with a block for each entry."""
    push = count_walks(pairs, operator) < np.diff(operator.indptr)[targets.indices].sum()
    width = blocks.shape[1]
    in_threads(
        _multiply_rows,
        Rows.of(operator),
        Rows.of(operator.T.tocsr()),
        _slots(pairs),
        blocks.reshape(-1, width**2),
        Rows.of(targets),
        out.reshape(-1, width**2),
        width,
        bool(push),
    )


def _slots(pairs: sparse.csr_array) -> Rows:
    """For every pair, in either order, the index of its block."""
    # Counted from 1, because SciPy drops zeros.
    upper = sparse.csr_array((np.arange(1, pairs.nnz + 1), pairs.indices, pairs.indptr), pairs.shape)
    both = Rows.of(upper.maximum(upper.T))
    return both._replace(values=(both.values - 1).astype(np.uint64))


@compiled
def _multiply_rows(
    operator: Rows,
    transposed: Rows,
    slots: Rows,
    blocks: FlatBlocks,
    targets: Rows,
    out: FlatBlocks,
    width: int,
    push: bool,
    part: int,
    parts: int,
) -> None:
    sources, nodes = len(slots.starts) - 1, len(targets.starts) - 1
    in_row, in_out = np.full(sources, -1), np.full(nodes, -1)
    members = np.empty(sources, np.uint32)
    for i in range(part, nodes, parts):
        if push:
            count = _enlist(_row(operator, i), slots.starts, slots.columns, members, in_row)
        else:
            count = _enlist(_row(targets, i), operator.starts, operator.columns, members, in_row)
        row = _gather(operator, i, slots, blocks, in_row, count, width)
        if push:
            _push(row, members[:count], transposed, i, targets, in_out, out)
        else:
            _pull(row, in_row, operator, i, targets, out)
        for b in members[:count]:
            in_row[b] = -1


@compiled
def _row(matrix: Rows, i: int) -> Indices:
    return matrix.columns[matrix.starts[i] : matrix.starts[i + 1]]


@compiled
def _enlist(rows: Indices, starts: Indices, columns: Indices, members: Indices, places: Places) -> int:
    """List the distinct columns of some rows of a matrix in `members`, and count them."""
    count = 0
    for row in rows:
        for entry in range(starts[row], starts[row + 1]):
            b = columns[entry]
            if places[b] < 0:
                places[b], members[count] = count, b
                count += 1
    return count


@compiled
def _gather(
    operator: Rows, i: int, slots: Rows, blocks: FlatBlocks, in_row: Places, count: int, width: int
) -> FlatBlocks:
    """The blocks `(S C)[i, b]` of the enlisted nodes b."""
    size = blocks.shape[1]
    # Blocks with b < a are stored transposed. They are summed in the second half, and turned once.
    row = np.zeros((2 * count, size))
    for entry in range(operator.starts[i], operator.starts[i + 1]):
        a, weight = operator.columns[entry], operator.values[entry]
        for pair in range(slots.starts[a], slots.starts[a + 1]):
            b, slot = slots.columns[pair], slots.values[pair]
            if in_row[b] >= 0:
                place = np.uint64(in_row[b] + count * (b < a))
                for k in range(size):
                    row[place, k] += weight * blocks[slot, k]
    for index in range(count):
        for c in range(width):
            for d in range(width):
                row[index, np.uint64(c * width + d)] += row[
                    np.uint64(count + index), np.uint64(d * width + c)
                ]
    return row


@compiled
def _pull(row: FlatBlocks, in_row: Places, operator: Rows, i: int, targets: Rows, out: FlatBlocks) -> None:
    for pair in range(targets.starts[i], targets.starts[i + 1]):
        j = targets.columns[pair]
        for entry in range(operator.starts[j], operator.starts[j + 1]):
            place, weight = np.uint64(in_row[operator.columns[entry]]), operator.values[entry]
            for k in range(out.shape[1]):
                out[pair, k] += weight * row[place, k]


@compiled
def _push(
    row: FlatBlocks,
    members: Indices,
    transposed: Rows,
    i: int,
    targets: Rows,
    in_out: Places,
    out: FlatBlocks,
) -> None:
    for pair in range(targets.starts[i], targets.starts[i + 1]):
        in_out[targets.columns[pair]] = pair
    for place in range(len(members)):
        b = members[place]
        for entry in range(transposed.starts[b], transposed.starts[b + 1]):
            slot, weight = in_out[transposed.columns[entry]], transposed.values[entry]
            if slot >= 0:
                for k in range(out.shape[1]):
                    out[np.uint64(slot), k] += weight * row[place, k]
    for j in _row(targets, i):
        in_out[j] = -1
