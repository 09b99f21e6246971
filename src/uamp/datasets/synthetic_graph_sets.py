"""Random graphs with random features and classes, on which all that a model learns is overfitting."""

import numpy as np

from uamp.datasets.synthetic import block_model
from uamp.graphs.graph_dataset import GraphDataset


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
