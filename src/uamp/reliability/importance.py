"""Importance sampling from a mixture of the noise itself and of its copies around design points."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse, special

from uamp._util.arithmetic import ratio
from uamp.errors import UampError
from uamp.reliability.design_points import FARTHEST, Search, Ways
from uamp.reliability.limit_state import LimitState, Vectors

PLAIN_SHARE = 0.1  # So no weight is above 10.
EVEN_SHARE = 0.15  # Of the shifted draws. They go to all ways alike, whatever a pilot says.
PILOTS, LEAST_FAILING, ELITE, TANGENTS = 4, 8, 0.04, 24
GOOD_COST = 16  # Draws for each effective failure. A plane at the risk 1e-6 takes 7.
ALIKE = 0.7  # The cosine between the gradients of one way.
NEGLIGIBLE = 1e-14

PerDraw = Float[np.ndarray, " draws"]


class Draws(NamedTuple):
    weights: PerDraw
    """The noise's density over the mixture's."""
    fails: Bool[np.ndarray, " draws"]
    is_plain: Bool[np.ndarray, " draws"]


@dataclass(frozen=True, eq=False)
class Mixture:
    duals: Any
    """A row for each way, as in `Ways`. The matrix may be sparse."""
    distances: Float[np.ndarray, " ways"]
    shares: Float[np.ndarray, " ways"]

    @classmethod
    def of(cls, ways: Ways, shares: Float[np.ndarray, " ways"]) -> Self:
        even = EVEN_SHARE / len(shares)
        return cls(ways.duals, ways.distances, (1 - EVEN_SHARE) * shares / shares.sum() + even)

    def batches(
        self, state: LimitState, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Vectors, Bool[np.ndarray, " batch"]]]:
        """Noise, and which of it is plain. The draws are independent, but come in the order of their ways."""
        shares = np.append((1 - PLAIN_SHARE) * self.shares, PLAIN_SHARE)
        which = np.repeat(np.arange(len(shares)), rng.multinomial(count, shares))
        last, shift = -1, np.zeros(())
        for part in state.batches(count):
            noise, own = state.draw(rng, part.stop - part.start), which[part]
            for way in np.unique(own[own < len(self.shares)]):
                if way != last:
                    last, shift = way, state.times_cov(sparse.csr_array(self.duals[[way]]).toarray())
                noise[own == way] += shift
            yield noise, own == len(self.shares)

    def densities(self, noise: Vectors) -> Float[np.ndarray, "count ways"]:
        """Each way's part of the mixture's density, over the noise's. A shift by `C a` tilts it by a'x."""
        return (1 - PLAIN_SHARE) * self.shares * np.exp((self.duals @ noise.T).T - self.distances**2 / 2)

    def weights(self, noise: Vectors) -> PerDraw:
        return 1 / (PLAIN_SHARE + self.densities(noise).sum(axis=1))

    def sample(self, state: LimitState, count: int, rng: np.random.Generator) -> Draws:
        """A draw fails if any of the targets does."""
        parts = []
        for noise, is_plain in self.batches(state, count, rng):
            if not np.isfinite(outputs := state.outputs(noise)).all():
                raise UampError("the model's outputs are not finite under rare values of this noise")
            parts.append((self.weights(noise), state.claim.fails(outputs).any(axis=0), is_plain))
        return Draws(*map(np.concatenate, zip(*parts, strict=True)))


def effective_count(weights: PerDraw) -> float:
    """So many equal weights would give their sum the same relative error."""
    scaled = ratio(weights, weights.max(initial=0))
    return float(ratio(scaled.sum() ** 2, scaled @ scaled))


def weighted_interval(terms: PerDraw, tail: float) -> tuple[float, float]:
    """For the terms' mean, from gamma distributions, whose skew is that of a sum of few large terms.

    The upper end allows for one more draw like the largest.
    """
    largest = terms.max()
    total, variance = terms.sum() / largest, len(terms) * np.var(terms / largest)
    low, high = (
        special.gammaincinv(mean**2 / spread, level) * spread / mean * largest / len(terms)
        for mean, spread, level in ((total, variance, tail), (total + 1, variance + 1, 1 - tail))
    )
    return low, min(high, 1)


def fitted_mixture(state: LimitState, found: Search, pilot: int, rng: np.random.Generator) -> Mixture | None:
    """Pilots set the shares, and add ways while the weights are uneven. None if the risk is remote."""
    ways = found.ways
    mixture = Mixture.of(ways, special.ndtr(-ways.distances))
    for _ in range(PILOTS):
        noise = np.vstack([each for each, _ in mixture.batches(state, pilot, rng)])
        margins, weights = state.margins(noise), mixture.weights(noise)
        least = margins.min(axis=1)
        if found.looks_remote and np.mean(weights * (least < 0)) < NEGLIGIBLE:
            return None
        # Where hardly any draws fail, those that come nearest lead the way, whatever their weights.
        enough = np.sum(least < 0) >= LEAST_FAILING
        elite = least < 0 if enough else least <= np.quantile(least, ELITE)
        noise, margins, mass = noise[elite], margins[elite], weights[elite] ** int(enough)
        shares = (mass * weights[elite] / mass.sum()) @ mixture.densities(noise)
        if pilot < GOOD_COST * effective_count(weights[least < 0]):
            return Mixture.of(ways, shares)
        new, new_shares = _centres(state, noise, margins.argmin(axis=1), mass, rng)
        ways = ways.joined(new)
        mixture = Mixture.of(ways, np.append(shares / 2, new_shares))
    return mixture


def _centres(
    state: LimitState, noise: Vectors, conditions: np.ndarray, mass: PerDraw, rng: np.random.Generator
) -> tuple[Ways, Float[np.ndarray, " ways"]]:
    """The means of groups of failing draws, with their shares.

    Where the margin bends in many directions, that mean is far from the design point. By the divergence
    theorem it lies along the mean normal of the boundary, which takes far fewer draws to estimate.
    """
    # The root keeps one heavy draw from being the only one.
    tempered = np.sqrt(mass) / np.sqrt(mass).sum()
    chosen, counts = np.unique(rng.choice(len(mass), TANGENTS, p=tempered), return_counts=True)
    normals = Ways.along(state, -state.tangents(noise[chosen], conditions[chosen])[1])
    left, groups = counts * (normals.distances > 0), []
    alike = normals.duals @ normals.points.T > ALIKE
    while left.any():
        groups.append(left * alike[(alike @ left).argmax()])
        left = left - groups[-1]
    members = np.reshape(groups, (-1, len(chosen)))
    directions, masses = Ways.along(state, members @ normals.duals), members * tempered[chosen]
    lengths = np.vecdot(masses, directions.duals @ noise[chosen].T) / masses.sum(axis=1)
    return directions.scaled(lengths.clip(0, FARTHEST)), masses.sum(axis=1) / masses.sum()
