"""`S C S'` at few pairs of nodes, in two passes: the blocks of `S C` that they need, then the result.

Both passes copy one node's blocks to a buffer that fits the cache, and take many weighted sums of them. So
a block comes from memory once a pass, and not once for each node that gathers it.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from uamp._kernels.boolean_product import boolean_product
from uamp._kernels.jit import compiled
from uamp._kernels.simd import SIMD_WIDTH, aligned_empty, load, padded, splat, store
from uamp._kernels.sparse import FlatBlocks, Rows, copy_row
from uamp._kernels.threads import in_threads

MIN_PANEL_BLOCKS = 2**12  # Smaller panels would save no memory that matters.


def pull(
    operator: sparse.csr_array,
    slots: Rows,
    blocks: FlatBlocks,
    width: int,
    targets: sparse.csr_array,
    out: FlatBlocks,
) -> None:
    """`slots` maps each pair of C, in either order, to its row of `blocks`. `width` is 0 for vectors."""
    sum_blocks = partial(in_threads, _sum_blocks, Rows.of(operator), operator.shape[1])
    needed = boolean_product(targets, operator.astype(bool))
    # Each panel of rows of `S C` may read all of C, so it pays to make it about as large.
    panels = _row_panels(needed, max(len(blocks), MIN_PANEL_BLOCKS))
    half = aligned_empty(int(np.diff(needed.indptr[panels]).max()), blocks.shape[1])
    for start, stop in pairwise(panels):
        # `half[(b, i)]` is the sum over a of `S[i, a] C[a, b]`.
        by_source = needed[start:stop].T.tocsr()
        readers = Rows.of(by_source)._replace(columns=(by_source.indices + start).astype(np.uint32))
        sum_blocks(slots, blocks, width, readers, half)
        # `out[(i, j)]` is the sum over b of `S[j, b] half[(b, i)]`.
        by_source.data = np.arange(by_source.nnz, dtype=np.uint32)
        half_slots, panel = Rows.of(by_source.T.tocsr()), Rows.of(targets[start:stop])
        sum_blocks(half_slots, half, 0, panel, out[targets.indptr[start] :])


def _row_panels(matrix: sparse.csr_array, entries: int) -> list[int]:
    """The boundaries that split the rows into runs of about `entries` entries each."""
    starts = np.searchsorted(matrix.indptr, np.arange(entries, matrix.nnz, entries))
    return np.unique([0, *starts, matrix.shape[0]]).tolist()


def _sum_blocks(
    operator: Rows,
    sources: int,
    slots: Rows,
    blocks: FlatBlocks,
    width: int,
    targets: Rows,
    out: FlatBlocks,
    part: int,
    parts: int,
) -> None:
    """For each pair (i, j) of `targets`, the sum over a of `operator[j, a]` times the block in `slots[i, a]`.

    If `width` is not 0, that block is `C[a, i]`, of which only the transpose is stored if a > i.
    """
    most, longest = (int(np.diff(matrix.starts).max()) for matrix in (operator, slots))
    # The buffer's first row stays zero, for the nodes without a block.
    buffer = aligned_empty(1 + longest, padded(blocks.shape[1]))
    buffer[:] = 0
    scratch = (
        buffer,
        buffer[:1].copy(),
        np.zeros(sources, np.uint32),
        np.empty(most + 1),
        np.empty(most + 1, np.uint32),
    )
    _sum_rows(operator, slots, blocks, width, targets, out, scratch, part, parts)


@compiled
def _sum_rows(
    operator: Rows,
    slots: Rows,
    blocks: FlatBlocks,
    width: int,
    targets: Rows,
    out: FlatBlocks,
    scratch: tuple[np.ndarray, ...],
    part: int,
    parts: int,
) -> None:
    size, (buffer, total, places, weights, picked) = blocks.shape[1], scratch
    for i in range(part, len(targets.starts) - 1, parts):
        if targets.starts[i] == targets.starts[i + 1]:
            continue
        first, stop = np.int64(slots.starts[i]), np.int64(slots.starts[i + 1])
        for entry in range(first, stop):
            a, slot, place = slots.columns[entry], slots.values[entry], np.uint64(1 + entry - first)
            places[a] = place
            if width and a > i:
                for c in range(width):
                    for d in range(width):
                        buffer[place, np.uint64(c * width + d)] = blocks[slot, np.uint64(d * width + c)]
            else:
                copy_row(blocks, slot, buffer, int(place), size)
        for pair in range(targets.starts[i], targets.starts[i + 1]):
            j = targets.columns[pair]
            if size <= SIMD_WIDTH:
                vector = splat(0)
                for entry in range(operator.starts[j], operator.starts[j + 1]):
                    vector += splat(operator.values[entry]) * load(buffer, places[operator.columns[entry]], 0)
                store(total, 0, 0, vector)
            else:
                # A larger block takes several passes, so it pays to list the terms that are not zero.
                count = np.uint64(0)
                for entry in range(operator.starts[j], operator.starts[j + 1]):
                    weights[count], picked[count] = operator.values[entry], places[operator.columns[entry]]
                    count += np.uint64(picked[count] != 0)
                for k in range(0, size, SIMD_WIDTH):
                    vector = splat(0)
                    for term in range(count):
                        vector += splat(weights[term]) * load(buffer, picked[term], k)
                    store(total, 0, k, vector)
            copy_row(total, 0, out, pair, size)
        for entry in range(first, stop):
            places[slots.columns[entry]] = 0
