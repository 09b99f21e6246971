"""The simple graph convolution (Wu et al., 2019)."""

from typing import Self, final

from numpy.typing import ArrayLike

from uamp._util.checks import check_count
from uamp.activations import activation_of
from uamp.activations.base import Activation
from uamp.models.architectures.layers import Network, checked_layer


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
