"""Generated data: the paper's planted partition (Appendix J.1), a toy for the demo, and random graphs."""

import numpy as np
from jaxtyping import Int

from uamp.graphs.dataset import Dataset
from uamp.graphs.graph import Graph
from uamp.graphs.graph_dataset import GraphDataset
from uamp.noise.kinds import CorrelatedNoise, GraphCoupledNoise, IndependentNoise, Noise


def planted_partition(
    *, group_size: int, degree_within: float, degree_between: float, features: int, mean: float, seed: int
) -> Dataset:
    """Two groups of nodes, with more edges within them than between (Eq. 169)."""
    labels = np.repeat([0, 1], group_size)
    rng = np.random.default_rng(seed)
    graph = block_model(labels, degree_within / group_size, degree_between / group_size, rng)
    return two_groups(graph, features, mean)


def two_groups(graph: Graph, features: int, mean: float) -> Dataset:
    """Every feature is `mean` in the first half of the nodes, and `-mean` in the second (Eq. 172)."""
    labels = np.repeat([0, 1], graph.num_nodes // 2)
    return Dataset(graph, np.outer(np.where(labels == 0, mean, -mean), np.ones(features)), labels)


def synthetic_noise(features: int, *, sigma: float, rho: float, gamma: float) -> Noise:
    """`inverse(I + gamma L) kron V` with `V = sigma^2 (rho 11' + (1 - rho) I)`, in its simplest class."""
    if rho == gamma == 0:
        return IndependentNoise(sigma)
    cov = sigma**2 * (rho + (1 - rho) * np.eye(features))
    return CorrelatedNoise(cov) if gamma == 0 else GraphCoupledNoise(cov, coupling=gamma)


def toy_documents(*, seed: int) -> Dataset:
    """A small stand-in for a citation graph: 120 documents on three topics, as bags of 60 words."""
    labels = np.repeat([0, 1, 2], 40)
    rng = np.random.default_rng(seed)
    on_topic = np.arange(60) % 3 == labels[:, None]
    words = rng.random(on_topic.shape) < np.where(on_topic, 0.25, 0.1)
    return Dataset(block_model(labels, 0.08, 0.015, rng), words.astype(np.float32), labels)


def block_model(
    groups: Int[np.ndarray, " nodes"], within: float, between: float, rng: np.random.Generator
) -> Graph:
    """An undirected graph whose edges appear with one probability within a group and another between."""
    probability = np.where(groups[:, None] == groups, within, between)
    upper = np.triu(rng.random(probability.shape) < probability, k=1)
    return Graph.from_edges(np.argwhere(upper | upper.T), len(groups))


def random_graphs(
    *, graphs: int, nodes: int, features: int, blocks: int, within: float, between: float, seed: int
) -> GraphDataset:
    """Block models with two classes and unit-norm features. One block gives Erdos-Renyi graphs."""
    rng = np.random.default_rng(seed)
    groups = np.arange(nodes) * blocks // nodes
    drawn = [block_model(groups, within, between, rng) for _ in range(graphs)]
    directions = rng.normal(size=(graphs, nodes, features))
    unit = directions / np.linalg.norm(directions, axis=2, keepdims=True)
    return GraphDataset.from_graphs(drawn, list(unit), rng.integers(2, size=graphs))
