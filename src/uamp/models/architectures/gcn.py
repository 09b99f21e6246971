"""uamp's own models: the graph convolutional network, and the simple graph convolution (Wu et al., 2019)."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike

from uamp._util.checks import check_count
from uamp.activations import activation_of
from uamp.activations.base import Activation
from uamp.errors import UampError
from uamp.models.architectures.layers import Network, checked_layer


@final
class GCN(Network):
    """A stack of layers `act(S X W + b)`. Build one with `from_weights`; call it for the logits.

    By default, S is the normalised adjacency of PyTorch Geometric's `GCNConv`. Messages flow from source to
    target, degrees are in-degrees, and repeated edges add up. A node without a listed self-loop gets one of
    weight 1, and a node with several keeps the last. A degree of zero gives a zero row, and a negative one
    is refused.
    """

    @classmethod
    def from_weights(
        cls, weights: Iterable[tuple[ArrayLike, ArrayLike | None]], activation: str | Activation = "relu"
    ) -> Self:
        """A GCN with one convolution for each pair (weight, bias).

        Args:
            weights: each weight is (in, out), the transpose of `GCNConv`'s `lin.weight`. A bias may be None.
            activation: `relu`, `gelu` (the exact one), `gelu_tanh`, `tanh`, `sigmoid`, `leaky_relu` (with
                slope 0.01), `elu`, `silu` or `softplus`. It follows every convolution but the last.
        """
        hidden_activation = activation_of(activation)
        pairs = list(weights)
        layers = []
        for index, pair in enumerate(pairs):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise UampError(f"layer {index} must be a pair (weight, bias), with None for no bias")
            last = index == len(pairs) - 1
            layers.append(
                checked_layer(pair[0], pair[1], None if last else hidden_activation, 1, f"layer {index}")
            )
        return cls(tuple(layers))


@final
class SGC(Network):
    """A simple graph convolution `S^hops X W + b`, or an activation of that. Build one with `from_weights`.

    S is as in `GCN`, and every call that takes a GCN takes an SGC too.
    """

    @classmethod
    def from_weights(
        cls,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        hops: int,
        activation: str | Activation | None = None,
    ) -> Self:
        """`weight` is (features, classes). `activation` is None, or a name as in `GCN.from_weights`."""
        check_count(hops, "hops", minimum=1)
        output_activation = None if activation is None else activation_of(activation)
        return cls((checked_layer(weight, bias, output_activation, int(hops), "the SGC"),))


def initial_gcn(widths: Sequence[int], activation: str, *, seed: int) -> GCN:
    """Convolutions between consecutive `widths`, with weights from N(0, 1 / fan-in) and zero biases."""
    rng = np.random.default_rng(seed)
    weights = [(rng.normal(0, inputs**-0.5, (inputs, outputs)), None) for inputs, outputs in pairwise(widths)]
    return GCN.from_weights(weights, activation)


def initial_sgc(features: int, classes: int, *, hops: int, activation: str | None, seed: int) -> SGC:
    """An SGC that starts like a single convolution."""
    (layer,) = initial_gcn([features, classes], "relu", seed=seed).layers
    return SGC.from_weights(layer.weight, hops=hops, activation=activation)
