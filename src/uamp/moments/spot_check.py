"""A quick test of an expansion against sampling, on a few nodes. An expansion does not know its error."""

from typing import NamedTuple

import numpy as np

from uamp._util.arithmetic import ratio
from uamp._util.gaussian import clipped_root
from uamp.graphs.graph import Graph
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model
from uamp.moments.propagation import propagate
from uamp.moments.result import Moments
from uamp.moments.sampling.method import Sampling
from uamp.noise.kinds import GivenNoise

NODES, DRAWS = 16, 4000
FAR_OFF = 0.1  # The sampling's own error is about 0.03.


class SpotCheck(NamedTuple):
    nodes: int
    error: float
    """The upper quartile of the nodes' errors. A node's error is the L2 error of its logits' means and
    standard deviations, divided by the L2 norm of the sampled standard deviations."""

    @property
    def far_off(self) -> bool:
        return self.error > FAR_OFF


def spot_check(
    model: Model, graph: Graph, features: GivenFeatures, noise: GivenNoise, moments: Moments
) -> SpotCheck:
    rows = np.random.default_rng(0).permutation(len(moments.nodes))[:NODES]
    sampler = Sampling(draws=DRAWS)
    sampled = propagate(model, graph, features, noise, method=sampler, nodes=moments.nodes[rows])
    std = clipped_root(sampled.variance)
    gaps = np.hstack([moments.mean[rows] - sampled.mean, clipped_root(moments.variance[rows]) - std])
    # Without noise, the error of the Gaussian expectations is the only scale.
    scale = np.linalg.norm(std, axis=1) + 1e-6 * np.linalg.norm(sampled.mean, axis=1)
    errors = ratio(np.linalg.norm(gaps, axis=1), scale)
    return SpotCheck(len(rows), float(np.quantile(errors, 0.75, method="higher")))
