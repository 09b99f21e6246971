"""Which nodes or graphs a model trains on."""

from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from uamp.errors import UampError
from uamp.graphs.dataset import UNLABELLED, Dataset


def check_fully_labelled(data: Dataset, source: Path) -> None:
    """Require a label on every node, because the paper's experiments test on all but the training nodes."""
    if len(missing := np.flatnonzero(data.labels == UNLABELLED)):
        raise UampError(
            f"the workflow needs a label for every node, and {source} lacks {len(missing):,}, such as "
            f"that of {str(data.graph.names_of(missing)[0])!r}. uamp train and uamp certify work with fewer"
        )
    if data.num_classes < 2:
        raise UampError(f"{source} must have at least two classes")


def random_split(num_nodes: int, training_share: float, *, seed: int) -> Bool[np.ndarray, " nodes"]:
    """The training nodes: each node is one with probability `training_share`."""
    return checked_split(np.random.default_rng(seed).random(num_nodes) < training_share, training_share)


def checked_split(training: Bool[np.ndarray, " nodes"], training_share: float) -> Bool[np.ndarray, " nodes"]:
    if training.all() or not training.any():
        raise UampError(f"a training share of {training_share:g} leaves no training node or no test node")
    return training


def sample_nodes(
    among: Bool[np.ndarray, " nodes"], count: int | None, *, seed: int
) -> Int[np.ndarray, " chosen"]:
    """At most `count` of the marked nodes, in order. None takes all."""
    return np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(among))[:count])


def split_graphs(graphs: int, training_share: float, *, seed: int) -> Bool[np.ndarray, " graphs"]:
    """A random mask of training graphs, with at least two in it and one outside."""
    return np.random.default_rng(seed).permutation(graphs) < np.clip(
        round(training_share * graphs), 2, graphs - 1
    )
