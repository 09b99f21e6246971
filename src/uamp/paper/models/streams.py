"""The authors' splits and initial weights, from their JAX keys."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import jax
import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray

from uamp._util.devices import on_device
from uamp.datasets.splits import checked_split
from uamp.models.architectures.gcn import GCN, SGC

ROOT_SEED = 26216
ACTIVATION_ORDER = ["relu", "tanh", "gelu", "sigmoid"]  # Each takes the next key of a chain.


def paper_split(num_nodes: int, training_share: float) -> Bool[np.ndarray, " nodes"]:
    return checked_split(_bernoulli(num_nodes, training_share), training_share)


def second_draw_size(training: Bool[np.ndarray, " nodes"]) -> int:
    """The published chi of a real graph: the split is drawn again, at the share that it realised."""
    return int(_bernoulli(len(training), float(training.mean())).sum())


def paper_gcn(widths: Sequence[int], activation: str, *, synthetic: bool) -> GCN:
    with _root_key() as root:
        key = root if synthetic else jax.random.split(root, 3)[0]
        for _ in range(ACTIVATION_ORDER.index(activation) + 1):
            key, model_key = jax.random.split(key)
        layers = zip(jax.random.split(model_key, len(widths) - 1), pairwise(widths), strict=True)
        return GCN.from_weights([(_weight(key, *shape), None) for key, shape in layers], activation)


def paper_sgc(features: int, classes: int, *, hops: int, activation: str | None) -> SGC:
    with _root_key() as root:
        weight = _weight(jax.random.split(root, 3)[1], features, classes)
    return SGC.from_weights(weight, hops=hops, activation=activation)


@contextmanager
def _root_key() -> Iterator[PRNGKeyArray]:
    """The root key, with the precision and the generator's layout fixed, because both change the draws."""
    with on_device(double=False), jax.threefry_partitionable(True):
        yield jax.random.key(ROOT_SEED, impl="threefry2x32")


def _bernoulli(num_nodes: int, share: float) -> Bool[np.ndarray, " nodes"]:
    with _root_key() as root:
        return np.asarray(jax.random.bernoulli(jax.random.split(root, 3)[2], share, (num_nodes,)))


def _weight(key: PRNGKeyArray, inputs: int, outputs: int) -> Float[np.ndarray, "inputs outputs"]:
    return np.asarray(jax.random.normal(key, (outputs, inputs)) / np.sqrt(inputs)).T
