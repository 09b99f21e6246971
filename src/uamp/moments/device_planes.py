"""The dense layout on a JAX device, where a dense product with S is faster than a sparse one."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from uamp.devices import on_device
from uamp.moments.activation_kernels import activated
from uamp.moments.covariance import Covariance
from uamp.moments.patterns import Pattern
from uamp.moments.sparse_pairs import SparsePairs

Planes = Float[Array, "width width nodes nodes"]


@dataclass(frozen=True, eq=False)
class DevicePlanes(Covariance):
    planes: Planes

    @classmethod
    @on_device(double=True)
    def kronecker(
        cls, coupling: Float[np.ndarray, "nodes nodes"], block: Float[np.ndarray, "width width"]
    ) -> Self:
        return cls(jnp.asarray(block)[:, :, None, None] * jnp.asarray(coupling))

    @classmethod
    @on_device(double=True)
    def from_pairs(cls, cov: SparsePairs) -> Self:
        first, second = cov.endpoints()
        blocks = jnp.asarray(cov.blocks).transpose(1, 2, 0)
        planes = jnp.zeros((*blocks.shape[:2], *cov.pairs.shape))
        return cls(
            planes.at[:, :, second, first].set(blocks.swapaxes(0, 1)).at[:, :, first, second].set(blocks)
        )

    @on_device(double=True)
    def aggregate(self, operator: sparse.csr_array, pattern: Pattern) -> Covariance:
        dense = jnp.asarray(operator.toarray())
        if pattern is None:
            return DevicePlanes(dense @ (self.planes @ dense.T))
        return SparsePairs(pattern, np.array(jnp.einsum("ia,cdai->icd", dense, self.planes @ dense.T)))

    @on_device(double=True)
    def mix(self, weight: Float[np.ndarray, "width outputs"]) -> Covariance:
        return DevicePlanes(jnp.einsum("ce,df,cdij->efij", weight, weight, self.planes))

    @on_device(double=True)
    def activate(
        self, slope: Float[np.ndarray, "nodes width"], curvature: Float[np.ndarray, "nodes width"]
    ) -> Covariance:
        sides = [side for x in (slope.T, curvature.T) for side in (x[:, None, :, None], x[None, :, None, :])]
        return DevicePlanes(_activated(self.planes, *sides))

    @on_device(double=True)
    def node_blocks(self) -> Float[np.ndarray, "nodes width width"]:
        return np.array(jnp.einsum("cdii->icd", self.planes))

    @on_device(double=True)
    def add_to(self, matrix: Float[np.ndarray, "nodes*width nodes*width"]) -> None:
        width, _, nodes, _ = self.planes.shape
        matrix.reshape(nodes, width, nodes, width)[:] += np.asarray(self.planes).transpose(2, 0, 3, 1)


_activated = jax.jit(activated.py_func)
