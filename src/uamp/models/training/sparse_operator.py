"""A sparse matrix that JAX multiplies and differentiates quickly."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float
from scipy import sparse


class SparseOperator(eqx.Module):
    """S beside its transpose, so that the gradient is a row-wise product too, not a slow scatter."""

    forward: BCSR
    backward: BCSR

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        return cls(*(BCSR.from_scipy_sparse(side.astype(np.float32)) for side in (matrix, matrix.T.tocsr())))

    def __matmul__(self, x: Float[Array, "nodes channels"]) -> Float[Array, "nodes channels"]:
        return jax.custom_derivatives.linear_call(
            lambda s, x: _product(s.forward, x), lambda s, gradient: _product(s.backward, gradient), self, x
        )


def _product(matrix: BCSR, x: Float[Array, "nodes channels"]) -> Float[Array, "nodes channels"]:
    # JAX's CPU kernel is vectorised over 8 columns, and several times slower on a remainder.
    channels = x.shape[1]
    return (matrix @ jnp.pad(x, ((0, 0), (0, -channels % 8))))[:, :channels]
