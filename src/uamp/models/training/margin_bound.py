"""A lower bound on the margins under an L2 attack, which JAX can differentiate.

docs/tasks/training.md derives it.

It is the back-substitution of `linear` with parallel lines (Fast-Lin), in float32. It steers training, and
certifies nothing.
"""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from uamp._util.runtime import check_memory
from uamp.models.architectures.layers import Layer, Network
from uamp.models.training.node_classifier import LabelledGraph, TrainableNetwork
from uamp.models.training.sparse_operator import SparseOperator

TINY = 1e-6  # The least length, which keeps the gradients of roots and quotients finite.


class Neighbourhoods(eqx.Module):
    """What the bound needs of the operator S. A pair is a bounded node i and one of its neighbours j."""

    node: Int[np.ndarray, " pairs"]
    """The position of i among the bounded nodes."""
    neighbour: Int[np.ndarray, " pairs"]
    weight: Float[np.ndarray, "pairs 1"]
    """S_ij."""
    reach: Float[np.ndarray, "nodes 1"]
    """The length of each row of S."""
    total: SparseOperator
    """Adds up the pairs of each node."""
    overlap: SparseOperator | None
    """`S_ij (S S')_jk S_ik` between the pairs (i, j) and (i, k). One convolution does not need it."""

    @classmethod
    def of(cls, model: Network, operator: sparse.csr_array, nodes: Int[np.ndarray, " bounded"]) -> Self:
        pairs, first, deep = operator[nodes].tocoo(), model.layers[0], len(model.layers) > 1
        if deep:
            degrees = np.diff(operator.indptr).astype(float)
            products = np.square(degrees[nodes]).sum() + degrees[pairs.col].sum()
            check_memory(
                48 * products + 32.0 * pairs.nnz * model.num_classes * len(first.bias),
                "the loss on the bound",
                "use a narrower model, or train on nodes with fewer neighbours",
            )
        total = sparse.csr_array(
            (np.ones(pairs.nnz), (pairs.row, np.arange(pairs.nnz))), (len(nodes), pairs.nnz)
        )
        return cls(
            pairs.row,
            pairs.col,
            pairs.data[:, None].astype(np.float32),
            np.sqrt(operator.power(2).sum(axis=1))[:, None].astype(np.float32),
            SparseOperator.of(total),
            SparseOperator.of(_overlap(operator, pairs)) if deep else None,
        )


def _overlap(operator: sparse.csr_array, pairs: sparse.coo_array) -> sparse.csr_array:
    paths = (sparse.diags_array(pairs.data) @ operator[pairs.col]).tocoo()
    # Each bounded node gets columns of its own, so that the pairs of two nodes never meet.
    ends = pairs.row[paths.row].astype(np.int64) * operator.shape[1] + paths.col
    columns = np.unique(ends, return_inverse=True)[1]
    apart = sparse.csr_array((paths.data, (paths.row, columns)), (pairs.nnz, paths.nnz))
    return apart @ apart.T


def margin_bounds(
    network: TrainableNetwork, data: LabelledGraph, around: Neighbourhoods, radius: Float[Array, ""]
) -> Float[Array, "bounded classes"]:
    """No change of the features within `radius` takes `logit[label] - logit[class]` below this."""
    first, last = network.layers[0], network.layers[-1]
    z = data.operator @ (data.features @ first.weight) + first.bias
    contrast = last.weight.T[data.labels, None] - last.weight.T
    if around.overlap is None:
        logits = z[data.nodes]
        margins = jnp.take_along_axis(logits, data.labels[:, None], axis=1) - logits
        return margins - radius * around.reach[data.nodes] * _root(jnp.square(contrast).sum(axis=2))

    gram, z = first.weight.T @ first.weight, z[around.neighbour]
    slope, gap = _parallel_lines(first, z, radius * around.reach[around.neighbour] * _root(jnp.diag(gram)))
    middle = around.total @ (around.weight * (slope * z + gap / 2))
    spread = around.total @ jnp.abs(around.weight * gap / 2)
    margins = (contrast * middle[:, None] - jnp.abs(contrast) * spread[:, None]).sum(axis=2)
    # The squared length of the input's coefficients, without ever forming them.
    own, shared = (contrast[around.node] * each[:, None] for each in (slope, around.overlap @ slope))
    squares = around.total @ ((own @ gram) * shared).sum(axis=2)
    return margins + last.bias[data.labels, None] - last.bias - radius * _root(squares)


def _parallel_lines(
    layer: Layer, centre: Float[Array, "pairs hidden"], half_width: Float[Array, "pairs hidden"]
) -> tuple[Float[Array, "pairs hidden"], Float[Array, "pairs hidden"]]:
    """On the interval, the activation lies between `slope * z` and its chord `slope * z + gap`."""
    leak, width = getattr(layer.activation, "leak", 0.0), 2 * half_width + TINY
    active = jnp.clip(0.5 + centre / width, 0, 1)
    return leak + (1 - leak) * active, (1 - leak) * width * active * (1 - active)


def _root(squares: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.sqrt(jnp.maximum(squares, TINY**2))
