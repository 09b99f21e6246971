"""`uamp.train`. It loads JAX only when it is called."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from uamp._util.checks import check_count, check_positive, finite_array, refuse_entries
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph, check_graph
from uamp.models.architectures.initial import initial_gcn
from uamp.models.architectures.layers import Network

MOST_CONVOLUTIONS = 100


def train(
    graph: Graph,
    features: ArrayLike,
    labels: ArrayLike,
    *,
    nodes: ArrayLike | None = None,
    hidden: int = 16,
    convolutions: int = 2,
    activation: str = "relu",
    epochs: int = 200,
    learning_rate: float = 0.01,
    seed: int = 0,
) -> Network:
    """A GCN, trained on the noiseless features by full-batch AdaBelief on the cross-entropy.

    Args:
        labels: (nodes,), classes from 0, or -1 for a node without one.
        nodes: those to train on, if they have a label. None takes all.
        hidden: the width between the convolutions.
    """
    check_graph(graph)
    for name, count in {"hidden": hidden, "convolutions": convolutions, "epochs": epochs}.items():
        check_count(count, name, minimum=1)
    check_count(seed, "seed", minimum=0)
    if convolutions > MOST_CONVOLUTIONS or epochs >= 2**31:
        raise UampError(f"training is limited to {MOST_CONVOLUTIONS} convolutions and 2^31 - 1 epochs")
    check_positive(learning_rate, "learning_rate")
    inputs, classes = finite_array(features, "features"), finite_array(labels, "labels")
    if inputs.ndim != 2 or classes.shape != (graph.num_nodes,):
        raise UampError(
            f"{graph.num_nodes} nodes need a row of features and a label each, "
            f"not the shapes {inputs.shape} and {classes.shape}"
        )
    refuse_entries(classes, (classes != classes.round()) | (classes < -1), "labels", "classes from 0, or -1")
    training = np.isin(np.arange(graph.num_nodes), graph.select(nodes)) & (classes >= 0)
    if len(np.unique(classes[training])) < 2:
        raise UampError("training needs nodes of at least two classes")
    widths = [inputs.shape[1], *[hidden] * (convolutions - 1), int(classes.max()) + 1]
    entries = sum(width * (graph.num_nodes + below) for below, width in pairwise(widths))
    check_memory(32 * entries, "training", "use fewer or narrower layers, and number the classes from 0")

    from uamp.models.training import node_classifier

    initial = initial_gcn(widths, activation, seed=seed)
    problem = graph, inputs, classes.astype(np.int64), training
    return node_classifier.train(initial, *problem, epochs=epochs, learning_rate=float(learning_rate))
