"""Each node's cross-entropy under noise, as a distribution, and how fast it can change."""

import numpy as np
from jaxtyping import Float
from scipy import special
from scipy.spatial.distance import pdist

from uamp.graphs.dataset import Dataset
from uamp.models.architectures.gcn import SGC
from uamp.models.form.evaluation import evaluate
from uamp.models.model import Model
from uamp.noise.distribution import NoiseDistribution

ENTRIES_AT_ONCE = 2**22

Losses = Float[np.ndarray, "nodes draws"]
"""Sorted within each row, so that W1 between two nodes is the mean difference of their rows."""


def draw_losses(
    model: Model, data: Dataset, noise: NoiseDistribution, draws: int, rng: np.random.Generator
) -> Losses:
    nodes = np.arange(data.graph.num_nodes)
    form = model.form_on(data.graph)
    batch = max(1, ENTRIES_AT_ONCE // data.features.size)
    losses = [
        -special.log_softmax(evaluate(form, data.features[:, None] + drawn), axis=-1)[nodes, :, data.labels]
        for drawn in noise.batches(rng, draws, batch)
    ]
    return np.sort(np.concatenate(losses, axis=1))


def largest_w1(first: Losses, second: Losses) -> float:
    """The largest W1 between a node of `first` and one of `second`."""
    means = second.mean(axis=1)
    spreads = np.abs(second - means[:, None]).mean(axis=1)
    # W1 is at least the gap between the means, and at most that plus both spreads: few pairs can win.
    largest = max(first.mean(axis=1).max() - means.min(), means.max() - first.mean(axis=1).min())
    for row in first:
        mean = row.mean()
        contenders = second[np.abs(means - mean) + spreads + np.abs(row - mean).mean() > largest]
        largest = np.abs(contenders - row).mean(axis=1).max(initial=largest)
    return float(largest)


def output_lipschitz(model: SGC) -> float:
    """Theorem 3's C_L: no two nodes' outputs are further apart in W_p than this times their FCD_p."""
    (layer,) = model.layers
    return layer.lipschitz


def loss_lipschitz(model: SGC) -> float:
    """Proposition 4's C: the Lipschitz constant of the loss in FCD_p, between nodes of the same label.

    The loss's gradient in the logits is an average of vectors `e_a - e_label`, so its gradient in the
    features is one of `W (e_a - e_label)`. An activation rescales each of the two columns by its slope.
    """
    (layer,) = model.layers
    if layer.activation is None:
        return float(pdist(layer.weight.T).max())
    return layer.activation.lipschitz * float(np.sort(np.linalg.norm(layer.weight, axis=0))[-2:].sum())
