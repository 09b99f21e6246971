"""Full-batch training of a node classifier, with the options of `uamp.train`, and its loss."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import repeat

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from uamp._util.devices import on_device
from uamp._util.progress import progress
from uamp._util.seeds import derive_seed
from uamp.graphs.graph import Graph
from uamp.models.architectures.layers import Network, layered_form
from uamp.models.form.evaluation import evaluate
from uamp.models.training.early_stopping import best_until_stalled, hold_out
from uamp.models.training.loop import Fit, Scalar, Step, as_float32
from uamp.models.training.margin_bound import Neighbourhoods, margin_bounds
from uamp.models.training.node_classifier import LabelledGraph, TrainableNetwork
from uamp.models.training.regularisation import BOUND_SHARE, VALIDATION_SHARE, Regularisation
from uamp.noise.kinds import Noise, Values, whole_distribution

Masks = tuple[Float[np.ndarray, "nodes _inputs"], ...]
"""For each layer, the factors that dropout puts on its input."""


class Objective(eqx.Module):
    """The loss on some nodes. A term that is off is None, and so is never compiled."""

    data: LabelledGraph
    around: Neighbourhoods | None
    radius: Scalar
    bound_share: Scalar
    weight_decay: Scalar | None

    @on_device(double=False)
    def __init__(
        self,
        model: Network,
        graph: Graph,
        features: Float[np.ndarray, "nodes features"],
        labels: Int[np.ndarray, " nodes"],
        nodes: Int[np.ndarray, " chosen"],
        options: Regularisation,
    ) -> None:
        self.data = LabelledGraph(model, graph, features, labels, nodes)
        self.around = Neighbourhoods.of(model, model.operator(graph), nodes) if options.radius else None
        self.radius, self.bound_share, self.weight_decay = as_float32(
            (options.radius, options.bound_share or BOUND_SHARE, options.weight_decay or None)
        )

    def with_features(self, features: Float[np.ndarray, "nodes features"]) -> "Objective":
        return eqx.tree_at(lambda objective: objective.data.features, self, features.astype(np.float32))

    def __call__(self, network: TrainableNetwork, masks: Masks = ()) -> Scalar:
        """Without the weight decay. The bound is of the model without dropout, which is what gets proved."""
        logits = _dropped_out(network, self.data, masks)
        loss = self._cross_entropy(logits[self.data.nodes])
        if self.around is None:
            return loss
        worst = self._cross_entropy(-margin_bounds(network, self.data, self.around, self.radius))
        return (1 - self.bound_share) * loss + self.bound_share * worst

    def _cross_entropy(self, logits: Float[Array, "chosen classes"]) -> Scalar:
        return optax.softmax_cross_entropy_with_integer_labels(logits, self.data.labels).mean()


def training_loss(
    network: TrainableNetwork, step: Step, objective: Objective, masks: Masks
) -> tuple[Scalar, TrainableNetwork]:
    loss = objective(network, masks)
    if objective.weight_decay is not None:
        loss += objective.weight_decay / 2 * sum(jnp.square(layer.weight).sum() for layer in network.layers)
    return loss, network


def _dropped_out(
    network: TrainableNetwork, data: LabelledGraph, masks: Masks
) -> Float[Array, "nodes classes"]:
    if not masks:
        return network(data.operator, data.features)
    x = data.features
    for layer, mask in zip(network.layers, masks, strict=True):
        x = evaluate(layered_form([layer], repeat(data.operator)), mask * x)
    return x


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
        for draw in whole_distribution(noise, graph, features).draws(np.random.default_rng(seed), count):
            yield features + draw


def _dropout_masks(model: Network, nodes: int, rate: float, seed: int) -> Iterator[Masks]:
    rng = np.random.default_rng(seed)

    def mask(inputs: int) -> Float[np.ndarray, "nodes inputs"]:
        return (rng.random((nodes, inputs), np.float32) >= rate) * np.float32(1 / (1 - rate))

    while True:
        yield tuple(mask(len(layer.weight)) for layer in model.layers) if rate else ()
