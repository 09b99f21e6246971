"""Full-batch training of a node classifier, with the options of `uamp.train`."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import equinox as eqx
import numpy as np
import optax
from jaxtyping import Float, Int

from uamp._util.devices import on_device
from uamp._util.progress import progress
from uamp._util.seeds import derive_seed
from uamp.graphs.graph import Graph
from uamp.models.architectures.layers import Network
from uamp.models.training.early_stopping import best_until_stalled, hold_out
from uamp.models.training.loop import Fit, as_float32
from uamp.models.training.node_classifier import TrainableNetwork
from uamp.models.training.objective import Masks, Objective, training_loss
from uamp.models.training.regularisation import VALIDATION_SHARE, Regularisation
from uamp.noise.kinds import Noise, Values, whole_field

_value = eqx.filter_jit(Objective.__call__)


def train(
    model: Network,
    graph: Graph,
    features: Values,
    labels: Int[np.ndarray, " nodes"],
    nodes: Int[np.ndarray, " training"],
    options: Regularisation,
    *,
    epochs: int,
    learning_rate: float,
    seed: int,
) -> Network:
    """Minimise `training_loss` with AdaBelief, in float32."""
    # Each has a stream of its own, so that turning one option on does not change the others' draws.
    noisy = _noisy_features(options.noise, graph, features, epochs + 1, derive_seed(seed, "noise"))
    masks = _dropout_masks(model, graph.num_nodes, options.dropout, derive_seed(seed, "dropout"))
    # One draw for all epochs, or a lucky one would end the training.
    validation_features = next(noisy, features)
    if options.patience:
        share = options.validation_share or VALIDATION_SHARE
        nodes, held_out = hold_out(nodes, labels, share, seed=derive_seed(seed, "validation"))
        validation = Objective(model, graph, validation_features, labels, held_out, options)
    objective = Objective(model, graph, features, labels, nodes, options)
    fit = Fit(training_loss, TrainableNetwork(model), optax.adabelief, learning_rate)

    def each_epoch(advance: Callable[[float], object]) -> Iterator[TrainableNetwork]:
        for _ in range(epochs):
            drawn = objective if options.noise is None else objective.with_features(next(noisy))
            fit.run(1, drawn, next(masks), advance=advance)
            yield fit.result()

    with progress("training", epochs, "epochs") as advance, on_device(double=False):
        if options.patience:
            trained = best_until_stalled(
                each_epoch(advance),
                lambda network: float(_value(validation, as_float32(network))),
                options.patience,
            )
        elif options.dropout or options.noise is not None:
            (trained,) = deque(each_epoch(advance), maxlen=1)
        else:  # All epochs are alike, so they can stay in compiled code.
            fit.run(epochs, objective, (), advance=advance)
            trained = fit.result()
    return replace(model, layers=trained.layers)


def _noisy_features(
    noise: Noise | None, graph: Graph, features: Values, count: int, seed: int
) -> Iterator[Values]:
    if noise is not None:
        for draw in whole_field(noise, graph, features).draws(np.random.default_rng(seed), count):
            yield features + draw


def _dropout_masks(model: Network, nodes: int, rate: float, seed: int) -> Iterator[Masks]:
    rng = np.random.default_rng(seed)

    def mask(inputs: int) -> Float[np.ndarray, "nodes inputs"]:
        return (rng.random((nodes, inputs), np.float32) >= rate) * np.float32(1 / (1 - rate))

    while True:
        yield tuple(mask(len(layer.weight)) for layer in model.layers) if rate else ()
