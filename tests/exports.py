"""The exports from PyTorch Geometric in cases/pyg."""

from pathlib import Path

import numpy as np

import uamp

EXPORTS = Path(__file__).parent / "cases" / "pyg"


def export(name):
    """The graph, the features and PyTorch Geometric's logits, read without uamp's readers."""
    edges, features, logits = (
        np.loadtxt(EXPORTS / name / f"{part}.csv", delimiter=",", skiprows=1)
        for part in ("edges", "features", "logits")
    )
    graph = uamp.Graph.from_edges(edges[:, :2], len(features), edges[:, 2] if edges.shape[1] == 3 else None)
    return graph, features, logits
