"""The graph convolutional network."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import sparse

from uamp.activations import activation_named
from uamp.checks import UampError, finite_array
from uamp.graph import Graph
from uamp.models.steps import Layer, run, unroll


@dataclass(frozen=True, eq=False)
class GCN:
    """A stack of layers `act(S X W + b)`. Build one with `from_weights`; call it for the logits."""

    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        if self.hops == 0:
            raise UampError("a GCN needs at least one convolution")
        for index, layer in enumerate(self.layers):
            if layer.weight.ndim != 2 or layer.weight.size == 0 or layer.bias.shape != layer.weight.shape[1:]:
                raise UampError(
                    f"layer {index} needs a weight of shape (in, out) and a bias of shape (out,), "
                    f"not {layer.weight.shape} and {layer.bias.shape}"
                )
        for index, (layer, following) in enumerate(pairwise(self.layers)):
            if len(layer.bias) != len(following.weight):
                raise UampError(
                    f"layer {index} gives {len(layer.bias)} channels, but layer {index + 1} takes "
                    f"{len(following.weight)}; weights have shape (in, out)"
                )

    @classmethod
    def from_weights(
        cls, weights: Iterable[tuple[ArrayLike, ArrayLike | None]], activation: str = "relu"
    ) -> Self:
        """One convolution for each (weight, bias), with weights as (in, out) and None for no bias.

        The activation (relu, gelu, tanh or sigmoid) follows every convolution but the last.
        """
        hidden_activation = activation_named(activation)
        pairs = list(weights)
        layers = []
        for index, pair in enumerate(pairs):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise UampError(f"layer {index} must be a pair (weight, bias), with None for no bias")
            weight = finite_array(pair[0], f"the weight of layer {index}")
            bias = np.zeros(weight.shape[-1:]) if pair[1] is None else pair[1]
            bias = finite_array(bias, f"the bias of layer {index}")
            layers.append(Layer(weight, bias, hidden_activation if index < len(pairs) - 1 else None))
        return cls(tuple(layers))

    @property
    def hops(self) -> int:
        return sum(layer.hops for layer in self.layers)

    @property
    def num_classes(self) -> int:
        return len(self.layers[-1].bias)

    def operator(self, graph: Graph) -> sparse.csr_array:
        """`S = D^-1/2 (A + loops) D^-1/2` with in-degrees D, as in PyTorch Geometric's `GCNConv`."""
        looped = graph.adjacency() + sparse.diags_array(graph.loop_weights())
        degrees = looped.sum(axis=1)
        if (degrees < 0).any():
            node = degrees.argmin()
            raise UampError(
                f"the edge weights give node {node} the degree {degrees[node]:g}, "
                "and a negative degree cannot be normalised"
            )
        scale = sparse.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5)
        return sparse.csr_array(scale @ looped @ scale).sorted_indices()

    def check_features(self, graph: Graph, features: ArrayLike) -> Float[np.ndarray, "nodes features"]:
        if not isinstance(graph, Graph):
            raise UampError(f"graph must come from uamp.Graph.from_edges, not be a {type(graph).__name__}")
        array = finite_array(features, "features")
        nodes, inputs = graph.num_nodes, len(self.layers[0].weight)
        if array.shape != (nodes, inputs):
            raise UampError(
                f"features have shape {array.shape}, but the graph has {nodes} nodes "
                f"and the model takes {inputs} features"
            )
        return array

    def __call__(self, graph: Graph, features: ArrayLike) -> Float[np.ndarray, "nodes classes"]:
        checked = self.check_features(graph, features)
        return run(unroll(self.layers, repeat(self.operator(graph))), checked)
