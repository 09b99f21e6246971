"""Full-batch training of a node classifier."""

from dataclasses import replace
from itertools import repeat

import equinox as eqx
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike

from uamp._util.devices import on_device
from uamp._util.progress import progress
from uamp.activations.base import Activation
from uamp.graphs.graph import Graph
from uamp.models.architectures.layers import Layer, Network, layered_form
from uamp.models.form.evaluation import evaluate
from uamp.models.training.loop import Fit, Scalar, Step, as_float32
from uamp.models.training.sparse_operator import SparseOperator


class TrainableLayer(eqx.Module):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]
    activation: Activation | None = eqx.field(static=True)
    hops: int = eqx.field(static=True)


class TrainableNetwork(eqx.Module):
    """A `Network` as an Equinox module. The analyses use the plain one, so that they need not load JAX."""

    trainable: tuple[TrainableLayer, ...]

    def __init__(self, model: Network) -> None:
        self.trainable = tuple(TrainableLayer(**vars(layer)) for layer in model.layers)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return tuple(Layer(each.weight, each.bias, each.activation, each.hops) for each in self.trainable)

    def __call__(
        self, operator: SparseOperator, features: Float[Array, "nodes features"]
    ) -> Float[Array, "nodes classes"]:
        return evaluate(layered_form(self.layers, repeat(operator)), features)


class LabelledGraph(eqx.Module):
    """The whole graph, and the labels of the nodes to train on."""

    operator: SparseOperator
    features: Float[Array, "nodes features"]
    nodes: Int[np.ndarray, " training"]
    labels: Int[np.ndarray, " training"]

    @on_device(double=False)
    def __init__(
        self,
        model: Network,
        graph: Graph,
        features: ArrayLike,
        labels: Int[np.ndarray, " nodes"],
        nodes: Int[np.ndarray, " training"],
    ) -> None:
        self.features = as_float32(model.check_features(graph, features))
        self.operator = SparseOperator.of(model.operator(graph))
        self.nodes, self.labels = nodes, labels[nodes]

    def cross_entropies(self, network: TrainableNetwork) -> Float[Array, " training"]:
        logits = network(self.operator, self.features)
        return optax.softmax_cross_entropy_with_integer_labels(logits[self.nodes], self.labels)


def train(
    model: Network,
    graph: Graph,
    features: ArrayLike,
    labels: Int[np.ndarray, " nodes"],
    training_nodes: Bool[np.ndarray, " nodes"],
    *,
    epochs: int,
    learning_rate: float,
) -> Network:
    """Minimise the cross-entropy of the training nodes with AdaBelief, in float32."""
    data = LabelledGraph(model, graph, features, labels, np.flatnonzero(training_nodes))
    fit = Fit(_cross_entropy, TrainableNetwork(model), optax.adabelief, learning_rate)
    with progress("training", epochs, "epochs") as advance:
        fit.run(epochs, data, advance=advance)
    return replace(model, layers=fit.result().layers)


def _cross_entropy(
    network: TrainableNetwork, step: Step, data: LabelledGraph
) -> tuple[Scalar, TrainableNetwork]:
    return data.cross_entropies(network).mean(), network


def accuracies(
    model: Network,
    graph: Graph,
    features: ArrayLike,
    labels: Int[np.ndarray, " nodes"],
    training_nodes: Bool[np.ndarray, " nodes"],
) -> dict[str, float]:
    correct = model(graph, features).argmax(axis=1) == labels
    return {
        "test_accuracy": correct[~training_nodes].mean(),
        "train_accuracy": correct[training_nodes].mean(),
    }
