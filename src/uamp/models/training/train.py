"""`uamp.train`. It loads JAX only when it is called."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from uamp._util.checks import check_count, check_positive, finite_array, refuse_entries
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph, check_graph
from uamp.models.architectures.gcn import initial_gcn
from uamp.models.architectures.layers import Network
from uamp.models.training.regularisation import Regularisation
from uamp.noise.kinds import Noise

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
    weight_decay: float = 0.0,
    dropout: float = 0.0,
    noise: Noise | None = None,
    radius: float = 0.0,
    bound_share: float | None = None,
    patience: int | None = None,
    validation_share: float | None = None,
    seed: int = 0,
) -> Network:
    """A GCN, trained by full-batch AdaBelief on the cross-entropy.

    Args:
        labels: (nodes,), classes from 0, or -1 for a node without one.
        nodes: those to train on, if they have a label. None takes all.
        hidden: the width between the convolutions.
        activation: a name, as in `GCN.from_weights`.
        weight_decay: adds half of this times the sum of the squared weights. The biases are free.
        dropout: the probability that an entry of a convolution's input is zeroed, in each epoch.
        noise: each epoch adds a fresh draw of it to the features.
        radius: if positive, part of the loss is on a bound of the margins under any change of the
            features with this L2 norm. It takes one or two convolutions, with relu or leaky_relu.
        bound_share: that part of the loss. None is 0.25.
        patience: stop after so many epochs without a lower validation loss, and return the best model.
        validation_share: of the labelled `nodes`, held out for that. None is 0.2.
        seed: of the weights, the dropout, the noise and the validation nodes.
    """
    check_graph(graph)
    for name, count in {"hidden": hidden, "convolutions": convolutions, "epochs": epochs}.items():
        check_count(count, name, minimum=1)
    check_count(seed, "seed", minimum=0)
    if convolutions > MOST_CONVOLUTIONS or epochs >= 2**31:
        raise UampError(f"training is limited to {MOST_CONVOLUTIONS} convolutions and 2^31 - 1 epochs")
    check_positive(learning_rate, "learning_rate")
    options = Regularisation(
        weight_decay=weight_decay,
        dropout=dropout,
        noise=noise,
        radius=radius,
        bound_share=bound_share,
        patience=patience,
        validation_share=validation_share,
    )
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
    initial = initial_gcn(widths, activation, seed=seed)
    options.check_model(initial)

    from uamp.models.training import regularised

    problem = graph, inputs, classes.astype(np.int64), np.flatnonzero(training), options
    return regularised.train(
        initial, *problem, epochs=epochs, learning_rate=float(learning_rate), seed=int(seed)
    )
