"""Choose the PAC-Bayes posterior, by descent on a smooth stand-in for the bound. This proves nothing."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from uamp._util.devices import on_device
from uamp.graphs.graph import Graph
from uamp.models.architectures.layers import Network
from uamp.models.training.loop import Fit, Scalar, Step, as_float32, as_float64
from uamp.models.training.node_classifier import LabelledGraph, TrainableNetwork

EPOCHS = 500
SCHEDULE = optax.cosine_decay_schedule(0.03, EPOCHS)


class _Posterior(eqx.Module):
    shift: Float[Array, " parameters"]
    """The offset from the prior's mean, in standard deviations, so one learning rate suits every std."""

    def network(self, prior: TrainableNetwork, std: Scalar, jitter: Array | float = 0.0) -> TrainableNetwork:
        centre, to_network = ravel_pytree(prior)
        return to_network(centre + std * (self.shift + jitter))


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

    KL is from N(prior, std^2 I).
    """
    data = LabelledGraph(prior, graph, features, labels, nodes)
    with on_device(double=False):
        centre, scale, price = as_float32((TrainableNetwork(prior), std, cost))
        fit = Fit(_soft_bound, _Posterior(jnp.zeros_like(ravel_pytree(centre)[0])), optax.adabelief, SCHEDULE)
        fit.run(EPOCHS, data, centre, scale, price, jax.random.key(seed))
        mean = eqx.filter_jit(_Posterior.network)(as_float32(fit.result()), centre, scale)
    return replace(prior, layers=as_float64(mean).layers)


def _soft_bound(
    posterior: _Posterior,
    step: Step,
    data: LabelledGraph,
    prior: TrainableNetwork,
    std: Scalar,
    cost: Scalar,
    key: PRNGKeyArray,
) -> tuple[Scalar, _Posterior]:
    shift = posterior.shift
    jitter = jax.random.normal(jax.random.fold_in(key, step), shift.shape, shift.dtype)
    soft_errors = 1 - jnp.exp(-data.cross_entropies(posterior.network(prior, std, jitter)))
    return soft_errors.mean() + jnp.sqrt((shift @ shift / 2 + cost) / (2 * len(soft_errors))), posterior
