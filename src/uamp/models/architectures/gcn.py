"""The graph convolutional network."""

from collections.abc import Iterable
from typing import Self, final

from numpy.typing import ArrayLike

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
