"""Gaussian noise on an array of known shape: the one form of noise that the analyses read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True, eq=False)
class NoiseField:
    """Zero-mean noise on a (num_nodes, features) array, times `weight` if there is one.

    `cov` has one row if the nodes share it, and only the variances if the features are independent.
    With a coupling, nodes i and j have the covariance `coupling[i, j] * cov[0]`; without, none.
    """

    num_nodes: int
    cov: Float[np.ndarray, "#nodes features *features"]
    coupling: Float[np.ndarray, "nodes nodes"] | None = None
    weight: Float[np.ndarray, "features width"] | None = None

    def blocks(self) -> Float[np.ndarray, "nodes width width"]:
        """Each node's covariance, before any coupling."""
        cov = self._weighted_cov()
        matrices = cov[:, None] * np.eye(cov.shape[1]) if cov.ndim == 2 else cov
        return np.broadcast_to(matrices, (self.num_nodes, *matrices.shape[1:]))

    def mean_std(self) -> float:
        """The standard deviation of an entry, averaged over nodes and channels."""
        scale = 1 if self.coupling is None else np.diag(self.coupling)[:, None]
        cov = self._weighted_cov()
        variances = cov if cov.ndim == 2 else np.diagonal(cov, axis1=1, axis2=2)
        return float(np.sqrt(scale * variances).mean())

    def batches(
        self, rng: np.random.Generator, draws: int, batch: int
    ) -> Iterator[Float[np.ndarray, "nodes batch width"]]:
        """`draws` samples, `batch` at a time."""
        weight = self.weight
        # Weighting the covariance saves random numbers, but a block for each node can outgrow a batch.
        if weight is None or len(self.cov) * weight.shape[1] ** 2 <= self.num_nodes * batch * len(weight):
            cov, weight = self._weighted_cov(), None
        else:
            cov = self.cov
        root = np.sqrt(cov)[:, None] if cov.ndim == 2 else _symmetric_root(cov)
        coupling_root = None if self.coupling is None else np.linalg.cholesky(self.coupling)
        for start in range(0, draws, batch):
            normal = rng.standard_normal((self.num_nodes, min(batch, draws - start) * cov.shape[1]))
            if coupling_root is not None:
                normal = coupling_root @ normal
            normal = normal.reshape(self.num_nodes, -1, cov.shape[1])
            noise = normal * root if cov.ndim == 2 else normal @ root
            yield noise if weight is None else noise @ weight

    def _weighted_cov(self) -> Float[np.ndarray, "#nodes width *width"]:
        weight = self.weight
        if weight is None:
            return self.cov
        if self.cov.ndim == 3:
            return weight.T @ self.cov @ weight
        # A column at a time, because features x width x width can be far larger than the result.
        return np.stack([self.cov @ (column[:, None] * weight) for column in weight.T], axis=1)


def _symmetric_root(cov: Float[np.ndarray, "nodes width width"]) -> Float[np.ndarray, "nodes width width"]:
    """Unlike Cholesky's factor, it exists for singular matrices."""
    values, vectors = np.linalg.eigh(cov)
    return (vectors * np.sqrt(values.clip(min=0))[:, None]) @ vectors.mT
