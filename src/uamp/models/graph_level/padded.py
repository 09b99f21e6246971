"""Batches of graphs for JAX, padded to a few shapes, because each shape is compiled anew."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int, PRNGKeyArray

from uamp.graphs.batch import graph_of_each_node
from uamp.graphs.graph_dataset import GraphDataset
from uamp.models.graph_level.classifier import Arrays, States, standardise
from uamp.models.training.sparse_operator import SparseOperator

PADDING = -1


class Padded(NamedTuple):
    values: Float[np.ndarray, " entries"]
    neighbours: Int[np.ndarray, " entries"]
    starts: Int[np.ndarray, " nodes+1"]
    features: Float[np.ndarray, "nodes width"]
    owners: Int[np.ndarray, " nodes"]
    labels: Int[np.ndarray, " graphs"]


class Padding(NamedTuple):
    """The room that any batch of a dataset needs."""

    graphs: int
    entries_per_node: int
    most_entries: int

    @classmethod
    def of(cls, data: GraphDataset, graphs: int) -> Self:
        entries = np.diff(data.adjacency.indptr[np.append(0, data.sizes.cumsum())])
        most = np.sort(entries)[-graphs:].sum()
        # Rounded up, so that the folds of one dataset share their shapes.
        return cls(graphs, _rounded_up((entries / data.sizes).max()), _rounded_up(most))

    def __call__(self, batch: GraphDataset) -> Padded:
        matrix, nodes = batch.adjacency, _rounded_up(len(batch.codes))
        entries = min(nodes * self.entries_per_node, self.most_entries)
        return Padded(
            _filled(matrix.data, entries, 0, np.float32),
            _filled(matrix.indices, entries, 0, np.int32),
            _filled(matrix.indptr, nodes + 1, matrix.nnz, np.int32),
            _filled(batch.features, nodes, 0, np.float32),
            _filled(graph_of_each_node(batch.sizes), nodes, PADDING, np.int32),
            _filled(batch.labels, self.graphs, PADDING, np.int32),
        )


class Training:
    """A `Batch` inside a traced function. It notes what its batch norms saw."""

    def __init__(self, padded: Padded, key: PRNGKeyArray | None = None) -> None:
        nodes = len(padded.owners)
        matrix = BCSR(
            jax.tree.map(jnp.asarray, (padded.values, padded.neighbours, padded.starts)), shape=(nodes, nodes)
        )
        self.padded, self.key, self.features = padded, key, jnp.asarray(padded.features)
        self.operator = SparseOperator(matrix, matrix)
        self.members = jax.nn.one_hot(padded.owners, len(padded.labels), dtype=jnp.float32).T
        self.seen: Arrays = {}

    def gathered(self, states: States) -> States:
        return self.operator @ states

    def largest(self, states: States) -> States:
        starts, neighbours = self.padded.starts, self.padded.neighbours
        nodes = jnp.searchsorted(starts, jnp.arange(len(neighbours)), side="right") - 1
        result = jax.ops.segment_max(states[neighbours], nodes, len(states), indices_are_sorted=True)
        return jnp.where(jnp.diff(starts)[:, None] > 0, result, 0)

    def pooled(self, states: States, *, mean: bool) -> Float[Array, "graphs channels"]:
        return self.members @ states / (self.members.sum(axis=1, keepdims=True).clip(1) if mean else 1)

    def standardised(self, states: States, name: str) -> States:
        real = jnp.asarray(self.padded.owners != PADDING, jnp.float32)
        shares = real / real.sum()
        mean = shares @ states
        variance = shares @ (states - mean) ** 2
        self.seen[name] = jnp.stack([mean, variance])
        return standardise(states, mean, variance)

    def dropped(self, values: Any, rate: float) -> Any:
        assert self.key is not None
        return values * jax.random.bernoulli(self.key, 1 - rate, values.shape) / (1 - rate)


def _rounded_up(count: float) -> int:
    """To a power of the square root of 2."""
    return math.ceil(2 ** (math.ceil(2 * math.log2(max(count, 1))) / 2))


def _filled(array: np.ndarray, length: int, filler: int, dtype: type) -> np.ndarray:
    result: np.ndarray = np.empty((length, *array.shape[1:]), dtype)
    result[: len(array)], result[len(array) :] = array, filler
    return result
