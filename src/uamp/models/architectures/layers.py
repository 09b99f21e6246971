"""What GCN and SGC share: a stack of layers on one graph operator."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import sparse

from uamp._util.checks import finite_array
from uamp.activations.base import Activation
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.form.dag import Form
from uamp.models.form.operations import Aggregate, Bias, Entrywise, LinearMap, Operation
from uamp.models.model import Model


@dataclass(frozen=True, eq=False)
class Layer:
    """`activation(S^hops X weight + bias)`: a convolution at one hop, a linear layer at none."""

    weight: Float[Any, "inputs outputs"]
    bias: Float[Any, " outputs"]
    activation: Activation | None
    hops: int = 1

    @property
    def lipschitz(self) -> float:
        """The L2 constant of the weight and the activation, without the graph."""
        return float(np.linalg.norm(self.weight, 2)) * (self.activation.lipschitz if self.activation else 1)


@dataclass(frozen=True, eq=False, repr=False)
class Network(Model):
    """Layers `act(S^hops X W + b)`."""

    layers: tuple[Layer, ...]
    _: KW_ONLY
    normalize: bool = True
    self_loops: bool = True
    """These two are `GCNConv`'s `normalize` and `add_self_loops`."""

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

    def mapped(self, weight: Float[np.ndarray, "outputs new"], bias: Float[np.ndarray, " new"]) -> "Network":
        return replace(self, layers=(*self.layers, Layer(weight, bias, None, hops=0)))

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

    def form_on(self, graph: Graph) -> Form:
        return layered_form(self.layers, repeat(self.operator(graph)))


def layered_form(layers: Iterable[Layer], operators: Iterable[Any]) -> Form:
    """Each hop takes the next of `operators`."""
    remaining = iter(operators)
    chain: list[Operation] = []
    for layer in layers:
        hops, linear = [Aggregate(next(remaining)) for _ in range(layer.hops)], LinearMap(layer.weight)
        inputs, outputs = layer.weight.shape
        # S and W commute, and aggregation is cheaper on the narrower side.
        chain += [linear, *hops] if outputs < inputs else [*hops, linear]
        chain.append(Bias(layer.bias))
        if layer.activation is not None:
            chain.append(Entrywise(layer.activation))
    return Form.chain(chain)


def checked_layer(
    weight: ArrayLike, bias: ArrayLike | None, activation: Activation | None, hops: int, name: str
) -> Layer:
    matrix = finite_array(weight, f"the weight of {name}")
    vector = np.zeros(matrix.shape[-1:]) if bias is None else finite_array(bias, f"the bias of {name}")
    return Layer(matrix, vector, activation, hops)
