"""Transductive PAC-Bayes, after Begin, Germain, Laviolette and Roy (2014).

docs/methods/transductive.md has the proof.
"""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import optimize, special, stats

from uamp.generalization.transductive.monte_carlo import ErrorRates, pay_for_sampling


@dataclass(frozen=True, eq=False)
class PacBayesEvidence:
    """A posterior's held-out error rates, and its KL divergence from one of `priors` candidate priors."""

    rates: ErrorRates
    kl: float
    priors: int
    held_out: int
    test: int

    def bound(self, delta: float) -> float:
        error, remaining = pay_for_sampling(self.rates, delta)
        return pac_bayes_bound(error, self.kl, self.held_out, self.test, remaining / self.priors)


def pac_bayes_bound(error: float, kl: float, held_out: int, test: int, delta: float) -> float:
    """The largest test error whose `split_divergence` from the held-out `error` is within the budget."""
    budget = kl + split_cost(held_out, test, delta)

    def excess(test_error: float) -> float:
        return split_divergence(error, test_error, held_out, test) - budget

    return optimize.brentq(excess, error, 1) if excess(1) > 0 else 1.0


def split_divergence(held_out_error: float, test_error: float, held_out: int, test: int) -> float:
    """`m kl(a, p) + u kl(b, p)`, for m nodes with the error a and u with b, which pool to p."""
    sizes, errors = np.array([held_out, test]), np.array([held_out_error, test_error])
    outcomes = np.stack([errors, 1 - errors])
    pooled = outcomes @ sizes / sizes.sum()
    return float(special.rel_entr(outcomes, pooled[:, None]).sum(axis=0) @ sizes)


def split_cost(held_out: int, test: int, delta: float) -> float:
    """`log(I / delta)`, where I is the largest `E exp(split_divergence)` of any fixed classifier."""
    moments = np.convolve(_binomial_peaks(held_out), _binomial_peaks(test)) / _binomial_peaks(held_out + test)
    return math.log(moments.max() / delta)


def _binomial_peaks(trials: int) -> Float[np.ndarray, " trials+1"]:
    """For each k, the probability of k successes at the rate k / trials."""
    successes = np.arange(trials + 1)
    return stats.binom.pmf(successes, trials, successes / trials)
