"""A bound on the test error under feature noise, from labels that the model never saw.

docs/methods/transductive.md has the proofs.
"""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy import stats

from uamp._util.checks import check_count, check_delta, finite_array
from uamp._util.frames import OneRow
from uamp.errors import UampError
from uamp.generalization.transductive.monte_carlo import ErrorRates, noisy_error_rates, pay_for_sampling
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model
from uamp.models.receptive.opaque_field import any_field
from uamp.noise.kinds import GivenNoise


def tail_bound(errors: int, held_out: int, test: int, delta: float) -> float:
    """The exact bound on the test error without noise, given `errors` misclassified held-out nodes.

    It takes the largest total of errors for which so few held-out ones have a probability above delta.
    """

    def implausible(wrong: int) -> bool:
        return bool(_error_cdf(wrong, held_out, test)[errors] <= delta)

    return bisect_right(range(errors + 1, errors + test + 1), False, key=implausible) / test


def shortfall_bound(errors: float, held_out: int, test: int, delta: float) -> float:
    """The bound where each node has an error probability, and the held-out ones sum to at most `errors`.

    The proof of `tail_bound` does not cover this case, so the mean below the quantile replaces the quantile.
    """

    def shortfall(wrong: int) -> float:
        """The mean of the lowest share delta of the held-out error counts."""
        return float((1 - _error_cdf(wrong, held_out, test)[:-1] / delta).clip(min=0).sum())

    if errors >= held_out:
        return 1.0
    wrong = bisect_right(range(held_out + test), errors, key=shortfall) - 1
    below, above = shortfall(wrong), shortfall(wrong + 1)
    total = wrong + (errors - below) / (above - below)
    return min(1.0, (total - errors) / test)


def _error_cdf(wrong: int, held_out: int, test: int) -> Float[np.ndarray, " held_out+1"]:
    """The probability that at most 0, 1, ... of the `wrong` nodes are held out."""
    # SciPy's logarithm is far faster than its `pmf` and `cdf`.
    log_pmf = stats.hypergeom.logpmf(np.arange(held_out + 1), held_out + test, wrong, held_out)
    return np.exp(log_pmf).cumsum()


Nodes = Int[np.ndarray, " selected"]


@dataclass(frozen=True)
class HoldoutBound(OneRow):
    """With probability 1 - delta, the test nodes' mean probability of an error is at most `bound`."""

    bound: float
    """The upper bound on the test error under noise."""
    held_out_error: float
    """The error under noise on the held-out nodes."""
    delta: float
    """The probability that the bound fails."""
    exact: bool
    """Whether no noise reaches the nodes, so that `bound` is the hypergeometric tail's."""


@dataclass(frozen=True, eq=False)
class HoldoutEvidence:
    """What the held-out nodes show, from which the bound follows at any delta."""

    rates: ErrorRates
    held_out: int
    test: int
    noiseless: bool

    def bound(self, delta: float) -> float:
        if self.noiseless:
            return tail_bound(round(self.rates[0] * self.held_out), self.held_out, self.test, delta)
        error, remaining = pay_for_sampling(self.rates, delta)
        return shortfall_bound(error * self.held_out, self.held_out, self.test, remaining)


def holdout_bound(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    labels: ArrayLike,
    *,
    held_out: ArrayLike,
    test: ArrayLike,
    delta: float = 0.05,
    draws: int = 10_000,
    seed: int = 0,
) -> HoldoutBound:
    """Bound the mean, over the `test` nodes, of the probability that the noisy model misclassifies them.

    `held_out` and `test` are node numbers or masks. They must be a uniformly random split of their union,
    and that split must have had no part in training or choosing the model. So training nodes belong in
    neither. `labels` has an entry for each node, and only the held-out ones are read.
    It takes any model, and returns a `HoldoutBound`.
    """
    check_delta(delta)
    check_count(draws, "draws", minimum=1)
    check_count(seed, "seed", minimum=0)
    model = as_classifier(model, graph, features)
    model.check_provable()
    if model.row_kind != "node":
        raise UampError("the hold-out bound is about nodes, and this model has no output for each node")
    held_out_nodes, test_nodes = _disjoint_nodes(held_out, test, graph)
    # A child stream, in case the same seed drew the split.
    (rng,) = np.random.default_rng(seed).spawn(1)
    evidence = holdout_evidence(model, graph, features, noise, labels, held_out_nodes, test_nodes, draws, rng)
    error = float(evidence.rates.mean())
    return HoldoutBound(evidence.bound(delta), error, delta, evidence.noiseless)


def holdout_evidence(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    labels: ArrayLike,
    held_out: Nodes,
    test: Nodes,
    draws: int,
    rng: np.random.Generator,
) -> HoldoutEvidence:
    # The exact bound needs every node to be plainly right or wrong, the test nodes too.
    noiseless = not any_field(model, graph, features, noise, np.union1d(held_out, test), cut=False).is_noisy
    known = _held_out_labels(labels, held_out, graph.num_nodes, model.num_classes)
    field = any_field(model, graph, features, noise, held_out, cut=False)
    rates = noisy_error_rates(field, known, 1 if noiseless else draws, rng)
    return HoldoutEvidence(rates, len(held_out), len(test), noiseless)


def _disjoint_nodes(held_out: ArrayLike, test: ArrayLike, graph: Graph) -> tuple[Nodes, Nodes]:
    first, second = _distinct_nodes(held_out, graph, "held_out"), _distinct_nodes(test, graph, "test")
    shared = np.intersect1d(first, second)
    if shared.size:
        raise UampError(f"held_out and test must not overlap, but both have node {shared[0]}")
    return first, second


def _distinct_nodes(nodes: ArrayLike | None, graph: Graph, name: str) -> Nodes:
    if nodes is None:
        raise UampError(f"{name} must be node numbers or a boolean mask, not None")
    try:
        ids, counts = np.unique(graph.select(nodes), return_counts=True)
    except UampError as error:
        raise UampError(f"{name}: {error}") from None
    if counts.max() > 1:
        raise UampError(f"{name} lists node {ids[counts.argmax()]} more than once")
    return ids


def _held_out_labels(
    labels: ArrayLike, held_out: Nodes, num_nodes: int, num_classes: int
) -> Int[np.ndarray, " held_out"]:
    given: np.ndarray = np.ma.asarray(labels, dtype=object)
    if given.shape != (num_nodes,):
        raise UampError(f"labels must have shape ({num_nodes},), one for each node, not {given.shape}")
    known = finite_array(given[held_out], "the held-out labels")
    invalid = ~np.isin(known, np.arange(num_classes))
    if invalid.any():
        raise UampError(
            f"held-out node {held_out[invalid][0]} has the label {known[invalid][0]:g}, "
            f"but the model's classes are 0 to {num_classes - 1}"
        )
    return known.astype(np.int64)
