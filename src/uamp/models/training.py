"""Full-batch training of a node classifier, on JAX."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, repeat

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree
from numpy.typing import ArrayLike

from uamp.devices import on_device
from uamp.errors import UampError
from uamp.graph import Graph
from uamp.models.gcn import GCN
from uamp.models.network import Network
from uamp.models.operator import Operator
from uamp.models.optimiser import Epoch, minimise
from uamp.models.sgc import SGC
from uamp.models.steps import Layer, run, unroll

POSTERIOR_EPOCHS = 500
POSTERIOR_SCHEDULE = optax.cosine_decay_schedule(0.03, POSTERIOR_EPOCHS)

jax.tree_util.register_dataclass(Layer, data_fields=["weight", "bias"], meta_fields=["activation", "hops"])


class _Batch(eqx.Module):
    """The whole graph, and the labels of the nodes to train on."""

    operator: Operator
    inputs: Float[Array, "nodes features"]
    nodes: Int[np.ndarray, " training"]
    labels: Int[np.ndarray, " training"]

    def __init__(
        self,
        model: Network,
        graph: Graph,
        features: ArrayLike,
        labels: Int[np.ndarray, " nodes"],
        nodes: Int[np.ndarray, " training"],
    ) -> None:
        self.inputs = as_float32(model.check_features(graph, features))
        self.operator = Operator.of(model.operator(graph))
        self.nodes, self.labels = nodes, labels[nodes]

    def cross_entropies(self, layers: Sequence[Layer]) -> Float[Array, " training"]:
        logits = run(unroll(layers, repeat(self.operator)), self.inputs)
        return optax.softmax_cross_entropy_with_integer_labels(logits[self.nodes], self.labels)


def initial_gcn(widths: Sequence[int], activation: str, *, seed: int) -> GCN:
    """Convolutions between consecutive `widths`, with weights from N(0, 1 / fan-in) and zero biases."""
    rng = np.random.default_rng(seed)
    weights = [(rng.normal(0, inputs**-0.5, (inputs, outputs)), None) for inputs, outputs in pairwise(widths)]
    return GCN.from_weights(weights, activation)


def initial_sgc(features: int, classes: int, *, hops: int, activation: str | None, seed: int) -> SGC:
    """An SGC that starts like a single convolution."""
    (layer,) = initial_gcn([features, classes], "relu", seed=seed).layers
    return SGC.from_weights(layer.weight, hops=hops, activation=activation)


def train(
    model: Network,
    graph: Graph,
    features: ArrayLike,
    labels: Int[np.ndarray, " nodes"],
    training_nodes: Bool[np.ndarray, " nodes"],
    *,
    epochs: int,
    learning_rate: float,
) -> Network:
    """Minimise the cross-entropy of the training nodes with AdaBelief, in float32."""
    with on_device(double=False):
        batch = _Batch(model, graph, features, labels, np.flatnonzero(training_nodes))
        layers = minimise(_cross_entropy, as_float32(model.layers), (batch,), learning_rate, epochs)
    check_converged(layers, learning_rate)
    return replace(model, layers=as_float64(layers))


def train_posterior(
    prior: Network,
    graph: Graph,
    features: ArrayLike,
    labels: Int[np.ndarray, " nodes"],
    nodes: Int[np.ndarray, " training"],
    *,
    std: float,
    cost: float,
    seed: int,
) -> Network:
    """The mean of N(mean, std^2 I) that minimises `soft error + sqrt((KL + cost) / (2 len(nodes)))`.

    KL is from N(prior, std^2 I). This is a smooth stand-in for a PAC-Bayes bound, and proves nothing.
    """
    with on_device(double=False):
        batch, key = _Batch(prior, graph, features, labels, nodes), jax.random.key(seed)
        posteriors = _Posteriors(as_float32(prior.layers), as_float32(std))
        unshifted = jnp.zeros_like(ravel_pytree(posteriors.prior)[0])
        given = batch, posteriors, as_float32(cost), key
        shift = minimise(_soft_bound, unshifted, given, POSTERIOR_SCHEDULE, POSTERIOR_EPOCHS)
        layers = eqx.filter_jit(_Posteriors.mean)(posteriors, shift)
    return replace(prior, layers=as_float64(layers))


def accuracies(
    model: Network,
    graph: Graph,
    features: ArrayLike,
    labels: Int[np.ndarray, " nodes"],
    training_nodes: Bool[np.ndarray, " nodes"],
) -> dict[str, float]:
    correct = model(graph, features).argmax(axis=1) == labels
    return {
        "test_accuracy": correct[~training_nodes].mean(),
        "train_accuracy": correct[training_nodes].mean(),
    }


def as_float32(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), tree)


def as_float64(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda array: np.asarray(array, np.float64), tree)


def check_converged(tree: PyTree, learning_rate: float) -> None:
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(tree)):
        raise UampError(f"training diverged at the learning rate {learning_rate:g}: lower it")


def _cross_entropy(layers: Sequence[Layer], epoch: Epoch, batch: _Batch) -> Float[Array, ""]:
    return batch.cross_entropies(layers).mean()


class _Posteriors(eqx.Module):
    """Gaussians around a prior. Their shift is in units of `std`, so one learning rate suits every width."""

    prior: Sequence[Layer]
    std: Float[Array, ""]

    def mean(self, shift: Float[Array, " parameters"]) -> Sequence[Layer]:
        centre, to_layers = ravel_pytree(self.prior)
        return to_layers(centre + self.std * shift)


def _soft_bound(
    shift: Float[Array, " parameters"],
    epoch: Epoch,
    batch: _Batch,
    posteriors: _Posteriors,
    cost: Float[Array, ""],
    key: PRNGKeyArray,
) -> Float[Array, ""]:
    jitter = jax.random.normal(jax.random.fold_in(key, epoch), shift.shape, shift.dtype)
    soft_errors = 1 - jnp.exp(-batch.cross_entropies(posteriors.mean(shift + jitter)))
    return soft_errors.mean() + jnp.sqrt((shift @ shift / 2 + cost) / (2 * len(soft_errors)))
