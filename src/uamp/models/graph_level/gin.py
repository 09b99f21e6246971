"""The graph isomorphism network of Xu et al. (2019), and its weaker variants."""

from typing import Any, Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from uamp._util.checks import check_choice, finite_array, nonnegative_number
from uamp.activations import activation_of
from uamp.activations.base import Activation
from uamp.errors import UampError
from uamp.models.graph_level.classifier import Arrays, Batch, GraphClassifier, States, check_sizes, uniform

AGGREGATIONS, READOUTS = ("sum", "mean", "max"), ("sum", "mean")


class GIN(GraphClassifier):
    """A graph isomorphism network, which classifies whole graphs.

    Each layer is `MLP((1 + eps) h + aggregate(neighbours' h))`. Every depth adds to the logits.
    """

    layers: int = eqx.field(static=True)
    aggregation: str = eqx.field(static=True)
    readout: str = eqx.field(static=True)
    activation: Activation = eqx.field(static=True)
    eps: float = eqx.field(static=True)
    """Where it is learned, `weights["eps"]` has each layer's instead."""
    dropout: float = eqx.field(static=True)

    @classmethod
    def initial(
        cls,
        features: int,
        classes: int,
        *,
        hidden: int = 64,
        layers: int = 4,
        aggregation: str = "sum",
        readout: str = "sum",
        activation: str = "relu",
        eps: float = 0.0,
        learn_eps: bool = False,
        dropout: float = 0.5,
        seed: int = 0,
    ) -> Self:
        """A GIN with random weights. Each MLP has two linear maps, each with batch norm and the activation.

        Args:
            aggregation: `sum`, `mean` or `max`, over a node's neighbours.
            readout: `sum` or `mean`, over a graph's nodes.
            learn_eps: train an `eps` for each layer.
        """
        check_sizes(features, classes, hidden, layers, 1, seed)
        check_choice(aggregation, AGGREGATIONS, "aggregation")
        check_choice(readout, READOUTS, "readout")
        if finite_array(eps, "eps").ndim or nonnegative_number(dropout, "dropout") >= 1:
            raise UampError("eps must be one number, and dropout must be below 1")
        rng = np.random.default_rng(seed)
        weights: Arrays = {"eps": np.full(layers, float(eps))} if learn_eps else {}
        statistics = {}

        def add_linear(name: str, inputs: int, outputs: int) -> None:
            weights[f"{name}.weight"] = uniform(rng, inputs, inputs, outputs)
            weights[f"{name}.bias"] = uniform(rng, inputs, outputs)

        add_linear("readout.0", features, classes)
        for layer in range(1, layers + 1):
            for name, inputs in zip(_maps(layer), (features if layer == 1 else hidden, hidden), strict=True):
                add_linear(name, inputs, hidden)
                weights |= {f"{name}.scale": np.ones(hidden), f"{name}.shift": np.zeros(hidden)}
                statistics[name] = np.stack([np.zeros(hidden), np.ones(hidden)])
            add_linear(f"readout.{layer}", hidden, classes)
        function = activation_of(activation)
        return cls(weights, statistics, layers, aggregation, readout, function, float(eps), float(dropout))

    @property
    def widths(self) -> tuple[int, int]:
        return self.weights["readout.0.weight"].shape

    def logits(self, batch: Batch) -> Float[Any, "graphs classes"]:
        states = [batch.features]
        for layer in range(1, self.layers + 1):
            states.append(self._updated(states[-1], layer, batch))
        scores = [
            self._linear(batch.pooled(state, mean=self.readout == "mean"), f"readout.{depth}")
            for depth, state in enumerate(states)
        ]
        return batch.dropped(scores[0].__array_namespace__().stack(scores), self.dropout).sum(axis=0)

    def _updated(self, states: States, layer: int, batch: Batch) -> States:
        eps = self.weights["eps"][layer - 1] if "eps" in self.weights else self.eps
        states = (1 + eps) * states + self._aggregated(states, batch)
        for name in _maps(layer):
            normal = batch.standardised(self._linear(states, name), name)
            shifted = normal * self.weights[f"{name}.scale"] + self.weights[f"{name}.shift"]
            states = self.activation.function(shifted)
        return states

    def _aggregated(self, states: States, batch: Batch) -> States:
        if self.aggregation == "max":
            return batch.largest(states)
        if self.aggregation == "sum":
            return batch.gathered(states)
        degrees = batch.gathered(states.__array_namespace__().ones_like(states[:, :1]))
        return batch.gathered(states) / degrees.clip(1)

    def _linear(self, inputs: Float[Any, "rows inputs"], name: str) -> Float[Any, "rows outputs"]:
        return inputs @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]


def _maps(layer: int) -> tuple[str, str]:
    return f"layer.{layer}.first", f"layer.{layer}.second"
