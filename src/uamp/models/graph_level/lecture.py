"""The two classifiers that the lecture's bounds are about. Its `layers` count the readout."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import equinox as eqx
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import sparse

from uamp._util.checks import check_count, finite_matrices
from uamp.activations import ACTIVATIONS
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.graph_level.classifier import Arrays, Batch, GraphClassifier, check_sizes, uniform

_relu, _tanh = ACTIVATIONS["relu"].function, ACTIVATIONS["tanh"].function


class LectureModel(GraphClassifier):
    """A chain of matrices, without biases."""

    layers: int = eqx.field(static=True)
    """The depth, which counts the readout."""

    @property
    def matrices(self) -> list[Float[Any, "inputs outputs"]]:
        """The weight matrices in order, each (in, out)."""
        return [self.weights[str(index)] for index in range(len(self.weights))]

    @property
    def widths(self) -> tuple[int, int]:
        return self.matrices[0].shape[0], self.matrices[-1].shape[1]


class GraphGCN(LectureModel):
    """The lecture's GCN, which classifies whole graphs.

    It computes `H = relu(S H W)` for every matrix but the last. That one maps the mean over the nodes to the
    logits.
    """

    @classmethod
    def from_weights(cls, weights: Sequence[ArrayLike]) -> Self:
        """At least two matrices, each (in, out)."""
        chain = _chain(weights)
        check_count(len(chain), "the number of matrices", minimum=2)
        return cls(chain, {}, len(chain))

    @classmethod
    def initial(
        cls, features: int, classes: int, *, hidden: int = 128, layers: int = 2, seed: int = 0
    ) -> Self:
        """A model with random weights."""
        check_sizes(features, classes, hidden, layers, 2, seed)
        return cls.from_weights(_random([features, *[hidden] * (layers - 1), classes], seed))

    def operator(self, adjacency: sparse.csr_array) -> sparse.csr_array:
        edges = np.column_stack(adjacency.tocoo().coords)
        return Graph(edges, np.ones(len(edges)), adjacency.shape[0]).normalised_adjacency()

    def logits(self, batch: Batch) -> Float[Any, "graphs classes"]:
        states, (*convolutions, readout) = batch.features, self.matrices
        for weight in convolutions:
            widens = weight.shape[0] < weight.shape[1]
            states = _relu(batch.gathered(states) @ weight if widens else batch.gathered(states @ weight))
        return batch.pooled(states, mean=True) @ readout


class MPGNN(LectureModel):
    """The lecture's message passing network, which classifies whole graphs.

    From `H = 0`, it repeats `H = relu(X W1 + tanh(A tanh(H)) W2)` for `layers - 1` steps. The logits are the
    mean over the nodes, times Wl.
    """

    @classmethod
    def from_weights(cls, weights: Sequence[ArrayLike], *, layers: int) -> Self:
        """W1, W2 and Wl, each (in, out)."""
        check_count(layers, "layers", minimum=2)
        chain = _chain(weights)
        if len(chain) != 3 or chain["1"].shape[0] != chain["1"].shape[1]:
            raise UampError("an MPGNN has three matrices, and the second is square")
        return cls(chain, {}, layers)

    @classmethod
    def initial(
        cls, features: int, classes: int, *, hidden: int = 128, layers: int = 3, seed: int = 0
    ) -> Self:
        """A model with random weights."""
        check_sizes(features, classes, hidden, layers, 2, seed)
        return cls.from_weights(_random([features, hidden, hidden, classes], seed), layers=layers)

    def logits(self, batch: Batch) -> Float[Any, "graphs classes"]:
        entry, message, readout = self.matrices
        own = batch.features @ entry
        states = _relu(own)
        for _ in range(self.layers - 2):
            states = _relu(own + _tanh(batch.gathered(_tanh(states))) @ message)
        return batch.pooled(states, mean=True) @ readout


KINDS: dict[str, type[GraphGCN] | type[MPGNN]] = {"gcn": GraphGCN, "mpgnn": MPGNN}


def _random(widths: Sequence[int], seed: int) -> list[Float[np.ndarray, "inputs outputs"]]:
    rng = np.random.default_rng(seed)
    return [uniform(rng, inputs, inputs, outputs) for inputs, outputs in pairwise(widths)]


def _chain(weights: Sequence[ArrayLike]) -> Arrays:
    matrices = finite_matrices(weights, "weights")
    shapes = [matrix.shape for matrix in matrices]
    if any(len(shape) != 2 or 0 in shape for shape in shapes) or any(
        a[1] != b[0] for a, b in pairwise(shapes)
    ):
        raise UampError(
            f"the weights must be (in, out) matrices that can be multiplied in order, not {shapes}"
        )
    return {str(index): matrix for index, matrix in enumerate(matrices)}
