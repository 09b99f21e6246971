"""Gaussian noise on an array of known shape: the one form of noise that the analyses read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True, eq=False)
class NoiseField:
    """Zero-mean noise on a (num_nodes, width) array.

    `cov` has one row if the nodes share it, and only the variances if the channels are independent.
    With a coupling, nodes i and j have the covariance `coupling[i, j] * cov[0]`; without, none.
    """

    num_nodes: int
    cov: Float[np.ndarray, "#nodes width *width"]
    coupling: Float[np.ndarray, "nodes nodes"] | None = None

    def mix(self, weight: Float[np.ndarray, "width outputs"]) -> Self:
        """The distribution of `noise @ weight`."""
        if self.cov.ndim == 2:
            return replace(self, cov=np.tensordot(self.cov, weight[:, :, None] * weight[:, None, :], axes=1))
        return replace(self, cov=weight.T @ self.cov @ weight)

    def blocks(self) -> Float[np.ndarray, "nodes width width"]:
        """`cov` as a matrix for each node, before any coupling."""
        width = self.cov.shape[1]
        matrices = self.cov[:, None] * np.eye(width) if self.cov.ndim == 2 else self.cov
        return np.broadcast_to(matrices, (self.num_nodes, width, width))

    def mean_std(self) -> float:
        """The standard deviation of an entry, averaged over nodes and channels."""
        variances = self.cov if self.cov.ndim == 2 else np.diagonal(self.cov, axis1=1, axis2=2)
        scale = 1 if self.coupling is None else np.diag(self.coupling)[:, None]
        return float(np.sqrt(scale * variances).mean())

    def sample(self, rng: np.random.Generator, draws: int) -> Float[np.ndarray, "nodes draws width"]:
        normal = rng.standard_normal((self.num_nodes, draws * self.cov.shape[1]))
        if self.coupling is not None:
            normal = self._coupling_root @ normal
        normal = normal.reshape(self.num_nodes, draws, -1)
        return normal * self._root[:, None] if self.cov.ndim == 2 else normal @ self._root

    @cached_property
    def _root(self) -> Float[np.ndarray, "#nodes width *width"]:
        return np.sqrt(self.cov) if self.cov.ndim == 2 else _symmetric_root(self.cov)

    @cached_property
    def _coupling_root(self) -> Float[np.ndarray, "nodes nodes"]:
        assert self.coupling is not None
        return np.linalg.cholesky(self.coupling)


def _symmetric_root(cov: Float[np.ndarray, "nodes width width"]) -> Float[np.ndarray, "nodes width width"]:
    """Unlike Cholesky's factor, it exists for singular matrices."""
    values, vectors = np.linalg.eigh(cov)
    return (vectors * np.sqrt(values.clip(min=0))[:, None]) @ vectors.mT
