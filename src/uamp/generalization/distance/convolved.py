"""Each node's Gaussian after `S^hops`, which is all that an SGC sees of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._util.arithmetic import lengths_of
from uamp._util.checks import check_no_overflow
from uamp._util.gaussian import bures_from_roots, clipped_root, symmetric_root
from uamp._util.runtime import check_memory
from uamp.graphs.graph import Graph
from uamp.noise.distribution import NoiseDistribution

ROWS_AT_ONCE = 1024  # Rows of S^hops to hold at once. It is nearly dense on a graph with hubs.

Rows = Int[np.ndarray, " #pairs"]


@dataclass(frozen=True, eq=False)
class NodeGaussians:
    mean: Float[np.ndarray, "nodes features"]
    root: Float[np.ndarray, "nodes features *features"]
    """The symmetric root of each covariance, or only its diagonal if the features are independent."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.mean for part in parts]), np.concatenate([part.root for part in parts])
        )

    def w2(self, first: Rows, second: Rows) -> Float[np.ndarray, " pairs"]:
        """The closed form of FCD_2."""
        f, g = self.root[first], self.root[second]
        if self.root.ndim == 2:
            spread = lengths_of(f - g)
        else:
            # For equal covariances the formula would give the square root of a rounding error, not 0.
            spread = np.where((f == g).all(axis=(-2, -1)), 0, bures_from_roots(f, g))
        return np.hypot(lengths_of(self.mean[first] - self.mean[second]), spread)

    def points(
        self, row: int, normal: Float[np.ndarray, "draws features"]
    ) -> Float[np.ndarray, "draws features"]:
        root = self.root[row]
        return self.mean[row] + (normal * root if root.ndim == 1 else normal @ root)


def convolve(
    graph: Graph,
    features: Float[np.ndarray, "nodes features"],
    noise: NoiseDistribution,
    hops: int,
    nodes: Int[np.ndarray, " selected"],
) -> NodeGaussians:
    operator = graph.normalised_adjacency()
    check_memory(32 * len(nodes) * noise.cov[0].size, "the nodes' covariances", "ask for fewer nodes")
    parts = []
    for start in range(0, len(nodes), ROWS_AT_ONCE):
        rows = power_rows(operator, hops, nodes[start : start + ROWS_AT_ONCE])
        mean, cov = rows @ features, _gathered_cov(rows, noise)
        check_no_overflow("the convolved features", mean, cov)
        parts.append(NodeGaussians(mean, clipped_root(cov) if cov.ndim == 2 else symmetric_root(cov)))
    return NodeGaussians.joined(parts)


def power_rows(
    operator: sparse.csr_array, hops: int, nodes: Int[np.ndarray, " selected"]
) -> sparse.csr_array:
    rows = sparse.eye_array(operator.shape[0], dtype=operator.dtype, format="csr")[nodes]
    for _ in range(hops):
        rows = rows @ operator
    return rows


def _gathered_cov(
    rows: sparse.csr_array, field: NoiseDistribution
) -> Float[np.ndarray, "rows features *features"]:
    if field.coupling is not None:
        return np.multiply.outer((rows * (rows @ field.coupling)).sum(axis=1), field.cov[0])
    if len(field.cov) == 1:
        return np.multiply.outer(rows.power(2).sum(axis=1), field.cov[0])
    return (rows.power(2) @ field.cov.reshape(len(field.cov), -1)).reshape(-1, *field.cov.shape[1:])
