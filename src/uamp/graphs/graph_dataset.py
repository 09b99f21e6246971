"""Many simple graphs, with node features and a class for each graph."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy import sparse

from uamp._util.checks import finite_array, finite_matrices, refuse_entries
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.batch import batch_graphs, check_one_for_each_node, is_simple
from uamp.graphs.dataset import UNLABELLED
from uamp.graphs.graph import Graph


@dataclass(frozen=True, eq=False)
class GraphDataset:
    """A set of simple graphs, with features and a class for each. Build one with `from_graphs` or `read_tu`.

    `data[rows]` takes some of the graphs. Split a set after building it, so that the parts share one width.
    """

    adjacency: sparse.csr_array
    """The block-diagonal adjacency matrix of all graphs."""
    sizes: Int[np.ndarray, " graphs"]
    """Each graph's number of nodes."""
    codebook: Float[np.ndarray, "codes width"]
    codes: Int[np.ndarray, " nodes"]
    """Node i has the features `codebook[codes[i]]`, so that one-hot features take little memory."""
    labels: Int[np.ndarray, " graphs"]
    """Each graph's class, counted from 0."""

    @classmethod
    def from_graphs(
        cls,
        graphs: Iterable[Graph],
        features: Sequence[ArrayLike] | None = None,
        labels: ArrayLike | None = None,
    ) -> Self:
        """`features` has a (nodes, width) array for each graph; None takes the degrees, one-hot."""
        batch, sizes = batch_graphs(graphs)
        if not is_simple(batch):
            raise UampError(
                "the graphs must be simple: each edge listed once in each direction, no loops and no weights"
            )
        adjacency = batch.listed_adjacency().astype(np.float32)
        coded = one_hot(np.diff(adjacency.indptr)) if features is None else _coded(features, sizes)
        classes = np.full(len(sizes), UNLABELLED) if labels is None else class_numbers(labels, len(sizes))
        return cls(adjacency, sizes, *coded, classes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: ArrayLike | slice) -> Self:
        graphs = np.atleast_1d(self._numbers[rows])  # type: ignore[index]
        if not len(graphs):
            raise UampError("a dataset needs at least one graph")
        sizes = self.sizes[graphs]
        shifts = np.repeat(self._ends[graphs] - sizes.cumsum(), sizes)
        nodes = np.arange(len(shifts)) + shifts
        taken = self.adjacency[nodes]
        columns = taken.indices - np.repeat(shifts.astype(taken.indices.dtype), np.diff(taken.indptr))
        adjacency = sparse.csr_array((taken.data, columns, taken.indptr), shape=(len(nodes), len(nodes)))
        return replace(
            self, adjacency=adjacency, sizes=sizes, codes=self.codes[nodes], labels=self.labels[graphs]
        )

    @cached_property
    def _numbers(self) -> Int[np.ndarray, " graphs"]:
        return np.arange(len(self))

    @cached_property
    def _ends(self) -> Int[np.ndarray, " graphs"]:
        return self.sizes.cumsum()

    @property
    def features(self) -> Float[np.ndarray, "nodes width"]:
        """(nodes, width), for the nodes of all graphs in order."""
        return self.codebook[self.codes]

    @property
    def width(self) -> int:
        """The number of features of a node."""
        return self.codebook.shape[1]

    @property
    def num_classes(self) -> int:
        """One more than the largest label."""
        return int(self.labels.max()) + 1

    @property
    def max_degree(self) -> int:
        """The largest degree in any graph."""
        return int(np.diff(self.adjacency.indptr).max())

    @property
    def feature_norm(self) -> float:
        """The largest Euclidean norm of a node's features."""
        return float(np.linalg.norm(self.codebook, axis=1)[self.codes].max())

    def graphs(self) -> list[Graph]:
        """A `Graph` for each graph."""
        return [Graph.from_scipy(self[index].adjacency) for index in range(len(self))]

    def in_parts(self, nodes: int) -> Iterator[Self]:
        """Split into runs of consecutive graphs, with about `nodes` nodes in each."""
        for rows in np.split(self._numbers, np.flatnonzero(np.diff(self._ends // nodes)) + 1):
            yield self[rows]


def check_dataset(data: object) -> None:
    if not isinstance(data, GraphDataset):
        raise UampError(
            f"data must come from GraphDataset.from_graphs or read_tu, not be a {type(data).__name__}"
        )


def one_hot(values: Int[np.ndarray, " nodes"]) -> tuple[Float[np.ndarray, "n n"], Int[np.ndarray, " nodes"]]:
    """A codebook and codes. Column j stands for the value j, whichever values a dataset happens to hold."""
    width = int(values.max()) + 1
    check_memory(8.0 * width**2, f"one-hot features up to {width - 1:,}", "give the nodes other features")
    return np.eye(width), values


def simple_adjacency(edges: Int[np.ndarray, "edges 2"], num_nodes: int) -> sparse.csr_array:
    """The symmetric 0/1 adjacency matrix of `edges`, without self-loops."""
    source, target = edges[edges[:, 0] != edges[:, 1]].T.astype(sparse.get_index_dtype(maxval=num_nodes))
    listed = sparse.csr_array((np.ones(len(source), bool), (source, target)), shape=(num_nodes, num_nodes))
    return (listed + listed.T).astype(np.float32)


def _coded(
    features: Sequence[ArrayLike], sizes: Int[np.ndarray, " graphs"]
) -> tuple[Float[np.ndarray, "nodes width"], Int[np.ndarray, " nodes"]]:
    check_one_for_each_node(features, sizes, "features")
    arrays = finite_matrices(features, "features")
    if arrays[0].ndim != 2 or not arrays[0].size or len({array.shape[1:] for array in arrays}) > 1:
        raise UampError("each graph's features must have the shape (nodes, width), with one width for all")
    return np.concatenate(arrays), np.arange(sizes.sum())


def class_numbers(labels: ArrayLike, graphs: int) -> Int[np.ndarray, " graphs"]:
    classes = finite_array(labels, "labels")
    if classes.shape != (graphs,):
        raise UampError(f"labels must have shape ({graphs},), one for each graph, not {classes.shape}")
    wrong = (classes != classes.round()) | (classes < 0) | (classes >= 2**31)
    refuse_entries(classes, wrong, "labels", "classes from 0")
    return classes.astype(np.int64)
