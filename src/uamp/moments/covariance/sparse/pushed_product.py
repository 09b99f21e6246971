"""`S C S'` for a C with few blocks.

Row i of `S C` is gathered in a small buffer, and each of its blocks is added to the pairs that it reaches.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt
from scipy import sparse

from uamp._kernels.jit import compiled, inlined
from uamp._kernels.simd import SIMD_WIDTH, aligned_empty, load, splat, store
from uamp._kernels.sparse import FlatBlocks, Rows
from uamp._kernels.threads import in_threads


class _Scratch(NamedTuple):
    row: FlatBlocks
    """Row i of `S C`. Each node in `members` has two blocks: a plain sum and a transposed one."""
    held: Bool[np.ndarray, " blocks"]
    members: UInt[np.ndarray, " sources"]
    """The nodes b of the blocks `(S C)[i, b]`."""
    in_row: Int[np.ndarray, " sources"]
    in_out: Int[np.ndarray, " nodes"]
    """A node's index in `members` (`in_row`), and its pair's in the result (`in_out`), or -1."""
    first_reader: UInt[np.ndarray, " sources"]
    """For each source, its first entry in `readers` with j >= i, as only pairs i <= j are computed."""


def push(
    operator: sparse.csr_array,
    slots: Rows,
    blocks: FlatBlocks,
    width: int,
    targets: sparse.csr_array,
    out: FlatBlocks,
) -> None:
    """`slots` maps each pair of C, in either order, to its row of `blocks`. `width` is 0 for vectors."""
    readers = Rows.of(operator.T.tocsr())
    # Stored zeros count too, because the kernel visits them.
    stored = sparse.csr_array((np.ones(operator.nnz), operator.indices, operator.indptr), operator.shape)
    sources, longest = operator.shape[1], (stored @ np.diff(slots.starts)).max()

    def work(part: int, parts: int) -> None:
        scratch = _Scratch(
            row=aligned_empty(2 * min(int(longest), sources), blocks.shape[1]),
            held=np.zeros(2 * sources, bool),
            members=np.empty(sources, np.uint32),
            in_row=np.full(sources, -1, np.int32),
            in_out=np.full(targets.shape[0], -1, np.int32),
            first_reader=readers.starts[:-1].copy(),
        )
        _push_rows(
            Rows.of(operator), readers, slots, blocks, width, Rows.of(targets), scratch, out, part, parts
        )

    in_threads(work)


@compiled
def _push_rows(
    operator: Rows,
    readers: Rows,
    slots: Rows,
    blocks: FlatBlocks,
    width: int,
    targets: Rows,
    scratch: _Scratch,
    out: FlatBlocks,
    part: int,
    parts: int,
) -> None:
    starts, columns, values = operator
    slot_starts, partners, slot_of = slots
    reader_starts, reader_of, reader_weights = readers
    row, held, members, in_row, in_out, first_reader = scratch
    for i in range(part, len(in_out), parts):
        # A block with b < a is stored transposed. Those are summed in the odd rows, and transposed once.
        count = 0
        for entry in range(starts[i], starts[i + 1]):
            a, weight = columns[entry], values[entry]
            for pair in range(slot_starts[a], slot_starts[a + 1]):
                b = partners[pair]
                if in_row[b] < 0:
                    end = reader_starts[b + 1]
                    while first_reader[b] < end and reader_of[first_reader[b]] < i:
                        first_reader[b] += 1
                    if first_reader[b] == end:
                        continue
                    in_row[b], members[count] = count, b
                    count += 1
                place = 2 * in_row[b] + (width > 0 and b < a)
                _add_block(row, place, held[place], weight, blocks, slot_of[pair])
                held[place] = True
        for pair in range(targets.starts[i], targets.starts[i + 1]):
            in_out[targets.columns[pair]] = pair
            # Write zeros first: fresh memory that is read before it is written causes two page faults.
            for k in range(out.shape[1]):
                out[pair, k] = 0
        for member in range(count):
            b, place = members[member], 2 * member
            for entry in range(first_reader[b], reader_starts[b + 1]):
                slot = in_out[reader_of[entry]]
                if slot >= 0:
                    if held[place + 1]:
                        _add_transposed(row, place, held[place], width)
                        held[place + 1] = False
                    _add_block(out, slot, True, reader_weights[entry], row, place)
            in_row[b], held[place], held[place + 1] = -1, False, False
        for pair in range(targets.starts[i], targets.starts[i + 1]):
            in_out[targets.columns[pair]] = -1


@inlined
def _add_block(
    out: FlatBlocks, target: int, held: bool, weight: float, blocks: FlatBlocks, source: int
) -> None:
    """Add a weighted block to `out[target]`, or overwrite it unless `held`, which saves clearing it."""
    size, row = out.shape[1], np.uint64(target)
    for k in range(0, size - SIMD_WIDTH + 1, SIMD_WIDTH):
        before = load(out, target, k) if held else splat(0)
        store(out, target, k, before + splat(weight) * load(blocks, source, k))
    for k in range(np.uint64(size - size % SIMD_WIDTH), np.uint64(size)):
        out[row, k] = (out[row, k] if held else 0.0) + weight * blocks[np.uint64(source), k]


@inlined
def _add_transposed(blocks: FlatBlocks, target: int, held: bool, width: int) -> None:
    """Add the transpose of block `target + 1` to block `target`."""
    row, transposed = np.uint64(target), np.uint64(target + 1)
    for c in range(width):
        for d in range(width):
            k = np.uint64(c * width + d)
            blocks[row, k] = (blocks[row, k] if held else 0.0) + blocks[transposed, np.uint64(d * width + c)]
