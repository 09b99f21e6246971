"""Training on batches of graphs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Int

from uamp.graphs.graph_dataset import GraphDataset
from uamp.models.graph_level.classifier import Classifier
from uamp.models.graph_level.padded import PADDING, Padded, Padding, Training
from uamp.models.training.loop import Fit, Scalar, Step

MOMENTUM = 0.1  # Of the batch norms' running statistics.


def after_each_epoch(
    model: Classifier,
    data: GraphDataset,
    learning_rate: float,
    batch_size: int,
    halve_every: int | None,
    seed: int,
) -> Iterator[Classifier]:
    """Adam on the cross-entropy, without end. The batches of an epoch are equal in size to within one."""
    rng, prepared = np.random.default_rng(seed), model.prepared(data)
    pad = Padding.of(prepared, min(batch_size, len(data)))
    fit = Fit(_cross_entropy, model, _adam, np.float32(learning_rate))
    for epoch in count():
        # An array, so that a new rate needs no new compilation.
        fit.learning_rate = np.float32(learning_rate * (0.5 ** (epoch // halve_every) if halve_every else 1))
        for graphs in np.array_split(rng.permutation(len(data)), -(-len(data) // batch_size)):
            fit.run(1, pad(prepared[graphs]), np.int32(rng.integers(2**31)))
        yield fit.result()


def _adam(learning_rate: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """On one vector, because passing a hundred small arrays costs as much as a step."""
    return optax.flatten(optax.adam(learning_rate))


def _cross_entropy(
    model: Classifier, step: Step, padded: Padded, seed: Int[Array, ""]
) -> tuple[Scalar, Classifier]:
    batch = Training(padded, jax.random.key(seed))
    losses = optax.softmax_cross_entropy_with_integer_labels(model.logits(batch), padded.labels.clip(0))
    statistics = optax.incremental_update(batch.seen, model.statistics, MOMENTUM)
    return jnp.mean(losses, where=padded.labels != PADDING), replace(model, statistics=statistics)
