"""A model's error rate in draws of the noise, and a confidence bound on its mean."""

import math

import numpy as np
from jaxtyping import Float, Int
from scipy import optimize, special

from uamp.models.receptive.opaque_field import Field
from uamp.moments.sampling.sampler import samplers

ErrorRates = Float[np.ndarray, " draws"]
"""The share of misclassified nodes in each draw. Draws are independent; nodes within one are not."""

SAMPLING_SHARE = 0.05  # The share of delta for sampling: small, as more draws help only this part.
STAKES = 0.95 / 2 ** np.arange(8)  # Large stakes suit rates of low variance, and small ones high.


def error_rate(
    logits: Float[np.ndarray, "nodes draws classes"], labels: Int[np.ndarray, " nodes"]
) -> ErrorRates:
    return (logits.argmax(axis=-1) != labels[:, None]).mean(axis=0)


def noisy_error_rates(
    field: Field, labels: Int[np.ndarray, " nodes"], draws: int, rng: np.random.Generator
) -> ErrorRates:
    """The error rates of the field's nodes, whose labels are `labels`."""
    errors = np.zeros(draws)
    for rows, sampler in samplers(field, draws, ties=True):
        errors += np.concatenate([(x != labels[rows, None]).sum(axis=0) for x in sampler.labels(draws, rng)])
    return errors / len(labels)


def pay_for_sampling(rates: ErrorRates, delta: float) -> tuple[float, float]:
    """An upper confidence bound on the expected rate, and the part of delta that it leaves unspent."""
    return mean_upper_bound(rates, SAMPLING_SHARE * delta), (1 - SAMPLING_SHARE) * delta


def mean_upper_bound(rates: ErrorRates, delta: float) -> float:
    """With probability 1 - delta, the mean of independent, identical draws in [0, 1] is at most this.

    At the true mean, `prod(1 - stake + stake * (1 - rate) / (1 - mean))` has expectation 1, and it grows
    with the mean, so Markov's inequality applies. Unlike Hoeffding's bound, this gains from a low variance.
    """

    def excess(mean: float) -> float:
        log_products = np.log1p(STAKES[:, None] * (mean - rates) / (1 - mean)).sum(axis=1)
        return special.logsumexp(log_products) - math.log(len(STAKES) / delta)

    almost_one = 1 - 1e-12
    return optimize.brentq(excess, 0, almost_one) if excess(almost_one) > 0 else 1.0
