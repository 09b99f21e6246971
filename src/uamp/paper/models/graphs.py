"""The authors' synthetic graphs, from their NumPy stream."""

import numpy as np

from uamp.datasets.synthetic import two_groups
from uamp.graphs.dataset import Dataset
from uamp.graphs.graph import Graph

GRAPH_SEED = 1124


def paper_partition(
    *, group_size: int, degree_within: float, degree_between: float, features: int, mean: float, index: int
) -> Dataset:
    """Graph 0 is the one that the models train on. The unseen graphs follow it in the stream.

    Each pair i < j takes one uniform number, row by row. Class 0 has the features `-mean`.
    """
    first, second = np.triu_indices(2 * group_size, k=1)
    degree = np.where(first // group_size == second // group_size, degree_within, degree_between)
    rng = np.random.Generator(np.random.PCG64(GRAPH_SEED).advance(index * len(degree)))
    edges = np.column_stack([first, second])[rng.random(len(degree)) < degree / group_size]
    return two_groups(Graph.from_edges(np.vstack([edges, edges[:, ::-1]]), 2 * group_size), features, -mean)
