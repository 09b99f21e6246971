"""The loss of `uamp.train`: the cross-entropy, that of the margins' bounds, and weight decay."""

from itertools import repeat

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from uamp._util.devices import on_device
from uamp.graphs.graph import Graph
from uamp.models.architectures.layers import Network, layered_form
from uamp.models.form.evaluation import evaluate
from uamp.models.training.loop import Scalar, Step, as_float32
from uamp.models.training.margin_bound import Neighbourhoods, margin_bounds
from uamp.models.training.node_classifier import LabelledGraph, TrainableNetwork
from uamp.models.training.regularisation import BOUND_SHARE, Regularisation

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
