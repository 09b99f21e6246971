"""The probability that noise changes a label, counted in draws of that noise."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from uamp._util.arithmetic import radius_of
from uamp.certificates.smoothing.clopper_pearson import clopper_pearson_lower
from uamp.certificates.smoothing.votes import count_votes
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.margins import MarginMoments

CONFIDENCE = 0.95
AT_RISK = 0.05
DRAWS, OPAQUE_DRAWS = 8_000, 2_000  # An opaque model runs on the whole graph, however few nodes are open.
LEAST_DRAWS, GROWTH = 500, 4
ROUND_ENTRIES = 5e8  # A later round that computes more takes over five seconds, and has to be asked for.

PerNode = Float[np.ndarray, " nodes"]


class Flips(NamedTuple):
    probability: PerNode
    low: PerNode
    high: PerNode
    draws: Int[np.ndarray, " nodes"]
    """0 where the probability is exact."""

    @classmethod
    def exact(cls, probability: PerNode) -> "Flips":
        return cls(probability, probability, probability, np.zeros(len(probability), int))


def gaussian_flips(margins: MarginMoments) -> Flips:
    """For two labels, whose one margin is Gaussian."""
    mean, std = margins.mean[:, 0], np.sqrt(margins.variance[:, 0])
    # An exact tie without noise stays as it is.
    return Flips.exact(np.where(std > 0, special.ndtr(-radius_of(mean, std)), 0))


def counted_flips(
    field: Field, label: Int[np.ndarray, " nodes"], most: int | None, threshold: float, seed: int
) -> Flips:
    """Draw in rounds, for the nodes that are still open.

    A node is open while its interval holds the threshold, or is wider than that of one half after the
    last round. The rounds share the intervals' risk, so an interval holds in whichever round it closes.
    """
    if not field.is_noisy:
        return Flips.exact(np.zeros(len(label)))
    totals = [most or (OPAQUE_DRAWS if isinstance(field, OpaqueField) else DRAWS)]
    while totals[0] // GROWTH >= LEAST_DRAWS:
        totals.insert(0, totals[0] // GROWTH)
    tail = (1 - CONFIDENCE) / (2 * len(totals))
    width = -special.ndtri(tail) / np.sqrt(totals[-1])
    rng, open_ = np.random.default_rng(seed), np.arange(len(label))
    (flipped, draws), (low, high) = np.zeros((2, len(label)), int), np.zeros((2, len(label)))
    for total, more in zip(totals, np.diff(totals, prepend=0).tolist(), strict=True):
        part = field.only(open_)
        if most is None and total > more and more * _entries(part) > ROUND_ENTRIES:
            break
        votes = count_votes(part, more, rng)
        flipped[open_] += more - votes[np.arange(len(open_)), label[open_]]
        draws[open_] = total
        low[open_] = clopper_pearson_lower(flipped[open_], total, tail)
        high[open_] = 1 - clopper_pearson_lower(total - flipped[open_], total, tail)
        open_ = open_[((high - low > width) | ((low <= threshold) & (threshold < high)))[open_]]
        if not len(open_):
            break
    return Flips(flipped / draws, low, high, draws)


def _entries(field: Field) -> int:
    """Those that one draw computes, roughly. A count, unlike a time, is the same on every machine."""
    if isinstance(field, OpaqueField):
        return field.inputs.size
    return field.most_rows * (sum(field.widths) + field.noise.cov.shape[1] * bool(field.noise.law))
