"""The sigma at which randomized smoothing does best."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from uamp.certificates.smoothing.cohen import smooth
from uamp.graphs.dataset import Dataset
from uamp.models.model import Model

MOST_DOUBLINGS = 10


class Score(NamedTuple):
    mean_radius: float
    """Over the nodes that the model classifies correctly, with zero where the vote is wrong or abstains."""
    kept: float
    """The share of those nodes whose vote is right."""


def choose_sigma(
    model: Model,
    data: Dataset,
    nodes: Int[np.ndarray, " nodes"],
    *,
    start: float,
    least_kept: float,
    delta: float,
    draws: int,
    seed: int,
) -> float:
    """By `best_sigma` on the labels of `nodes`, which must not be those that are reported."""
    correct = nodes[model(data.graph, data.features)[nodes].argmax(axis=1) == data.labels[nodes]]

    def score(sigma: float) -> Score:
        vote = smooth(
            model, data.graph, data.features, sigma=sigma, delta=delta, draws=draws, seed=seed, nodes=correct
        )
        right = vote.label == data.labels[correct]
        return Score(float(np.mean(vote.radius * right)), float(right.mean()))

    return best_sigma(cache(score), start, least_kept) if len(correct) else start


def best_sigma(score: Callable[[float], Score], start: float, least_kept: float) -> float:
    """The largest mean radius among `start`, its doublings, and half a doubling either side of the best.

    The doubling ends where the vote keeps too few nodes. Without that limit the best sigma may be infinite:
    the vote then gives all nodes one class, and that class's radii grow with sigma.
    """
    sigmas = [start]
    while len(sigmas) <= MOST_DOUBLINGS and score(2 * sigmas[-1]).kept >= least_kept:
        sigmas.append(2 * sigmas[-1])
    coarse = max(sigmas, key=lambda sigma: score(sigma).mean_radius)
    beside = [sigma for sigma in (coarse / 2**0.5, coarse * 2**0.5) if score(sigma).kept >= least_kept]
    return max([coarse, *beside], key=lambda sigma: score(sigma).mean_radius)
