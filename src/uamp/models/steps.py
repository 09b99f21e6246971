"""A network as a flat list of elementary steps, which every analysis walks in its own way.

Steps act on NumPy or JAX arrays with the nodes first and the channels last.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from uamp.activations import Activation

Signal = Float[Any, "nodes *batch channels"]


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


@dataclass(frozen=True, eq=False)
class Aggregate:
    operator: Any
    """Anything that multiplies a matrix with `@`: S, or the rows and columns of it that matter."""

    def __call__(self, x: Signal) -> Signal:
        gathered = self.operator @ x.reshape(len(x), x.size // len(x))
        return gathered.reshape(len(gathered), *x.shape[1:])


@dataclass(frozen=True, eq=False)
class Mix:
    weight: Float[Any, "inputs outputs"]

    def __call__(self, x: Signal) -> Signal:
        inputs, outputs = self.weight.shape
        return (x.reshape(-1, inputs) @ self.weight).reshape(*x.shape[:-1], outputs)


@dataclass(frozen=True, eq=False)
class Shift:
    bias: Float[Any, " channels"]

    def __call__(self, x: Signal) -> Signal:
        return x + self.bias


@dataclass(frozen=True, eq=False)
class Activate:
    activation: Activation

    def __call__(self, x: Signal) -> Signal:
        return self.activation.function(x)


Step = Aggregate | Mix | Shift | Activate


def unroll(layers: Sequence[Layer], operators: Iterable[Any]) -> list[Step]:
    """The steps of `layers`, taking the next of `operators` for each hop."""
    remaining = iter(operators)
    steps: list[Step] = []
    for layer in layers:
        hops = [Aggregate(next(remaining)) for _ in range(layer.hops)]
        inputs, outputs = layer.weight.shape
        # S and W commute, and aggregation is cheaper on the narrower side.
        steps += [Mix(layer.weight), *hops] if outputs < inputs else [*hops, Mix(layer.weight)]
        steps.append(Shift(layer.bias))
        if layer.activation is not None:
            steps.append(Activate(layer.activation))
    return steps


def transposed(step: Step) -> Step:
    """What a hop or a weight does to a gradient."""
    assert isinstance(step, Aggregate | Mix)
    return Aggregate(step.operator.T) if isinstance(step, Aggregate) else Mix(step.weight.T)


def run(steps: Iterable[Step], x: Signal) -> Signal:
    for step in steps:
        x = step(x)
    return x
