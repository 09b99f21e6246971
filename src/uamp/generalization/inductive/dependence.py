"""Which nodes' distributions depend on each other, and a bound on that graph's chromatic number."""

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp.generalization.distance.convolved import power_rows
from uamp.graphs.graph import Graph
from uamp.noise.field import NoiseField


def dependency_graph(
    graph: Graph, noise: NoiseField, hops: int, nodes: Int[np.ndarray, " selected"]
) -> sparse.csr_array:
    """Joins two of `nodes` if `S^hops` lets them gather from one node, or from two with coupled noise."""
    sources = power_rows(graph.normalised_adjacency().astype(bool), hops, nodes)
    linked = sources if noise.coupling is None else sources @ sparse.csr_array(noise.coupling != 0)
    return sparse.csr_array(linked @ sources.T)


def greedy_colouring(links: sparse.csr_array) -> Int[np.ndarray, " nodes"]:
    """Colours from 0 that differ along every link between two nodes, given out in order of falling degree."""
    colours = np.full(links.shape[0], -1)
    for node in np.argsort(-np.diff(links.indptr), kind="stable"):
        taken = colours[links.indices[links.indptr[node] : links.indptr[node + 1]]]
        colours[node] = np.setdiff1d(np.arange(len(taken) + 1), taken)[0]
    return colours
