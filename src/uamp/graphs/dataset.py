"""A graph with node features and labels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from jaxtyping import Float, Int

from uamp.graphs.graph import Graph

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Dataset:
    """A graph with its features and labels, as `read_data` returns it."""

    graph: Graph
    """The `Graph`, with the nodes' names if the files had any."""
    features: Float[np.ndarray, "nodes features"]
    """(nodes, features)."""
    labels: Int[np.ndarray, " nodes"]
    """Positions in `class_names`, or -1 for a node without a label."""
    _: KW_ONLY
    feature_names: Sequence[str] | None = None
    """The headings of the features' columns, or None."""
    class_names: Sequence[str] | None = None
    """The classes' names, or None."""

    @property
    def num_classes(self) -> int:
        return int(self.labels.max()) + 1
