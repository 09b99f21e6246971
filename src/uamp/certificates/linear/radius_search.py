"""Which eps to build each node's next bound for. Every try is sound on its own; this only picks them."""

import numpy as np
from jaxtyping import Bool, Int

from uamp._util.arithmetic import ratio
from uamp.models.receptive.subgraphs import PerTarget

TOLERANCE = 0.01
TRIES_AT_ZERO = 4
LEAST_TRIES = 4  # The lines improve from try to try, so an early agreement is not final.
SECANT_TRIES = 8  # After these, bisection takes over.
MOST_TRIES = 28
LARGEST_EPS = 1e100
_GROWTH = 16.0  # The most that eps grows in one try.


class RadiusSearch:
    """A bound that was built for eps gives a radius, and proves the smaller of the two.

    That radius shrinks as eps grows, and the search looks for the eps at which they meet. It starts at 0,
    where the noise alone counts.
    """

    def __init__(self, targets: int) -> None:
        self.tries = 0
        self.eps, self.proved, self.failed = np.zeros(targets), np.zeros(targets), np.full(targets, np.inf)
        self._last = np.zeros((2, targets))

    def record(self, targets: Int[np.ndarray, " targets"], radius: PerTarget) -> Bool[np.ndarray, " targets"]:
        """Take a try's results, and set `eps` to the next. True for the targets that need another try."""
        self.tries += 1
        eps = self.eps[targets]
        proved = self.proved[targets] = np.maximum(self.proved[targets], np.minimum(eps, radius))
        failed = self.failed[targets] = np.where(radius < eps, eps, self.failed[targets])
        apart = ~np.isclose(radius, eps, rtol=TOLERANCE, atol=0)
        if self.tries < SECANT_TRIES:
            following = _secant(eps, radius, *self._last[:, targets])
            unfinished = apart | (self.tries < LEAST_TRIES)
        else:
            following = _bisect(proved, failed, gallop=min(2 ** (self.tries - SECANT_TRIES + 1), 128))
            unfinished = apart & (failed > (1 + TOLERANCE) * proved)
        self._last[:, targets] = eps, radius
        self.eps[targets] = np.where(eps > 0, following, first_guess(radius)).clip(0, LARGEST_EPS)
        return np.where(eps > 0, unfinished, (radius > 0) | (self.tries < TRIES_AT_ZERO)) & (
            self.tries < MOST_TRIES
        )


class CountSearch:
    """The same for a whole number of entries. A count that fails gets a second try, with better lines."""

    def __init__(self, targets: int) -> None:
        self.tries = 0
        self.eps, self.proved, self.failed = np.ones(targets), np.zeros(targets), np.full(targets, np.inf)
        self._retried = np.zeros(targets, bool)

    def record(self, targets: Int[np.ndarray, " targets"], radius: PerTarget) -> Bool[np.ndarray, " targets"]:
        self.tries += 1
        eps = self.eps[targets]
        proved = self.proved[targets] = np.maximum(self.proved[targets], np.floor(np.minimum(eps, radius)))
        retry = (radius < eps) & (eps == proved + 1) & ~self._retried[targets]
        self._retried[targets] |= retry
        failed = self.failed[targets] = np.where((radius < eps) & ~retry, eps, self.failed[targets])
        guess = np.round(np.sqrt(eps * radius.clip(eps / 4, _GROWTH * eps)))
        self.eps[targets] = np.maximum(np.minimum(guess, failed - 1), proved + 1)
        return (failed > proved + 1) & (self.tries < MOST_TRIES)


def first_guess(radius: PerTarget) -> PerTarget:
    """The power of two below, so that neighbours share the hidden units' bounds."""
    return np.where(radius > 0, np.ldexp(0.5, np.frexp(radius)[1]), 0)


def _secant(eps: PerTarget, radius: PerTarget, last_eps: PerTarget, last_radius: PerTarget) -> PerTarget:
    """Where `radius` meets eps if it goes on falling as it did since the last try."""
    before, now = np.nan_to_num([last_radius, radius], posinf=0, neginf=0)
    rate = ratio(before - now, eps - last_eps, otherwise=1).clip(0.1, 20)
    return (eps + (radius - eps) / (1 + rate)).clip(eps / 4, eps * _GROWTH)


def _bisect(proved: PerTarget, failed: PerTarget, gallop: int) -> PerTarget:
    """In logarithms. With nothing proved yet it goes down by `gallop` halvings."""
    upper = np.where(np.isinf(failed), proved * _GROWTH**2, failed)
    return np.where(proved > 0, np.sqrt(proved) * np.sqrt(upper), upper * 0.5**gallop)
