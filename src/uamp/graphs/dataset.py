"""A graph with node features and labels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from jaxtyping import Float, Int

from uamp.graphs.graph import Graph

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Dataset:
    graph: Graph
    features: Float[np.ndarray, "nodes features"]
    labels: Int[np.ndarray, " nodes"]
    """Positions in `class_names`, or -1 for a node without a label."""
    _: KW_ONLY
    feature_names: Sequence[str] | None = None
    class_names: Sequence[str] | None = None

    @property
    def num_classes(self) -> int:
        return int(self.labels.max()) + 1
