"""A batch of graphs, side by side as one disconnected graph."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from uamp.errors import UampError
from uamp.graphs.graph import Graph, check_graph


def batch_graphs(graphs: Iterable[Graph]) -> tuple[Graph, Int[np.ndarray, " graphs"]]:
    """The graphs side by side, and the number of nodes in each."""
    parts = list(graphs) if isinstance(graphs, Iterable) and not isinstance(graphs, str) else []
    if not parts or hasattr(graphs, "edges"):
        raise UampError("graphs must be a list of at least one uamp.Graph")
    for graph in parts:
        check_graph(graph)
    sizes = np.array([graph.num_nodes for graph in parts])
    shifts = np.repeat(sizes.cumsum() - sizes, [len(graph.edges) for graph in parts])
    edges = np.concatenate([graph.edges for graph in parts]) + shifts[:, None]
    return Graph(edges, np.concatenate([graph.weights for graph in parts]), int(sizes.sum())), sizes


def graph_of_each_node(sizes: Int[np.ndarray, " graphs"]) -> Int[np.ndarray, " nodes"]:
    return np.repeat(np.arange(len(sizes)), sizes)


def check_one_for_each_node(arrays: Any, sizes: Int[np.ndarray, " graphs"], name: str) -> None:
    if not hasattr(arrays, "__len__") or len(arrays) != len(sizes):
        raise UampError(f"{name} must be a list with an entry for each of the {len(sizes)} graphs")
    for index, (array, size) in enumerate(zip(arrays, sizes, strict=True)):
        rows = (len(array),) if isinstance(array, Sequence) else tuple(getattr(array, "shape", ()))[:1]
        if rows != (size,):
            raise UampError(f"{name}[{index}] must be a list or array with a row for each of {size} nodes")


def is_simple(graph: Graph) -> bool:
    """Whether the graph is undirected and unweighted, without self-loops or repeated edges."""
    source, target = graph.edges.T
    if (source == target).any() or (graph.weights != 1).any():
        return False
    forward, backward = np.sort(source * graph.num_nodes + target), np.sort(target * graph.num_nodes + source)
    return bool((forward == backward).all() and np.diff(forward).all())
