"""The global Lipschitz constant of a network."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, svds

from uamp.graph import Graph
from uamp.models.network import Network


def lipschitz_constant(model: Network, graph: Graph) -> float:
    """The product of the constants of all parts, for the L2 norm of the whole feature and logit matrices."""
    of_layers = math.prod(layer.lipschitz for layer in model.layers)
    return spectral_norm(model.operator(graph)) ** model.hops * of_layers


def spectral_norm(operator: sparse.csr_array) -> float:
    """The largest singular value, or an upper bound where Lanczos iteration does not settle on it."""
    nodes = operator.shape[0]
    if nodes <= 256:
        return float(np.linalg.norm(operator.toarray(), 2))
    try:
        return float(svds(operator, k=1, maxiter=100, return_singular_vectors=False, rng=0)[0])
    except ArpackError:
        # On a long chain the top singular values crowd together. No eigenvalue of S'S exceeds a row sum.
        magnitude = abs(operator)
        return float(np.sqrt((magnitude.T @ magnitude.sum(axis=1)).max()))
