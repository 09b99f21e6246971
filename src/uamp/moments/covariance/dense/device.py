"""The dense layout on a JAX device, where a dense product with S is faster than a sparse one."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from uamp._util.devices import on_device
from uamp.moments.covariance.activation_kernels import activated
from uamp.moments.covariance.base import Covariance
from uamp.moments.covariance.patterns import Pattern
from uamp.moments.covariance.sparse.blocks import SparseCovariance
from uamp.moments.covariance.stacking import StackedLinearMap

ChannelPairs = Float[Array, "width width nodes nodes"]


@dataclass(frozen=True, eq=False)
class DeviceCovariance(Covariance):
    matrices: ChannelPairs

    @classmethod
    @on_device(double=True)
    def kronecker(
        cls, coupling: Float[np.ndarray, "nodes nodes"], block: Float[np.ndarray, "width width"]
    ) -> Self:
        return cls(jnp.asarray(block)[:, :, None, None] * jnp.asarray(coupling))

    @classmethod
    @on_device(double=True)
    def from_pairs(cls, cov: SparseCovariance) -> Self:
        first, second = cov.endpoints()
        blocks = jnp.asarray(cov.blocks).transpose(1, 2, 0)
        matrices = jnp.zeros((*blocks.shape[:2], *cov.pairs.shape))
        return cls(
            matrices.at[:, :, second, first].set(blocks.swapaxes(0, 1)).at[:, :, first, second].set(blocks)
        )

    @on_device(double=True)
    def aggregate(self, operator: sparse.csr_array, pattern: Pattern) -> Covariance:
        dense = jnp.asarray(operator.toarray())
        if pattern is None:
            return DeviceCovariance(dense @ (self.matrices @ dense.T))
        return SparseCovariance(pattern, np.array(jnp.einsum("ia,cdai->icd", dense, self.matrices @ dense.T)))

    @on_device(double=True)
    def linear_map(self, weight: Float[np.ndarray, "width outputs"]) -> Covariance:
        return DeviceCovariance(jnp.einsum("ce,df,cdij->efij", weight, weight, self.matrices))

    @on_device(double=True)
    def stacked_linear_map(self, op: StackedLinearMap) -> Covariance:
        of_rows = np.repeat(op.weights, np.diff(op.starts), axis=0)
        return DeviceCovariance(jnp.einsum("ice,jdf,cdij->efij", of_rows, of_rows, self.matrices))

    @on_device(double=True)
    def activate(
        self, slope: Float[np.ndarray, "nodes width"], curvature: Float[np.ndarray, "nodes width"]
    ) -> Covariance:
        sides = [side for x in (slope.T, curvature.T) for side in (x[:, None, :, None], x[None, :, None, :])]
        return DeviceCovariance(_activated(self.matrices, *sides))

    @on_device(double=True)
    def node_blocks(self) -> Float[np.ndarray, "nodes width width"]:
        return np.array(jnp.einsum("cdii->icd", self.matrices))

    @on_device(double=True)
    def add_to(self, matrix: Float[np.ndarray, "nodes*width nodes*width"]) -> None:
        width, _, nodes, _ = self.matrices.shape
        matrix.reshape(nodes, width, nodes, width)[:] += np.asarray(self.matrices).transpose(2, 0, 3, 1)


_activated = jax.jit(activated.py_func)
