"""The sparse layout: a block for each pair of nodes i <= j in a pattern."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._kernels.simd import aligned_empty
from uamp._kernels.sparse import Rows
from uamp._kernels.threads import in_threads
from uamp.models.form.evaluation import mapped
from uamp.moments.covariance.activation_kernels import activate_pairs
from uamp.moments.covariance.base import Covariance
from uamp.moments.covariance.patterns import Pattern, upper_triangle
from uamp.moments.covariance.sparse.masked_product import masked_product
from uamp.moments.covariance.sparse.weight_product import weigh_blocks
from uamp.moments.covariance.stacking import StackedLinearMap


@dataclass(frozen=True, eq=False)
class SparseCovariance(Covariance):
    pairs: sparse.csr_array
    """The upper triangle of the pattern, sorted, so that each row starts with the node's own block."""
    blocks: Float[np.ndarray, "pairs width width"]

    def __post_init__(self) -> None:
        # The kernels write through a flat view, and `reshape` would copy an array in another order.
        object.__setattr__(self, "blocks", np.ascontiguousarray(self.blocks))

    @classmethod
    def empty(cls, pattern: sparse.csr_array, width: int) -> Self:
        pairs = upper_triangle(pattern)
        return cls(pairs, aligned_empty(pairs.nnz, width, width))

    def endpoints(self) -> tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]:
        return self.pairs.tocoo().coords

    def aggregate(self, operator: sparse.csr_array, pattern: Pattern) -> Covariance:
        assert pattern is not None
        result = self.empty(pattern, self.blocks.shape[1])
        masked_product(operator, self.pairs, self.blocks, result.pairs, result.blocks)
        return result

    def linear_map(self, weight: Float[np.ndarray, "width outputs"]) -> Covariance:
        width, outputs = weight.shape
        count = len(self.blocks)
        weighted = self.blocks if outputs == width else aligned_empty(count, outputs, outputs)
        in_threads(weigh_blocks, self.blocks.reshape(count, -1), weight, weighted.reshape(count, -1))
        return replace(self, blocks=weighted)

    def stacked_linear_map(self, op: StackedLinearMap) -> Covariance:
        blocks = aligned_empty(len(self.blocks), *[op.weights.shape[2]] * 2)
        for between, left, right in op.pairs_between_values(self.pairs):
            blocks[between] = left.T @ mapped(self.blocks[between], right)
        return replace(self, blocks=blocks)

    def activate(
        self, slope: Float[np.ndarray, "nodes width"], curvature: Float[np.ndarray, "nodes width"]
    ) -> Covariance:
        activate_pairs(Rows.of(self.pairs), self.blocks.reshape(len(self.blocks), -1), slope, curvature)
        return self

    def node_blocks(self) -> Float[np.ndarray, "nodes width width"]:
        return self.blocks[self.pairs.indptr[:-1]]

    def variances(self) -> Float[np.ndarray, "nodes width"]:
        return np.diagonal(self.blocks, axis1=1, axis2=2)[self.pairs.indptr[:-1]]

    def add_to(self, matrix: Float[np.ndarray, "nodes*width nodes*width"]) -> None:
        nodes, width = self.pairs.shape[0], self.blocks.shape[1]
        grid = matrix.reshape(nodes, width, nodes, width)
        for i, (start, stop) in enumerate(pairwise(self.pairs.indptr)):
            partners, blocks = self.pairs.indices[start:stop], self.blocks[start:stop]
            grid[i, :, partners] += blocks
            grid[partners[1:], :, i] += blocks[1:].mT
