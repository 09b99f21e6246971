"""The sparse layout: a block for each pair of nodes i <= j in a pattern."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numba
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp.moments.covariance import Covariance
from uamp.moments.kernels import Rows, activated, parallel, serial
from uamp.moments.patterns import Pattern

_STRIPES = 32  # Rows are dealt out to threads in stripes, because neighbouring rows tend to cost alike.


@dataclass(frozen=True, eq=False)
class SparsePairs(Covariance):
    pairs: sparse.csr_array
    """The upper triangle of the pattern, sorted, so that each row starts with the node's own block."""
    blocks: Float[np.ndarray, "pairs width width"]

    @classmethod
    def empty(cls, pattern: sparse.csr_array, width: int) -> Self:
        pairs = sparse.triu(pattern, format="csr").sorted_indices()
        return cls(pairs, np.zeros((pairs.nnz, width, width)))

    def endpoints(self) -> tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]:
        return self.pairs.tocoo().coords

    def aggregate(self, operator: sparse.csr_array, pattern: Pattern) -> Covariance:
        assert pattern is not None
        result = self.empty(pattern, self.blocks.shape[1])
        _aggregate(Rows.of(operator), self._slots(), self.blocks, Rows.of(result.pairs), result.blocks)
        return result

    def mix(self, weight: Float[np.ndarray, "width outputs"]) -> Covariance:
        width, outputs = weight.shape
        mixed = np.empty((len(self.blocks), outputs, outputs))
        step = max(1, 2**16 // (width * outputs))
        for start in range(0, len(mixed), step):
            half = self.blocks[start : start + step].reshape(-1, width) @ weight
            np.matmul(weight.T, half.reshape(-1, width, outputs), out=mixed[start : start + step])
        return replace(self, blocks=mixed)

    def activate(
        self, slope: Float[np.ndarray, "nodes width"], curvature: Float[np.ndarray, "nodes width"]
    ) -> Covariance:
        _activate(Rows.of(self.pairs), self.blocks, slope, curvature)
        return self

    def node_blocks(self) -> Float[np.ndarray, "nodes width width"]:
        return self.blocks[self.pairs.indptr[:-1]]

    def add_to(self, matrix: Float[np.ndarray, "nodes*width nodes*width"]) -> None:
        nodes, width = self.pairs.shape[0], self.blocks.shape[1]
        grid = matrix.reshape(nodes, width, nodes, width)
        for i, (start, stop) in enumerate(pairwise(self.pairs.indptr)):
            partners, blocks = self.pairs.indices[start:stop], self.blocks[start:stop]
            grid[i, :, partners] += blocks
            grid[partners[1:], :, i] += blocks[1:].mT

    def _slots(self) -> Rows:
        """For every pair, in either order, the index of its block."""
        pairs = self.pairs
        # Counted from 1, because SciPy drops zeros from a sum.
        upper = sparse.csr_array((np.arange(1, pairs.nnz + 1), pairs.indices, pairs.indptr), pairs.shape)
        both = Rows.of(upper.maximum(upper.T))
        return both._replace(values=(both.values - 1).astype(np.uint64))


@parallel
def _aggregate(
    operator: Rows,
    slots: Rows,
    blocks: Float[np.ndarray, "pairs width width"],
    targets: Rows,
    out: Float[np.ndarray, "targets width width"],
) -> None:
    for stripe in numba.prange(_STRIPES):
        _aggregate_stripe(operator, slots, blocks, targets, out, np.int64(stripe))


@serial
def _aggregate_stripe(
    operator: Rows,
    slots: Rows,
    blocks: Float[np.ndarray, "pairs width width"],
    targets: Rows,
    out: Float[np.ndarray, "targets width width"],
    stripe: int,
) -> None:
    """`out[i, j] = sum over b of S[j, b] (S C)[i, b]`, forming row i of `S C` only where some j reads it."""
    width = blocks.shape[1]
    size = width * width
    flat_blocks, flat_out = blocks.reshape(-1, size), out.reshape(-1, size)
    sources = len(slots.starts) - 1
    place = np.full(sources, -1)  # Where node b stands in `wanted`.
    wanted = np.empty(sources, np.uint32)
    for i in range(stripe, len(targets.starts) - 1, _STRIPES):
        count = 0
        for pair in range(targets.starts[i], targets.starts[i + 1]):
            j = targets.columns[pair]
            for entry in range(operator.starts[j], operator.starts[j + 1]):
                b = operator.columns[entry]
                if place[b] < 0:
                    place[b], wanted[count] = count, b
                    count += 1

        # Blocks with b < a are stored transposed. They are summed apart, and turned once.
        row = np.zeros((count, 2, size))
        for entry in range(operator.starts[i], operator.starts[i + 1]):
            a, weight = operator.columns[entry], operator.values[entry]
            for pair in range(slots.starts[a], slots.starts[a + 1]):
                b, slot = slots.columns[pair], slots.values[pair]
                if place[b] >= 0:
                    at, turned = np.uint64(place[b]), np.uint64(b < a)
                    for k in range(size):
                        row[at, turned, k] += weight * flat_blocks[slot, k]
        for index in range(count):
            for c in range(width):
                for d in range(width):
                    row[index, 0, np.uint64(c * width + d)] += row[index, 1, np.uint64(d * width + c)]

        for pair in range(targets.starts[i], targets.starts[i + 1]):
            j = targets.columns[pair]
            for entry in range(operator.starts[j], operator.starts[j + 1]):
                at, weight = np.uint64(place[operator.columns[entry]]), operator.values[entry]
                for k in range(size):
                    flat_out[pair, k] += weight * row[at, 0, k]
        for index in range(count):
            place[wanted[index]] = -1


@serial
def _activate(
    pairs: Rows,
    blocks: Float[np.ndarray, "pairs width width"],
    slope: Float[np.ndarray, "nodes width"],
    curvature: Float[np.ndarray, "nodes width"],
) -> None:
    nodes, width = slope.shape
    for i in range(nodes):
        for pair in range(pairs.starts[i], pairs.starts[i + 1]):
            j = pairs.columns[pair]
            for c in range(width):
                for d in range(width):
                    blocks[pair, c, d] = activated(
                        blocks[pair, c, d], slope[i, c], slope[j, d], curvature[i, c], curvature[j, d]
                    )
