"""`S C S'` for a symmetric block-sparse C, computed only at given pairs of nodes.

There are two kernels. If C has few blocks, `push` adds each to the pairs that it reaches. If few pairs are
asked for, `pull` gathers the blocks that each needs.
"""

import numpy as np
from jaxtyping import Float
from scipy import sparse

from uamp._kernels.boolean_product import count_terms
from uamp._kernels.jit import compiled
from uamp._kernels.sparse import Rows
from uamp.moments.covariance.patterns import count_walks
from uamp.moments.covariance.sparse.pulled_product import pull
from uamp.moments.covariance.sparse.pushed_product import push

PULL_COST = 12  # The time of a term in `pull` over one in `push`, most of whose terms reach no wanted pair.


def masked_product(
    operator: sparse.csr_array,
    pairs: sparse.csr_array,
    blocks: Float[np.ndarray, "pairs width *width"],
    targets: sparse.csr_array,
    out: Float[np.ndarray, "targets width *width"],
) -> None:
    """Write `S C S'` to `out`. `pairs` and `targets` are the upper-triangular patterns of C and `out`.

    A block may be a matrix, and the pair (j, i) then has the transpose of that of (i, j). It may also be a
    vector, which both pairs share.
    """
    own_blocks_only = targets.nnz == targets.shape[0]
    cheap_walks = not own_blocks_only and count_walks(pairs, operator) < PULL_COST * count_terms(
        targets, operator
    )
    product = push if cheap_walks else pull
    width = blocks.shape[1] if blocks.ndim == 3 else 0
    product(
        operator, _slots(pairs), blocks.reshape(len(blocks), -1), width, targets, out.reshape(len(out), -1)
    )


def _slots(pairs: sparse.csr_array) -> Rows:
    """For every pair, in either order, the index of its block."""
    lengths = np.diff(pairs.indptr) + np.bincount(pairs.indices, minlength=pairs.shape[0]) - 1
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.uint64)
    slots = Rows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint32))
    _fill_slots(Rows.of(pairs), slots)
    return slots


@compiled
def _fill_slots(pairs: Rows, slots: Rows) -> None:
    ends = slots.starts.copy()
    for i in range(len(ends) - 1):
        for pair in range(pairs.starts[i], pairs.starts[i + 1]):
            j = pairs.columns[pair]
            slots.columns[ends[i]], slots.values[ends[i]] = j, pair
            ends[i] += 1
            if j != i:
                slots.columns[ends[j]], slots.values[ends[j]] = i, pair
                ends[j] += 1
