"""The dense layout: a nodes x nodes matrix for each pair of channels c <= d."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import sparse

from uamp._kernels.jit import compiled
from uamp._kernels.simd import SIMD_WIDTH
from uamp._kernels.sparse import Rows, multiply
from uamp._kernels.threads import in_threads
from uamp.moments.covariance.activation_kernels import activate_matrix
from uamp.moments.covariance.base import Covariance
from uamp.moments.covariance.patterns import Pattern
from uamp.moments.covariance.sparse.blocks import SparseCovariance
from uamp.moments.covariance.stacking import StackedLinearMap

TILE = 4 * SIMD_WIDTH  # Columns multiplied at a time, so that the rows being gathered stay in the cache.


@compiled
def sandwich_products(
    matrix: Rows,
    matrices: Float[np.ndarray, "matrices sources sources"],
    out: Float[np.ndarray, "matrices targets targets"],
    part: int,
    parts: int,
) -> None:
    """`out[k] = matrix @ matrices[k] @ matrix.T`. `out` may be `matrices` itself."""
    for k in range(part, len(matrices), parts):
        half = np.empty((matrices.shape[1], out.shape[1]))
        _multiply_transposed(matrix, matrices[k], half)
        _multiply_transposed(matrix, half, out[k])


@compiled
def _multiply_transposed(
    matrix: Rows, dense: Float[np.ndarray, "sources width"], out: Float[np.ndarray, "width targets"]
) -> None:
    """`out = (matrix @ dense).T`, a tile of columns at a time."""
    sources, targets = dense.shape[0], out.shape[1]
    tile, product = np.zeros((sources, TILE)), np.empty((targets, TILE))
    for first in range(0, dense.shape[1], TILE):
        width = min(TILE, dense.shape[1] - first)
        for row in range(sources):
            for k in range(width):
                tile[row, k] = dense[row, np.uint64(first + k)]
        multiply(matrix, tile, product)
        for band in range(0, targets, TILE):
            for k in range(width):
                for row in range(band, min(band + TILE, targets)):
                    out[np.uint64(first + k), np.uint64(row)] = product[np.uint64(row), k]


@compiled
def sandwich_diagonals(
    operator: Rows, matrices: Float[np.ndarray, "matrices sources sources"]
) -> Float[np.ndarray, "matrices targets"]:
    """The diagonal of `S P S'` for each matrix P."""
    starts, columns, values = operator
    diagonals = np.empty((len(matrices), len(starts) - 1))
    for k in range(len(matrices)):
        for i in range(len(starts) - 1):
            total = 0.0
            for a in range(starts[i], starts[i + 1]):
                for b in range(starts[i], starts[i + 1]):
                    total += values[a] * values[b] * matrices[k, columns[a], columns[b]]
            diagonals[k, i] = total
    return diagonals


@dataclass(frozen=True, eq=False)
class DenseCovariance(Covariance):
    matrices: Float[np.ndarray, "matrices nodes nodes"]
    """In the order of `np.triu_indices(width)`. The matrix of (d, c) is the transpose of that of (c, d)."""
    width: int

    @classmethod
    def kronecker(
        cls, coupling: Float[np.ndarray, "nodes nodes"], block: Float[np.ndarray, "width width"]
    ) -> Self:
        return cls(np.multiply.outer(block[np.triu_indices(len(block))], coupling), len(block))

    @classmethod
    def from_pairs(cls, cov: SparseCovariance) -> Self:
        width = cov.blocks.shape[1]
        first, second = cov.endpoints()
        matrices = np.zeros((width * (width + 1) // 2, *cov.pairs.shape))
        for entries, c, d in zip(matrices, *np.triu_indices(width), strict=True):
            entries[second, first] = cov.blocks[:, d, c]
            entries[first, second] = cov.blocks[:, c, d]
        return cls(matrices, width)

    def aggregate(self, operator: sparse.csr_array, pattern: Pattern) -> Covariance:
        rows = Rows.of(operator)
        targets, sources = operator.shape
        if pattern is not None:
            assert pattern.nnz == targets
            return SparseCovariance(pattern, self._symmetric_blocks(sandwich_diagonals(rows, self.matrices)))
        matrices = self.matrices if targets == sources else np.empty((len(self.matrices), targets, targets))
        in_threads(sandwich_products, rows, self.matrices, matrices)
        return DenseCovariance(matrices, self.width)

    def linear_map(self, weight: Float[np.ndarray, "width outputs"]) -> Covariance:
        return self.stacked_linear_map(StackedLinearMap(weight[None], np.array([0, self.matrices.shape[1]])))

    def stacked_linear_map(self, op: StackedLinearMap) -> Covariance:
        (_, width, outputs), nodes = op.weights.shape, self.matrices.shape[1]
        c, d = np.triu_indices(width)
        e, f = np.triu_indices(outputs)
        matrices = self.matrices if outputs == width else np.empty((len(e), nodes, nodes))
        side = max(8, 384 // max(width, outputs))  # All channels of a tile come to about a megabyte.
        bands = [
            (slice(start, min(start + side, end)), weight)
            for weight, (first, end) in zip(op.weights, pairwise(op.starts), strict=True)
            for start in range(first, end, side)
        ]
        for (rows, left), (columns, right) in combinations_with_replacement(bands, 2):
            upper = self.matrices[:, rows, columns]
            tile = np.empty((width, width, *upper.shape[1:]))
            tile[d, c] = self.matrices[:, columns, rows].mT
            tile[c, d] = upper
            half = (left.T @ tile.reshape(width, -1)).reshape(outputs, width, -1)
            weighted = (right.T @ half).reshape(outputs, outputs, *upper.shape[1:])
            matrices[:, columns, rows] = weighted[f, e].mT
            matrices[:, rows, columns] = weighted[e, f]
        return DenseCovariance(matrices, outputs)

    def activate(
        self, slope: Float[np.ndarray, "nodes width"], curvature: Float[np.ndarray, "nodes width"]
    ) -> Covariance:
        slopes, curvatures = slope.T.copy(), curvature.T.copy()
        for entries, c, d in zip(self.matrices, *np.triu_indices(self.width), strict=True):
            activate_matrix(entries, slopes[c], slopes[d], curvatures[c], curvatures[d])
        return self

    def node_blocks(self) -> Float[np.ndarray, "nodes width width"]:
        return self._symmetric_blocks(np.diagonal(self.matrices, axis1=1, axis2=2))

    def add_to(self, matrix: Float[np.ndarray, "nodes*width nodes*width"]) -> None:
        nodes = self.matrices.shape[1]
        grid = matrix.reshape(nodes, self.width, nodes, self.width)
        for entries, c, d in zip(self.matrices, *np.triu_indices(self.width), strict=True):
            grid[:, c, :, d] += entries
            if c != d:
                grid[:, d, :, c] += entries.T

    def _symmetric_blocks(
        self, diagonals: Float[np.ndarray, "matrices nodes"]
    ) -> Float[np.ndarray, "nodes width width"]:
        c, d = np.triu_indices(self.width)
        blocks = np.empty((diagonals.shape[1], self.width, self.width))
        blocks[:, c, d] = blocks[:, d, c] = diagonals.T
        return blocks
