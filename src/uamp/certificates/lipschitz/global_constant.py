"""The global Lipschitz constant of a network."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, svds

from uamp.graphs.graph import Graph
from uamp.models.form.operations import Aggregate, Concatenate, Entrywise, LinearMap, Scale, Sum
from uamp.models.form.walk import Rules, forward
from uamp.models.model import Model


def lipschitz_constant(model: Model, graph: Graph) -> float:
    """For the L2 norms of the whole feature and logit matrices. Along a chain, the constants multiply."""
    return forward(model.form_on(graph), _Constants(), 1.0)


class _Constants(Rules):
    analysis = "the Lipschitz constant"

    bias = Rules.unchanged

    def __init__(self) -> None:
        self._norms: dict[int, float] = {}  # Many hops share one operator.

    def aggregate(self, op: Aggregate, constant: float) -> float:
        if id(op.operator) not in self._norms:
            self._norms[id(op.operator)] = spectral_norm(op.operator)
        return constant * self._norms[id(op.operator)]

    def linear_map(self, op: LinearMap, constant: float) -> float:
        return constant * float(np.linalg.norm(op.weight, 2))

    def scale(self, op: Scale, constant: float) -> float:
        return constant * float(np.abs(op.factor).max())

    def sum(self, op: Sum, *constants: float) -> float:
        return sum(constants)

    def concatenate(self, op: Concatenate, *constants: float) -> float:
        return math.hypot(*constants)

    def entrywise(self, op: Entrywise, constant: float) -> float:
        return constant * op.activation.lipschitz


def spectral_norm(operator: sparse.csr_array) -> float:
    """The largest singular value, or an upper bound where Lanczos iteration does not settle on it."""
    if operator.shape[0] * operator.shape[1] <= 256**2 or min(operator.shape) == 1:
        return float(np.linalg.norm(operator.toarray(), 2))
    try:
        return float(svds(operator, k=1, maxiter=100, return_singular_vectors=False, rng=0)[0])
    except ArpackError:
        # On a long chain the top singular values crowd together. No eigenvalue of S'S exceeds a row sum.
        magnitude = abs(operator)
        return float(np.sqrt((magnitude.T @ magnitude.sum(axis=1)).max()))
