"""Models with random weights, to train from."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from uamp.models.architectures.gcn import GCN
from uamp.models.architectures.sgc import SGC


def initial_gcn(widths: Sequence[int], activation: str, *, seed: int) -> GCN:
    """Convolutions between consecutive `widths`, with weights from N(0, 1 / fan-in) and zero biases."""
    rng = np.random.default_rng(seed)
    weights = [(rng.normal(0, inputs**-0.5, (inputs, outputs)), None) for inputs, outputs in pairwise(widths)]
    return GCN.from_weights(weights, activation)


def initial_sgc(features: int, classes: int, *, hops: int, activation: str | None, seed: int) -> SGC:
    """An SGC that starts like a single convolution."""
    (layer,) = initial_gcn([features, classes], "relu", seed=seed).layers
    return SGC.from_weights(layer.weight, hops=hops, activation=activation)
