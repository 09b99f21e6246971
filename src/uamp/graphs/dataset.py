"""A graph with node features and labels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array, refuse_entries
from uamp.errors import UampError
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


def checked_labels(labels: ArrayLike, shape: tuple[int, ...], classes: int) -> Int[np.ndarray, "rows ..."]:
    truth = finite_array(labels, "labels")
    if truth.shape not in (shape, (*shape, 1)):
        raise UampError(f"labels must have shape {shape}, with -1 for an unknown one, not {truth.shape}")
    known = np.isin(truth, np.arange(UNLABELLED, classes))
    refuse_entries(truth, ~known, "labels", f"classes from 0 to {classes - 1}, or -1")
    return truth.reshape(shape).astype(int)
