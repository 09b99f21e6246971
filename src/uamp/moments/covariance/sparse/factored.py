"""The sparse layout before the first activation, where every block is a combination of a few basis blocks."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy import sparse

from uamp._kernels.jit import compiled
from uamp._kernels.simd import SIMD_WIDTH, aligned_empty, load, splat, store
from uamp._kernels.sparse import FlatBlocks
from uamp._kernels.threads import in_threads
from uamp.moments.covariance.base import Covariance
from uamp.moments.covariance.patterns import Pattern, upper_triangle
from uamp.moments.covariance.sparse.blocks import SparseCovariance
from uamp.moments.covariance.sparse.masked_product import masked_product
from uamp.moments.covariance.stacking import StackedLinearMap
from uamp.noise.distribution import NoiseDistribution


@dataclass(frozen=True, eq=False)
class FactoredCovariance(Covariance):
    """Blocks as `coefficients @ basis`. A hop changes only the coefficients, and a weight the basis."""

    pairs: sparse.csr_array
    coefficients: Float[np.ndarray, "pairs terms"]
    basis: Float[np.ndarray, "terms width width"]
    """Symmetric blocks."""

    def aggregate(self, operator: sparse.csr_array, pattern: Pattern) -> Covariance:
        pairs = upper_triangle(pattern)
        coefficients = np.empty((pairs.nnz, len(self.basis)))
        masked_product(operator, self.pairs, self.coefficients, pairs, coefficients)
        return FactoredCovariance(pairs, coefficients, self.basis)

    def linear_map(self, weight: Float[np.ndarray, "width outputs"]) -> Covariance:
        return replace(self, basis=weight.T @ self.basis @ weight)

    def stacked_linear_map(self, op: StackedLinearMap) -> Covariance:
        blocks = aligned_empty(len(self.coefficients), *[op.weights.shape[2]] * 2)
        for between, left, right in op.pairs_between_values(self.pairs):
            blocks[between] = np.tensordot(self.coefficients[between], left.T @ self.basis @ right, 1)
        return SparseCovariance(self.pairs, blocks)

    def activate(
        self, slope: Float[np.ndarray, "nodes width"], curvature: Float[np.ndarray, "nodes width"]
    ) -> Covariance:
        return self.expanded().activate(slope, curvature)

    def node_blocks(self) -> Float[np.ndarray, "nodes width width"]:
        return np.tensordot(self.coefficients[self.pairs.indptr[:-1]], self.basis, 1)

    def variances(self) -> Float[np.ndarray, "nodes width"]:
        return self.coefficients[self.pairs.indptr[:-1]] @ np.diagonal(self.basis, axis1=1, axis2=2)

    def add_to(self, matrix: Float[np.ndarray, "nodes*width nodes*width"]) -> None:
        self.expanded().add_to(matrix)

    def expanded(self) -> SparseCovariance:
        blocks = aligned_empty(len(self.coefficients), *self.basis.shape[1:])
        basis = np.pad(self.basis.reshape(len(self.basis), -1), ((0, 0), (0, -blocks[0].size % SIMD_WIDTH)))
        in_threads(_expand, self.coefficients, basis, blocks.reshape(len(blocks), -1))
        return SparseCovariance(self.pairs, blocks)


def count_factors(noise: NoiseDistribution) -> int | None:
    """The number of basis blocks, or None if they would save nothing.

    One is enough if the nodes share their covariance. Independent features need one each.
    """
    if len(noise.cov) == 1:
        return 1
    features = noise.cov.shape[1]
    width = features if noise.weight is None else noise.weight.shape[1]
    return features if noise.cov.ndim == 2 and features <= min(width**2, 64) else None


def input_covariance(noise: NoiseDistribution, pattern: sparse.csr_array) -> Covariance:
    pairs = upper_triangle(pattern)
    if len(noise.cov) == 1:
        scale = np.ones(pairs.nnz) if noise.coupling is None else noise.coupling[pairs.tocoo().coords]
        return FactoredCovariance(pairs, scale[:, None], noise.blocks()[:1])
    # Nodes with covariances of their own are never coupled, so the pairs are the nodes.
    if count_factors(noise) is None:
        return SparseCovariance(pairs, np.array(noise.blocks(), order="C"))
    rows = np.eye(noise.cov.shape[1]) if noise.weight is None else noise.weight
    return FactoredCovariance(pairs, np.ascontiguousarray(noise.cov), rows[:, :, None] * rows[:, None])


@compiled
def _expand(
    coefficients: Float[np.ndarray, "pairs terms"], basis: FlatBlocks, out: FlatBlocks, part: int, parts: int
) -> None:
    """`coefficients @ basis`, which BLAS is slow at with so few terms. The basis is padded to SIMD_WIDTH."""
    block, size = np.empty((1, basis.shape[1])), out.shape[1]
    for pair in range(len(out) * part // parts, len(out) * (part + 1) // parts):
        for k in range(0, basis.shape[1], SIMD_WIDTH):
            total = splat(0)
            for term in range(len(basis)):
                total += splat(coefficients[pair, term]) * load(basis, term, k)
            if k + SIMD_WIDTH <= size:
                store(out, pair, k, total)
            else:
                store(block, 0, k, total)
        for k in range(size - size % SIMD_WIDTH, size):
            out[pair, k] = block[0, k]
