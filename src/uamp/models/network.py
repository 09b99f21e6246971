"""What all models share: a stack of layers on one graph operator."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import pairwise, repeat
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float, Shaped
from numpy.typing import ArrayLike
from scipy import sparse

from uamp.activations import Activation
from uamp.checks import finite_array
from uamp.errors import UampError
from uamp.graph import Graph, check_graph
from uamp.models.steps import Layer, run, unroll

Result = TypeVar("Result", bound=Any)


@dataclass(frozen=True, eq=False)
class Network:
    """Layers `act(S^hops X W + b)`. Call it for the logits."""

    layers: tuple[Layer, ...]
    _: KW_ONLY
    normalize: bool = True
    self_loops: bool = True
    """These two are `GCNConv`'s `normalize` and `add_self_loops`."""
    feature_names: Sequence[str] | None = None
    class_names: Sequence[str] | None = None
    """Where uamp trained the model on files that had them."""
    unchecked_import: bool = False
    """It is our reading of a state dict, which was never compared with the model's own outputs."""

    def __post_init__(self) -> None:
        if self.hops == 0:
            raise UampError("a model needs at least one convolution")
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

    @property
    def hops(self) -> int:
        return sum(layer.hops for layer in self.layers)

    @property
    def num_features(self) -> int:
        return len(self.layers[0].weight)

    @property
    def num_classes(self) -> int:
        return len(self.layers[-1].bias)

    def operator(self, graph: Graph) -> sparse.csr_array:
        """It is kept with the graph, so that a later call for a few nodes does not pay for all."""
        kind = self.normalize, self.self_loops
        if kind not in graph.operators:
            normalised = partial(graph.normalised_adjacency, self_loops=self.self_loops)
            graph.operators[kind] = normalised() if self.normalize else graph.listed_adjacency()
        return graph.operators[kind]

    def marked(self, result: Result) -> Result:
        """`result`, saying whether it is about an unchecked import."""
        return replace(result, unchecked_import=self.unchecked_import)

    def describe(self) -> str:
        lines = []
        for layer in self.layers:
            kind = {0: "linear", 1: "convolution"}.get(layer.hops, f"convolution of {layer.hops} hops,")
            then = f", {layer.activation.name}" if layer.activation else ""
            lines.append(f"{kind} {len(layer.weight)} -> {len(layer.bias)}{then}")
        return "\n".join([*lines, self.describe_operator()])

    def describe_operator(self) -> str:
        weights = "normalised by the degrees" if self.normalize else "as listed, not normalised"
        return f"edges {weights}; {'' if self.self_loops else 'no '}self-loops added"

    def check_features(self, graph: Graph, features: ArrayLike) -> Float[np.ndarray, "nodes features"]:
        return finite_array(self.shaped_features(graph, features), "features")

    def shaped_features(self, graph: Graph, features: ArrayLike) -> Shaped[np.ndarray, "nodes features"]:
        """An array is neither copied nor read."""
        check_graph(graph)
        array = (
            np.asarray(features)
            if type(features) in (np.ndarray, np.memmap)
            else finite_array(features, "features")
        )
        nodes, inputs = graph.num_nodes, self.num_features
        if array.shape != (nodes, inputs):
            raise UampError(
                f"features have shape {array.shape}, but the graph has {nodes} nodes "
                f"and the model takes {inputs} features"
            )
        return array

    def __call__(self, graph: Graph, features: ArrayLike) -> Float[np.ndarray, "nodes classes"]:
        checked = self.check_features(graph, features)
        return run(unroll(self.layers, repeat(self.operator(graph))), checked)


def check_model(model: object) -> None:
    if not isinstance(model, Network):
        raise UampError(
            f"model must be a uamp.GCN or uamp.SGC, not a {type(model).__name__}; "
            "uamp.load_model converts one of PyTorch Geometric"
        )


def checked_layer(
    weight: ArrayLike, bias: ArrayLike | None, activation: Activation | None, hops: int, name: str
) -> Layer:
    matrix = finite_array(weight, f"the weight of {name}")
    vector = np.zeros(matrix.shape[-1:]) if bias is None else finite_array(bias, f"the bias of {name}")
    return Layer(matrix, vector, activation, hops)
